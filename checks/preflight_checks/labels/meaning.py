"""A label value means the same structure in every case."""

import re
from collections import Counter
from collections.abc import Iterator

from preflight import Case, ClassStats, Dataset, Finding, Severity, Volume, dataset_check, repairs
from preflight_checks.analysis.grids import grid_faults
from preflight_checks.analysis.labels import class_maps, distorting_faults
from preflight_checks.analysis.numeric import Floats, np
from preflight_checks.analysis.phrases import counted, number
from preflight_checks.analysis.remedies import exchange, value_map
from preflight_checks.analysis.roles import class_name, or_skip, skip_preprocessed, with_labels
from preflight_checks.analysis.swaps import FEWEST_TO_SWAP, Swap, find_swaps
from preflight_checks.analysis.trusted import trusted_cases
from preflight_checks.labels.fit import Fit, fits, rows_by_scan, sum_by_unit

_FEATURES = ("size", "compactness", *["position"] * 3, *["proportions"] * 3, "brightness")
_LEAST_SPREAD = (0.15, 0.1, 0.01, 0.01, 0.01, 0.1, 0.1, 0.1, 0.015)
_FAR_AS_STORED, _NEAR_WHEN_SWAPPED = 8, 2.5
"""In deviations, for a swap that only the sizes show."""
_CAUSES = ("label-mirrored", "label-segment-names", "label-inverted")


def _entries(case: Case, columns: dict[float | str, int]) -> Iterator[tuple[int, ClassStats]]:
    for label in case.labels:
        for entry in label.stats.classes or ():
            column = columns.get(entry.value if len(case.labels) == 1 else label.name or "")
            if column is not None and entry.box:
                yield column, entry


def _features(fit: Fit, cases: list[Case], ranks: Floats) -> Floats:
    """By case and class. Positions are in millimetres, or without a header in shares of the image."""
    columns = {key: column for column, key in enumerate(fit.cohort.classes)}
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
    features[:, :, -1] = ranks
    return features


def _anatomical_axes(label: Volume) -> list[tuple[int, float]]:
    """Each axis of several voxels, with the signed size of a step along it."""
    shape, grid = label.spatial_shape, label.geometry
    if grid is None or len(shape) != 3:
        return [(axis, 1 / length) for axis, length in enumerate(shape) if length > 1]
    order = grid.axis_order("RAS")
    return [(axis, grid.spacing[axis] * (-1 if back else 1)) for axis, back in order if shape[axis] > 1]


def _by_scan(fit: Fit, cases: list[Case], ranks: Floats) -> tuple[list[list[int]], Floats]:
    """The slices of a scan are judged together, by their mean."""
    units, features = rows_by_scan(cases, range(len(cases))), _features(fit, cases, ranks)
    return units, sum_by_unit(np.nan_to_num(features), units) / sum_by_unit(1.0 - np.isnan(features), units)


def _swaps_in(fit: Fit, dataset: Dataset) -> list[tuple[Case, Swap]] | None:
    cohort, swaps = fit.cohort, None
    if len(cohort.classes) < 2:
        return None
    with np.errstate(all="ignore"):
        units, means = _by_scan(fit, cohort.cases, fit.ranks)
        if trusted := trusted_cases(dataset, cohort.rank):
            # Another scanner or sequence gives another brightness, which must not speak against a swap.
            usual = _by_scan(fit, trusted, np.full((len(trusted), len(cohort.classes)), np.nan))[1]
            swaps = find_swaps(means, _least_spread(fit), usual)
        if swaps is None and len(units) >= FEWEST_TO_SWAP:
            swaps = find_swaps(means, _least_spread(fit))
    if swaps is None:
        return None
    return [(cohort.cases[row], swap) for swap in swaps if _is_sure(swap) for row in units[swap.row]]


def _is_sure(swap: Swap) -> bool:
    """A large tumour reverses the sizes too. It does not reverse a steady ratio exactly."""
    exact = swap.stored > _FAR_AS_STORED and swap.swapped < _NEAR_WHEN_SWAPPED
    return swap.corroborated or _FEATURES[swap.feature] != "size" or exact


def _least_spread(fit: Fit) -> list[float]:
    """Positions are known to about a hundredth of the image."""
    label = fit.cohort.cases[0].labels[0]
    length = max(abs(step) * label.spatial_shape[axis] for axis, step in _anatomical_axes(label))
    return [least * (length if name == "position" else 1) for name, least in zip(_FEATURES, _LEAST_SPREAD, strict=True)]


