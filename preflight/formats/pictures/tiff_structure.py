"""Verify that a TIFF has all its pages: that their chain is complete, and as long as its description says.

tifffile logs a break in the chain, and returns the pages before it. Too few pages mean a cut, or a description that
belongs to a larger whole, such as a set of files. tifffile returns what there is for both, or makes up blank planes.
"""

import io
import math
import re
import struct
from typing import Any

from preflight.formats.refusals import check_count, cut_in_header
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
        raise cut_in_header(len(start))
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
            check_count(len(self._seen) + 1, "pages")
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
            # Valid files have private tags that point nowhere. A cut is told by a value that meets the file's end.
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


def check_description(tiff: Any, page_count: int) -> None:
    """Raise for a cut, and make tifffile ignore a description that is not this file's alone."""
    page = tiff.pages[0]
    tiff.is_mmstack = tiff.is_ndtiff = False  # these would open other files
    if tiff.is_ome and _ome_planes(page) > page_count:
        tiff.is_ome = False
    if tiff.is_imagej and (declared := tiff.imagej_metadata.get("images", 1)) > page_count * page.shaped[0]:
        if page_count > 1 or not _run_on(page):
            tiff.is_imagej = False
        elif (found := _run_on(page) // page.nbytes + 1) < declared:
            raise _cut(found, declared)
    if tiff.is_shaped and page_count > 1 and (declared := _shaped_pages(page)) > page_count and not page.is_final:
        raise _cut(page_count, declared)


def _ome_planes(page: Any) -> int:
    planes = 0
    for attributes in re.findall(r"Pixels\s([^<>]*)", page.description):
        size = {axis: int(length) for axis, length in re.findall(r"Size([ZTC])=.([0-9]+)", attributes)}
        planes += size.get("Z", 1) * size.get("T", 1) * -(-size.get("C", 1) // page.samplesperpixel)
    return planes


def _shaped_pages(page: Any) -> int:
    shape = re.search(r'"shape": ?\[([0-9, ]*)\]', page.description)
    lengths = map(int, re.findall("[0-9]+", shape[1] if shape else ""))
    return math.prod(lengths) // int(page.size)


def _run_on(page: Any) -> int:
    """The bytes after a page's pixels, where they may be further slices: a large stack describes only its first."""
    if not page.is_final or page.offset > page.dataoffsets[0]:
        return 0
    return int(page.parent.filehandle.size - page.dataoffsets[0] - page.nbytes)


def _cut(found: int, declared: int) -> Unreadable:
    return Unreadable("truncated", f"truncated after {found:,} of {declared:,} slices")
