"""The fast path for gzip-chunked HDF5: raw chunks through libdeflate."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import deflate
import numpy as np
from h5py import h5t, h5z
from numpy.typing import NDArray

from preflight.formats.raw import Shape

_PIPELINES = ((h5z.FILTER_DEFLATE,), (h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE))
_REMEMBERED_VOXELS = 1 << 20

_Piece = tuple[Shape, tuple[slice, ...] | None, tuple[slice, ...]]
"""A chunk's start, the part of it that is wanted unless that is all, and that part's place in the band."""


def is_plain(stored_type: Any, dtype: "np.dtype[Any]", filters: tuple[int, ...]) -> bool:
    """Whether the encoding is one of the common ones, in which the stored bytes are NumPy's own."""
    return filters in _PIPELINES and dtype.kind in "iuf" and stored_type.equal(_plain_type(dtype.str))


class RawChunks:
    def __init__(self, dataset: Any, chunks: Shape, dtype: "np.dtype[Any]", filters: tuple[int, ...]) -> None:
        self._read = dataset.read_direct_chunk
        self._chunks = chunks
        self._dtype = dtype
        self._bytes = math.prod(chunks) * dtype.itemsize
        self._shuffled = h5z.FILTER_SHUFFLE in filters and dtype.itemsize > 1

    def fill(self, band: NDArray[Any], corner: Shape) -> bool:
        """False where a chunk is absent, stored another way or damaged: h5py then reads it and decides."""
        chunks = self._chunks
        few = band.size <= min(_REMEMBERED_VOXELS, 256 * math.prod(chunks))
        previous = None
        try:
            for start, source, target in (_remembered_pieces if few else _pieces)(corner, band.shape, chunks):
                skipped_filters, stored = self._read(start)
                if skipped_filters:
                    return False
                if stored != previous:  # background repeats one chunk, byte for byte
                    previous, chunk = stored, self._decode(stored)
                band[target] = chunk if source is None else chunk[source]
        except (OSError, RuntimeError, ValueError, MemoryError, deflate.DeflateError):
            return False
        return True

    def _decode(self, stored: bytes) -> NDArray[Any]:
        decoded = deflate.zlib_decompress(stored, self._bytes)
        if len(decoded) != self._bytes:
            raise ValueError("the chunk is short")
        values = _unshuffled(decoded, self._dtype.itemsize) if self._shuffled else decoded
        return np.ndarray(self._chunks, self._dtype, values)


@functools.cache
def _plain_type(dtype: str) -> Any:
    return h5t.py_create(np.dtype(dtype))


def _unshuffled(decoded: bytes, itemsize: int) -> NDArray[np.uint8]:
    return np.stack(tuple(np.frombuffer(decoded, np.uint8).reshape(itemsize, -1)), axis=1)


def _pieces(corner: Shape, extent: Shape, chunks: Shape) -> Iterator[_Piece]:
    whole = tuple(slice(0, length) for length in chunks)
    for parts in itertools.product(*map(_spans, corner, extent, chunks)):
        start, source, target = zip(*parts, strict=True)
        yield start, None if source == whole else source, target


@functools.lru_cache(128)
def _remembered_pieces(corner: Shape, extent: Shape, chunks: Shape) -> list[_Piece]:
    """The slices of a dataset come in few shapes."""
    return list(_pieces(corner, extent, chunks))


def _spans(first: int, length: int, chunk: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, for each chunk that a band meets: its start, the part of it wanted, and that part's place."""
    spans = []
    for start in range(first - first % chunk, first + length, chunk):
        low, high = max(start, first), min(start + chunk, first + length)
        spans.append((start, slice(low - start, high - start), slice(low - first, high - first)))
    return spans
