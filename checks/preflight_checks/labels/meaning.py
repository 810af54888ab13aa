"""A label value means the same structure in every case."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from preflight import Case, ClassStats, Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.grids import axis_order
from preflight_checks.analysis.labels import class_maps, foreground
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.phrases import called, number
from preflight_checks.analysis.robust import median
from preflight_checks.analysis.roles import class_name, is_flat, labelled, scan_of, skip_preprocessed
from preflight_checks.analysis.swaps import FEWEST_TO_SWAP, Swap, find_swaps
from preflight_checks.intensity.hounsfield import not_in_hounsfield
from preflight_checks.labels.blank import on_blank
from preflight_checks.labels.fit import Fit, fits
from preflight_checks.labels.mirroring import Misfit, judged_misfits, mirrored_cases
from preflight_checks.labels.presence import inverted
from preflight_checks.labels.segments import renumbered

if TYPE_CHECKING:
    from preflight_checks.analysis.robust import Floats

_FEATURES = ("size", "compactness", *["position"] * 3, *["proportions"] * 3, "brightness")
_LEAST_SPREAD = (0.15, 0.1, 0.01, 0.01, 0.01, 0.1, 0.1, 0.1, 0.015)


def _entries(case: Case, columns: dict[float | str, int]) -> Iterator[tuple[int, ClassStats]]:
    for label in case.labels:
        for entry in label.stats.classes or ():
            column = columns.get(entry.value if len(case.labels) == 1 else label.name or "")
            if column is not None and entry.box:
                yield column, entry


def _features(fit: Fit) -> "Floats":
    """By case and class. Positions are in millimetres, or without a header in shares of the image."""
    import numpy as np

    cases, columns = fit.cohort.cases, {key: column for column, key in enumerate(fit.cohort.classes)}
    places: list[tuple[int, int]] = []
    numbers: list[float] = []
    for row, case in enumerate(cases):
        axes = _anatomical_axes(case.labels[0])
        for column, entry in _entries(case, columns):
            places.append((row, column))
            numbers.append(entry.count)
            for axis, step in axes:
                start, end = entry.box[axis]
                numbers += (entry.centroid[axis] * step, end - start)
            numbers += (0, 1) * (3 - len(axes))
    features = np.full((len(cases), len(columns), len(_FEATURES)), np.nan)
    if places:
        table, at = np.array(numbers, float).reshape(len(places), -1), tuple(np.array(places).T)
        size, extents = np.log(table[:, :1]), np.log(table[:, 2::2])
        proportions = extents - extents[:, : fit.cohort.rank].mean(1, keepdims=True)
        proportions[:, fit.cohort.rank :] = 0
        features[at] = np.hstack([size, size - extents.sum(1, keepdims=True), table[:, 1::2], proportions, size])
    features[:, :, -1] = fit.ranks
    return features


def _anatomical_axes(label: Volume) -> list[tuple[int, float]]:
    """Each axis of several voxels, with the signed size of a step along it."""
    shape, grid = label.spatial_shape, label.geometry
    if grid is None or len(shape) != 3:
        return [(axis, 1 / length) for axis, length in enumerate(shape) if length > 1]
    order = axis_order(grid.orientation, "RAS")
    return [(axis, grid.spacing[axis] * (-1 if back else 1)) for axis, back in order if shape[axis] > 1]


def _swaps_in(fit: Fit) -> list[tuple[Case, Swap]] | None:
    """The slices of a scan are judged together, by their mean."""
    import numpy as np

    scans: dict[str, list[int]] = {}
    for row, case in enumerate(fit.cohort.cases):
        scans.setdefault(scan_of(case), []).append(row)
    if len(fit.cohort.classes) < 2 or len(scans) < FEWEST_TO_SWAP:
        return None
    units = list(scans.values())
    features = _features(fit)[[row for rows in units for row in rows]]
    starts = np.cumsum([0, *map(len, units[:-1])])
    with np.errstate(all="ignore"):
        means = np.add.reduceat(np.nan_to_num(features), starts) / np.add.reduceat(1.0 - np.isnan(features), starts)
        swaps = find_swaps(means, _least_spread(fit))
    if swaps is None:
        return None
    return [(fit.cohort.cases[row], swap) for swap in swaps if _is_sure(swap) for row in units[swap.row]]


def _is_sure(swap: Swap) -> bool:
    """A large tumour reverses the sizes too. It does not reverse a steady ratio exactly."""
    return swap.corroborated or _FEATURES[swap.feature] != "size" or (swap.stored > 8 and swap.swapped < 2.5)


def _least_spread(fit: Fit) -> list[float]:
    """Positions are known to about a hundredth of the image."""
    label = fit.cohort.cases[0].labels[0]
    length = max(abs(step) * label.spatial_shape[axis] for axis, step in _anatomical_axes(label))
    return [least * (length if name == "position" else 1) for name, least in zip(_FEATURES, _LEAST_SPREAD, strict=True)]


@once_per_dataset
def swapped_classes(dataset: Dataset) -> list[tuple[Case, Finding]] | None:
    judged = [(fit, swaps) for fit in fits(dataset) if (swaps := _swaps_in(fit)) is not None]
    explained = mirrored_cases(dataset) | {case.id for case, _ in renumbered(dataset) + inverted(dataset)}
    found = [
        (case, _swap_finding(dataset, case, swap, fit.cohort.classes))
        for fit, swaps in judged
        for case, swap in swaps
        if case.id not in explained
    ]
    return found if judged else None


def _swap_finding(dataset: Dataset, case: Case, swap: Swap, classes: list[float | str]) -> Finding:
    pair = classes[swap.first], classes[swap.second]
    first, second = (key if isinstance(key, str) else class_name(dataset, key) for key in pair)
    one, other = (key if isinstance(key, str) else number(key) for key in pair)
    return Finding(
        f"{first} and {second} seem swapped: in {_FEATURES[swap.feature]} they lie {swap.stored:.1f} deviations from "
        f"the other cases as stored, and {swap.swapped:.1f} when exchanged",
        *([label for label in case.labels if label.name in pair] or case.labels),
        fix=f"Look at an overlay. If it is so, map {one} to {other} and {other} to {one}.",
    )


@dataset_check("label-swapped", severity=Severity.WARNING)
def classes_in_place(dataset: Dataset) -> Iterator[Finding]:
    """No label fits the others clearly better with two of its classes exchanged.

    An export that numbers segments as they were drawn, or a mix-up of left and right, gives one value two meanings.
    Classes are told apart by size, shape, position and brightness, each relative to the other class.

    Fix: Look at an overlay, and export the label with the table of values that the other cases use.
    """
    skip_preprocessed(dataset)
    class_maps(dataset)
    found = swapped_classes(dataset)
    if found is None:
        raise Skip(f"it takes {FEWEST_TO_SWAP} scans with two classes that can be told apart")
    return merged(found)


@dataset_check("label-misfit", severity=Severity.WARNING)
def fits_its_image(dataset: Dataset) -> Iterator[Finding]:
    """No label fits its image as badly as a mirrored one would, for no reason that another check names.

    Two file lists that were paired by position give a scan the label of another, and a crop of only one of the two
    shifts the label. An unusual contrast or pathology looks much the same, so this is a note unless a volume's label
    fits far worse than a mirrored one.

    Fix: Look at an overlay, and pair images and labels by their ids.
    """
    poor = [misfit for misfit in judged_misfits(dataset) if misfit.move is None]
    explained = {case.id for case, _ in (swapped_classes(dataset) or []) + inverted(dataset)} | on_blank(dataset).keys()
    explained |= {id for _, id in not_in_hounsfield(dataset)} if poor else set()

    def word(case: Case, misfit: Misfit) -> Finding:
        message = f"matches {called(case.images[0])} poorly: fit {misfit.stored:.2f}, where other labels reach 1"
        fix = "Look at an overlay; the label may be misaligned or belong to another scan, or the image is blank there."
        clear = misfit.severity is None and not is_flat(case.images[0]) and _fills_usual_share(case, dataset)
        clear &= not any(image.stats.nan or image.stats.infinite for image in case.images)
        return Finding(message, *case.labels, case.images[0], fix=fix, severity=None if clear else Severity.INFO)

    return merged((case, word(case, m)) for m in poor for case in m.cases if case.id not in explained)


def _fills_usual_share(case: Case, dataset: Dataset) -> bool:
    """Otherwise the field of view is another, and with it the rank of every intensity."""
    usual = _usual_share(dataset)
    return usual / 2 < _share(case, dataset) < usual * 2


@once_per_dataset
def _usual_share(dataset: Dataset) -> float:
    return median(share for case in labelled(dataset) if (share := _share(case, dataset)))


def _share(case: Case, dataset: Dataset) -> float:
    return sum(foreground(label, dataset) / label.stats.voxels for label in case.labels)
