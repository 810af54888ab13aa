"""The labels of a stack are classes, and each split has them all."""

from collections import Counter
from collections.abc import Collection, Iterator

from preflight import Case, Dataset, Finding, Severity, Volume, dataset_check
from preflight_checks.analysis.numeric import Samples, np
from preflight_checks.analysis.phrases import counted, values
from preflight_checks.analysis.robust import grouped
from preflight_checks.analysis.roles import or_skip
from preflight_checks.analysis.stacks import (
    either_end,
    first_row,
    named_rows,
    row_ranges,
    stacked_masks,
    with_stacks,
)

_RARE = 0.1
"""The share of the rows up to which a value may be a stray."""
_MOST_SKIPPED = 1
"""BraTS skips one value."""
_MOST_CLASSES = 1000
_MOST_STRAYS = 3
_EXPECTED_ROWS = 3
"""A split that would have fewer rows of a class may lack it by chance."""


def _classified(dataset: Dataset) -> list[Case]:
    return [case for case in with_stacks(dataset) if case.class_labels and case.class_labels.rows]


def _is_one_number(labels: Volume) -> bool:
    return labels.stats.voxels == labels.shape[0]


@dataset_check("stack-label", per_scan=True)
def labels_are_classes(dataset: Dataset) -> Iterator[Finding]:
    """The label of each row of a stack is a class.

    A class label that is NaN or outside --classes stops the loss, in whichever epoch draws that row. Where no classes
    are declared, a rare value that is negative or lies far above the others is a warning, in masks too. Fractions are
    then taken for the targets of a regression. Rows are counted from 0.

    Fix: Correct those rows, or drop them from the images and the labels alike.
    """
    arrays = [(case, case.class_labels) for case in _classified(dataset) if case.class_labels]
    for case, labels in arrays:
        yield from _not_classes(case, labels, dataset)
    if not dataset.classes and dataset.label_kind in ("classes", "classification"):
        arrays += [(case, label) for case in with_stacks(dataset) for label in stacked_masks(case)]
        yield from _strays([(case, labels) for case, labels in arrays if labels.stats.whole], dataset)
    or_skip(arrays, "no stack has class labels, or masks with undeclared classes")


def _not_classes(case: Case, labels: Volume, dataset: Dataset) -> Iterator[Finding]:
    ranges = row_ranges(labels)
    if (missing := either_end(~np.isfinite(ranges))).any():
        message = f"NaN or Inf in {named_rows(missing)}; expected a class for each sample"
        yield Finding(message, labels, at=first_row(missing), case=case)
    if not dataset.classes:
        return
    declared, source = sorted(dataset.classes), dataset.classes_source or "the dataset"
    expected = f"{source} declares {values(declared)}"
    odd = ~np.isin(ranges, declared) & np.isfinite(ranges)
    if labels.stats.voxels == labels.shape[0] * len(declared):  # a column for each class
        odd, expected = ((ranges < 0) | (ranges > 1)) & np.isfinite(ranges), "expected 0 to 1 for each class"
    elif not _is_one_number(labels) and len(declared) > 2 and labels.stats.maximum == 1:
        message = f"has {counted(labels.shape[-1], 'column')}, one for each class; {expected}"
        yield Finding(message, labels, fix="Declare as many classes as there are columns.", case=case)
    if (rows := either_end(odd)).any():
        found = np.unique(ranges[odd]).tolist()
        fix = f"Correct or drop those rows, or declare the class in {source}."
        if found == [declared[-1] + 1] and labels.stats.minimum == declared[0] + 1:
            fix = "The labels seem to count from 1. Subtract 1 from each."
        message = f"holds {values(found)} in {named_rows(rows)}; {expected}"
        yield Finding(message, labels, fix=fix, at=first_row(rows), case=case)


