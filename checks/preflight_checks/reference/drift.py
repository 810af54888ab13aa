"""How a dataset differs from the one that --against names.

A difference counts where it is large, and where chance does not explain it. Slices of one scan count once.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Reference, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.phrases import counted, listed, number
from preflight_checks.analysis.robust import FEWEST_SCANS, grouped, median
from preflight_checks.analysis.roles import class_name, is_flat, scan_of
from preflight_checks.analysis.trusted import reference_of

_CHANCE = 5e-4
"""For each of about twenty figures, so that like datasets differ in one of a hundred comparisons."""
_OTHER_SHARE = 0.3
_DIRECTIONS = ("from left to right", "from back to front", "from foot to head")
_CUBIC_MM_IN_ML = 1000

Figures = dict[str, float]


class Sides(NamedTuple):
    reference: Reference
    new: list[Case]
    """Of a dataset's later state, only the cases that came or changed."""
    old: list[Case]


def _sides(dataset: Dataset) -> Sides:
    reference = reference_of(dataset, "drift")
    touched = None if reference.changes is None else {change.case for change in reference.changes}
    if not (new := [case for case in _trainable(dataset.cases) if touched is None or case.id in touched]):
        raise Skip(f"no case has changed since {reference.name}")
    return Sides(reference, new, _trainable(reference.cases))


def _trainable(cases: Sequence[Case]) -> list[Case]:
    """A label without its image has a finding of its own, unless the dataset is one of labels."""
    return [case for case in cases if case.images] or list(cases)


def _by_figure(cases: Sequence[Case], figures: Callable[[Case], Figures]) -> dict[str, list[tuple[Case, float]]]:
    found: dict[str, list[tuple[Case, float]]] = {}
    for slices in grouped(cases, scan_of).values():
        pairs = (pair for case in slices for pair in figures(case).items())
        for name, values in grouped(pairs, lambda pair: pair[0]).items():
            found.setdefault(name, []).append((slices[0], median(value for _, value in values)))
    return found


def _rank_chance(first: Sequence[float], second: Sequence[float]) -> float:
    """Mann and Whitney's test, by the normal approximation with ties."""
    counts, total, below, ranks = Counter([*first, *second]), len(first) + len(second), 0, {}
    for value, count in sorted(counts.items()):
        ranks[value], below = below + (count + 1) / 2, below + count
    ties = sum(count**3 - count for count in counts.values()) / (total * (total - 1))
    variance = len(first) * len(second) * (total + 1 - ties) / 12
    gap = sum(ranks[value] for value in first) - len(first) * (total + 1) / 2
    return math.erfc(abs(gap) / math.sqrt(2 * variance)) if variance > 0 else 1.0


def _compare(
    sides: Sides, figures: Callable[[Case], Figures], drift: float, outlier: float, *, ratios: bool = True
) -> Iterator[Finding]:
    """The medians must differ by `drift`, or one case from every trusted one by `outlier`: as factors, or else sums."""
    theirs, name = _by_figure(sides.old, figures), sides.reference.name
    drifted, named = [], set()

    def beyond(low: float, high: float, limit: float) -> bool:
        return high > low * limit if ratios else high > low + limit

    for figure, pairs in _by_figure(sides.new, figures).items():
        new, old = [value for _, value in pairs], [value for _, value in theirs.get(figure, ())]
        if not old:
            continue
        low, high = sorted((median(new), median(old)))
        if beyond(low, high, drift) and _rank_chance(new, old) < _CHANCE:
            drifted.append(f"{figure} is {number(median(new), 3)} here and {number(median(old), 3)} in {name}")
            continue
        least, most = min(old), max(old)
        for case, value in pairs if len(old) >= FEWEST_SCANS else ():
            if (beyond(value, least, outlier) or beyond(most, value, outlier)) and case.id not in named:
                named.add(case.id)
                span = f"{number(least, 3)} to {number(most, 3)}"
                yield Finding(f"its {figure} is {number(value, 3)}; {name} has {span}", case, case=case)
    if drifted:
        yield Finding(f"the median {listed(drifted, 6)}")


