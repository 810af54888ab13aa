"""The stored values of a DICOM file, frame by frame."""

import math
import struct
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import encaps, uid
from pydicom.pixels.decoders.base import get_decoder

from preflight.formats.dicom.skim import ITEM, UNDEFINED_LENGTH
from preflight.formats.dicom.tags import Header
from preflight.formats.refusals import MAX_PIECE_BYTES, check_decoded_size, damaged
from preflight.model.plugin import Unreadable

_END_OF_ITEMS = b"\xfe\xff\xdd\xe0"
_END_OF_JPEG = b"\xff\xd9"
_INTEGER_PIXELS = 0x7FE00010
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_BY_PYDICOM = (uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless)


@dataclass
class Pixels:
    """Where a file's pixels lie and how they are stored. It is small, so that a long series can keep one a file."""

    path: Path
    syntax: uid.UID
    offset: int
    length: int
    frames: int
    rows: int
    columns: int
    samples: int
    bits: int
    bits_stored: int
    dtype: np.dtype[Any]
    photometric: str
    planar: int
    overflowing: bool = False
    """A frame that was decoded had values that need more than `bits_stored` bits."""

    @classmethod
    def of(cls, header: Header) -> "Pixels":
        tags = header.tags
        rows, columns, bits = (int(tags.number(keyword)) for keyword in ("Rows", "Columns", "BitsAllocated"))
        frames, samples = int(tags.number("NumberOfFrames")) or 1, int(tags.number("SamplesPerPixel", 1))
        kind = "f" if header.pixel_tag != _INTEGER_PIXELS else "i" if tags.number("PixelRepresentation") else "u"
        allowed = (32, 64) if kind == "f" else (1, 8, 16, 32, 64)
        if min(rows, columns, frames) < 1 or bits not in allowed or samples not in (1, 3):
            raise damaged(f"it claims {frames} frames of {columns} x {rows} pixels, each {samples} x {bits} bits")
        dtype = np.dtype(f"<{kind}{max(1, bits // 8)}")
        check_decoded_size((rows, columns, samples), dtype.itemsize, MAX_PIECE_BYTES)
        check_decoded_size((frames, rows, columns, samples), dtype.itemsize)
        stored = int(tags.number("BitsStored"))
        return cls(
            header.path, header.syntax, header.offset, header.length, frames, rows, columns, samples, bits,
            stored if 0 < stored < bits else bits, dtype, tags.text("PhotometricInterpretation") or "MONOCHROME2",
            int(tags.number("PlanarConfiguration")),
        )  # fmt: skip

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, self.columns, 3) if self.samples > 1 else (self.rows, self.columns)

    @property
    def is_compressed(self) -> bool:
        return self.length == UNDEFINED_LENGTH

    def check_length(self, size: int) -> None:
        """Surplus bytes are common, and harmless."""
        if self.is_compressed:
            if self.syntax in _PLAIN or len(self._fragments) < self.frames:
                raise damaged(f"its pixels are not the {self.frames:,} frames in the encoding that it declares")
        elif self.syntax != uid.DeflatedExplicitVRLittleEndian:
            values = (
                self.frames * self.rows * self.columns * (2 if self.photometric == "YBR_FULL_422" else self.samples)
            )
            needed, present = math.ceil(values * self.bits / 8), min(self.length, size - self.offset)
            if present < needed:
                raise Unreadable("truncated", f"truncated: it holds {present:,} of {needed:,} bytes of pixels")

    def check_encoding(self) -> None:
        if self.syntax not in (*_PLAIN, *_BY_PYDICOM, *_CODECS):
            name = self.syntax.name if self.syntax.name != self.syntax else "a private encoding"
            raise Unreadable("unsupported", f"its pixels are in {name}, which preflight cannot decode")

    def frame(self, index: int) -> NDArray[Any]:
        """As stored, without the bits above `bits_stored`. Colour comes as RGB."""
        if self.syntax in _PLAIN and self.samples == 1:
            return self._without_unused_bits(self._plain(index))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                array = self._by_imagecodecs(index) if self.syntax in _CODECS else self._by_pydicom(index)
        except Exception as error:
            if isinstance(error, MemoryError | Unreadable) or getattr(error, "errno", None):
                raise
            raise self._undecodable(index) from None
        if array.size != math.prod(self.shape):
            raise damaged(f"its pixels decode to {array.size:,} values; expected {math.prod(self.shape):,}")
        return self._without_unused_bits(array.reshape(self.shape).astype(self.dtype, copy=False))

    def _plain(self, index: int) -> NDArray[Any]:
        count = self.rows * self.columns
        start, skipped = divmod(index * count * self.bits, 8)  # frames of single bits do not start on a byte
        buffer = np.empty(math.ceil((skipped + count * self.bits) / 8), np.uint8)
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset + start)
            if file.readinto(buffer.data) < buffer.size:
                raise Unreadable("truncated", f"truncated within frame {index + 1:,} of {self.frames:,}")
        if self.bits == 1:
            buffer = np.unpackbits(buffer, bitorder="little")[skipped : skipped + count]
        return buffer.view(self.dtype).reshape(self.shape)

    def _by_imagecodecs(self, index: int) -> NDArray[Any]:
        import imagecodecs

        data, codec = self._compressed_frame(index), _CODECS[self.syntax]
        if codec == "jpeg_decode" and _END_OF_JPEG not in data[-64:] and not data.rstrip(b"\0").endswith(_END_OF_JPEG):
            raise self._undecodable(index)  # libjpeg would fill in the rest
        is_rgb_jpeg = codec == "jpeg_decode" and self.photometric == "RGB" and b"JFIF" not in data[:16]
        options = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_rgb_jpeg else {}
        return np.asarray(getattr(imagecodecs, codec)(data, **options))

    def _by_pydicom(self, index: int) -> NDArray[Any]:
        options: dict[str, Any] = {
            "rows": self.rows, "columns": self.columns, "samples_per_pixel": self.samples, "bits_allocated": self.bits,
            "bits_stored": self.bits, "pixel_representation": int(self.dtype.kind == "i"), "pixel_keyword": "PixelData",
            "photometric_interpretation": self.photometric, "planar_configuration": self.planar, "pixel_vr": "OB",
            "number_of_frames": 1 if self.is_compressed else self.frames,
        }  # fmt: skip
        decoder = get_decoder(self.syntax)
        if self.is_compressed:
            encapsulated = encaps.encapsulate([self._compressed_frame(index)])
            return decoder.as_array(encapsulated, **options)[0]
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            data = self._inflated
            if index == self.frames - 1:
                del self._inflated
            return decoder.as_array(data, index=index, **options)[0]
        with self.path.open("rb") as file:
            file.seek(self.offset - 8)
            options["pixel_vr"] = "OW" if file.read(8).startswith(b"OW") else "OB"  # big-endian OW swaps 8-bit values
            return decoder.as_array(file, index=index, **options)[0]

    @cached_property
    def _inflated(self) -> bytes:
        return bytes(pydicom.dcmread(self.path, force=True).PixelData)

    def _compressed_frame(self, index: int) -> bytes:
        with self.path.open("rb") as file:
            if len(self._fragments) == self.frames:
                offset, length = self._fragments[index]
                file.seek(offset)
                return file.read(length)
            file.seek(self.offset)
            return encaps.get_frame(file, index, number_of_frames=self.frames)

    @cached_property
    def _fragments(self) -> list[tuple[int, int]]:
        """The offset and length of each piece of compressed data."""
        found = []
        with self.path.open("rb", buffering=0) as file:
            position = self.offset
            while file.seek(position) and not (head := file.read(8)).startswith(_END_OF_ITEMS):
                if len(head) < 8:
                    raise Unreadable("truncated", "truncated within its compressed pixels")
                if not head.startswith(ITEM):
                    raise Unreadable("corrupt", f"its compressed pixels are damaged near byte {position:,}")
                (length,) = struct.unpack("<I", head[4:])
                found.append((position + 8, length))
                position += 8 + length
        return found[1:]  # the first is a table of offsets

    def _without_unused_bits(self, array: NDArray[Any]) -> NDArray[Any]:
        unused = self.bits - self.bits_stored
        if not unused or self.dtype.kind == "f":
            return array
        half, signed = 1 << (self.bits_stored - 1), self.dtype.kind == "i"
        low, high = int(array.min()) if signed else 0, int(array.max())
        if low >= -half and high < (half if signed else 2 * half):
            return array
        # Negative values are stored with or without their sign in the unused bits.
        self.overflowing |= low < -half or high >= 2 * half
        return np.asarray((array << unused) >> unused)

    def _undecodable(self, index: int) -> Unreadable:
        where = f" in frame {index + 1:,} of {self.frames:,}" if self.frames > 1 else ""
        return Unreadable("corrupt", f"its pixels ({self.syntax.name}) cannot be decoded{where}")
