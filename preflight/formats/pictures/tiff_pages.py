"""The values of one TIFF page, in slabs."""

import io
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from preflight.formats.refusals import MAX_PADDING_BYTES, MAX_PIECE_BYTES, check_decoded_size
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

_WHOLE_PAGE_BYTES = 8 << 20
_LZW, _JPEG = 5, 7
_PLAIN_PHOTOMETRICS = (1, 2, 3)
_ORIENTATION = 274


class Pages:
    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._picture: Any = None

    def slabs(self, page: Any, place: str) -> Iterator[NDArray[Any]]:
        """`place` names the page in a message."""
        key = page.keyframe
        self._check_segments(page, place)
        if key.compression != 1 and key.compression not in tifffile.TIFF.DECOMPRESSORS:
            yield self._by_pillow(page)
        elif key.nbytes <= _WHOLE_PAGE_BYTES or key.tiledepth > 1:
            check_decoded_size(key.shape, key.dtype.itemsize, MAX_PIECE_BYTES)
            yield page.asarray(maxworkers=1)
        else:
            yield from self._bands(page)

    def _check_segments(self, page: Any, place: str) -> None:
        key = page.keyframe
        needed = 1 if key.is_contiguous else math.prod(key.chunked)
        segments = list(zip(page.dataoffsets, page.databytecounts, strict=False))[:needed]
        if len(segments) < needed:
            raise Unreadable("corrupt", f"damaged: {place} has {len(segments):,} of its {needed:,} strips or tiles")
        if any(start + length > self._size for start, length in segments):
            raise Unreadable("truncated", f"truncated after {size_text(self._size)}, within the pixels of {place}")
        absent = sum(not (start and length) for start, length in segments)
        # Slide scanners leave out blank tiles, but nothing leaves out a strip.
        if absent and (not key.is_tiled or absent == needed):
            raise Unreadable("corrupt", f"damaged: {absent:,} of the {needed:,} parts of {place} were never written")
        if key.nbytes * absent // max(1, needed) > MAX_PADDING_BYTES:
            raise Unreadable("too-large", f"over {size_text(MAX_PADDING_BYTES)} of {place} are absent tiles")
        check_decoded_size(key.chunks, key.dtype.itemsize, MAX_PIECE_BYTES)

    def _bands(self, page: Any) -> Iterator[NDArray[Any]]:
        """A strip, or a row of tiles, at a time."""
        key = page.keyframe
        _, _, height, width, samples = key.shaped
        decoded = (self._segment(page, index) for index in range(math.prod(key.chunked)))
        for (_, _, top), row in itertools.groupby(decoded, lambda segment: segment[1][:3]):
            shape = (min(key.tilelength or key.rowsperstrip, height - top), width, samples)
            check_decoded_size(shape, key.dtype.itemsize, MAX_PIECE_BYTES)
            band = np.zeros(shape, key.dtype)
            for values, (_, _, _, left, _), (_, _, columns, _) in row:
                part = key.nodata if values is None else values[0, : len(band), : width - left]
                band[:, left : left + columns] = part
            yield band

    def _segment(self, page: Any, index: int) -> Any:
        start, length = page.dataoffsets[index], page.databytecounts[index]
        self._file.seek(start)
        data = self._file.read(length) if start and length else None
        return page.keyframe.decode(data, index, jpegtables=page.jpegtables, _fullsize=page.keyframe.is_tiled)

    def _by_pillow(self, page: Any) -> NDArray[Any]:
        """tifffile needs imagecodecs for LZW, which OpenCV writes by default. Pillow agrees with it on plain pages."""
        from PIL import TiffImagePlugin

        key = page.keyframe
        name = getattr(key.compression, "name", key.compression)
        refusal = Unreadable("unsupported", f"its compression is {name}; imagecodecs is missing or cannot decode it")
        if not _plain_for_pillow(key) or not isinstance(page.index, int):
            raise refusal
        check_decoded_size((key.imagelength, key.imagewidth), 4, MAX_PIECE_BYTES)
        try:
            if self._picture is None:
                self._file.seek(0)
                self._picture = TiffImagePlugin.TiffImageFile(self._file)
            self._picture.seek(page.index)
        except (SyntaxError, ValueError, OSError, EOFError):
            raise refusal from None
        values = np.asarray(self._picture)
        if values.shape != key.shape:
            raise refusal
        return values.astype(key.dtype)


def _plain_for_pillow(key: Any) -> bool:
    """Elsewhere it inverts, turns, rescales or byte-swaps the values."""
    return bool(
        key.compression in (_LZW, _JPEG)
        and key.photometric in _PLAIN_PHOTOMETRICS
        and key.tags.valueof(_ORIENTATION, 1) == 1
        and 1 not in key.extrasamples
        and (key.bitspersample == 8 or (key.bitspersample > 8 and key.samplesperpixel == 1))
        and (key.parent.byteorder == "<" or key.dtype.kind == "u")
    )
