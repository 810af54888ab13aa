"""Hold the stack that a TIFF describes against the pages that it has.

Too few pages mean a cut, or a description that belongs to a larger whole: a set of files, or the stack that these
pages were copied from. tifffile tells neither apart. It returns what there is, or makes up blank planes.
"""

import math
import re
from typing import Any

from preflight.model.plugin import Unreadable


def weigh_description(tiff: Any, page_count: int) -> None:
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
