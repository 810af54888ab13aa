"""No sample is in the stacks twice."""

import math
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Location, Severity, Volume, dataset_check
from preflight_checks.analysis.labels import has_many_values
from preflight_checks.analysis.numeric import Flags, Indices, np
from preflight_checks.analysis.phrases import called, counted
from preflight_checks.analysis.roles import or_skip
from preflight_checks.analysis.stacks import stacked_masks, with_stacks
from preflight_checks.duplicates.sides import crossing

_FEWEST_VOXELS = 64
"""Smaller samples may be equal by chance."""
_PAIRS_SHOWN = 3


@dataset_check("duplicate-row", severity=Severity.WARNING)
def no_repeated_rows(dataset: Dataset) -> Iterator[Finding]:
    """No two rows of the stacks hold the same sample, whatever their type.

    Copies in the stacks of two splits inflate the scores, which is an error. Within one split they weigh double, and
    contradict each other if their labels differ. Blank rows do not count. Rows are counted from 0.

    Fix: Remove the duplicates before you split, for instance with np.unique(images, axis=0, return_index=True).
    """
    cases = or_skip([case for case in with_stacks(dataset) if _is_comparable(case.images[0])], "no stack holds images")
    starts = np.cumsum([0, *(case.images[0].shape[0] for case in cases)])
    earlier, later = _equal_rows([case.images[0] for case in cases])
    stack_pairs = (starts.searchsorted(earlier, "right") - 1) * len(cases) + starts.searchsorted(later, "right") - 1
    order = np.lexsort((later, stack_pairs))
    for part in np.split(order, np.flatnonzero(np.diff(stack_pairs[order])) + 1) if order.size else ():
        one, other = divmod(int(stack_pairs[part[0]]), len(cases))
        yield _finding(cases[one], earlier[part] - starts[one], cases[other], later[part] - starts[other], dataset)


def _is_comparable(image: Volume) -> bool:
    return image.rows is not None and math.prod(image.shape[1:]) >= _FEWEST_VOXELS and has_many_values(image.stats)


def _equal_rows(images: list[Volume]) -> tuple[Indices, Indices]:
    """Each repeated row and the last equal one before it, with rows numbered through all the stacks."""
    rows = [image.rows for image in images if image.rows]
    filled = np.flatnonzero(np.concatenate([np.less(*each.ranges().T) for each in rows]))
    digests = np.concatenate([each.digests() for each in rows])[filled]
    order = digests.argsort(kind="stable")
    digests = digests[order]
    repeats = np.flatnonzero(digests[1:] == digests[:-1])
    return filled[order[repeats]], filled[order[repeats + 1]]


def _conflicts(one: Case, originals: Indices, other: Case, copies: Indices) -> Flags:
    """The pairs whose labels differ."""
    first, second = (case.class_labels or next(iter(stacked_masks(case)), None) for case in (one, other))
    if not (first and first.rows and second and second.rows) or first.shape[1:] != second.shape[1:]:
        return np.zeros(len(copies), bool)
    if (first.shape[0], second.shape[0]) != (one.images[0].shape[0], other.images[0].shape[0]):
        return np.zeros(len(copies), bool)
    flags: Flags = first.rows.digests()[originals] != second.rows.digests()[copies]
    return flags


def _finding(one: Case, originals: Indices, other: Case, copies: Indices, dataset: Dataset) -> Finding:
    original, copy = one.images[0], other.images[0]
    source = "an earlier row" if one is other else f"a row of {original.where}"
    pairs = ", ".join(f"row {a} = row {b}" for a, b in zip(copies[:_PAIRS_SHOWN], originals, strict=False))
    message = f"in {counted(len(copies), 'row')}, {called(copy)} holds a duplicate of {source}: {pairs}"
    message += ", ..." * (len(copies) > _PAIRS_SHOWN)
    if (conflicts := _conflicts(one, originals, other, copies)).any():
        differs = "is in two classes" if other.class_labels else "has two labels that conflict"
        message += f"; the sample in row {copies[conflicts.argmax()]} {differs}"
        message += f", and likewise {more:,} more" if (more := int(conflicts.sum()) - 1) else ""
    sides = crossing((one, other), dataset)
    if sides:
        message += f"; the copies are in both {sides[0]} and {sides[1]}, which is leakage"
    is_whole_copy = one is not other and original.stats.digest == copy.stats.digest
    return Finding(
        message,
        copy,
        original,
        severity=Severity.ERROR if sides else None,
        case=other,
        at=Location(row=int(copies[0])),
        explained_by="duplicate-scan" if is_whole_copy else None,
    )
