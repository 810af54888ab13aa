"""What a writer that stopped leaves in an HDF5 file."""

import shlex
from collections import Counter
from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, Skip, file_check
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.files.problems import finding, problems_of, with_problems

_FEWEST_SPARSE_ON_PURPOSE = 3


def _hdf5_with_problems(dataset: Dataset) -> list[DataFile]:
    if not any(file.format == "hdf5" for file in dataset.files.values()):
        raise Skip("no HDF5 files")
    return with_problems(dataset)


@once_per_dataset
def _severities(dataset: Dataset) -> dict[tuple[str, str | None], Severity]:
    """For the arrays in which unwritten storage would be more or less than a warning."""
    sparse = Counter(problem.key for file in with_problems(dataset) for problem in problems_of(file, "unwritten"))
    stored = Counter(volume.key for file in dataset.files.values() for volume in file.volumes)
    usual = {key for key, count in sparse.items() if count >= _FEWEST_SPARSE_ON_PURPOSE and count > stored[key] / 2}
    rare = {key for key, count in sparse.items() if count < stored[key] / 2}
    labels = (label for case in dataset.cases for label in (*case.labels, *case.helpers) if label.key in usual)
    images = (image for case in dataset.cases if case.labels for image in case.images if image.key in rare)
    errors = {(image.path, image.key): Severity.ERROR for image in images if dataset.certain}
    return errors | {(label.path, label.key): Severity.INFO for label in labels}


@file_check("hdf5-left-open", among=_hdf5_with_problems)
def left_open(file: DataFile) -> Iterator[Finding]:
    """No HDF5 file is marked as open for writing.

    A writer sets the consistency flag and clears it when it closes the file. After a crash the flag stays, and h5py
    refuses the file whether or not locking is on.

    Fix: Let the writer finish. If none is alive, back the file up and run `h5clear -s` on it.
    """
    for problem in problems_of(file, "left-open"):
        command = f"h5clear -s {shlex.quote('./' + file.path)}"
        fix = f"Let its writer finish. If that has crashed, write the file again, or back it up and run: {command}"
        yield finding(problem, fix)


@file_check("hdf5-unwritten", severity=Severity.WARNING, among=_hdf5_with_problems)
def unwritten(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every part of every HDF5 dataset was written.

    HDF5 reads storage that was never written as the fill value, so a conversion that stopped half way gives no error.
    It is an error in an image that a case trains on while most others are whole, and a note in labels that are mostly
    stored that way.

    Fix: Write the file again, unless it is sparse on purpose: its writer probably stopped early.
    """
    for problem in problems_of(file, "unwritten"):
        yield finding(problem, severity=_severities(dataset).get((file.path, problem.key)))
