"""Predict the spacing that nnU-Net's planner chooses, and the shape that it gives each case.

Axes are in nnU-Net's order: (z, y, x), with a first axis of length 1 for a 2D case.
"""

import math
from collections.abc import Sequence

from preflight.model.dataset import Case, Dataset, Reader
from preflight.model.fact import Fact
from preflight.model.volume import Volume

ANISOTROPY = 3
_FLAT = 999.0
"""What nnU-Net's readers give a 2D case as its slice distance, in multiples of its pixel size."""

_LOWRES_STEP = 1.03
"""The factor by which the planner coarsens the spacing in one step."""

_LOWRES_VOXELS = 4 * 128 * 128 * 144
"""The planner coarsens until one patch covers a quarter of the median case; this is four typical patches."""

Spacing = tuple[float, ...]
Shape = tuple[int, ...]


class Extent(Fact, array_like=True):
    """A case as nnU-Net reads it."""

    spacing: Spacing
    shape: Shape
    cropped: Shape
    """Around the voxels that are not 0 in some channel."""


def extent_of(case: Case, reader: Reader | None) -> Extent | None:
    """None where nnU-Net could not take the images as the channels of one case."""
    images = case.images
    if not images or any(image.spatial_shape != images[0].spatial_shape for image in images):
        return None
    first = images[0]
    shape = first.spatial_shape
    spacing = case.sidecar_spacings.get(first.path) or _spacing(first, reader)
    if len(shape) not in (2, 3) or 0 in shape:
        return None
    if len(spacing) != len(shape) or not all(0 < size < math.inf for size in spacing):
        return None
    boxes = [box for image in images if (box := image.stats.nonzero_box)]
    cropped = tuple(max(e for _, e in spans) - min(s for s, _ in spans) for spans in zip(*boxes, strict=True)) or shape
    order = _axis_order(first, bool(reader and reader.reorients))
    flat = len(shape) == 2
    return Extent(
        (_FLAT * max(spacing),) * flat + tuple(spacing[axis] for axis in order),
        (1,) * flat + tuple(shape[axis] for axis in order),
        (1,) * flat + tuple(cropped[axis] for axis in order),
    )


def training_extents(dataset: Dataset) -> list[tuple[Case, Extent]]:
    training = (case for case in dataset.cases if not case.test)
    return [(case, extent) for case in training if (extent := extent_of(case, dataset.reader))]


def fullres_spacing(extents: Sequence[Extent]) -> Spacing:
    """The median; but along an axis that is both far coarser and far shorter than the others, the 10th percentile."""
    spacing = [_percentile([extent.spacing[axis] for extent in extents], 50) for axis in range(3)]
    shape = [_percentile([extent.cropped[axis] for extent in extents], 50) for axis in range(3)]
    coarse = coarsest_axis(spacing)
    in_plane = max(size for axis, size in enumerate(spacing) if axis != coarse)
    shortest = min(length for axis, length in enumerate(shape) if axis != coarse)
    if spacing[coarse] > ANISOTROPY * in_plane and shape[coarse] * ANISOTROPY < shortest:
        finer = _percentile([extent.spacing[coarse] for extent in extents], 10)
        spacing[coarse] = finer if finer >= in_plane else in_plane + 1e-5
    return tuple(spacing)


def lowres_spacing(extents: Sequence[Extent], fullres: Spacing) -> Spacing | None:
    """An approximation, since the real one depends on the patch size; None where the planner makes no 3d_lowres."""
    median = _percentile([math.prod(new_shape(e.cropped, e.spacing, fullres)) for e in extents], 50)
    if median < 2 * _LOWRES_VOXELS:
        return None
    spacing = fullres
    while median * math.prod(fullres) / math.prod(spacing) > _LOWRES_VOXELS:
        growing = max(spacing) / 2 if min(spacing) < max(spacing) / 2 else math.inf  # the fine axes catch up first
        spacing = tuple(size * _LOWRES_STEP if size < growing else size for size in spacing)
    return spacing


def new_shape(shape: Sequence[int], spacing: Sequence[float], target: Sequence[float]) -> Shape:
    return tuple(round(old / new * length) for length, old, new in zip(shape, spacing, target, strict=True))


def coarsest_axis(spacing: Sequence[float]) -> int:
    return spacing.index(max(spacing))


def _spacing(image: Volume, reader: Reader | None) -> Spacing:
    rank = len(image.spatial_shape)
    if image.nifti and reader and reader.library == "nibabel" and len(image.nifti.pixdim) >= rank:
        return tuple(abs(size) or 1.0 for size in image.nifti.pixdim[:rank])  # whatever the affine says
    return image.spacing or (1.0,) * rank


def _axis_order(image: Volume, reorients: bool) -> list[int]:
    rank = len(image.spatial_shape)
    if reorients and image.geometry and rank == 3:
        return [axis for axis, _ in image.geometry.axis_order("SAR")]
    return list(range(rank))[:: -1 if image.first_axis_fastest else 1]


def _percentile(values: Sequence[float], percent: int) -> float:
    """Interpolated as NumPy does it, which a plain scan should not have to import."""
    ordered = sorted(values)
    below, share = divmod((len(ordered) - 1) * percent, 100)
    return ordered[below] + (ordered[below + 1] - ordered[below]) * share / 100 if share else ordered[below]
