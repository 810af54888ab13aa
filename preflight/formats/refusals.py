"""Refuse a file: for a damaged header, or at once where it passes bounds that lie far above real data."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

MAX_DECODED_BYTES = 1 << 40
"""Of one array."""
MAX_PIECE_BYTES = 2 << 30
"""Of what can only be decoded whole: an HDF5 chunk, a picture, a TIFF strip."""
MAX_PADDING_BYTES = 4 << 30
"""Of what is decoded but holds no data: bytes around the voxels, HDF5 storage that was never written."""
MAX_ARRAYS = 200_000
"""In one container."""
MAX_NESTING = 64


def check_decoded_size(shape: Sequence[int], itemsize: int, limit: int = MAX_DECODED_BYTES) -> None:
    if (size := math.prod(shape) * itemsize) > limit:
        claim = " x ".join(map(str, shape))
        raise Unreadable(
            "too-large", f"the header claims {claim} values, {size_text(size)}; the limit is {size_text(limit)}"
        )


def damaged(reason: str) -> Unreadable:
    return Unreadable("corrupt", f"the header is damaged: {reason}")


def read_through(path: Path, on_block: Callable[[], None] = lambda: None) -> None:
    """Raise the system's own error, if the storage cannot deliver every byte."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            on_block()
