"""No label serves two different scans."""

import math
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.labels import Label, class_maps
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW
from preflight_checks.analysis.roles import scan_of, skip_preprocessed
from preflight_checks.duplicates.similar import similar_pairs, upright_shape

_FEWEST_VOXELS = 100
_RARE = 0.2
_SAME_SCAN = 0.999


@dataset_check("duplicate-label", severity=Severity.WARNING)
def own_labels(dataset: Dataset) -> Iterator[Finding]:
    """No two different scans have the same label, voxel for voxel.

    A conversion loop that fails on one case may write the previous mask again. Empty, tiny and box-shaped masks are
    equal by chance. Where many labels are shared, as among the sequences of one patient, that is taken for the design.

    Fix: Look at both overlays, and export the label that does not fit again.
    """
    skip_preprocessed(dataset)
    labels = [label for label in class_maps(dataset) if len(label.case.labels) == 1 and label.case.images]
    if len(labels) < FEWEST_SCANS:
        raise Skip(TOO_FEW)
    seen: dict[str, Label] = {}
    pairs = []
    for label in labels:
        first = seen.setdefault(label.volume.stats.digest, label)
        if first is not label and _is_drawn(label.volume):
            pairs.append((first, label))
    if len(pairs) > _RARE * len(labels):
        return iter(())

    def word(first: Label, second: Label) -> Finding:
        message = f"a duplicate: identical to the label of case {first.case.id}, whose image is another"
        fix = "Look at both overlays, and export the label that does not fit again."
        return Finding(message, second.volume, first.volume, fix=fix)

    return merged((second.case, word(first, second)) for first, second in pairs if _are_unrelated(first, second))


def _is_drawn(label: Volume) -> bool:
    classes = label.stats.classes or ()
    return any(
        entry.box and _FEWEST_VOXELS <= entry.count < math.prod(b - a for a, b in entry.box) for entry in classes
    )


def _are_unrelated(first: Label, second: Label) -> bool:
    """A copy of the whole case is a finding of its own."""
    one, other = first.case, second.case
    if scan_of(one) == scan_of(other) or (one.patient and one.patient == other.patient):
        return False
    images = one.images[0], other.images[0]
    if images[0].stats.digest == images[1].stats.digest or upright_shape(images[0]) != upright_shape(images[1]):
        return False
    return not any(similar_pairs(images, (0, 1), _SAME_SCAN))
