"""The figures that describe a dataset, for every format. Plain Python: a scan's main process may not have NumPy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from preflight.model.dataset import Case, Dataset
from preflight.model.stats import Stats

ClassKey = float | str
"""A value of a label map; or the name of a structure with a mask of its own, or of the class of a whole image."""


class Spread(NamedTuple):
    low: float
    median: float
    high: float


class Channel(NamedTuple):
    name: str
    """Empty for the one channel of a dataset that does not name it."""
    cases: list[Case]
    stats: list[Stats]
    """One for each of the cases."""

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and the highest finite value. They are exact, while percentiles come from a sample."""
        return min(one.minimum for one in self.stats), max(one.maximum for one in self.stats)


class ClassFigures(NamedTuple):
    key: ClassKey
    name: str
    """As in "1: liver"."""
    cases: int
    voxels: int
    share: float
    """Of all the voxels of the labels, in per cent; for the class of a whole image, of the cases."""
    declared: bool
    """False only where the dataset declares classes, and not this one."""


class SplitFigures(NamedTuple):
    name: str
    role: str
    fold: str
    cases: list[Case]

    @property
    def patients(self) -> int:
        """A case without a known patient counts as one."""
        return len({case.patient or case.scan or case.id for case in self.cases})


@dataclass(frozen=True)
class Cohort:
    """Trainable cases with the same number of axes, so that volumes are never pooled with their own slices."""

    dataset: Dataset
    name: str
    """ "3D" or "2D"."""
    cases: list[Case]

    @cached_property
    def first_axis_fastest(self) -> bool:
        """Of most cases. Sizes and spacings are in their order, also for a case in a format with the other order."""
        return 2 * sum(case.images[0].first_axis_fastest for case in self.cases) >= len(self.cases)

    @property
    def axes(self) -> list[str]:
        """x is the axis that is stored fastest."""
        rank = len(self.cases[0].images[0].spatial_shape)
        names = [*"xyz", *(f"axis {number}" for number in range(3, rank))][:rank]
        return names if self.first_axis_fastest else names[::-1]

    def size_of(self, case: Case) -> tuple[int, ...]:
        image = case.images[0]
        return image.spatial_shape[:: 1 if image.first_axis_fastest == self.first_axis_fastest else -1]

    def spacing_of(self, case: Case) -> tuple[float, ...]:
        """Empty where neither the file nor a sidecar gives one."""
        image = case.images[0]
        spacing = case.sidecar_spacings.get(image.path) or image.spacing or ()
        return spacing[:: 1 if image.first_axis_fastest == self.first_axis_fastest else -1]

    def sizes(self) -> list[Spread]:
        return _by_axis(map(self.size_of, self.cases))

    def spacings(self) -> list[Spread]:
        return _by_axis(map(self.spacing_of, self.cases))

    def channels(self) -> list[Channel]:
        """Whether each has a file of its own, or several share one."""
        found: list[Channel] = []
        for case in self.cases:
            index = 0
            for image in case.images:
                for stats in image.channels or (image.stats,):
                    if index == len(found):
                        found.append(Channel("" if image.channels else image.name or "", [], []))
                    found[index].cases.append(case)
                    found[index].stats.append(stats)
                    index += 1
        return [c._replace(name=c.name or f"channel {n}") for n, c in enumerate(found)] if found[1:] else found

    def classes(self) -> list[ClassFigures]:
        return class_figures(self.dataset, self.cases)


def trainable(cases: Iterable[Case]) -> list[Case]:
    """Without test cases, and without those of which a file is missing or unreadable."""
    return [case for case in cases if case.complete and case.images and not case.test]


def cohorts(dataset: Dataset, cases: Iterable[Case] | None = None) -> list[Cohort]:
    """Of the dataset's own cases, unless others are given. Volumes come first."""
    groups: dict[tuple[int, int], list[Case]] = {}
    for case in trainable(dataset.cases if cases is None else cases):
        shape = case.images[0].spatial_shape
        is_slice = len(shape) == 3 and 1 in shape and case.scan is not None
        groups.setdefault((len(shape) - is_slice, len(shape)), []).append(case)
    return [Cohort(dataset, f"{key[0]}D", groups[key]) for key in sorted(groups, reverse=True)]


def spread(values: Iterable[float]) -> Spread:
    """Of at least one value. The median of an even number of them lies between the middle two, as NumPy's does."""
    ordered = sorted(values)
    middle = len(ordered) // 2
    return Spread(ordered[0], (ordered[middle] + ordered[~middle]) / 2, ordered[-1])


def voxels_by_class(case: Case) -> dict[ClassKey, int]:
    """Without the background. The class of a whole image has no voxels."""
    if not case.labels:
        return dict.fromkeys(case.category.names, 0) if case.category else {}
    if len(case.labels) == 1 and not case.labels[0].name:
        return {found.value: found.count for found in case.labels[0].stats.classes or () if found.value}
    filled = ((mask, sum(c.count for c in mask.stats.classes or () if c.value)) for mask in case.labels)
    return {mask.name or mask.where: count for mask, count in filled if count}


def class_figures(dataset: Dataset, cases: Sequence[Case]) -> list[ClassFigures]:
    """Declared classes come first, with those that never occur. Instances and soft labels have no classes."""
    if dataset.label_kind in ("instances", "soft"):
        return []
    holders: dict[ClassKey, list[int]] = {}
    for case in cases:
        for key, count in voxels_by_class(case).items():
            holders.setdefault(key, []).append(count)
    total = sum(case.labels[0].stats.voxels for case in cases if case.labels)
    named = sorted(key for key in holders if isinstance(key, str))
    names = {} if named or not total else {float(value): name for value, name in (dataset.classes or {}).items()}
    values = [*sorted(key for key in names if key), *sorted(set(holders).difference(names, named))]

    def figures(key: ClassKey) -> ClassFigures:
        counts = holders.get(key, [])
        share = 100 * sum(counts) / total if total else 100 * len(counts) / len(cases)
        if isinstance(key, str):
            return ClassFigures(key, key, len(counts), sum(counts), share, declared=True)
        value = f"{key:.10g}"
        name = f"{value}: {names[key]}" if names.get(key, value) not in (value, "") else value
        return ClassFigures(key, name, len(counts), sum(counts), share, declared=not names or key in names)

    return [figures(key) for key in (*values, *named)]


def splits(dataset: Dataset) -> list[SplitFigures]:
    """Every list of cases but unions of others; and the test cases, where no list names them."""
    listed = [split for split in dataset.splits if split.role != "other"]
    by_id = {case.id: case for case in dataset.cases} if listed else {}
    found = [SplitFigures(s.name, s.role, s.fold, [by_id[id] for id in s.cases if id in by_id]) for s in listed]
    if not any(split.role == "test" for split in found) and (tests := [case for case in dataset.cases if case.test]):
        found.append(SplitFigures("test", "test", "", tests))
    return found


def _by_axis(rows: Iterable[Sequence[float]]) -> list[Spread]:
    counts = Counter(row for row in rows if row)  # most cases share a few
    rank = min(map(len, counts), default=0)
    return [spread(value for row, count in counts.items() for value in [row[axis]] * count) for axis in range(rank)]
