"""What Linux can guarantee: overlays in a mount namespace, and Landlock. Neither needs root."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from contextlib import suppress
from typing import Any, Iterator

from .. import procfs
from ..imports import wrap_when_imported

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE, _SLAVE = 0x1000, 0x4000, 0x40000, 0x80000
_O_PATH, _AT_CWD, _AT_RECURSIVE = 0o10000000, -100, 0x8000
_MOUNT_SETATTR, _LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 442, 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_CAPABILITIES_VERSION = 0x20080522
# Writing, removing and making; then moving between folders (version 2), and truncating (version 3).
_WRITE_RIGHTS, _REFER, _TRUNCATE = 0x1FF2, 0x2000, 0x4000
_SYSTEM = ("/proc", "/sys", "/dev")
_SHARED_MEMORY = "/dev/shm"
_MOST_OVERLAYS = 400
_REAL = "real-root"


def _call(function: str, *arguments: Any) -> int:
    if sys.platform != "linux":
        raise OSError("needs Linux")
    values = (
        os.fsencode(a) if isinstance(a, str) else ctypes.c_long(a) if isinstance(a, int) else a for a in arguments
    )
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def landlock_version() -> int:
    try:
        return _call("syscall", _LANDLOCK_CREATE, None, 0, 1)
    except OSError:
        return 0


def landlock(writable: list[str]) -> None:
    version = landlock_version()
    rights = _WRITE_RIGHTS | _REFER * (version >= 2) | _TRUNCATE * (version >= 3)
    rules = _call("syscall", _LANDLOCK_CREATE, struct.pack("Q", rights), 8, 0)
    for folder in writable:
        handle = os.open(folder, _O_PATH)
        _call("syscall", _LANDLOCK_ADD, rules, 1, struct.pack("=Qi", rights, handle), 0)
        os.close(handle)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)


def overlay(scratch: str, shared_memory: str | None, kept: list[str]) -> list[str]:
    """Make every mount read-only, and cover the folders with overlays that write to `scratch`. Returns those covered.

    The folders in `kept` stay as they are. What goes to /dev/shm is kept in `shared_memory`, so that its size counts.
    """
    here, mounts = os.getcwd(), procfs.mounts()
    folders = {folder: _usable_mode(folder) for folder in _coverable(mounts, here)}
    as_root = _enter_namespace()
    # A share that is mounted later arrives writable, so it may only arrive where Landlock guards it.
    _call("mount", None, "/", None, _RECURSIVE | (_SLAVE if landlock_version() else _PRIVATE), None)
    os.mkdir(os.path.join(scratch, _REAL))
    handles = {}
    for folder in [*kept, *filter(None, [shared_memory])]:
        _call("mount", folder, folder, None, _BIND, None)
        handles[folder] = os.open(folder, _O_PATH)
    _set_read_only("/", True)
    _call("mount", "/", os.path.join(scratch, _REAL), None, _BIND | _RECURSIVE, None)
    for folder in [*handles, "/proc"]:
        _set_read_only(folder, False)
    places = {folder: f"/proc/self/fd/{handle}" for folder, handle in handles.items()}
    covered = []
    for number, (folder, mode) in enumerate(folders.items()):
        with suppress(OSError):  # it stays read-only
            _cover(folder, mode, f"{places[scratch]}/layer{number}", as_root)
            covered.append(folder)
    if shared_memory:
        _cover(os.path.realpath(_SHARED_MEMORY), 0o1777, f"{places[shared_memory]}/layer", as_root)
    for folder in kept:
        _call("mount", places[folder], folder, None, _BIND | _RECURSIVE, None)
    for handle in handles.values():
        os.close(handle)
    os.chdir(here)
    if not as_root:  # with the namespace's rights, a write to a read-only file would succeed
        _call("capset", ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_VERSION, 0)), bytes(24))
    return covered


def _enter_namespace() -> bool:
    """True where the process had the right to mount already."""
    with suppress(OSError):
        _call("unshare", _NEW_MOUNTS)
        return True
    user, group = _call("geteuid"), _call("getegid")
    _call("unshare", _NEW_USER | _NEW_MOUNTS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as stream:
            stream.write(text)
    return False


def _coverable(mounts: list[procfs.MountEntry], here: str) -> list[str]:
    """The largest folders with no mount inside, since an overlay would hide that. The nearest come first."""
    kinds = {mount.path: mount.type for mount in mounts}

    def below(folder: str) -> Iterator[str]:
        # The sockets of the system's services would not answer through an overlay.
        if folder in _SYSTEM or (os.path.dirname(folder) == "/run" and folder != "/run/media"):
            return
        inside = [path for path in kinds if path != folder and procfs.is_within(path, folder)]
        if kinds.get(folder) == "autofs":  # looking into it would mount every share
            children = {os.path.join(folder, os.path.relpath(path, folder).split("/")[0]) for path in inside}
        elif inside or folder == "/run":
            children = {os.path.join(folder, name) for name in procfs.names_in(folder)}
        else:
            with suppress(OSError):
                if sys.platform == "linux" and not os.statvfs(folder).f_flag & os.ST_RDONLY:
                    yield folder
            return
        for child in sorted(children):
            if not os.path.islink(child) and (child in kinds or os.path.isdir(child)):
                yield from below(child)

    folders = filter(os.path.isdir, below("/"))
    return sorted(folders, key=lambda folder: -len(os.path.commonpath([folder, here])))[:_MOST_OVERLAYS]


def _usable_mode(folder: str) -> int:
    """The top of an overlay belongs to this user, who must get no more rights than the real folder gives."""
    rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(folder, right))
    return os.stat(folder).st_mode & 0o7077 | rights << 6


def _set_read_only(folder: str, on: bool) -> None:
    change = struct.pack("4Q", on, not on, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_CWD, folder, _AT_RECURSIVE * on, change, len(change))


def _cover(folder: str, mode: int, layer: str, as_root: bool) -> None:
    for name in ("upper", "work"):
        os.makedirs(f"{layer}/{name}")
    os.chmod(f"{layer}/upper", mode)
    lower = os.open(folder, _O_PATH)
    layers = f"lowerdir=/proc/self/fd/{lower},upperdir={layer}/upper,workdir={layer}/work"
    try:
        try:
            _call("mount", "overlay", folder, "overlay", 0, f"{layers},{'redirect_dir=on' if as_root else 'userxattr'}")
        except PermissionError:  # root of a container's user namespace
            _call("mount", "overlay", folder, "overlay", 0, f"{layers},userxattr")
    finally:
        os.close(lower)


def keep_real_locks(scratch: str) -> None:
    """An overlay has locks of its own, and would hide that HDF5's lock fails. So the real file is opened first."""

    def open_both(original: Any, file: Any, name: Any, mode: str = "r", *arguments: Any, **options: Any) -> None:
        if mode == "r" and isinstance(name, (str, os.PathLike)):
            real = os.path.join(scratch, _REAL) + os.path.realpath(name)
            if os.path.isfile(real) and os.path.isfile(name) and os.path.getmtime(real) == os.path.getmtime(name):
                try:
                    original(file, real, mode, *arguments, **options)
                    file.close()
                except OSError as error:
                    if "lock" in str(error):
                        raise
        original(file, name, mode, *arguments, **options)

    wrap_when_imported("h5py", "File.__init__", open_both)
