"""Read one source to its end and return its facts. Whatever goes wrong becomes a fact too."""

import dataclasses
import math
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from preflight.formats.refusals import HEAD_BYTES, explain, read_through
from preflight.measure.volume import measure
from preflight.model.dicom import Dicom
from preflight.model.errors import describe
from preflight.model.file import TRANSIENT, DataFile, Problem
from preflight.model.plugin import Companion, Format, Item, Note, Stream, Unreadable
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.reading.listing import Stamp, stamp, system_problem
from preflight.reading.storage import NO_SUCH_FILE

_DAMAGE = frozenset({"truncated", "corrupt", "wrong-content", "missing-data", "unsupported"})
_SPECIAL_FILES = {stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket", stat.S_IFDIR: "a folder"}


def contents(path: Path, format: Format, members: Sequence[Path]) -> Iterator[Item]:
    return format.read_together(members) if members and format.read_together else format.read(path)


@dataclass
class Examination:
    path: Path
    format: Format
    members: Sequence[Path] = ()
    """The files of a source that has several."""
    on_progress: Callable[[float], None] = lambda fraction: None
    """Called for every block, with the share of the current array that is done."""
    measure: Callable[[Stream, Callable[[int], None]], Volume] = measure
    companions: dict[Path, Stamp | None] = field(default_factory=dict, init=False)
    """As they were before they were read."""
    _volumes: list[Volume] = field(default_factory=list, init=False)
    _problems: list[Problem] = field(default_factory=list, init=False)
    _notes: dict[str, str] = field(default_factory=dict, init=False)
    _dicom: Dicom | None = field(default=None, init=False)

    def run(self) -> DataFile:
        file = self._read()
        # HDF5 names the system's error itself, and one file may hold a whole dataset.
        if file.format != "hdf5" and _complaints(file) and (failure := self._storage_failure(file)):
            return msgspec.structs.replace(file, volumes=(), problems=(_encodable(failure),))
        return file

    def _read(self) -> DataFile:
        size = 0
        try:
            size = sum(map(_size_of_regular_file, self.members or [self.path]))
            for item in contents(self.path, self.format, self.members):
                self._take(item)
        except (Exception, SystemExit) as error:
            self._problems.append(self._explained(_as_problem(error, self.path), size))
        return DataFile(
            format=self.format.name,
            size=size,
            volumes=tuple(self._volumes),
            problems=tuple(map(_encodable, self._problems)),
            companions=tuple(encodable(_relative_name(path, self.path.parent)) for path in self.companions),
            notes=self._notes,
            dicom=self._dicom,
        )

    def _storage_failure(self, first: DataFile) -> Problem | None:
        """Libraries report a failed read as damage. So damage counts only if every byte can be read, and it recurs."""
        for path in dict.fromkeys((self.path, *self.members, *self.companions)):
            try:
                if stat.S_ISREG(path.stat().st_mode):
                    read_through(path, lambda: self.on_progress(1.0))
            except Unreadable as refusal:
                return Problem(refusal.kind, refusal.detail)
            except OSError as error:
                if path not in self.companions or error.errno not in NO_SUCH_FILE:
                    error.filename = path
                    return system_problem(error, self.path)
        second = dataclasses.replace(self, measure=_decode_only)._read()
        if _complaints(second) == _complaints(first):
            return None
        unsteady = Problem("io-error", "two readings of it gave different results")
        return next((problem for problem in second.problems if problem.kind in TRANSIENT), unsteady)

    def _take(self, item: Item) -> None:
        if isinstance(item, Stream):
            self._measure(item)
        elif isinstance(item, Problem):
            self._problems.append(item)
        elif isinstance(item, Companion):
            self.companions.setdefault(item.path, stamp(item.path))
        elif isinstance(item, Note):
            self._notes[encodable(item.name)] = encodable(item.text)
        elif isinstance(item, Dicom):
            self._dicom = item
        else:
            raise TypeError(f"a format must yield Stream objects, not {type(item).__name__}")

    def _measure(self, stream: Stream) -> None:
        total, done = math.prod(stream.header.shape), 0

        def advance(voxels: int) -> None:
            nonlocal done
            done += voxels
            self.on_progress(done / max(1, total))

        try:
            self._volumes.append(self.measure(stream, advance))
        except Unreadable as refusal:
            if refusal.kind == "timeout":
                raise
            cut_short = refusal.kind == "truncated" and done < total
            self._problems.append(
                Problem(
                    refusal.kind, refusal.detail, stream.header.key, "in-voxels" if cut_short else None, refusal.member
                )
            )

    def _explained(self, problem: Problem, size: int) -> Problem:
        if size and not self._volumes and problem.kind in ("wrong-content", "corrupt", "truncated", "internal"):
            with suppress(OSError), self.path.open("rb") as file:
                return explain(problem, file.read(HEAD_BYTES))
        return problem


def _complaints(file: DataFile) -> list[object]:
    """All that a failed read could have caused."""
    refusals = [reading for volume in file.volumes for reading in volume.readings if reading.refusal]
    return [*((problem.kind, problem.key) for problem in file.problems if problem.kind in _DAMAGE), *refusals]


def _decode_only(stream: Stream, on_block: Callable[[int], None]) -> Volume:
    for slab in stream.slabs:
        on_block(np.size(slab))
    return stream.header


def _encodable(problem: Problem) -> Problem:
    return msgspec.structs.replace(problem, detail=encodable(problem.detail))


def _relative_name(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def _size_of_regular_file(path: Path) -> int:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = _SPECIAL_FILES.get(stat.S_IFMT(status.st_mode), "a device")
        raise Unreadable("not-regular", f"it is {kind}, not a regular file")
    if not status.st_size:
        raise Unreadable("empty", "the file is empty (0 bytes)")
    return status.st_size


def _as_problem(error: BaseException, path: Path) -> Problem:
    if isinstance(error, Unreadable):
        return Problem(error.kind, error.detail, member=error.member)
    if isinstance(error, MemoryError):
        return Problem("crashed", "the reader ran out of memory")
    if isinstance(error, OSError) and error.errno:
        return system_problem(error, path)
    if os.environ.get("PREFLIGHT_DEBUG"):
        raise error
    return Problem("internal", describe(error)[:300])
