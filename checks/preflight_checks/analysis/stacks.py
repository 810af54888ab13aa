"""Which arrays are stacks, whose rows are samples, and how a message names their rows."""

import re
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from preflight import Case, Dataset, Location, Skip, Volume
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import Flags, Indices, Samples, np
from preflight_checks.analysis.phrases import counted
from preflight_checks.analysis.roles import is_bare, is_preprocessed, loose_volumes, or_skip, volumes_of

SCRAMBLED = 0.35
"""The share of slices that resemble a distant one, from which they are in no order."""
_UNRELATED = 0.95
"""The smoothness from which neighbours are no more alike than other rows."""
_FEW_ARRAYS = 12
"""Where a dataset has more, their names do not make them stacks."""
_LONGER = 4
"""No scan has so many times as many slices as it is wide."""
_RUNS_SHOWN = 4
_NAME_OF_A_SET = re.compile(
    r"(?<![a-z])(images|imgs|samples|patches|inputs|xs?|x?(train|val|valid|test)(ing|ation|set)?)(?![a-z])"
)


def is_in_order(image: Volume) -> bool:
    """Whether each row resembles the next, as the slices of a scan do."""
    return any(along.axis == 0 and along.smoothness < _UNRELATED and along.jumps < SCRAMBLED for along in image.slices)


@once_per_dataset
def stacks(dataset: Dataset) -> list[Case]:
    """The cases whose images are stacks, and a stand-in for each stack that is in no case."""
    if is_preprocessed(dataset):
        return []
    loose = (Case(id=array.where, images=(array,), files=(array.path,)) for array in loose_volumes(dataset))
    cases = [case for case in (*dataset.cases, *loose) if case.images and _has_rows(case)]
    # One scan in no order is a fault; where most arrays are like that, their rows are no slices.
    mixed = sum(any(s.axis == 0 and s.jumps >= SCRAMBLED for s in case.images[0].slices) for case in cases)
    if 2 * mixed > len(cases):
        return cases
    among_few, among_scans = len(cases) <= _FEW_ARRAYS, any(is_in_order(case.images[0]) for case in cases)
    return [case for case in cases if _is_stack(case, among_few, among_scans)]


def _has_rows(case: Case) -> bool:
    image = case.images[0]
    is_volume = is_bare(image) and len(image.spatial_shape) > 2
    return _has_classes(case) or is_volume or (image.rows is not None and len(image.shape) > 2)


def _has_classes(case: Case) -> bool:
    shape = case.images[0].shape
    return case.class_labels is not None and case.class_labels.shape[:1] == shape[:1] and len(shape) > 1


def _is_stack(case: Case, among_few: bool, among_scans: bool) -> bool:
    image = case.images[0]
    count, *sides = image.shape
    if _has_classes(case) or (count >= _LONGER * max(sides) and not is_in_order(image)):
        return True
    name = f"{PurePosixPath(image.path).stem} {image.key or ''}".lower()
    is_named = _NAME_OF_A_SET.search(name) and not (re.search(r"\d", name) and is_in_order(image))
    is_long = count > max(sides) and not among_scans
    return among_few and bool(is_named or is_long or len(image.spatial_shape) > 3)


def with_stacks(dataset: Dataset) -> list[Case]:
    return or_skip(stacks(dataset), "no array is a stack of samples")


@once_per_dataset
def _stacked(dataset: Dataset) -> set[str]:
    arrays = (array for case in stacks(dataset) for array in volumes_of(case))
    return {array.where for array in arrays}


def is_stacked(array: Volume, dataset: Dataset) -> bool:
    return array.where in _stacked(dataset)


def row_ranges(array: Volume) -> Samples:
    if array.rows is None:
        reason = f"{array.where} has over 4 million rows, or is not stored row by row"
        raise Skip(reason, unchecked="rows of a stack")
    return array.rows.ranges()


def stacked_masks(case: Case) -> list[Volume]:
    """Those that have a row for each sample."""
    return [label for label in case.labels if label.rows and label.shape[0] == case.images[0].shape[0]]


def either_end(odd: Flags) -> Flags:
    """The rows whose lowest or highest value is marked."""
    return odd[:, 0] | odd[:, 1]


def runs_of(flags: Flags) -> Indices:
    """The first row and one past the last, for each run of marked rows."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def named_rows(flags: Flags) -> str:
    """Such as "row 7" or "12 rows (3, 20 to 30)", counted from 0."""
    runs, count = runs_of(flags), int(flags.sum())
    shown = [f"{start}" if end == start + 1 else f"{start} to {end - 1}" for start, end in runs[:_RUNS_SHOWN].tolist()]
    rest = ", ..." * (len(runs) > _RUNS_SHOWN)
    return f"row {shown[0]}" if count == 1 else f"{counted(count, 'row')} ({', '.join(shown)}{rest})"


def first_row(flags: Flags) -> Location:
    return Location(row=int(flags.argmax()))


def in_rows(array: Volume, dataset: Dataset, is_odd: Callable[[Samples], Flags]) -> tuple[str, Location | None]:
    """For a stack: words to follow a count of voxels, and the first row whose lowest or highest value is odd."""
    if array.rows and is_stacked(array, dataset) and (flags := either_end(is_odd(array.rows.ranges()))).any():
        return f", in {named_rows(flags)}", first_row(flags)
    return "", None


def not_finite(values: Samples) -> Flags:
    flags: Flags = ~np.isfinite(values)
    return flags


def among(odd: Collection[float]) -> Callable[[Samples], Flags]:
    return lambda values: np.isin(values, list(odd))
