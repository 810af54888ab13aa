"""Whatever happens during a scan ends in a finding or one line, with no process left and never in a false pass."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.phantoms import hdf5_dataset, nnunet_dataset, phantom, save_nifti
from tests.support.running import json_report, run_cli
from tests.support.survival import MOODY, errors, moody_folder, report_of, started, visits, wait_until

SCAN = ("--no-env", "--plugin", MOODY, "--format", "json")


def test_a_worker_that_dies_or_hangs_costs_one_finding(tmp_path):
    valid = {f"valid{n}": "fine" for n in range(20)}
    root = moody_folder(tmp_path, a="segfault", b="killed", c="hang", d="raise", e="eio", **valid)
    with started("scan", root, *SCAN, "--timeout", 4) as process:
        report = report_of(process)
    messages = {f["files"][0]: f["message"] for f in report["findings"] if f["severity"] == "error"}
    expected = {"a": "SIGSEGV", "b": "SIGKILL", "c": "no progress for 4 s", "d": "KeyError", "e": "errno 5"}
    assert set(messages) == {f"{name}.moody" for name in expected}
    assert all(words in messages[f"{name}.moody"] for name, words in expected.items())
    assert (process.returncode, report["summary"]["files"]) == (1, 25)


def test_files_that_change_or_vanish(tmp_path):
    # Larger files are read first, so the one is changed after it was read and the other removed before.
    root = moody_folder(tmp_path, early="fine" + " " * 99, a="append early.moody", b="remove late.moody", late="fine")
    report = json_report("scan", root, "--no-env", "--plugin", MOODY, "--workers", 1)
    assert errors(report) == [("file-changed", "early.moody"), ("file-changed", "late.moody")]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_everything_and_the_next_scan_resumes(tmp_path, number, status):
    log, go = tmp_path / "visits", tmp_path / "go"
    root = moody_folder(tmp_path, first="fine" + " " * 999, second=f"wait {go}")
    arguments, env = ("scan", root, *SCAN, "--workers", 1), {"MOODY_LOG": str(log)}
    # A shell's background job inherits an ignored SIGINT.
    with started(*arguments, env=env, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        wait_until(lambda: len(visits(log)) == 2)
        process.send_signal(number)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, len(err.splitlines())) == (status, "", 1)
    go.touch()
    with started(*arguments, env=env) as process:
        assert errors(report_of(process)) == []
    assert [name for name, _ in visits(log)] == ["first.moody", "second.moody", "second.moody"]


def test_workers_do_not_outlive_a_killed_scan(tmp_path):
    log = tmp_path / "visits"
    root = moody_folder(tmp_path, a="hang")
    with started("scan", root, *SCAN, env={"MOODY_LOG": str(log)}) as process:
        wait_until(lambda: visits(log))
        process.kill()
    assert process.returncode == -signal.SIGKILL


def test_a_closed_pipe_keeps_the_verdict(tmp_path):
    root = moody_folder(tmp_path, a="raise")
    with started("scan", root, *SCAN) as process:
        process.stdout.close()
        err = process.stderr.read()
    assert (process.returncode, "Traceback" in err, "Exception" in err) == (1, False, False)


@pytest.mark.parametrize("closing", [">&-", ">&- 2>&- <&-"])
def test_closed_streams_keep_the_verdict(tmp_path, closing):
    root, report = moody_folder(tmp_path, a="fine"), tmp_path / "report.json"
    command = [sys.executable, "-m", "preflight", "scan", root, *SCAN, "-o", report]
    run = subprocess.run(["sh", "-c", f'exec "$@" {closing}', "sh", *command], capture_output=True, text=True)
    assert (run.returncode, run.stderr, '"pass"' in report.read_text()) == (0, "", True)


def test_time_in_which_the_job_was_suspended_blames_no_file(tmp_path):
    log, go = tmp_path / "visits", tmp_path / "go"
    root = moody_folder(tmp_path, a=f"wait {go}")
    with started("scan", root, *SCAN, "--timeout", 4, env={"MOODY_LOG": str(log)}) as process:
        wait_until(lambda: visits(log))
        job = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        for each in job:
            each.suspend()
        time.sleep(5)
        for each in job:
            each.resume()
        time.sleep(0.5)
        go.touch()
        assert errors(report_of(process)) == []


def test_names_that_are_not_utf8(tmp_path):
    root = tmp_path / os.fsdecode(b"caf\xe9")
    save_nifti(root / os.fsdecode(b"valid\xff.nii.gz"), phantom(0)[0])
    (root / os.fsdecode(b"empty\xfe.h5")).touch()
    for _ in ("read", "cached"):
        assert errors(json_report("scan", root, "--no-env")) == [("file-empty", "empty\\xfe.h5")]


def unprivileged():
    """A prefix under which permissions bind, as they do not for root."""
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to give up its right to read everything")
    return ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]


def test_no_permission_and_a_read_only_dataset(tmp_path):
    root = hdf5_dataset(tmp_path)
    (root / "closed").mkdir(mode=0)
    (root / "case_001.h5").chmod(0)
    root.chmod(0o555)
    command = [*unprivileged(), sys.executable, "-m", "preflight", "scan", root, "--no-env", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        report = report_of(process)
    assert errors(report) == [("file-unreadable", "case_001.h5"), ("file-unreadable", "closed")]


def test_a_scan_changes_no_byte_or_time_and_runs_nothing_in_the_dataset(tmp_path):
    nnunet_dataset(tmp_path / "all", cases=2)
    root = hdf5_dataset(tmp_path / "all", cases=2).parent
    for module in ("numpy", "h5py", "json", "sitecustomize"):
        (root / f"{module}.py").write_text("open('ran', 'w')")

    def state():
        paths = [root, *sorted(root.rglob("*"))]
        return [
            (p, p.stat().st_mtime_ns, p.stat().st_ctime_ns, p.is_file() and hashlib.md5(p.read_bytes()).digest())
            for p in paths
        ]

    before = state()
    run = subprocess.run(
        ["preflight", "scan", ".", "-o", tmp_path / "report.html"], cwd=root, capture_output=True, text=True
    )
    assert "6 files" in run.stdout
    assert state() == before


def test_a_path_that_does_not_exist_is_a_wrong_call(tmp_path):
    run = run_cli("scan", tmp_path / "absent")
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)
