"""NumPy's .npy, alone or as a member of an .npz. Nothing is ever unpickled."""

import functools
import io
import math
import struct
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats import raw
from preflight.formats.raw import ByteStream, Plain, guess_channel_axis
from preflight.formats.refusals import check_decoded_size, damaged, read_through
from preflight.model.file import Problem
from preflight.model.plugin import Note, Stream, Unreadable
from preflight.model.units import size_text
from preflight.model.volume import Volume

_MAGIC = b"\x93NUMPY"
_LENGTH_BYTES = {b"\1\0": 2, b"\2\0": 4, b"\3\0": 4}
_LONGEST_HEADER = 10_000
"""numpy.load refuses longer ones."""
_MOST_AXES = 32


@dataclass(frozen=True)
class NpyHeader:
    shape: raw.Shape
    fortran_order: bool
    dtype: "np.dtype[Any]"


def read(path: Path) -> Iterator[Stream | Problem | Note]:
    with path.open("rb") as file:
        source = Plain(file)
        header = read_header(source)
        if header.dtype.hasobject:
            read_through(path)  # an I/O error in a map would kill the process
            _require_whole_pickle(file)
            raise Unreadable("unsupported", "it holds pickled Python objects, which are never loaded")
        yield from array(source, header)


def read_header(source: ByteStream) -> NpyHeader:
    start = source.read(len(_MAGIC) + 2)
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        pickled = ": it is a pickle, which is never loaded" if start[0] == 0x80 and 2 <= sum(start[1:2]) <= 5 else ""
        raise Unreadable("wrong-content", f"it does not start with NumPy's signature{pickled}")
    version = _whole(start, len(_MAGIC) + 2)[-2:]
    if version not in _LENGTH_BYTES:
        raise damaged(f"{version[0]}.{version[1]} is no version of the format")
    length = int.from_bytes(_whole(source.read(_LENGTH_BYTES[version]), _LENGTH_BYTES[version]), "little")
    if length > _LONGEST_HEADER:
        raise Unreadable("too-large", f"its header claims {length:,} bytes; NumPy's limit is {_LONGEST_HEADER:,}")
    return _parsed(_whole(source.read(length), length))


def array(
    source: ByteStream, header: NpyHeader, key: str | None = None, beside: Collection[raw.Shape] = ()
) -> Iterator[Stream | Problem | Note]:
    """What follows a header."""
    dtype = header.dtype
    check_decoded_size([max(1, length) for length in header.shape], max(1, dtype.itemsize))
    left_over: list[int] = []
    if dtype.hasobject:
        source.finish()
        yield Note(key or "array", f"pickled Python objects of shape {header.shape}")
    elif dtype.kind not in "biufc":
        as_bytes = Volume(shape=(math.prod(header.shape) * dtype.itemsize,), dtype="uint8")
        for _ in _slabs(source, as_bytes, np.dtype(np.uint8), left_over):
            pass  # no voxels, but damage here would stop a loader just the same
        yield Note(key or "array", f"{'text' if dtype.kind in 'SUT' else 'records'} of shape {header.shape}")
    else:
        volume = Volume(
            key=key,
            shape=header.shape,
            dtype=dtype.name,
            first_axis_fastest=header.fortran_order,
            big_endian=dtype.str[0] == ">",
            channel_axis=guess_channel_axis(header.shape, beside),
        )
        yield Stream(volume, _slabs(source, volume, dtype, left_over))
    if any(left_over):
        yield Problem("trailing-data", f"the declared values are followed by {size_text(left_over[0])} more", key)


def _slabs(source: ByteStream, volume: Volume, dtype: "np.dtype[Any]", left_over: list[int]) -> Iterator[NDArray[Any]]:
    yield from raw.slabs(source, volume, dtype)
    left_over.append(source.finish())


def _whole(part: bytes, length: int) -> bytes:
    if len(part) < length:
        raise Unreadable("truncated", "truncated within the header")
    return part


@functools.lru_cache(maxsize=256)
def _parsed(text: bytes) -> NpyHeader:
    """Cached, since a dataset has few distinct headers and parsing one costs more than reading a small array."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(io.BytesIO(struct.pack("<I", len(text)) + text))
    except Exception:  # whatever Python's parser or np.dtype makes of damaged text
        raise damaged(f"NumPy cannot parse {text.strip()[:80]!r}") from None
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or any(length.bit_length() > 63 for length in shape):
        raise damaged("no array can have the shape that it gives")
    return NpyHeader(tuple(map(int, shape)), fortran, dtype)


def _require_whole_pickle(file: io.BufferedReader) -> None:
    """Follow its opcodes to their end without running any. They alone tell how long it should be."""
    import mmap
    import pickletools

    start = file.tell()  # on Windows, mapping a file moves its position
    # Unlike a file, a map allocates no more than it holds when a damaged length asks for gigabytes.
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        content.seek(start)
        try:
            for _ in pickletools.genops(content):  # type: ignore[arg-type]
                pass
        except ValueError:
            if content.tell() < len(content):
                raise Unreadable("corrupt", "damaged: its pickled objects hold an impossible opcode") from None
            raise Unreadable("truncated", "truncated before the end of its pickled objects") from None
