"""A changed view of the file system, kept in a folder so that all processes share it.

`new/` holds what was written, under its whole path. `gone/` has a mark for each real path that was removed, which
also hides everything below it.
"""

from __future__ import annotations

import errno
import hashlib
import io
import os
import stat
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from ..procfs import is_within

real: Any = SimpleNamespace(**vars(os), file=io.open)
"""The functions as they were before any was replaced."""

_DEVICES = ("/dev/", "/proc/", "/sys/", "\\\\.\\")
_MOST_LINKS = 40


def failure(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _mode(path: str) -> int:
    """0 where there is nothing."""
    try:
        return int(real.lstat(path).st_mode)
    except (OSError, ValueError):
        return 0


class Shadow:
    """Every method but `name` takes paths as `name` returns them."""

    def __init__(self, folder: str, free: list[str]) -> None:
        self._new, self._gone, self._free = os.path.join(folder, "new"), os.path.join(folder, "gone"), free

    @property
    def is_empty(self) -> bool:
        return not _mode(self._new)

    def shown(self, path: str) -> str:
        """The path as the script knows it, also where it has found out where its file really is."""
        if not is_within(path, self._new):
            return path
        rest = path[len(self._new) :]
        return rest if os.name != "nt" else f"{rest[1:2]}:{rest[2:]}"

    def name(self, path: Any, follow: bool = True) -> str:
        """The absolute path without links. A link at its end stays unless `follow` is set."""
        whole = self.shown(os.path.join(self.shown(real.getcwd()), os.fsdecode(path)))
        for _ in range(_MOST_LINKS):
            drive, rest = os.path.splitdrive(whole)
            done, parts = drive + os.sep, [part for part in rest.replace(os.sep, "/").split("/") if part]
            while parts and not self.is_free(done):
                done = os.path.normpath(os.path.join(done, parts.pop(0)))
                if (parts or follow) and not self.is_free(done) and stat.S_ISLNK(_mode(self.find(done))):
                    whole = os.path.join(os.path.dirname(done), real.readlink(self.find(done)), *parts)
                    break
            else:
                return self.shown(os.path.normpath(os.path.join(done, *parts)))
        raise failure(errno.ELOOP, whole)

    def is_free(self, path: str) -> bool:
        device = path.startswith(_DEVICES) and not is_within(path, "/dev/shm")
        null = os.name == "nt" and os.path.basename(path).lower() == os.devnull
        return device or null or any(is_within(path, folder) for folder in self._free)

    def copy_of(self, path: str) -> str:
        return path if self.is_free(path) else self._new + os.sep * (os.name == "nt") + path.replace(":\\", "\\")

    def _mark(self, path: str) -> str:
        return os.path.join(self._gone, hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest())

    def _is_hidden(self, path: str) -> bool:
        if not _mode(self._gone):
            return False
        while not _mode(self._mark(path)):
            path, below = os.path.dirname(path), path
            if path == below:
                return False
        return True

    def find(self, path: str) -> str:
        """Where to read it."""
        copy = self.copy_of(path)
        mode = _mode(copy)
        if self._is_hidden(path) or (mode and not (stat.S_ISDIR(mode) and stat.S_ISDIR(_mode(path)))):
            return copy
        return path

    def exists(self, path: str) -> bool:
        return bool(_mode(self.find(path)))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(_mode(self.find(path)))

    def is_changed(self, path: str) -> bool:
        return not self.is_free(path) and (bool(_mode(self.copy_of(path))) or self._is_hidden(path))

    def names_in(self, path: str) -> list[str]:
        names = real.listdir(self.find(path))
        with suppress(OSError):
            names += real.listdir(self.copy_of(path))
        return [name for name in dict.fromkeys(names) if self.exists(os.path.join(path, name))]

    def _require_writable(self, path: str, named: str) -> None:
        if not real.access(self.find(path), os.W_OK):
            raise failure(errno.EACCES, named)

    def _prepare_parent(self, path: str) -> None:
        """Fail as making or removing the real entry would."""
        parent = os.path.dirname(path)
        if not self.is_folder(parent):
            raise failure(errno.ENOTDIR if self.exists(parent) else errno.ENOENT, path)
        self._require_writable(parent, path)
        _make_folders(self.copy_of(parent))

    def to_create(self, path: str) -> str:
        if self.exists(path):
            raise failure(errno.EEXIST, path)
        self._prepare_parent(path)
        return self.copy_of(path)

    def to_write(self, path: str, *, keep: bool = True) -> str:
        """Where to write it. With `keep`, a file that exists is copied there first."""
        found, copy = self.find(path), self.copy_of(path)
        mode = _mode(found)
        if self.is_free(path) or stat.S_ISFIFO(mode) or stat.S_ISCHR(mode):
            return found
        if not mode:
            return self.to_create(path)
        self._require_writable(path, path)
        return copy if found == copy else self.to_change(path, keep=keep)

    def to_change(self, path: str, *, keep: bool = True) -> str:
        """Where to change its mode or its times."""
        found, copy = self.find(path), self.copy_of(path)
        if found != copy:
            real.lstat(found)
            _make_folders(os.path.dirname(copy))
            _copy(found, copy, keep)
        return copy

    def remove(self, path: str, *, folder: bool) -> None:
        if not self.exists(path):
            raise failure(errno.ENOENT, path)
        if folder != self.is_folder(path):
            raise failure(errno.ENOTDIR if folder else errno.EISDIR, path)
        if folder and self.names_in(path):
            raise failure(errno.ENOTEMPTY, path)
        self._prepare_parent(path)
        with suppress(FileNotFoundError):
            (real.rmdir if folder else real.unlink)(self.copy_of(path))
        if _mode(path) and not self.is_free(path):
            _make_folders(self._gone)
            real.file(self._mark(path), "wb").close()

    def rename(self, source: str, target: str) -> None:
        if not self.exists(source):
            raise failure(errno.ENOENT, source)
        if source == target:
            return
        if is_within(target, source):
            raise failure(errno.EINVAL, source)
        if _device(source) != _device(target):
            raise failure(errno.EXDEV, source)
        self._prepare_parent(source)
        folder = self.is_folder(source)
        if self.exists(target):
            self.remove(target, folder=folder)
        found, copy = self.find(source), self.to_create(target)
        if not folder and found == self.copy_of(source):
            with suppress(OSError):  # an open file must follow its name; old Landlock allows no move between folders
                real.rename(found, copy)
        if not _mode(copy):
            _copy(found, copy, True)
        for name in self.names_in(source) if folder else ():
            self.rename(os.path.join(source, name), os.path.join(target, name))
        if self.exists(source):
            self.remove(source, folder=folder)


def _device(path: str) -> int:
    """The file system on which it would really lie."""
    folder = os.path.dirname(path)
    return int(real.lstat(folder).st_dev) if _mode(folder) or folder == path else _device(folder)


def _make_folders(path: str) -> None:
    if not _mode(path):
        _make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            real.mkdir(path)


def _copy(source: str, target: str, content: bool) -> None:
    """A folder is copied empty."""
    status = real.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        _make_folders(target)
    elif stat.S_ISLNK(status.st_mode):
        real.symlink(real.readlink(source), target)
    else:
        with real.file(source if content else os.devnull, "rb") as old, real.file(target, "wb") as new:
            new.writelines(iter(lambda: old.read(1 << 20), b""))
        real.chmod(target, stat.S_IMODE(status.st_mode))
        real.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
