"""The coarse sample of an array, and the percentiles that it gives."""

import bisect
import functools
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from preflight.formats.raw import Shape
from preflight.model.stats import PERCENTS, Grid

_SAMPLES_AN_AXIS = {0: 1, 1: 256, 2: 64, 3: 16, 4: 8, 5: 4, 6: 4}
_MOST_AXES_SAMPLED = 12
_LEVELS, _FEW_LEVELS = 256, 16
_CODES = np.arange(_LEVELS, dtype=np.uint8)
_FLOAT32_MAX = float(np.finfo(np.float32).max)

_Encoded = tuple[NDArray[Any], bytes, NDArray[np.float32]]
"""Levels, codes and percentiles."""


class Sampler:
    """`hidden_axis` holds channels, of which only the first is sampled."""

    def __init__(self, shape: Shape, hidden_axis: int | None) -> None:
        rank = sum(length > 1 for axis, length in enumerate(shape) if axis != hidden_axis)
        count = _SAMPLES_AN_AXIS.get(rank, 2 if rank <= _MOST_AXES_SAMPLED else 1)
        self._positions = [_positions(1 if axis == hidden_axis else n, count) for axis, n in enumerate(shape)]
        self._shape = shape
        self.samples = np.zeros([len(positions) for positions, _ in self._positions], np.float32)

    def add(self, corner: Shape, block: NDArray[Any]) -> None:
        place = []
        for axis, (positions, indices) in enumerate(self._positions):
            start, length = corner[axis], block.shape[axis]
            first, end = bisect.bisect_left(positions, start), bisect.bisect_left(positions, start + length)
            if first == end:
                return
            if end - first < length:
                block = block.take(indices if length == self._shape[axis] else indices[first:end] - start, axis)
            place.append(slice(first, end))
        self.samples[tuple(place)] = block.clip(-_FLOAT32_MAX, _FLOAT32_MAX) if block.dtype == np.float64 else block


def encode(samples: NDArray[np.float32], small_integers: bool) -> tuple[Grid, tuple[float, ...]]:
    """A byte a sample, and the percentiles. `small_integers` promises whole numbers from 0 to 255."""
    flat = samples.ravel()
    if not flat.size:
        return Grid(samples.shape, b"", b""), (0.0,) * len(PERCENTS)
    levels, codes, percentiles = _by_counting(flat) if small_integers else _by_sorting(flat)
    few = levels.size <= _FEW_LEVELS
    stored = isal_zlib.compress(codes, 1) if few else codes
    return Grid(samples.shape, levels.astype("<f4").tobytes(), stored, deflated=few), tuple(percentiles.tolist())


def _by_counting(flat: NDArray[np.float32]) -> _Encoded:
    values = flat.astype(np.uint8)
    counts = np.bincount(values, minlength=_LEVELS)
    levels = counts.nonzero()[0]
    ranks = np.zeros(_LEVELS, np.uint8)
    ranks[levels] = _CODES[: levels.size]
    percentiles = counts.cumsum().searchsorted(_picks(flat.size)[0], "right").astype(np.float32)
    return levels, values.tobytes().translate(ranks.tobytes()), percentiles


def _by_sorting(flat: NDArray[np.float32]) -> _Encoded:
    at_percents, at_levels, indices = _picks(flat.size)
    # One sort of integers that hold the value above the index is several times as quick as argsort.
    bits = flat.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    keys <<= 32
    keys |= indices
    keys.sort()
    keys &= 0xFFFFFFFF
    ordered = flat.take(keys)
    levels = _distinct(ordered)
    if levels.size > _LEVELS:
        levels = _distinct(ordered.take(at_levels))
    codes = np.empty(flat.size, np.uint8)
    codes[keys] = _nearest(levels, ordered)
    return levels, codes.tobytes(), ordered.take(at_percents)


def _nearest(levels: NDArray[np.float32], ordered: NDArray[np.float32]) -> NDArray[np.uint8]:
    halfway = (levels[:-1].astype(np.float64) + levels[1:]) / 2
    ends = np.empty(levels.size + 1, np.intp)
    ends[0], ends[-1] = 0, ordered.size
    ends[1:-1] = ordered.astype(np.float64).searchsorted(halfway)
    return _CODES[: levels.size].repeat(ends[1:] - ends[:-1])


def _distinct(ordered: NDArray[np.float32]) -> NDArray[np.float32]:
    first = np.empty(ordered.size, bool)
    first[0] = True
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered[first]


@functools.lru_cache(1024)
def _positions(length: int, count: int) -> tuple[list[int], NDArray[np.intp]]:
    half = [(2 * n + 1) * length // (2 * count) for n in range(count // 2)]
    positions = list(range(length)) if length <= count else [*half, *(length - 1 - n for n in half[::-1])] or [0]
    return positions, np.array(positions, np.intp)


@functools.lru_cache(256)
def _picks(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int64]]:
    at_percents = np.rint(np.array(PERCENTS) / 100 * (size - 1))
    return (
        at_percents.astype(np.intp),
        np.linspace(0, size - 1, _LEVELS).round().astype(np.intp),
        np.arange(size, dtype=np.int64),
    )
