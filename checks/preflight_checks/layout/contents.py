"""What a folder holds."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, Stray, dataset_check
from preflight_checks.analysis.files import BAD_FILE
from preflight_checks.analysis.phrases import counted

_CONVERSIONS = {
    "gzipped DICOM": "Unpack the files with gunzip, and scan again.",
    "archive": "Unpack the data, and scan the folder that comes out.",
}
_CAUSES_OF_NO_CASES = (
    "layout-unsupported", "manifest-unreadable", "manifest-encoding", "split-unknown-case", *BAD_FILE,
    "file-not-regular", "file-changed", "file-missing-data", "hdf5-left-open", "dicom-label-reference",
    "setting-unmatched", "layout-unused",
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

    MINC, whole-slide images, archives and the like are not opened, so a pass would say nothing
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
