"""Bounds far above real data. Past them a file is refused at once, whatever its header claims."""

import math
from collections.abc import Sequence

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
