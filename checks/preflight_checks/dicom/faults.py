"""From the faults that the DICOM reader records to findings."""

from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Location, Severity
from preflight_checks.analysis.files import case_ids
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.roles import or_skip


@once_per_dataset
def dicom_files(dataset: Dataset) -> list[DataFile]:
    return or_skip([file for file in dataset.files.values() if file.dicom], "no DICOM file was read")


def images(dataset: Dataset) -> list[DataFile]:
    found = [file for file in dicom_files(dataset) if file.dicom and file.dicom.kind in ("series", "picture")]
    return or_skip(found, "no DICOM image was read")


def used_images(dataset: Dataset) -> list[DataFile]:
    return [file for file in images(dataset) if file.path not in set_aside(dataset)]


def labels(dataset: Dataset) -> list[DataFile]:
    found = [file for file in dicom_files(dataset) if file.dicom and file.dicom.kind == "label"]
    return or_skip(found, "no RTSTRUCT or SEG was read")


@once_per_dataset
def set_aside(dataset: Dataset) -> set[str]:
    return {item.path for item in dataset.left_out if item.kind == "aside" and item.unit == "file"}


def findings(
    file: DataFile,
    dataset: Dataset,
    *kinds: str,
    fix: str | None = None,
    severity: Severity | None = None,
    explained_by: tuple[str, ...] = (),
) -> Iterator[Finding]:
    """A fault in a series that training does without, such as a localiser, is a note."""
    for fault in file.dicom.faults if file.dicom else ():
        if fault.kind in kinds:
            yield Finding(
                fault.detail,
                *([file.members[member] for member in fault.members if file.members] or [file.path]),
                fix=fix,
                severity=Severity.INFO if file.path in set_aside(dataset) else severity,
                case=case_ids(dataset).get(file.path),
                at=None if fault.slice is None else Location(slice=fault.slice),
                explained_by=explained_by,
            )


def having(files: list[DataFile], kind: str) -> list[DataFile]:
    return [file for file in files if file.dicom and any(fault.kind == kind for fault in file.dicom.faults)]
