"""A whole array in memory, with its header."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from preflight.model.geometry import Geometry
from preflight.model.plugin import Stream
from preflight.model.volume import Volume

Array = NDArray[Any]
Tick = Callable[[], None]
"""Called now and then, to show that a worker has not stalled."""


class Refused(Exception):
    """Why a repair cannot be made without harm."""


class Voxels(NamedTuple):
    header: Volume
    array: Array
    """With the axes of `header.shape`. The values are as stored: a NIfTI header's scaling is not applied."""

    @property
    def scaling(self) -> tuple[float, float]:
        nifti = self.header.nifti
        return (nifti.slope, nifti.intercept) if nifti and not self.header.colour else (1.0, 0.0)

    def values(self) -> Array:
        """As a reader gives them."""
        slope, intercept = self.scaling
        return self.array if (slope, intercept) == (1, 0) else self.array.astype(np.float64) * slope + intercept

    def holding(self, array: Array, **fields: Any) -> "Voxels":
        """Other stored values under this header, of which `fields` change."""
        return Voxels(replace(self.header, shape=array.shape, dtype=array.dtype.name, **fields), array)

    def scaled_by(self, slope: float, intercept: float) -> "Voxels":
        nifti = self.header.nifti
        return self.holding(self.array, nifti=nifti and replace(nifti, slope=slope, intercept=intercept))

    def with_values(self, values: Array) -> "Voxels":
        """Without scaling, and in the stored type unless they do not fit into it."""
        own = self.array.dtype
        for dtype in (own, *map(np.dtype, ("int16", "int32", "float32"))):
            with np.errstate(all="ignore"):
                cast = values.astype(dtype, copy=False)
            if own.kind == "f" or np.array_equal(cast, values):
                return self.holding(cast).scaled_by(1, 0)
        return self.holding(values).scaled_by(1, 0)


def from_streams(items: Iterable[object], header: Volume, tick: Tick, *, can_skip: bool) -> Voxels:
    """The array that a format's reader gives for this header. With `can_skip`, the arrays before it stay unread."""
    for item in items:
        if not isinstance(item, Stream):
            continue
        if item.header.key == header.key and math.prod(item.header.shape) == math.prod(header.shape):
            flat, filled = np.empty(0, header.dtype), 0
            for slab in item.slabs:
                if not filled:
                    flat = np.empty(math.prod(header.shape), slab.dtype.newbyteorder("="))
                flat[filled : filled + slab.size] = slab.ravel()
                filled += slab.size
                tick()
            array = flat.reshape(header.shape, order="F" if header.first_axis_fastest else "C")
            return Voxels(header, array).scaled_by(1, 0)
        for _ in () if can_skip else item.slabs:
            tick()
    raise Refused("it has changed since it was scanned")


def affine_of(grid: Geometry) -> Array:
    """From voxel indices to RAS."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.transpose(grid.axes) * grid.spacing, grid.origin
    return matrix


def in_common_type(array: Array) -> Array:
    """NIfTI and ITK have neither bool nor float16."""
    if array.dtype.name in ("bool", "float16"):
        return array.astype(np.uint8 if array.dtype == bool else np.float32)
    return array
