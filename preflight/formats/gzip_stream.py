"""Inflate a gzip or zlib stream to its end, and verify its checksum."""

import functools
import io
import zlib
from gzip import BadGzipFile
from typing import Any, BinaryIO, cast

from isal import isal_zlib

from preflight.formats.raw import ByteStream
from preflight.formats.refusals import MAX_PADDING_BYTES
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

GZIP_MAGIC = b"\x1f\x8b"
_INPUT_BYTES = 1 << 17
_IDLE_BYTES = 16 << 20
"""A decoder that takes this much more than it gives is passing over padding."""
_ISAL_COMPLAINTS = (EOFError, BadGzipFile, isal_zlib.error)


class Inflated(ByteStream):
    """The decoded bytes of a stream that starts at the file's position.

    ISA-L does the work. At its first error zlib starts over and decides, so that a valid file is never
    blamed for a bug in the fast path, and a cut is placed to the byte.
    """

    def __init__(self, file: BinaryIO, *, gzip: bool = True) -> None:
        self._start = file.tell()
        end = file.seek(0, io.SEEK_END)
        file.seek(self._start)
        self._huge = _HugeFile(file, end) if end - self._start > MAX_PADDING_BYTES else None
        self._file = cast(BinaryIO, self._huge or file)
        self._gzip = gzip
        self._position = 0
        self._decoder = _fastest_decoder(self._file, gzip)

    def readinto(self, buffer: memoryview, /) -> int:
        if self._huge:
            self._huge.allow(len(buffer))
        try:
            try:
                count: int = self._decoder.readinto(buffer)
            except _ISAL_COMPLAINTS:
                self._start_over_with_zlib()
                count = self._decoder.readinto(buffer)
        except zlib.error as error:
            raise Unreadable("corrupt", _damage(str(error))) from None
        self._position += count
        return count

    def finish(self) -> int:
        if self._huge:
            self._huge.refuse_long_rest()
        left = super().finish()
        if not isinstance(self._decoder, _Decoder):
            return left
        if self._decoder.cut:
            raise Unreadable("truncated", "truncated before the checksum that ends the compressed stream")
        _check_padding(self._decoder.foreign)
        return left + self._decoder.foreign

    def _start_over_with_zlib(self) -> None:
        self._file.seek(self._start)
        self._decoder = _Decoder(self._file, zlib, self._gzip)
        if self._huge:
            self._huge.allow(self._position + MAX_PADDING_BYTES)
        self._decoder.skip(self._position)


class _HugeFile(io.RawIOBase):
    """Stops a decoder that would read zeros, or empty members, to the end of a file without returning."""

    def __init__(self, file: BinaryIO, end: int) -> None:
        self._file, self._end = file, end
        self._idle_from = end

    def allow(self, decoded: int) -> None:
        self._idle_from = self._file.tell() + decoded + _IDLE_BYTES

    def refuse_long_rest(self) -> None:
        _check_padding(self._end - self._file.tell())

    def readinto(self, buffer: Any, /) -> int:
        if self._file.tell() > self._idle_from:
            self.refuse_long_rest()
        return cast(io.RawIOBase, self._file).readinto(buffer) or 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return self._file.seek(offset, whence)


class _Decoder(ByteStream):
    """A stream of one or, for gzip, several members, through zlib or a library with its interface."""

    def __init__(self, file: BinaryIO, library: Any, gzip: bool) -> None:
        self._file = file
        self._gzip = gzip
        self._new_member = functools.partial(library.decompressobj, 31 if gzip else 15)
        self._member = self._new_member()
        self._input = b""
        self._ended = False
        self.cut = False
        self.foreign = 0
        """Bytes after the stream that are neither zeros nor another member."""

    def readinto(self, buffer: memoryview, /) -> int:
        view = memoryview(buffer).cast("B")
        filled = 0
        while filled < len(view) and not self._ended:
            given = self._input or self._file.read(_INPUT_BYTES)
            piece = self._member.decompress(given, len(view) - filled)
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
            self._input = self._member.unconsumed_tail
            if self._member.eof:
                self._find_next_member()
            elif not given and not piece:
                self._ended = self.cut = True
        return filled

    def _find_next_member(self) -> None:
        rest = self._member.unused_data.lstrip(b"\0")
        while len(rest) < len(GZIP_MAGIC) and (more := self._file.read(_INPUT_BYTES)):
            rest = (rest + more).lstrip(b"\0")
        if self._gzip and rest and GZIP_MAGIC.startswith(rest[:2]):
            self._member, self._input = self._new_member(), rest
            return
        self._ended = True
        self.foreign = len(rest) - self._file.tell() + self._file.seek(0, 2)


def _check_padding(count: int) -> None:
    if count > MAX_PADDING_BYTES:
        limit = size_text(MAX_PADDING_BYTES)
        raise Unreadable("too-large", f"over {limit} follow the compressed voxels; that is the limit")


def _fastest_decoder(file: BinaryIO, gzip: bool) -> Any:
    # The reader behind isal's IGzipFile fills the caller's buffer itself, which saves a fifth of the time.
    # It is private, so a later isal may lack it.
    direct = getattr(isal_zlib, "_GzipReader", None)
    return direct(file, _INPUT_BYTES) if gzip and direct else _Decoder(file, isal_zlib, gzip)


def _damage(complaint: str) -> str:
    if "incorrect data check" in complaint:
        return "damaged: the decoded bytes do not match the stream's checksum (CRC)"
    if "incorrect length check" in complaint:
        return "damaged: the decoded length does not match the one that the stream records"
    return f"damaged: the compressed stream cannot be decoded ({complaint.rpartition(': ')[2]})"
