"""Bytes that are stored as bzip2, hexadecimal digits or decimal text."""

import binascii
import bz2
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from preflight.formats.raw import ByteStream
from preflight.model.plugin import Unreadable

_BLOCK_BYTES = 1 << 18
_LONGEST_NUMBER = 1000


class Decoded(ByteStream):
    """A stream of bytes, from a generator of its pieces."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readinto(self, buffer: memoryview, /) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        piece, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


def from_bzip2(file: BinaryIO) -> Iterator[bytes]:
    with bz2.BZ2File(file) as stream:
        try:
            while piece := stream.read(_BLOCK_BYTES):
                yield piece
        except EOFError:
            raise Unreadable("truncated", "truncated before the end of the bzip2 stream") from None
        except OSError as error:
            if error.errno:
                raise
            raise Unreadable("corrupt", "damaged: the bzip2 stream cannot be decoded, or fails its checksum") from None


def from_hex(file: BinaryIO) -> Iterator[bytes]:
    odd = b""
    while block := file.read(_BLOCK_BYTES):
        digits = odd + b"".join(block.split())
        paired = len(digits) & ~1
        odd = digits[paired:]
        try:
            yield binascii.unhexlify(digits[:paired])
        except binascii.Error:
            raise Unreadable("corrupt", "damaged: its values hold other characters than hexadecimal digits") from None


def from_text(file: BinaryIO, dtype: "np.dtype[Any]") -> Iterator[bytes]:
    """Numbers between spaces or commas, packed as `dtype`."""
    unfinished = b""
    while block := file.read(_BLOCK_BYTES):
        text = unfinished + block.replace(b",", b" ")
        words = text.split()
        unfinished = b"" if text[-1:].isspace() else words.pop()
        yield _packed(words, dtype)
        if len(unfinished) > _LONGEST_NUMBER:
            raise _not_numbers()
    yield _packed(unfinished.split(), dtype)


def _packed(words: list[bytes], dtype: "np.dtype[Any]") -> bytes:
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        raise _not_numbers() from None
    with np.errstate(all="ignore"):
        return values.astype(dtype).tobytes()


def _not_numbers() -> Unreadable:
    return Unreadable("corrupt", "damaged: the header declares values as text, but they are not all numbers")
