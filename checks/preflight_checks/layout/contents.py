"""What a folder holds."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from preflight import Dataset, Finding, Severity, Skip, Stray, dataset_check
from preflight_checks.analysis.phrases import counted

_CONVERSIONS = {
    "DICOM": "Convert each series to NIfTI, for instance with dcm2niix, and scan the result.",
    "archive": "Unpack the data, and scan the folder that comes out.",
}
_CAUSES_OF_NO_CASES = (
    "layout-unsupported", "manifest-unreadable", "manifest-encoding", "split-unknown-case", "file-link", "file-pointer",
    "file-not-regular", "file-unreadable", "file-changed", "file-reader-failed", "file-wrong-content",
    "file-unsupported", "file-too-large", "file-truncated", "file-corrupt", "file-empty", "file-missing-data",
    "hdf5-left-open",
)  # fmt: skip


def strays_of(dataset: Dataset, kind: str) -> list[Stray]:
    return [stray for stray in dataset.strays if stray.kind == kind]


@dataset_check("layout-empty")
def something_to_scan(dataset: Dataset) -> Iterator[Finding]:
    """There is data to scan.

    An empty folder is what a mount that did not come up, a wrong path or a download that never ran looks like.

    Fix: Check that the path is right, that the data is mounted there, and that no exclude pattern hides it.
    """
    if dataset.preprocessed and dataset.preprocessed.configurations:
        raise Skip("the checks on nnU-Net's preprocessed folder judge what it holds")
    if dataset.cases:
        return
    others = len(dataset.unread) + len(dataset.files) + len(dataset.documents)
    found = f"no cases and no image data among {counted(others, 'file')}" if others else "the folder is empty"
    fix = None
    if dataset.layout == "file":
        found = "the file holds no image data, and is no manifest that lists images"
        fix = "Scan the dataset's folder. A list of cases goes to --splits."
    yield Finding(f"nothing to scan: {found}", fix=fix, explained_by=_CAUSES_OF_NO_CASES)


@dataset_check("layout-unsupported")
def supported_formats(dataset: Dataset) -> Iterator[Finding]:
    """The data is in formats that preflight reads.

    DICOM, MINC, MATLAB files, whole-slide images, archives and the like are not opened, so a pass would say nothing
    about them. Beside a dataset with pairs they count as its sources, and are only counted.

    Fix: Convert them to NIfTI, NRRD, HDF5, .npz, PNG or TIFF, or exclude them.
    """
    for name, paths in dataset.foreign.items():
        yield Finding(
            f"{counted(len(paths), f'{name} file')} not checked: the format is unsupported",
            *paths,
            fix=_CONVERSIONS.get(name),
            severity=None if len(paths) >= len(dataset.cases) or dataset.declaration else Severity.WARNING,
        )


@dataset_check("layout-unused", severity=Severity.INFO)
def files_are_used(dataset: Dataset) -> Iterator[Finding]:
    """Every data file belongs to a case.

    A file that a manifest leaves out is never trained on, which is a warning where it lies in a Decathlon's training
    folder. A dataset in a subfolder is only checked against its own manifest when that folder is scanned.

    Fix: If training uses the files, describe them with --images and --labels, or add them to the manifest.
    """
    if unlisted := strays_of(dataset, "unlisted"):
        yield Finding(
            f"{counted(len(unlisted), 'file')} beside the listed ones, but not in {dataset.documents[0]}",
            *(stray.path for stray in unlisted),
            fix=f"Add them to {dataset.documents[0]} if they are meant for training.",
            severity=Severity.WARNING if any(stray.matters for stray in unlisted) else None,
        )
    if unplaced := strays_of(dataset, "unplaced"):
        message = f"{counted(len(unplaced), 'file')} in no case: read, but compared with nothing"
        yield Finding(message, *(stray.path for stray in unplaced))
    for stray in strays_of(dataset, "nested"):
        folder = shlex.quote(str(PurePath(dataset.root, stray.path).parent))
        message = "belongs to a dataset further down, and was not compared with its files"
        yield Finding(message, stray.path, fix=f"Run: preflight scan {folder}", severity=Severity.WARNING)
