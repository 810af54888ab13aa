"""What the last scan of a dataset made of its facts, so that an unchanged dataset is not arranged and judged again.

It holds while all that layouts and checks can see is the same: the names and the facts of the files, the settings, the
code, and the answers that layouts got from the disk. The policy and the checks of the machine run every time.
"""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import compress
from pathlib import Path
from typing import Literal

import msgspec
import xxhash
from msgspec.structs import astuple, force_setattr, replace

from preflight.layouts.common import disk
from preflight.model.dataset import Dataset
from preflight.model.file import DataFile
from preflight.model.plugin import Folder
from preflight.model.report import ReportedFinding
from preflight.model.stats import Stats
from preflight.model.volume import Volume
from preflight.plugins.registry import BUILT_IN_CHECKS
from preflight.policy.gate import Gate
from preflight.policy.judge import Judgement
from preflight.reading.cache import ScanCache, code_version
from preflight.reading.listing import Listing

_Call = tuple[Literal["read", "place", "separate"], list[str], list[str]]
"""A function of `Folder` that a layout called, with the paths and, for `place`, their sources."""
_LIBRARIES = ("numpy", "msgspec", "yaml")
_NOT_STORABLE = (ValueError, TypeError, OverflowError)
"""Such as a name that is not UTF-8."""


class _Judged(msgspec.Struct, array_like=True):
    """A Judgement, field for field."""

    check: str
    findings: list[ReportedFinding]
    judged: int
    skips: dict[tuple[str, str | None], None]
    obstacle: str | None
    crash: None


class _Stored(msgspec.Struct, array_like=True):
    answers: set[disk.Answer]
    calls: list[_Call]
    facts: bytes | None
    """The hash of the files' facts after those calls."""
    excluded: set[str]
    dataset: Dataset
    """Without `files`, and without the statistics that its cases share with them."""
    shared: bytes
    """For each volume of the cases, whether its statistics are those of its file."""
    judgements: list[_Judged]


class LastScan:
    """Ask `recall` for the dataset. Where it has none, arrange it while `noting`. Then ask for the `judgements`."""

    def __init__(self, target: Path, gate: Gate) -> None:
        self._gate = gate
        self._file = ScanCache(Path(os.path.abspath(target)))
        self._key: bytes | None = None
        self._facts: bytes | None = None
        self._answers: set[disk.Answer] = set()
        self._calls: list[_Call] = []
        self._excluded: set[str] = set()
        self._recalled: list[Judgement] | None = None
        self.has_read = False
        """`recall` has fetched further files, which the layouts must not find there: read anew, and ask once more."""

    def recall(self, folder: Folder, listing: Listing, notice_changes: Callable[[], None]) -> Dataset | None:
        """Its `files` are left for the caller to fill in."""
        self._key = _hash_of([self._circumstances(folder), listing.names, listing.obstacles, *folder.files.values()])
        stored = self._file.load(self._key, _Stored) if self._key and not self.has_read else None
        self.has_read = False
        if stored is None or not all(map(disk.still_holds, stored.answers)):
            return None
        self.has_read = bool(stored.calls)
        _repeat(stored.calls, folder)
        notice_changes()
        if stored.calls and _hash_of(folder.files.values()) != stored.facts:
            return None
        for path in stored.excluded:  # the report counts these
            folder.excluded(path)
        for volume in compress(_volumes(stored.dataset), stored.shared):
            force_setattr(volume, "measured", _statistics_in_file(volume, folder.files))
        checks = self._gate.registry.checks
        self._recalled = [Judgement(checks[one.check], *astuple(one)[1:]) for one in stored.judgements]
        return stored.dataset

    @contextmanager
    def noting(self, folder: Folder) -> Iterator[Folder]:
        """The folder to hand to the layouts."""

        def read(names: Iterable[str]) -> None:
            if further := [name for name in names if name not in folder.files]:
                call(("read", further, []))

        def excluded(name: str) -> bool:
            if found := folder.excluded(name):
                self._excluded.add(name)
            return found

        def call(one: _Call) -> None:
            self._calls.append(one)
            _repeat([one], folder)

        with disk.noting(self._answers):
            yield dataclasses.replace(
                folder,
                read=read,
                excluded=excluded,
                place=lambda sources: call(("place", list(sources), list(sources.values()))),
                separate=lambda sources: call(("separate", list(sources), [])),
            )
        if self._calls:
            self._facts = _hash_of(folder.files.values())
            self._key = self._facts and self._key

    def judgements(self, dataset: Dataset) -> list[Judgement]:
        """Those of the data checks, which are made and stored unless they were recalled."""
        if self._recalled is not None:
            return self._recalled
        judgements = self._gate.judge_data(dataset)
        broke = self._gate.registry.failures or any(judgement.crash for judgement in judgements)
        # A preprocessed folder is compared with the raw data and nnU-Net's variables, which nothing notes.
        if self._key and not broke and not dataset.preprocessed:
            with suppress(*_NOT_STORABLE):
                self._file.save(self._key, self._encoded(dataset, judgements))
        return judgements

    def _circumstances(self, folder: Folder) -> str:
        gate = self._gate
        settings = folder.settings, gate.settings.exclude, gate.unused_exclusions(), gate.settings.options
        code = sys.version, code_version(["preflight", BUILT_IN_CHECKS], _LIBRARIES)
        return ascii((folder.root, folder.target, settings, [check.id for check in gate.selected()], code))

    def _encoded(self, dataset: Dataset, judgements: list[Judgement]) -> bytes:
        def is_shared(volume: Volume) -> bool:
            return volume.measured is _statistics_in_file(volume, dataset.files)

        def light(volumes: tuple[Volume, ...]) -> tuple[Volume, ...]:
            return tuple([replace(volume, measured=None) if is_shared(volume) else volume for volume in volumes])

        cases = (
            replace(case, images=light(case.images), labels=light(case.labels), helpers=light(case.helpers))
            for case in dataset.cases
        )
        stored = _Stored(
            self._answers,
            self._calls,
            self._facts,
            self._excluded,
            replace(dataset, files={}, cases=tuple(cases)),
            bytes(map(is_shared, _volumes(dataset))),
            [_Judged(one.check.id, *list(vars(one).values())[1:]) for one in judgements],
        )
        return msgspec.msgpack.encode(stored)


def is_foreseeable(gate: Gate) -> bool:
    """A plugin may look at anything, such as a database or the date."""
    registry = gate.registry
    return not (registry.has_plugins or registry.worker_sources or registry.failures)


def _repeat(calls: Iterable[_Call], folder: Folder) -> None:
    for function, paths, sources in calls:
        if function == "place":
            folder.place(dict(zip(paths, sources, strict=True)))
        else:
            getattr(folder, function)(paths)


def _volumes(dataset: Dataset) -> Iterator[Volume]:
    for case in dataset.cases:
        yield from case.images + case.labels + case.helpers


def _statistics_in_file(volume: Volume, files: Mapping[str, DataFile]) -> Stats | None:
    source = file.volume(volume.key) if (file := files.get(volume.path)) else None
    return source.measured if source else None


def _hash_of(things: Iterable[object]) -> bytes | None:
    """None where one cannot be stored."""
    hash, encode = xxhash.xxh3_128(), msgspec.msgpack.Encoder().encode
    try:
        for thing in things:
            hash.update(encode(thing))
    except _NOT_STORABLE:
        return None
    return hash.digest()
