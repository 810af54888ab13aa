"""Slabs from a stream of packed values."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from preflight.formats.limits import check_decoded_size
from preflight.model.file import Problem
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text
from preflight.model.volume import Volume

BLOCK_VOXELS = 1 << 19

Shape = tuple[int, ...]


class ByteStream(Protocol):
    def readinto(self, buffer: memoryview, /) -> int | None: ...


class Plain:
    """An uncompressed file, with the interface of Inflated."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.read = file.read
        self.readinto = file.readinto

    def skip(self, count: int) -> None:
        self._file.seek(count, io.SEEK_CUR)

    def finish(self) -> int:
        return -self._file.tell() + self._file.seek(0, io.SEEK_END)


def storage_shape(header: Volume) -> Shape:
    """The shape with the slowest axis first."""
    return header.shape[::-1] if header.first_axis_fastest else header.shape


def boxes(shape: Shape, most: int = BLOCK_VOXELS, multiple_of: Sequence[int] = ()) -> Iterator[tuple[Shape, Shape]]:
    """Cut an array into consecutive boxes of at most `most` voxels, and give each one's corner and shape.

    The cuts keep to `multiple_of` along the axis that is cut, where a box is thick enough for that.
    """
    if math.prod(shape) <= most:
        if all(shape):
            yield (0,) * len(shape), shape
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    inner = shape[axis + 1 :]
    step = most // math.prod(inner)
    if multiple_of and step > multiple_of[axis]:
        step -= step % multiple_of[axis]
    for outer in _indices(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, start, *(0,) * len(inner)), (*(1,) * axis, min(step, shape[axis] - start), *inner)


def slabs(stream: ByteStream, header: Volume, dtype: "np.dtype[Any]") -> Iterator[NDArray[Any]]:
    """The array that `header` describes, from the stream's position on. `dtype` carries the byte order."""
    check_decoded_size(header.shape, dtype.itemsize)
    buffer = np.empty(min(math.prod(header.shape), BLOCK_VOXELS) * dtype.itemsize, np.uint8)
    done = 0
    for _, shape in boxes(storage_shape(header)):
        wanted = buffer[: math.prod(shape) * dtype.itemsize]
        filled = 0
        while filled < wanted.size and (count := stream.readinto(wanted[filled:].data)):
            filled += count
        done += filled
        if filled < wanted.size:
            raise truncation(header, done, dtype.itemsize)
        yield wanted.view(dtype)


def truncation(header: Volume, bytes_found: int, itemsize: int) -> Unreadable:
    shape = storage_shape(header)
    expected = math.prod(shape) * itemsize
    rank = len(header.spatial_shape)
    if rank < 2:
        return Unreadable("truncated", f"truncated after {size_text(bytes_found)} of {size_text(expected)} of values")
    interleaved = header.channel_axis == (0 if header.first_axis_fastest else len(shape) - 1)
    parts = math.prod(shape[: len(shape) - interleaved - (2 if rank > 2 else 1)])
    noun = "slices" if rank > 2 else "rows"
    return Unreadable("truncated", f"truncated after {bytes_found * parts // expected:,} of {parts:,} {noun}")


def surplus(left_over: list[int]) -> Iterator[Problem]:
    if any(left_over):
        yield Problem("trailing-data", f"it holds {size_text(sum(left_over))} more than the header declares")


def _indices(shape: Shape) -> Iterator[Shape]:
    """As itertools.product over ranges, which would first build each range of a lying header in memory."""
    if not shape:
        return iter([()])
    rows = (((first, *rest) for rest in _indices(shape[1:])) for first in range(shape[0]))
    return itertools.chain.from_iterable(rows)
