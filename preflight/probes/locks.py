"""Open the dataset's files read-only from several processes at once, as DataLoader workers do."""

from __future__ import annotations

import errno
import os
import re
import stat
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Iterator

from . import parallel, procfs, writers
from .channel import emit
from .steps import Request, Step, StepFailure, run_steps

PROCESSES = 4
OPENS = 8000
"""A mount that fails one lock in 500 gets through this many about once in nine million runs."""
_SECONDS = 20.0
_ENOUGH_FAILURES = 50
_MOST_FILES = 64
_FILTERS = (*range(1, 7), 305, 307, *range(32000, 32040))


def run(request: Request) -> None:
    run_steps(request, _steps(request))


def _steps(request: Request) -> Iterator[Step]:
    use_h5py = bool(find_spec("h5py")) and request["done"].get("h5py", True)
    if use_h5py:
        yield "h5py", _describe_hdf5
    files: writers.Identities = {}
    by_device: dict[int, list[str]] = {}
    for path in request["files"]:
        with suppress(OSError):
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                files[status.st_dev, status.st_ino] = path
                by_device.setdefault(status.st_dev, []).append(path)
    if files and request["hdf5"]:
        yield "writers", lambda: emit(writers=writers.find(files))
    mounts: dict[tuple[str, str], list[str]] = {}
    for paths in by_device.values():
        mounts.setdefault(_mount_of(paths[0]), []).extend(paths)
    for (point, kind), paths in mounts.items() if use_h5py or sys.platform != "win32" else ():
        yield f"locks {point}", partial(_stress, point, kind, paths[:: -(-len(paths) // _MOST_FILES)], use_h5py)


def _describe_hdf5() -> None:
    import h5py

    built_in = {id for id in _FILTERS if h5py.h5z.filter_avail(id)}
    with suppress(Exception):
        import hdf5plugin  # noqa: F401 - registers its filters
    filters = {id: id not in built_in for id in _FILTERS if h5py.h5z.filter_avail(id)}
    emit(hdf5={"version": h5py.version.hdf5_version_tuple[:3], "filters": filters})


def _stress(point: str, kind: str, sample: list[str], use_h5py: bool) -> None:
    emit(mount={"path": point, "type": kind})
    jobs = [(sample, use_h5py)] * PROCESSES
    results = parallel.run_all(_open_repeatedly, jobs, "fork" if sys.platform == "linux" else "spawn")
    outcomes: Counter[int | None] = sum(results, Counter())
    opens = sum(outcomes.values())
    # A conflict is a writer's doing and is reported as such, never as a mount that cannot lock.
    conflicts = outcomes.pop(errno.EAGAIN, 0)
    failures = {number: count for number, count in outcomes.most_common() if number is not None}
    emit(mount={"path": point, "type": kind, "opens": opens, "failures": failures, "conflicts": conflicts})
    if failures:
        emit(errno=next(iter(failures)))
        raise StepFailure(
            f"{sum(failures.values())} of {opens} opens could not lock, with errno {next(iter(failures))}"
        )


def _open_repeatedly(sample: list[str], use_h5py: bool) -> Counter[int | None]:
    """How often each errno came up; None counts the opens that locked."""
    attempt = _open_with_hdf5 if use_h5py else _lock_like_hdf5
    outcomes: Counter[int | None] = Counter()
    stop = time.monotonic() + _SECONDS
    for opens in range(OPENS // PROCESSES):
        failed = opens - outcomes[None] - outcomes[errno.EAGAIN]
        if failed >= _ENOUGH_FAILURES or time.monotonic() > stop:
            break
        outcomes[attempt(sample[opens % len(sample)])] += 1
    return outcomes


def _open_with_hdf5(path: str) -> int | None:
    """The errno of a failed lock. HDF5 locks before it reads, so a damaged file or one of another format serves."""
    from h5py import h5f

    try:
        h5f.open(os.fsencode(path), h5f.ACC_RDONLY).close()
    except Exception as error:
        if "file locking disabled on this file system" in str(error):
            return errno.ENOSYS
        found = re.search(r"unable to lock file, errno = (\d+)", str(error))
        if found and sys.platform == "win32" and f"GetLastError() = {writers.LOCK_VIOLATION}" in str(error):
            return errno.EAGAIN
        return int(found.group(1)) if found else None
    return None


def _lock_like_hdf5(path: str) -> int | None:
    """Without h5py: the call that a current HDF5 would make, under its rules for the variable."""
    setting = os.environ.get("HDF5_USE_FILE_LOCKING")
    try:
        if setting not in ("FALSE", "0"):
            writers.take_shared_lock(path)
    except OSError as error:
        return None if error.errno == errno.ENOSYS and setting not in ("TRUE", "1") else error.errno
    return None


def _mount_of(path: str) -> tuple[str, str]:
    """Its mount point, and its type where that can be told."""
    path = os.path.realpath(path)
    if sys.platform == "win32":
        drive = os.path.splitdrive(path)[0]  # realpath has turned a mapped drive into its share
        return drive, "smb" if drive.startswith("\\\\") else ""
    else:  # noqa: RET505 - mypy only follows the platform into an else
        table = [(entry.path, entry.type) for entry in procfs.mounts()] or _listed_by_mount()
        above = [entry for entry in reversed(table) if procfs.is_within(path, entry[0])]
        return max(above, key=lambda entry: len(entry[0]), default=("/", ""))


def _listed_by_mount() -> list[tuple[str, str]]:
    """macOS has no /proc."""
    try:
        listing = subprocess.run(["/sbin/mount"], capture_output=True).stdout
    except OSError:
        return []
    return re.findall(r"(?m) on (/.*) \((\w+)", os.fsdecode(listing))
