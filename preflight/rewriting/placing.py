"""The transforms that change where voxels lie, or how they are stored in space."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from preflight.model.geometry import Geometry
from preflight.model.volume import Volume
from preflight.rewriting.voxels import Array, Refused, Voxels, affine_of

_OPPOSITE = str.maketrans("RLAPSI", "LRPAIS")
_LEAST_KEPT = 0.5
"""The share of a label's volume that must be left after resampling."""
_SCANNER = 1


def _grid(header: Volume) -> Geometry:
    if header.geometry is None or not np.isfinite(affine_of(header.geometry)).all():
        raise Refused(f"{header.where} has no valid position in space")
    return header.geometry


def _spatial_axes(header: Volume) -> list[int]:
    return [axis for axis in range(len(header.shape)) if axis != header.channel_axis]


def _moved(voxels: Voxels, array: Array, move: Callable[[Array], Array]) -> Voxels:
    """Each of a NIfTI header's two forms is moved by itself, since they may stand for two spaces."""

    def moved(grid: Geometry) -> Geometry:
        return Geometry.from_affine(move(affine_of(grid)).tolist())

    nifti, grid = voxels.header.nifti, moved(_grid(voxels.header))
    if nifti and not (nifti.qform or nifti.sform):
        return _placed(voxels.holding(array), grid)
    if nifti:
        sizes = np.linalg.norm(move(np.diag([*(*nifti.pixdim, 1, 1)[:3], 1.0]))[:3, :3], axis=0)
        qform, sform = (form and moved(form) for form in (nifti.qform, nifti.sform))
        nifti = replace(nifti, qform=qform, sform=sform, pixdim=tuple(sizes.tolist()[: len(nifti.pixdim)]))
    return voxels.holding(array, geometry=grid, nifti=nifti)


def _placed(voxels: Voxels, grid: Geometry, code: int = _SCANNER) -> Voxels:
    nifti = voxels.header.nifti
    if nifti:
        pixdim = grid.spacing[: len(nifti.pixdim)]
        nifti = replace(nifti, qform=grid, sform=grid, qform_code=code, sform_code=code, pixdim=pixdim)
    return voxels.holding(voxels.array, geometry=grid, nifti=nifti)


def reoriented(voxels: Voxels, orientation: str) -> Voxels:
    stored, axes = _grid(voxels.header).orientation, _spatial_axes(voxels.header)
    backwards = [letter not in stored for letter in orientation]
    sources = [stored.find(letter if letter in stored else letter.translate(_OPPOSITE)) for letter in orientation]
    if sorted(sources) != [0, 1, 2] or sorted(sources[: len(axes)]) != list(range(len(axes))):
        raise Refused(f"an array of {len(axes)} axes in {stored} cannot be stored as {orientation}")
    lengths = (*voxels.header.spatial_shape, 1, 1)
    order, new_to_old = list(range(voxels.array.ndim)), np.diag([0.0, 0, 0, 1])
    for new, (old, back) in enumerate(zip(sources, backwards, strict=True)):
        new_to_old[old, new], new_to_old[old, 3] = (-1, lengths[old] - 1) if back else (1, 0)
        if new < len(axes):
            order[axes[new]] = axes[old]
    flipped = tuple(axis for axis, back in zip(axes, backwards, strict=False) if back)
    array = np.flip(voxels.array.transpose(order), flipped)
    return _moved(voxels, array, lambda affine: affine @ new_to_old)


def with_header_of(voxels: Voxels, partner: Volume) -> Voxels:
    own, theirs = voxels.header.nifti, partner.nifti
    if voxels.header.geometry is None:
        raise Refused("its format cannot hold a position in space")
    if not (own and theirs):
        return _in_millimetres(_placed(voxels, _grid(partner)))
    fields = {name: getattr(theirs, name) for name in ("qform", "sform", "qform_code", "sform_code", "units")}
    pixdim = (*theirs.pixdim, 1.0, 1.0)[: len(own.pixdim)]
    return voxels.holding(voxels.array, geometry=_grid(partner), nifti=replace(own, pixdim=pixdim, **fields))


def _in_millimetres(voxels: Voxels) -> Voxels:
    nifti, fields = voxels.header.nifti, voxels.header.metadata
    metadata = {key: text for key, text in fields.items() if key != "space units"}
    return voxels.holding(voxels.array, nifti=nifti and replace(nifti, units="mm"), metadata=metadata)


def with_scaled_spacing(voxels: Voxels, factor: float, *, origin: bool) -> Voxels:
    scale = np.diag([factor, factor, factor, 1.0])
    return _in_millimetres(_moved(voxels, voxels.array, lambda affine: scale @ affine if origin else affine @ scale))


def with_one_form(voxels: Voxels, keep: str) -> Voxels:
    nifti = voxels.header.nifti
    form = (nifti.qform if keep == "qform" else nifti.sform) if nifti else None
    if nifti is None or form is None:
        raise Refused(f"its header has no {'qform' if keep == 'qform' else 'sform'}")
    left, _, right = np.linalg.svd(np.transpose(form.axes))  # the nearest axes at right angles
    spacing = (*map(abs, nifti.pixdim), *form.spacing[len(nifti.pixdim) :]) if keep == "pixdim" else form.spacing
    grid = Geometry.from_affine(np.column_stack([left @ right * spacing, form.origin]).tolist())
    return _placed(voxels, grid, nifti.qform_code if keep == "qform" else nifti.sform_code)


def resampled(voxels: Voxels, partner: Volume, *, linear: bool) -> Voxels:
    import SimpleITK

    itk: Any = SimpleITK
    header, shape = voxels.header, partner.spatial_shape
    if header.channel_axis is not None or len(shape) != len(header.shape):
        raise Refused("it has other axes than its partner")
    rank, array = len(shape), voxels.array
    new_to_old = np.linalg.inv(affine_of(_grid(header))) @ affine_of(_grid(partner))
    # Both images keep ITK's default placement, so that the transform runs from index to index.
    transform = itk.AffineTransform(new_to_old[:rank, :rank].ravel().tolist(), new_to_old[:rank, 3].tolist())
    slope, intercept = voxels.scaling
    rounds = linear and array.dtype.kind in "iu"  # ITK would cut 65.9999 down to 65
    image = itk.Resample(
        itk.GetImageFromArray(array.T, isVector=False),
        size=shape,
        transform=transform,
        interpolator=itk.sitkLinear if linear else itk.sitkNearestNeighbor,
        defaultPixelValue=float(array.min()) if linear else -intercept / slope,
        outputPixelType=itk.sitkFloat32 if rounds else itk.sitkUnknown,
    )
    values = itk.GetArrayFromImage(image).T
    result = with_header_of(voxels.holding(np.rint(values).astype(array.dtype) if rounds else values), partner)
    if not linear and _filled(result) < _LEAST_KEPT * _filled(voxels):
        raise Refused(f"most of it lies outside {partner.where}, so the two may not belong together")
    return result


def _filled(voxels: Voxels) -> float:
    return int(np.count_nonzero(voxels.values())) * math.prod(voxels.header.spacing or ())
