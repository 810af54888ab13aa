"""Storage that is slow, stalled or dead, on real FUSE mounts where they can be made."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from preflight.model.errors import StorageError
from preflight.reading.storage import Storage
from tests.support.mounts import fuse_mount
from tests.support.phantoms import hdf5_dataset
from tests.support.running import json_report, run_cli
from tests.support.survival import MOODY, moody_folder, started, visits, wait_until

SCAN = ("--no-env", "--plugin", MOODY)


def test_slow_calls_go_to_threads_and_keep_their_order():
    def slow(item):
        time.sleep(0.02)
        return item, threading.get_ident()

    items, threads = zip(*Storage().map(slow, range(40)), strict=True)
    assert items == tuple(range(40))
    assert len(set(threads)) > 2


def test_the_call_that_never_returns_is_named():
    release = threading.Event()
    with pytest.raises(StorageError, match=r"^b has not answered for 0\.5 s"):
        Storage(0.5).map(lambda name: name == "b" and release.wait(), "abc")
    release.set()


def test_one_long_call_that_makes_progress_is_no_stall():
    storage = Storage(0.5)

    def long_listing(name):
        for _ in range(20):
            time.sleep(0.05)
            storage.answers += 1
        return name

    assert storage.map(long_listing, ["a"]) == ["a"]


@pytest.mark.parametrize("linked", [False, True])
def test_a_stalled_mount_is_named_within_the_timeout(tmp_path, linked):
    with fuse_mount(moody_folder(tmp_path, a="fine")) as (point, server):
        target = named = point
        if linked:
            (target := tmp_path / "links").mkdir()
            (named := target / "a.moody").symlink_to(point / "a.moody")
        server.send_signal(signal.SIGSTOP)
        run = run_cli("scan", target, *SCAN, "--timeout", 1, timeout=60)
    assert (run.returncode, run.stdout) == (3, "")
    assert f"{named} has not answered for 1 s" in run.stderr


def test_a_dead_mount_is_not_called_absent(tmp_path):
    with fuse_mount(moody_folder(tmp_path, a="fine")) as (point, server):
        server.kill()
        server.wait()
        runs = [run_cli("scan", point / "below"), run_cli("env", point)]
        runs.append(run_cli("scan", 4, env={"nnUNet_raw": str(point)}))
    assert all(run.returncode == 3 and "not connected" in run.stderr for run in runs), runs


@pytest.mark.parametrize(("number", "words"), [(signal.SIGSTOP, "has not answered"), (signal.SIGKILL, "cannot reach")])
def test_a_mount_that_fails_during_the_scan_costs_no_file_its_name(tmp_path, number, words):
    log, go = tmp_path / "visits", tmp_path / "go"
    root = moody_folder(tmp_path, first=f"wait {go}", **{f"valid{n}": "fine" for n in range(40)})
    with (
        fuse_mount(root) as (point, server),
        started("scan", point, *SCAN, "--workers", 1, "--timeout", 2, env={"MOODY_LOG": str(log)}) as process,
    ):
        wait_until(lambda: visits(log))
        server.send_signal(number)
        go.touch()
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, words in err) == (3, "", True), err


def test_a_scan_ends_where_no_file_delivers(tmp_path):
    root = moody_folder(tmp_path, **{f"file{n}": "hang" for n in range(100)})
    run = run_cli("scan", root, *SCAN, "--workers", 4, "--timeout", 1)
    assert (run.returncode, "no progress on 8 files in a row" in run.stderr) == (3, True)


@pytest.mark.parametrize("stuck", ["dataset", "config"])
def test_sigterm_ends_a_scan_that_waits_for_a_stalled_mount(tmp_path, stuck):
    root = moody_folder(tmp_path, a="fine")
    with fuse_mount(root) as (point, server):
        server.send_signal(signal.SIGSTOP)
        arguments = [point] if stuck == "dataset" else [root, "--config", point / "preflight.toml"]
        with started("scan", *arguments, *SCAN) as process:
            threads = Path(f"/proc/{process.pid}/task")
            wait_until(lambda: any(_waits_for_fuse(thread) for thread in threads.iterdir()))
            process.terminate()
            err = process.communicate(timeout=30)[1]
    assert (process.returncode, "stopped by SIGTERM" in err) == (143, True)


def _waits_for_fuse(thread):
    try:
        place = (thread / "wchan").read_text()
    except OSError:
        return False
    return "fuse" in place or "request_wait_answer" in place


@pytest.mark.parametrize("options", [(), ("--multithreaded", "--enable-lock-forwarding")])
def test_the_lock_probe_on_a_real_fuse_mount(tmp_path, h5py_python, options):
    writer = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"

    def found(point):
        report = json_report("env", point, "--python", h5py_python)
        return {finding["check"]: finding["message"] for finding in report["findings"] if "hdf5" in finding["check"]}

    with fuse_mount(hdf5_dataset(tmp_path, cases=2), *options) as (point, _):
        if not options:
            [(check, message)] = found(point).items()
            assert (check, f"{point} is a fuse" in message) == ("hdf5-locking-mount", True)
            return
        command = [sys.executable, "-c", writer, point / "case_001.h5"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            holder.stdout.readline()
            messages = found(point)
    assert list(messages) == ["hdf5-writer"]
    assert f"pid {holder.pid}" in messages["hdf5-writer"]
