"""Get the facts of files: from the cache, or else from workers."""

import operator
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import force_setattr

from preflight.formats import by_extension, format_of
from preflight.model.errors import StorageError
from preflight.model.file import SOURCE, DataFile, Problem
from preflight.model.plugin import Format
from preflight.model.text import encodable
from preflight.processes.cpus import allotted_cpus
from preflight.processes.progress import Progress
from preflight.processes.workers import STALL_SECONDS, Event, Failure, Tick, Workers
from preflight.reading.listing import Stamp, stamp
from preflight.reading.recognising import by_content
from preflight.reading.storage import Storage, is_absent
from preflight.reading.task import READ_TASK, Plugins, ReadRequest, ReadResult, VoxelResult

if TYPE_CHECKING:
    from preflight.reading.cache import Cache

MOST_DEFAULT_WORKERS = 32
_MOST_STALLS = 8
_CLOCK_STEP_NS = 20_000_000
_COARSE_STEP_NS = 2_000_000_000


@dataclass(frozen=True)
class ReadOptions:
    workers: int | None = None
    cache: bool = True
    progress: bool = False
    stall_seconds: float = STALL_SECONDS
    scheduler: str | None = None

    def storage(self) -> Storage:
        return Storage(self.stall_seconds, progress=self.progress)

    def local_workers(self) -> Workers:
        count = min(allotted_cpus(), MOST_DEFAULT_WORKERS) if self.workers is None else self.workers
        return Workers(count, self.stall_seconds)


class Pool(Protocol):
    def events(self, task: str, payloads: Sequence[Any], weights: Sequence[int]) -> Iterator[Event]: ...


class _DataSource(NamedTuple):
    """What one task reads: a file, or the `members` that make one volume, under the name of the first."""

    name: str
    format: Format
    members: tuple[str, ...] = ()


