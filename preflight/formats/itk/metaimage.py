"""MetaImage, with its data attached (.mha) or in other files (.mhd)."""

import codecs
import functools
import io
import itertools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from preflight.formats.gzip_stream import GZIP_MAGIC, Inflated
from preflight.formats.itk import data_files, text_header
from preflight.formats.itk.data_files import Storage
from preflight.formats.itk.decoded import Decoded, from_text
from preflight.formats.itk.readings import itk_volume, located
from preflight.formats.itk.text_header import integer, integers, required
from preflight.formats.raw import ByteStream, Plain
from preflight.formats.refusals import cut_in_header, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Stream, Unreadable

Fields = dict[str, str]

_MOST_AXES = 10
_SIGNATURE = re.compile(rb"^[ \t]*(ObjectType|NDims|DimSize|Element[A-Za-z]+)[ \t]*[=:]", re.MULTILINE)
_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4", "LONG": "i4",
    "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4", "DOUBLE": "f8",
}  # fmt: skip
_TYPES_WITHOUT_NUMBERS = frozenset({"NONE", "ASCII_CHAR", "STRING", "FLOAT_MATRIX", "OTHER"})
_ATTACHED = ("LOCAL", "Local", "local")


def read(path: Path) -> Iterator[Stream | Problem | Companion]:
    with path.open("rb") as file:
        fields = _read_fields(file)
        sizes = text_header.sizes(fields, "DimSize", "NDims", _MOST_AXES)
        channels = integer(fields, "ElementNumberOfChannels", least=1, default=1)
        dtype = _dtype(fields)
        volume = itk_volume((channels, *sizes), dtype, [0]) if channels > 1 else itk_volume(sizes, dtype)
        files = data_files.beside(path, _file_names(fields, sizes, file))
        if len(files) == 1 and not os.path.exists(files[0]) and os.path.exists(gzipped := f"{files[0]}.gz"):
            yield Companion(files[0])  # ITK falls back on the gzipped file, for as long as this one is absent
            files, fields = [Path(gzipped)], fields | {"CompressedData": "True", "CompressedDataSize": "0"}
        storage = Storage(dtype, functools.partial(_open, fields, dtype), files)
        yield from storage.require_files()
        yield from storage.stream(located(volume, path, "MetaImageIO", len(sizes)), file)


def _read_fields(file: io.BufferedReader) -> Fields:
    """Up to ElementDataFile, which ends the header."""
    start = file.peek().removeprefix(codecs.BOM_UTF8)
    if not _SIGNATURE.search(start) and not b"ObjectType ".startswith(start):
        raise Unreadable("wrong-content", "it does not start with a MetaImage header")
    fields = {}
    for line in text_header.lines(file):
        name, *value = re.split("[=:]", line.lstrip("\ufeff"), maxsplit=1)
        if value:
            fields[name.strip()] = value[0].strip()
        if "ElementDataFile" in fields:
            if fields["ElementDataFile"] != "LOCAL" and "LOCAL".startswith(value[0].lstrip(" ")):
                break
            return fields
    raise cut_in_header(file.tell())


def _dtype(fields: Fields) -> "np.dtype[Any]":
    declared = required(fields, "ElementType")
    name = declared.removeprefix("MET_").removesuffix("_ARRAY")
    if name in _TYPES_WITHOUT_NUMBERS:
        raise Unreadable("unsupported", f"its values are {declared}, not numbers")
    if name not in _TYPES:
        raise damaged(f"{declared[:60]!r} is not a MetaImage type")
    big = _flag(fields, "BinaryDataByteOrderMSB", default=_flag(fields, "ElementByteOrderMSB"))
    return np.dtype((">" if big else "<") + _TYPES[name])


def _flag(fields: Fields, name: str, *, default: bool = False) -> bool:
    return fields[name].startswith(("T", "t", "1")) if name in fields else default


def _file_names(fields: Fields, sizes: tuple[int, ...], file: io.BufferedReader) -> list[str]:
    text = required(fields, "ElementDataFile")
    if text in _ATTACHED:
        return []
    if listing := re.fullmatch(r"LIST(\s+([0-9])[Dd]?)?", text):
        rank = int(listing[2] or 0)
        needed = math.prod(sizes[rank if 0 < rank <= len(sizes) else -1 :])
        # ITK drops a last line that lacks its line break.
        whole_lines = (line.strip() for line in text_header.lines(file) if line.endswith("\n"))
        names = list(filter(None, itertools.islice(whole_lines, needed)))
    elif "%" in text:
        needed = sizes[-1]
        names = _numbered_names(text, needed)
    else:
        return [text]
    if len(names) < needed:
        raise damaged(f"it names {len(names):,} data files in whole lines; DimSize needs {needed:,}")
    return names


def _numbered_names(text: str, slices: int) -> list[str]:
    """From "pattern [first [last [step]]]". Only with all three numbers may the pattern hold spaces."""
    pattern, *words = text.rsplit(maxsplit=3)
    numbers = integers(" ".join(words), "ElementDataFile")
    first = numbers[0] if numbers else 1
    last = numbers[1] if len(numbers) > 1 else first + slices - 1
    step = numbers[2] if len(numbers) > 2 else (last - first) // slices if len(numbers) > 1 else 1
    if step < 1:
        raise damaged(f"its data files are numbered in steps of {step}; expected a first, a last and a positive step")
    return data_files.numbered(pattern, range(first, last + 1, step)[:slices])


def _open(fields: Fields, dtype: "np.dtype[Any]", file: io.BufferedReader, data_bytes: int) -> ByteStream:
    header_size = integer(fields, "HeaderSize", least=-1, default=0)
    if 0 < header_size < file.tell():
        raise damaged(f"HeaderSize is {header_size}, but the header takes {file.tell()} bytes")
    data_files.skip_bytes(file, header_size - file.tell() if header_size > 0 else header_size, data_bytes)
    if not _flag(fields, "BinaryData", default=True):
        return Decoded(from_text(file, dtype))
    if not _flag(fields, "CompressedData"):
        return Plain(file)
    declared = integer(fields, "CompressedDataSize", least=0, default=0)
    if not declared and fields["ElementDataFile"] in _ATTACHED:
        raise damaged("it lacks CompressedDataSize, without which SimpleITK returns garbage for attached data")
    return _Compressed(file, declared)


class _Compressed(Inflated):
    """ITK inflates as many bytes as the header declares, and says nothing where those were too few."""

    def __init__(self, file: io.BufferedReader, declared: int) -> None:
        self._stored = file
        self._declared = declared
        self._found = data_files.remaining(file)
        super().__init__(file, gzip=file.peek(2).startswith(GZIP_MAGIC[:1]))

    def finish(self) -> int:
        left_over = super().finish()
        excess = self._found - self._declared
        if self._declared and (excess < 0 or (excess > left_over and self._follows_declared_end(excess))):
            raise damaged(f"CompressedDataSize is {self._declared:,}, but the stream takes {self._found:,} bytes")
        return left_over

    def _follows_declared_end(self, excess: int) -> bool:
        """Whether more than padding lies past the declared size."""
        self._stored.seek(-excess, io.SEEK_END)
        return any(self._stored.read(64))
