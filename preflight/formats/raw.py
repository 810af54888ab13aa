"""Arrays of packed values: their slabs from a stream of bytes, and which axis holds channels."""

import abc
import io
import math
from collections.abc import Collection, Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.refusals import MAX_PADDING_BYTES, check_decoded_size
from preflight.model.file import Problem
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text
from preflight.model.volume import Volume

BLOCK_VOXELS = 1 << 19
_SCRATCH_BYTES = 1 << 20

Shape = tuple[int, ...]

_MOST_CHANNELS = 16
_MOST_COLOURS = 4
_COLOUR_COUNTS = (1, 3, 4)


class ByteStream(abc.ABC):
    """The bytes of a file as they are after decoding."""

    @abc.abstractmethod
    def readinto(self, buffer: memoryview, /) -> int:
        """0 means that the stream ended, or was cut; damage raises Unreadable."""

    def read(self, count: int) -> bytes:
        buffer = memoryview(bytearray(count))
        return bytes(buffer[: self.readinto(buffer)])

    def skip(self, count: int) -> int:
        """Pass over up to `count` bytes, and say how many there were."""
        scratch = memoryview(bytearray(min(count, _SCRATCH_BYTES)))
        skipped = 0
        while skipped < count and (step := self.readinto(scratch[: count - skipped])):
            skipped += step
        return skipped

    def finish(self) -> int:
        """Read on to the checksum, if there is one, and return the number of bytes that were left over."""
        left = self.skip(MAX_PADDING_BYTES) + 1 if self.read(1) else 0
        if left > MAX_PADDING_BYTES:
            raise Unreadable("too-large", f"over {size_text(MAX_PADDING_BYTES)} follow the voxels; that is the limit")
        return left


class Plain(ByteStream):
    """An uncompressed file."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file

    def readinto(self, buffer: memoryview, /) -> int:
        return self._file.readinto(buffer)

    def skip(self, count: int) -> int:
        """Past the end too, which the next read finds."""
        self._file.seek(count, io.SEEK_CUR)
        return count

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
    length, inner = shape[0], shape[1:]
    if step := most // math.prod(inner):
        if multiple_of and step > multiple_of[0] > 0:
            step -= step % multiple_of[0]
        for start in range(0, length, step):
            yield (start, *(0,) * len(inner)), (min(step, length - start), *inner)
    else:
        for index in range(length):
            yield from (((index, *corner), (1, *extent)) for corner, extent in boxes(inner, most, multiple_of[1:]))


def box_slices(corner: Shape, extent: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(corner, extent, strict=True))


def in_slabs(flat: NDArray[Any], voxels: int = BLOCK_VOXELS) -> Generator[NDArray[Any], None, None]:
    """Cut values that are in memory already."""
    return (flat[start : start + voxels] for start in range(0, flat.size, voxels))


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


def guess_channel_axis(shape: Shape, beside: Collection[Shape] = ()) -> int | None:
    """`beside` holds the shapes of the arrays in the same file: one that lacks a single short axis settles it."""
    if len(shape) < 3:
        return None
    for axis in (0, len(shape) - 1, 1):
        if shape[axis] <= _MOST_CHANNELS and shape[:axis] + shape[axis + 1 :] in beside:
            return axis
    first, last = shape[0], shape[-1]
    if len(shape) == 3:
        # A thin volume is as likely as channels, so only the counts of colour pictures are taken.
        if last in _COLOUR_COUNTS and min(shape[:2]) > _MOST_CHANNELS:
            return 2
        return 0 if first == 1 else None
    if len(shape) == 5 and shape[1] <= _MOST_COLOURS and first != 1:
        return 1
    if first <= _MOST_COLOURS and first <= last:
        return 0
    if last <= _MOST_COLOURS:
        return len(shape) - 1
    if shape[1] in (1, 3):
        return 1
    return 0 if first <= min(_MOST_CHANNELS, *shape) else None
