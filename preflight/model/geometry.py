"""Where a grid of voxels lies in the world."""

import itertools
import math
from collections.abc import Sequence

from preflight.model.fact import Fact

Vector = tuple[float, float, float]

_WORLD_AXIS = {"R": 0, "L": 0, "A": 1, "P": 1, "S": 2, "I": 2}


class Geometry(Fact, array_like=True):
    """A voxel grid in RAS+ world space, whatever the file's own convention. A 2D grid gets a third axis of size 1."""

    spacing: Vector
    origin: Vector
    axes: tuple[Vector, Vector, Vector]
    """The unit vector along which each index grows."""

    @classmethod
    def from_affine(cls, rows: Sequence[Sequence[float]]) -> "Geometry":
        """From the first three rows of a voxel-to-RAS matrix."""
        i, j, k, origin = ((float(rows[0][n]), float(rows[1][n]), float(rows[2][n])) for n in range(4))
        return cls((math.hypot(*i), math.hypot(*j), math.hypot(*k)), origin, (_unit(i), _unit(j), _unit(k)))

    def position(self, index: Sequence[float]) -> Vector:
        """The world position of a voxel's centre."""
        x, y, z = self.origin
        for steps, size, axis in zip(index, self.spacing, self.axes, strict=False):
            x, y, z = x + steps * size * axis[0], y + steps * size * axis[1], z + steps * size * axis[2]
        return x, y, z

    def corner_shift(self, other: "Geometry", shape: Sequence[int]) -> float:
        """The largest displacement of a corner of `shape` from this grid to the other, in this grid's voxels."""
        if self == other:
            return 0.0
        sizes = [size if size > 0 else 1.0 for size in self.spacing]
        largest = 0.0
        for corner in itertools.product(*((0, length - 1) for length in shape[:3])):
            gap = [a - b for a, b in zip(self.position(corner), other.position(corner), strict=True)]
            shift = math.hypot(*(_dot(gap, axis) / size for axis, size in zip(self.axes, sizes, strict=True)))
            largest = max(largest, shift if math.isfinite(shift) else math.inf)
        return largest

    @property
    def orientation(self) -> str:
        """The anatomical direction towards which each index grows, as nibabel names it: "RAS", "LPS" and so on."""
        first, second, third = self.axes
        nearest = max(
            itertools.permutations(range(3)), key=lambda w: abs(first[w[0]]) + abs(second[w[1]]) + abs(third[w[2]])
        )
        return "".join(
            ("RAS" if axis[world] >= 0 else "LPI")[world] for axis, world in zip(self.axes, nearest, strict=True)
        )

    def axis_order(self, orientation: str) -> list[tuple[int, bool]]:
        """For each axis of that orientation: the stored axis that runs along it, and whether it runs backwards."""
        stored = self.orientation
        along = {_WORLD_AXIS[letter]: axis for axis, letter in enumerate(stored)}
        return [(along[_WORLD_AXIS[letter]], letter not in stored) for letter in orientation]

    def reoriented(self, shape: Sequence[int], orientation: str) -> tuple[tuple[int, ...], "Geometry"]:
        """The shape, with three axes, and the grid of the same voxels when they are stored in that orientation."""
        lengths, order = (*shape, 1, 1), self.axis_order(orientation)
        origin = self.position([lengths[axis] - 1 if backwards else 0 for axis, backwards in sorted(order)])
        steps = [(axis, -self.spacing[axis] if backwards else self.spacing[axis]) for axis, backwards in order]
        rows = [[*(self.axes[axis][world] * step for axis, step in steps), origin[world]] for world in range(3)]
        return tuple(lengths[axis] for axis, _ in order), Geometry.from_affine(rows)

    @property
    def shear(self) -> float:
        """The largest cosine between two axes: 0 where they stand at right angles."""
        return max(abs(_dot(a, b)) for a, b in itertools.combinations(self.axes, 2))


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vector: Vector) -> Vector:
    length = math.hypot(*vector) or 1.0
    return vector[0] / length, vector[1] / length, vector[2] / length
