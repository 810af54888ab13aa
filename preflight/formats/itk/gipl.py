"""GIPL: a header of 256 bytes, then the voxels, all big-endian."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from preflight.formats.itk.data_files import Storage
from preflight.formats.itk.readings import itk_volume, located
from preflight.formats.raw import Plain
from preflight.formats.refusals import cut_in_header, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Stream, Unreadable

_HEADER = struct.Struct(">4HH242xI")
_MAGICS = (0xEFFFE9B0, 0x2AE389B8)
_DTYPES = {1: "u1", 7: "i1", 8: "u1", 15: ">i2", 16: ">u2", 31: ">u4", 32: ">i4", 64: ">f4", 65: ">f8"}
_UNKNOWN_TO_ITK = (31, 32)
_COMPLEX_OR_SURFACE = (144, 160, 192, 193, 200, 201)


def read(path: Path) -> Iterator[Stream | Problem]:
    with path.open("rb") as file:
        start = file.read(_HEADER.size)
        *lengths, code, magic = _HEADER.unpack(start.ljust(_HEADER.size, b"\0"))
        # The signature comes last, so a short file is told from text by its type, whose first byte is 0.
        if len(start) < _HEADER.size and code < 256:
            raise cut_in_header(file.tell())
        if magic not in _MAGICS:
            raise Unreadable("wrong-content", "it has no GIPL signature")
        if code in _COMPLEX_OR_SURFACE:
            raise Unreadable("unsupported", f"its GIPL type {code} holds complex values or a surface")
        if code not in _DTYPES:
            raise damaged(f"{code} is not a GIPL type")
        dtype, sizes = np.dtype(_DTYPES[code]), _sizes(lengths)
        late_refusal = "it cannot read 32-bit integers from GIPL" if code in _UNKNOWN_TO_ITK else None
        volume = located(itk_volume(sizes, dtype), path, "GiplImageIO", len(sizes), late_refusal)
        yield from Storage(dtype, lambda file, data_bytes: Plain(file)).stream(volume, file)


def _sizes(lengths: list[int]) -> tuple[int, ...]:
    """Axes that are not used have length 0; the fourth also 1."""
    used = lengths[:3] if lengths[3] <= 1 else lengths[:]
    while used and not used[-1]:
        used.pop()
    if not used or not all(used):
        raise damaged(f"its sizes are {lengths}; expected positive lengths")
    return tuple(used)
