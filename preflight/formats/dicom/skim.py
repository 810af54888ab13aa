"""List the elements of an ordinary DICOM file, several times faster than pydicom, which takes every other file.

Each slice's tags are read twice, and a scanner writes hundreds that are private. Those are stepped over here.
"""

import struct
from typing import BinaryIO, NamedTuple

from preflight.formats.refusals import MAX_NESTING

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM = b"\xfe\xff\x00\xe0"
PIXEL_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)

_FIRST_BYTES, _GROWTH, _MOST_BYTES = 1 << 14, 8, 1 << 26
_META_START, _SYNTAX = 132, 0x00020010
_IMPLICIT, _UNUSUAL = b"1.2.840.10008.1.2", (b"1.2.840.10008.1.2.2", b"1.2.840.10008.1.2.1.99")
_LONG = {vr.encode(): vr for vr in "OB OD OF OL OV OW SQ SV UC UN UR UT UV".split()}  # noqa: SIM905
_SHORT = {vr.encode(): vr for vr in "AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split()}  # noqa: SIM905
_explicit, _implicit, _length = (struct.Struct(form).unpack_from for form in ("<HH2sH", "<HHI", "<I"))


class Element(NamedTuple):
    """With the fields of pydicom's RawDataElement that are used."""

    value: bytes
    VR: str | None
    is_implicit_VR: bool
    is_little_endian: bool = True


class Skimmed(NamedTuple):
    elements: dict[int, Element]
    syntax: str
    pixels: tuple[int, int, int]
    """Their tag, offset and length; zeros where there are none."""


def skim(file: BinaryIO, size: int) -> Skimmed | None:
    """None for a file that is damaged, big-endian, deflated or without a preamble."""
    data = file.read(_FIRST_BYTES)
    while data[128:_META_START] == b"DICM":
        try:
            return _skim(data, size)
        except KeyError:
            return None
        except struct.error:
            if len(data) > _MOST_BYTES or not (more := file.read(_GROWTH * len(data))):
                return None
            data += more
    return None


def _skim(data: bytes, size: int) -> Skimmed | None:
    """Raises struct.error where the data ends too early, and KeyError for what is not ordinary."""
    elements: dict[int, Element] = {}
    position, implicit, syntax = _META_START, False, b""
    while position != size:
        if not syntax and _implicit(data, position)[0] != 2:
            syntax = elements[_SYNTAX].value.rstrip(b"\0 ")
            implicit = syntax == _IMPLICIT
            if syntax in _UNUSUAL or not syntax.isascii() or (implicit and data[position + 4 : position + 6] in _SHORT):
                return None
        tag, vr, length, start = _element(data, position, implicit)
        if tag in PIXEL_TAGS:
            return Skimmed(elements, syntax.decode(), (tag, start, length))
        if length == UNDEFINED_LENGTH:
            position = _end_of_sequence(data, start, implicit or vr == "UN", 0)
            elements[tag] = Element(data[start : position - 8], vr, implicit)
        else:
            position = start + length
            if not tag & 0x10000 or data.startswith(ITEM, start):
                elements[tag] = Element(data[start:position], vr, implicit)
    if len(data) < size:
        raise struct.error
    return Skimmed(elements, syntax.decode(), (0, 0, 0)) if syntax else None


def _element(data: bytes, position: int, implicit: bool) -> tuple[int, str | None, int, int]:
    """Its tag, its type, and the length and the start of its value."""
    group, number, vr, length = _explicit(data, position)
    if implicit or group == 0xFFFE:
        return group << 16 | number, None, _length(data, position + 4)[0], position + 8
    if vr in _LONG:
        return group << 16 | number, _LONG[vr], _length(data, position + 8)[0], position + 12
    return group << 16 | number, _SHORT[vr], length, position + 8


def _end_of_sequence(data: bytes, position: int, implicit: bool, depth: int) -> int:
    """Or of an item: both end with a delimiter."""
    if depth > 2 * MAX_NESTING:
        raise KeyError(depth)
    while True:
        tag, vr, length, position = _element(data, position, implicit)
        if tag in (0xFFFEE00D, 0xFFFEE0DD):
            return position
        if length == UNDEFINED_LENGTH:
            position = _end_of_sequence(data, position, implicit or vr == "UN", depth + 1)
        else:
            position += length
