"""Scan a copy again and again, with one set of workers, reading only the files that have changed."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings, several
from preflight.model.report import Outcome
from preflight.policy.gate import Gate
from preflight.processes.workers import Event, Workers
from preflight.reading.listing import stamp
from preflight.reading.reader import ReadOptions
from preflight.reading.task import READ_TASK, ReadRequest
from preflight.scanning import pipeline


class _Result(msgspec.Struct, array_like=True):
    """The start of a ReadResult."""

    file: msgspec.Raw
    companions: list[Any] = []


class _Remembering(Workers):
    """It stands in for the cache, which would keep the facts of a folder that is soon gone."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._known: dict[object, bytes] = {}

    def close(self) -> None:
        """The workers outlive each scan."""

    def events(self, task: str, payloads: Sequence[Any], weights: Sequence[int] = ()) -> Iterator[Event]:
        if task != READ_TASK:
            yield from self._workers.events(task, payloads, weights)
            return
        keys = [_key(request) for request in payloads]
        new = [index for index, key in enumerate(keys) if key not in self._known]
        yield from [(index, self._known[key]) for index, key in enumerate(keys) if key in self._known]
        for number, event in self._workers.events(task, [payloads[n] for n in new], [weights[n] for n in new]):
            if isinstance(event, bytes) and not msgspec.msgpack.decode(event, type=_Result).companions:
                self._known[keys[new[number]]] = event
            yield new[number], event


def _key(request: ReadRequest) -> object:
    """Renaming the folder above a file changes none of this, and rewriting the file does."""
    paths = (request.path, *request.members)
    return request.format, request.name, tuple((os.path.basename(path), stamp(path) or path) for path in paths)


@dataclasses.dataclass(frozen=True)
class _SharedWorkers(ReadOptions):
    pool: Workers | None = None

    def local_workers(self) -> Workers:
        return self.pool or super().local_workers()


class Scanner:
    def __init__(self, gate: Gate, reading: ReadOptions, settings: DatasetSettings, source: Path) -> None:
        self.gate, self.reading, self.settings = gate, reading, settings
        self.workers = reading.local_workers()
        self._source = _folder_of(source)
        self._shared = _SharedWorkers(**vars(reading), pool=_Remembering(self.workers))

    def __enter__(self) -> "Scanner":
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()

    def scan(self, target: Path, *, cache: bool = False, last: bool = False) -> Outcome:
        """Only the `last` scan writes a baseline, which would otherwise accept what is still to be repaired."""
        gate = self.gate if last or not self.gate.record_to else dataclasses.replace(self.gate, record_to=None)
        reading = dataclasses.replace(self._shared, cache=cache and self.reading.cache)
        settings = self._settings_for(_folder_of(target))
        return pipeline.measure(target, gate, reading, None, settings).judge("fix", env=True)

    def _settings_for(self, root: Path) -> DatasetSettings:
        """A setting that leads into the source must lead into the copy."""
        settings = self.settings
        if root == self._source:
            return settings
        fields: dict[str, Any] = {
            name: tuple(map(self._relative, several(getattr(settings, name))))
            for name in ("images", "labels", "splits")
        }
        if (
            (base := settings.base_dir)
            and os.path.isdir(base)
            and not os.path.isabs(base := self._relative(os.path.abspath(base)))
        ):
            fields["base_dir"] = str(root / base)
        return msgspec.structs.replace(settings, **fields)

    def _relative(self, text: str) -> str:
        path = Path(os.path.abspath(text))
        from_outside = os.path.isabs(text) or not Path.cwd().is_relative_to(self._source)
        return path.relative_to(self._source).as_posix() if from_outside and path.is_relative_to(self._source) else text


def dataset_of(scan: Outcome) -> Dataset:
    assert scan.dataset is not None
    return scan.dataset


def _folder_of(target: Path) -> Path:
    return Path(os.path.abspath(target if target.is_dir() else target.parent))
