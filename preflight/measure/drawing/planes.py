"""Which voxels a view shows, which way up, and in what proportions."""

import math
from dataclasses import dataclass

import numpy as np

from preflight.measure.drawing.sampling import Drawable, Points
from preflight.model.geometry import Geometry
from preflight.rewriting.voxels import affine_of

_LARGEST_ENTRY = 1e9
_LONGEST = 4.0
_SHORTEST, _SHORTEST_WITHOUT_SPACING = 0.25, 0.5
"""As multiples of the middle extent."""
_SMALL = 200
_ALONE = 1.5
"""A single view may have so many times the pixels a side, for about the bytes of three."""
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
    voxels: int
    centre: tuple[float, float]
    """Where the other views cross it, in per cent from the left and from the top."""


@dataclass(frozen=True)
class _Direction:
    axis: int
    backwards: bool = False


def _spacing_of(source: Drawable) -> tuple[float, ...] | None:
    """None where the file gives none that could be drawn."""
    spacing = source.volume.spacing
    return (*spacing, 1.0, 1.0)[:3] if spacing and all(0 < size < math.inf for size in spacing) else None


def proportions(source: Drawable) -> tuple[list[float], str]:
    """The extent of each axis, and a note where it is not the true one. No view is too thin to see."""
    spacing = _spacing_of(source)
    extents = [length * size for length, size in zip(source.shape, spacing or (1, 1, 1), strict=True)]
    if 1 in source.shape:
        return extents, ""
    middle = sorted(extents)[1]
    least = middle * (_SHORTEST if spacing else _SHORTEST_WITHOUT_SPACING)
    drawn = [min(max(extent, least), middle * _LONGEST) for extent in extents]
    changes = [
        f"axis {axis} is {'stretched' if new > old else 'squeezed'} {max(new / old, old / new):.1f} times"
        for axis, (old, new) in enumerate(zip(extents, drawn, strict=True))
        if new != old
    ]
    reason = "Not to scale" if spacing else "The file has no spacing"
    return (
        drawn,
        f"{reason}: {', and '.join(changes) or 'voxels are drawn as cubes'}." if changes or not spacing else "",
    )


def planes(source: Drawable, centre: tuple[int, ...], pixels: int) -> list[Plane]:
    """Three through a volume and one of a picture, all to one scale, on which the longest side has `pixels`."""
    shape, (extents, _) = source.shape, proportions(source)
    longest = max((extent for extent, length in zip(extents, shape, strict=True) if length > 1), default=1)
    scale = pixels * (_ALONE if 1 in shape else 1) / longest
    dense = 2 if pixels <= _SMALL or 1 in shape else 1  # samples a pixel, which average the noise away
    found = []
    for name, sides, across, down in _orientations(source):
        if shape[across.axis] == 1 or shape[down.axis] == 1:
            continue
        normal = 3 - across.axis - down.axis
        width, height = (max(1, round(extents[direction.axis] * scale)) for direction in (across, down))
        columns, rows = _indices(shape, across, dense * width, centre), _indices(shape, down, dense * height, centre)
        points = np.full((3, rows.size, columns.size), centre[normal], np.int64)
        points[across.axis], points[down.axis] = columns, rows[:, None]
        caption = f"{name} slice {centre[normal]}" if shape[normal] > 1 else ""
        crossing = _place(shape, across, centre), _place(shape, down, centre)
        found.append(Plane(caption, sides, width, height, points, shape[across.axis] * shape[down.axis], crossing))
    return found


def moved(points: Points, origin: Geometry, target: Geometry) -> Points | None:
    """The indices, in another grid, of the same places in the world. None where a header allows no such map."""
    try:
        matrix = np.linalg.inv(affine_of(target)) @ affine_of(origin)
    except np.linalg.LinAlgError:
        return None
    if not (np.abs(matrix) < _LARGEST_ENTRY).all():
        return None
    return np.asarray(np.rint(matrix[:3, :3] @ points + matrix[:3, 3:]), np.int64)


def _orientations(source: Drawable) -> list[tuple[str, str, _Direction, _Direction]]:
    volume = source.volume
    if volume.geometry and _spacing_of(source) and len(volume.spatial_shape) > 2:
        codes = volume.geometry.orientation
        return [
            (name, _OPPOSITE[right] + right + _OPPOSITE[below] + below, _towards(right, codes), _towards(below, codes))
            for name, (right, below) in _ANATOMICAL.items()
        ]
    fast, middle, slow = (0, 1, 2) if volume.first_axis_fastest else (2, 1, 0)
    pairs = ((fast, middle), (fast, slow), (middle, slow))
    return [(f"axis {3 - across - down},", "", _Direction(across), _Direction(down)) for across, down in pairs]


def _towards(side: str, codes: str) -> _Direction:
    return _Direction(codes.index(side)) if side in codes else _Direction(codes.index(_OPPOSITE[side]), backwards=True)


def _indices(shape: tuple[int, ...], direction: _Direction, most: int, centre: tuple[int, ...]) -> Points:
    length, own = shape[direction.axis], centre[direction.axis]
    count = min(length, most)
    indices = ((np.arange(count) + 0.5) * length / count).astype(np.int64)
    indices[np.abs(indices - own).argmin()] = own  # it may be the one faulty voxel
    return indices[::-1] if direction.backwards else indices


def _place(shape: tuple[int, ...], direction: _Direction, centre: tuple[int, ...]) -> float:
    share = (centre[direction.axis] + 0.5) / shape[direction.axis]
    return round(100 * (1 - share if direction.backwards else share), 2)