def _compare_kinds(sides: Sides, what: str, kind: Callable[[Case], str | None]) -> Iterator[Finding]:
    """The share of a kind differs, or a case is of a kind that the trusted ones, which are all alike, do not have."""
    new, old = (
        [(cases[0], found) for cases in grouped(side, scan_of).values() if (found := kind(cases[0])) is not None]
        for side in (sides.new, sides.old)
    )
    ours, theirs = (Counter(found for _, found in side) for side in (new, old))
    for found, count in ours.most_common() if old else ():
        larger = count / len(new) - theirs[found] / len(old) > _OTHER_SHARE
        flags = ([float(other == found) for _, other in side] for side in (new, old))
        if (larger and _rank_chance(*flags) < _CHANCE) or (len(theirs) == 1 and found not in theirs):
            others = listed([f"{other} in {n:,}" for other, n in theirs.most_common()])
            yield Finding(
                f"{what} is {found} in {count:,} of {counted(len(new), 'scan')}; in {sides.reference.name} it is "
                f"{others} of {len(old):,}",
                *(case.files[0] for case, other in new if other == found and case.files),
            )


@dataset_check("drift-channels", severity=Severity.WARNING)
def channels(dataset: Dataset) -> Iterator[Finding]:
    """The cases have the channels of the dataset that --against names, in the same order.

    A network takes its channels by position, so one trained on the other dataset crashes or misreads this one.

    Fix: Give both datasets the same channels in the same order.
    """
    sides = _sides(dataset)
    yield from _compare_kinds(sides, "the number of channels", _channel_count)
    theirs = sides.reference.profile.channels if sides.reference.profile else ()
    if theirs and dataset.channels and list(map(str.casefold, theirs)) != list(map(str.casefold, dataset.channels)):
        yield Finding(
            f"the channels are {listed(dataset.channels)} here and {listed(theirs)} in {sides.reference.name}"
        )


def _channel_count(case: Case) -> str | None:
    return str(sum(image.channel_count for image in case.images)) if case.images and case.complete else None


@dataset_check("drift-geometry", severity=Severity.WARNING)
def geometry(dataset: Dataset, *, factor: float = 1.3, outlier_factor: float = 2.5) -> Iterator[Finding]:
    """The orientation, spacing and size are those of the dataset that --against names.

    The medians may differ by `factor`. One case may lie `outlier_factor` times outside the range of the others.

    Fix: Find out why they differ. Reorient, resample or crop both datasets alike, or train on both.
    """
    sides = _sides(dataset)
    yield from _compare_kinds(sides, "the number of axes", _axes)
    yield from _compare_kinds(sides, "the orientation", _orientation)
    yield from _compare(sides, _sizes, factor, outlier_factor)


def _axes(case: Case) -> str | None:
    return ("2" if is_flat(case.images[0]) else "3") if case.images else None


def _orientation(case: Case) -> str | None:
    return next((i.geometry.orientation for i in case.images[:1] if i.geometry and not is_flat(i)), None)


def _sizes(case: Case) -> Figures:
    figures: Figures = {}
    for image in case.images[:1]:
        shape, grid = image.spatial_shape, image.geometry
        if grid and len(shape) == 3 and min(grid.spacing) > 0:
            for (axis, _), direction in zip(grid.axis_order("RAS"), _DIRECTIONS, strict=True):
                figures[f"spacing {direction} (mm)"] = grid.spacing[axis]
                figures[f"size {direction} (mm)"] = grid.spacing[axis] * shape[axis]
        else:
            figures.update({f"size along axis {axis} of {len(shape)}": length for axis, length in enumerate(shape)})
    return figures


@dataset_check("drift-intensity", severity=Severity.WARNING)
def intensity(dataset: Dataset, *, factor: float = 2.0, outlier_factor: float = 8.0) -> Iterator[Finding]:
    """Each channel is on the intensity scale of the dataset that --against names.

    The range of an image runs from its percentile 0.5 to 99.5. The median ranges may differ by `factor`, and the
    median intensities by half a range. One case's range may lie `outlier_factor` times outside those of the others.

    Fix: Export both datasets on one scale, or normalise each image by itself.
    """
    sides = _sides(dataset)
    if scaled := list(_compare(sides, lambda case: _intensities(case, "range", _width), factor, outlier_factor)):
        yield from scaled
        return
    for channel in range(max((len(case.images) for case in sides.old), default=0)):
        widths = [_width(case.images[channel]) for case in sides.old if channel < len(case.images)]

        def level(case: Case, channel: int = channel) -> Figures:
            return dict(list(_intensities(case, "level", _level).items())[channel : channel + 1])

        yield from _compare(sides, level, median(widths) / 2, max(widths), ratios=False)


