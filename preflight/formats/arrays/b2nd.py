"""Blosc2 arrays, as nnU-Net's preprocessing writes them."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.raw import box_slices, boxes, in_slabs
from preflight.formats.refusals import cut_in_header
from preflight.model.plugin import Stream, Unreadable
from preflight.model.volume import Volume

_MAGIC = b"\xa8b2frame\0"
_LENGTH_FIELD = slice(16, 24)
_SLAB_BYTES, _BAND_BYTES = 1 << 20, 32 << 20
_DAMAGE = (RuntimeError, ValueError, TypeError, SyntaxError, OverflowError, IndexError)


def read(path: Path) -> Iterator[Stream]:
    _check_frame(path)
    array = _open(path)
    if array.dtype.kind in "biuf" and array.shape and 0 not in array.shape:
        header = Volume(
            shape=tuple(array.shape),
            dtype=array.dtype.name,
            big_endian=array.dtype.byteorder == ">",
            channel_axis=0 if array.ndim == 4 else None,
        )
        yield Stream(header, _slabs(array))


def _check_frame(path: Path) -> None:
    with path.open("rb") as stream:
        head = stream.read(_LENGTH_FIELD.stop)
    if not _MAGIC.startswith(head[1 : 1 + len(_MAGIC)]):
        raise Unreadable("wrong-content", "not a Blosc2 array: the frame's signature is missing")
    size = path.stat().st_size
    if size < _LENGTH_FIELD.stop:
        raise cut_in_header(size)
    if size < (expected := int.from_bytes(head[_LENGTH_FIELD], "big")):
        raise Unreadable("truncated", f"truncated after {size:,} of {expected:,} bytes")


def _open(path: Path) -> Any:
    try:
        import blosc2
    except ImportError:
        raise Unreadable("unsupported", "reading .b2nd needs blosc2: pip install blosc2") from None
    try:
        # blosc2.open would also evaluate a stored expression, and follow a proxy to its source.
        array = blosc2.blosc2_ext.open(str(path), "r", 0, dparams=blosc2.DParams(nthreads=1))
        if isinstance(array, blosc2.NDArray) and isinstance(array.dtype, np.dtype):
            return array
    except _DAMAGE:
        pass
    raise Unreadable("corrupt", "the Blosc2 frame's header or index is damaged")


def _slabs(array: Any) -> Iterator[NDArray[Any]]:
    """In bands of whole blocks where memory allows, so that each block is decoded once."""
    total, done = math.prod(array.shape), 0
    for corner, extent in boxes(array.shape, _BAND_BYTES // array.dtype.itemsize, array.blocks):
        try:
            values = array[box_slices(corner, extent)].reshape(-1)
        except _DAMAGE:
            detail = f"a compressed chunk cannot be decoded, after {done:,} of {total:,} values"
            raise Unreadable("corrupt", detail) from None
        done += values.size
        yield from in_slabs(values, _SLAB_BYTES // array.dtype.itemsize)
