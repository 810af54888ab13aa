"""PNG and BMP through Pillow, and TIFF through tifffile."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from preflight.model.volume import Volume
from preflight.rewriting.voxels import Refused, Voxels

_OF_ANY_MODE = ("dpi", "exif")
_OF_ONE_MODE = ("icc_profile", "transparency")
_LOSSY_TIFF = frozenset({6, 7, 33003, 33005, 34712, 34892, 50001, 50002})
"""The codes of JPEG, JPEG 2000, WebP and JPEG XL."""


def write(voxels: Voxels, path: Path, original: Path | None) -> None:
    header, array = voxels
    picture = Image.fromarray(array if header.channel_axis is None else np.moveaxis(array, header.channel_axis, -1))
    options: dict[str, Any] = {}
    if original:
        with Image.open(original) as old:
            if header.colour == "palette":
                picture.putpalette(old.getpalette() or [])
            kept = (*_OF_ANY_MODE, *(_OF_ONE_MODE if picture.mode == old.mode else ()))
            options = {name: old.info[name] for name in kept if name in old.info}
            options["pnginfo"] = texts = PngImagePlugin.PngInfo()
            for key, text in getattr(old, "text", {}).items():
                texts.add_text(key, text)
    picture.save(path, optimize=False, **options)  # a GIF would otherwise get other indices


def write_tiff(voxels: Voxels, path: Path, original: Path | None, before: Volume | None) -> None:
    import tifffile

    header = voxels.header
    is_colour = header.colour in ("RGB", "RGBA")
    options: dict[str, Any] = {"photometric": "rgb" if is_colour else "minisblack", "compression": "zlib"}
    if is_colour:
        options["planarconfig"] = "contig" if header.channel_axis == len(header.shape) - 1 else "separate"
    if original and before:
        with tifffile.TiffFile(original) as tiff:
            options |= _options_of(tiff, header, before)
    tifffile.imwrite(path, voxels.values(), **options)


def _options_of(tiff: Any, header: Volume, before: Volume) -> dict[str, Any]:
    series, page = tiff.series[0], tiff.series[0].keyframe
    if len(tiff.series) > 1 or len(series.levels) > 1 or page.compression in _LOSSY_TIFF:
        raise Refused("it holds several series or levels, or is compressed with loss")
    same_axes = (header.shape, header.channel_axis) == (before.shape, before.channel_axis)
    options = {
        "compression": page.compression if page.compression in _encodable() else "zlib",
        "bigtiff": tiff.is_bigtiff,
        "byteorder": ">" if header.big_endian else "<",
        "tile": (page.tilelength, page.tilewidth) if page.is_tiled else None,
        "software": page.software or False,
    }
    if "XResolution" in page.tags and "YResolution" in page.tags:
        options["resolution"] = (page.tags["XResolution"].value, page.tags["YResolution"].value)
        options["resolutionunit"] = page.resolutionunit
    if header.colour == "palette":
        options |= {"photometric": "palette", "colormap": page.colormap}
    if tiff.is_imagej:
        counts = ("ImageJ", "images", "channels", "slices", "frames")
        fields = {key: value for key, value in tiff.imagej_metadata.items() if key not in counts}
        options |= {"imagej": True, "metadata": fields | ({"axes": series.axes} if same_axes else {})}
    elif tiff.is_shaped:
        stale = ("shape",) if same_axes else ("shape", "axes")
        options["metadata"] = {key: value for key, value in tiff.shaped_metadata[0].items() if key not in stale}
    elif same_axes or not tiff.is_ome:
        options |= {"description": page.description.encode() or None, "metadata": None}
    return options


def _encodable() -> Any:
    """Without imagecodecs, tifffile reads more than it writes."""
    import tifffile

    return tifffile.TIFF.COMPRESSORS
