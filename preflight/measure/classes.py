"""Count the values of a label by its runs, and notice early that an array is no label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.raw import Shape
from preflight.model.stats import ClassStats

FEW_VALUES = 64
MOST_VALUES = 65_536
MOST_LOCATED = 256

_FEW_FRACTIONS = 16
_SMALL_BLOCK, _SHORT_ROW = 16_384, 8
_SHORTEST_MEAN_RUN = 2.5
_SCATTERED, _LARGEST_TONE = 0.25, 0.25
_RUNS_HELD = 50_000
_COUNT, _RUNS, _BETWEEN, _PLANES, _MOMENTS = range(5)

Table = tuple[NDArray[Any], NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]
"""Values, then with a column for each: sums (counts, and a moment an axis), lowest index and highest index."""


class ClassCounter:
    """Takes an array's blocks in order. Runs of 0 are never looked at, so background is nearly free."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._position = 0
        self._runs: list[tuple[NDArray[Any], ...]] = []
        self._held = 0
        self._table: Table | None = None
        self._whole = True
        self.counting = True
        """False once the array has shown itself to hold intensities."""

    def skip(self, voxels: int) -> None:
        self._position += voxels

    def add(self, corner: Shape, block: NDArray[Any], whole: bool, span: float) -> None:
        """`span` is the block's maximum less its minimum."""
        flat = block.ravel()
        self._whole &= whole
        if (span > FEW_VALUES or not whole) and _holds_intensities(flat, whole):
            self.counting = False
            return
        edges = np.empty(flat.size + 1, bool)
        np.not_equal(flat[1:], flat[:-1], out=edges[1:-1])
        edges[:: block.shape[-1]] = True
        if flat.size > _SMALL_BLOCK and block.shape[-1] > _SHORT_ROW and np.count_nonzero(edges) > flat.size // 2:
            self._add_noise(corner, block)
        else:
            self._add_runs(flat, edges.nonzero()[0])
        self._position += flat.size

    def classes(self, voxels: int) -> tuple[ClassStats, ...] | None:
        """`voxels` is the number of finite ones; those that no run holds are the zeros."""
        self._settle()
        if not self.counting or (self._table and _is_smooth_picture(self._table)):
            return None
        found = []
        if self._table:
            values, sums, low, high = (part.T.tolist() for part in self._table)
            for value, row, first, last in zip(values, sums, low, high, strict=True):
                count, runs, between, planes = map(int, row[:_MOMENTS])
                if len(values) > MOST_LOCATED:
                    found.append(ClassStats(float(value), count))
                    continue
                box = tuple((start, end + 1) for start, end in zip(first, last, strict=True))
                centroid = tuple(moment / count for moment in row[_MOMENTS:])
                found.append(ClassStats(float(value), count, box, centroid, runs, between, planes))
        if zeros := voxels - sum(entry.count for entry in found):
            found.append(ClassStats(0.0, zeros))
        return tuple(sorted(found, key=lambda entry: entry.value))

    def _add_runs(self, flat: NDArray[Any], edges: NDArray[np.intp]) -> None:
        values = flat.take(edges[:-1])
        kept = values.nonzero()[0]
        starts = edges.take(kept)
        neighbours = values.take(kept - 1, mode="clip"), values.take(kept + 1, mode="clip")
        self._runs.append((values.take(kept), starts + self._position, edges.take(kept + 1) - starts, *neighbours))
        self._held += kept.size
        if self._held > _RUNS_HELD:
            self._settle()

    def _add_noise(self, corner: Shape, block: NDArray[Any]) -> None:
        """Where nearly every voxel is a run, counts stay exact and each value is taken to fill the block."""
        self._settle()
        if block.dtype in (np.uint8, np.int16):
            lowest = int(block.min())
            counts = np.bincount(np.subtract(block.ravel(), lowest, dtype=np.intp))
            values = np.arange(lowest, lowest + counts.size)
        else:
            values, counts = np.unique(block, return_counts=True)
        kept = (values != 0) & (counts > 0)
        values, counts = values[kept], counts[kept]
        low = np.array(corner)[:, None].repeat(values.size, 1)
        high = low + np.array(block.shape)[:, None] - 1
        sums = np.vstack([counts, counts, 0 * counts, high[0] - low[0] + 1, counts * (low + high) / 2])
        self._merge((values, sums, low, high))

    def _settle(self) -> None:
        runs, held, self._runs, self._held = self._runs, self._held, [], 0
        if not held or not self.counting:
            return
        values, starts, lengths, before, after = (
            runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
        )
        low = np.empty((len(self._shape), values.size), np.int64)
        for axis in range(len(self._shape) - 1, 0, -1):
            starts, low[axis] = np.divmod(starts, self._shape[axis])
        low[0] = starts
        high = low.copy()
        high[-1] += lengths - 1
        sums = np.empty((_MOMENTS + len(low), values.size))
        sums[_COUNT], sums[_RUNS], sums[_PLANES] = lengths, 1, high[0] - low[0] + 1
        sums[_BETWEEN] = lengths * (
            (lengths <= 2) & (before != values) & (after != values) & ((before < values) == (values < after))
        )
        np.multiply(low + high, lengths / 2, out=sums[_MOMENTS:])
        self._merge(_by_value((values, sums, low, high)))

    def _merge(self, table: Table) -> None:
        if self._table:
            values, sums, low, high = (np.concatenate(pair, -1) for pair in zip(self._table, table, strict=True))
            table = _by_value((values, sums, low, high))
        self._table = table
        values, sums = table[:2]
        if values.size > FEW_VALUES:
            smooth = self._whole and sums[_COUNT].sum() >= _SHORTEST_MEAN_RUN * sums[_RUNS].sum()
            self.counting = bool(smooth) and values.size < MOST_VALUES


