"""Finding the setting or the file that is at fault, and ending in time."""

import shutil
import subprocess
import sys

import pytest

from preflight.environment.gather import ProbeOptions, probe_environment
from preflight.environment.retries import narrow
from preflight.processes import progress
from preflight.processes.supervisor import Supervisor
from tests.support.faults import alarming, environment_with, packages_of, said, shim
from tests.support.machines import report_on
from tests.support.running import json_report


def with_torch(folder, code):
    python = environment_with(folder)
    (packages_of(python) / "torch").mkdir()
    (packages_of(python) / "torch" / "__init__.py").write_text(code)
    return python


@pytest.mark.parametrize("guilty", ["a", "g", "bc", "afg"])
def test_narrowing_keeps_only_what_it_takes(guilty):
    assert narrow(list("abcdefg"), lambda unset: set(guilty) <= set(unset)) == list(guilty)


def test_a_malformed_setting_of_the_allocator_is_named_and_no_other_value_is_shown(tmp_path):
    code = "import os\nif 'PYTORCH_CUDA_ALLOC_CONF' in os.environ: raise ValueError('Expected True')\n"
    python = with_torch(
        tmp_path, code + "from types import SimpleNamespace as N\n__version__, version = '2.9', N(cuda=None)\n_C = N()"
    )
    variables = {
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:true",
        "TORCH_TOKEN": "a secret",
        "CUDA_CACHE_DISABLE": "1",
    }
    report = json_report("env", "--python", python, env=variables)
    text = said(report, "torch-import")[1]
    assert "does not accept PYTORCH_CUDA_ALLOC_CONF='expandable_segments:true'" in text
    assert "Run with PYTORCH_CUDA_ALLOC_CONF unset; preflight tried that" in text
    assert "a secret" not in str(report)


def test_each_damaged_part_of_cudnn_is_named_even_where_torch_crashes(tmp_path):
    python, whole = with_torch(tmp_path / "env", "import os; os.abort()"), shim("cudnn", tmp_path)
    folder = packages_of(python) / "nvidia" / "cudnn" / "lib"
    folder.mkdir(parents=True)
    for part in ("", "_ops", "_engines_runtime_compiled"):
        shutil.copy(whole, folder / f"libcudnn{part}.so.9")
    (folder / "libcudnn_engines_precompiled.so.9").touch()
    (folder / "libcudnn_cnn.so.9").write_bytes(whole.read_bytes()[:-1])
    (folder / "libcudnn_heuristic.so.9").write_bytes(bytes(1000))
    report = json_report("env", "--python", python)
    assert alarming(report) == {"cudnn-version"}
    faults = {"graph": "missing", "cnn": "cut short", "heuristic": "not a library", "engines_precompiled": "empty"}
    assert (
        ", ".join(f"{folder}/libcudnn_{part}.so.9 is {why}" for part, why in faults.items())
        in said(report, "cudnn-version")[1]
    )


def test_a_cache_that_cannot_be_written_is_not_blamed_on_torchvision(tmp_path):
    pytest.importorskip("torchvision")
    (tmp_path / "file").touch()
    report = json_report("env", env={"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "file" / "cache")})
    assert alarming(report) == {"torch-compile-cache"}
    assert "TORCHINDUCTOR_CACHE_DIR unset; preflight tried that" in said(report, "torch-compile-cache")[1]


def test_a_slow_step_is_shown_and_what_time_cuts_off_is_not_checked(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    python, status = with_torch(tmp_path, "import time; time.sleep(600)"), progress.StatusLine()
    with Supervisor() as supervisor, status.shown():
        machine = probe_environment(supervisor, ProbeOptions(str(python), timeout=8), status=status)
    assert "torch (" in capsys.readouterr().err
    report = report_on(machine)
    (gap,) = [gap for gap in report.unchecked if gap.startswith("--env-timeout ran out at the step 'torch': ")]
    assert "the test convolution" in gap
    assert "DataLoader workers" in gap
    assert not [finding for finding in report.findings if finding.severity == "error"]
    assert not [result for result in report.checks if result.reason == "torch is not installed"]


def test_records_from_several_processes_arrive_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFLIGHT_PROBE_SCRATCH", str(tmp_path))
    code = "from preflight.probes.channel import emit\nfor n in range(300): emit(n=n)"
    children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [child.wait() for child in children] == [0, 0, 0]
    lines = (tmp_path / "records.jsonl").read_text().splitlines()
    assert sorted(lines) == sorted(f'{{"n": {n}}}' for n in [*range(300)] * 3)
