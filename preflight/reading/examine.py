"""Read one file to its end and return its facts. Whatever goes wrong becomes a fact too."""

import math
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
from preflight.formats.signatures import HEAD_BYTES, explain
from preflight.measure.volume import measure
from preflight.model.errors import describe
from preflight.model.file import DataFile, Problem
from preflight.model.plugin import Companion, Format, Note, Stream, Unreadable
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.reading.listing import system_problem

_SPECIAL_FILES = {stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket", stat.S_IFDIR: "a folder"}


def examine(path: Path) -> DataFile:
    """With the built-in format that its name gives."""
    format = format_of(path.name, by_extension(BUILT_IN_FORMATS))
    if format is None:
        raise ValueError(f"no built-in format reads {path.name}")
    return Examination(path, format).run()


@dataclass
class Examination:
    path: Path
    format: Format
    on_progress: Callable[[float], None] = lambda fraction: None
    """Called for every block, with the share of the current array that is done."""
    on_companion: Callable[[Path], None] = lambda path: None
    measure: Callable[[Stream, Callable[[int], None]], Volume] = measure
    _volumes: list[Volume] = field(default_factory=list)
    _problems: list[Problem] = field(default_factory=list)
    _companions: dict[str, None] = field(default_factory=dict)
    _notes: dict[str, str] = field(default_factory=dict)

    def run(self) -> DataFile:
        size = 0
        try:
            size = _size_of_regular_file(self.path)
            for item in self.format.read(self.path):
                self._take(item)
        except (Exception, SystemExit) as error:
            self._problems.append(self._explained(_as_problem(error, self.path), size))
        return DataFile(
            format=self.format.name,
            size=size,
            volumes=tuple(self._volumes),
            problems=tuple(Problem(p.kind, encodable(p.detail), p.key) for p in self._problems),
            companions=tuple(self._companions),
            notes=self._notes,
        )

    def _take(self, item: Stream | Problem | Companion | Note) -> None:
        if isinstance(item, Stream):
            self._measure(item)
        elif isinstance(item, Problem):
            self._problems.append(item)
        elif isinstance(item, Companion):
            self.on_companion(item.path)
            self._companions[encodable(relative_name(item.path, self.path.parent))] = None
        elif isinstance(item, Note):
            self._notes[encodable(item.name)] = encodable(item.text)
        else:
            raise TypeError(f"a format must yield Stream objects, not {type(item).__name__}")

    def _measure(self, stream: Stream) -> None:
        total, done = math.prod(stream.header.shape), 0

        def advance(voxels: int) -> None:
            nonlocal done
            done += voxels
            self.on_progress(done / total)

        try:
            self._volumes.append(self.measure(stream, advance))
        except Unreadable as refusal:
            if refusal.kind == "timeout":
                raise
            self._problems.append(Problem(refusal.kind, refusal.detail, stream.header.key))

    def _explained(self, problem: Problem, size: int) -> Problem:
        if size and not self._volumes and problem.kind in ("wrong-content", "corrupt", "truncated", "internal"):
            with suppress(OSError), self.path.open("rb") as file:
                return explain(problem, file.read(HEAD_BYTES))
        return problem


def relative_name(path: Path, folder: Path) -> str:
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
        return Problem(error.kind, error.detail)
    if isinstance(error, MemoryError):
        return Problem("crashed", "the reader ran out of memory")
    if isinstance(error, OSError) and error.errno:
        return system_problem(error, path)
    if os.environ.get("PREFLIGHT_DEBUG"):
        raise error
    return Problem("internal", describe(error)[:300])