class FileReader:
    """Gathers `files`, by their names relative to `root`.

    Each file is read by itself first. Where a format then notes one SOURCE for several, they are read again together.
    """

    def __init__(
        self,
        root: Path,
        formats: Iterable[Format],
        pool: Pool,
        *,
        cache: "Cache | None" = None,
        plugins: Plugins | None = None,
        progress: bool = False,
        storage: Storage | None = None,
    ) -> None:
        self.files: dict[str, DataFile] = {}
        self.voxel_results: dict[str, tuple[VoxelResult, ...]] = {}
        self._root, self._storage = str(root), storage or Storage()
        self._formats = {format.name: format for format in formats}
        self._extensions = by_extension(self._formats.values())
        self._pool, self._cache, self._plugins, self._progress = pool, cache, plugins, progress
        self._stamps: dict[str, Stamp | None] = {}
        self._companions: dict[str, tuple[tuple[bytes, Stamp | None], ...]] = {}
        self._groups: dict[tuple[str, str], list[str]] = {}
        self._worked = False

    def format_of(self, name: str) -> Format | None:
        return format_of(name, self._extensions)

    def read(self, names: Iterable[str], *, listed: bool = False) -> None:
        """Names in no known format are passed over. So are those that do not exist, unless they were just `listed`."""
        by_name = {name: self.format_of(name) for name in names if name not in self._stamps}
        formats = {name: format for name, format in by_name.items() if format}
        formats |= by_content(self._root, by_name, self._formats.values(), self._storage)
        singles = []
        for (name, format), now in zip(formats.items(), self._stamp_all(list(formats)), strict=True):
            if now or listed or not is_absent(self._path(name)):
                self._stamps[name] = now
                singles.append(_DataSource(name, format))
        self._fetch(singles)
        self._fetch(self._grouped(singles))
        self._sort()

    def place(self, sources: Mapping[str, str]) -> None:
        """Read each label again, followed by the files of the source whose grid it takes."""
        formats, files = self._formats, self.files
        self._fetch(
            _DataSource(label, formats[files[label].format], (label, *(files[source].members or [source])))
            for label, source in sources.items()
        )
        for label in sources:
            files[label] = msgspec.structs.replace(files[label], size=(self._stamps[label] or (0,))[0])

    def separate(self, sources: Iterable[str]) -> None:
        """Read each file of these sources by itself, in the format that theirs names for it."""
        files = {name: self.files[name] for name in sources}
        self._groups = {key: members for key, members in self._groups.items() if members[0] not in files}
        apart = ((file, self._formats[self._formats[file.format].apart or file.format]) for file in files.values())
        self._fetch(_DataSource(name, format, (name,)) for file, format in apart for name in file.members)
        self._sort()

    def notice_changes(self) -> None:
        """Withdraw the facts of every source with a file that is no longer the one that was stamped."""
        names = list(self._stamps) if self._worked else []
        first_member = {name: members[0] for members in self._groups.values() for name in members}
        for name, now in zip(names, self._stamp_all(names), strict=True):
            pairs = [(self._stamps[name], now), *((then, stamp(path)) for path, then in self._companions.get(name, ()))]
            # Size and content time alone: a new hard link changes the status, and FUSE may number a file anew.
            if any((then and then[:2]) != (later and later[:2]) for then, later in pairs):
                what = f"its file {encodable(name)}" if name in first_member else "it"
                problem = Problem("changed", f"{what} {'changed' if now else 'vanished'} during the scan")
                if not now:
                    self._storage.exists(Path(self._root))  # the files of a dead mount have not vanished
                file = self.files[first_member.get(name, name)]
                self.files[file.path] = msgspec.structs.replace(file, volumes=(), problems=(problem,))
        self._worked = False

    def _sort(self) -> None:
        """Workers finish in any order, and a report must not depend on it."""
        ordered = sorted(self.files.items())
        self.files.clear()
        self.files.update(ordered)

    def _grouped(self, singles: Iterable[_DataSource]) -> list[_DataSource]:
        """The sources that these files start or join. A file that cannot be read stays alone, with its problem."""
        joined: dict[tuple[str, str], Format] = {}
        for name, format, _ in singles:
            if format.read_together and (file := self.files[name]).readable and SOURCE in file.notes:
                joined[key := (format.name, file.notes[SOURCE])] = format
                self._groups.setdefault(key, []).append(name)
        for key in joined:
            self._groups[key].sort()
            for name in self._groups[key]:
                self.files.pop(name, None)
                self.voxel_results.pop(name, None)
        return [_DataSource(self._groups[key][0], format, tuple(self._groups[key])) for key, format in joined.items()]

    def _fetch(self, sources: Iterable[_DataSource]) -> None:
        wanted = []
        for source in sources:
            result = self._cache and self._cache.get(source.members or source.name, self._stamps_of(source))
            if result and result.file.format == source.format.name:
                self._keep(source, result)
            else:
                wanted.append((sum(found[0] for found in self._stamps_of(source) if found), source))
        if wanted:
            wanted.sort(key=operator.itemgetter(0), reverse=True)
            self._send_to_workers([source for _, source in wanted], [size for size, _ in wanted])

    def _send_to_workers(self, sources: Sequence[_DataSource], sizes: Sequence[int]) -> None:
        self._worked = True
        requests = [self._request(source) for source in sources]
        settled = _once_settled(self._stamps.values()) if self._cache else 0
        decoder = msgspec.msgpack.Decoder(ReadResult)
        shown: dict[int, float] = {}
        stalls = 0
        with Progress("reading", sum(sizes), shown=self._progress) as progress:
            for index, outcome in self._pool.events(READ_TASK, requests, sizes):
                import numpy  # noqa: F401 - the checks will need it, and now this process only waits

                source, earlier = sources[index], shown.pop(index, 0.0)
                if isinstance(outcome, Tick):
                    shown[index] = max(earlier, outcome.fraction)
                    progress.advance((shown[index] - earlier) * sizes[index])
                    continue
                progress.advance((1 - earlier) * sizes[index])
                stalls = stalls + 1 if isinstance(outcome, Failure) and outcome.kind == "timeout" else 0
                if stalls:
                    self._require_live_storage(stalls)
                if isinstance(outcome, Failure) and self._plugins and self._plugins.voxel_checks:
                    suspects = ", ".join(self._plugins.voxel_checks)
                    outcome = Failure(outcome.kind, f"{outcome.detail}; the voxel checks {suspects} ran there too")
                result, before = _decode(outcome, decoder, source.format, sizes[index]), self._stamps_of(source)
                self._keep(source, result)
                if self._cache and all(found and _is_settled(found, settled) for found in before):
                    self._cache.put(before, result)

    def _require_live_storage(self, stalls: int) -> None:
        """On a stalled mount every further file would cost the whole timeout, and be blamed for it."""
        self._storage.exists(Path(self._root))
        # A mount may list files from its memory and deliver none. Voxel checks may hang by themselves.
        if stalls >= _MOST_STALLS and not (self._plugins and self._plugins.voxel_checks):
            raise StorageError(f"reading made no progress on {stalls} files in a row under {self._root}", slow=True)

    def _request(self, source: _DataSource) -> ReadRequest:
        path = os.fsencode(self._path(source.name))
        members = tuple([os.fsencode(self._path(name)) for name in source.members])
        name = encodable(source.name) if self._plugins else ""
        return ReadRequest(path, source.format.name, members, name, self._plugins)

    def _keep(self, source: _DataSource, result: ReadResult) -> None:
        # Names are set here, since one that is not UTF-8 could not travel in the facts.
        for fact in (result.file, *result.file.volumes):
            force_setattr(fact, "path", source.name)
        force_setattr(result.file, "members", source.members)
        self.files[source.name] = result.file
        if result.companions:
            self._companions[source.name] = result.companions
        if result.voxel_results:
            self.voxel_results[source.name] = result.voxel_results

    def _stamps_of(self, source: _DataSource) -> tuple[Stamp | None, ...]:
        return tuple(map(self._stamps.get, source.members)) if source.members else (self._stamps[source.name],)

    def _path(self, name: str) -> str:
        return os.path.join(self._root, name)

    def _stamp_all(self, names: Sequence[str]) -> list[Stamp | None]:
        return self._storage.map(stamp, [self._path(name) for name in names])


def _decode(
    outcome: bytes | Failure, decoder: "msgspec.msgpack.Decoder[ReadResult]", format: Format, size: int
) -> ReadResult:
    if isinstance(outcome, bytes):
        try:
            return decoder.decode(outcome)
        except msgspec.DecodeError as error:
            outcome = Failure("internal", f"the format {format.name} gave a malformed header: {error}")
    return ReadResult(DataFile(format=format.name, size=size, problems=(Problem(outcome.kind, outcome.detail),)))


def _once_settled(stamps: Iterable[Stamp | None]) -> int:
    """Wait out the file system's clock step, within which a second change would leave a stamp as it is."""
    now = time.time_ns()
    if any(0 <= now - found[2] < _CLOCK_STEP_NS for found in stamps if found):
        time.sleep(_CLOCK_STEP_NS / 1e9)
    return time.time_ns()


def _is_settled(found: Stamp, now: int) -> bool:
    """Where the file system keeps whole seconds, a file written just now is read again next time instead."""
    return found[2] % 1_000_000_000 != 0 or abs(now - found[2]) > _COARSE_STEP_NS
