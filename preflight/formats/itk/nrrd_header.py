"""The fields of an NRRD header."""

import io
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from preflight.formats.itk import text_header
from preflight.formats.itk.readings import itk_volume
from preflight.formats.itk.text_header import required
from preflight.formats.refusals import cut_in_header, damaged
from preflight.model.plugin import Unreadable
from preflight.model.volume import Volume

_MAGIC = b"NRRD00"
_MOST_AXES = 16
_SPELLINGS = {"datafile": "data file", "byteskip": "byte skip", "lineskip": "line skip"}
_TYPES = {
    name: code
    for code, names in {
        "i1": "signed char, int8, int8_t",
        "u1": "uchar, unsigned char, uint8, uint8_t",
        "i2": "short, short int, signed short, signed short int, int16, int16_t",
        "u2": "ushort, unsigned short, unsigned short int, uint16, uint16_t",
        "i4": "int, signed int, int32, int32_t",
        "u4": "uint, unsigned int, uint32, uint32_t",
        "i8": "longlong, long long, long long int, signed long long, signed long long int, int64, int64_t",
        "u8": "ulonglong, unsigned long long, unsigned long long int, uint64, uint64_t",
        "f4": "float",
        "f8": "double",
    }.items()
    for name in names.split(", ")
}
_ENCODINGS = {"gz": "gzip", "bz2": "bzip2", "txt": "text", "ascii": "text"}
_DOMAIN_KINDS = frozenset({"domain", "space", "time", "???", "none"})
_COLOURS = {"rgb-color": "RGB", "3-color": "RGB", "rgba-color": "RGBA", "4-color": "RGBA"}
_SEGMENT_KEY = re.compile(r"Segment[0-9]+_(Name|LabelValue|Layer)")
_DIRECTION = re.compile(r"none|\([^()]*\)")
_LONGEST_VALUE = 200


@dataclass
class NrrdHeader:
    fields: dict[str, str] = field(default_factory=dict)
    segments: dict[str, str] = field(default_factory=dict)
    """3D Slicer's table of segments."""
    listed_files: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> tuple[int, ...]:
        return text_header.sizes(self.fields, "sizes", "dimension", _MOST_AXES)

    @property
    def encoding(self) -> str:
        name = required(self.fields, "encoding").lower()
        return _ENCODINGS.get(name, name)

    @property
    def dtype(self) -> "np.dtype[Any]":
        name = required(self.fields, "type").lower()
        if name == "block":
            raise Unreadable("unsupported", "its values are opaque blocks of bytes, not numbers")
        if name not in _TYPES:
            raise damaged(f"{name[:60]!r} is not an NRRD type")
        dtype = np.dtype(_TYPES[name])
        if dtype.itemsize == 1 or self.encoding == "text":
            return dtype
        endian = required(self.fields, "endian").lower()
        if endian not in ("little", "big"):
            raise damaged(f"endian is {endian[:60]!r}; expected 'little' or 'big'")
        return dtype.newbyteorder("<" if endian == "little" else ">")

    @property
    def components(self) -> list[int]:
        """The axes that hold layers, colours or time points: by their kind, or because they have no direction."""
        kinds, rank = self._kinds, len(self.sizes)
        directions = _DIRECTION.findall(self.fields.get("space directions", ""))[:rank]
        by_kind = [axis for axis, kind in enumerate(kinds) if kind not in _DOMAIN_KINDS]
        axes = by_kind or [axis for axis, direction in enumerate(directions) if direction == "none"]
        return axes if len(axes) < rank else []

    @property
    def volume(self) -> Volume:
        volume = itk_volume(self.sizes, self.dtype, self.components)
        colour = next((_COLOURS[kind] for kind in self._kinds if kind in _COLOURS), None)
        stated = {name: self.fields[name] for name in ("kinds", "space units") if name in self.fields}
        metadata = {name: _printable(value) for name, value in (stated | self.segments).items()}
        return replace(volume, colour=colour if volume.channel_count > 1 else None, metadata=metadata)

    @property
    def _kinds(self) -> list[str]:
        return self.fields.get("kinds", "").lower().split()[: len(self.sizes)]


def read_header(file: io.BufferedReader) -> NrrdHeader:
    """Leaves the file at the first byte after the header."""
    start = file.peek(10)[:10]
    if not _MAGIC.startswith(start[: len(_MAGIC)]):
        raise Unreadable("wrong-content", "it does not start with the NRRD signature")
    if re.search(rb"\r[^\n]", start):
        raise Unreadable("unsupported", "the lines of its header end in a bare carriage return")
    header = NrrdHeader()
    lines = text_header.lines(file)
    next(lines, None)
    for line in lines:
        if line in ("\n", "\r\n"):
            return header
        _take(header, line.rstrip("\r\n"))
        if header.fields.get("data file", "").split()[:1] == ["LIST"]:
            header.listed_files = [name for rest in lines if (name := rest.strip())]
    if "data file" not in header.fields:
        raise cut_in_header(file.tell())
    return header


def _take(header: NrrdHeader, line: str) -> None:
    """Lines that are no field are left for SimpleITK to object to."""
    name, separator, value = line.partition(":")
    if not separator or line.startswith("#"):
        return
    if not value.startswith("="):
        header.fields[_SPELLINGS.get(name.lower(), name.lower())] = value.strip()
    elif _SEGMENT_KEY.fullmatch(name):
        header.segments[name] = value[1:].strip()


def _printable(value: str) -> str:
    return value[:_LONGEST_VALUE].encode(errors="surrogateescape").decode(errors="replace")
