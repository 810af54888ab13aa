"""What one pass over the voxels found. Positions follow the order of `Volume.spatial_shape`."""

import zlib
from typing import TYPE_CHECKING

from preflight.model.fact import Fact

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Box = tuple[tuple[int, int], ...]
"""For each spatial axis, the first index and one past the last."""

PERCENTS = (0.5, 5.0, 25.0, 50.0, 75.0, 95.0, 99.5)


class ClassStats(Fact, array_like=True):
    """The voxels that hold one value.

    Only `count` is measured for 0 and where there are over 256 values, and also `runs` for several channels together.
    """

    value: float
    count: int
    box: Box = ()
    centroid: tuple[float, ...] = ()
    runs: int = 0
    """Unbroken stretches along the fastest axis; `count / runs` is a typical width."""
    between: int = 0
    """Voxels in runs of one or two that lie between a lower and a higher value, as interpolation leaves them."""
    planes: int = 0
    """Planes along the slowest axis that hold the value; fewer than the box spans means gaps."""


class Grid(Fact, array_like=True):
    """A coarse sample: up to 16 voxels an axis in 3D and 64 in 2D, at positions that mirror onto each other.

    Arrays of one spatial shape are sampled at the same positions. NaN and Inf are sampled as 0.
    """

    shape: tuple[int, ...]
    levels: bytes
    codes: bytes
    deflated: bool = False

    def values(self) -> "NDArray[np.float32]":
        """The samples: exact where they hold at most 256 distinct values, else rounded to 256 quantiles."""
        import numpy as np

        return np.frombuffer(self.levels, "<f4").take(self.ranks())

    def ranks(self) -> "NDArray[np.uint8]":
        """For each sample, the index of its value among the sorted distinct values of `values()`."""
        import numpy as np

        codes = zlib.decompress(self.codes) if self.deflated else self.codes
        return np.frombuffer(codes, np.uint8).reshape(self.shape)


class Stats(Fact, array_like=True):
    """The values of an array, or of one channel, after the header's scaling."""

    voxels: int
    minimum: float
    """Of the finite values; 0 where there are none."""
    maximum: float
    nan: int
    infinite: int
    whole: bool
    """Every finite value is a whole number."""
    digest: str
    """Equal for equal values in equal storage order, whatever the format, dtype or compression."""
    percentiles: tuple[float, ...]
    """At 0.5, 5, 25, 50, 75, 95 and 99.5 per cent, estimated from the grid's positions."""
    grid: Grid
    nonzero_box: Box | None
    """None where every voxel is 0."""
    classes: tuple[ClassStats, ...] | None
    """Every finite value, ascending. None where the array holds intensities: dozens of values that are fractions
    or change from voxel to voxel, or over 65,536 of any kind."""

    def percentile(self, percent: float) -> float:
        """One of the percentiles that were measured."""
        return self.percentiles[PERCENTS.index(percent)]

    @property
    def constant(self) -> bool:
        return self.minimum == self.maximum


class Rows(Fact, array_like=True):
    """For each index of the slowest axis of an array without a header, which may be a stack of samples."""

    packed_ranges: bytes
    packed_digests: bytes

    def ranges(self) -> "NDArray[np.float32]":
        """Each row's lowest and highest value. They are not both finite where the row holds NaN or Inf."""
        import numpy as np

        return np.frombuffer(self.packed_ranges, "<f4").reshape(-1, 2)

    def digests(self) -> "NDArray[np.uint64]":
        """Equal for rows of equal values, whatever the dtype."""
        import numpy as np

        return np.frombuffer(self.packed_digests or self.packed_ranges, "<u8")


class Slices(Fact, array_like=True):
    """How the slices along one axis of a 3D image follow each other, from up to 24x24 samples of each.

    A step is the distance between the samples of two neighbouring slices.
    """

    axis: int
    smoothness: float = 0.0
    """The mean step over the mean distance of slices that lie two apart: near 1 where they are in no order."""
    jumps: float = 0.0
    """The share of the slices that are clearly more like a distant slice than like either neighbour."""
    by_name: float = 1.0
    """The mean step after undoing the order 1, 10, 11, 2, over the mean step as stored."""
    period: int = 0
    """The number of slices after which they start again; 0 where they do not."""
    doubled: bool = False
    """Each slice is there twice in a row, while the voxels within a slice are not."""
    misplaced: tuple[int, int] | None = None
    """A slice that fits neither of its neighbours, and a distant one that it resembles."""
    blank: tuple[tuple[int, int, float], ...] = ()
    """The first and last slice of the first few gaps, and the share of a slice that holds one value there."""
