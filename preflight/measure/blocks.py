"""Recut slabs into blocks that depend on the shape alone, so that facts do not depend on how a file is stored."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.raw import Shape, boxes


def blocks(slabs: Iterable[NDArray[Any]], shape: Shape) -> Iterator[tuple[Shape, NDArray[Any]]]:
    """Each block's corner and values. The slabs are drained, since a format verifies its checksum at their end."""
    remaining = iter(slabs)
    nothing: NDArray[Any] = np.empty(0)
    rest = nothing
    for corner, extent in boxes(shape):
        wanted = math.prod(extent)
        parts = []
        while rest.size < wanted:
            if rest.size:
                parts.append(rest.copy())  # the reader may reuse its buffer
                wanted -= rest.size
            rest = nothing  # lets a large slab go before the next is made
            slab = next(remaining, None)
            if slab is None:
                raise ValueError(f"the format gave fewer values than the shape {shape} holds")
            rest = np.ravel(slab)
            del slab
        # The last block of a large slab is copied, so that the consumer's reference does not keep the slab alive.
        last = rest.base is not None and rest.size < 2 * wanted and getattr(rest.base, "size", 0) > 64 * wanted
        yield corner, (np.concatenate([*parts, rest[:wanted]]) if parts or last else rest[:wanted]).reshape(extent)
        rest = rest[wanted:]
    if rest.size or any(np.size(slab) for slab in remaining):
        raise ValueError(f"the format gave more values than the shape {shape} holds")