def _strays(arrays: list[tuple[Case, Volume]], dataset: Dataset) -> Iterator[Finding]:
    held = [_extremes(labels) for _, labels in arrays]
    if not held:
        return
    found, counts = np.unique(np.concatenate(held), return_counts=True)
    if len(found) > _MOST_CLASSES:
        return
    rare = set(found[counts <= _RARE * sum(labels.shape[0] for _, labels in arrays)].tolist())
    present = {entry.value for _, labels in arrays for entry in labels.stats.classes or ()} | set(found.tolist())
    present.discard(dataset.ignore_label)
    strays = sorted((present & rare).difference(run)) if (run := _run_of_classes(present)) else []
    for case, labels in arrays if strays else ():
        odd = np.isin(row_ranges(labels), strays)
        if (rows := either_end(odd)).any():
            yield Finding(
                f"holds {values(np.unique(row_ranges(labels)[odd]).tolist())} in {named_rows(rows)}; "
                f"the other rows hold {values(present.difference(strays))}",
                labels,
                fix="Correct or drop those rows. If the value is a class, declare the classes with --classes.",
                severity=Severity.WARNING,
                at=first_row(rows),
                case=case,
                explained_by="label-stray",
            )


def _extremes(labels: Volume) -> Samples:
    """Each row's highest value, and its lowest where that is another."""
    low, high = row_ranges(labels).T
    both = np.concatenate([high, low[low != high]])
    finite: Samples = both[np.isfinite(both)]
    return finite


def _run_of_classes(present: Collection[float]) -> list[float]:
    """The values that count up from 0 or 1. Ages and other measurements have no such run."""
    run = [0.0]
    for value in sorted(present):
        if 0 < value <= run[-1] + 1 + _MOST_SKIPPED:
            run.append(value)
    return run if len(run) > 1 and len(set(present).difference(run)) <= _MOST_STRAYS else []


def _class_counts(labels: Volume) -> Counter[float]:
    found, counts = np.unique(_extremes(labels), return_counts=True)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))


@dataset_check("stack-class-absent", severity=Severity.WARNING)
def every_class_in_every_split(dataset: Dataset) -> Iterator[Finding]:
    """Each class of a stack's samples is in each split, and each declared class is in some row.

    A class that training lacks is never learnt, and one that validation lacks is never scored. Cutting a stack that is
    sorted by class into splits does this. A small split may lack a rare class by chance, which is a note.

    Fix: Split again with stratification, for instance with scikit-learn's train_test_split(..., stratify=labels).
    """
    labelled = {c.id: c.class_labels for c in _classified(dataset) if c.class_labels and c.class_labels.stats.whole}
    counts = {id: _class_counts(labels) for id, labels in labelled.items() if _is_one_number(labels)}
    or_skip(counts, "no stack has one class for each sample")
    if unused := set(dataset.classes or ()).difference(*counts.values()):
        yield Finding(
            f"no row has the class {values(unused)}, which {dataset.classes_source or 'the dataset'} declares",
            *labelled.values(),
            fix="Add its samples, or declare only the classes that there are.",
            explained_by="stack-label",
        )
    splits = [split for split in dataset.splits if split.role != "other" and counts.keys() & set(split.cases)]
    for fold in grouped(splits, lambda split: split.fold).values():
        held = [sum((counts[id] for id in split.cases if id in counts), Counter[float]()) for split in fold]
        total = sum(held, Counter[float]())
        classes = dataset.classes or _run_of_classes(total)
        for split, own in zip(fold, held, strict=True):
            if absent := [value for value in classes if total[value] and not own[value]]:
                expected = max(total[value] for value in absent) * own.total() / total.total()
                yield Finding(
                    f"none of the {counted(own.total(), 'row')} of {split.name} has the class {values(absent)}, "
                    f"which {counted(sum(total[value] for value in absent), 'row')} of other splits have",
                    *(labelled[id] for id in split.cases if id in counts),
                    severity=None if split.role == "train" or expected >= _EXPECTED_ROWS else Severity.INFO,
                )
