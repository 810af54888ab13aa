"""Each header on its own means one thing, to whichever library reads it."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Geometry, Severity, Skip, Volume, dataset_check
from preflight_checks.geometry.grids import HALF_A_VOXEL, invalid_spacing, off_grid
from preflight_checks.support.merging import each_volume
from preflight_checks.support.phrases import by, counted, number
from preflight_checks.support.roles import every_volume, is_nnunet, library, volumes_of

_SHEARED = 1e-4
"""The cosine between two axes from which ITK may refuse a header."""


def _with_headers(dataset: Dataset, nifti: bool = False) -> list[Volume]:
    volumes = [v for v in every_volume(dataset) if (v.nifti if nifti else v.geometry or v.readings)]
    if not volumes:
        raise Skip("no NIfTI file was read" if nifti else "no file has a header with geometry")
    return volumes


def _shear(volume: Volume) -> float:
    grid = volume.nifti.sform if volume.nifti else volume.geometry
    return grid.shear if grid else 0.0


def _is_refused_for_shear(volume: Volume) -> bool:
    return "orthonormal" in (volume.reading("SimpleITK").refusal or "") and _shear(volume) > _SHEARED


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
        if not refusals or dataset.files[volume.path].problems or invalid_spacing(volume):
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
    sheared = [volume for volume in _with_headers(dataset) if _shear(volume) > _SHEARED]
    fatal = library(dataset) == "SimpleITK"
    repair = "write an orthonormal qform to image and label alike: image.set_qform(image.affine, 1) in nibabel."

    def judge(volume: Volume) -> Finding | None:
        if not _is_refused_for_shear(volume):
            return None
        choice = 'Set "overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json'
        return Finding(
            f"the sform is not orthonormal (cosine {_shear(volume):.2g} between two axes; expected 0), "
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
            f"{max(map(_shear, harmless)):.2g}; expected 0); SimpleITK would refuse {refused:,}",
            *harmless,
            fix=f"Nothing, for this reader. For tools built on ITK, {repair}",
            severity=Severity.INFO,
        )


def _scale_differs(volume: Volume) -> bool:
    header = volume.nifti
    if header is None or header.sform is None or invalid_spacing(volume):
        return False
    sizes = zip(header.sform.spacing, header.pixdim, volume.spatial_shape, strict=False)
    return any(
        length > 1 and abs(scale - abs(size)) * length > HALF_A_VOXEL * abs(size) for scale, size, length in sizes
    )


def _forms_apart(volume: Volume) -> float:
    """In voxels. A qform cannot hold a shear and takes its scale from pixdim, so neither counts."""
    header = volume.nifti
    if header is None or header.qform is None or header.sform is None or invalid_spacing(volume):
        return 0.0
    qform, sform = header.qform, header.sform
    if qform.orientation == sform.orientation and (sform.shear > _SHEARED or _scale_differs(volume)):
        return (
            0.0
            if _scale_differs(volume)
            else qform.corner_shift(Geometry(qform.spacing, sform.origin, qform.axes), (1,))
        )
    return qform.corner_shift(sform, volume.spatial_shape)


@dataset_check("geometry-qform-sform", severity=Severity.WARNING)
def forms_agree(dataset: Dataset) -> Iterator[Finding]:
    """Where a NIfTI header has both a qform and a sform, they put the voxels in one place.

    A tool that updates only one leaves a file that libraries read differently: nibabel takes the sform, and SimpleITK
    the qform unless the sform's code is 1. If that parts a label from its image, the alignment checks give the error.

    Fix: Find out which is right, and write it to both.
    """
    if not any(volume.readings for volume in _with_headers(dataset, nifti=True)):
        return iter(())

    def judge(volume: Volume) -> Finding | None:
        header = volume.nifti
        if not volume.readings or not header or not header.qform or not header.sform:
            return None
        if (shift := _forms_apart(volume)) <= HALF_A_VOXEL:
            return None
        itk = volume.reading("SimpleITK").geometry
        taken = ""
        if itk and itk.corner_shift(header.qform, header.dims) < itk.corner_shift(header.sform, header.dims):
            taken = "; nibabel takes the sform and SimpleITK the qform"
        return Finding(
            f"the qform ({header.qform.orientation}, code {header.qform_code}) and the sform "
            f"({header.sform.orientation}, code {header.sform_code}) lie up to {number(shift, 3)} voxels apart{taken}",
            volume,
            fix="Find out which is right and write it to both, with nibabel's set_qform(m, 1) and set_sform(m, 1).",
        )

    return each_volume(dataset, judge, lambda case: () if case.id in off_grid(dataset) else volumes_of(case))


@dataset_check("geometry-pixdim", severity=Severity.WARNING)
def pixdim_matches_sform(dataset: Dataset) -> Iterator[Finding]:
    """The voxel size in a NIfTI header's pixdim is that of its sform.

    nnU-Net goes by pixdim, so for it this is a note. Transforms that resample by the affine, as MONAI's and TorchIO's
    do, go by the sform and distort the image.

    Fix: Scale the sform's columns to pixdim, in image and label alike.
    """
    volumes = [volume for volume in _with_headers(dataset, nifti=True) if volume.readings and _scale_differs(volume)]
    if volumes and (header := volumes[0].nifti) and header.sform:
        yield Finding(
            f"pixdim is {by(header.pixdim)}, but the sform's scale is {by(header.sform.spacing[: len(header.pixdim)])}"
            + (f"; likewise {counted(len(volumes) - 1, 'more file')}" if volumes[1:] else ""),
            *volumes,
            fix="Rewrite the sform with its columns scaled to the true spacing, in image and label alike.",
            severity=Severity.INFO if is_nnunet(dataset) else None,
        )


@dataset_check("geometry-readers", severity=Severity.WARNING)
def libraries_agree(dataset: Dataset) -> Iterator[Finding]:
    """nibabel and SimpleITK place every NIfTI file alike.

    Without a qform or a sform, as in Analyze, each library makes up its own orientation, and left and right are
    unknown. Predictions that are written by one library and read by the other come out mirrored. It is a note if all
    files are alike in this.

    Fix: Write the true orientation to the qform and the sform.
    """
    volumes = _with_headers(dataset, nifti=True)
    disputed = [(volume, *pair) for volume in volumes if volume.readings and (pair := _unexplained_readings(volume))]
    if disputed:
        volume, nibabel, itk = disputed[0]
        unplaced = volume.nifti and not volume.nifti.qform and not volume.nifti.sform
        yield Finding(
            f"{'has neither a qform nor a sform: ' if unplaced else ''}nibabel reads it as {nibabel.orientation} and "
            f"SimpleITK as {itk.orientation}, up to {number(nibabel.corner_shift(itk, volume.spatial_shape), 3)} "
            "voxels apart" + (f"; likewise {counted(len(disputed) - 1, 'more file')}" if disputed[1:] else ""),
            *(volume for volume, _, _ in disputed),
            fix="Write the true orientation to both forms, with nibabel's set_qform(m, 1) and set_sform(m, 1).",
            severity=Severity.INFO if len(disputed) == len(volumes) else None,
        )


def _unexplained_readings(volume: Volume) -> tuple[Geometry, Geometry] | None:
    """Both libraries' grids, if they differ for a reason that no other check names."""
    nibabel, itk = volume.reading("nibabel").geometry, volume.reading("SimpleITK").geometry
    if nibabel is None or itk is None or volume.nifti is None or volume.nifti.units in ("meter", "micron"):
        return None
    if (
        invalid_spacing(volume)
        or _shear(volume) > _SHEARED
        or _scale_differs(volume)
        or _forms_apart(volume) > HALF_A_VOXEL
    ):
        return None
    return (nibabel, itk) if nibabel.corner_shift(itk, volume.spatial_shape) > HALF_A_VOXEL else None


@dataset_check("spacing-invalid")
def positive_spacing(dataset: Dataset) -> Iterator[Finding]:
    """Every spacing is a finite number other than zero.

    Both NIfTI libraries replace a spacing of 0 with 1 as they load, so the image is resampled to a wrong size in
    silence. An axis of a single voxel does not count.

    Fix: Restore the spacing from the source images, in image and label alike.
    """
    _with_headers(dataset)

    def judge(volume: Volume) -> Finding | None:
        if (stored := invalid_spacing(volume)) is None:
            return None
        fix = "Restore the true spacing from the source images, in image and label alike."
        return Finding(f"the stored spacing is {by(stored)}; expected sizes above zero", volume, fix=fix)

    return each_volume(dataset, judge)
