import os
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io

from tests.support.phantoms import hdf5_dataset
from tests.support.running import json_report
from tests.support.survival import MOODY, errors, moody_folder, report_of, started, visits


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFLIGHT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def opened(tmp_path, cache):
    """Scan, and give the names of the files that had to be read."""

    def scan(root, *flags, plugin=MOODY):
        log = tmp_path / "visits"
        log.unlink(missing_ok=True)
        json_report("scan", root, "--no-env", "--plugin", plugin, *flags, env={"MOODY_LOG": str(log)})
        return sorted(name[0] for name, _ in visits(log))

    return scan


def without_time(report):
    return {**report, "seconds": 0}


def test_only_what_changed_or_failed_is_read_again(tmp_path, opened):
    root = moody_folder(tmp_path, a="fine", b="fine", c="killed", d="eio")
    assert opened(root) == ["a", "b", "c", "d"]
    assert opened(root) == ["c", "d"]
    before = (root / "b.moody").stat()
    (root / "b.moody").write_text("good")
    os.utime(root / "b.moody", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert opened(root) == ["b", "c", "d"]
    assert opened(root, "--no-cache") == ["a", "b", "c", "d"]


def test_files_of_equal_size_and_times_are_told_apart(tmp_path, opened):
    root, other = moody_folder(tmp_path, a="fine"), tmp_path / "other"
    other.mkdir()
    pair = (root / "a.moody", other / "a.moody")
    pair[1].write_text("good")
    for _ in range(1000):  # until both changes fall within one step of the file system's clock
        for path in pair:
            os.utime(path, (0, 0))
        if pair[0].stat().st_ctime_ns == pair[1].stat().st_ctime_ns:
            break
    else:
        pytest.skip("this file system gives no two files the same time")
    assert (opened(root), opened(root)) == (["a"], [])
    root.rename(tmp_path / "old")
    other.rename(root)
    assert opened(root) == ["a"]


def test_a_changed_reader_outdates_the_cache(tmp_path, opened):
    root, plugin = moody_folder(tmp_path, a="fine"), tmp_path / "plugin.py"
    for text in ("", "# edited"):
        plugin.write_text(MOODY.read_text() + text)
        assert opened(root, plugin=plugin) == ["a"]


def test_a_matlab_file_is_read_once_scipy_is_installed(tmp_path, cache):
    scipy.io.savemat(path := tmp_path / "a.mat", {"image": np.arange(64.0).reshape(8, 8)})
    (tmp_path / "absent").mkdir()
    (tmp_path / "absent/scipy.py").write_text("raise ImportError")
    without = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path / "absent"), os.environ.get("PYTHONPATH")]))}
    assert "needs scipy" in str(json_report("scan", path, "--no-env", env=without))
    assert "needs scipy" not in str(json_report("scan", path, "--no-env"))


def test_a_change_to_a_file_that_another_needs(tmp_path, cache):
    root = tmp_path / "data"
    root.mkdir()
    with h5py.File(tmp_path / "outside.h5", "w") as outside, h5py.File(root / "a.h5", "w") as inside:
        outside["raw"] = np.arange(64.0).reshape(8, 8)
        inside["image"] = h5py.ExternalLink("../outside.h5", "/raw")
    assert errors(json_report("scan", root, "--no-env")) == []
    (tmp_path / "outside.h5").unlink()
    assert errors(json_report("scan", root, "--no-env")) == [("file-missing-data", "a.h5")]


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, cache):
    root = hdf5_dataset(tmp_path)
    (root / "case_002.h5").write_bytes(b"")
    expected = without_time(json_report("scan", root, "--no-env"))
    assert without_time(json_report("scan", root, "--no-env")) == expected
    (segment,) = cache.rglob("*.facts")
    segment.write_bytes(segment.read_bytes().replace(b"empty", b"EMPTY"))
    assert without_time(json_report("scan", root, "--no-env")) == expected
    shutil.rmtree(cache)
    cache.write_text("a file where the folder should be")
    assert without_time(json_report("scan", root, "--no-env")) == expected


def test_a_full_disk(tmp_path, cache):
    cache.mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"', cache]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs unshare and its privileges")
    scan = [*mounted, "preflight", "scan", hdf5_dataset(tmp_path), "--no-env"]
    assert subprocess.run(scan, capture_output=True).returncode == 0
    run = subprocess.run([*scan, "-o", cache / "report.json"], capture_output=True, text=True)
    assert (run.returncode, len(run.stderr.splitlines()), "No space left" in run.stderr) == (3, 1, True)


def test_two_scans_at_once(tmp_path, opened):
    root = moody_folder(tmp_path, **{f"f{n}": "fine" for n in range(30)})
    arguments = ("scan", root, "--no-env", "--plugin", MOODY, "--format", "json")
    with started(*arguments) as one, started(*arguments) as other:
        assert without_time(report_of(one)) == without_time(report_of(other))
    assert opened(root) == []


def test_outdated_entries_do_not_pile_up(tmp_path, cache, opened):
    for round in range(5):
        opened(moody_folder(tmp_path, a=f"fine {round}"))
    assert len(list(cache.rglob("*.facts"))) <= 3
