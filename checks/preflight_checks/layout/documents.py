"""The text of manifests, lists and sidecars."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Location, Severity, Skip, dataset_check, repairs

_OF_THE_TEXT = ("encoding", "untidy")


def _report(dataset: Dataset, *kinds: str, unless_binding: Severity = Severity.WARNING) -> Iterator[Finding]:
    if not dataset.documents:
        raise Skip("there is no manifest or list")
    useless = {(item.value, item.detail) for item in dataset.unmatched}
    for flaw in dataset.flaws:
        if flaw.kind in kinds:
            severity, at = None if flaw.binding else unless_binding, Location(line=flaw.line) if flaw.line else None
            repair = repairs.Reencode(flaw.kind == "untidy", level="safe") if flaw.kind in _OF_THE_TEXT else None
            cause = "setting-unmatched" if (flaw.path, flaw.detail) in useless else None
            yield Finding(
                flaw.detail, flaw.path, fix=flaw.remedy, severity=severity, at=at, repair=repair, explained_by=cause
            )


@dataset_check("manifest-unreadable")
def readable(dataset: Dataset) -> Iterator[Finding]:
    """Every manifest, list and sidecar exists, can be parsed, and has the form that its trainer expects.

    JSON allows no comments, single quotes or trailing commas. A table has no open quote, and each row has its paths,
    written for this machine. preflight reads up to 64 MB (1 MB of YAML) and 64 levels of nesting.
    For a document that the trainer may not read at all, this is a warning.

    Fix: Correct the document at the line and column that the finding gives.
    """
    return _report(dataset, "absent", "unreadable", "syntax", "structure")


@dataset_check("manifest-encoding")
def plain_text(dataset: Dataset) -> Iterator[Finding]:
    """Manifests are UTF-8 without a byte order mark, and lists have no blank lines or stray spaces.

    Python's json module refuses a BOM, which Notepad and PowerShell like to write, so nnU-Net and MONAI stop on it. In
    a list file it is a note: preflight reads past it, and whether your loader does depends on the loader.

    Fix: Save the file as UTF-8 without a BOM, with one name a line.
    """
    return _report(dataset, *_OF_THE_TEXT, unless_binding=Severity.INFO)


@dataset_check("manifest-repeated-key")
def no_repeated_keys(dataset: Dataset) -> Iterator[Finding]:
    """No JSON or YAML object has the same key twice.

    The parser keeps the last one silently, so a class or a case goes missing from what you think you declared.

    Fix: Rename or remove one of the two.
    """
    return _report(dataset, "repeated-key")
