"""PNG, JPEG, BMP, GIF and Netpbm, with the values that Pillow decodes. The content decides and not the name."""

import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageMode

from preflight.formats.pictures.structure import (
    PNG_SIGNATURE,
    verify_bmp,
    verify_gif,
    verify_jpeg,
    verify_netpbm,
    verify_png,
)
from preflight.formats.raw import BLOCK_VOXELS
from preflight.formats.refusals import MAX_PIECE_BYTES, check_decoded_size
from preflight.model.plugin import Note, Stream, Unreadable
from preflight.model.units import size_text
from preflight.model.volume import Volume

_COLOURS = {"P": "palette", "LA": "LA", "RGB": "RGB", "RGBA": "RGBA", "CMYK": "CMYK"}
_VALID_BUT_REFUSED = ("unsupported", "cannot handle", "too large", "too much memory")


@dataclass(frozen=True)
class _Kind:
    name: str
    signature: bytes
    endings: tuple[str, ...]
    verify: Callable[[bytes], None]


_KINDS = (
    _Kind("PNG", PNG_SIGNATURE, (".png",), verify_png),
    _Kind("JPEG", b"\xff\xd8\xff", (".jpg", ".jpeg"), verify_jpeg),
    _Kind("BMP", b"BM", (".bmp",), verify_bmp),
    _Kind("GIF", b"GIF8", (".gif",), verify_gif),
    *(_Kind("Netpbm", b"P%d" % n, (".pbm", ".pgm", ".ppm", ".pnm"), verify_netpbm) for n in range(1, 7)),
)


def read(path: Path) -> Iterator[Stream | Note]:
    with path.open("rb", buffering=0) as file:
        if (size := file.seek(0, io.SEEK_END)) > MAX_PIECE_BYTES:
            raise Unreadable("too-large", f"it has {size_text(size)}; the limit is {size_text(MAX_PIECE_BYTES)}")
        file.seek(0)
        data = file.readall()
    kind = next((kind for kind in _KINDS if kind.signature.startswith(data[: len(kind.signature)])), None)
    if kind is None:
        raise _no_picture(data)
    if path.suffix.lower() not in kind.endings:
        yield Note("content", kind.name)
    kind.verify(data)
    picture = _decoded(data, kind)
    del data
    channels = len(picture.getbands())
    header = Volume(
        shape=(picture.height, picture.width, *([channels] if channels > 1 else [])),
        dtype=np.dtype(ImageMode.getmode(picture.mode).typestr).name,
        channel_axis=2 if channels > 1 else None,
        colour=_COLOURS.get(picture.mode),
    )
    yield Stream(header, _bands(picture, max(1, BLOCK_VOXELS // (picture.width * channels))))


def _no_picture(data: bytes) -> Unreadable:
    if data.startswith(PNG_SIGNATURE[:4]):
        return Unreadable(
            "corrupt", "damaged: the line breaks in its signature were changed, as by a copy in text mode"
        )
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return Unreadable("wrong-content", "it is a WebP picture")
    if data.startswith(b"P7"):
        return Unreadable("unsupported", "it is a PAM picture, which Pillow cannot decode")
    return Unreadable("wrong-content", "it has no PNG, JPEG, BMP, GIF or Netpbm signature")


def _decoded(data: bytes, kind: _Kind) -> Image.Image:
    # Image.open would load four more plugins, and apply a limit on size that a loader is free to lift.
    plugin = "Ppm" if kind.name == "Netpbm" else kind.name.title()
    opener = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture: Image.Image = opener(io.BytesIO(data))
            # Pillow holds all but grey and palette pictures at four bytes a pixel.
            check_decoded_size(picture.size[::-1], 1 if picture.mode in "1LP" else 4, MAX_PIECE_BYTES)
            picture.load()
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many kinds
        reason = " ".join(str(error).split())[:100]
        if any(words in reason.lower() for words in _VALID_BUT_REFUSED):
            raise Unreadable("unsupported", f"Pillow cannot decode this kind of {kind.name} ({reason})") from None
        raise Unreadable("corrupt", f"damaged: Pillow cannot decode the {kind.name} ({reason})") from None
    return picture


def _bands(picture: Image.Image, rows: int) -> Iterator[NDArray[Any]]:
    for top in range(0, picture.height, rows):
        box = (0, top, picture.width, min(top + rows, picture.height))
        values = np.asarray(picture if rows >= picture.height else picture.crop(box))
        # Pillow stores True as 255, which NumPy would keep in the bytes of a bool.
        yield values.view(np.uint8) != 0 if picture.mode == "1" else values
