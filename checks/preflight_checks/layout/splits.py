"""Splits name the cases that exist, all of them, and leave every class on both sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Gap, Location, Severity, Skip, Split, dataset_check, repairs
from preflight_checks.analysis.labels import is_usable
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.robust import grouped
from preflight_checks.analysis.roles import or_skip
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.layout.leaks import folds_of

_NNUNET_FOLDS = 5
_MOST_ROWS_NAMED = 20
_FEW_UNKNOWN = 0.1
"""As a share of the cases."""
_NO_SPLITS = "no splits are declared"
_FOR_A_WHOLE_LIST = "Restore the missing files, or check that the list is for this dataset."


@dataset_check("split-unknown-case")
def entries_exist(dataset: Dataset) -> Iterator[Finding]:
    """Every entry of a split, and every row of a table of classes or patients, names a case that exists.

    The loader stops with a missing file when it draws the entry. nnU-Net wants bare ids, without _0000 or an ending.
    A union such as all.list may not be in use, and nor may a list that is mostly unknown, unless it is the only one for
    training or validation: that is a warning.

    Fix: Restore the case, or correct or remove the entry.
    """
    known = {split.source for split in dataset.splits if split.cases}
    unknown = sorted((gap for gap in dataset.gaps if gap.kind == "entry"), key=lambda gap: not gap.certain)
    or_skip(dataset.splits or unknown, _NO_SPLITS)
    by_list = grouped(grouped(unknown, lambda gap: gap.expected).values(), lambda gaps: gaps[0].beside)
    for source, entries in by_list.items():
        wholly = source not in known or (len(entries) > 1 and all(gaps[0].nearest for gaps in entries))
        wholly = wholly or (len(entries) > _MOST_ROWS_NAMED and entries[0][0].line is not None)
        for gaps in entries[:1] if wholly else entries:
            gap, more = gaps[0], f", nor do {len(entries) - 1:,} more entries" if wholly and len(entries) > 1 else ""
            fix = _FOR_A_WHOLE_LIST if more else None
            where = f" in line {gap.line}" if gap.line else ""
            if gap.nearest in dataset.files:
                fix = f"Correct its path; the file is {gap.nearest}."
            elif gap.nearest:
                fix = f"Write the bare id, {gap.nearest}."
            yield Finding(
                f"the entry {gap.expected}{where} is unknown: it names no case that exists{more}",
                *(gap.beside for gap in gaps),
                fix=fix,
                severity=None if gap.certain else Severity.WARNING,
                case=gap.case,
                at=Location(line=gap.line) if gap.line else None,
                repair=_corrections([gap for own in entries for gap in own] if wholly else gaps, len(entries), dataset),
            )


def _corrections(gaps: list[Gap], unknown: int, dataset: Dataset) -> list[repairs.Repair]:
    """Many unknown entries point to a download that is not complete, and removing them would hide that."""
    is_few = unknown <= max(1, _FEW_UNKNOWN * len(dataset.cases))
    if not all(gap.nearest for gap in gaps) and unknown > len(dataset.cases):
        return []
    return [
        repairs.ReplaceEntry(
            gap.expected, gap.nearest, level="safe" if gap.nearest or (is_few and gap.certain) else "judged"
        ).of(gap.beside)
        for gap in gaps
    ]


@dataset_check("split-stale", severity=Severity.WARNING)
def every_case_is_used(dataset: Dataset) -> Iterator[Finding]:
    """Every training case is in a split, and none is listed twice.

    nnU-Net keeps using a splits file once it exists, so cases that were added later are never trained on. A slice
    counts as listed where its scan is, and the other way round.

    Fix: Write the splits again with the new cases. For nnU-Net, deleting splits_final.json makes it do so.
    """
    for split in or_skip(dataset.splits, _NO_SPLITS):
        if split.repeated and split.role != "other":
            message = f"{split.name} lists {listed(split.repeated, 3)} more than once"
            fix = "Remove the repeats, unless they are meant to weight the cases."
            yield Finding(
                message, split.source, fix=fix, repair=repairs.Unlist(split.repeated, split.name, repeats=True)
            )
    documents = set(dataset.documents)
    sources = [split.source for split in dataset.splits if split.role == "train" and split.source in documents]
    if not sources or len({split.role for split in dataset.splits} - {"other"}) < 2:
        return
    named = {id for split in dataset.splits if split.role != "other" for id in split.cases}
    named.update([case.scan for case in dataset.cases if case.id in named and case.scan])
    unlisted = [case for case in dataset.cases if case.id not in named and case.scan not in named and not case.test]
    # An image without a label is no training case, but a case with a damaged file is one.
    damaged = {path for path, file in dataset.files.items() if file.problems and not file.readable}
    unused = [case.id for case in unlisted if case.complete or not damaged.isdisjoint(case.files)]
    if unused:
        yield Finding(
            f"{len(unused):,} of {counted(len(dataset.cases), 'case')} in no split, so unused: {listed(unused, 5)}",
            *sources,
            fix="The splits look stale. Write them again with these cases, unless they are left out on purpose.",
        )


@dataset_check("split-folds")
def usable_folds(dataset: Dataset) -> Iterator[Finding]:
    """No split is empty, and nnU-Net has five different folds or enough cases to make them.

    nnU-Net cannot make its five folds from fewer than five cases. For a fold that its splits file lacks it draws a
    random 80:20 split, with one line in the log. One fold, one split in every fold, or a full cross-validation with
    fewer folds, is only a note.

    Fix: Write a splits_final.json with the folds that you will train, or train the fold "all".
    """
    makes_folds = trainer_of(dataset).makes_folds
    ids = {case.scan if dataset.preprocessed else case.id for case in dataset.cases if not case.test}
    if not dataset.splits and not (makes_folds and ids):
        raise Skip(_NO_SPLITS)
    if not dataset.splits and len(ids) < _NNUNET_FOLDS:
        message = f"{counted(len(ids), 'training case')}; nnU-Net's own split needs at least {_NNUNET_FOLDS}"
        yield Finding(message, fix='Write a splits_final.json, or train the fold "all".', severity=Severity.WARNING)
    with_gaps = {gap.beside for gap in dataset.gaps}
    for split in dataset.splits:
        if not split.cases and split.role in ("train", "val"):
            yield Finding(
                f"{split.name} is empty; at least 1 case that exists is expected",
                split.source,
                fix="List its cases.",
                severity=None if makes_folds else Severity.WARNING,
                explained_by=("split-unknown-case", "pair-image-missing") if split.source in with_gaps else None,
            )
    folds = folds_of(dataset)
    if makes_folds:
        yield from _repeated_folds(folds)
    # The lists of training and test cases in a dataset.json are no fold.
    if makes_folds and len(folds) < _NNUNET_FOLDS and any(split.role == "val" for split in dataset.splits):
        validated = {id for split in dataset.splits if split.role == "val" for id in split.cases}
        is_whole = len(folds) == 1 or all(validated.issuperset(split.cases) for split in dataset.splits)
        yield Finding(
            f"{counted(len(folds), 'fold')} of the usual {_NNUNET_FOLDS}; for any other, nnU-Net draws a random split",
            dataset.splits[0].source,
            fix=f"Train no fold above {len(folds) - 1}, or add the others.",
            severity=Severity.INFO if is_whole else Severity.WARNING,
        )


def _repeated_folds(folds: dict[str, list[Split]]) -> Iterator[Finding]:
    alike = grouped(folds, lambda name: frozenset((split.role, frozenset(split.cases)) for split in folds[name]))
    for names in alike.values():
        if len(names) > 1:
            yield Finding(
                f"the folds {listed(names)} hold the same cases, so training them is no cross-validation",
                folds[names[0]][0].source,
                fix="Give each fold validation cases of its own, unless one split is repeated on purpose.",
                severity=Severity.INFO if len(names) == len(folds) else Severity.WARNING,
            )


@dataset_check("split-class-absent", severity=Severity.WARNING)
def classes_on_both_sides(dataset: Dataset) -> Iterator[Finding]:
    """Every class that occurs in the dataset occurs in the training and in the validation cases of each fold.

    A class that training lacks is never learnt. One that validation lacks has a Dice of NaN in every epoch. With a
    folder for each class, torchvision numbers the folders of each split anew, so the later classes shift by one.

    Fix: Stratify the split, so that each side has cases with the rare classes.
    """
    held = {case.id: _classes_in(case) for case in dataset.cases if case.labels and not case.test}
    if dataset.label_kind == "classification":
        held = {case.id: set(case.category.names) for case in dataset.cases if case.category and not case.test}
        # As many values as cases are a measure to predict, and no classes.
        held = held if 2 * len(set().union(*held.values())) <= len(held) else {}
    if dataset.label_kind not in ("classes", "classification") or not held or not folds_of(dataset):
        raise Skip("no splits of labelled cases are declared")
    # The grey levels of a blurred mask are no classes.
    blurred = {case.id for case in dataset.cases if not all(is_usable(label, case, dataset) for label in case.labels)}
    counts = Counter(value for id, found in held.items() if id not in blurred for value in found)
    declared = (dataset.label_kind == "classes" and dataset.classes) or {}
    # An undeclared value in a single case is likelier a stray than a class.
    classes = {v for v, count in counts.items() if (v in declared if declared else count > 1)} - {dataset.ignore_label}
    absences: dict[tuple[int | str, ...], list[tuple[str, str]]] = defaultdict(list)
    judged = False
    for splits in folds_of(dataset).values():
        for role in ("train", "val"):
            own = [split for split in splits if split.role == role]
            found = [held.get(id) for split in own for id in split.cases]
            if found and None not in found:
                judged = True
                if absent := classes.difference(*filter(None, found)):
                    absences[tuple(sorted(absent, key=str))].append((own[0].name, own[0].source))
    if not judged:
        raise Skip("no training or validation split has a label for each of its cases")
    for lacking, places in absences.items():
        names = [f"{declared.get(value, value) if isinstance(value, int) else value}" for value in lacking]
        yield Finding(
            f"the class {listed(names)} is absent from {listed([name for name, _ in places])}, "
            f"though it occurs in {counted(counts[lacking[0]], 'case')}",
            *(source for _, source in places),
        )


def _classes_in(case: Case) -> set[int | str]:
    if len(case.labels) > 1:
        return {label.name for label in case.labels if label.name and label.stats.maximum}
    return {int(found.value) for found in case.labels[0].stats.classes or () if found.value and found.value % 1 == 0}
