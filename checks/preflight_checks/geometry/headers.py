"""Each header on its own means one thing, to whichever library reads it."""

import math
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Geometry, Severity, Volume, case_check, dataset_check, repairs
from preflight_checks.analysis.grids import (
    HALF_A_VOXEL,
    grid_faults,
    invalid_spacing,
    origin_shift,
)
from preflight_checks.analysis.phrases import by, likewise, number
from preflight_checks.analysis.roles import every_volume, is_nnunet, library, or_skip, volumes_of, with_arrays
from preflight_checks.geometry.refusals import SHEARED, shear, with_headers


def _nifti_volumes(dataset: Dataset) -> list[Volume]:
    return or_skip([volume for volume in every_volume(dataset) if volume.nifti], "no NIfTI file was read")


def _with_nifti(dataset: Dataset) -> list[Case]:
    """Only a header that may mean two things has readings."""
    return with_arrays(dataset) if any(volume.readings for volume in _nifti_volumes(dataset)) else []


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
    if header is None or header.qform is None or header.sform is None:
        return 0.0
    qform, sform = header.qform, header.sform
    if invalid_spacing(volume):
        return origin_shift(qform, sform)
    if qform.orientation != sform.orientation:
        return qform.corner_shift(sform, volume.spatial_shape)
    if _scale_differs(volume):
        sform = Geometry(qform.spacing, sform.origin, sform.axes)
    return qform.corner_shift(sform, (1,) if sform.shear > SHEARED else volume.spatial_shape)


def _header_faults(volume: Volume) -> tuple[str, ...]:
    """The checks that report a fault in its voxel size."""
    return ("spacing-invalid",) if invalid_spacing(volume) else ("geometry-pixdim",) if _scale_differs(volume) else ()


