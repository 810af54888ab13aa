"""Real DataLoader workers on a machine that is really broken."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.faults import alarming, said, shim
from tests.support.running import json_report

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these faults are Linux's")


def env_report_after(setup, python, *wrapper):
    command = [sys.executable, "-m", "preflight", "env", "--python", python, "--format", "json"]
    run = subprocess.run([*wrapper, "sh", "-c", f'{setup} && exec "$@"', "-", *command], capture_output=True)
    assert run.stdout, run.stderr
    return json.loads(run.stdout)


def test_dockers_default_shm(torch_python):
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-m", "sh", "-c", mount], capture_output=True).returncode
    ):
        pytest.skip("a private /dev/shm needs root")
    report = env_report_after(mount, torch_python, "unshare", "-m")
    assert (report["verdict"], alarming(report)) == ("fail", {"workers-shm"})
    assert "64 MiB free of 64 MiB" in said(report, "workers-shm")[1]


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="later Pythons avoid a long TMPDIR by themselves")
def test_a_long_tmpdir_is_fixed_and_left_clean(torch_python, tmp_path):
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    report = json_report("env", "--python", torch_python, env={"TMPDIR": str(folder)})
    assert (report["verdict"], alarming(report)) == ("fail", {"workers-tmpdir"})
    assert "TMPDIR=/tmp; preflight tried that" in said(report, "workers-tmpdir")[1]
    assert list(folder.iterdir()) == []


def test_limits_of_the_shell_and_of_slurm(bare_python):
    report = env_report_after("ulimit -Sn 200 && export SLURM_MEM_PER_NODE=1024 TMPDIR=/no/such/folder", bare_python)
    assert alarming(report) == {"limit-open-files", "limit-memory", "workers-tmpdir"}
    assert "the Slurm job allows 1.0 GiB" in said(report, "limit-memory")[1]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="later Pythons do not fork workers")
def test_an_opencv_on_openmp_hangs_and_a_mismatched_torchvision_fails(torch_python, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    library = shim("openmp", tmp_path, None, "-fopenmp")
    (tmp_path / "cv2.py").write_text(f"import ctypes\nresize = lambda *_: ctypes.CDLL({str(library)!r}).resize()")
    (tmp_path / "torchvision.py").write_text("import torch\ntorch.ops.torchvision.nms")
    report = json_report("env", "--python", torch_python, env={"PYTHONPATH": str(tmp_path)})
    assert alarming(report) == {"workers-fork", "torch-torchvision"}
    assert "in OpenCV Run with OMP_NUM_THREADS=1; preflight tried that" in said(report, "workers-fork")[1]
