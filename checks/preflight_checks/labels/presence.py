"""There is something to learn, for every class."""

from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.labels import class_maps, faults_of, foreground, has_structure_masks
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import counted, listed, number, values
from preflight_checks.analysis.remedies import value_map
from preflight_checks.analysis.robust import FEWEST_SCANS, FEWEST_SLICES, TOO_FEW, median
from preflight_checks.analysis.roles import class_name, is_flat, labelled, scan_of, skip_preprocessed, with_labels

_RARE, _A_FEW, _VERY_RARE = 0.05, 5, 0.01
"""Empty scans are taken for true negatives unless they are a few and rare, or very rare."""
_NEARLY_ALL = 0.75
"""Of a label's voxels."""


@once_per_dataset
def _empty_cases(dataset: Dataset) -> list[Case]:
    return [case for case in labelled(dataset) if all(_is_empty(label, dataset) for label in case.labels)]


def _is_empty(label: Volume, dataset: Dataset) -> bool:
    """Classes that a header's intercept has moved below 0 are still there."""
    return not foreground(label, dataset) and (label.stats.maximum >= 0 or not faults_of(label, dataset))


def _faults_in(cases: list[Case], dataset: Dataset) -> list[str]:
    return sorted({fault for case in cases for label in case.labels for fault in faults_of(label, dataset)})


def _all_empty(dataset: Dataset) -> bool:
    """Of the cases that training opens, where there are any."""
    training = sum(not case.test for case in with_labels(dataset))
    if training:
        return sum(not case.test for case in _empty_cases(dataset)) == training
    return len(_empty_cases(dataset)) == len(labelled(dataset))


@dataset_check("label-all-empty")
def some_foreground(dataset: Dataset) -> Iterator[Finding]:
    """At least one label has foreground.

    Otherwise there is nothing to learn, and nnU-Net's fingerprint stops with an IndexError. A cast of fractions to
    integers, or a wrong mapping, empties every mask at once.

    Fix: Convert the masks again. Look for a cast of fractions to integers, a wrong threshold or mapping.
    """
    if _all_empty(dataset):
        cases = _empty_cases(dataset)
        doubtful = not dataset.certain or all(case.test or not case.images for case in cases)
        yield Finding(
            f"no foreground in any of {counted(len(cases), 'case')}: the labels hold only background",
            *(label for case in cases for label in case.labels),
            severity=Severity.WARNING if doubtful else None,
            explained_by=_faults_in(cases, dataset),
        )


@dataset_check("label-empty", severity=Severity.WARNING, per_scan=True)
def empty_labels(dataset: Dataset) -> Iterator[Finding]:
    """No scan's label is empty while nearly all others have foreground.

    A lone empty label is more often a failed export than a true negative. Where many are empty, a note gives the
    share. Empty slices above and below the anatomy are fine.

    Fix: Confirm that the scan is a true negative, or export its label again.
    """
    causes = ["label-all-empty"] if _all_empty(dataset) else []
    empty = _empty_cases(dataset)
    if not empty:
        return
    ids = {case.id for case in empty}
    scans = {scan_of(case) for case in labelled(dataset)}
    empty_scans = scans - {scan_of(case) for case in labelled(dataset) if case.id not in ids}
    unlabelled = [case for case in empty if scan_of(case) in empty_scans]
    suspects: list[Case] = []
    paired = any(case.images for case in empty)
    most = max(1, min(_A_FEW, _RARE * len(scans)), _VERY_RARE * len(scans))
    if paired and len(scans) >= 2 * FEWEST_SCANS and len(empty_scans) <= most:
        slices = Counter(case.scan for case in empty if case.scan and is_flat(case.labels[0]))
        empty_scans -= {scan for scan, count in slices.items() if count < FEWEST_SLICES}
        suspects = [case for case in empty if scan_of(case) in empty_scans]
    message = f"empty, while {len(scans) - len(empty_scans):,} of {len(scans):,} scans have foreground"
    for case in suspects:
        yield Finding(message, *case.labels, case=case, explained_by=causes + _faults_in([case], dataset))
    if others := [case for case in unlabelled if not suspects or scan_of(case) not in empty_scans]:
        noun = "slices" if all(case.scan and is_flat(case.labels[0]) for case in others) else "cases"
        total = len(labelled(dataset))
        yield Finding(
            f"the label is empty in {len(others):,} of {total:,} {noun} ({len(others) / total:.0%})",
            *(label for case in others for label in case.labels),
            fix="Confirm that they are true negatives, and that no crop or sampler of the loader needs foreground.",
            severity=Severity.INFO,
            explained_by=causes + _faults_in(others, dataset),
        )


