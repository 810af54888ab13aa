"""TIFF in 2D and 3D. The volume is the first series of pages, which is what tifffile.imread returns."""

import errno
import io
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from preflight.formats import raw
from preflight.formats.pictures.tiff_pages import Pages
from preflight.formats.pictures.tiff_structure import check_description, count_pages
from preflight.formats.raw import guess_channel_axis
from preflight.formats.refusals import check_decoded_size, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Note, Stream, Unreadable
from preflight.model.volume import Volume

_PALETTE = 3
_COLOURS = {(1, 2): "LA", (2, 3): "RGB", (2, 4): "RGBA", (5, 4): "CMYK", (6, 3): "RGB"}
"""By photometric interpretation and samples a pixel."""
_MOST_CHANNELS_OF_A_PLANE = 4
_NOT_DECODABLE = re.compile("imagecodecs|not supported|not implemented", re.IGNORECASE)


def read(path: Path) -> Iterator[Stream | Problem | Note]:
    with path.open("rb") as file:
        page_count = count_pages(file)
        with _reporting_damage("its structure"):
            file.seek(0)
            tiff = tifffile.TiffFile(file, _multifile=False)
            check_description(tiff, page_count)
            first, *others = (level for series in tiff.series for level in series.levels)
            if (found := len(tiff.pages)) < page_count:
                raise Unreadable("corrupt", f"damaged: tifffile finds {found:,} of its {page_count:,} pages")
            header = _header(first)
        pages = Pages(file)
        whole: list[bool] = []
        yield Stream(header, _noting_end(_slabs(first, header, file, pages), whole))
        if others and whole:
            yield Note("series", f"{len(others) + 1} series or levels, of which the first is measured")
            yield from _damage_in(others, file, pages)


@contextmanager
def _reporting_damage(part: str) -> Iterator[None]:
    logging.getLogger("tifffile").disabled = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # tifffile and each codec have kinds of their own
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: an impossible offset
            raise
        reason = " ".join(str(error).split())[:100] or type(error).__name__
        if isinstance(error, NotImplementedError | ImportError) or _NOT_DECODABLE.search(reason):
            raise Unreadable("unsupported", f"tifffile cannot decode {part} ({reason})") from None
        raise Unreadable("corrupt", f"damaged: {part} cannot be decoded ({reason})") from None


def _header(series: Any) -> Volume:
    page, shape, axes = series.keyframe, tuple(map(int, series.shape)), str(series.axes)
    if page.dtype is None:
        raise Unreadable("unsupported", f"its samples have {page.bitspersample} bits in a format that NumPy lacks")
    if not shape or min(shape) < 1:
        raise damaged(f"its shape is {shape}; expected positive lengths")
    check_decoded_size(shape, page.dtype.itemsize)
    axis, colour = _channel_axis(shape, axes), None
    if page.photometric == _PALETTE:
        colour = "palette"
    elif axis is not None and axes[axis] == "S":
        colour = _COLOURS.get((page.photometric, shape[axis]))
    if str(series.kind).lower() == "shaped" and axes == "SYX":
        # tifffile stores any array of 3 or 4 slices as planes of colour, so this is as bare an array as in an .npy.
        axis, colour = guess_channel_axis(shape), None
    return Volume(shape=shape, dtype=page.dtype.name, channel_axis=axis, colour=colour, metadata={"axes": axes},
                  big_endian=series.parent.byteorder == ">" and page.dtype.itemsize > 1)  # fmt: skip


def _channel_axis(shape: raw.Shape, axes: str) -> int | None:
    if "S" in axes:
        return axes.index("S")
    if "C" in axes:
        # An ImageJ stack that was saved without naming its axes calls its slices channels.
        axis = axes.index("C")
        return axis if len(shape) > 3 or shape[axis] <= _MOST_CHANNELS_OF_A_PLANE else None
    if "T" in axes and len(shape) > 3:
        return axes.index("T")
    return guess_channel_axis(shape) if "Q" in axes else None


def _slabs(series: Any, header: Volume, file: io.BufferedReader, pages: Pages) -> Iterator[NDArray[Any]]:
    with _reporting_damage("its structure"):
        offset, count = series.dataoffset, len(series)
        if offset is not None:
            file.seek(offset)
        elif count * series.keyframe.size != math.prod(header.shape):
            raise Unreadable("corrupt", f"damaged: {count:,} pages cannot hold the shape {header.shape}")
    if offset is not None:
        yield from raw.slabs(raw.Plain(file), header, np.dtype(header.dtype).newbyteorder(series.parent.byteorder))
        return
    for index in range(count):
        place = f"page {index + 1:,} of {count:,}"
        yield from _guarded(_page_slabs(series, index, place, pages), place)


def _page_slabs(series: Any, index: int, place: str, pages: Pages) -> Iterator[NDArray[Any]]:
    page, values = series[index], 0
    if page is None:
        raise Unreadable("missing-data", f"{place} lies in another file, or was never written")
    for slab in pages.slabs(page, place):
        values += slab.size
        if values > series.keyframe.size:
            break
        yield slab.astype(series.dtype, copy=False)
    if values != series.keyframe.size:
        raise Unreadable("corrupt", f"damaged: {place} differs in size from the first")


def _guarded(slabs: Iterator[NDArray[Any]], place: str) -> Iterator[NDArray[Any]]:
    """The guard is left between slabs, so that its filter on warnings does not outlast a step."""
    while True:
        with _reporting_damage(place):
            slab = next(slabs, None)
        if slab is None:
            return
        yield slab


def _noting_end(slabs: Iterator[NDArray[Any]], whole: list[bool]) -> Iterator[NDArray[Any]]:
    yield from slabs
    whole.append(True)


def _damage_in(others: list[Any], file: io.BufferedReader, pages: Pages) -> Iterator[Problem]:
    """Thumbnails and the levels of a pyramid are decoded, but not measured."""
    for number, series in enumerate(others, 2):
        try:
            with _reporting_damage("its structure"):
                header = _header(series)
            for _ in _slabs(series, header, file, pages):
                pass
        except Unreadable as refusal:
            if refusal.kind != "unsupported":
                yield Problem(refusal.kind, f"in series {number}: {refusal.detail}")
                return
