"""What the records of one or more passes add up to."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from preflight.loader.stacks import Frame, own_frames
from preflight.model.lists import grouped
from preflight.model.loader import Ending, Usage
from preflight.processes.supervisor import Record

Kind = tuple[object, ...]
Part = tuple[str, str, list[int] | None]


@dataclass
class Place:
    """What one process is doing."""

    stage: str
    since: float
    steps: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    drawn: bool = True
    files: list[str] = field(default_factory=list)
    trace: tuple[Frame, ...] = ()


@dataclass
class LoadFailure:
    ending: Ending
    detail: str
    """The exception, the signal or the time waited."""
    place: Place
    stack: tuple[Frame, ...]
    in_worker: bool
    unpicklable: str | None = None
    signal: str | None = None

    @property
    def is_fatal(self) -> bool:
        """Its process did not go on."""
        return self.ending in ("crash", "hang")

    @property
    def is_from_argparse(self) -> bool:
        return self.detail.startswith("SystemExit") and any("argparse" in frame.file for frame in self.stack)

    @property
    def lacks_stack(self) -> bool:
        """A process that is killed has no time to write one."""
        return self.ending == "crash" and not self.stack

    @property
    def kind(self) -> Kind:
        """Equal for failures that probably have one cause."""
        own = own_frames(self.stack) or self.stack
        lock = re.search(r"lock file, errno = \d+", self.detail)
        name = self.detail.partition(":")[0]
        return self.ending, self.place.stage, name, own[-1] if own else None, lock and lock[0]


def by_kind(failures: Iterable[LoadFailure]) -> dict[Kind, list[LoadFailure]]:
    return grouped(failures, lambda failure: failure.kind)


@dataclass
class LoadedSample:
    name: str
    layout: int
    drawn: bool
    files: tuple[str, ...]
    flaws: list[dict[str, Any]]
    values: list[float]
    """Those of its labels."""
    step: int
    seconds: float


@dataclass
class Evidence:
    ready: Record | None = None
    """The probe's description of the loader, once it has been built."""
    bad_target: str | None = None
    """Why the target cannot be used at all."""
    loaded: dict[int, LoadedSample] = field(default_factory=dict)
    failures: list[LoadFailure] = field(default_factory=list)
    layouts: dict[int, list[Part]] = field(default_factory=dict)
    batch_flaws: list[tuple[Place, dict[str, Any]]] = field(default_factory=list)
    usage: dict[int, list[Usage]] = field(default_factory=dict)
    labelled: bool = False
    masked: bool = False
    pictures: int = 0
    titles: list[str] = field(default_factory=list)
    """Of the script's loaders, where the user has named none."""
    site: tuple[Frame, ...] = ()
    """Where the user's code made the loader."""
    records: list[Record] = field(default_factory=list)
    """Those of a rehearsal."""
    output: str = ""
    slowest: float = 0.0
    cuts: set[str] = field(default_factory=set)
    pickled: Record | None = None
    rate: float | None = None
    streak: int = 0
    """Crashes and hangs since a sample last loaded or raised."""

    @property
    def visited(self) -> set[int]:
        failed = (step for failure in self.failures for step in failure.place.steps)
        return {*self.loaded, *failed}

    def add_sample(self, record: Record, place: Place) -> None:
        files = tuple(dict.fromkeys([*place.files, *record.get("paths", ())]))
        step, measured = place.steps[0], {name: record[name] for name in ("layout", "flaws", "values", "seconds")}
        self.loaded[step] = LoadedSample(place.names[0], drawn=place.drawn, files=files, step=step, **measured)
        self.masked |= record["masked"]
        self.pictures = max(self.pictures, record["pictures"])
        self.labelled |= record["labelled"]
        self.slowest = max(self.slowest, record["seconds"])
        self.streak = 0
        if "parts" in record:
            self.layouts[record["layout"]] = record["parts"]
        if "usage" in record:
            self.usage.setdefault(record["pid"], []).append(Usage(*record["usage"]))

    def add_failure(self, failure: LoadFailure) -> None:
        self.failures.append(failure)
        self.streak = self.streak + 1 if failure.is_fatal else 0