@dataset_check("label-inverted", severity=Severity.WARNING, per_scan=True)
def mostly_background(dataset: Dataset) -> Iterator[Finding]:
    """No label is nearly all foreground while the others are mostly background.

    A mask that was saved black on white, or thresholded the wrong way, holds valid values and teaches the opposite of
    the others.

    Fix: Look at an overlay, and map the background to 0.
    """
    skip_preprocessed(dataset)
    labels = class_maps(dataset)
    if len(labels) < FEWEST_SCANS:
        raise Skip(TOO_FEW, applies=True)
    full = sum(label.stats.percentile(25) > 0 for _, label in labels)
    if not full or 3 * full > len(labels):
        return
    shares = [foreground(label, dataset) / label.stats.voxels for _, label in labels]
    others = [share for share in shares if share < _NEARLY_ALL]
    if max(others, default=1) > _NEARLY_ALL / 2:
        return  # labels lie in between, as among patches that a structure may fill
    # A tight crop is all foreground too, but has no more of it. Classes that count from 1 are stray values.
    least = 2 * median(foreground(label, dataset) for _, label in labels)
    for (case, label), share in zip(labels, shares, strict=True):
        if share < _NEARLY_ALL or foreground(label, dataset) <= least:
            continue
        seen = f"{share:.0%} of it is foreground, against {median(others):.1%} in the other labels"
        if label.stats.constant:
            fix = "Export the label again; its threshold or mapping was wrong."
            yield Finding(f"constant: {seen}; it has no background", label, fix=fix, case=case)
        elif label.stats.minimum <= 0:
            filling = number(max(label.stats.classes or (), key=lambda entry: entry.count).value)
            fix = f"Look at an overlay. If {filling} is the background, map it to 0 and the rest to their classes."
            top = label.stats.maximum
            repair = value_map({0: top, top: 0}) if _hold_only(top, dataset) else None
            message = f"seems inverted, with the background swapped for a class: {seen}"
            yield Finding(message, label, fix=fix, case=case, repair=repair)


def _hold_only(value: float, dataset: Dataset) -> bool:
    """Among several classes, an inverted mask has lost which is which."""
    return all(entry.value in (0, value) for _, label in class_maps(dataset) for entry in label.stats.classes or ())


@dataset_check("label-class-absent", severity=Severity.WARNING)
def every_class_occurs(dataset: Dataset) -> Iterator[Finding]:
    """Every declared class occurs in some label.

    A class that never occurs cannot be learned, and its Dice is NaN in every epoch. The cause is a typo in the
    declaration or a mapping that lost it. A structure whose own mask is empty in every case gets a note.

    Fix: Remove the class from the declaration, or correct the masks.
    """
    labels = class_maps(dataset)
    cause = "label-all-empty" if _all_empty(dataset) else None
    if structures := [label for case, label in labels if has_structure_masks(case) and label.name]:
        filled = {label.name for label in structures if label.stats.maximum > 0}
        if never := [label for label in structures if label.name not in filled]:
            names = sorted({str(label.name) for label in never})
            message = f"{counted(len(names), 'structure')} empty in every case: {listed(names)}"
            fix = "Leave them out of the training target."
            yield Finding(message, *never, fix=fix, severity=Severity.INFO, explained_by=cause)
        return
    if not dataset.classes:
        raise Skip("no classes are declared")
    if 2 * len({case.id for case, _ in labels}) <= sum(not case.test for case in dataset.cases):
        raise Skip("most labels are missing or faulty", applies=True)
    every = (label for case in labelled(dataset) for label in case.labels)
    seen = {entry.value for label in every for entry in label.stats.classes or ()}
    source = dataset.classes_source or "the declaration"
    absent = [value for value in sorted(dataset.classes) if value > 0 and value not in seen | {dataset.ignore_label}]
    if absent:
        yield Finding(
            f"{listed([class_name(dataset, value) for value in absent], 20)} declared, but in none of "
            f"{counted(len(labelled(dataset)), 'label')}, which hold {values(seen & dataset.classes.keys())}",
            *(document for document in dataset.documents if document == source),
            fix=f"Remove {values(absent)} from {source} and renumber the rest, or correct the masks that lost it.",
            explained_by=cause,
        )
