"""Labels lie where their images have content."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, dataset_check
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.overlay import cohorts
from preflight_checks.analysis.phrases import called
from preflight_checks.analysis.robust import FEWEST_SCANS
from preflight_checks.analysis.roles import skip_preprocessed, with_labels
from preflight_checks.labels.fit import FEWEST_SAMPLES, Fit, fits
from preflight_checks.labels.mirroring import mirrored_cases

Box = tuple[tuple[int, int], ...]

_FIX = "Look at an overlay. Export the whole image if it is cut off; otherwise realign the label."


@once_per_dataset
def on_blank(dataset: Dataset) -> dict[str, tuple[Case, Finding]]:
    found = {}
    for fit in fits(dataset):
        found.update({case.id: (case, finding) for case, finding in _on_lowest_value(fit)})
    for cohort in cohorts(dataset):
        found.update({case.id: (case, f) for case in cohort.cases if (f := _outside_content(case, dataset))})
    return found


@dataset_check("label-on-blank", severity=Severity.WARNING)
def on_content(dataset: Dataset) -> Iterator[Finding]:
    """No label has much of its foreground where the image is blank.

    The image was cut off or padded there, or the label is shifted. nnU-Net crops to the image's non-zero voxels and
    drops the rest of the label in silence; other trainers learn to see structures in nothing.

    Fix: Look at an overlay, then export the whole image or realign the label.
    """
    skip_preprocessed(dataset)
    with_labels(dataset)
    if not cohorts(dataset):
        raise Skip("no label lies on the grid of an image")
    mirrored = mirrored_cases(dataset)
    return merged(entry for id, entry in on_blank(dataset).items() if id not in mirrored)


def _outside_content(case: Case, dataset: Dataset) -> Finding | None:
    content = _enclosing([box for image in case.images if (box := image.stats.nonzero_box)])
    for label in case.labels:
        if all(
            a - 1 <= b and c <= d + 1 for (a, d), (b, c) in zip(content, label.stats.nonzero_box or (), strict=False)
        ):
            continue
        entries = (entry for entry in label.stats.classes or () if entry.value > 0 and entry.box)
        spans = _enclosing([entry.box for entry in entries if entry.value != dataset.ignore_label])
        for axis, ((start, end), (low, high)) in enumerate(zip(content, spans, strict=False)):
            outside = high - low - max(0, min(high, end) - max(low, start))
            if outside > max(1, 0.1 * (high - low)):
                message = (
                    f"its foreground spans {low} to {high - 1} along axis {axis}, but {called(case.images[0])} is "
                    f"blank (0) outside {start} to {end - 1}"
                )
                return Finding(message, label, case.images[0], fix=_FIX)
    return None


def _enclosing(boxes: list[Box]) -> Box:
    if len(boxes) == 1:
        return boxes[0]
    return tuple((min(spans)[0], max(end for _, end in spans)) for spans in zip(*boxes, strict=True))


def _on_lowest_value(fit: Fit) -> Iterator[tuple[Case, Finding]]:
    """For volumes only: in a windowed slice, the air within one organ may be all there is."""
    import numpy as np

    rows = np.flatnonzero(fit.samples >= FEWEST_SAMPLES)
    if fit.cohort.rank != 3 or len(rows) < FEWEST_SCANS:
        return
    shares = fit.lowest[rows] / fit.samples[rows]
    usual = np.sort(shares)[len(shares) * 3 // 4]
    for row, share in zip(rows.tolist(), shares.tolist(), strict=True):
        if share > 0.25 and usual < 0.02:
            case = fit.cohort.cases[row]
            if any(image.stats.nan or image.stats.infinite for image in case.images):
                continue  # they are sampled as 0, and have a finding of their own
            message = (
                f"about {share:.0%} of its foreground lies on blank voxels of the image, against {usual:.0%} usually"
            )
            yield case, Finding(message, *case.labels, *case.images[:1], fix=_FIX)
