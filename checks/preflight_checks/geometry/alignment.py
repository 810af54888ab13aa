"""The image, its channels and its label lie on one grid."""

import math
from collections.abc import Callable, Iterator

from preflight import Dataset, Finding, Geometry, Severity, Volume, dataset_check
from preflight_checks.analysis.grids import HALF_A_VOXEL, Difference, Kind, has_unit_spacing, of_kind
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.phrases import by, called, number
from preflight_checks.analysis.roles import is_nnunet, reorients

_NOTICEABLE_VOXELS = 0.1
_ROUNDING = 5e-3


def report(dataset: Dataset, kind: Kind, word: Callable[[Difference], Finding | None]) -> Iterator[Finding]:
    found = ((difference.case, finding) for difference in of_kind(dataset, kind) if (finding := word(difference)))
    return merged(found, certain=dataset.certain)


def is_channel(found: Difference) -> bool:
    return any(image is found.volume for image in found.case.images)


def resampling(found: Difference) -> str:
    """The start of a fix."""
    if is_channel(found):
        return "Register and resample this channel to the grid of the others"
    return "Resample the label to the image's grid with nearest-neighbour interpolation"


@dataset_check("geometry-spacing")
def same_spacing(dataset: Dataset, *, max_voxels: float = HALF_A_VOXEL) -> Iterator[Finding]:
    """The label and every channel have the spacing of their image.

    The difference is judged by how far the grids drift apart over a whole axis. Up to `max_voxels` it matters
    only to nnU-Net: its verifier rejects such a label, and its readers reject such a channel.

    Fix: If the arrays match voxel for voxel, copy the image's header. Otherwise resample to the image's grid.
    """

    def word(found: Difference) -> Finding | None:
        volume, reference = found.volume, found.reference
        digits = 5 if found.voxels > _NOTICEABLE_VOXELS else 9
        message = f"spacing {_spacing(volume, digits)}, but {called(reference)} has {_spacing(reference, digits)}"
        if found.voxels > max_voxels:
            message += f"; the grids drift apart by {number(found.voxels, 3)} voxels{_cause(found)}"
            fix = f"{resampling(found)}; or, if an overlay by index looks right, copy the image's header to it."
            return Finding(message, volume, reference, fix=fix)
        fix = "Copy the image's header to it (CopyInformation in SimpleITK); the voxels can stay as they are."
        if dataset.trainer == "nnunet":
            refuser = "reader" if is_channel(found) else "--verify_dataset_integrity"
            rounding = _is_rounding(volume, reference)
            severity = Severity.WARNING if rounding and not is_channel(found) else Severity.ERROR
            message += (
                f"; that is {'rounding' if rounding else 'under a voxel in all'}, but nnU-Net's {refuser} rejects it"
            )
            return Finding(message, volume, reference, fix=fix, severity=severity)
        if found.voxels > _NOTICEABLE_VOXELS:
            message += f"; the grids drift apart by {found.voxels:.2f} voxels"
            return Finding(message, volume, reference, fix=fix, severity=Severity.WARNING)
        return None

    return report(dataset, "spacing", word)


@dataset_check("geometry-misaligned")
def same_position(
    dataset: Dataset, *, max_voxels: float = HALF_A_VOXEL, warn_voxels: float = _NOTICEABLE_VOXELS
) -> Iterator[Finding]:
    """The label and every channel have the origin and direction of their image.

    Most trainers pair voxels by index and never notice. The difference is the largest displacement of a corner:
    an error above `max_voxels` and a warning above `warn_voxels`. Either the header or the array may be the wrong one.

    Fix: Look at an overlay by index. If it is right, copy the image's header; if not, resample to the image's grid.
    """

    def word(found: Difference) -> Finding | None:
        own, wanted = found.volume.geometry, found.reference.geometry
        if own is None or wanted is None or found.voxels <= min(warn_voxels, max_voxels):
            return None
        for volume, grid in ((found.volume, own), (found.reference, wanted)):
            if not math.isfinite(sum(grid.origin) + sum(map(sum, grid.axes))):
                message = f"its header holds NaN or Inf (origin {grid.origin}); expected a finite origin and direction"
                return Finding(message, volume, fix="Restore the header from the source, in image and label alike.")
        return Finding(
            f"lies up to {number(found.voxels, 3)} voxels off the grid of {called(found.reference)}: "
            f"{_what_differs(own, wanted)}{_cause(found)}",
            found.volume,
            found.reference,
            fix=f"{resampling(found)}; or, if an overlay by index looks right, copy the image's header to it.",
            severity=None if found.voxels > max_voxels else Severity.WARNING,
        )

    return report(dataset, "position", word)


