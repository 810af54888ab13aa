"""The range and hash of each row of an array that may be a stack of samples: 16 bytes a row."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from preflight.formats.raw import Shape
from preflight.measure.values import computable, narrowed
from preflight.model.stats import Rows
from preflight.model.volume import Volume

_FEWEST_ROWS, _MOST_ROWS = 2, 4_000_000
_WIDEST_CLASS_ROW = 32
_NARROWEST_FLATTENED_PICTURE = 28 * 28
_ROWS_PER_COLUMN = 8
"""A table that is so much longer than wide is no picture."""


def may_be_stack(header: Volume) -> bool:
    shape = header.shape or (1,)
    if header.geometry or header.colour or (header.first_axis_fastest and len(shape) > 1):
        return False
    if not (_FEWEST_ROWS <= shape[0] <= _MOST_ROWS and all(shape)):
        return False
    if len(shape) != 2:
        return len(shape) != 3 or header.channel_axis is None
    count, width = shape
    is_flattened = width != count and any(math.sqrt(width / channels).is_integer() for channels in (1, 3))
    if is_flattened and width >= _NARROWEST_FLATTENED_PICTURE:
        return True
    return count >= _ROWS_PER_COLUMN * width or width < min(count, _WIDEST_CLASS_ROW + 1)


class RowTally:
    """Takes an array's blocks in order. A block holds whole rows, or a part of one."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._ranges, self._digests = np.empty((0, 2), "<f4"), np.empty(0, "<u8")

    def add(self, corner: Shape, block: NDArray[Any]) -> None:
        if not any(corner):  # no sooner, since a damaged header may promise any size
            count, *sides = self._shape
            self._ranges = np.empty((count, 2), "<f4")
            # The range of a single number is that number, so it needs no hash.
            self._digests = np.zeros(count if math.prod(sides) > 1 else 0, "<u8")
        rows = computable(block).reshape(len(block), -1)
        place = slice(corner[0], corner[0] + len(rows))
        low, high = rows.min(1), rows.max(1)
        if self._digests.size:
            seed = int(self._digests[corner[0]])  # what the earlier parts of this row gave
            self._digests[place] = [xxh3_64_intdigest(row.data, seed) for row in _comparable(rows, low, high)]
        if any(corner[1:]):
            low, high = np.minimum(low, self._ranges[place, 0]), np.maximum(high, self._ranges[place, 1])
        self._ranges[place, 0], self._ranges[place, 1] = low, high

    def rows(self) -> Rows:
        return Rows(self._ranges.tobytes(), self._digests.tobytes())


def _comparable(rows: NDArray[Any], low: NDArray[Any], high: NDArray[Any]) -> Any:
    """Each row in the type that its own values decide."""
    if rows.dtype == np.uint8:
        return rows
    if rows.dtype.kind != "f" and low.min() >= 0 and high.max() < 256:
        return rows.astype(np.uint8)
    return (narrowed(row, float(a), float(b))[0] for row, a, b in zip(rows, low.tolist(), high.tolist(), strict=True))
