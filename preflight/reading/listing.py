"""List a dataset's files and stamp them, many at a time where the storage is slow to answer."""

import errno
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from preflight.formats.refusals import MAX_NESTING
from preflight.model.file import Problem
from preflight.model.own_files import RECORD

Stamp = tuple[int, int, int, int]
"""Size, the times of the last change to content and to status in nanoseconds, and the inode.

The device number is left out, since a network mount gets another on every node and with every mount.
"""
_Identity = tuple[int, int]
T = TypeVar("T")
R = TypeVar("R")

_THREADS = 32
_GRACE_SECONDS, _SLOW_SECONDS = 0.01, 3e-4
_MOST_VISITS = 8
"""To one folder, through links. Without a bound, a few links to links would multiply without end."""


@dataclass
class Listing:
    names: list[str] = field(default_factory=list)
    obstacles: dict[str, Problem] = field(default_factory=dict)
    """The folders and links that could not be entered."""


def list_files(root: Path, excluded: Callable[[str], bool]) -> Listing:
    """Links are followed. Hidden folders and virtual environments are left out."""
    listing = Listing()
    real = root.resolve()
    outside = frozenset(identity for folder in real.parents if (identity := _identity(str(folder))))
    level: list[tuple[str, frozenset[_Identity]]] = [("", outside)]
    visits: Counter[_Identity] = Counter()
    while level:
        opened = overlapped(lambda entry: _open_folder(os.path.join(root, entry[0]), entry[1]), level)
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


def overlapped(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map in order. Threads only pay where calls wait, so they start once the calls prove slow."""
    results: list[R] = []
    started = time.perf_counter()
    for item in items:
        results.append(function(item))
        if time.perf_counter() - started > _GRACE_SECONDS + len(results) * _SLOW_SECONDS:
            break
    if len(results) < len(items):
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(_THREADS)
        try:
            results += pool.map(function, items[len(results) :])
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return results


def system_problem(error: OSError, path: str | Path) -> Problem:
    """Why the system would not open a path."""
    other = error.filename and os.fsdecode(error.filename).rstrip("/") != os.fspath(path).rstrip("/")
    what = os.path.basename(os.fsdecode(error.filename)) if other else "it"
    if isinstance(error, PermissionError):
        return Problem("no-permission", f"this user has no permission to read {what}")
    if error.errno in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR) and not other:
        try:
            target = os.readlink(path)
        except OSError:
            return Problem("changed", "it vanished during the scan")
        if "annex/objects/" in target:
            return Problem("pointer", "it is a git-annex link whose content was not fetched", variant="git-annex")
        fate = "leads back to itself" if error.errno == errno.ELOOP else "does not exist"
        return Problem("broken-link", f"it is a link to {target}, which {fate}")
    return Problem("io-error", f"reading {what} failed: {error.strerror} (errno {error.errno})")


def _identity(path: str) -> _Identity | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _open_folder(
    path: str, above: frozenset[_Identity]
) -> tuple[_Identity, list[str], list[str], list[tuple[str, Problem]]] | Problem:
    identity = _identity(path) or (0, 0)
    if identity[1] and identity in above:  # some file systems give every folder the inode 0
        return Problem("link-loop", "it is a link to a folder that holds it")
    try:
        with os.scandir(path) as found:
            entries = list(found)
        links = [entry for entry in entries if entry.is_symlink()]
    except OSError as error:
        return system_problem(error, path)
    broken = {link.name: problem for link, problem in zip(links, overlapped(_follow, links), strict=True) if problem}
    folders = {entry.name for entry in entries if entry.name not in broken and entry.is_dir()}
    files = [entry.name for entry in entries if entry.name not in folders]
    return identity, files, sorted(name for name in folders if name[0] != "."), list(broken.items())


def _follow(link: "os.DirEntry[str]") -> Problem | None:
    try:
        link.stat()
    except OSError as error:
        return system_problem(error, link.path)
    return None
