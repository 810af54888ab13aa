"""The fast path for gzip-chunked HDF5: raw chunks through libdeflate."""

import itertools
import math
from typing import Any

import deflate
import numpy as np
from h5py import h5t, h5z
from numpy.typing import NDArray

from preflight.formats.raw import Shape

_PIPELINES = ((h5z.FILTER_DEFLATE,), (h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE))


class RawChunks:
    def __init__(self, dataset: Any, chunks: Shape, dtype: "np.dtype[Any]", shuffled: bool) -> None:
        self._read = dataset.read_direct_chunk
        self._chunks = chunks
        self._dtype = dtype
        self._bytes = math.prod(chunks) * dtype.itemsize
        self._shuffled = shuffled and dtype.itemsize > 1

    @classmethod
    def of(cls, dataset: Any, chunks: Shape, dtype: "np.dtype[Any]", filters: tuple[int, ...]) -> "RawChunks | None":
        """None for any encoding but the common ones, in which the stored bytes are NumPy's own."""
        if filters not in _PIPELINES or dtype.kind not in "iuf" or dataset.get_type() != h5t.py_create(dtype):
            return None
        return cls(dataset, chunks, dtype, shuffled=len(filters) == 2)

    def fill(self, band: NDArray[Any], corner: Shape) -> bool:
        """False where a chunk is absent, stored another way or damaged: the library then has the last word."""
        spans = map(_spans, corner, band.shape, self._chunks)
        try:
            for parts in itertools.product(*spans):
                start, source, target = zip(*parts, strict=True)
                band[target] = self._decode(start)[source]
        except (OSError, RuntimeError, ValueError, MemoryError, deflate.DeflateError):
            return False
        return True

    def _decode(self, start: Shape) -> NDArray[Any]:
        skipped_filters, stored = self._read(start)
        decoded = deflate.zlib_decompress(stored, self._bytes)
        if skipped_filters or len(decoded) != self._bytes:
            raise ValueError("not a plain chunk")
        if not self._shuffled:
            return np.ndarray(self._chunks, self._dtype, decoded)
        planes = np.frombuffer(decoded, np.uint8).reshape(self._dtype.itemsize, -1)
        return np.stack(tuple(planes), axis=1).view(self._dtype).reshape(self._chunks)


def _spans(first: int, length: int, chunk: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, for each chunk that a band meets: its start, the part of it wanted, and that part's place."""
    spans = []
    for start in range(first - first % chunk, first + length, chunk):
        low, high = max(start, first), min(start + chunk, first + length)
        spans.append((start, slice(low - start, high - start), slice(low - first, high - first)))
    return spans
