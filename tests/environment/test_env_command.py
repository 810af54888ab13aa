"""`preflight env` as a whole."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import preflight
from preflight.environment.steps import parse_conv_shape
from preflight.model.gpu import ConvShape
from tests.support.faults import alarming, environment_with, packages_of, said, status
from tests.support.running import json_report, run_cli


def test_this_machine_passes_and_its_report_holds_no_other_variable():
    report = json_report("env", env={"NVIDIA_API_KEY": "a secret"})
    assert alarming(report) == set()
    for check in ("torch-convolution", "torch-numpy", "workers-delivery", "workers-fork"):
        assert status(report, check) == "passed"
    assert "a secret" not in str(report)


def test_an_environment_with_torch_and_without_preflight(torch_python, tmp_path):
    assert subprocess.run([torch_python, "-c", "import preflight"], cwd=tmp_path, capture_output=True).returncode
    flags = ["--conv-shape", "2x32x16x24x24,stride=1x2x2,dtype=fp32", "--soak", "0.5", "--gpu-jobs", "2"]
    report = json_report("env", "--python", torch_python.parents[1], *flags)
    facts = report["facts"]["environment"]
    assert (facts["python"], alarming(report)) == (str(torch_python), set())
    assert facts["torch"]["path"].startswith(str(torch_python.parents[1]))
    assert facts["convolutions"][0]["results"][-1]["shape"].startswith("2x32x16x24x24,out=32")
    assert status(report, "torch-soak") == "passed"
    assert facts["soak"]["rounds"] > facts["soak"]["jobs"] >= 2


def test_a_missing_torch_is_a_stated_gap_and_under_require_gpu_an_error(bare_python, tmp_path):
    run = run_cli("env", tmp_path, "--python", bare_python)
    assert run.returncode == 0
    assert "torch is not installed" in run.stdout
    assert "file locks not checked" in run.stdout
    assert (
        "torch is not installed"
        in said(json_report("env", "--python", bare_python, "--require-gpu"), "gpu-required")[1]
    )


def test_an_import_that_crashes_gets_the_variable_that_causes_it(tmp_path):
    python = environment_with(tmp_path)
    crash = "import os\nif 'LD_LIBRARY_PATH' in os.environ: os.abort()\n"
    (packages_of(python) / "h5py.py").write_text(crash + "raise ValueError('numpy.dtype size changed')")
    (packages_of(python) / "torch.py").write_text(crash)
    report = json_report("env", "--python", python, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert alarming(report) == {"torch-import", "hdf5-import"}
    assert "crashed: SIGABRT" in said(report, "torch-import")[1]
    assert "still failed with LD_LIBRARY_PATH unset" in said(report, "hdf5-import")[1]
    trial = report["facts"]["environment"]["trials"]["torch"]
    assert (trial["signal"], trial["attempts"][-1]["variables"]) == ("SIGABRT", {"LD_LIBRARY_PATH": None})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["no-such-folder"], "does not exist"),
        (["--python", "no-such-python"], "no such interpreter"),
        (["--conv-shape", "4x128"], "4 or 5 whole numbers"),
        (["--gpu-jobs", "2"], "needs --soak"),
        (["--soak", "inf"], "finite"),
        pytest.param(
            ["--python", "true"],
            "does not run as Python",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="there is no such program"),
        ),
    ],
)
def test_a_wrong_call_gets_one_line(arguments, words):
    run = run_cli("env", *arguments)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert words in run.stderr


def test_conv_shape_syntax():
    assert parse_conv_shape("2x8x16x32x32, out=4, kernel=1x3x3, stride=2, dtype=BF16") == ConvShape(
        input=(2, 8, 16, 32, 32), out=4, kernel=(1, 3, 3), stride=(2, 2, 2), padding=(0, 1, 1), dtype="bf16"
    )
    for wrong in (
        "",
        "1x0x4x4",
        "1x1x4x4,groups=2",
        "1x1x4x4,kernel=3x3x3",
        "1x1x4x4,kernel=9,padding=0",
        "1x1x4x4,out",
    ):
        with pytest.raises(preflight.UsageError):
            parse_conv_shape(wrong)


def test_the_probes_are_python_3_8():
    sources = sorted((Path(preflight.__file__).parent / "probes").glob("*.py"))
    assert sources
    for source in sources:
        ast.parse(source.read_text(encoding="utf-8"), feature_version=(3, 8))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such bytes")
def test_a_variable_that_is_not_utf_8_reaches_the_report(bare_python):
    report = json_report("env", "--python", bare_python, env={"CUDA_HOME": "/caf\udce9"})
    assert report["facts"]["environment"]["variables"]["CUDA_HOME"] == r"/caf\xe9"