@dataset_check("geometry-axis-order")
def same_axis_order(dataset: Dataset) -> Iterator[Finding]:
    """The label and every channel are stored in the orientation of their image.

    A viewer shows a flipped or permuted file in the right place, since its header says how it is stored. A loader that
    pairs voxels by index learns from a mirrored label. It is harmless where the trainer's reader reorients.

    Fix: Reorient the file to its image's orientation, or train with a reader that reorients.
    """

    def word(found: Difference) -> Finding | None:
        own, wanted = found.volume.geometry, found.reference.geometry
        if own is None or wanted is None:
            return None
        harmless = reorients(dataset)
        effect = "the trainer's reader reorients both" if harmless else "paired by index, it is flipped or transposed"
        fix = f"Reorient it to its image's orientation: sitk.DICOMOrient(image, '{wanted.orientation}')."
        return Finding(
            f"stored in orientation {own.orientation}, but {called(found.reference)} in {wanted.orientation}; {effect}",
            found.volume,
            found.reference,
            fix=fix,
            severity=Severity.INFO if harmless else None,
        )

    return report(dataset, "axis-order", word)


@dataset_check("geometry-lost", severity=Severity.WARNING)
def header_kept(dataset: Dataset) -> Iterator[Finding]:
    """No label or channel has a default header beside an image with a real one.

    A mask that was saved from a bare array has origin 0 and no direction. Pairing by index may still be right, so this
    is an error only where the trainer works in world space or rejects the difference.

    Fix: Look at an overlay by index, then copy the image's header.
    """

    def word(found: Difference) -> Finding | None:
        volume, reference = found.volume, found.reference
        if reference.geometry is None:
            return None
        rejected = is_nnunet(dataset) and has_unit_spacing(volume) and not has_unit_spacing(reference)
        in_world_space = dataset.trainer in ("monai", "nndetection") or reorients(dataset)
        return Finding(
            f"has a default header (spacing {_spacing(volume)}, no origin or direction), but {called(reference)} has "
            f"spacing {_spacing(reference)} and origin {_point(reference.geometry.origin)}",
            volume,
            reference,
            fix="Look at an overlay by index, then copy the header of its partner (CopyInformation in SimpleITK).",
            severity=Severity.ERROR if rejected or in_world_space else None,
        )

    return report(dataset, "lost", word)


def _is_rounding(volume: Volume, reference: Volume) -> bool:
    sizes = zip(volume.spacing or (), reference.spacing or (), strict=False)
    return all(math.isclose(own, wanted, rel_tol=_ROUNDING) for own, wanted in sizes)


def _spacing(volume: Volume, digits: int = 5) -> str:
    return by(volume.spacing or (), digits)


def _point(position: tuple[float, float, float]) -> str:
    return f"({', '.join(number(round(value, 3)) for value in position)})"


def _what_differs(own: Geometry, wanted: Geometry) -> str:
    parts = []
    if _point(own.origin) != _point(wanted.origin):
        parts.append(f"origin {_point(own.origin)} against {_point(wanted.origin)}")
    chord = max(math.dist(a, b) for a, b in zip(own.axes, wanted.axes, strict=True))
    if own.orientation != wanted.orientation:
        parts.append(f"orientation {own.orientation} against {wanted.orientation}")
    elif chord > 1e-4 or not parts:
        parts.append(f"direction turned by {math.degrees(2 * math.asin(min(chord / 2, 1))):.2g} degrees")
    return ", ".join(parts)


def _cause(found: Difference) -> str:
    """Name the header field that is to blame, where another library would see no difference."""
    own, wanted = found.volume.nifti, found.reference.nifti
    if own is None or wanted is None:
        return ""
    if own.units != wanted.units and own.pixdim == wanted.pixdim and found.kind == "spacing":
        return f" (its unit is {own.units}, the other's {wanted.units})"
    forms = (("sform", "qform", own.sform, wanted.sform), ("qform", "sform", own.qform, wanted.qform))
    for name, used, form, other in forms:
        if form and other and other.corner_shift(form, found.reference.spatial_shape) < found.voxels / 10:
            return f" (their {name}s agree, but the reader goes by the {used} or pixdim too)"
    return ""
