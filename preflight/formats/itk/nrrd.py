"""NRRD, with its data attached or in other files."""

import functools
import io
import math
from collections.abc import Iterator
from pathlib import Path

from preflight.formats.gzip_stream import Inflated
from preflight.formats.itk import data_files, text_header
from preflight.formats.itk.data_files import Storage
from preflight.formats.itk.decoded import Decoded, from_bzip2, from_hex, from_text
from preflight.formats.itk.nrrd_header import NrrdHeader, read_header
from preflight.formats.itk.readings import located
from preflight.formats.itk.text_header import integer, integers
from preflight.formats.raw import ByteStream, Plain
from preflight.formats.refusals import MAX_PADDING_BYTES, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Stream, Unreadable
from preflight.model.units import size_text

_COMPRESSED = ("gzip", "bzip2")
_ENCODINGS = ("raw", "text", "hex", *_COMPRESSED)


def read(path: Path) -> Iterator[Stream | Problem | Companion]:
    with path.open("rb") as file:
        header = read_header(file)
        volume = header.volume
        storage = _storage(header, path)
        yield from storage.require_files()
        rank = len(header.sizes) - bool(header.components)
        late_refusal = "it cannot decode bzip2" if header.encoding == "bzip2" else None
        yield from storage.stream(located(volume, path, "NrrdImageIO", rank, late_refusal), file)


def _storage(header: NrrdHeader, path: Path) -> Storage:
    if header.encoding == "zrl":
        raise Unreadable("unsupported", "its encoding is zrl, which only Teem decodes")
    if header.encoding not in _ENCODINGS:
        raise damaged(f"encoding is {header.encoding[:60]!r}; expected one of {', '.join(_ENCODINGS)}")
    line_skip = integer(header.fields, "line skip", least=0, default=0)
    byte_skip = integer(header.fields, "byte skip", least=-1, default=0)
    if byte_skip > MAX_PADDING_BYTES:
        raise damaged(f"its voxels would start after {size_text(byte_skip)}")
    files = data_files.beside(path, _file_names(header))
    return Storage(header.dtype, functools.partial(_open, header, line_skip, byte_skip), files)


def _file_names(header: NrrdHeader) -> list[str]:
    if "data file" not in header.fields:
        return []
    text = text_header.required(header.fields, "data file")
    first, *rest = text.split()
    if first == "LIST":
        names, file_rank = header.listed_files, integers(" ".join(rest), "data file", least=1)
    elif "%" in first and len(rest) >= 3:
        start, last, step, *file_rank = integers(" ".join(rest), "data file")
        if not step:
            raise damaged("its data files are numbered in steps of 0")
        names = data_files.numbered(first, range(start, last + (1 if step > 0 else -1), step))
    else:
        return [text]
    _check_count(len(names), header.sizes, file_rank[0] if file_rank else len(header.sizes) - 1)
    return names


def _check_count(count: int, sizes: tuple[int, ...], file_rank: int) -> None:
    if file_rank >= len(sizes):
        if not count or sizes[-1] % count:
            raise damaged(f"it names {count:,} data files, which cannot share {sizes[-1]:,} slices equally")
    elif count != (needed := math.prod(sizes[max(0, file_rank) :])):
        raise damaged(f"it names {count:,} data files; its sizes need {needed:,}")


def _open(header: NrrdHeader, line_skip: int, byte_skip: int, file: io.BufferedReader, data_bytes: int) -> ByteStream:
    for _ in zip(range(line_skip), text_header.lines(file), strict=False):
        pass
    if header.encoding in _COMPRESSED:
        return _decompressed(file, header.encoding, byte_skip, data_bytes)
    data_files.skip_bytes(file, byte_skip, data_bytes)
    if header.encoding == "raw":
        return Plain(file)
    return Decoded(from_hex(file) if header.encoding == "hex" else from_text(file, header.dtype))


def _decompressed(file: io.BufferedReader, encoding: str, byte_skip: int, data_bytes: int) -> ByteStream:
    """Here the byte skip counts decoded bytes, so that -1 takes a pass of its own."""
    start = file.tell()

    def from_start() -> ByteStream:
        file.seek(start)
        return Inflated(file) if encoding == "gzip" else Decoded(from_bzip2(file))

    if byte_skip == -1:
        byte_skip = max(0, from_start().skip(data_bytes + MAX_PADDING_BYTES) - data_bytes)
    source = from_start()
    source.skip(byte_skip)
    return source
