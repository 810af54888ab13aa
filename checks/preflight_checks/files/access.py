"""Files that could not be opened, or not read to the end."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, dataset_check
from preflight_checks.files.problems import Problems


@dataset_check("file-link")
def link(dataset: Dataset) -> Iterator[Finding]:
    """Every symbolic link leads somewhere, and none leads in a circle.

    Links break when their target moves or its mount is absent, as it often is on a compute node. A link that is not
    named like a data file, and a loop of folders, are warnings.

    Fix: mount or restore the target, or point the link at the right place.
    """
    problems = Problems(dataset, "broken-link", "link-loop")
    for file, problem in problems:
        fix = "Remove the link." if problem.kind == "link-loop" else "Mount or restore its target, or link it anew."
        yield problems.finding(file, problem, fix, severity=Severity.WARNING if file.format == "folder" else None)


@dataset_check("file-not-regular")
def not_regular(dataset: Dataset) -> Iterator[Finding]:
    """Everything that is named like a data file is a regular file.

    A loader that opens a named pipe waits for ever.

    Fix: remove it, and put the real file in its place.
    """
    return Problems(dataset, "not-regular").findings("Remove it, and put the real file in its place.")


@dataset_check("file-unreadable")
def unreadable(dataset: Dataset) -> Iterator[Finding]:
    """The system lets this user read every file and folder.

    Data that a colleague or a container wrote often lacks the permission, and failing storage answers with I/O errors.

    Fix: have the owner grant read access, or have the storage looked at.
    """
    problems = Problems(dataset, "no-permission", "io-error")
    for file, problem in problems:
        denied = problem.kind == "no-permission"
        fix = (
            "Have its owner grant read access (chmod -R a+rX)."
            if denied
            else "Check the mount and the disk; scan again."
        )
        harmless = denied and file.path.rpartition("/")[2] == "lost+found"
        yield problems.finding(file, problem, fix, severity=Severity.INFO if harmless else None)


@dataset_check("file-changed")
def changed(dataset: Dataset) -> Iterator[Finding]:
    """No file changed or vanished while the scan ran.

    What was read is then not what training would read.

    Fix: wait for whatever writes to the dataset, and scan again.
    """
    return Problems(dataset, "changed").findings("Wait for whatever is writing to the dataset, and scan again.")


@dataset_check("file-reader-failed")
def reader_failed(dataset: Dataset) -> Iterator[Finding]:
    """Reading a file neither crashes nor stalls the reader.

    Some damage makes a library segfault or loop, and a dead mount never answers. A loader's worker would die or hang
    in the same way. The scan goes on with a new worker, and tries the file again next time.

    Fix: scan again. If the same file fails, replace it.
    """
    fixes = {
        "crashed": "Scan again, with fewer --workers if memory is short. If the same file fails, replace it.",
        "timeout": "Check the mount, or allow slow storage more time with --timeout.",
        "internal": "Replace the file. If other programs read it, report this message to the authors of the format.",
    }
    problems = Problems(dataset, *fixes)
    for file, problem in problems:
        more = f", raised by the reader of the format {file.format}" if problem.kind == "internal" else ""
        yield problems.finding(file, problem, fixes[problem.kind], more=more)
