"""Sampled values to small PNG and JPEG files."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from preflight.measure.palette import NOT_FINITE, PALETTE

_FILL_OPACITY = 44
_LOSSLESS_PIXELS = 5000
"""A browser enlarges a slice as small as this so much that JPEG's blocks would show."""
_AIR, _CT_RANGE = -500, 4000
_SOFT_TISSUE = (-200.0, 350.0)


def window(values: NDArray[Any], labelled: NDArray[np.bool_]) -> tuple[float, float]:
    """The values that become black and white. Air would leave CT's soft tissue flat, unless the label reaches it."""
    finite = np.isfinite(values)
    if not finite.any():
        return 0.0, 1.0
    low, high = np.percentile(values[finite].astype(np.float64), (0.5, 99.5))
    if -_CT_RANGE < low < _AIR and 0 < high < _CT_RANGE:
        under = values[finite & labelled]
        darkest, brightest = np.percentile(under, (25, 75)) if under.size else (0, 0)
        return min(_SOFT_TISSUE[0], float(darkest) - 100), max(_SOFT_TISSUE[1], float(brightest) + 100)
    return (float(low), float(high)) if high > low else (float(values[finite].min()), float(values[finite].max()))


def image_file(values: NDArray[Any], limits: tuple[float, float], width: int, height: int) -> bytes:
    """`values` has one channel or three, then rows and columns. It is never enlarged: the browser does that."""
    low, high = limits
    shares = (values.astype(np.float64) - low) / (high - low) if high > low else (values != 0) / 2
    grey = (np.nan_to_num(shares).clip(0, 1) * 255).round().astype(np.uint8)
    picture = Image.fromarray(grey[0] if len(grey) == 1 else np.ascontiguousarray(np.moveaxis(grey, 0, -1)))
    picture = picture.resize((min(width, picture.width), min(height, picture.height)), Image.Resampling.LANCZOS)
    if picture.width * picture.height <= _LOSSLESS_PIXELS:
        return _encoded(picture, "PNG")
    return _encoded(picture, "JPEG", quality=78, optimize=True)


def overlay_file(
    classes: NDArray[np.int64], not_finite: NDArray[np.bool_], width: int, height: int, line: int
) -> bytes:
    """Each class as a tint with a solid outline `line` pixels thick, and NaN and Inf in a colour of their own."""
    if not classes.any() and not not_finite.any():
        return b""
    rows, columns = ((2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip((height, width), classes.shape, strict=True))
    shown = classes[np.ix_(rows, columns)]
    count = len(PALETTE)
    codes = np.where(shown == 0, 0, 1 + (shown - 1) % count + count * _outline(shown, line))
    codes[not_finite[np.ix_(rows, columns)]] = 2 * count + 1
    picture = Image.fromarray(codes.astype(np.uint8))
    picture.putpalette(
        [part for colour in ("#000", *PALETTE, *PALETTE, NOT_FINITE) for part in ImageColor.getrgb(colour)]
    )
    return _encoded(picture, "PNG", transparency=bytes([0, *[_FILL_OPACITY] * count]))


def _outline(classes: NDArray[np.int64], thickness: int) -> NDArray[np.bool_]:
    around = np.pad(classes, thickness, mode="edge")
    before, level, after = slice(-2 * thickness), slice(thickness, -thickness), slice(2 * thickness, None)
    neighbours = (around[before, level], around[after, level], around[level, before], around[level, after])
    return np.asarray(np.any([classes != neighbour for neighbour in neighbours], axis=0))


def _encoded(picture: Image.Image, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()
