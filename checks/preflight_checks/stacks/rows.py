"""Each row of a stack holds a sample."""

from collections.abc import Iterator

from preflight import Case, Finding, Severity, Volume, case_check
from preflight_checks.analysis.numeric import Flags, np
from preflight_checks.analysis.stacks import (
    either_end,
    first_row,
    is_in_order,
    named_rows,
    row_ranges,
    runs_of,
    stacked_masks,
    with_stacks,
)

_SCATTERED = 5
"""Blank rows in so many places are the ends of scans that were cut into slices."""
_CHANCE = 1e-4
_CUT_OFF = "Its writer probably stopped early: write the stack again, or keep only the first {:,} rows of each array."


def _unwritten_end(flags: Flags) -> int | None:
    """Where the last run of marked rows starts, if it ends the stack and is far longer than the others."""
    if not flags[-1] or flags.all():
        return None
    *others, (start, end) = runs_of(flags).tolist()
    return int(start) if all(end - start > 2 * (b - a) for a, b in others) else None


@case_check("stack-blank", severity=Severity.WARNING, among=with_stacks, per_scan=True)
def filled(case: Case) -> Iterator[Finding]:
    """No row of a stack of samples is blank.

    An array that is made at its full size and then filled keeps its zeros where the loop stopped or skipped a file.
    The network trains on them silently. A blank image under a mask with foreground is an error. Blank rows that are
    scattered among slices get a note. Rows are counted from 0.

    Fix: Write the stack again, or drop those rows from the images and the labels alike.
    """
    blank_rows = np.zeros(case.images[0].shape[0], bool)
    for image in case.images:
        low, high = row_ranges(image).T
        blank = (low == high) & np.isfinite(low)
        if blank.any() and not image.stats.constant and len(blank) == len(blank_rows):
            blank_rows |= blank
            yield from _blank_images(case, image, blank)
    for label in stacked_masks(case):
        empty = ~either_end(row_ranges(label) != 0)
        start = None if blank_rows[-1] or is_in_order(case.images[0]) else _unwritten_end(empty)
        if start and ((empty[:start].sum() + 1) / (start + 1)) ** (len(empty) - start) < _CHANCE:
            empty[:start] = False
            yield Finding(
                f"blank in its last {named_rows(empty)}, unlike the masks before them",
                label,
                fix=f"{_CUT_OFF.format(start)} If the samples without findings come last on purpose, nothing is wrong.",
                at=first_row(empty),
                explained_by="hdf5-unwritten",
            )


def _blank_images(case: Case, image: Volume, blank: Flags) -> Iterator[Finding]:
    drawn = [blank & (row_ranges(label)[:, 0] < row_ranges(label)[:, 1]) for label in stacked_masks(case)]
    severity, fix, detail = None, None, ""
    if (start := _unwritten_end(blank)) is not None:
        fix, detail = _CUT_OFF.format(start), ", at its end"
    elif drawn and drawn[0].any():
        blank, detail = drawn[0], ", where the mask has foreground"
    elif is_in_order(image):
        return
    elif len(runs_of(blank)) >= _SCATTERED and not case.class_labels:
        severity, fix = Severity.INFO, "Drop those rows, unless they are slices from the ends of scans."
    yield Finding(
        f"blank in {named_rows(blank)} of {len(blank):,}{detail}; expected a sample in each",
        image,
        fix=fix,
        severity=Severity.ERROR if drawn and drawn[0].any() else severity,
        at=first_row(blank),
    )
