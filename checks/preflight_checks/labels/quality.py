"""Signs that a label was resampled badly or left unfinished."""

import itertools
import math
from collections.abc import Iterator

from preflight import Case, ClassStats, Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.labels import Label, class_maps, classes_in, distorting_faults, foreground, is_valid
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import counted, number
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread, grouped, median
from preflight_checks.analysis.roles import class_name, is_flat, is_nnunet, or_skip, scan_of, skip_preprocessed

Occurrence = tuple[Case, Volume, ClassStats]

_FAR_OFF, _FAR_APART = 5, 10
"""In deviations: for a size, and for a share of shells."""
_RARELY_BROKEN = 0.02
"""A share of the labels."""
_SMALL_GAP, _CLEAR_GAP, _CLEAR_GAP_SHARE = 2, 3, 0.2
"""In slices, and as a share of the slices that hold the class."""
_MANY_LABELS = 20
_MOSTLY_INSIDE = 0.7
_MANY_SHELLS = 0.15
_FEWEST_BORDERS, _FEWEST_BORDERS_IN_PLANES = 100, 300
_NO_COMMON_CLASS = f"no class occurs in {2 * FEWEST_SCANS} 3D labels"


@once_per_dataset
def _common_classes(dataset: Dataset) -> dict[str, list[Occurrence]]:
    """Where each class occurs in a 3D label, by the class's name."""
    skip_preprocessed(dataset)
    found: dict[str, list[Occurrence]] = {}
    for case, label in class_maps(dataset):
        for entry in () if is_flat(label) else classes_in(label, case, dataset):
            if len(entry.box) == 3:
                name = label.name if len(case.labels) > 1 and label.name else class_name(dataset, entry.value)
                found.setdefault(name, []).append((case, label, entry))
    return {name: places for name, places in found.items() if len(places) >= 2 * FEWEST_SCANS}


@dataset_check("label-gaps", severity=Severity.WARNING, per_scan=True)
def no_missing_slices(dataset: Dataset) -> Iterator[Finding]:
    """No class skips slices in one label while it is unbroken in nearly all others.

    Slices were left out of the annotation, or a speck lies far from the structure. A class that often comes in pieces,
    such as lesions, is not judged. It is a warning for the only such label, and a note where there are a few, or
    where another class may fill the gap.

    Fix: Look at the label, and fill the missing slices or remove the speck.
    """
    for name, occurrences in or_skip(_common_classes(dataset), _NO_COMMON_CLASS).items():
        broken = [(case, label, entry) for case, label, entry in occurrences if _skipped(label, entry) >= _SMALL_GAP]
        for case, label, entry in broken if len(broken) <= max(1, _RARELY_BROKEN * len(occurrences)) else ():
            skipped = _skipped(label, entry)
            wide = entry.planes > skipped >= max(_CLEAR_GAP, _CLEAR_GAP_SHARE * entry.planes)
            wide &= not _is_filled(label, entry)
            yield Finding(
                f"{name} is missing from {skipped} of the {entry.planes + skipped} slices that it spans; "
                f"it is unbroken in {len(occurrences) - len(broken):,} other labels",
                label,
                severity=None if wide and len(broken) == 1 and len(occurrences) >= _MANY_LABELS else Severity.INFO,
                case=case,
                explained_by=distorting_faults(case, dataset),
            )


def _is_filled(label: Volume, entry: ClassStats) -> bool:
    """Whether an unbroken class within its box may take its place in those slices, as a large tumour does."""

    def share_inside(other: ClassStats) -> float:
        sides = zip(other.box, entry.box, strict=True)
        return math.prod(
            max(0, min(end, stop) - max(start, low)) / (end - start) for (start, end), (low, stop) in sides
        )

    others = (other for other in label.stats.classes or () if other.value and len(other.box) == len(entry.box))
    long = (other for other in others if not _skipped(label, other) and other.planes > _skipped(label, entry))
    wide = (other for other in long if 2 * other.count / other.planes >= entry.count / entry.planes)
    return any(share_inside(other) >= _MOSTLY_INSIDE for other in wide)


def _skipped(label: Volume, entry: ClassStats) -> int:
    start, end = entry.box[-1 if label.first_axis_fastest else 0]
    return end - start - entry.planes


@dataset_check("label-size", severity=Severity.INFO, per_scan=True)
def usual_size(dataset: Dataset, *, factor: float = 5.0) -> Iterator[Finding]:
    """No class is many times smaller or larger in one label, while it is steady in the others.

    The annotation may be unfinished, or spilled. Surgery and the field of view do the same, so this is a note.
    A size must be off by `factor` and by five deviations, which lesions, whose sizes vary widely, never are.

    Fix: Look at the label; it may be unfinished, or cover too much.
    """
    for case, label, message in _odd_sizes(or_skip(_common_classes(dataset), _NO_COMMON_CLASS), factor):
        causes = ("label-swapped", "label-inverted", *distorting_faults(case, dataset))
        yield Finding(message, label, case=case, explained_by=causes)


