"""One run of the script, and what its records add up to."""

import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from preflight.loader.evidence import Evidence, LoadFailure
from preflight.loader.runner import LoaderRunner
from preflight.model.errors import UsageError
from preflight.processes.progress import Progress
from preflight.processes.supervisor import Record

_MEMORY_SECONDS = 0.5

Whole = bool | list[int]
"""The loaders whose passes are not shortened; True for all."""
Feed = tuple[int, int, int]
"""A loader, the index of a sample, and the seed of its transforms."""


@dataclass
class LoaderUse:
    title: str = ""
    batches: int | None = None
    workers: int = 0
    passes: list[list[Record]] = field(default_factory=list)
    """The batches of each. One that the script has finished with has "seconds"."""
    trains: bool = False
    outputs: list[int | None] = field(default_factory=list)
    """The channels that networks gave while its batches were in use."""
    shortened: bool = False

    @property
    def passed(self) -> list[Record]:
        return [batch for batches in self.passes for batch in batches if "seconds" in batch]


class Attempt:
    def __init__(
        self,
        runner: LoaderRunner,
        seconds: float,
        whole: Whole,
        *,
        feed: Sequence[Feed] = (),
        least_passes: int = 0,
    ) -> None:
        self.request: Record = {"seconds": seconds, "whole": whole, "feed": list(feed), "least_passes": least_passes}
        self.whole = whole
        self.loaders: dict[int, LoaderUse] = defaultdict(LoaderUse)
        self.events: dict[str, list[Record]] = defaultdict(list)
        self.peak, self.free = 0, psutil.virtual_memory().available
        self._evidence, self._measured_at, self._added = Evidence(), 0.0, 0
        with Progress("rehearsing", None, "batches") as self._progress:
            runner.run(self._evidence, stop=self._follow, probe="rehearsal.script", timeout=seconds, **self.request)
        self._follow()
        if self._evidence.bad_target:
            raise UsageError(self._evidence.bad_target)
        self.output = self._evidence.output
        self.free = min([self.free, *(each["free"] for each in self.events["memory"] if each["free"])])

    @property
    def ending(self) -> LoadFailure | None:
        """A crash, or the place at which the time ran out."""
        return next((failure for failure in self._evidence.failures if failure.detail != "exit status 0"), None)

    @property
    def crash(self) -> LoadFailure | None:
        ending = self.ending
        return ending if ending and ending.ending != "hang" and not self.asks_for_input else None

    @property
    def asks_for_input(self) -> bool:
        return self.ending is not None and self.ending.detail == "EOFError: EOF when reading a line"

    @property
    def stopped(self) -> str | None:
        """Why the probe stopped by itself: done, ended or fault."""
        return next((str(record["why"]) for record in self.events["stopped"]), None if self.ending else "ended")

    @property
    def steps(self) -> int:
        return len(self.events["step"])

    @property
    def passes(self) -> int:
        return sum(len(use.passes) for use in self.loaders.values())

    @property
    def shortened(self) -> list[int]:
        return [number for number, use in self.loaders.items() if use.shortened]

    def _follow(self) -> bool:
        records = self._evidence.records
        for record in records[self._added :]:
            self._add(record)
        self._added = len(records)
        if records and time.monotonic() - self._measured_at > _MEMORY_SECONDS:
            self.peak = max(self.peak, _memory(records[0]["pid"]))
            self._measured_at = time.monotonic()
        return False

    def _add(self, record: Record) -> None:
        event = record["event"]
        self.events[event].append(record)
        if record.get("loader") is None:
            return
        use = self.loaders[record["loader"]]
        if event == "made":
            use.batches, use.workers = record["batches"], record["workers"]
            for number, title in enumerate(record["titles"]):
                self.loaders[number].title = title
        elif event == "batch":
            use.passes += [] if record["position"] and use.passes else [[]]
            use.passes[-1].append(record)
            self._progress.advance()
        elif event == "passed":
            use.passes[-1][-1]["seconds"] = record["seconds"]
        elif event == "network":
            use.outputs.append(record["outputs"])
        use.trains |= event == "trains"
        use.shortened |= event == "shortened"


def _memory(pid: int) -> int:
    """Of a process and its workers. On Linux, the pages that they share count once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root := psutil.Process(pid), *root.children(recursive=True)):
            with suppress(psutil.Error):
                if sys.platform == "linux":
                    total += process.memory_full_info().pss
                else:
                    total += process.memory_info().rss
    return total
