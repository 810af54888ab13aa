"""Open a DICOM file as far as its pixels, and give the values of its tags.

The values are converted here, since pydicom's own conversion takes longer than reading the
pixels, and quotes a bad value, which may be a name, in its warnings and errors.
"""

import functools
import io
import math
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import charset, config, datadict, filereader, uid
from pydicom.dataset import Dataset

from preflight.formats.dicom import recognises
from preflight.formats.dicom.skim import PIXEL_TAGS, UNDEFINED_LENGTH, Element, Skimmed, skim
from preflight.formats.refusals import damaged
from preflight.model.plugin import Unreadable

_BINARY = {"US": "H", "UL": "I", "FD": "d", "FL": "f"}


@functools.cache
def tag_of(keyword: str) -> int:
    return datadict.keyword_dict[keyword]


@functools.cache
def _packing(keyword: str) -> str | None:
    return _BINARY.get(datadict.dictionary_VR(keyword))


class Tags:
    """The elements of a file or of one item of a sequence. A value that is absent or malformed reads as empty."""

    def __init__(self, elements: dict[int, Any], encodings: Sequence[str]) -> None:
        self.elements = elements
        self._encodings = encodings

    @classmethod
    def of(cls, dataset: Dataset, encodings: Sequence[str]) -> "Tags":
        return cls({int(element.tag): element for element in dataset.values()}, encodings)

    def __contains__(self, keyword: str) -> bool:
        return tag_of(keyword) in self.elements

    def overlaid(self, others: Sequence["Tags"]) -> "Tags":
        elements = dict(self.elements)
        for other in others:
            elements.update(other.elements)
        return Tags(elements, self._encodings)

    def raw(self, keyword: str) -> bytes:
        element = self.elements.get(tag_of(keyword))
        return element.value if element is not None and isinstance(element.value, bytes) else b""

    def text(self, keyword: str) -> str:
        raw = self.raw(keyword)
        if raw.isascii() and b"\x1b" not in raw:
            return raw.decode().strip("\0 ")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return charset.decode_bytes(raw, self._encodings, {0x5E, 0x3D}).strip("\0 ")

    def numbers(self, keyword: str) -> tuple[float, ...]:
        if not (raw := self.raw(keyword)):
            return ()
        try:
            if code := _packing(keyword):
                order = "<" if self.elements[tag_of(keyword)].is_little_endian else ">"
                values = struct.unpack(f"{order}{len(raw) // struct.calcsize(order + code)}{code}", raw)
            else:
                values = tuple(map(float, raw.rstrip(b"\0 \\").split(b"\\")))
        except (ValueError, struct.error):
            return ()
        return values if math.isfinite(sum(values)) else ()

    def number(self, keyword: str, default: float = 0) -> float:
        return next(iter(self.numbers(keyword)), default)

    def items(self, *path: str) -> Iterator["Tags"]:
        """The items of a sequence, or of those that are nested along a path."""
        element = self.elements.get(tag_of(path[0]))
        for item in self.items_of(element) if element is not None else ():
            yield from item.items(*path[1:]) if path[1:] else (item,)

    def items_of(self, element: Any) -> list["Tags"]:
        sequence = element.value
        if isinstance(sequence, bytes):
            implicit = element.is_implicit_VR or element.VR == "UN"
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    sequence = filereader.read_sequence(
                        io.BytesIO(sequence), implicit, element.is_little_endian, len(sequence), list(self._encodings)
                    )
            except Exception:
                raise damaged("one of its sequences cannot be parsed") from None
        return [Tags.of(item, self._encodings) for item in sequence or () if isinstance(item, Dataset)]


@dataclass(frozen=True)
class Header:
    path: Path
    tags: Tags
    syntax: uid.UID
    sop_class: uid.UID
    pixel_tag: int = 0
    """0 for a file without pixels."""
    offset: int = 0
    length: int = 0
    size: int = 0


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        elements, syntax, pixels = skim(file, size) or _parse(file, size)
    tags = Tags(elements, _encodings(Tags(elements, ()).raw("SpecificCharacterSet")))
    sop_class = tags.text("SOPClassUID") or tags.text("MediaStorageSOPClassUID")
    header = Header(path, tags, _uid(syntax), _uid(sop_class), *pixels, size)
    if not header.pixel_tag:
        _check_end(header)
    return header


def _parse(file: BinaryIO, size: int) -> Skimmed:
    file.seek(0)
    if not recognises(file.read(132)):
        raise Unreadable("wrong-content", "it is not a DICOM file")
    found = [(0, 0, 0)]

    def at_pixels(tag: int, _: str | None, length: int) -> bool:
        if tag in PIXEL_TAGS:
            found.append((int(tag), file.tell(), length))
        return tag in PIXEL_TAGS

    try:
        file.seek(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            dataset = filereader.read_partial(file, at_pixels, force=True)
            implicit, little = dataset.original_encoding
            plain = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            syntax = dataset.file_meta.get("TransferSyntaxUID") or (uid.ImplicitVRLittleEndian if implicit else plain)
            character_sets = dataset.get("SpecificCharacterSet") or ""
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise _unparsable(file, size) from None
    # pydicom takes the end of the file for the end of the tags.
    last: Any = next(reversed(list(dataset.values())), None)
    if not found[1:] and (
        last is None or (isinstance(last.value, bytes) and len(last.value) < last.length < UNDEFINED_LENGTH)
    ):
        raise Unreadable("truncated", f"truncated within its tags, after {size:,} bytes")
    elements = Tags.of(dataset.file_meta, ()).elements | Tags.of(dataset, ()).elements
    names = character_sets if isinstance(character_sets, str) else "\\".join(character_sets)
    elements[tag_of("SpecificCharacterSet")] = Element(names.encode(), "CS", False)
    return Skimmed(elements, str(syntax), found[-1])


@functools.lru_cache(maxsize=64)
def _uid(text: str) -> uid.UID:
    return uid.UID(text, validation_mode=config.IGNORE)


@functools.lru_cache(maxsize=64)
def _encodings(character_sets: bytes) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return charset.convert_encodings(character_sets.decode("latin-1").strip("\0 ").split("\\"))


def _unparsable(file: BinaryIO, size: int) -> Unreadable:
    if file.tell() >= size:
        return Unreadable("truncated", f"truncated within its tags, after {size:,} bytes")
    return damaged(f"its tags cannot be parsed near byte {file.tell():,}")


def _check_end(header: Header) -> None:
    """A file may be cut between two elements."""
    if header.sop_class == uid.RTStructureSetStorage and "ROIContourSequence" not in header.tags:
        raise Unreadable("truncated", f"truncated: it ends after {header.size:,} bytes, before its contours")
    if "Image Storage" in header.sop_class.name or header.sop_class == uid.SegmentationStorage:
        raise Unreadable("truncated", f"truncated: it ends after {header.size:,} bytes, before its pixels")
