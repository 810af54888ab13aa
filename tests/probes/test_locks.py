"""Real HDF5 files under locks that really fail."""

import os
import subprocess
import sys

import h5py
import hdf5plugin
import pytest

from tests.support.faults import WITH_H5PY, alarming, environment_with, said, shim, status
from tests.support.phantoms import hdf5_dataset
from tests.support.running import json_report

VARIABLE = "HDF5_USE_FILE_LOCKING"


@pytest.fixture
def data(tmp_path):
    return hdf5_dataset(tmp_path)


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    library = shim("flock", tmp_path_factory.mktemp("shim"))
    return lambda errno, every=1: {"LD_PRELOAD": str(library), "SHIM_ERRNO": str(errno), "SHIM_EVERY": str(every)}


def test_a_local_disk_locks(data, h5py_python):
    report = json_report("env", data, "--python", h5py_python)
    assert status(report, "hdf5-locking") == status(report, "hdf5-writer") == "passed"
    assert [mount["opens"] for mount in report["facts"]["environment"]["mounts"]] == [8000]


@pytest.mark.skipif(sys.platform == "win32", reason="there are no named pipes")
def test_pipes_and_damaged_files_neither_hang_nor_mislead_the_probe(data, h5py_python, failing, tmp_path):
    folder, valid = tmp_path / "odd", next(data.rglob("*.h5")).read_bytes()
    folder.mkdir()
    os.mkfifo(folder / "pipe.h5")
    (folder / "gone.h5").symlink_to("nowhere")
    for name, content in {
        "empty": b"",
        "text": b"text",
        "cut": valid[:600],
        "noise": valid[:48] + b"\xff" * 9000,
    }.items():
        (folder / f"{name}.h5").write_bytes(content)
    report = json_report("env", folder, "--python", h5py_python)
    assert status(report, "hdf5-locking") == status(report, "hdf5-writer") == "passed"
    report = json_report("env", folder, "--python", h5py_python, env=failing(37))
    assert "200 of 200 opens failed" in said(report, "hdf5-locking")[1]


def test_a_rare_failure_is_counted_and_fixed_while_the_data_is_still_scanned(data, h5py_python, failing):
    report = json_report("scan", data, "--python", h5py_python, env=failing(9, every=500))
    severity, text = said(report, "hdf5-locking")
    assert (severity, alarming(report), report["summary"]["cases"]) == ("error", {"hdf5-locking"}, 6)
    assert "16 of 8,000 opens failed, about 1 in 500, with errno 9" in text
    assert f"{VARIABLE}=FALSE; preflight tried that" in text


def test_a_value_that_hdf5_ignores_is_named(data, h5py_python, failing):
    report = json_report("env", data, "--python", h5py_python, env={**failing(37), VARIABLE: "false"})
    assert alarming(report) == {"hdf5-locking"}
    assert f"ignores {VARIABLE}='false'" in said(report, "hdf5-locking")[1]


@pytest.mark.parametrize(("errno", "setting"), [(37, {VARIABLE: "FALSE"}), (38, {})])
def test_failures_that_hdf5_never_meets_or_ignores_pass(data, h5py_python, failing, errno, setting):
    report = json_report("env", data, "--python", h5py_python, env=failing(errno) | setting)
    assert (alarming(report), status(report, "hdf5-locking")) == (set(), "passed")


def test_best_effort_fixes_a_mount_without_locks(data, h5py_python, failing):
    report = json_report("env", data, "--python", h5py_python, env={**failing(38), VARIABLE: "TRUE"})
    assert f"{VARIABLE}=BEST_EFFORT; preflight tried" in said(report, "hdf5-locking")[1]


@pytest.mark.parametrize("python", ["h5py_python", "bare_python"])
def test_any_file_shows_whether_a_mount_locks(tmp_path, failing, request, python):
    (tmp_path / "notes.txt").write_text("no HDF5 here")
    report = json_report("env", tmp_path, "--python", request.getfixturevalue(python), env=failing(524))
    severity, text = said(report, "hdf5-locking")
    assert (severity, "errno 524" in text, "could not try" in text) == ("warning", True, python == "bare_python")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not say who holds a file")
@pytest.mark.parametrize(("locking", "severity"), [(True, "error"), (False, "warning")])
def test_a_writer_outside_the_sample_is_named(tmp_path, h5py_python, locking, severity):
    for number in range(300):
        h5py.File(tmp_path / f"{number:03}.h5", "w").close()
    code = (
        f"import h5py, sys; file = h5py.File(sys.argv[1], 'r+', locking={locking}); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", code, tmp_path / "123.h5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        report = json_report("env", tmp_path, "--python", h5py_python)
    (finding,) = report["findings"]
    assert (finding["check"], finding["severity"]) == ("hdf5-writer", severity)
    assert finding["files"] == [str(tmp_path / "123.h5")]
    assert f"pid {writer.pid} " in finding["message"]
    assert "FALSE" not in finding["fix"]


@pytest.mark.parametrize(("packages", "severity"), [((), "error"), (("hdf5plugin*",), "info")])
def test_a_filter_that_only_preflight_can_decode(tmp_path, data, packages, severity):
    with h5py.File(sorted(data.rglob("*.h5"))[0], "r+") as file:
        file.create_dataset("image", data=file.pop("image")[()], **hdf5plugin.Zstd())
    report = json_report("scan", data, "--python", environment_with(tmp_path / "venv", (*WITH_H5PY, *packages)))
    assert said(report, "hdf5-filters")[0] == severity
    assert "Zstandard" in said(report, "hdf5-filters")[1]
