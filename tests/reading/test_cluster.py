"""A real scheduler and real workers, as processes on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support import slices
from tests.support.phantoms import nnunet_dataset
from tests.support.running import json_report, run_cli
from tests.support.survival import MOODY, errors, moody_folder, report_of, started, visits, wait_until

distributed = pytest.importorskip("distributed")


class Dask:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        found = folder / "scheduler.json"
        self.start("dask_scheduler", "--port", "0", "--scheduler-file", found)
        wait_until(lambda: found.exists() and found.read_text().rstrip().endswith("}"))
        self.address = json.loads(found.read_text())["address"]

    def start(self, program, *arguments, prefix=(), env=None):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [*prefix, sys.executable, "-m", f"distributed.cli.{program}", *arguments, *local]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(psutil.Popen(command, env={**os.environ, **(env or {})}, cwd=self.folder, **quiet))

    def add_workers(self, **workers):
        for name, options in workers.items():
            self.start("dask_worker", self.address, "--name", name, "--nthreads", "1", "--no-nanny", **options)
        with distributed.Client(self.address) as client:
            client.wait_for_workers(len(self.processes) - 1, timeout=120)


@pytest.fixture
def dask(tmp_path):
    (tmp_path / "dask").mkdir()
    cluster = Dask(tmp_path / "dask")
    yield cluster
    for process in cluster.processes:
        with suppress(psutil.Error):
            process.kill()
        process.wait()


def scan(root, *flags, **options):
    return {**json_report("scan", root, "--no-cache", *flags, **options), "seconds": 0}


def test_a_source_of_several_files_is_one_task_on_a_node(tmp_path, dask):
    dask.add_workers(a={"env": {"SLICES_LOG": str(tmp_path / "log")}})
    root, flags = slices.series_folder(tmp_path), ("--no-env", "--plugin", slices.__file__)
    assert scan(root, *flags, "--scheduler", dask.address) == scan(root, *flags)
    assert sorted(series for series, _ in visits(tmp_path / "log")) == ["a", "b"]


def test_the_report_is_the_local_one_even_when_a_worker_is_killed(tmp_path, dask):
    log, go = tmp_path / "visits", tmp_path / "go"
    dask.add_workers(a={"env": {"MOODY_LOG": str(log)}}, b={"env": {"MOODY_LOG": str(log)}})
    root = nnunet_dataset(tmp_path)
    (root / "labelsTr" / "case_001.nii.gz").write_bytes(b"")
    assert scan(root, "--no-env", "--scheduler", dask.address) == scan(root, "--no-env")

    root = moody_folder(tmp_path, slow=f"wait {go}", crash="segfault", **{f"f{n}": "fine" for n in range(12)})
    flags = ("--no-env", "--plugin", MOODY)
    with started("scan", root, *flags, "--no-cache", "--format", "json", "--scheduler", dask.address) as process:
        reader = wait_until(lambda: dict(visits(log)).get("slow.moody"))
        psutil.Process(int(reader)).parent().kill()
        wait_until(lambda: [name for name, _ in visits(log)].count("slow.moody") == 2)
        go.touch()
        report = report_of(process)
    assert {**report, "seconds": 0} == scan(root, *flags)
    assert errors(report) == [("file-reader-failed", "crash.moody")]


def test_a_node_that_cannot_see_the_data(tmp_path, dask):
    root = nnunet_dataset(tmp_path)
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', root]
    if not shutil.which("unshare") or subprocess.run([*hidden, "true"], capture_output=True).returncode:
        pytest.skip("hiding a folder needs unshare and its privileges")
    for workers in ({"unmounted": {"prefix": hidden}}, {"mounted": {}}):
        dask.add_workers(**workers)
        report = scan(root, "--no-env", "--scheduler", dask.address)
        assert (errors(report), report["summary"]["cases"]) == ([("node-data",)], 6)
    assert "(worker unmounted) cannot see the dataset" in report["findings"][0]["message"]


def test_each_node_is_probed_once_and_the_odd_one_is_named(tmp_path, dask):
    dask.add_workers(a={}, b={}, odd={"env": {"HDF5_USE_FILE_LOCKING": "FALSE"}})
    report = scan(nnunet_dataset(tmp_path), "--scheduler", dask.address)
    statuses = {check["id"]: check["status"] for check in report["checks"]}
    assert [statuses[id] for id in ("node-data", "node-probes", "torch-convolution")] == ["passed"] * 3
    assert len(report["facts"]["cluster"]["nodes"]) == 2
    (message,) = (finding["message"] for finding in report["findings"] if finding["check"] == "node-differs")
    assert "(worker odd) differs: HDF5_USE_FILE_LOCKING is FALSE" in message


def test_a_node_that_is_lost_while_it_is_probed(tmp_path, dask):
    dask.add_workers(a={})
    worker, python = dask.processes[-1], tmp_path / "python"
    python.write_text(f"#!/bin/sh\nkill -9 {worker.pid}\n")
    python.chmod(0o755)
    report = scan(nnunet_dataset(tmp_path), "--scheduler", dask.address, "--python", python)
    assert errors(report) == [("node-probes",)]


def test_no_scheduler_and_no_workers_are_one_line_each(tmp_path, dask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, words in ((f"127.0.0.1:{unused.getsockname()[1]}", "cannot reach"), (dask.address, "no worker")):
            run = run_cli("scan", tmp_path / "dask", "--no-env", "--scheduler", address, "--timeout", 1)
            assert (run.returncode, len(run.stderr.splitlines()), words in run.stderr) == (2, 1, True)
