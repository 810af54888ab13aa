"""Get the facts of files: from the cache, or else from workers."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec.structs import force_setattr

from preflight.formats import by_extension, format_of
from preflight.model.file import DataFile, Problem
from preflight.model.plugin import Format
from preflight.model.text import encodable
from preflight.processes.cpus import allotted_cpus
from preflight.processes.progress import Progress
from preflight.processes.workers import STALL_SECONDS, Event, Failure, Tick, Workers
from preflight.reading.listing import Stamp, overlapped, stamp
from preflight.reading.task import TASK, Plugins, Request, Visit, VoxelResult

if TYPE_CHECKING:
    from preflight.reading.cache import Cache

MOST_DEFAULT_WORKERS = 32


@dataclass(frozen=True)
class ReadOptions:
    workers: int | None = None
    cache: bool = True
    progress: bool = False
    stall_seconds: float = STALL_SECONDS
    scheduler: str | None = None

    def local_workers(self) -> Workers:
        count = min(allotted_cpus(), MOST_DEFAULT_WORKERS) if self.workers is None else self.workers
        return Workers(count, self.stall_seconds)


class Pool(Protocol):
    def events(self, task: str, payloads: Sequence[Any], weights: Sequence[int]) -> Iterator[Event]: ...


class FileReader:
    """Gathers `files`, by their names relative to `root`."""

    def __init__(
        self,
        root: Path,
        formats: Iterable[Format],
        pool: Pool,
        *,
        cache: "Cache | None" = None,
        plugins: Plugins | None = None,
        progress: bool = False,
    ) -> None:
        self.files: dict[str, DataFile] = {}
        self.voxel_results: dict[str, tuple[VoxelResult, ...]] = {}
        self._root = str(root)
        self._extensions = by_extension(formats)
        self._pool, self._cache, self._plugins, self._progress = pool, cache, plugins, progress
        self._stamps: dict[str, Stamp | None] = {}
        self._companions: dict[str, tuple[tuple[bytes, Stamp | None], ...]] = {}
        self._worked = False

    def format_of(self, name: str) -> Format | None:
        return format_of(name, self._extensions)

    def read(self, names: Iterable[str], *, listed: bool = False) -> None:
        """Names in no known format are passed over. So are those that do not exist, unless they were just `listed`."""
        formats = {name: format for name in names if name not in self.files and (format := self.format_of(name))}
        wanted = {}
        for (name, format), now in zip(formats.items(), self._stamp_all(list(formats)), strict=True):
            if now is None and not listed and not os.path.lexists(self._path(name)):
                continue
            self._stamps[name] = now
            if self._cache and (visit := self._cache.get(name, now)):
                self._keep(name, visit)
            else:
                wanted[name] = format
        if wanted:
            self._visit(wanted)
        # Workers finish in any order, and a report must not depend on it.
        ordered = sorted(self.files.items())
        self.files.clear()
        self.files.update(ordered)

    def notice_changes(self) -> None:
        """Withdraw the facts of every file that is no longer the one that was stamped."""
        names = list(self._stamps) if self._worked else []
        for name, now in zip(names, self._stamp_all(names), strict=True):
            pairs = [(self._stamps[name], now), *((then, stamp(path)) for path, then in self._companions.get(name, ()))]
            # A new hard link or owner changes the third part of a stamp, and nothing that was read.
            if any((then and then[:2]) != (later and later[:2]) for then, later in pairs):
                problem = Problem("changed", f"it {'changed' if now else 'vanished'} during the scan")
                file = self.files[name]
                self.files[name] = msgspec.structs.replace(file, volumes=(), problems=(problem,))
        self._worked = False

    def _visit(self, formats: dict[str, Format]) -> None:
        self._worked = True
        sizes = {name: (self._stamps[name] or (0,))[0] for name in formats}
        names = sorted(formats, key=sizes.__getitem__, reverse=True)
        weights = [sizes[name] for name in names]
        requests = [self._request(name, formats[name]) for name in names]
        settled = _once_settled(self._stamps[name] for name in names) if self._cache else 0
        decoder = msgspec.msgpack.Decoder(Visit)
        shown: dict[int, float] = {}
        with Progress("reading", sum(weights), shown=self._progress) as progress:
            for index, outcome in self._pool.events(TASK, requests, weights):
                name, earlier = names[index], shown.pop(index, 0.0)
                if isinstance(outcome, Tick):
                    shown[index] = max(earlier, outcome.fraction)
                    progress.advance((shown[index] - earlier) * weights[index])
                    continue
                progress.advance((1 - earlier) * weights[index])
                if isinstance(outcome, Failure) and self._plugins and self._plugins.voxel_checks:
                    suspects = ", ".join(self._plugins.voxel_checks)
                    outcome = Failure(outcome.kind, f"{outcome.detail}; the voxel checks {suspects} ran there too")
                visit = _decode(outcome, decoder, formats[name], weights[index])
                self._keep(name, visit)
                if self._cache and (before := self._stamps[name]) and _is_settled(before, settled):
                    self._cache.put(before, visit)

    def _request(self, name: str, format: Format) -> Request:
        path = os.fsencode(self._path(name))
        return (
            Request(path, format.name, encodable(name), self._plugins) if self._plugins else Request(path, format.name)
        )

    def _keep(self, name: str, visit: Visit) -> None:
        # Names are set here, since one that is not UTF-8 could not travel in the facts.
        for fact in (visit.file, *visit.file.volumes):
            force_setattr(fact, "path", name)
        self.files[name] = visit.file
        if visit.companions:
            self._companions[name] = visit.companions
        if visit.voxel_results:
            self.voxel_results[name] = visit.voxel_results

    def _path(self, name: str) -> str:
        return os.path.join(self._root, name)

    def _stamp_all(self, names: Sequence[str]) -> list[Stamp | None]:
        return overlapped(stamp, [self._path(name) for name in names])


def _decode(outcome: bytes | Failure, decoder: "msgspec.msgpack.Decoder[Visit]", format: Format, size: int) -> Visit:
    if isinstance(outcome, bytes):
        try:
            return decoder.decode(outcome)
        except msgspec.DecodeError as error:
            outcome = Failure("internal", f"the format {format.name} gave a malformed header: {error}")
    return Visit(DataFile(format=format.name, size=size, problems=(Problem(outcome.kind, outcome.detail),)))


_CLOCK_STEP_NS = 20_000_000
_COARSE_STEP_NS = 2_000_000_000


def _once_settled(stamps: Iterable[Stamp | None]) -> int:
    """Wait out the file system's clock step, within which a second change would leave a stamp as it is."""
    now = time.time_ns()
    if any(0 <= now - found[2] < _CLOCK_STEP_NS for found in stamps if found):
        time.sleep(_CLOCK_STEP_NS / 1e9)
    return time.time_ns()


def _is_settled(found: Stamp, now: int) -> bool:
    """Where the file system keeps whole seconds, a file written just now is read again next time instead."""
    return found[2] % 1_000_000_000 != 0 or abs(now - found[2]) > _COARSE_STEP_NS
