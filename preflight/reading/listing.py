"""List a dataset's files and stamp them, many at a time where the storage is slow to answer."""

import errno
import operator
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from preflight.formats.refusals import MAX_NESTING
from preflight.model.file import Problem
from preflight.model.own_files import RECORD
from preflight.reading.storage import Storage

Stamp = tuple[int, int, int, int]
"""Size, the times of the last change to content and to status in nanoseconds, and the inode.

The device number is left out, since a network mount gets another on every node and with every mount.
"""
_Identity = tuple[int, int]
_Folder = tuple[str, frozenset[_Identity]]
"""Its name, and the folders that hold it."""
_Content = tuple[_Identity, list[str], list[str], list[tuple[str, Problem]]]
"""A folder's identity, files, folders and broken links."""
_Entry = os.DirEntry[str]

_MOST_VISITS = 8
"""To one folder, through links. Without a bound, a few links to links would multiply without end."""


@dataclass
class Listing:
    names: list[str] = field(default_factory=list)
    obstacles: dict[str, Problem] = field(default_factory=dict)
    """The folders and links that could not be entered."""


def list_files(root: Path, excluded: Callable[[str], bool], storage: Storage | None = None) -> Listing:
    """Links are followed. Hidden folders and virtual environments are left out."""
    listing, storage = Listing(), storage or Storage()
    level: list[_Folder] = [("", storage.map(_folders_above, [root])[0])]
    visits: Counter[_Identity] = Counter()
    while level:
        opened = _open_folders(root, level, storage)
        below = []
        for (folder, above), content in zip(level, opened, strict=True):
            if isinstance(content, Problem):
                listing.obstacles[folder.rstrip("/") or "."] = content
                continue
            identity, files, folders, dangling = content
            visits[identity] += 1
            if identity[1] and visits[identity] > _MOST_VISITS:
                listing.obstacles[folder[:-1]] = Problem("link-loop", f"over {_MOST_VISITS} links lead to this folder")
            elif folder.count("/") > MAX_NESTING:
                listing.obstacles[folder[:-1]] = Problem("too-large", f"folders nest over {MAX_NESTING} deep here")
            elif not (folder and "pyvenv.cfg" in files):
                listing.names += [name for file in files if file != RECORD and not excluded(name := folder + file)]
                below += [(f"{folder}{name}/", above | {identity}) for name in folders if not excluded(folder + name)]
                listing.obstacles |= {folder + n: problem for n, problem in dangling if not excluded(folder + n)}
        level = below
    listing.names.sort()
    return listing


def stamp(path: str | bytes | Path) -> Stamp | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**64  # ReFS has 128 bits


def system_problem(error: OSError, path: str | Path) -> Problem:
    """Why the system would not open a path."""
    other = error.filename and os.fsdecode(error.filename).rstrip("/\\") != os.fspath(path).rstrip("/\\")
    what = os.path.basename(os.fsdecode(error.filename)) if other else "it"
    if isinstance(error, PermissionError):
        locked = ", or another program has locked it" if os.name == "nt" else ""  # Python gives both one errno
        return Problem("no-permission", f"this user has no permission to read {what}{locked}")
    if error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR) and not other:
        try:
            target = os.readlink(path)
        except OSError:
            return Problem("changed", "it vanished during the scan")
        if "annex/objects/" in target:
            return Problem("pointer", "it is a git-annex link whose content was not fetched", variant="git-annex")
        why = "leads back to itself" if error.errno == errno.ELOOP else "does not exist"
        return Problem("broken-link", f"it is a link to {target}, which {why}")
    return Problem("io-error", f"reading {what} failed: {error.strerror} (errno {error.errno})")


def _identity(path: str) -> _Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _folders_above(root: Path) -> frozenset[_Identity]:
    return frozenset(identity for folder in root.resolve().parents if (identity := _identity(str(folder))))


def _open_folders(root: Path, level: Sequence[_Folder], storage: Storage) -> list[_Content | Problem]:
    places = [(os.path.join(root, name), above) for name, above in level]
    opened = storage.map(lambda place: _open_folder(*place, storage), places, operator.itemgetter(0))
    links = [entry for found in opened if not isinstance(found, Problem) for entry in found[1] if entry.is_symlink()]
    problems = zip(links, storage.map(_follow, links, os.fspath), strict=True)
    broken = {link: problem for link, problem in problems if problem}
    return [found if isinstance(found, Problem) else _sorted_out(*found, broken) for found in opened]


def _open_folder(path: str, above: frozenset[_Identity], storage: Storage) -> tuple[_Identity, list[_Entry]] | Problem:
    identity = _identity(path) or (0, 0)
    if identity[1] and identity in above:  # some file systems give every folder the inode 0
        return Problem("link-loop", "it is a link to a folder that holds it")
    entries = []
    try:
        with os.scandir(path) as found:
            for entry in found:
                entry.is_symlink()  # asks the system where the listing gives no types, and keeps the answer
                entries.append(entry)
                storage.answers += 1
    except OSError as error:
        return system_problem(error, path)
    return identity, entries


def _sorted_out(identity: _Identity, entries: list[_Entry], broken: dict[_Entry, Problem]) -> _Content:
    folders = {entry.name for entry in entries if entry not in broken and entry.is_dir()}
    files = [entry.name for entry in entries if entry.name not in folders]
    dangling = [(entry.name, broken[entry]) for entry in entries if entry in broken] if broken else []
    return identity, files, sorted(name for name in folders if name[0] != "."), dangling


def _follow(link: _Entry) -> Problem | None:
    try:
        link.stat()
    except OSError as error:
        return system_problem(error, link.path)
    return None
