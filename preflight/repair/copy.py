"""The files of a dataset on their way into a copy. Paths are those of the scan: relative to the dataset's root."""

import errno
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from preflight.model.dataset import Dataset
from preflight.model.file import DataFile
from preflight.processes.progress import Progress

_NOT_DATA = frozenset({".git", ".hg", ".svn"})
_THREADS = 8
_LARGEST_COPIED = 1 << 20
"""Of the files that hold no array, with --link. People edit such files, and that must not reach the source."""


def parts_of(file: DataFile) -> list[str]:
    """Every path of a source: its own, its members' and those of its detached data."""
    folder = posixpath.dirname(file.path)
    companions = (posixpath.normpath(posixpath.join(folder, name)) for name in file.companions)
    return list(dict.fromkeys([file.path, *file.members, *companions]))


class Inventory:
    """What there is to copy: a whole folder, or the file that was named and all that it refers to."""

    def __init__(self, dataset: Dataset, target: Path) -> None:
        self.root = Path(dataset.root)
        self.target = None if target.is_dir() else target.name
        self.folders: list[str] = []
        self.data = {path for file in dataset.files.values() for path in parts_of(file)}
        used = [*self.data, *dataset.documents, *filter(None, [self.target])]
        names = {path for path in used if not os.path.isabs(path) and os.path.lexists(self.root / path)}
        names -= {path for path in names if (self.root / path).is_dir()}
        if self.target in (None, "dataset.json", "dataset.yaml"):
            names.update(self._walk())
        self.names = sorted(names)
        self.depth = max((path.split("/").count("..") for path in names), default=0)
        """How many folders above the root a manifest's paths reach. The copy starts there."""

    @property
    def source_folders(self) -> list[Path]:
        """Those that a copy must stay out of. A single file has none."""
        folders = {*self.folders, *map(posixpath.dirname, self.names)} if self.target is None or self.names[1:] else ()
        return [self.root / folder for folder in folders]

    def _walk(self) -> Iterator[str]:
        for folder, below, files in os.walk(self.root, followlinks=True):
            here = Path(folder).relative_to(self.root).as_posix()
            above = [Path(os.path.realpath(path)) for path in (Path(folder), *Path(folder).parents)]
            below[:] = [name for name in below if name not in _NOT_DATA]
            linked = {name: Path(folder, name).resolve() for name in below if Path(folder, name).is_symlink()}
            loops = {name for name, real in linked.items() if any(path.is_relative_to(real) for path in above)}
            closed = {name for name in below if not os.access(Path(folder, name), os.R_OK | os.X_OK)}
            below[:] = [name for name in below if name not in loops | closed]
            if here != "." and "pyvenv.cfg" in files:
                below.clear()
                continue
            self.folders.append(here)
            yield from (posixpath.normpath(f"{here}/{name}") for name in (*files, *closed))


class Copy:
    """A file stays in the source until `fill`, so that one which is rewritten or dropped is never copied."""

    def __init__(self, inventory: Inventory, top: Path, *, link: bool) -> None:
        self._inventory, self._link = inventory, link
        self._waiting = {name: Path(os.path.normpath(inventory.root / name)) for name in inventory.names}
        self._data = {self._waiting[name] for name in inventory.data if name in self._waiting}
        self.top = top
        self.source_top = Path(os.path.normpath(inventory.root.joinpath(*[".."] * inventory.depth)))
        self.root = self.root_under(top)
        self.target = self.root / (inventory.target or "")
        for folder in ("", *inventory.folders):
            (self.root / folder).mkdir(parents=True, exist_ok=True)

    def root_under(self, top: Path) -> Path:
        depth = self._inventory.depth
        return top.joinpath(*self._inventory.root.parts[-depth:]) if depth else top

    def holds(self, name: str) -> bool:
        """Whether that path lies within the copy, and so may be written."""
        return self._own(name).is_relative_to(self.top) and not self._own(name).parent.is_symlink()

    def path(self, name: str) -> Path:
        """Where to read it now."""
        return self._waiting.get(name) or self._own(name)

    def exists(self, name: str) -> bool:
        return os.path.lexists(self.path(name))

    def place(self, name: str, file: Path) -> None:
        """Put a new file there. A link to the source is replaced, and never written through."""
        self._waiting.pop(name, None)
        self._own(name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self._own(name))

    def move(self, old: str, new: str) -> None:
        if old in self._waiting:
            self._waiting[new] = self._waiting.pop(old)
        else:
            self.place(new, self._own(old))

    def remove(self, name: str) -> None:
        if not self._waiting.pop(name, None):
            self._own(name).unlink(missing_ok=True)

    def remove_if_empty(self, folders: Iterable[str]) -> None:
        """The folder of a case goes with its last file."""
        needed = {folder.as_posix() for name in self._waiting for folder in Path(name).parents} | {"", "."}
        for name in sorted(set(folders), reverse=True):
            with suppress(OSError):
                while name not in needed:
                    self._own(name).rmdir()
                    name = posixpath.dirname(name)

    def size(self, name: str) -> int:
        return size_of(self.path(name))

    def will_copy(self, name: str) -> bool:
        return name in self._waiting and not self._is_linked(self._waiting[name])

    def bytes_to_copy(self) -> int:
        return sum(map(self.size, filter(self.will_copy, self._waiting)))

    def fill(self, *, progress: bool) -> None:
        """Bring over every file that is still waiting."""
        pool = ThreadPoolExecutor(_THREADS)
        try:
            with Progress("copying", self.bytes_to_copy(), shown=progress) as bar:
                for size in pool.map(self._bring, self._waiting):
                    bar.advance(size)
        finally:
            pool.shutdown(cancel_futures=True)
        self._waiting.clear()

    def _own(self, name: str) -> Path:
        return Path(os.path.normpath(self.root / name))

    def _is_linked(self, path: Path) -> bool:
        return self._link and (path in self._data or size_of(path) > _LARGEST_COPIED)

    def _bring(self, name: str) -> int:
        source, own = self._waiting[name], self._own(name)
        own.parent.mkdir(parents=True, exist_ok=True)
        # What cannot be read becomes a link too, so that the scan of the copy still reports it.
        if self._is_linked(source) or not (os.path.isfile(source) and os.access(source, os.R_OK)):
            link(source, own)
            return 0
        copy_file(source, own)
        return size_of(own)


def size_of(path: Path) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def link(source: Path, new: Path) -> None:
    """Symbolic, since a hard link changes the source's status time.

    Windows lets few users make those, Wine only pretends to, and a hard link cannot leave its drive.
    """
    if os.path.lexists(new):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(new))
    for make in (os.symlink, os.link):
        with suppress(OSError):
            make(os.path.realpath(source), new)
        if os.path.lexists(new):
            return
    copy_file(source, new)


def copy_file(source: Path, new: Path) -> None:
    """With its time, but writable: the copy of a read-only dataset is the user's own."""
    status = source.stat()
    shutil.copyfile(source, new)
    with suppress(OSError):  # some network file systems allow neither
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        new.chmod(status.st_mode & 0o777 | 0o600)
