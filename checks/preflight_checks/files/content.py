"""Files that are not what their names say, or that cannot be decoded."""

from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, file_check, repairs, shell
from preflight_checks.analysis.files import case_ids
from preflight_checks.analysis.roles import library
from preflight_checks.files.problems import finding, problems_of, with_problems

_RECOMPRESS = repairs.Recompress(level="safe")
_FETCH: dict[str | None, str] = {
    "git-lfs": shell.in_turn("git lfs install", "git lfs pull"),
    "git-annex": "git annex get .",
}


def _with_problems_or_notes(dataset: Dataset) -> list[DataFile]:
    return [*with_problems(dataset), *(file for file in dataset.files.values() if file.notes and not file.problems)]


@file_check("file-pointer", among=with_problems)
def pointer(file: DataFile) -> Iterator[Finding]:
    """No data file is a Git LFS or git-annex pointer.

    A clone without the large files has a few lines of text under each name.

    Fix: Fetch the content with `git lfs pull`, `git annex get` or `datalad get`.
    """
    for problem in problems_of(file, "pointer"):
        command = _FETCH.get(problem.variant)
        yield finding(problem, command and f"Fetch the data: run `{command}` in the repository.")


@file_check("file-wrong-content", among=_with_problems_or_notes)
def wrong_content(file: DataFile) -> Iterator[Finding]:
    """Every file is in the format that its extension names.

    A failed download saves an error page under the file's name, and renaming a file does not convert it. Pillow
    and OpenCV read one kind of picture under another's name, so that is a note, or a warning for a lossy JPEG.

    Fix: Get the file again from its source. If it was only renamed, convert it or give it back its own extension.
    """
    is_hidden = file.path.rpartition("/")[2].startswith(".")  # there a macOS sidecar is just what the name says
    for problem in problems_of(file, "wrong-content", *() if is_hidden else ("sidecar",)):
        yield finding(problem, repair=_RECOMPRESS if problem.variant == "gzipped-twice" else None)
    if file.format == "picture" and (content := file.notes.get("content")):
        lossy = content == "JPEG"
        message = f"it is a {content} picture under another extension" + ("; JPEG is lossy" if lossy else "")
        fix = "Give it its own extension, or export it again in the format that its name says."
        yield Finding(
            message,
            fix=fix,
            severity=Severity.WARNING if lossy else Severity.INFO,
            repair=None if lossy else repairs.Resave(level="safe"),
        )


@file_check("file-compression", among=with_problems)
def compression(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """A file is gzipped exactly when its name ends in .gz.

    nibabel goes by the name and refuses the file. SimpleITK reads a plain file that is named .gz, so with that reader
    this is a warning.

    Fix: Compress or decompress the file, so that it matches its name.
    """
    for problem in problems_of(file, "wrong-compression"):
        named_gz = file.path.lower().endswith(".gz")
        other = "./" + (file.path[:-3] if named_gz else f"{file.path}.gz")
        steps = shell.in_turn(shell.move(f"./{file.path}", other), *shell.gzip(other, decompress=not named_gz))
        by_itk = library(dataset) == "SimpleITK"
        tolerated = by_itk and named_gz and not any(volume.reading("SimpleITK").refusal for volume in file.volumes)
        yield finding(
            problem,
            f"In the dataset's folder, run: {steps}",
            more="; SimpleITK reads it, but nibabel refuses it" if tolerated else "; nibabel refuses it",
            severity=Severity.WARNING if tolerated else None,
            repair=_RECOMPRESS,
        )


@file_check("file-unsupported", among=with_problems)
def unsupported(file: DataFile, dataset: Dataset) -> Iterator[Finding]:
    """Every file is in an encoding that can be decoded here.

    Such a file may be valid, but nothing about its voxels is known. It is a warning where the file is in no case.

    Fix: Install the decoder that it needs beside preflight, or save the file again in a common encoding.
    """
    for problem in problems_of(file, "unsupported"):
        unused = dataset.certain and case_ids(dataset) and file.path not in case_ids(dataset)
        yield finding(problem, severity=Severity.WARNING if unused else None)


@file_check("file-too-large", among=with_problems)
def too_large(file: DataFile) -> Iterator[Finding]:
    """No file passes the limits on size and nesting.

    The limits lie far above real data, so a header that passes them is nearly always damaged. A reader that believed
    it would run out of memory.

    Fix: Copy it again from its source. If it really is that large, split it or leave it out with --exclude.
    """
    return map(finding, problems_of(file, "too-large"))
