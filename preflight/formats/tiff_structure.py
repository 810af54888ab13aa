"""Prove that a TIFF's chain of pages is whole. tifffile logs a break in it, and returns the pages before."""

import io
import struct

from preflight.formats.limits import MAX_ARRAYS
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

_LAYOUTS = {b"II*\0": "<HI", b"MM\0*": ">HI", b"II+\0": "<QQ", b"MM\0+": ">QQ"}
"""The byte order, and the types of a count of tags and of an offset."""
_VALUE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}
_SEGMENT_TAGS = (273, 279, 324, 325)
_MOST_TAGS = 4096
_ALIGNMENT = 16


def count_pages(file: io.BufferedReader) -> int:
    start = file.read(4)
    if not any(signature.startswith(start) for signature in _LAYOUTS):
        raise Unreadable("wrong-content", "it has no TIFF signature")
    if start not in _LAYOUTS:
        raise Unreadable("truncated", f"truncated after {len(start)} bytes, within the header")
    return _Chain(file, _LAYOUTS[start]).follow()


class _Chain:
    def __init__(self, file: io.BufferedReader, layout: str) -> None:
        order, count, offset = tuple(layout)
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._count = struct.Struct(order + count)
        self._offset = struct.Struct(order + offset)
        self._tag = struct.Struct(f"{order}HH{offset}{offset}")
        self._seen: set[int] = set()

    def follow(self) -> int:
        at = self._number(self._offset, self._offset.size)
        if not at:
            raise Unreadable("truncated", "it has no pages, as when its writer was stopped")
        while at:
            if at in self._seen:
                raise Unreadable("corrupt", f"damaged: page {len(self._seen):,} leads back to an earlier page")
            if len(self._seen) >= MAX_ARRAYS:
                raise Unreadable("too-large", f"it has over {MAX_ARRAYS:,} pages; that is the limit")
            following = self._page(at)
            self._seen.add(at)
            at = following
        return len(self._seen)

    def _page(self, at: int) -> int:
        count = self._number(self._count, at)
        if not 0 < count <= _MOST_TAGS:
            raise Unreadable("corrupt", f"damaged: page {len(self._seen) + 1:,} claims {count:,} tags")
        tags = self._bytes(at + self._count.size, count * self._tag.size)
        for code, kind, values, start in self._tag.iter_unpack(tags):
            length = values * _VALUE_BYTES.get(kind, 0)
            # Sound files have private tags that point nowhere. A cut is told by a value that meets the file's end.
            matters = start <= self._size + _ALIGNMENT or code in _SEGMENT_TAGS
            if length > self._offset.size and start + length > self._size and matters:
                raise self._cut()
        return self._number(self._offset, at + self._count.size + len(tags))

    def _number(self, form: struct.Struct, at: int) -> int:
        return int(form.unpack(self._bytes(at, form.size))[0])

    def _bytes(self, at: int, length: int) -> bytes:
        if at + length > self._size:
            raise self._cut()
        self._file.seek(at)
        return self._file.read(length)

    def _cut(self) -> Unreadable:
        lost = f"the description of page {len(self._seen) + 1:,} lies past the end"
        return Unreadable("truncated", f"truncated after {size_text(self._size)}: {lost}")
