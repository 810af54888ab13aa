"""One member of a zip archive as a stream of bytes whose CRC is verified."""

import errno
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from preflight.formats.gzip_stream import Inflated
from preflight.formats.limits import MAX_PADDING_BYTES
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

_LOCAL_HEADER = struct.Struct("<26xHH")
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_WORTH_ISAL_BYTES = 1 << 15
_ENCRYPTED = 1
_OTHER_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz"}


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise Unreadable("truncated", "truncated: the archive ends within this member") from None
    except (zipfile.BadZipFile, zlib.error, struct.error, ValueError, OverflowError, RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: an impossible offset
            raise
        if "CRC" in str(error):
            raise Unreadable("corrupt", "damaged: the bytes do not match the archive's checksum (CRC)") from None
        raise Unreadable("corrupt", f"damaged: the zip archive cannot be decoded ({str(error)[:100]})") from None


class Member:
    def __init__(self, archive: zipfile.ZipFile, file: io.BufferedReader, entry: zipfile.ZipInfo) -> None:
        if entry.flag_bits & _ENCRYPTED:
            raise Unreadable("unsupported", "it is encrypted")
        if method := _OTHER_METHODS.get(entry.compress_type):
            raise Unreadable("unsupported", f"it is compressed with {method}; NumPy writes none or Deflate")
        self._unread = entry.file_size
        with reporting_damage():
            self._stream: Any = archive.open(entry)  # also holds the member's own header against the index
        if entry.compress_type == zipfile.ZIP_DEFLATED and entry.file_size > _WORTH_ISAL_BYTES:
            self._stream = Inflated(cast(BinaryIO, _AsGzip(file, entry)))

    def read(self, count: int) -> bytes:
        buffer = bytearray(count)
        return bytes(buffer[: self.readinto(memoryview(buffer))])

    def readinto(self, buffer: memoryview, /) -> int:
        with reporting_damage():
            count: int = self._stream.readinto(buffer)
        self._unread -= count
        return count

    def finish(self) -> int:
        """Read on to the checksum, and return the number of bytes that were left over."""
        if isinstance(self._stream, Inflated):
            return self._stream.finish()
        if self._unread > MAX_PADDING_BYTES:
            raise Unreadable("too-large", f"over {size_text(MAX_PADDING_BYTES)} of it hold no array; that is the limit")
        with reporting_damage():
            return sum(map(len, iter(lambda: self._stream.read(1 << 20), b"")))


class _AsGzip(io.RawIOBase):
    """A deflated member between a gzip header and trailer: ISA-L inflates it several times as fast as zipfile."""

    def __init__(self, file: io.BufferedReader, entry: zipfile.ZipInfo) -> None:
        file.seek(entry.header_offset)
        name_and_extra = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        self._file = file
        self._shift = file.tell() + name_and_extra - len(_GZIP_HEADER)
        self._trailer_at = len(_GZIP_HEADER) + entry.compress_size
        self._trailer = struct.pack("<II", entry.CRC, entry.file_size & 0xFFFFFFFF)
        self._position = 0

    def readinto(self, buffer: Any, /) -> int:
        at, view = self._position, memoryview(buffer)
        if len(_GZIP_HEADER) <= at < self._trailer_at:
            self._file.seek(at + self._shift)
            count = self._file.readinto(view[: self._trailer_at - at])
        else:
            framing = _GZIP_HEADER[at:] if at < len(_GZIP_HEADER) else self._trailer[at - self._trailer_at :]
            count = min(len(framing), len(view))
            view[:count] = framing[:count]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._trailer_at + len(self._trailer))[whence]
        return self._position
