"""Files that could not be opened, or not read to the end."""

from collections.abc import Iterator

from preflight import DataFile, Finding, Severity, file_check, shell
from preflight_checks.files.problems import finding, problems_of, with_problems


@file_check("file-link", among=with_problems)
def link(file: DataFile) -> Iterator[Finding]:
    """Every symbolic link leads somewhere, and none leads in a circle.

    Links break when their target moves or its mount is absent, as it often is on a compute node. A link that is not
    named like a data file, and a loop of folders, are warnings.

    Fix: Mount or restore the target, or point the link at the right place.
    """
    for problem in problems_of(file, "broken-link", "link-loop"):
        fix = "Remove the link." if problem.kind == "link-loop" else None
        yield finding(problem, fix, severity=Severity.WARNING if file.format == "folder" else None)


@file_check("file-not-regular", among=with_problems)
def not_regular(file: DataFile) -> Iterator[Finding]:
    """Everything that is named like a data file is a regular file.

    A loader that opens a named pipe waits for ever.

    Fix: Remove it, and put the real file in its place.
    """
    return map(finding, problems_of(file, "not-regular"))


@file_check("file-unreadable", among=with_problems)
def unreadable(file: DataFile) -> Iterator[Finding]:
    """The system lets this user read every file and folder.

    Data that a colleague or a container wrote often lacks the permission, and failing storage answers with I/O errors.

    Fix: Have the owner grant read access, or have the storage looked at.
    """
    for problem in problems_of(file, "no-permission"):
        if file.path.rpartition("/")[2] != "lost+found":  # the file system's own, and always closed
            yield finding(problem, f"Have its owner grant read access ({shell.grant_reading()}).")
    for problem in problems_of(file, "io-error"):
        yield finding(problem, "Check the mount and the disk; scan again.")


@file_check("file-changed", among=with_problems)
def changed(file: DataFile) -> Iterator[Finding]:
    """No file changed or vanished while the scan ran.

    What was read is then not what training would read.

    Fix: Wait for whatever writes to the dataset, and scan again.
    """
    return map(finding, problems_of(file, "changed"))


@file_check("file-reader-failed", among=with_problems)
def reader_failed(file: DataFile) -> Iterator[Finding]:
    """Reading a file neither crashes nor stalls the reader.

    Some damage makes a library segfault or loop, and a dead mount never answers. A loader's worker would die or hang
    in the same way. The scan goes on with a new worker, and tries the file again next time.

    Fix: Scan again. If the same file fails, replace it.
    """
    fixes = {
        "crashed": "Scan again, with fewer --workers if memory is short. If the same file fails, replace it.",
        "timeout": "Check the mount, or allow slow storage more time with --timeout.",
        "internal": "Replace the file. If other programs read it, report this message to the authors of the format.",
    }
    for problem in problems_of(file, *fixes):
        more = f", raised by the reader of the format {file.format}" if problem.kind == "internal" else ""
        yield finding(problem, fixes[problem.kind], more=more)