def _by_value(table: Table) -> Table:
    """One column for each distinct value, from columns in the order of storage."""
    order = table[0].argsort(kind="stable")
    values, sums, low, high = (part.take(order, -1) for part in table)
    first = np.empty(values.size, bool)
    first[0] = True
    np.not_equal(values[1:], values[:-1], out=first[1:])
    sums[_PLANES, 1:] -= ~first[1:] & (low[0, 1:] == high[0, :-1])  # a plane that the column before has counted
    at = first.nonzero()[0]
    return values[at], np.add.reduceat(sums, at, 1), np.minimum.reduceat(low, at, 1), np.maximum.reduceat(high, at, 1)


def _is_smooth_picture(table: Table) -> bool:
    """An enlarged or blurred photograph has runs as long as a label's. But each of its values turns up all over it."""
    values, sums, low, high = table
    if not FEW_VALUES < values.size <= MOST_LOCATED:
        return False
    counts, boxes = sums[_COUNT], (high - low + 1.0).prod(0)
    whole = (high.max(1) - low.min(1) + 1.0).prod()
    # An interpolated mask is mostly one value, and instances that share an id have background between them.
    is_filled = 2 * counts.sum() > whole and counts.max() < _LARGEST_TONE * counts.sum()
    return bool(is_filled and 2 * counts[boxes > _SCATTERED * whole].sum() > counts.sum())


def _holds_intensities(flat: NDArray[Any], whole: bool) -> bool:
    """A quick look at some voxels and their neighbours, which spares most images the counting."""
    step = max(1, flat.size // 300) | 1
    sample = flat[:-1:step]
    distinct = len(set(sample.tolist()))
    if distinct <= _FEW_FRACTIONS:
        return False
    noisy = np.count_nonzero(sample != flat[1::step]) * _SHORTEST_MEAN_RUN > 1.5 * np.count_nonzero(sample)
    many = distinct > FEW_VALUES + 1
    return bool(many and noisy if whole else many or noisy)
