"""The facts of one array or channel, gathered block by block, with every axis in the order of storage."""

import math
import struct
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from preflight.formats.raw import Shape
from preflight.measure.classes import ClassCounter
from preflight.measure.grid import Sampler, encode
from preflight.model.stats import Box, ClassStats, Stats


class Tally:
    """`hidden_axis` holds channels that are measured as one, and is left out of the positions reported."""

    def __init__(self, shape: Shape, hidden_axis: int | None = None) -> None:
        self._shape = shape
        self._hidden_axis = hidden_axis
        self._minimum, self._maximum = math.inf, -math.inf
        self._nan = self._infinite = 0
        self._whole = True
        self._hash = xxhash.xxh3_128()
        self._box: Box | None = None
        self._sampler = Sampler(shape, hidden_axis)
        self._counter = ClassCounter(shape)

    def add(self, corner: Shape, block: NDArray[Any]) -> bool:
        """False for a block of zeros."""
        block = computable(block)
        high = float(block.max())
        low = 0.0 if block.dtype.kind == "u" and not block.item(0) else float(block.min())
        if math.isfinite(low) and math.isfinite(high):
            self._minimum, self._maximum = min(self._minimum, low), max(self._maximum, high)
        else:
            block = self._without_non_finite(block)
            low, high = float(block.min()), float(block.max())
        if low == high == 0:
            self._hash.update(b"0")
            self._counter.skip(block.size)
            return False
        narrow, whole = narrowed(block, low, high)
        self._whole &= whole
        self._hash.update(narrow.dtype.str.encode())
        self._hash.update(narrow.data)
        exact = narrow if narrow.dtype.kind != "f" else block
        self._sampler.add(corner, exact)
        self._widen_box(corner, exact, dense=low > 0 or high < 0)
        if self._counter.counting:
            self._counter.add(corner, exact, whole, high - low)
        return True

    def stats(self, reverse: bool) -> Stats:
        """With `reverse`, positions have the fastest axis first."""
        axes = [axis for axis in range(len(self._shape)) if axis != self._hidden_axis][:: -1 if reverse else 1]
        samples = self._sampler.samples
        if self._hidden_axis is not None:
            samples = samples.squeeze(self._hidden_axis)
        small_integers = self._whole and self._minimum >= 0 and self._maximum < 256
        grid, percentiles = encode(samples.T if reverse else samples, small_integers)
        voxels = math.prod(self._shape)
        classes = self._counter.classes(voxels - self._nan - self._infinite)
        if classes and axes != list(range(len(self._shape))):
            classes = tuple(_along(entry, axes) for entry in classes)
        self._hash.update(struct.pack("<3Q", voxels, self._nan, self._infinite))
        any_finite = self._minimum <= self._maximum
        return Stats(
            voxels=voxels,
            minimum=self._minimum if any_finite else 0.0,
            maximum=self._maximum if any_finite else 0.0,
            nan=self._nan,
            infinite=self._infinite,
            whole=self._whole,
            digest=self._hash.hexdigest(),
            percentiles=percentiles,
            grid=grid,
            nonzero_box=self._box and tuple(self._box[axis] for axis in axes),
            classes=classes,
        )

    def _without_non_finite(self, block: NDArray[Any]) -> NDArray[Any]:
        finite = np.isfinite(block)
        kept = block[finite]
        nan = int(np.count_nonzero(np.isnan(block)))
        self._nan += nan
        self._infinite += block.size - kept.size - nan
        if kept.size:
            self._minimum, self._maximum = min(self._minimum, float(kept.min())), max(self._maximum, float(kept.max()))
        return np.where(finite, block, block.dtype.type(0))

    def _widen_box(self, corner: Shape, block: NDArray[Any], dense: bool) -> None:
        spanned = tuple((start, start + length) for start, length in zip(corner, block.shape, strict=True))
        if not dense and not (block.item(0) and block.item(-1)):
            spanned = tuple((start + a, start + b) for start, (a, b) in zip(corner, _nonzero_box(block), strict=True))
        self._box = union(self._box, spanned)


def union(a: Box | None, b: Box | None) -> Box | None:
    if not a or not b:
        return a or b
    return tuple((min(p[0], q[0]), max(p[1], q[1])) for p, q in zip(a, b, strict=True))


def _nonzero_box(block: NDArray[Any]) -> list[tuple[int, int]]:
    """From the outside in: the ends along one axis, and then only what lies between them, folded along it."""
    mask = block != 0
    box = []
    while True:
        flat, stride = mask.tobytes(), mask.size // len(mask)
        first, last = flat.find(1) // stride, flat.rfind(1) // stride
        box.append((first, last + 1))
        if mask.ndim == 1:
            return box
        mask = mask[first] if first == last else np.logical_or.reduce(mask[first : last + 1])


def computable(block: NDArray[Any]) -> NDArray[Any]:
    """Contiguous, real, in native byte order, and of a type that NumPy computes on quickly."""
    if block.dtype.kind == "c":
        block = np.abs(block)
    if block.dtype.kind == "b":
        return np.ascontiguousarray(block, np.uint8)
    if block.dtype.kind == "f":
        return np.ascontiguousarray(block, np.float32 if block.itemsize <= 4 else np.float64)
    return np.ascontiguousarray(block, block.dtype.newbyteorder("="))


def narrowed(block: NDArray[Any], low: float, high: float) -> tuple[NDArray[Any], bool]:
    """The block in the one type that its values alone decide, for hashing, and whether they are whole numbers."""
    integers = block.dtype.kind != "f"
    if not integers and not (low.is_integer() and high.is_integer() and _is_whole(block.ravel()[::1021])):
        return block.astype(np.float32, copy=False), False
    target = np.uint8 if low >= 0 and high < 256 else np.int16 if low >= -32768 and high < 32768 else np.float32
    if target is np.float32:
        return block.astype(np.float32, copy=False), integers or _is_whole(block)
    narrow = block.astype(target, copy=False)
    if integers or (narrow == block).all():
        return narrow, True
    return block.astype(np.float32, copy=False), False


def _is_whole(values: NDArray[Any]) -> bool:
    return bool((np.rint(values) == values).all())


def _along(entry: ClassStats, axes: list[int]) -> ClassStats:
    if not entry.box:
        return entry
    box, centroid = tuple(entry.box[axis] for axis in axes), tuple(entry.centroid[axis] for axis in axes)
    return ClassStats(entry.value, entry.count, box, centroid, entry.runs, entry.between, entry.planes)
