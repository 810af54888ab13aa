"""The classes of whole images, from a table, a datalist or folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from preflight import Case, Dataset, Finding, Location, Severity, Skip, dataset_check
from preflight_checks.analysis.phrases import counted, listed, values
from preflight_checks.analysis.robust import grouped

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_RARE = 0.2
"""Where a larger share of the images has several rows with different classes, that is the design."""


def _classified(dataset: Dataset) -> list[Case]:
    if cases := [case for case in dataset.cases if case.category]:
        return cases
    if dataset.annotations:
        found = listed(
            [f"{name} annotations in {counted(len(own), 'file')}" for name, own in dataset.annotations.items()]
        )
        raise Skip(found, unchecked="labels")
    if (
        dataset.label_kind == "classification"
        and dataset.cases
        and not any(case.class_labels for case in dataset.cases)
    ):
        raise Skip("no class column was found; --class-column names one", unchecked="classes")
    raise Skip("no table or folder gives the images a class")


def _finding(message: str, cases: Sequence[Case], fix: str | None = None, *, sure: bool = True) -> Finding:
    """About the rows or folders of these cases."""
    categories = [case.category for case in cases if case.category]
    lines = [str(category.line) for category in categories if category.line]
    where = f" (line{'s' * (len(lines) > 1)} {listed(lines, 4)})" if lines else ""
    return Finding(
        f"{message}: {listed([case.id for case in cases], 4)}{where}",
        *dict.fromkeys(category.source for category in categories),
        fix=fix,
        severity=None if sure and any(category.certain for category in categories) else Severity.WARNING,
        case=cases[0] if len(cases) == 1 else None,
        at=Location(line=categories[0].line) if lines else None,
    )


@dataset_check("class-missing")
def every_image_has_its_class(dataset: Dataset) -> Iterator[Finding]:
    """In a classification dataset, every training image has a class, and only one row that gives it.

    pandas reads an empty cell or NA as NaN, and turns the whole column into floats; the loss is then NaN, or the
    loader stops. Test images need no class. Where preflight chose the table or the column, this is a warning. Boxes in
    Pascal VOC, COCO or YOLO files are recognised and not checked, and the verdict line says so.

    Fix: Write the class, or remove the row. If preflight took the wrong column, name yours with --class-column.
    """
    cases = _classified(dataset)
    held_out = {id for split in dataset.splits if split.role == "test" for id in split.cases}
    training = [case for case in dataset.cases if not case.test and case.id not in held_out]
    without = [case for case in training if case.category and case.category.missing]
    for what, own in grouped(without, lambda case: case.category and case.category.missing).items():
        yield _finding(f"{what} stands for the class of {counted(len(own), 'case')}", own)
    split = [case for case in cases if case.category and case.category.disagreeing]
    for case in split if len(split) <= max(1, _RARE * len(cases)) else ():
        if case.category and not case.category.missing:
            rows = f"lines {listed([str(line) for line in case.category.disagreeing])}"
            message = f"{rows} give one image the conflicting classes {listed(case.category.names)}"
            yield _finding(message, [case], "Keep the row whose class is right.", sure=False)
    if unnamed := [case for case in training if not case.category and case.files]:
        yield Finding(
            f"{len(unnamed):,} of {counted(len(dataset.cases), 'case')} without a class, as no row or class folder "
            f"names them: {listed([case.id for case in unnamed], 4)}",
            *(case.files[0] for case in unnamed),
            fix="Give them a class, or leave them out with --exclude if training does.",
            severity=Severity.WARNING,
            explained_by="split-stale",
        )


@dataset_check("class-undeclared")
def classes_are_declared(dataset: Dataset) -> Iterator[Finding]:
    """In a classification dataset, the classes are those of --classes, and each has one spelling.

    A class number that the network has no output for stops training with a device-side assert. Classes in words are
    compared with the declared names, or else with their count. "Benign" beside "benign" becomes a class of its own.

    Fix: Correct the class, or --classes.
    """
    cases = defaultdict(list)
    for case in _classified(dataset):
        for name in case.category.names if case.category else ():
            cases[name].append(case)
    usual: dict[str, str] = {}
    for name in sorted(cases, key=lambda name: -len(cases[name])):
        if (meant := usual.setdefault(_loosely(name), name)) != name:
            message = f'the class "{name}" is another spelling of "{meant}", and would be a class of its own'
            yield _finding(message, cases[name], f'Write "{meant}".', sure=False)
    if dataset.classes and dataset.label_kind == "classification":
        yield from _against(
            dataset.classes, {name: cases[name] for name in usual.values()}, dataset.layout == "class-folders"
        )


def _against(declared: dict[int, str], cases: dict[str, list[Case]], are_folders: bool) -> Iterator[Finding]:
    """A loader numbers class folders itself, so their names need not be the declared values."""
    given = {_loosely(name): name for value, name in declared.items() if name not in (f"class {value}", "background")}
    numbered = Counter(bool(_NUMBER.fullmatch(name)) for name, own in cases.items() for _ in own)
    if numbered[True] > numbered[False] and not are_folders:
        odd = [n for n in cases if not (_NUMBER.fullmatch(n) and float(n) in declared) and _loosely(n) not in given]
        expected = values(declared)
    elif given and numbered[False]:
        odd, expected = [name for name in cases if _loosely(name) not in given], listed(list(given.values()))
    else:
        odd, expected = list(cases)[len(declared) :], f"{len(declared)} classes, and there are {len(cases):,}"
    if odd:
        from_one = set(cases) == {str(value + 1) for value in declared}
        fix = "The classes count from 1. Subtract 1, in the table or in the loader." if from_one else None
        own = list({case.id: case for name in odd for case in cases[name]}.values())
        message = (
            f"the class {listed(odd)} is not declared; expected {expected}. It is that of {counted(len(own), 'case')}"
        )
        yield _finding(message, own, fix)
    elif cases and len(cases) < len(given or declared):
        message = f"{len(given or declared):,} classes are declared, and the images have only {listed(sorted(cases))}"
        yield Finding(message, fix="Add images of the other classes, or correct --classes.", severity=Severity.WARNING)


def _loosely(name: str) -> str:
    return name if _NUMBER.fullmatch(name) else re.sub(r"(?<=\w)[-_ ]+(?=[^\W\d])", "", name.casefold())
