"""Files that are not what their names say, or that cannot be decoded."""

import shlex
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, dataset_check
from preflight_checks.analysis.roles import library
from preflight_checks.files.problems import Problems


@dataset_check("file-pointer")
def pointer(dataset: Dataset) -> Iterator[Finding]:
    """No data file is a Git LFS or git-annex pointer.

    A clone without the large files has a few lines of text under each name.

    Fix: fetch the content with `git lfs pull`, `git annex get` or `datalad get`.
    """
    problems = Problems(dataset, "pointer")
    for file, problem in problems:
        command = "git lfs install && git lfs pull" if "LFS" in problem.detail else "git annex get ."
        yield problems.finding(file, problem, f"Fetch the data: run `{command}` in the repository.")


@dataset_check("file-wrong-content")
def wrong_content(dataset: Dataset) -> Iterator[Finding]:
    """Every file is in the format that its extension names.

    A failed download saves an error page under the file's name, and renaming a file does not convert it. Pillow
    and OpenCV read one kind of picture under another's name, so that is a note, or a warning for a lossy JPEG.

    Fix: download the file again, or really convert it.
    """
    fix = "Get the file again from its source. If it was only renamed, convert it or give it back its own extension."
    yield from Problems(dataset, "wrong-content").findings(fix)
    for file in dataset.files.values():
        if file.notes and file.format == "picture" and (content := file.notes.get("content")):
            lossy = content == "JPEG"
            message = f"it is a {content} picture under another extension" + ("; JPEG is lossy" if lossy else "")
            fix = "Give it its own extension, or export it again in the format that its name says."
            yield Finding(message, file, fix=fix, severity=Severity.WARNING if lossy else Severity.INFO)


@dataset_check("file-compression")
def compression(dataset: Dataset) -> Iterator[Finding]:
    """A file is gzipped exactly when its name ends in .gz.

    nibabel goes by the name and refuses the file. SimpleITK reads a plain file that is named .gz, so with that reader
    this is a warning.

    Fix: compress or decompress the file, so that it matches its name.
    """
    problems = Problems(dataset, "wrong-compression")
    for file, problem in problems:
        named_gz = file.path.lower().endswith(".gz")
        other = shlex.quote("./" + (file.path[:-3] if named_gz else f"{file.path}.gz"))
        steps = f"mv {shlex.quote('./' + file.path)} {other} && {'gzip' if named_gz else 'gunzip'} {other}"
        by_itk = library(dataset) == "SimpleITK"
        tolerated = by_itk and named_gz and not any(volume.reading("SimpleITK").refusal for volume in file.volumes)
        yield problems.finding(
            file,
            problem,
            f"In the dataset's folder, run: {steps}",
            more="; SimpleITK reads it, but nibabel refuses it" if tolerated else "; nibabel refuses it",
            severity=Severity.WARNING if tolerated else None,
        )


@dataset_check("file-unsupported")
def unsupported(dataset: Dataset) -> Iterator[Finding]:
    """Every file is in an encoding that can be decoded here.

    Such a file may be sound, but nothing about its voxels is known. It is a warning where the file is in no case.

    Fix: install the decoder that it needs, or save it in a common encoding.
    """
    fix = "Install the decoder that it needs beside preflight, or save the file again in a common encoding."
    problems = Problems(dataset, "unsupported")
    for file, problem in problems:
        yield problems.finding(file, problem, fix, severity=Severity.WARNING if problems.is_bystander(file) else None)


@dataset_check("file-too-large")
def too_large(dataset: Dataset) -> Iterator[Finding]:
    """No file passes the limits on size and nesting.

    The limits lie far above real data, so a header that passes them is nearly always damaged. A reader that believed
    it would run out of memory.

    Fix: copy the file again. If it really is that large, split it or exclude it.
    """
    fix = "Copy it again from its source. If it really is that large, split it or leave it out with --exclude."
    return Problems(dataset, "too-large").findings(fix)
