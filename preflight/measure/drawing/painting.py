"""Sampled values to small WebP and PNG files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, WebPImagePlugin  # noqa: F401  (or Pillow would load all its formats to find it)

from preflight.measure.palette import COLOURS, NOT_FINITE, class_colour
from preflight.model.stats import Stats

_FILL_OPACITY = 44
_TINY_PIXELS = 5000
"""A browser enlarges a slice as small as this so much that the traces of compression would show."""
_QUALITY, _TINY_QUALITY = 70, 94
_AIR, _CT_RANGE = -500, 4000
_SOFT_TISSUE = (-200.0, 350.0)


def window(stats: Stats, tissue: tuple[float, float] | None) -> tuple[float, float]:
    """The values that become black and white. The case's own label has no say, since it may be wrong.

    Air would leave CT's soft tissue flat, so it is left out unless the dataset's labels usually lie in such `tissue`.
    """
    low, high = stats.percentile(0.5), stats.percentile(99.5)
    if -_CT_RANGE < low < _AIR and 0 < high < _CT_RANGE:
        darkest, brightest = tissue or (0, 0)
        return min(_SOFT_TISSUE[0], darkest - 100), max(_SOFT_TISSUE[1], brightest + 100)
    return (low, high) if high > low else (stats.minimum, stats.maximum)


def image_file(values: NDArray[Any], limits: tuple[float, float], size: tuple[int, int], *, exact: bool) -> bytes:
    """`values` has one channel or three, then rows and columns. It is never enlarged: the browser does that."""
    low, high = limits
    shares = (values.astype(np.float64) - low) * (255 / (high - low)) if high > low else (values != 0) * 127.0
    grey = (np.fmin(np.fmax(shares, 0), 255) + 0.5).astype(np.uint8)
    picture = Image.fromarray(grey[0] if len(grey) == 1 else np.ascontiguousarray(np.moveaxis(grey, 0, -1)))
    picture = picture.resize((min(size[0], picture.width), min(size[1], picture.height)), Image.Resampling.BICUBIC)
    is_tiny = exact and picture.width * picture.height <= _TINY_PIXELS
    return _encoded(picture, "WEBP", quality=_TINY_QUALITY if is_tiny else _QUALITY, method=1)


def overlay_file(classes: NDArray[np.int64], not_finite: NDArray[np.bool_], size: tuple[int, int], line: int) -> bytes:
    """Each class as a tint with a solid outline `line` pixels thick, and NaN and Inf in a colour of their own."""
    labelled = classes != 0
    if not labelled.any() and not not_finite.any():
        return b""
    # The file's palette holds only the colours in use, since a whole one would outweigh the picture.
    used, ranks = np.unique((classes[labelled] - 1) % COLOURS, return_inverse=True)
    small = np.zeros(classes.shape, np.uint8)
    small[labelled] = ranks + 1
    small[not_finite] = 2 * used.size + 1
    codes = np.array(Image.fromarray(small).resize(size, Image.Resampling.NEAREST))
    codes[_outline(codes, line) & (codes > 0) & (codes <= used.size)] += used.size
    picture, colours = Image.fromarray(codes), [class_colour(int(index) + 1) for index in used]
    picture.putpalette([part for one in ("#000", *colours, *colours, NOT_FINITE) for part in ImageColor.getrgb(one)])
    return _encoded(picture, "PNG", transparency=bytes([0, *[_FILL_OPACITY] * used.size]))


def _outline(codes: NDArray[np.uint8], thickness: int) -> NDArray[np.bool_]:
    edge = np.zeros(codes.shape, bool)
    for values, marks in ((codes, edge), (codes.T, edge.T)):
        differs = values[thickness:] != values[:-thickness]
        marks[thickness:] |= differs
        marks[:-thickness] |= differs
    return edge


def _encoded(picture: Image.Image, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()
