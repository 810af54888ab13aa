"""Load, inspect and collate one process's share of the samples."""

from __future__ import annotations

import itertools
import json
import time
import zlib
from contextlib import nullcontext
from typing import Any, Callable, List, NamedTuple

from . import contents, events
from .source import SampleSource, reseed, seed

_FAILED, _END = object(), object()
_MOST_FAILURES_IN_A_ROW = 20
_STREAM_LIMIT = 10_000
"""A stream without a length may be endless."""


class PlannedSample(NamedTuple):
    step: int
    key: Any
    name: str
    """The index as the report shows it."""
    drawn: bool = True


Batch = List[PlannedSample]


class BatchLoader:
    def __init__(
        self, source: SampleSource, request: dict[str, Any], send: Callable[[str, Any], None] | None = None
    ) -> None:
        self._source, self._request, self._send = source, request, send
        self._layouts: set[int] = set()
        self._loaded = self._measure_at = 0

    def visit(self, batches: list[Batch]) -> None:
        for batch in batches:
            loaded = []
            for visit in batch:
                if self._send:
                    self._send("step", visit.step)
                reseed(self._source.dataset, visit.step)
                sample = self._load(visit, self._source.load)
                if sample is not _FAILED:
                    loaded.append((visit, sample))
            self._deliver(loaded)

    def stream(self, epoch: int, worker: int = 0, workers: int = 1) -> None:
        """A stream has no indices, so a sample is known by its place in what its worker yields."""
        seed(epoch * workers + worker)
        most = self._request["limit"] or max(_STREAM_LIMIT, workers * (self._source.length() or 0) + workers)
        opened: list[Any] = []

        def take(_: object) -> Any:
            opened[:] = opened or [iter(self._source.dataset)]
            return next(opened[0], _END)

        loaded, failures = [], 0
        for count in itertools.count():
            if count * workers + worker >= most:
                events.send("cut", after="limit")
                break
            name = f"{count} of worker {worker}" if workers > 1 else str(count)
            visit = PlannedSample((epoch << 40) + count * workers + worker, count, name)
            sample = self._load(visit, take)
            if sample is _END or failures == _MOST_FAILURES_IN_A_ROW or not opened:
                if failures:  # a generator that has raised yields no more
                    events.send("cut", after="failure")
                break
            failures = failures + 1 if sample is _FAILED else 0
            if sample is not _FAILED:
                loaded.append((visit, sample))
            if len(loaded) == self._source.batch_size:
                self._deliver(loaded)
                loaded = []
        self._deliver(loaded)

    def _load(self, visit: PlannedSample, load: Callable[[Any], Any]) -> Any:
        events.begin("load", steps=[visit.step], names=[visit.name], drawn=visit.drawn)
        started = time.monotonic()
        try:
            with events.trace_lines() if self._request.get("trace") else nullcontext():
                sample = load(visit.key)
        except BaseException as error:
            events.send_error(error)
            return _FAILED
        if sample is not _END:
            self._inspect(sample, time.monotonic() - started)
        return sample

    def _inspect(self, sample: Any, seconds: float) -> None:
        parts = contents.layout(sample)
        layout = zlib.crc32(json.dumps(parts).encode())
        facts = contents.flaws(sample, self._request["classes"], self._request["label_keys"])
        if layout not in self._layouts:
            self._layouts.add(layout)
            facts["parts"] = parts
        facts["paths"] = contents.paths(sample)
        self._loaded += 1
        if self._loaded > self._measure_at:
            self._measure_at = self._loaded + self._loaded // 16
            facts["usage"] = (self._loaded, *events.usage())
        events.send("loaded", layout=layout, seconds=seconds, **facts)

    def _deliver(self, loaded: list[tuple[PlannedSample, Any]]) -> None:
        source = self._source
        short = source.drop_last and len(loaded) < source.batch_size and not self._request.get("only")
        if not loaded or short or not all(visit.drawn for visit, _ in loaded):
            return
        place = {"steps": [visit.step for visit, _ in loaded], "names": [visit.name for visit, _ in loaded]}
        samples = [sample for _, sample in loaded]
        events.begin("collate", **place)
        try:
            batch = self._collate(samples)
        except BaseException as error:
            self._report_collate_failure(loaded, events.error_facts(error), place)
            return
        if not source.stock_collate:
            events.send("collated", flaws=contents.invalid_values(batch))
        if self._send:
            events.begin("send", **place)
            try:
                self._send("batch", batch)
            except Exception as error:
                events.send_error(error)

    def _collate(self, samples: list[Any]) -> Any:
        if self._source.collate is None:
            return samples
        return self._source.collate(list(samples) if self._source.batched else samples[0])

    def _report_collate_failure(
        self, loaded: list[tuple[PlannedSample, Any]], error_facts: dict[str, Any], place: dict[str, Any]
    ) -> None:
        """Name the samples that fail to collate even alone; otherwise it is the combination that fails."""
        failed_alone = 0
        for visit, sample in loaded:
            events.begin("collate", steps=[visit.step], names=[visit.name])
            try:
                self._collate([sample])
            except BaseException as error:
                failed_alone += 1
                events.send_error(error)
        if not failed_alone:
            events.begin("collate", **place)
            events.send("mismatched", **error_facts)
