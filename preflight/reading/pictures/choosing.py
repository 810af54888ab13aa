"""Which cases are drawn, and which are typical."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

from preflight.measure import figures
from preflight.model.dataset import Case, Dataset
from preflight.model.report import ReportedFinding

MOST_CASES = 2000
_MOST_EXTREMES, _AT_EACH_END = 300, 3
_SPREAD = 120
_CLASSES_MEASURED = 30

Touched = Mapping[str, Sequence[ReportedFinding]]


def cases_to_draw(dataset: Dataset, touched: Touched) -> list[Case]:
    """Flagged cases first. Where there are too many cases, then only the extremes and a sample of the rest."""
    cases = {case.id: case for case in dataset.cases if case.images or case.labels}
    flagged = list(dict.fromkeys(id for id in _in_turns(touched) if id in cases))
    rest = list(cases)
    if len(cases) > MOST_CASES:
        cohorts = figures.cohorts(dataset)
        extremes = list(dict.fromkeys(id for cohort in cohorts for id in _extremes(cohort)))[:_MOST_EXTREMES]
        sample = [case.id for cohort in cohorts for case in spread_over(cohort.cases, _SPREAD // len(cohorts))]
        rest = [*extremes, *sample]
        flagged = flagged[: max(MOST_CASES - len(rest), MOST_CASES // 2)]
    return [cases[id] for id in dict.fromkeys([*flagged, *rest])][:MOST_CASES]


def spread_over(cases: Sequence[Case], most: int) -> list[Case]:
    count = min(len(cases), most)
    return [cases[index * len(cases) // count] for index in range(count)]


class Typical:
    """For each number of axes, the case with the fewest findings that lies nearest to the medians."""

    def __init__(self, dataset: Dataset, touched: Touched) -> None:
        self._dataset, self._touched = dataset, touched

    def beside(self, case: Case) -> Case | None:
        """None for a case without a finding, and where the typical one has all its faults too."""
        if case.id not in self._touched:
            return None
        other = self._by_rank.get(_rank(case)) or next(iter(self._by_rank.values()), None)
        return other if other and self._checks(case) - self._checks(other) else None

    @cached_property
    def _by_rank(self) -> dict[int, Case]:
        chosen = [self._nearest(cohort) for cohort in figures.cohorts(self._dataset)]
        return {_rank(case): case for case in chosen}

    def _nearest(self, cohort: figures.Cohort) -> Case:
        distances = [0.0] * len(cohort.cases)
        for values in _measures(cohort):
            median = figures.spread(values).median
            for index, value in enumerate(values):
                distances[index] += abs(value - median) / (abs(value) + abs(median) or 1)
        pairs = zip(cohort.cases, distances, strict=True)
        return min(pairs, key=lambda pair: (len(self._checks(pair[0])), pair[1]))[0]

    def _checks(self, case: Case) -> set[str]:
        return {finding.check for finding in self._touched.get(case.id, ())}


def _rank(case: Case) -> int:
    return sum(length > 1 for length in (case.images or case.labels)[0].spatial_shape)


def _in_turns(touched: Touched) -> Iterator[str]:
    """A case of each check in turn, so that a fault that most cases have cannot crowd out a rare one."""
    by_check: dict[tuple[int, str], list[str]] = {}
    for id, findings in touched.items():
        for finding in findings:
            by_check.setdefault((finding.severity.rank, finding.check), []).append(id)
    groups = (by_check[key] for key in sorted(by_check, key=lambda key: key[0]))
    return (id for turn in itertools.zip_longest(*groups) for id in turn if id is not None)


def _extremes(cohort: figures.Cohort) -> Iterator[str]:
    for values in _measures(cohort):
        order = sorted(range(len(values)), key=values.__getitem__)
        median = values[order[len(order) // 2]]
        ends = (*order[:_AT_EACH_END], *order[-_AT_EACH_END:])
        yield from (cohort.cases[index].id for index in ends if values[index] != median)


def _measures(cohort: figures.Cohort) -> list[list[float]]:
    """What the report plots and sorts by, each with a number for every case."""
    classes = {found.key for found in cohort.classes()[:_CLASSES_MEASURED]}
    columns: dict[Hashable, list[float]] = {}
    for index, case in enumerate(cohort.cases):
        numbers: dict[Hashable, float] = {("size", n): size for n, size in enumerate(cohort.size_of(case))}
        numbers |= {("spacing", n): size for n, size in enumerate(cohort.spacing_of(case))}
        for n, stats in enumerate(one for image in case.images for one in image.channels or (image.stats,)):
            ends = (stats.minimum, *stats.percentiles[::3], stats.maximum)
            numbers |= {("intensity", n, place): value for place, value in enumerate(ends)}
        numbers |= {key: count for key, count in figures.voxels_by_class(case).items() if key in classes}
        for key, value in numbers.items():
            if key not in columns:
                columns[key] = [0.0] * len(cohort.cases)
            columns[key][index] = value if math.isfinite(value) else 0.0
    return list(columns.values())
