"""Find the processes that have files of the dataset open for writing."""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import time
from contextlib import suppress
from typing import Any, Dict, Iterator, Tuple

from . import procfs

Identities = Dict[Tuple[int, int], str]
"""Each file's path by its device and inode."""

LOCK_VIOLATION = 33
"""Windows' error for a file that another process has locked."""

_SWEEP_SECONDS = 5.0
_FAIL_IMMEDIATELY, _OVERLAPPED_BYTES = 1, 32


def find(files: Identities) -> list[dict[str, Any]]:
    listed = dict(_listed_locks(files))
    locked = {*listed, *_refusing(files)}
    holders: dict[int | None, set[str]] = {}
    for pid, path in _open_for_writing(files):
        holders.setdefault(pid, set()).add(path)
    # /proc/locks comes second, since it still names the parent when a forked child is what keeps the lock.
    for path in locked.difference(*holders.values()):
        holders.setdefault(listed.get(path) or None, set()).add(path)
    return [
        {"pid": pid, "command": _command(pid), "files": sorted(paths), "locks": bool(paths & locked)}
        for pid, paths in holders.items()
    ]


def _listed_locks(files: Identities) -> Iterator[tuple[str, int]]:
    by_inode = {inode: path for (_, inode), path in files.items()}
    pattern = r"(?m)^\d+: FLOCK\s+\w+\s+WRITE\s+(\d+) ([0-9a-f]+):([0-9a-f]+):(\d+)"
    for pid, major, minor, inode in re.findall(pattern, procfs.read("/proc/locks")):
        path = by_inode.get(int(inode))
        same_device = sys.platform != "win32" and (os.makedev(int(major, 16), int(minor, 16)), int(inode)) in files
        # btrfs and overlayfs give stat another device than the one that is listed, so there the lock itself decides.
        if path and (same_device or _refuses_readers(path)):
            yield path, int(pid)


def _refusing(files: Identities) -> Iterator[str]:
    """Only trying the lock shows a writer on another host or in another container."""
    stop = time.monotonic() + _SWEEP_SECONDS
    for path in files.values():
        if time.monotonic() > stop:
            return
        if _refuses_readers(path):
            yield path


def _refuses_readers(path: str) -> bool:
    try:
        take_shared_lock(path)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def take_shared_lock(path: str) -> None:
    """Lock and unlock as HDF5 does for mode "r". A file that does not open is the data scan's to report."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        from ctypes.wintypes import DWORD, HANDLE

        try:
            descriptor = os.open(path, os.O_RDONLY)
        except OSError:
            return
        try:
            kernel, handle = ctypes.WinDLL("kernel32", use_last_error=True), HANDLE(msvcrt.get_osfhandle(descriptor))
            whole_file = (0, DWORD(-1), DWORD(-1), ctypes.create_string_buffer(_OVERLAPPED_BYTES))
            if kernel.LockFileEx(handle, _FAIL_IMMEDIATELY, *whole_file):
                kernel.UnlockFileEx(handle, *whole_file)  # closing alone may release it late
            elif ctypes.get_last_error() == LOCK_VIOLATION:
                raise BlockingIOError(errno.EAGAIN, "another process has locked the file")
        finally:
            os.close(descriptor)
    else:
        import fcntl

        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        finally:
            os.close(descriptor)


def _open_for_writing(files: Identities) -> Iterator[tuple[int, str]]:
    """Also shows writers that hold no lock: in SWMR mode, or with locking off."""
    # Only links with a name of the dataset's are followed: a stat on some other, dead mount would hang.
    names = {os.path.basename(os.path.realpath(p) if os.path.islink(p) else p) for p in files.values()}
    for pid in procfs.pids():
        for descriptor in procfs.names_in(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{descriptor}"
            with suppress(OSError, KeyError):
                if os.path.basename(os.readlink(link)) in names and os.lstat(link).st_mode & stat.S_IWUSR:
                    status = os.stat(link)
                    yield pid, files[status.st_dev, status.st_ino]


def _command(pid: int | None) -> str:
    """The program and its script, without the arguments, which may hold secrets."""
    program, *arguments = procfs.read(f"/proc/{pid}/cmdline").split("\0")
    scripts = [argument for argument in arguments if re.fullmatch(r"[^\s=]+\.py|ipykernel_launcher", argument)]
    return " ".join(os.path.basename(word) for word in [program, *scripts[:1]])
