"""The header of NIfTI-1, NIfTI-2 and Analyze, read raw: nibabel repairs fields as it loads them."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from preflight.formats.refusals import damaged
from preflight.model.geometry import Geometry
from preflight.model.plugin import Unreadable
from preflight.model.volume import NiftiHeader, Volume

_DTYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 32: "c8", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_DTYPES |= {1024: "i8", 1280: "u8", 1792: "c16", 128: "u1", 2304: "u1"}
_COLOURS = {128: "RGB", 2304: "RGBA"}
_UNDECODABLE = {1: "1-bit", 1536: "128-bit float", 2048: "256-bit complex"}
_UNITS = {1: "meter", 2: "mm", 3: "micron"}
_FINEST_SPACING, _COARSEST_SPACING = 1e-4, 1e4
_USUAL_OFFSET = 352
EXTENSION_FLAG_BYTES = 4
_FLOAT32_ROUNDING = 3.6e-7
_HALF_TURN, _NO_HALF_TURN = (-2e-7, 9e-8), 4e-7

# Offset and struct code of each field, by the header's size.
_FIELDS = {
    348: {
        "dim": (40, "8h"), "intent": (68, "h"), "type": (70, "2h"), "pixdim": (76, "8f"), "offset": (108, "f"),
        "scaling": (112, "2f"), "units": (123, "B"), "codes": (252, "2h"), "quaternion": (256, "6f"),
        "rows": (280, "12f"), "magic": (344, "4s"),
    },
    540: {
        "dim": (16, "8q"), "intent": (504, "i"), "type": (12, "2h"), "pixdim": (104, "8d"), "offset": (168, "q"),
        "scaling": (176, "2d"), "units": (500, "i"), "codes": (344, "2i"), "quaternion": (352, "6d"),
        "rows": (400, "12d"), "magic": (4, "4s"),
    },
}  # fmt: skip
_VERSIONS = {b"n+1\0": 1, b"ni1\0": 1, b"n+2\0": 2, b"ni2\0": 2}


@dataclass(frozen=True)
class ParsedHeader:
    size: int
    byte_order: str
    volume: Volume
    """Without a geometry, which depends on the library."""
    facts: NiftiHeader
    dtype: "np.dtype[Any]"
    offset: int
    ordinary: bool
    """No field other than the transforms is one that a library could repair, refuse or read its own way."""


def read_header(read: Callable[[int], bytes]) -> ParsedHeader:
    raw = read(4)
    found = [(size, order) for size in _FIELDS for order in "<>" if struct.pack(f"{order}i", size).startswith(raw)]
    if not found:
        raise Unreadable("wrong-content", "it does not start with a NIfTI header")
    size, order = found[0]
    raw += read(size - 4)
    if len(raw) < size:
        raise Unreadable("truncated", f"truncated after {len(raw)} of the header's {size} bytes")
    fields = {name: struct.unpack_from(order + code, raw, at) for name, (at, code) in _FIELDS[size].items()}
    return _interpret(size, order, fields)


def _interpret(size: int, order: str, fields: dict[str, tuple[Any, ...]]) -> ParsedHeader:
    dims = _dims(fields["dim"])
    code, bits = fields["type"]
    dtype = _dtype(code, order)
    (offset,) = fields["offset"]
    if not 0 <= offset < math.inf:
        raise damaged(f"its voxels would start at byte {offset:g}")
    facts = _facts(dims, fields)
    colour = _COLOURS.get(code)
    # Time, vector components and all that follows the third axis count as channels.
    folded = (dims, None) if len(dims) <= 3 else ((*dims[:3], math.prod(dims[3:])), 3)
    shape, channel_axis = ((len(colour), *dims), 0) if colour else folded
    volume = Volume(
        shape=shape,
        dtype=dtype.name,
        first_axis_fastest=True,
        big_endian=order == ">" and dtype.itemsize > 1,
        channel_axis=channel_axis,
        colour=colour,
        nifti=facts,
        metadata=_disputed_fields(size, fields) if facts.version else {},
    )
    ordinary = (
        fields["magic"] == (b"n+1\0",)
        and len(dims) in (3, 4)
        and dtype.kind in "iuf"
        and bits == 8 * dtype.itemsize
        and fields["intent"] == (0,)
        and fields["pixdim"][0] in (1, -1)
        and all(_FINEST_SPACING < spacing < _COARSEST_SPACING for spacing in facts.pixdim)
        and (len(dims) == 3 or 0 <= fields["pixdim"][4] < math.inf)
        and fields["units"][0] & 7 in (0, 2)
        and all(0 <= code <= 4 for code in fields["codes"])
        and _is_plain_turn(fields["quaternion"])
        and math.isfinite(facts.intercept)
        and offset >= _USUAL_OFFSET
        and offset % 16 == 0
    )
    return ParsedHeader(size, order, volume, facts, dtype, int(offset), ordinary)


def _disputed_fields(size: int, fields: dict[str, tuple[Any, ...]]) -> dict[str, str]:
    """Those that make nibabel and SimpleITK read other values, as text."""
    (offset,), (slope, intercept) = fields["offset"], fields["scaling"]
    found = {}
    if b"+" in fields["magic"][0] and offset < size + EXTENSION_FLAG_BYTES:
        found["vox_offset"] = f"{offset:g}"
    if (slope == 0 or not math.isfinite(slope)) and intercept and math.isfinite(intercept):
        found |= {"scl_slope": f"{slope:g}", "scl_inter": f"{intercept:g}"}
    return found


def _dims(dim: tuple[int, ...]) -> tuple[int, ...]:
    rank, *lengths = dim
    if not 1 <= rank <= 7 or min(lengths[:rank]) < 1:
        raise damaged(f"dim is {list(dim)}, not 1 to 7 positive lengths")
    return tuple(lengths[:rank])


def _dtype(code: int, order: str) -> "np.dtype[Any]":
    if code in _UNDECODABLE:
        raise Unreadable("unsupported", f"its voxels are {_UNDECODABLE[code]}, which no common reader decodes")
    if code not in _DTYPES:
        raise damaged(f"{code} is not a NIfTI datatype")
    return np.dtype(order + _DTYPES[code])


def _facts(dims: tuple[int, ...], fields: dict[str, tuple[Any, ...]]) -> NiftiHeader:
    version = _VERSIONS.get(fields["magic"][0], 0)
    qform_code, sform_code = fields["codes"] if version else (0, 0)
    slope, intercept = fields["scaling"]
    if slope == 0 or not math.isfinite(slope):
        slope, intercept = 1.0, 0.0
    rows = fields["rows"]
    return NiftiHeader(
        version=version,
        dims=dims,
        pixdim=fields["pixdim"][1 : 1 + min(3, len(dims))],
        units=_UNITS.get(fields["units"][0] & 7, "unknown") if version else "unknown",
        slope=slope,
        intercept=intercept,
        qform_code=qform_code,
        sform_code=sform_code,
        qform=_qform(fields["quaternion"], fields["pixdim"]) if qform_code > 0 else None,
        sform=Geometry.from_affine((rows[:4], rows[4:8], rows[8:])) if sform_code > 0 else None,
    )


def _is_plain_turn(quaternion: tuple[float, ...]) -> bool:
    """Each library has its own bound for what it rounds to a half turn."""
    rest = 1 - math.hypot(*quaternion[:3]) ** 2
    return _HALF_TURN[0] < rest < _HALF_TURN[1] or rest > _NO_HALF_TURN


def _qform(quaternion: tuple[float, ...], pixdim: tuple[float, ...]) -> Geometry:
    b, c, d, x, y, z = quaternion
    rest = 1 - (b * b + c * c + d * d)
    # Near a half turn the rest is float32 rounding, and its root would tilt the grid.
    a = math.sqrt(rest) if rest > _FLOAT32_ROUNDING else 0.0
    norm = math.hypot(a, b, c, d) or 1.0
    a, b, c, d = a / norm, b / norm, c / norm, d / norm
    hand = -1 if pixdim[0] < 0 else 1
    axes = (
        (a * a + b * b - c * c - d * d, 2 * (b * c + a * d), 2 * (b * d - a * c)),
        (2 * (b * c - a * d), a * a + c * c - b * b - d * d, 2 * (c * d + a * b)),
        (hand * 2 * (b * d + a * c), hand * 2 * (c * d - a * b), hand * (a * a + d * d - b * b - c * c)),
    )
    di, dj, dk = (abs(size) or 1.0 for size in pixdim[1:4])
    return Geometry((di, dj, dk), (x, y, z), axes)
