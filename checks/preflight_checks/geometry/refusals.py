"""The trainer's reader accepts every header."""

from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, case_check, dataset_check, repairs
from preflight_checks.analysis.grids import invalid_spacing
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import by, counted
from preflight_checks.analysis.roles import every_volume, library, volumes_of, with_arrays
from preflight_checks.analysis.trainers import trainer_of

SHEARED = 1e-4
"""The cosine between two axes from which ITK may refuse a header."""


def with_headers(dataset: Dataset) -> list[Case]:
    if not any(volume.geometry or volume.readings for volume in every_volume(dataset)):
        raise Skip("no file has a header with geometry")
    return with_arrays(dataset)


def shear(volume: Volume) -> float:
    grid = volume.nifti.sform if volume.nifti else volume.geometry
    return grid.shear if grid else 0.0


def _is_refused_for_shear(volume: Volume) -> bool:
    return "orthonormal" in (volume.reading("SimpleITK").refusal or "") and shear(volume) > SHEARED


def _causes_of_refusal(volume: Volume, refuser: str, dataset: Dataset) -> Iterator[str]:
    file = dataset.files[volume.path]
    if not file.readable:
        yield from ("file-truncated", "file-corrupt", "file-missing-data", "file-unsupported")
    if any(problem.kind == "wrong-compression" for problem in file.problems):
        yield "file-compression"
    if invalid_spacing(volume):
        yield "spacing-invalid"
    if refuser == "SimpleITK" and _is_refused_for_shear(volume):
        yield "geometry-sheared"
    if refuser == "nibabel" and "vox_offset" in volume.metadata:
        yield "nifti-header"


@once_per_dataset
def _possible_readers(dataset: Dataset) -> set[str]:
    """The libraries that accept most files, so that a loader may well use them."""
    volumes = [volume for volume in every_volume(dataset) if volume.geometry or volume.readings]
    refused = Counter(found.library for volume in volumes for found in volume.readings if found.refusal)
    return {name for name, count in refused.items() if 2 * count < len(volumes)}


@case_check("reader-refused", among=with_headers, per_scan=True, any_role=True)
def reader_accepts(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """The trainer's reader accepts every file.

    A file can be intact and still use something that the library does not support. nnU-Net chooses its reader on the
    first image, so the refusal may come at any later case. Where the reader is not known, it is a warning if no library
    that was asked accepts the file, or if one that reads most other files refuses it; otherwise a note.

    Fix: Save the file again with a library that reads it, or choose another reader.
    """
    reader = library(dataset)
    only_3d = dataset.reader is not None and dataset.reader.name.startswith("NibabelIO")
    for volume in volumes_of(case):
        if only_3d and volume.nifti and len(volume.nifti.dims) != 3 and volume.channel_count == 1:
            message = f"{len(volume.nifti.dims)} axes ({by(volume.nifti.dims)}); nnU-Net's NibabelIO accepts only 3"
            yield Finding(message, volume, fix="Save it with 3 axes, or let SimpleITKIO read the dataset.")
        elif refusals := [found for found in volume.readings if found.refusal and reader in (None, found.library)]:
            refuser, by_all = refusals[0].library, len(refusals) == len(volume.readings)
            fix = f"Save it again with a library that reads it, in a form that {refuser} reads, or use another reader."
            if "cannot open a path" in str(refusals[0].refusal):
                fix = "Give the file, and each folder above it, a name of ASCII letters and digits."
            causes = list(_causes_of_refusal(volume, refuser, dataset))
            may_fail = by_all or (refuser in _possible_readers(dataset) and not causes)
            yield Finding(
                f"{refuser} refuses it: {refusals[0].refusal}",
                volume,
                fix=fix,
                severity=None if reader else Severity.WARNING if may_fail else Severity.INFO,
                explained_by=causes,
            )


@dataset_check("geometry-sheared", per_scan=True, any_role=True)
def right_angles(dataset: Dataset) -> Iterator[Finding]:
    """The axes of every grid stand at right angles, or the trainer's reader does not mind.

    A tilted gantry, or rounding, leaves a sform that is not orthonormal. ITK refuses it unless there is a qform to fall
    back on, while nibabel takes it as it is. It is an error where the trainer reads with SimpleITK and is refused, and
    a note where the reader is not known.

    Fix: Let nibabel read the dataset, or repair the headers of image and label together.
    """
    sheared = [(case, v) for case in with_headers(dataset) for v in volumes_of(case) if shear(v) > SHEARED]
    repair = "write an orthonormal qform to image and label alike: image.set_qform(image.affine, 1) in nibabel."
    choice = 'Set "overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json'
    refused = []
    for case, volume in sheared:
        if library(dataset) == "SimpleITK" and _is_refused_for_shear(volume):
            yield Finding(
                f"the sform is not orthonormal (cosine {shear(volume):.2g} between two axes; expected 0), "
                "so SimpleITK refuses the file",
                volume,
                fix=f"{choice if trainer_of(dataset).chooses_reader else 'Read it with nibabel'}, or {repair}",
                case=case,
                repair=repairs.UnifyHeader("sform"),
            )
        elif library(dataset) is None and _is_refused_for_shear(volume):
            refused.append(volume)
    if refused:
        yield Finding(
            f"{counted(len(refused), 'file')} with axes that are not orthogonal (cosine up to "
            f"{max(map(shear, refused)):.2g}; expected 0), which SimpleITK refuses",
            *refused,
            fix=f"Read them with nibabel, or {repair}",
            severity=Severity.INFO,
        )
