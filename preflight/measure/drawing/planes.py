"""Which voxels a view shows, which way up, and in what proportions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preflight.measure.drawing.sampling import Drawable, Points
from preflight.model.geometry import Geometry

_LARGEST_ENTRY = 1e9
_OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))
# As radiologists look at them: the directions of the right and the bottom edge.
_ANATOMICAL = {"axial": ("L", "P"), "coronal": ("L", "I"), "sagittal": ("P", "I")}


@dataclass(frozen=True)
class Plane:
    caption: str
    sides: str
    width: int
    height: int
    points: Points
    """By axis, row and column."""


@dataclass(frozen=True)
class _Direction:
    axis: int
    backwards: bool = False


def spacing_of(source: Drawable) -> tuple[float, ...] | None:
    """None where the file gives none that could be drawn."""
    spacing = source.volume.spacing
    return (*spacing, 1.0, 1.0)[:3] if spacing and all(0 < size < math.inf for size in spacing) else None


def planes(source: Drawable, centre: tuple[int, ...], pixels: int) -> list[Plane]:
    """Three through a volume and one of a picture, all to one scale, on which the longest side has `pixels`."""
    shape = source.shape
    extents = [length * size for length, size in zip(shape, spacing_of(source) or (1, 1, 1), strict=True)]
    scale = pixels / max((extent for extent, length in zip(extents, shape, strict=True) if length > 1), default=1)
    found = []
    for name, sides, across, down in _orientations(source):
        if shape[across.axis] == 1 or shape[down.axis] == 1:
            continue
        normal = 3 - across.axis - down.axis
        width, height = (max(1, round(extents[direction.axis] * scale)) for direction in (across, down))
        columns, rows = _indices(shape, across, 2 * width), _indices(shape, down, 2 * height)
        points = np.full((3, rows.size, columns.size), centre[normal], np.int64)
        points[across.axis], points[down.axis] = columns, rows[:, None]
        caption = f"{name} {centre[normal]}" if shape[normal] > 1 else ""
        found.append(Plane(caption, sides, width, height, points))
    return found


def moved(points: Points, origin: Geometry, target: Geometry) -> Points | None:
    """The indices, in another grid, of the same places in the world. None where a header allows no such map."""
    try:
        matrix = np.linalg.inv(_affine(target)) @ _affine(origin)
    except np.linalg.LinAlgError:
        return None
    if not (np.abs(matrix) < _LARGEST_ENTRY).all():
        return None
    return np.asarray(np.rint(matrix[:3, :3] @ points + matrix[:3, 3:]), np.int64)


def _orientations(source: Drawable) -> list[tuple[str, str, _Direction, _Direction]]:
    volume = source.volume
    if volume.geometry and spacing_of(source) and len(volume.spatial_shape) > 2:
        codes = volume.geometry.orientation
        return [
            (name, _OPPOSITE[right] + right + _OPPOSITE[below] + below, _towards(right, codes), _towards(below, codes))
            for name, (right, below) in _ANATOMICAL.items()
        ]
    fast, middle, slow = (0, 1, 2) if volume.first_axis_fastest else (2, 1, 0)
    pairs = ((fast, middle), (fast, slow), (middle, slow))
    return [(f"axis {3 - across - down} at", "", _Direction(across), _Direction(down)) for across, down in pairs]


def _towards(side: str, codes: str) -> _Direction:
    return _Direction(codes.index(side)) if side in codes else _Direction(codes.index(_OPPOSITE[side]), backwards=True)


def _indices(shape: tuple[int, ...], direction: _Direction, most: int) -> Points:
    length = shape[direction.axis]
    count = min(length, most)
    indices = ((np.arange(count) + 0.5) * length / count).astype(np.int64)
    return indices[::-1] if direction.backwards else indices


def _affine(geometry: Geometry) -> NDArray[np.float64]:
    matrix = np.eye(4)
    matrix[:3, :3] = np.array(geometry.axes).T * geometry.spacing
    matrix[:3, 3] = geometry.origin
    return matrix