@case_check("geometry-qform-sform", severity=Severity.WARNING, among=_with_nifti, per_scan=True)
def forms_agree(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Where a NIfTI header has both a qform and a sform, they put the voxels in one place.

    A tool that updates only one leaves a file that libraries read differently: nibabel takes the sform, and SimpleITK
    the qform unless the sform's code is 1. If that parts a label from its image, the alignment checks give the error.

    Fix: Find out which is right and write it to both, with nibabel's set_qform(m, 1) and set_sform(m, 1).
    """
    for volume in volumes_of(case):
        header = volume.nifti
        if not volume.readings or not header or not header.qform or not header.sform:
            continue
        if not (shift := _forms_apart(volume)) > HALF_A_VOXEL:
            continue
        itk = volume.reading("SimpleITK").geometry
        taken = ""
        if itk and itk.corner_shift(header.qform, header.dims) < itk.corner_shift(header.sform, header.dims):
            taken = "; nibabel takes the sform and SimpleITK the qform"
        yield Finding(
            f"the qform ({header.qform.orientation}, code {header.qform_code}) and the sform "
            f"({header.sform.orientation}, code {header.sform_code}) lie up to {number(shift, 3)} voxels apart{taken}",
            volume,
            fix=forms_agree.fix,
            repair=repairs.UnifyHeader("qform" if _partner_has(header.qform, volume, case) else "sform"),
            explained_by=_header_faults(volume) + grid_faults(case, dataset),
        )


def _partner_has(form: Geometry, volume: Volume, case: Case) -> bool:
    """Whether a file of the case whose header means one thing lies there."""
    grids = (other.geometry for other in volumes_of(case) if _forms_apart(other) <= HALF_A_VOXEL)
    return any(grid and grid.corner_shift(form, volume.spatial_shape) <= HALF_A_VOXEL for grid in grids)


@dataset_check("geometry-pixdim", severity=Severity.WARNING)
def pixdim_matches_sform(dataset: Dataset) -> Iterator[Finding]:
    """The voxel size in a NIfTI header's pixdim is that of its sform.

    nnU-Net goes by pixdim, so for it this is a note. Transforms that resample by the affine, as MONAI's and TorchIO's
    do, go by the sform and distort the image.

    Fix: Rewrite the sform with its columns scaled to the true spacing, in image and label alike.
    """
    volumes = [volume for volume in _nifti_volumes(dataset) if volume.readings and _scale_differs(volume)]
    if volumes and (header := volumes[0].nifti) and header.sform:
        yield Finding(
            f"pixdim is {by(header.pixdim)}, but the sform's scale is {by(header.sform.spacing[: len(header.pixdim)])}"
            + likewise(len(volumes), "file"),
            *volumes,
            severity=Severity.INFO if is_nnunet(dataset) else None,
            fix="If pixdim holds the true spacing, scale the sform's columns to it, in image and label alike.",
            repair=[repairs.UnifyHeader("pixdim").of(volume) for volume in volumes],
        )


@dataset_check("geometry-readers", severity=Severity.WARNING)
def libraries_agree(dataset: Dataset) -> Iterator[Finding]:
    """nibabel and SimpleITK place every NIfTI file alike.

    Without a qform or a sform, as in Analyze, each library makes up its own orientation, and left and right are
    unknown. Predictions that are written by one library and read by the other come out mirrored. It is a note if all
    files are alike in this.

    Fix: Write the true orientation to both forms, with nibabel's set_qform(m, 1) and set_sform(m, 1).
    """
    volumes = _nifti_volumes(dataset)
    groups: dict[tuple[str, ...], list[tuple[Volume, Geometry, Geometry]]] = {}
    for volume in volumes:
        if volume.readings and (pair := _differing_readings(volume)):
            groups.setdefault(_causes(volume, *pair), []).append((volume, *pair))
    groups.pop(("geometry-sheared",), None)  # either library keeps image and label together, and mirrors nothing
    for causes, disputed in groups.items():
        volume, nibabel, itk = disputed[0]
        unplaced = volume.nifti and not volume.nifti.qform and not volume.nifti.sform
        cause = "has neither a qform nor a sform: " if unplaced else ""
        if volume.nifti and min(volume.nifti.pixdim) < 0:
            cause = f"its pixdim holds a negative spacing ({by(volume.nifti.pixdim)}): "
        yield Finding(
            f"{cause}nibabel reads it as {nibabel.orientation} and "
            f"SimpleITK as {itk.orientation}, up to {number(nibabel.corner_shift(itk, volume.spatial_shape), 3)} "
            "voxels apart" + likewise(len(disputed), "file"),
            *(volume for volume, _, _ in disputed),
            severity=Severity.INFO if causes or len(disputed) == len(volumes) else None,
            explained_by=causes,
        )


def _differing_readings(volume: Volume) -> tuple[Geometry, Geometry] | None:
    nibabel, itk = volume.reading("nibabel").geometry, volume.reading("SimpleITK").geometry
    if nibabel is None or itk is None or volume.nifti is None:
        return None
    if volume.nifti.units in ("meter", "micron") and nibabel.orientation == itk.orientation:
        return None  # one place, in two units
    if len(volume.spatial_shape) < 3 and nibabel.orientation[:2] == itk.orientation[:2]:
        return None  # ITK keeps no third coordinate for a 2D image
    return (nibabel, itk) if nibabel.corner_shift(itk, volume.spatial_shape) > HALF_A_VOXEL else None


def _causes(volume: Volume, nibabel: Geometry, itk: Geometry) -> tuple[str, ...]:
    """The checks that say why the readings differ. A wrong scale or a shear mirrors nothing."""
    if _forms_apart(volume) > HALF_A_VOXEL:
        return ("geometry-qform-sform",)
    if nibabel.orientation != itk.orientation and not invalid_spacing(volume):
        return ()
    return _header_faults(volume) + (("geometry-sheared",) if shear(volume) > SHEARED else ())


def _with_disputed_fields(dataset: Dataset) -> list[Case]:
    return with_arrays(dataset) if any(volume.metadata for volume in _nifti_volumes(dataset)) else []


@case_check("nifti-header", among=_with_disputed_fields, per_scan=True, any_role=True)
def same_values(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """nibabel and SimpleITK read the same voxel values from every NIfTI file.

    With a `vox_offset` that points into the header, both take header bytes for voxels, and the image is shifted. Under
    an `scl_slope` of 0 or NaN, SimpleITK adds `scl_inter` to every value and nibabel does not. That is an error for a
    label that the trainer reads with SimpleITK, and otherwise a warning.

    Fix: Correct the header in the program that wrote it, or write the file again with nibabel or SimpleITK.
    """
    for volume in volumes_of(case):
        fields = volume.metadata
        if volume.nifti and "vox_offset" in fields:
            start = 352 if volume.nifti.version == 1 else 544
            yield Finding(
                f"its vox_offset is {fields['vox_offset']}, which lies inside the header; expected {start}. "
                "nibabel and SimpleITK refuse it, or read shifted voxels silently",
                volume,
                fix=f"Set vox_offset to {start} in the header's bytes. Loading and saving it would keep the shift.",
                repair=repairs.Resave(),
            )
        if volume.nifti and "scl_inter" in fields:
            shifts_classes = library(dataset) == "SimpleITK" and any(volume is label for label in case.labels)
            yield Finding(
                f"its scl_slope is {fields['scl_slope']} and its scl_inter {fields['scl_inter']}: "
                "SimpleITK adds that intercept to every value, and nibabel does not",
                volume,
                fix="Set scl_slope to 1, and scl_inter to 0 unless the values are meant to be shifted.",
                severity=None if shifts_classes else Severity.WARNING,
                repair=repairs.Resave(),
            )


@case_check("spacing-invalid", among=with_headers, per_scan=True, any_role=True)
def positive_spacing(case: Case) -> Iterator[Finding]:
    """Every spacing is a finite number other than zero.

    Both NIfTI libraries replace a spacing of 0 with 1 as they load, so the image is resampled to a wrong size in
    silence. An axis of a single voxel does not count.

    Fix: Restore the spacing from the source images, in image and label alike.
    """
    for volume in volumes_of(case):
        if stored := invalid_spacing(volume):
            yield Finding(
                f"the stored spacing is {by(stored)}; expected sizes above zero",
                volume,
                repair=_spacing_repair(volume, case),
            )


def _spacing_repair(volume: Volume, case: Case) -> repairs.Repair | None:
    """The spacing may have survived in a partner's header, or in the sform."""
    for other in volumes_of(case):
        if other.geometry and not invalid_spacing(other) and other.spatial_shape == volume.spatial_shape:
            own = volume.nifti.sform if volume.nifti else None
            if own is None or not all(own.spacing) or own.orientation == other.geometry.orientation:
                return repairs.CopyHeader(other.path)
    sform = volume.nifti.sform if volume.nifti else None
    return repairs.UnifyHeader("sform") if sform and all(0 < size < math.inf for size in sform.spacing) else None