def _odd_sizes(common: dict[str, list[Occurrence]], factor: float) -> Iterator[tuple[Case, Volume, str]]:
    for name, occurrences in common.items():
        sizes = [math.log(entry.count * (abs(math.prod(label.spacing or ())) or 1)) for _, label, entry in occurrences]
        usual, spread = centre_and_spread(sizes)
        usual_count = median(math.log(entry.count) for _, _, entry in occurrences)
        limit = max(math.log(factor), _FAR_OFF * spread)
        for (case, label, entry), size in zip(occurrences, sizes, strict=True):
            # The count must be off as well, or it is the spacing that is wrong.
            if abs(size - usual) > limit and abs(math.log(entry.count) - usual_count) > limit / 2:
                how = f"{number(math.exp(abs(size - usual)), 2)} times {'larger' if size > usual else 'smaller'}"
                yield case, label, f"{name} has {counted(entry.count, 'voxel')}, {how} than usual"


@dataset_check("label-interpolated", severity=Severity.WARNING, per_scan=True)
def no_shells(dataset: Dataset) -> Iterator[Finding]:
    """No label wraps its higher classes in thin shells of lower ones, unlike the other labels.

    Linear resampling passes through 1 on the way from 0 to 2. Rounded afterwards, the values are all valid, and every
    border has gained a false class. A wall around a cavity looks the same, so only a minority of scans can be told,
    and it is a note where other labels have some such rims.

    Fix: Resample the original label with nearest-neighbour interpolation.
    """
    skip_preprocessed(dataset)
    scans = grouped(class_maps(dataset), lambda label: scan_of(label.case))
    shares = {scan: share for scan, labels in scans.items() if (share := _shell_share(labels, dataset)) is not None}
    if len(shares) < FEWEST_SCANS:
        raise Skip(f"{TOO_FEW} with several classes")
    usual, spread = centre_and_spread(list(shares.values()))
    limit = max(_MANY_SHELLS, usual + _FAR_APART * spread)
    # Tumours under an organ's capsule have such a rim too. Then the shares have a long tail, and no gap.
    next_highest = max(share for share in shares.values() if share <= limit)
    for scan, share in shares.items():
        for case, volume in scans[scan] if share > limit else ():
            yield Finding(
                f"looks interpolated: {min(share, 1):.0%} of the borders of its higher classes have a thin shell of a "
                f"lower one, against {usual:.0%} in other labels",
                volume,
                severity=None if share > 3 * next_highest and next_highest < limit / 2 else Severity.INFO,
                case=case,
                explained_by=distorting_faults(case, dataset),
            )


def _shell_share(labels: list[Label], dataset: Dataset) -> float | None:
    """Of the borders along the fastest axis. None where there are too few, as in one small slice."""
    shells = borders = 0
    for case, label in labels:
        entries = [e for e in label.stats.classes or () if e.value > 0 and is_valid(e.value, case, dataset)]
        for lower, higher in itertools.pairwise(entries):
            shells += lower.between
            borders += 2 * higher.runs
    fewest = _FEWEST_BORDERS_IN_PLANES if is_flat(labels[0].volume) else _FEWEST_BORDERS
    return shells / borders if borders >= fewest else None


@dataset_check("label-ignored", severity=Severity.WARNING)
def ignored_share(dataset: Dataset, *, max_share: float = 0.1) -> Iterator[Finding]:
    """The ignore label does not skew nnU-Net's CT normalisation.

    nnU-Net takes its CT window, mean and deviation from every voxel whose label is above 0, the ignored ones included.
    If over `max_share` of them are ignored, the window describes air and background instead of the structures.

    Fix: After planning, set foreground_intensity_properties_per_channel in the plans from the real classes.
    """
    if dataset.ignore_label is None or not is_nnunet(dataset) or "ct" not in map(str.casefold, dataset.channels):
        raise Skip("no ignore label meets nnU-Net's CT normalisation")
    labels = [label for case, label in class_maps(dataset) if not case.test]
    ignored = sum(e.count for label in labels for e in label.stats.classes or () if e.value == dataset.ignore_label)
    total = ignored + sum(foreground(label, dataset) for label in labels)
    if ignored > max_share * total:
        yield Finding(
            f"the ignore label {dataset.ignore_label} makes up {ignored / total:.0%} of the voxels from which nnU-Net "
            f"takes its CT statistics; over {max_share:.0%} skews them",
            *(document for document in dataset.documents if document == dataset.classes_source),
        )