def _width(image: Volume) -> float:
    return image.stats.percentiles[-1] - image.stats.percentiles[0] if image.stats.percentiles else 0.0


def _level(image: Volume) -> float:
    """The middle of the range, since the median follows how much air is in the image."""
    return sum(image.stats.percentiles[:1]) + _width(image) / 2


def _intensities(case: Case, what: str, figure: Callable[[Volume], float]) -> Figures:
    several = len(case.images) > 1
    named = ((f"intensity {what}{f' of channel {n}' * several}", image) for n, image in enumerate(case.images))
    return {name: figure(image) for name, image in named if _width(image) > 0}


@dataset_check("drift-classes", severity=Severity.WARNING)
def classes(dataset: Dataset, *, factor: float = 2.0, outlier_factor: float = 20.0) -> Iterator[Finding]:
    """The labels have the classes of the dataset that --against names, about as often and as large.

    A class's median volume may differ by `factor`. One case may lie `outlier_factor` times outside the others' range.

    Fix: Map the values of both datasets to one table of classes, and label both by the same rules.
    """
    sides = _sides(dataset)
    name, declared = sides.reference.name, sides.reference.profile.classes if sides.reference.profile else {}
    if dataset.label_kind != "classes" or not all(any(c.labels for c in s) for s in (sides.new, sides.old)):
        raise Skip("not both datasets have labels of classes")
    for value, own in (dataset.classes or {}).items():
        other = declared.get(value, own)
        if value and not own.isdigit() and not other.isdigit() and _plain(own) != _plain(other):
            yield Finding(f"the value {value} is {own} here and {other} in {name}")

    def volumes(case: Case) -> dict[str, tuple[str, float]]:
        return _volumes(case, dataset)

    ours, theirs = ({key for case in side for key in volumes(case)} for side in (sides.new, sides.old))
    unknown = sorted(ours - theirs - {class_name(dataset, value) for value in declared})
    if unknown:
        holders = [case for case in sides.new if not volumes(case).keys().isdisjoint(unknown)]
        message = f"{listed(unknown)} in {counted(len(holders), 'case')}; {name} has only {listed(sorted(theirs), 8)}"
        yield Finding(message, *(case.labels[0] for case in holders))
    for key in sorted(theirs):
        new, old = (
            [
                float(any(key in volumes(case) for case in scan))
                for scan in grouped(side, scan_of).values()
                if scan[0].labels
            ]
            for side in (sides.new, sides.old)
        )
        if abs(sum(new) / len(new) - sum(old) / len(old)) > _OTHER_SHARE and _rank_chance(new, old) < _CHANCE:
            here = f"{sum(new):,.0f} of {counted(len(new), 'scan')}"
            yield Finding(f"{key} is in {here} here, and in {sum(old):,.0f} of {len(old):,} in {name}")
    yield from _compare(sides, lambda case: dict(volumes(case).values()), factor, outlier_factor)


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _volumes(case: Case, dataset: Dataset) -> dict[str, tuple[str, float]]:
    """For each class, the name of its size with the unit, and that size."""
    found = {}
    for label in case.labels:
        voxel = math.prod(label.spacing or ()) if label.spacing and not is_flat(label) else 0
        for entry in label.stats.classes or ():
            if entry.value > 0 and entry.value % 1 == 0 and entry.value != dataset.ignore_label:
                key = label.name if len(case.labels) > 1 and label.name else class_name(dataset, entry.value)
                size = entry.count * (voxel / _CUBIC_MM_IN_ML if voxel > 0 else 1)
                found[key] = f"size of {key} ({'mL' if voxel > 0 else 'voxels'})", size
    return found