def _swap_finding(dataset: Dataset, case: Case, swap: Swap, classes: list[float | str]) -> Finding:
    pair = classes[swap.first], classes[swap.second]
    first, second = (key if isinstance(key, str) else class_name(dataset, key) for key in pair)
    one, other = (key if isinstance(key, str) else number(key) for key in pair)
    masks = [label for label in case.labels if label.name in pair]
    repair = exchange(*masks) if len(masks) == 2 else None
    if case.label:
        repair = value_map({float(one): float(other), float(other): float(one)})
    return Finding(
        f"{first} and {second} seem swapped: in {_FEATURES[swap.feature]} they lie {swap.stored:.1f} deviations from "
        f"the other cases as stored, and {swap.swapped:.1f} when exchanged",
        *(masks or case.labels),
        fix=f"Look at an overlay. If it is so, map {one} to {other} and {other} to {one}.",
        repair=repair,
        case=case,
        explained_by=(*_CAUSES, *grid_faults(case, dataset), *distorting_faults(case, dataset)),
    )


@dataset_check("label-swapped", severity=Severity.WARNING, per_scan=True)
def classes_in_place(dataset: Dataset) -> Iterator[Finding]:
    """No label fits the others clearly better with two of its classes exchanged.

    An export that numbers segments as they were drawn, or a mix-up of left and right, gives one value two meanings.
    Classes are told apart by size, shape, position and brightness, each relative to the other class. With
    --against the trusted cases are the measure, so that a swap in every label shows too.

    Fix: Look at an overlay, and export the label with the table of values that the other cases use.
    """
    skip_preprocessed(dataset)
    class_maps(dataset)
    judged = [(fit, swaps) for fit in fits(dataset) if (swaps := _swaps_in(fit, dataset)) is not None]
    for fit, swaps in or_skip(judged, f"it takes {FEWEST_TO_SWAP} scans with two classes that can be told apart"):
        for case, swap in swaps:
            yield _swap_finding(dataset, case, swap, fit.cohort.classes)


def _segments(label: Volume) -> dict[str, str]:
    """The value of each named segment in a file of 3D Slicer. A name such as Segment_1 says nothing."""
    fields = label.metadata
    names = {key.removesuffix("_Name"): name for key, name in fields.items() if re.fullmatch(r"Segment\d+_Name", key)}
    return {
        " ".join(name.casefold().replace("_", " ").split()): fields[f"{segment}_LabelValue"]
        for segment, name in names.items()
        if f"{segment}_LabelValue" in fields and not re.fullmatch(r"Segment[_ ]?\d+", name)
    }


@dataset_check("label-segment-names", per_scan=True)
def one_table_of_values(dataset: Dataset) -> Iterator[Finding]:
    """A named segment of a 3D Slicer file has the same value in every case, and the declared one.

    Slicer numbers segments in the order in which they were made, so the liver may be 1 in one file and 2 in the next.

    Fix: Export every label with one fixed colour table, or map the values by the segments' names.
    """
    named = (case for case in with_labels(dataset) if case.label and case.label.metadata)
    tables = [(case, table) for case in named if (table := _segments(case.labels[0]))]
    votes = Counter(pair for _, table in tables for pair in table.items())
    usual = {name: (value, f"{counted(n, 'label')} use") for (name, value), n in reversed(votes.most_common())}
    for declared, name in (dataset.classes or {}).items():
        usual[name.casefold().replace("_", " ")] = str(declared), f"{dataset.classes_source or 'the dataset'} declares"
    for case, table in or_skip(tables, "no label map names its segments"):
        if wrong := [(name, value, *usual[name]) for name, value in table.items() if value != usual[name][0]]:
            name, value, right, source = wrong[0]
            mapping = ", ".join(f"{value} to {right}" for _, value, right, _ in wrong)
            fix = f"Map {mapping}, or export it with one fixed colour table."
            message = f"its segment '{name}' has the value {value}; {source} {right}"
            repair = _by_names(case.labels[0], [(value, right) for _, value, right, _ in wrong])
            fix = fix if repair else "Export it with one fixed colour table."
            yield Finding(message, *case.labels, fix=fix, case=case, repair=repair)


def _by_names(label: Volume, pairs: list[tuple[str, str]]) -> repairs.Repair | None:
    """None where a segment would take the value of another that stays."""
    if not all(text.isdecimal() for pair in pairs for text in pair):
        return None
    mapping = {float(old): float(new) for old, new in pairs}
    held = {entry.value for entry in label.stats.classes or ()}
    return value_map(mapping) if len({mapping.get(value, value) for value in held}) == len(held) else None
