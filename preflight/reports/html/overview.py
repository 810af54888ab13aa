"""The plots and tables that sum up the dataset."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from preflight.measure import figures
from preflight.measure.figures import Channel, ClassFigures, ClassKey, Cohort, SplitFigures
from preflight.measure.palette import class_colour, structure_numbers
from preflight.model.dataset import Case, Dataset
from preflight.reports.groups import CaseRow
from preflight.reports.html.histogram import Histogram, Sample, histogram

_MOST_CLASSES = 256
_PERCENTILES = {"0.5th percentile": 0.5, "median": 50.0, "99.5th percentile": 99.5}


class Plot(NamedTuple):
    title: str
    unit: str
    histograms: list[Histogram]
    extremes: tuple[float, float] | None = None
    """Of a channel's intensities."""


class Group(NamedTuple):
    """The trainable cases with one number of axes."""

    name: str
    cases: int
    plots: list[Plot]
    classes: list[ClassFigures]
    reference_classes: dict[ClassKey, ClassFigures] | None


class SplitRow(NamedTuple):
    split: SplitFigures
    balance: dict[ClassKey, ClassFigures]


class Overview(NamedTuple):
    verdicts: Counter[str]
    groups: list[Group]
    classes: list[ClassFigures]
    """Those of any case, trainable or not. The case table has columns for them."""
    more_classes: int
    colours: dict[ClassKey, str]
    has_voxels: bool
    """False where classes are those of whole images."""
    splits: list[SplitRow]
    reference: str | None
    """The name of the dataset that this one is compared with."""


def describe(dataset: Dataset, rows: Sequence[CaseRow]) -> Overview:
    classes = _named(figures.class_figures(dataset, dataset.cases)) if dataset.cases else []
    colours, reference = _colours(dataset, classes[:_MOST_CLASSES]), dataset.reference
    others = {cohort.name: cohort for cohort in figures.cohorts(dataset, reference.cases)} if reference else {}
    return Overview(
        verdicts=Counter(row.verdict for row in rows),
        groups=[_group(cohort, others.get(cohort.name), colours) for cohort in figures.cohorts(dataset)],
        classes=classes[:_MOST_CLASSES],
        more_classes=len(classes[_MOST_CLASSES:]),
        colours=colours,
        has_voxels=any(case.labels for case in dataset.cases),
        splits=[SplitRow(split, _balance(dataset, split.cases)) for split in figures.splits(dataset)],
        reference=reference.name if reference else None,
    )


def _named(classes: Sequence[ClassFigures]) -> list[ClassFigures]:
    """A bare number would not do for the heading of a column."""
    return [one._replace(name=f"class {one.name}") if one.name.isdecimal() else one for one in classes]


def _colours(dataset: Dataset, classes: Sequence[ClassFigures]) -> dict[ClassKey, str]:
    structures = structure_numbers(dataset)
    return {
        key: class_colour(structures.get(key, place) if isinstance(key, str) else round(key))
        for place, key in enumerate((found.key for found in classes), 1)
    }


def _balance(dataset: Dataset, cases: Sequence[Case]) -> dict[ClassKey, ClassFigures]:
    """Test cases count too, where they have labels."""
    labelled = [case for case in cases if case.complete and (case.labels or case.category)]
    return {found.key: found for found in figures.class_figures(dataset, labelled)} if labelled else {}


def _group(cohort: Cohort, other: Cohort | None, shown: Mapping[ClassKey, str]) -> Group:
    plots = [
        Plot("Spacing", "mm", list(_by_axis(cohort, other, Cohort.spacing_of))),
        Plot("Size", "pixels" if cohort.name == "2D" else "voxels", list(_by_axis(cohort, other, Cohort.size_of))),
    ]
    theirs = dict(enumerate(other.channels())) if other else {}
    plots += [_intensities(channel, theirs.get(index)) for index, channel in enumerate(cohort.channels())]
    return Group(
        name=cohort.name,
        cases=len(cohort.cases),
        plots=[plot for plot in plots if plot.histograms],
        classes=[found for found in _named(cohort.classes()) if found.key in shown],
        reference_classes={found.key: found for found in other.classes()} or None if other else None,
    )


def _by_axis(
    cohort: Cohort, other: Cohort | None, sizes: Callable[[Cohort, Case], Sequence[float]]
) -> Iterator[Histogram]:
    def samples(one: Cohort | None) -> dict[str, list[Sample]]:
        axes: dict[str, list[Sample]] = {name: [] for name in one.axes} if one else {}
        for case in one.cases if one else ():
            for along, size in zip(axes.values(), sizes(one or cohort, case), strict=False):
                along.append((size, case.id))
        return axes

    theirs = samples(other)
    return filter(None, (histogram(name, own, theirs.get(name, ())) for name, own in samples(cohort).items()))


def _intensities(channel: Channel, other: Channel | None) -> Plot:
    def samples(one: Channel | None, percent: float) -> list[Sample]:
        pairs = zip(one.stats, one.cases, strict=True) if one else ()
        return [(stats.percentile(percent), case.id) for stats, case in pairs if stats.percentiles]

    width = figures.spread(stats.percentile(99.5) - stats.percentile(0.5) for stats in channel.stats).median
    histograms = (
        histogram(label, samples(channel, percent), samples(other, percent), tolerance=width / 10)
        for label, percent in _PERCENTILES.items()
    )
    return Plot("Intensity", channel.name, list(filter(None, histograms)), channel.range)
