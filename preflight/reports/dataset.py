"""The few lines of the text report that say what a dataset holds."""

from collections.abc import Iterator, Sequence

from preflight.measure import figures
from preflight.measure.figures import ClassFigures, Cohort, SplitFigures, Spread
from preflight.model.dataset import Dataset
from preflight.reports.escaping import clipped
from preflight.reports.wording import count, figure

_MOST_COHORTS = 3
_MOST_CHANNELS = 4
_MOST_CLASSES = 8
_MOST_SPLITS = 6
_LONGEST_NAME = 40


def lines(dataset: Dataset) -> Iterator[str]:
    """They are not escaped yet."""
    for cohort in figures.cohorts(dataset)[:_MOST_COHORTS]:
        yield f"  {count(len(cohort.cases), f'trainable {cohort.name} case')}"
        rows = {
            "size": _by_axis(cohort.sizes(), "pixels" if cohort.name == "2D" else "voxels"),
            "spacing": _spacing(cohort),
            "intensity": _intensity(cohort),
            "classes": _classes(cohort),
        }
        yield from (f"    {label:9}  {text}" for label, text in rows.items() if text)
    if splits := figures.splits(dataset):
        yield f"  splits: {_splits(splits)}"


def _by_axis(axes: Sequence[Spread], unit: str) -> str:
    if not axes:
        return ""
    low, median, high = (" x ".join(map(figure, values)) for values in zip(*axes, strict=True))
    return f"{median} {unit}" if low == high else f"median {median} {unit}, from {low} to {high}"


def _spacing(cohort: Cohort) -> str:
    text = _by_axis(cohort.spacings(), "mm")
    without = sum(not (case.images[0].geometry or case.sidecar_spacings) for case in cohort.cases) if text else 0
    return f"{text}; none in {count(without, 'case')}" if without else text


def _intensity(cohort: Cohort) -> str:
    channels = cohort.channels()
    parts = []
    for channel in channels[:_MOST_CHANNELS]:
        name = f"{_name(channel.name)}: " if channel.name else ""
        extent = f" in {count(len(channel.cases), 'case')}" if len(channel.cases) < len(cohort.cases) else ""
        parts.append(name + " to ".join(map(figure, channel.range)) + extent)
    more = len(channels) - len(parts)
    return "; ".join([*parts, count(more, "more channel")] if more else parts)


def _classes(cohort: Cohort) -> str:
    classes = cohort.classes()
    if len(classes) > _MOST_CLASSES:  # the rare ones are the ones to know of
        rarest = sorted(classes, key=lambda one: one.cases)
        most = count(rarest[-1].cases, "case")
        if rarest[0].cases == rarest[-1].cases:
            return f"{len(classes):,} classes, each in {most}"
        named = ", ".join(map(_class, rarest[:3]))
        return f"{len(classes):,} classes, each in {rarest[0].cases:,} to {most}; the rarest: {named}"
    return ", ".join(map(_class, classes))


def _class(one: ClassFigures) -> str:
    return f"{_name(one.name)} ({count(one.cases, 'case')})"


def _splits(splits: Sequence[SplitFigures]) -> str:
    if len(splits) <= _MOST_SPLITS:
        return ", ".join(f"{_name(split.name)} ({count(len(split.cases), 'case')})" for split in splits)
    sizes: dict[str, list[int]] = {}
    for split in splits:
        sizes.setdefault(split.role, []).append(len(split.cases))
    folds = len({split.fold for split in splits} - {""})
    parts = []
    for role, own in sizes.items():
        fewest = f"{min(own):,} to " if min(own) < max(own) else ""
        each = f" in each of {count(len(own), 'fold' if len(own) == folds else 'list')}" if own[1:] else ""
        parts.append(f"{role} {fewest}{count(max(own), 'case')}{each}")
    return "; ".join(parts)


def _name(name: str) -> str:
    return clipped(name, _LONGEST_NAME)
