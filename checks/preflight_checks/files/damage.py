"""Files whose bytes are not all there, or not the ones that were written."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, dataset_check
from preflight_checks.files.problems import Problems

COPY_AGAIN = "Copy the file again from its source."


@dataset_check("file-truncated")
def truncated(dataset: Dataset) -> Iterator[Finding]:
    """Every file is as long as its header says.

    An interrupted copy or a full disk leaves half a file. SimpleITK reads the missing part of a NIfTI file as zeros
    without a word, and nnU-Net's verifier accepts it. Other readers crash when the case is first sampled.

    Fix: copy the file again from its source, or make it again.
    """
    problems = Problems(dataset, "truncated")
    reader = dataset.reader.library if dataset.reader else "SimpleITK"
    for file, problem in problems:
        silent = file.format == "nifti" and reader == "SimpleITK" and problem.detail.endswith(("slices", "rows"))
        yield problems.finding(
            file, problem, COPY_AGAIN, more="; SimpleITK would read the rest as zeros" if silent else ""
        )


@dataset_check("file-corrupt")
def corrupt(dataset: Dataset) -> Iterator[Finding]:
    """Every file decodes to its end and matches the checksums that it carries.

    A changed byte in a compressed stream garbles all that follows it, and both NIfTI libraries can return that
    garbage in silence. A bad HDF5 chunk only shows when a patch is cut from it, which may be epochs into training.

    Fix: copy the file again from its source, and check the disk if more files follow.
    """
    return Problems(dataset, "corrupt").findings(f"{COPY_AGAIN} If the source is damaged too, make the file again.")


@dataset_check("file-empty")
def empty(dataset: Dataset) -> Iterator[Finding]:
    """No data file has a length of 0 bytes.

    A writer that failed, a full disk or an exceeded quota leaves the name without the content.

    Fix: free some space if that was the cause, then copy or make the file again.
    """
    return Problems(dataset, "empty").findings(f"{COPY_AGAIN} Check that the disk or the quota is not full.")


@dataset_check("file-trailing-data", severity=Severity.WARNING)
def trailing_data(dataset: Dataset) -> Iterator[Finding]:
    """No file holds more data than its header declares.

    Readers ignore the surplus. It may be harmless padding, but a header with too small a shape or the wrong data type
    leaves a surplus too, and then the voxels are read askew.

    Fix: look at the image, and save it again if it is right.
    """
    fix = "Open the file in a viewer. If it looks right, save it again; if not, its header has the wrong shape or type."
    return Problems(dataset, "trailing-data").findings(fix)


@dataset_check("file-missing-data")
def missing_data(dataset: Dataset) -> Iterator[Finding]:
    """Every file that another one refers to is there.

    Detached headers, HDF5 external links and virtual datasets keep their voxels in other files, which a copy easily
    leaves behind. HDF5 reads a missing virtual source as the fill value, without an error.

    Fix: put the other file back where the reference expects it, or store the voxels in the file itself.
    """
    fix = "Put what it refers to back in that place, or write the voxels into the file itself."
    return Problems(dataset, "missing-data").findings(fix)
