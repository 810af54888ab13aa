"""Files whose bytes are not all there, or not the ones that were written."""

from collections import Counter
from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, Skip, file_check, repairs, shell
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.roles import library
from preflight_checks.files.problems import finding, member_finding, problems_of, with_problems

_FEWEST_SPARSE_ON_PURPOSE = 3


@file_check("file-truncated", among=with_problems)
def truncated(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every file is as long as its header says.

    An interrupted copy or a full disk leaves half a file. SimpleITK reads the missing part of a NIfTI file as zeros
    without an error, and nnU-Net's verifier accepts it. Other readers crash when the case is first sampled.

    Fix: Copy the file again from its source, or make it again.
    """
    silent = file.format == "nifti" and library(dataset) in (None, "SimpleITK")
    for problem in problems_of(file, "truncated"):
        as_zeros = silent and problem.variant == "in-voxels"
        yield finding(problem, more="; SimpleITK would read the rest as zeros" if as_zeros else "")


@file_check("file-corrupt", among=with_problems)
def corrupt(file: DataFile) -> Iterator[Finding]:
    """Every file decodes to its end and matches the checksums that it carries.

    A changed byte in a compressed stream garbles all that follows it, and both NIfTI libraries can return that
    garbage silently. A bad HDF5 chunk only shows when a patch is cut from it, which may be epochs into training.

    Fix: Copy the file again from its source, or make it again. Check the disk if more files follow.
    """
    return (member_finding(file, problem) for problem in problems_of(file, "corrupt"))


@file_check("file-empty", among=with_problems)
def empty(file: DataFile) -> Iterator[Finding]:
    """No data file has a length of 0 bytes.

    A writer that failed, a full disk or an exceeded quota leaves the name without the content.

    Fix: Copy the file again from its source. Check that the disk or the quota is not full.
    """
    return map(finding, problems_of(file, "empty"))


@file_check("file-trailing-data", severity=Severity.WARNING, among=with_problems)
def trailing_data(file: DataFile) -> Iterator[Finding]:
    """No file holds more data than its header declares.

    Readers ignore the surplus. It may be harmless padding, but a header with too small a shape or the wrong data type
    leaves a surplus too, and then the voxels are read wrongly.

    Fix: Open the file in a viewer. If it looks right, save it again; if not, its header has the wrong shape or type.
    """
    repair = repairs.Resave() if file.volume() else None
    return (finding(problem, trailing_data.fix, repair=repair) for problem in problems_of(file, "trailing-data"))


@file_check("file-missing-data", among=with_problems)
def missing_data(file: DataFile) -> Iterator[Finding]:
    """Every file that another one refers to is there.

    Detached headers, HDF5 external links and virtual datasets keep their voxels in other files, which a copy easily
    leaves behind. HDF5 reads a missing virtual source as the fill value, without an error.

    Fix: Put the other file back where the reference expects it, or store the voxels in the file itself.
    """
    return map(finding, problems_of(file, "missing-data"))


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
        command = f"h5clear -s {shell.path('./' + file.path)}"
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
