"""The trainer's reader accepts every header."""

from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.grids import invalid_spacing
from preflight_checks.analysis.merging import each_volume
from preflight_checks.analysis.phrases import by, counted
from preflight_checks.analysis.roles import every_volume, library

SHEARED = 1e-4
"""The cosine between two axes from which ITK may refuse a header."""


def with_headers(dataset: Dataset, nifti: bool = False) -> list[Volume]:
    volumes = [v for v in every_volume(dataset) if (v.nifti if nifti else v.geometry or v.readings)]
    if not volumes:
        raise Skip("no NIfTI file was read" if nifti else "no file has a header with geometry")
    return volumes


def shear(volume: Volume) -> float:
    grid = volume.nifti.sform if volume.nifti else volume.geometry
    return grid.shear if grid else 0.0


def _is_refused_for_shear(volume: Volume) -> bool:
    return "orthonormal" in (volume.reading("SimpleITK").refusal or "") and shear(volume) > SHEARED


def _has_plainer_fault(file: DataFile) -> bool:
    return not file.readable or any(problem.kind == "wrong-compression" for problem in file.problems)


@dataset_check("reader-refused")
def reader_accepts(dataset: Dataset) -> Iterator[Finding]:
    """The trainer's reader accepts every file.

    A file can be intact and still use something that the library does not support. nnU-Net chooses its reader on the
    first image, so the refusal may come at any later case. Where the reader is not known, it is a warning if no library
    that was asked accepts the file, and a note if one does.

    Fix: Save the file again with a library that reads it, or choose another reader.
    """
    reader = library(dataset)
    only_3d = dataset.reader is not None and dataset.reader.name.startswith("NibabelIO")

    def judge(volume: Volume) -> Finding | None:
        if only_3d and volume.nifti and len(volume.nifti.dims) != 3 and volume.channel_count == 1:
            message = f"{len(volume.nifti.dims)} axes ({by(volume.nifti.dims)}); nnU-Net's NibabelIO accepts only 3"
            return Finding(message, volume, fix="Save it with 3 axes, or let SimpleITKIO read the dataset.")
        refusals = [found for found in volume.readings if found.refusal and reader in (None, found.library)]
        if not refusals or _has_plainer_fault(dataset.files[volume.path]) or invalid_spacing(volume):
            return None
        refuser = refusals[0].library
        if refuser == "SimpleITK" and _is_refused_for_shear(volume):
            return None
        severity = None if reader else Severity.WARNING if len(refusals) == len(volume.readings) else Severity.INFO
        fix = f"Save it again in a form that {refuser} reads, with the library that wrote it, or use another reader."
        return Finding(f"{refuser} refuses it: {refusals[0].refusal}", volume, fix=fix, severity=severity)

    if not any(volume.geometry or volume.readings for volume in every_volume(dataset)):
        raise Skip("no file is in a format that libraries read differently")
    return each_volume(dataset, judge)


@dataset_check("geometry-sheared")
def right_angles(dataset: Dataset) -> Iterator[Finding]:
    """The axes of every grid stand at right angles, or the trainer's reader does not mind.

    A tilted gantry, or rounding, leaves a sform that is not orthonormal. ITK refuses it unless there is a qform to fall
    back on, while nibabel takes it as it is. It is an error only where the trainer reads with SimpleITK and is refused.

    Fix: Let nibabel read the dataset, or repair the headers of image and label together.
    """
    sheared = [volume for volume in with_headers(dataset) if shear(volume) > SHEARED]
    fatal = library(dataset) == "SimpleITK"
    repair = "write an orthonormal qform to image and label alike: image.set_qform(image.affine, 1) in nibabel."

    def judge(volume: Volume) -> Finding | None:
        if not _is_refused_for_shear(volume):
            return None
        choice = 'Set "overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json'
        return Finding(
            f"the sform is not orthonormal (cosine {shear(volume):.2g} between two axes; expected 0), "
            "so SimpleITK refuses the file",
            volume,
            fix=f"{choice if dataset.trainer == 'nnunet' else 'Read it with nibabel'}, or {repair}",
        )

    if fatal and sheared:
        yield from each_volume(dataset, judge)
    if harmless := [volume for volume in sheared if not (fatal and _is_refused_for_shear(volume))]:
        refused = sum(map(_is_refused_for_shear, harmless))
        yield Finding(
            f"{counted(len(harmless), 'file')} with axes that are not orthogonal (cosine up to "
            f"{max(map(shear, harmless)):.2g}; expected 0); SimpleITK would refuse {refused:,}",
            *harmless,
            fix=f"Nothing, for this reader. For tools built on ITK, {repair}",
            severity=Severity.INFO,
        )
