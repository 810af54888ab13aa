"""Verify a picture before it is decoded. Pillow stops at the last pixel and checks no CRC on the way."""

import io
import re
import struct
from collections.abc import Iterator

import numpy as np
from isal import isal_zlib

from preflight.formats.gzip_stream import Inflated
from preflight.formats.refusals import MAX_PIECE_BYTES, check_decoded_size, cut_in_header, damaged
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
"""For each pass of an interlaced PNG: its first column and row, and the steps between them."""

_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_JPEG_END = 0xD9
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)

_BMP_CORE_HEADER = 12
_BMP_UNCOMPRESSED = (0, 3, 6)

_GIF_EXTENSION, _GIF_FRAME, _GIF_END = b"!,;"

_NETPBM_NUMBER = re.compile(rb"(?:\s|#[^\r\n]*[\r\n])*(\d{1,10})(?:#[^\r\n]*)?\s")
_NETPBM_UNFINISHED = re.compile(rb"(?:\s|#[^\r\n]*[\r\n])*\d*(?:#[^\r\n]*)?")


def verify_png(data: bytes) -> None:
    chunks = list(_png_chunks(data))
    name, header = chunks[0]
    if name != b"IHDR" or len(header) != 13 or header[9] not in _PNG_SAMPLES:
        raise damaged("it is no valid IHDR chunk")
    width, height, depth, colour_type, interlaced = struct.unpack(">IIBBxxB", header)
    check_decoded_size((height, width), _PNG_SAMPLES[colour_type], MAX_PIECE_BYTES)
    expected = _png_bytes(width, height, min(depth, 16) * _PNG_SAMPLES[colour_type], interlaced)
    pixels = Inflated(io.BytesIO(b"".join(body for name, body in chunks if name == b"IDAT")), gzip=False)
    if (found := pixels.skip(expected)) < expected:
        raise Unreadable("truncated", f"its pixels end after {found * height // expected:,} of {height:,} rows")
    pixels.finish()


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    view, at, name = memoryview(data), len(PNG_SIGNATURE), b""
    while name != b"IEND":
        name = data[at + 4 : at + 8]
        end = at + 8 + int.from_bytes(view[at : at + 4], "big")
        if len(name) == 4 and not name.isalpha():
            raise Unreadable("corrupt", f"damaged: no PNG chunk starts at byte {at:,}, where the last one ends")
        if end + 4 > len(data):
            if data[-8:-4] == b"IEND":
                raise Unreadable("corrupt", f"damaged: its {name.decode()} chunk claims more bytes than the file has")
            raise Unreadable("truncated", f"truncated after {size_text(len(data))}, before PNG's closing IEND chunk")
        if isal_zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4], "big"):
            raise Unreadable("corrupt", f"damaged: its {name.decode()} chunk at byte {at:,} fails its checksum (CRC)")
        if name in (b"IHDR", b"IDAT", b"IEND"):
            yield name, view[at + 8 : end]
        at = end + 4


def _png_bytes(width: int, height: int, bits: int, interlaced: int) -> int:
    """Each row starts with a byte that names its filter."""
    passes = _ADAM7 if interlaced else ((0, 0, 1, 1),)
    extents = ((len(range(x, width, dx)), len(range(y, height, dy))) for x, y, dx, dy in passes)
    return sum(rows * (1 + (columns * bits + 7) // 8) for columns, rows in extents if columns)


def verify_jpeg(data: bytes) -> None:
    """Segments are stepped over, since a thumbnail inside one has an end marker of its own."""
    at, height, width = 2, 0, 0
    while marker := _JPEG_MARKER.search(data, at):
        code, at = marker[0][1], marker.end()
        if code == _JPEG_END:
            # A block of 8 x 8 takes at least a bit. The decoder would paint the missing ones grey.
            if height * width // 64 > len(data) * 8:
                raise damaged(f"{size_text(len(data))} cannot hold {height} x {width} pixels")
            return
        if code in _HUFFMAN_FRAMES and at + 7 <= len(data):
            height, width = struct.unpack_from(">HH", data, at + 3)
        at += int.from_bytes(data[at : at + 2], "big")
    raise Unreadable("truncated", f"truncated after {size_text(len(data))}, before JPEG's end marker")


def verify_bmp(data: bytes) -> None:
    """The size of the file in its header is often wrong, so the length follows from the pixels."""
    try:
        start, header_size = struct.unpack_from("<II", data, 10)
        if header_size == _BMP_CORE_HEADER:
            width, height, bits, compression, length = *struct.unpack_from("<HHxxH", data, 18), 0, 0
        else:
            width, height, bits, compression, length = struct.unpack_from("<IixxHII", data, 18)
    except struct.error:
        raise cut_in_header(len(data)) from None
    if compression in _BMP_UNCOMPRESSED:
        length = (width * bits + 31) // 32 * 4 * abs(height)
    if len(data) < start + length:
        raise Unreadable("truncated", f"truncated after {len(data):,} of {start + length:,} bytes")


def verify_gif(data: bytes) -> None:
    """Every block of every frame, up to the closing byte."""
    try:
        at = 13 + _gif_palette_bytes(data[10])
        while (kind := data[at]) != _GIF_END:
            if kind == _GIF_FRAME:
                at += 11 + _gif_palette_bytes(data[at + 9])
            elif kind == _GIF_EXTENSION:
                at += 2
            elif kind:  # some writers pad with zeros, which every reader passes over
                raise Unreadable("corrupt", f"damaged: no GIF block starts at byte {at:,}, where the last one ends")
            while data[at]:
                at += 1 + data[at]
            at += 1
    except IndexError:
        raise Unreadable("truncated", f"truncated after {size_text(len(data))}, before GIF's closing byte") from None


def _gif_palette_bytes(flags: int) -> int:
    return 3 << (flags & 7) + 1 if flags & 0x80 else 0


def verify_netpbm(data: bytes) -> None:
    """P1 to P3 hold text and P4 to P6 bytes: each for black and white, grey, and colour."""
    kind, at, numbers = data[1:2], 2, []
    for _ in range(2 if kind in b"14" else 3):
        if not (number := _NETPBM_NUMBER.match(data, at)):
            if _NETPBM_UNFINISHED.fullmatch(data[at:]):
                raise cut_in_header(len(data))
            raise damaged("it gives no width, height or largest value")
        numbers.append(int(number[1]))
        at = number.end()
    width, height, largest = (*numbers, 1)[:3]
    row = width * (3 if kind in b"36" else 1)
    if kind in b"456":
        row = (width + 7) // 8 if kind == b"4" else row * (2 if largest > 255 else 1)
        found = len(data) - at
    else:
        digits = np.frombuffer(data, np.uint8, offset=at - 1) >= ord("0")
        found = int(np.count_nonzero(digits if kind == b"1" else digits[1:] > digits[:-1]))
    if found < row * height:
        raise Unreadable("truncated", f"truncated after {found // row:,} of {height:,} rows")
