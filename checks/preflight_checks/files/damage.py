"""Files whose bytes are not all there, or not the ones that were written."""

from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, file_check
from preflight_checks.analysis.roles import library
from preflight_checks.files.problems import finding, problems_of, with_problems


@file_check("file-truncated", among=with_problems)
def truncated(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every file is as long as its header says.

    An interrupted copy or a full disk leaves half a file. SimpleITK reads the missing part of a NIfTI file as zeros
    without a word, and nnU-Net's verifier accepts it. Other readers crash when the case is first sampled.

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
    garbage in silence. A bad HDF5 chunk only shows when a patch is cut from it, which may be epochs into training.

    Fix: Copy the file again from its source, or make it again. Check the disk if more files follow.
    """
    return map(finding, problems_of(file, "corrupt"))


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
    return map(finding, problems_of(file, "trailing-data"))


@file_check("file-missing-data", among=with_problems)
def missing_data(file: DataFile) -> Iterator[Finding]:
    """Every file that another one refers to is there.

    Detached headers, HDF5 external links and virtual datasets keep their voxels in other files, which a copy easily
    leaves behind. HDF5 reads a missing virtual source as the fill value, without an error.

    Fix: Put the other file back where the reference expects it, or store the voxels in the file itself.
    """
    return map(finding, problems_of(file, "missing-data"))
