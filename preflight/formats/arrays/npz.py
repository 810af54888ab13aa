"""NumPy's .npz: a zip archive of .npy files, each read as a stream whose CRC is verified."""

import errno
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from preflight.formats.arrays import npy
from preflight.formats.gzip_stream import Inflated
from preflight.formats.raw import ByteStream
from preflight.formats.refusals import MAX_PADDING_BYTES, check_count
from preflight.model.file import Problem
from preflight.model.plugin import Note, Stream, Unreadable
from preflight.model.units import size_text

_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_OPEN_AT_ONCE = 32
_LOCAL_HEADER = struct.Struct("<26xHH")
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_WORTH_ISAL_BYTES = 1 << 15
_ENCRYPTED = 1
_OTHER_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz"}


def read(path: Path) -> Iterator[Stream | Problem | Note]:
    with path.open("rb") as file, _open(file) as archive:
        # Of two members with one name, NumPy loads the later.
        entries = list({entry.filename: entry for entry in archive.infolist()}.values())
        check_count(len(entries), "keys")
        for start in range(0, len(entries), _OPEN_AT_ONCE):
            yield from _arrays(archive, file, entries[start : start + _OPEN_AT_ONCE])


def _open(file: io.BufferedReader) -> zipfile.ZipFile:
    start = file.read(4)
    if not any(signature.startswith(start) for signature in _SIGNATURES):
        raise Unreadable("wrong-content", "it is not a zip archive")
    with _reporting_damage():
        if not zipfile.is_zipfile(file):
            size = size_text(file.seek(0, io.SEEK_END))
            raise Unreadable("truncated", f"truncated after {size}: the index that ends a zip archive is missing")
        return zipfile.ZipFile(file)


def _arrays(
    archive: zipfile.ZipFile, file: io.BufferedReader, entries: list[zipfile.ZipInfo]
) -> Iterator[Stream | Problem | Note]:
    """All headers come first, since the shapes beside an array tell which of its axes holds channels."""
    arrays = []
    for entry in entries:
        key = entry.filename.removesuffix(".npy")
        try:
            member = _ZipMember(archive, file, entry)
            if header := _header(member, entry):
                arrays.append((key, member, header))
            else:
                yield Note(key, "a member that is no array")
        except Unreadable as refusal:
            yield Problem(refusal.kind, refusal.detail, key)
    shapes = {header.shape for _, _, header in arrays}
    for key, member, header in arrays:
        try:
            yield from npy.array(member, header, key, shapes)
        except Unreadable as refusal:
            yield Problem(refusal.kind, refusal.detail, key)


def _header(member: "_ZipMember", entry: zipfile.ZipInfo) -> npy.NpyHeader | None:
    try:
        return npy.read_header(member)
    except Unreadable as refusal:
        member.finish()  # a failed checksum is the better explanation, where there is one
        if entry.filename.endswith(".npy") or (entry.file_size and refusal.kind != "wrong-content"):
            raise
        return None


@contextmanager
def _reporting_damage() -> Iterator[None]:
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


class _ZipMember(ByteStream):
    def __init__(self, archive: zipfile.ZipFile, file: io.BufferedReader, entry: zipfile.ZipInfo) -> None:
        if entry.flag_bits & _ENCRYPTED:
            raise Unreadable("unsupported", "it is encrypted")
        if method := _OTHER_METHODS.get(entry.compress_type):
            raise Unreadable("unsupported", f"it is compressed with {method}; NumPy writes none or Deflate")
        self._unread = entry.file_size
        with _reporting_damage():
            self._stream: Any = archive.open(entry)  # also compares the member's own header with the index
        if entry.compress_type == zipfile.ZIP_DEFLATED and entry.file_size > _WORTH_ISAL_BYTES:
            self._stream = Inflated(cast(BinaryIO, _AsGzip(file, entry)))

    def readinto(self, buffer: memoryview, /) -> int:
        with _reporting_damage():
            count: int = self._stream.readinto(buffer)
        self._unread -= count
        return count

    def finish(self) -> int:
        if isinstance(self._stream, Inflated):
            return self._stream.finish()
        if self._unread > MAX_PADDING_BYTES:
            raise Unreadable("too-large", f"over {size_text(MAX_PADDING_BYTES)} of it hold no array; that is the limit")
        return super().finish()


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
