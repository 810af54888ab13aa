"""No scan is in the dataset twice, and no label serves two scans."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, dataset_check, repairs
from preflight_checks.analysis.grids import SHAPE, shapes_agree
from preflight_checks.analysis.labels import has_many_values, skip_unless_classes
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import by, counted, listed
from preflight_checks.analysis.resampled import close_pairs, have_one_contrast, is_moved
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, grouped
from preflight_checks.analysis.roles import is_flat, is_layered, scan_of, skip_preprocessed, with_labels
from preflight_checks.analysis.stacks import is_stacked
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.duplicates.sides import crossing
from preflight_checks.duplicates.similar import similar_pairs, turned_pairs, upright_shape

_SAME_SCAN = 0.999
"""The correlation from which two images are taken for one scan."""
_FEWEST_VOXELS = 100
"""Smaller masks may be equal by chance."""
_NEXT_SLICES = 2
_KEEP_ONE = "Keep one copy."
_RARE = 0.2
"""Where a larger share of the labels is shared, that is the design."""


class Copy(NamedTuple):
    case: Case
    image: Volume


@once_per_dataset
def _comparable(dataset: Dataset) -> list[list[Copy]]:
    """Images with equal voxels. Blank ones and masks are equal by chance, and so are left out."""
    skip_preprocessed(dataset)
    copies = [Copy(case, image) for case in dataset.cases for image in case.images if has_many_values(image.stats)]
    if len(copies) < 2:
        raise Skip("there are no two images to compare")
    return list(grouped(copies, lambda copy: copy.image.stats.digest).values())


def _by_scans(groups: list[list[Copy]]) -> list[list[list[Copy]]]:
    """The channels and slices that the same scans share belong together."""
    return list(grouped(groups, lambda copies: frozenset(scan_of(copy.case) for copy in copies)).values())


def _finding(dataset: Dataset, groups: list[list[Copy]], likeness: str, sure: bool) -> Finding:
    sides = next(filter(None, (crossing([copy.case for copy in copies], dataset) for copies in groups)), None)
    original, *copies = groups[0]
    others = list(dict.fromkeys(copy.case.id for copy in (original, *copies[:-1])))
    message = f"{likeness} case {listed(others, 3)}"
    if (slices := len({group[0].case.id for group in groups})) > 1:
        message += f" (likewise {counted(slices - 1, 'more slice')})"
    fix = _KEEP_ONE
    if sure and any(len({_label_digests(copy.case) for copy in group} - {()}) > 1 for group in groups):
        message += ", with a different label that conflicts with it"
        fix = "Keep the copy whose label is right."
    classes = dict.fromkeys(" + ".join(case.category.names) for case, _ in groups[0] if case.category)
    if len(named := [name for name in classes if name]) > 1:
        message += f"; they are in different classes ({listed(named, 3)})"
        fix = "Keep the copy whose class is right."
    if sides:
        message += f"; the copies are in both {sides[0]} and {sides[1]}, which is leakage"
    elif trainer_of(dataset).makes_folds and not dataset.splits:
        message += "; nnU-Net's random folds may train on one copy and validate on the other"
    return Finding(
        message,
        *(copy.image for group in groups for copy in reversed(group)),
        fix=f"{fix} If both are meant to stay, keep them on one side of every split.",
        severity=Severity.ERROR if sides and sure else None,
        case=copies[-1].case,
        repair=_drops(groups) if fix == _KEEP_ONE else None,
    )


def _drops(groups: list[list[Copy]]) -> list[repairs.Repair]:
    """The first copy that has all its files stays. Cases that share only some channels are no copies of each other."""
    shared = Counter(copy.case.id for copies in groups for copy in copies)
    is_exact = all(len({copy.image.stats.digest for copy in copies}) == 1 for copies in groups)
    if is_exact and any(shared[case.id] < sum(has_many_values(i.stats) for i in case.images) for case, _ in groups[0]):
        return []
    ranked = [
        sorted((copy.case for copy in copies), key=lambda case: (not case.complete, not case.labels))
        for copies in groups
    ]
    kept = {cases[0].id for cases in ranked}
    return [repairs.DropCase(id) for id in shared if id not in kept]


def _label_digests(case: Case) -> tuple[str, ...]:
    return tuple(label.stats.digest for label in case.labels)


def _is_copied(copies: list[Copy], dataset: Dataset) -> bool:
    # One file may serve several cases, as when two people have labelled it.
    if len({scan_of(copy.case) for copy in copies}) < 2 or len({copy.image.where for copy in copies}) < 2:
        return False
    # An atlas may be one channel of every case.
    is_shared_channel = len(copies) > max(2, len(dataset.cases) / 2) and len(copies[0].case.images) > 1
    return not is_shared_channel or len({tuple(i.stats.digest for i in copy.case.images) for copy in copies}) == 1


def _exact_copies(dataset: Dataset) -> list[list[list[Copy]]]:
    return _by_scans([copies for copies in _comparable(dataset) if len(copies) > 1 and _is_copied(copies, dataset)])


@dataset_check("duplicate-scan", severity=Severity.WARNING)
def no_copies(dataset: Dataset) -> Iterator[Finding]:
    """No two cases hold the same image, whatever its name, format, type or compression.

    Merged datasets often share scans. Copies on two sides of a split inflate the scores, which is an error. On one side
    they weigh double, and contradict each other if their labels differ. Blank images and masks do not count.

    Fix: Keep one copy, or keep all copies on one side of every split.
    """
    for groups in _exact_copies(dataset):
        yield _finding(dataset, groups, "a duplicate: its voxels are identical to those of", sure=True)


@dataset_check("duplicate-near", severity=Severity.WARNING)
def no_near_copies(
    dataset: Dataset, *, min_correlation: float = _SAME_SCAN, resampled: bool = True
) -> Iterator[Finding]:
    """No two cases hold nearly the same image.

    A copy that was rescaled, rounded, compressed with loss or reoriented still correlates with its original above
    `min_correlation`, and a mirrored one holds the same values. One that was resampled or slightly cropped is found
    where it is much more like its original than either is like any other image, unless `resampled` is off.
    Slices of one patient are not compared.

    Fix: Look at both, then keep one, or keep both on one side of every split.
    """
    firsts = (copy for copy, *_ in _comparable(dataset) if copy.image is copy.case.images[0])
    by_shape = grouped(firsts, lambda copy: upright_shape(copy.image))
    pairs: list[list[Copy]] = []
    likenesses: dict[str, str] = {}

    def add(first: Copy, second: Copy, likeness: str) -> None:
        if second.case.id not in likenesses:
            likenesses[second.case.id] = f"probably a duplicate: {likeness}"
            pairs.append([first, second])

    for copies in by_shape.values():
        if any(owners := _owners(copies)):
            for first, second, correlation in similar_pairs([copy.image for copy in copies], owners, min_correlation):
                add(copies[first], copies[second], f"it correlates at {correlation:.4f} with")
    copies = [copy for group in by_shape.values() for copy in group]
    for first, second in turned_pairs([copy.image for copy in copies]):
        if _owner(copies[first]) != _owner(copies[second]):
            add(copies[first], copies[second], "it holds, mirrored or transposed, the same values as")
    for original, copy, likeness in _resampled(copies, dataset) if resampled else ():
        add(original, copy, likeness)
    for groups in _by_scans(pairs):
        yield _finding(dataset, groups, likenesses[groups[0][1].case.id], sure=False)
    for (original, *_, copy), *_ in _exact_copies(dataset):
        message = f"a duplicate: its voxels are identical to those of case {original.case.id}"
        yield Finding(message, copy.image, severity=Severity.INFO, case=copy.case, explained_by="duplicate-scan")


def _resampled(copies: list[Copy], dataset: Dataset) -> Iterator[tuple[Copy, Copy, str]]:
    signed = (copy for copy in copies if copy.image.signature and not is_stacked(copy.image, dataset))
    for group in grouped(signed, lambda copy: is_flat(copy.image)).values():
        pairs = close_pairs([copy.image.signature for copy in group], _owners(group))
        for first, second, correlation in sorted(pairs, key=lambda pair: -pair.correlation):
            one, other = group[first], group[second]
            if not have_one_contrast(one.image, other.image, correlation):
                continue
            if upright_shape(one.image) != upright_shape(other.image):
                how = f"resampled or cropped ({by(other.image.spatial_shape)} against {by(one.image.spatial_shape)})"
            elif not _are_consecutive(one.case.id, other.case.id) and is_moved(one.image, other.image):
                how = "slightly shifted or cropped"
            else:
                continue
            yield one, other, f"{how}, it correlates at {correlation:.2f} with"


def _are_consecutive(one: str, other: str) -> bool:
    """Whether two names may be those of neighbouring slices or frames."""
    first, second = (re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", id) for id in (one, other))
    if not (first and second) or first.group(1, 3) != second.group(1, 3):
        return False
    return abs(int(first[2]) - int(second[2])) <= _NEXT_SLICES


def _owners(copies: list[Copy]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(_owner(copy), len(numbers)) for copy in copies]


def _owner(copy: Copy) -> str:
    return (copy.case.patient if is_flat(copy.image) else None) or scan_of(copy.case)


@dataset_check("duplicate-label", severity=Severity.WARNING, per_scan=True)
def own_labels(dataset: Dataset) -> Iterator[Finding]:
    """No two different scans have the same label, voxel for voxel.

    A conversion loop that fails on one case may write the previous mask again. Empty, tiny and box-shaped masks are
    equal by chance. Where many labels are shared, as among the sequences of one patient, that is taken for the design.

    Fix: Look at both overlays. Export a label that does not fit again; if both show one scan, keep one case.
    """
    skip_preprocessed(dataset)
    cases = [c for c in with_labels(dataset) if c.images and c.label and not is_layered(c.label, dataset)]
    skip_unless_classes(dataset)
    if len(cases) < FEWEST_SCANS:
        raise Skip(TOO_FEW, applies=True)
    seen: dict[str, Case] = {}
    pairs = [(seen.setdefault(case.labels[0].stats.digest, case), case) for case in cases]
    pairs = [(first, second) for first, second in pairs if first is not second and _is_drawn(second.labels[0])]
    for first, second in pairs if len(pairs) <= _RARE * len(cases) else ():
        if _are_different_scans(first, second):
            if not shapes_agree(first.labels[0], first.images[0]):
                first, second = second, first  # the label that does not fit is the copy
            message = f"a duplicate: identical to the label of case {first.id}, whose image is another"
            if shapes_agree(second.labels[0], second.images[0]):
                yield Finding(message, second.labels[0], first.labels[0], case=second)
            else:
                yield Finding(message, second.labels[0], case=second, explained_by=SHAPE)


def _is_drawn(label: Volume) -> bool:
    boxed = (entry for entry in label.stats.classes or () if entry.box)
    return any(_FEWEST_VOXELS <= entry.count < math.prod(end - start for start, end in entry.box) for entry in boxed)


def _are_different_scans(one: Case, other: Case) -> bool:
    if scan_of(one) == scan_of(other) or (one.patient and one.patient == other.patient):
        return False
    first, second = one.images[0], other.images[0]
    if first.stats.digest == second.stats.digest:
        return False
    return upright_shape(first) != upright_shape(second) or not any(similar_pairs((first, second), (0, 1), _SAME_SCAN))
