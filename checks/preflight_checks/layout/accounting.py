"""All of the data is in a case, and all that the user said about it was used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from preflight import Dataset, Finding, LeftOut, Location, Severity, dataset_check, shell
from preflight_checks.analysis.files import case_ids
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.layout.contents import strays_of

_MOST_OF_IT = 0.5
_LITTLE = 0.1


@dataset_check("layout-unused", severity=Severity.INFO)
def everything_is_used(dataset: Dataset, *, real_share: float = 0.25) -> Iterator[Finding]:
    """Every data file, table row and array key belongs to a case.

    What is in no case is compared with nothing, so a pass says little about it. Previews, predictions and the like get
    a note. The rest is a warning where it lies in an image or label folder, or makes up `real_share` of the files or
    rows, or most of the bytes or keys. It is an error where you or a manifest named it, and where a folder of training
    data is a link without a target. A dataset in a subfolder is only checked against its own manifest when that folder
    is scanned.

    Fix: If training uses the files, describe them with --images and --labels, or add them to the manifest. If not, use
    --exclude.
    """
    much = _units_with_much_left(dataset, real_share)
    groups: dict[tuple[str, str, Severity], list[LeftOut]] = defaultdict(list)
    for item in dataset.left_out:
        if item.kind != "reported":
            doubtful = item.kind == "unexplained" and (item.among_cases or item.unit in much)
            severity = Severity.ERROR if item.kind == "named" else Severity.WARNING if doubtful else Severity.INFO
            groups[item.unit, item.reason, severity].append(item)
    for (_, _, severity), items in groups.items():
        yield _left_out(items, severity)
    if unlisted := strays_of(dataset, "unlisted"):
        among_cases = {item.path for item in dataset.left_out if item.among_cases}
        matters = any(stray.matters or stray.path in among_cases for stray in unlisted)
        yield Finding(
            f"{counted(len(unlisted), 'file')} beside the listed ones, but not in {dataset.documents[0]}",
            *(stray.path for stray in unlisted),
            fix=f"Add them to {dataset.documents[0]} if they are meant for training.",
            severity=Severity.WARNING if matters or len(unlisted) >= real_share * len(dataset.files) else None,
        )
    for stray in strays_of(dataset, "nested"):
        folder = shell.quote(str(PurePath(dataset.root, stray.path).parent))
        message = "belongs to a dataset further down, and was not compared with its files"
        yield Finding(message, stray.path, fix=f"Run: preflight scan {folder}", severity=Severity.WARNING)


def _units_with_much_left(dataset: Dataset, real_share: float) -> set[str]:
    items = [item for item in dataset.left_out if item.kind == "unexplained"]
    if not items or not dataset.cases:
        return set()
    left, files = Counter(item.unit for item in items), dataset.files
    in_cases = case_ids(dataset).keys() & files.keys()
    lost_bytes = sum(files[item.path].size for item in items if item.unit == "file" and item.path in files)
    all_bytes = lost_bytes + sum(files[path].size for path in in_cases)
    if lost_bytes < _LITTLE * all_bytes:  # small files in another format than the cases' are results of some kind
        formats = {files[path].format for path in in_cases}
        left["file"] -= sum(i.unit == "file" and i.path in files and files[i.path].format not in formats for i in items)
    much = {
        "file": left["file"] >= real_share * (left["file"] + len(in_cases)) or lost_bytes > _MOST_OF_IT * all_bytes,
        "row": left["row"] >= real_share * (left["row"] + len(dataset.cases)),
        "key": left["key"] > _MOST_OF_IT * sum(len(files[path].volumes) for path in in_cases),
    }
    return {unit for unit, is_much in much.items() if is_much}


def _left_out(items: Sequence[LeftOut], severity: Severity) -> Finding:
    first = items[0]
    inside = list(dict.fromkeys(item.key or f"line {item.line}" for item in items if item.unit != "file"))
    which = f" ({listed(inside, 4)})" if inside else ""
    return Finding(
        f"{counted(len(items), first.unit)} in no case{which}: {first.reason}",
        *(item.path for item in items),
        fix=first.fix,
        severity=severity,
        at=Location(key=first.key, line=first.line) if inside and len(items) == 1 else None,
        explained_by=None if first.kind == "named" else "manifest-unreadable",
    )


@dataset_check("setting-unmatched")
def settings_match(dataset: Dataset) -> Iterator[Finding]:
    """Every pattern, key and column that a flag or the config names matches something.

    A setting that matches nothing turns off the check that it was meant for: with a wrong --patient, no patient is on
    both sides of a split. One that misses only some cases is a warning, and a pattern that excludes nothing a note.

    Fix: Correct the setting, or leave it out.
    """
    for item in dataset.unmatched:
        message = f"{item.flag} {shell.quote(item.value)} {item.detail}"
        severity = Severity.INFO if item.harmless else Severity.WARNING if item.partly else None
        yield Finding(message, fix=item.fix, severity=severity)
