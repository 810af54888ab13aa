"""The image, its channels and its label lie on one grid."""

import math
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Geometry, Severity, Volume, case_check, repairs
from preflight_checks.analysis.grids import (
    AXIS_ORDER,
    HALF_A_VOXEL,
    LOST,
    POSITION,
    SPACING,
    Difference,
    differences,
    differing,
    differs_in_unit,
    has_unit_spacing,
    shapes_agree,
)
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import by, called, number, resampling
from preflight_checks.analysis.robust import median
from preflight_checks.analysis.roles import is_image_of, is_nnunet, reorients
from preflight_checks.analysis.trainers import trainer_of

_NOTICEABLE_VOXELS = 0.1
_ROUNDED_SPACING = 5e-3
_NOTICEABLE_RADIANS = 1e-4
_MUCH_CLOSER = 0.1
_ANOTHER_UNIT = 5
"""Spacings that differ so many times are not both those of a scan."""
_OR_COPY = "; or, if an overlay by index looks right, copy the image's header to it."


@case_check(SPACING, among=differing(SPACING), per_scan=True)
def same_spacing(case: Case, dataset: Dataset, *, max_voxels: float = HALF_A_VOXEL) -> Iterator[Finding]:
    """The label and every channel have the spacing of their image.

    The difference is judged by how far the grids drift apart over a whole axis. Up to `max_voxels` it matters
    only to nnU-Net: its verifier rejects such a label, and its readers reject such a channel.

    Fix: If the arrays match voxel for voxel, copy the image's header. Otherwise resample to the image's grid.
    """
    for found in differences(case, dataset, SPACING):
        volume, reference = found.volume, found.reference
        digits = 5 if found.voxels > _NOTICEABLE_VOXELS else 9
        message = f"spacing {_spacing(volume, digits)}, but {called(reference)} has {_spacing(reference, digits)}"
        fix = "Copy the image's header to it (CopyInformation in SimpleITK); the voxels can stay as they are."
        repair = _header_repair(found, case, dataset)
        if found.voxels > max_voxels:
            message += f"; the grids drift apart by {number(found.voxels, 3)} voxels{_cause(found)}"
            yield found.finding(message, resampling(volume, case) + _OR_COPY, repair=repair)
        elif trainer_of(dataset).chooses_reader:
            is_channel, rounding = is_image_of(case, volume), _is_rounding(volume, reference)
            size = "rounding" if rounding else "under a voxel in all"
            refuser = "reader" if is_channel else "--verify_dataset_integrity"
            severity = Severity.WARNING if rounding and not is_channel else Severity.ERROR
            yield found.finding(f"{message}; that is {size}, but nnU-Net's {refuser} rejects it", fix, severity, repair)
        elif found.voxels > _NOTICEABLE_VOXELS:
            message += f"; the grids drift apart by {found.voxels:.2f} voxels"
            yield found.finding(message, fix, Severity.WARNING, repair)


@case_check(POSITION, among=differing(POSITION), per_scan=True)
def same_position(
    case: Case, dataset: Dataset, *, max_voxels: float = HALF_A_VOXEL, warn_voxels: float = _NOTICEABLE_VOXELS
) -> Iterator[Finding]:
    """The label and every channel have the origin and direction of their image.

    Most trainers pair voxels by index and never notice. The difference is the largest displacement of a corner:
    an error above `max_voxels` and a warning above `warn_voxels`. Either the header or the array may be the wrong one.

    Fix: Look at an overlay by index. If it is right, copy the image's header; if not, resample to the image's grid.
    """
    for found in differences(case, dataset, POSITION):
        own, wanted = found.volume.geometry, found.reference.geometry
        if own is None or wanted is None or found.voxels <= min(warn_voxels, max_voxels):
            continue
        volume, grid = (found.reference, wanted) if _is_finite(own) else (found.volume, own)
        if not _is_finite(grid):
            yield Finding(
                f"its header holds NaN or Inf (origin {grid.origin}); expected a finite origin and direction",
                volume,
                fix="Restore the header from the source, in image and label alike.",
                severity=found.at_most,
                explained_by=found.explained_by,
            )
            continue
        yield found.finding(
            f"lies up to {number(found.voxels, 3)} voxels off the grid of {called(found.reference)}: "
            f"{_what_differs(found, own, wanted)}{_cause(found)}",
            resampling(found.volume, case) + _OR_COPY,
            Severity.ERROR if found.voxels > max_voxels else Severity.WARNING,
            _header_repair(found, case, dataset),
        )


