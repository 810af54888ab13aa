"""Labels lie where their images have content."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Volume, dataset_check
from preflight_checks.analysis.grids import grid_faults
from preflight_checks.analysis.labels import classes_in
from preflight_checks.analysis.numeric import np
from preflight_checks.analysis.overlay import cohorts
from preflight_checks.analysis.phrases import called
from preflight_checks.analysis.robust import FEWEST_SCANS
from preflight_checks.analysis.roles import or_skip, skip_preprocessed, with_labels
from preflight_checks.labels.fit import FEWEST_SAMPLES, Fit, fits, may_lie_on_nan

Box = tuple[tuple[int, int], ...]

_MOST_OUTSIDE = 0.1
"""Of the foreground's span along an axis."""
_MUCH, _NEXT_TO_NONE = 0.25, 0.02
"""Shares of the foreground that lie on the image's lowest value."""


@dataset_check("label-on-blank", severity=Severity.WARNING, per_scan=True)
def on_content(dataset: Dataset) -> Iterator[Finding]:
    """No label has much of its foreground where the image is blank.

    The image was cut off or padded there, or the label is shifted. nnU-Net crops to the image's non-zero voxels and
    drops the rest of the label silently; other trainers learn to see structures in nothing.

    Fix: Look at an overlay. Export the whole image if it is cut off; otherwise realign the label.
    """
    skip_preprocessed(dataset)
    with_labels(dataset)
    cases = or_skip(
        [c for cohort in cohorts(dataset) for c in cohort.cases], "no label lies on the grid of an image", applies=True
    )
    on_lowest = {case.id: message for fit in fits(dataset) for case, message in _on_lowest_value(fit)}
    for case in cases:
        message, labels = _outside_content(case, dataset) or (on_lowest.get(case.id), case.labels)
        if message:
            causes = ["label-mirrored", *grid_faults(case, dataset)]
            causes += ["image-nonfinite"] if may_lie_on_nan(case, dataset) else []
            yield Finding(message, *labels, case.images[0], case=case, explained_by=causes)


def _outside_content(case: Case, dataset: Dataset) -> tuple[str, tuple[Volume, ...]] | None:
    content = _enclosing([box for image in case.images if (box := image.stats.nonzero_box)])
    for label in case.labels:
        box = label.stats.nonzero_box or ()
        if all(start - 1 <= low and high <= end + 1 for (start, end), (low, high) in zip(content, box, strict=False)):
            continue
        spans = _enclosing([entry.box for entry in classes_in(label, case, dataset) if entry.box])
        for axis, ((start, end), (low, high)) in enumerate(zip(content, spans, strict=False)):
            outside = high - low - max(0, min(high, end) - max(low, start))
            if outside > max(1, _MOST_OUTSIDE * (high - low)):
                message = (
                    f"its foreground spans {low} to {high - 1} along axis {axis}, but {called(case.images[0])} is "
                    f"blank (0) outside {start} to {end - 1}"
                )
                return message, (label,)
    return None


def _enclosing(boxes: list[Box]) -> Box:
    if len(boxes) == 1:
        return boxes[0]
    return tuple((min(spans)[0], max(end for _, end in spans)) for spans in zip(*boxes, strict=True))


def _on_lowest_value(fit: Fit) -> Iterator[tuple[Case, str]]:
    """For volumes only: in a windowed slice, the air within one organ may be all there is."""
    rows = np.flatnonzero(fit.samples >= FEWEST_SAMPLES)
    if fit.cohort.rank != 3 or len(rows) < FEWEST_SCANS:
        return
    shares = fit.lowest[rows] / fit.samples[rows]
    usual = np.sort(shares)[len(shares) * 3 // 4]
    for row, share in zip(rows.tolist(), shares.tolist(), strict=True):
        if share > _MUCH and usual < _NEXT_TO_NONE:
            seen = f"about {share:.0%} of its foreground lies on blank voxels of the image"
            yield fit.cohort.cases[row], f"{seen}, against {usual:.0%} usually"