@case_check(AXIS_ORDER, among=differing(AXIS_ORDER), per_scan=True)
def same_axis_order(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """The label and every channel are stored in the orientation of their image.

    A viewer shows a flipped or permuted file in the right place, since its header says how it is stored. A loader that
    pairs voxels by index learns from a mirrored label. It is harmless where the trainer's reader reorients.

    Fix: Reorient the file to its image's orientation, or train with a reader that reorients.
    """
    harmless = reorients(dataset)
    effect = "the trainer's reader reorients both" if harmless else "paired by index, it is flipped or transposed"
    for found in differences(case, dataset, AXIS_ORDER):
        if (own := found.volume.geometry) and (wanted := found.reference.geometry):
            yield found.finding(
                f"stored in orientation {own.orientation}, but {called(found.reference)} in {wanted.orientation}; "
                f"{effect}",
                f"Reorient it to its image's orientation: sitk.DICOMOrient(image, '{wanted.orientation}').",
                Severity.INFO if harmless else Severity.ERROR,
                repairs.Reorient(wanted.orientation, level="judged" if found.explained_by else "safe"),
            )


@case_check(LOST, severity=Severity.WARNING, among=differing(LOST), per_scan=True)
def header_kept(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No label or channel has a default header beside an image with a real one.

    A mask that was saved from a bare array has origin 0 and no direction. Pairing by index may still be right, so this
    is an error only where the trainer works in world space or rejects the difference.

    Fix: Look at an overlay by index, then copy the header of its partner (CopyInformation in SimpleITK).
    """
    in_world_space = trainer_of(dataset).world_space or reorients(dataset)
    for found in differences(case, dataset, LOST):
        volume, reference = found.volume, found.reference
        rejected = is_nnunet(dataset) and has_unit_spacing(volume) and not has_unit_spacing(reference)
        if reference.geometry:
            yield found.finding(
                f"has a default header (spacing {_spacing(volume)}, no origin or direction), but {called(reference)} "
                f"has spacing {_spacing(reference)} and origin {_point(reference.geometry.origin)}",
                severity=Severity.ERROR if rejected or in_world_space else Severity.WARNING,
                fix=header_kept.fix,
                repair=repairs.CopyHeader(reference.path) if shapes_agree(volume, reference) else None,
            )


def _header_repair(found: Difference, case: Case, dataset: Dataset) -> repairs.Repair | None:
    """Arrays of one shape were nearly always made voxel for voxel, and a new header loses none of them."""
    volume, reference = found.volume, found.reference
    own, wanted = volume.geometry, reference.geometry
    if own is None or wanted is None:
        return None
    if any(one.volume is volume and one.at_most is Severity.ERROR for one in differences(case, dataset, AXIS_ORDER)):
        return repairs.Reorient(wanted.orientation)  # under its image's header it would be mirrored
    if not shapes_agree(volume, reference):
        return None
    sizes = min(own.spacing), min(wanted.spacing)
    if min(sizes) > 0 and max(sizes) > _ANOTHER_UNIT * min(sizes):
        own_gap, other_gap = (abs(math.log(size / _usual_size(dataset))) for size in sizes)
        if own_gap < other_gap:  # the image is the odd one
            return repairs.CopyHeader(volume.path).of(reference)
    is_rounding = _is_rounding(volume, reference) and wanted.corner_shift(own, volume.spatial_shape) <= HALF_A_VOXEL
    return repairs.CopyHeader(reference.path, level="safe" if is_rounding and found.check == SPACING else "judged")


@once_per_dataset
def _usual_size(dataset: Dataset) -> float:
    sizes = (min(image.spacing or (0,)) for case in dataset.cases for image in case.images)
    return median([size for size in sizes if size > 0] or [1.0])


def _is_finite(grid: Geometry) -> bool:
    return math.isfinite(sum(grid.origin) + sum(map(sum, grid.axes)))


def _is_rounding(volume: Volume, reference: Volume) -> bool:
    sizes = zip(volume.spacing or (), reference.spacing or (), strict=False)
    return all(math.isclose(own, wanted, rel_tol=_ROUNDED_SPACING) for own, wanted in sizes)


def _spacing(volume: Volume, digits: int = 5) -> str:
    return by(volume.spacing or (), digits)


def _point(position: tuple[float, float, float]) -> str:
    return f"({', '.join(number(round(value, 3)) for value in position)})"


def _what_differs(found: Difference, own: Geometry, wanted: Geometry) -> str:
    parts = []
    if _point(own.origin) != _point(wanted.origin):
        parts.append(f"origin {_point(own.origin)} against {_point(wanted.origin)}")
    if own.orientation == wanted.orientation and not _is_rounding(found.volume, found.reference):
        parts.append(f"spacing {_spacing(found.volume)} against {_spacing(found.reference)}")
    chord = max(math.dist(a, b) for a, b in zip(own.axes, wanted.axes, strict=True))
    if own.orientation != wanted.orientation:
        parts.append(f"orientation {own.orientation} against {wanted.orientation}")
    elif chord > _NOTICEABLE_RADIANS or not parts:
        parts.append(f"direction turned by {math.degrees(2 * math.asin(min(chord / 2, 1))):.2g} degrees")
    return ", ".join(parts)


def _cause(found: Difference) -> str:
    """Name the header field that is to blame, where another library would see no difference."""
    own, wanted = found.volume.nifti, found.reference.nifti
    if own is None or wanted is None:
        return ""
    if found.check == SPACING and differs_in_unit(found.volume, found.reference):
        return f" (its unit is {own.units}, the other's {wanted.units})"
    forms = (("sform", "qform", own.sform, wanted.sform), ("qform", "sform", own.qform, wanted.qform))
    for name, used, form, other in forms:
        if form and other and other.corner_shift(form, found.reference.spatial_shape) < found.voxels * _MUCH_CLOSER:
            return f" (their {name}s agree, but the reader goes by the {used} or pixdim too)"
    return ""
