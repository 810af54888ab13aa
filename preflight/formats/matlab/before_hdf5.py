"""MATLAB 4 to 7.2, with the values that scipy loads. Length and checksums are verified first, without scipy."""

import io
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from preflight.formats.gzip_stream import Inflated
from preflight.formats.matlab.variables import cell_key, check_limits, header
from preflight.formats.raw import in_slabs
from preflight.formats.refusals import MAX_PIECE_BYTES, cut_in_header
from preflight.model.plugin import Item, Note, Stream, Unreadable
from preflight.model.units import size_text

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
_MATRIX, _COMPRESSED = 14, 15
_TAG_BYTES = 8
_VERSION_4_HEADER_BYTES = 20
_VERSION_4_ITEM_BYTES = (8, 4, 4, 2, 2, 1)


def read(path: Path, head: bytes) -> Iterator[Item]:
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        if order := _BYTE_ORDERS.get(head[124:_HEADER_BYTES]):
            start, variables = head[:_HEADER_BYTES], _variables(file, size, order)
        elif size < _HEADER_BYTES and b"MATLAB".startswith(head[:6]):
            raise cut_in_header(size)
        else:
            start, variables = b"", _version_4_variables(file, size)
        count, lacks_scipy = 0, False
        for variable in variables:
            try:
                found = _load(start + variable)
            except ImportError:
                lacks_scipy = True  # the rest is still verified, since damage is the more useful answer
                continue
            check_limits(count := count + len(found), 0)
            yield from _items(found)
    if lacks_scipy:
        raise Unreadable("unsupported", "a MATLAB file older than version 7.3 needs scipy, which is not installed")


def _variables(file: BinaryIO, size: int, order: str) -> Iterator[bytes]:
    """Each variable, inflated."""
    at = file.seek(_HEADER_BYTES)
    while at < size or at == _HEADER_BYTES:
        kind, length = struct.unpack(f"{order}II", tag := _take(file, _TAG_BYTES, size))
        if kind not in (_MATRIX, _COMPRESSED) or not length:
            raise Unreadable("corrupt", f"damaged: no variable starts at byte {at:,}, where the last one ends")
        body = _take(file, length, size)
        yield _inflated(body, order) if kind == _COMPRESSED else tag + body
        at = file.tell()


def _inflated(body: bytes, order: str) -> bytes:
    stream = Inflated(io.BytesIO(body), gzip=False)
    tag = stream.read(_TAG_BYTES)
    length = int.from_bytes(tag[4:], "little" if order == "<" else "big")
    parts = [tag]
    while length and (part := stream.read(min(length, 1 << 20))):
        parts.append(part)
        length -= len(part)
        _check_size(len(parts) << 20)
    try:
        stream.finish()
    except Unreadable as refusal:  # all its bytes are there, so a stream that ends early is damaged
        if refusal.kind == "truncated":
            raise Unreadable("corrupt", "damaged: a compressed variable ends before its checksum") from None
        raise
    return b"".join(parts)


def _version_4_variables(file: BinaryIO, size: int) -> Iterator[bytes]:
    """This version has no signature: five numbers start each variable."""
    at = file.seek(0)
    while at < size:
        if not at and size >= 4 and 0 not in file.read(4):
            raise Unreadable("wrong-content", "it has no MATLAB header")
        file.seek(at)
        start = _take(file, _VERSION_4_HEADER_BYTES, size)
        kind, rows, columns, imaginary, name = struct.unpack("<5I" if start[2:4] == b"\0\0" else ">5I", start)
        item = kind // 10 % 100
        if kind >= 2000 or item >= len(_VERSION_4_ITEM_BYTES) or imaginary > 1 or not 0 < name < 4096:
            if at:
                raise Unreadable("corrupt", f"damaged: no variable starts at byte {at:,}, where the last one ends")
            raise Unreadable("wrong-content", "it has no MATLAB header")
        yield start + _take(file, name + rows * columns * _VERSION_4_ITEM_BYTES[item] * (1 + imaginary), size)
        at = file.tell()


def _take(file: BinaryIO, count: int, size: int) -> bytes:
    if (end := file.tell() + count) > size:
        raise Unreadable("truncated", f"truncated after {size:,} of at least {end:,} bytes")
    _check_size(count)
    return file.read(count)


def _check_size(count: int) -> None:
    if count > MAX_PIECE_BYTES:
        raise Unreadable("too-large", f"a variable has over {size_text(MAX_PIECE_BYTES)}; that is the limit")


def _load(content: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = loadmat(io.BytesIO(content))
    except MemoryError:
        raise
    except Exception as error:  # scipy's parser raises many kinds
        reason = " ".join(str(error).split())[:100]
        raise Unreadable("corrupt", f"damaged: scipy cannot load one of its variables ({reason})") from None
    found: dict[str, Any] = {}
    for name, value in loaded.items():
        if name.startswith("__"):
            continue
        if isinstance(value, str):  # scipy puts its complaint in the place of the variable
            raise Unreadable("corrupt", f"damaged: scipy cannot load its variable {name} ({value[:100]})")
        _collect(value, name, found, 0)
    return found


def _collect(value: Any, key: str, found: dict[str, Any], depth: int) -> None:
    """Put each array under its key, or the words for what is there instead."""
    check_limits(len(found), depth)
    if type(value) is not np.ndarray:
        found[key] = "a sparse matrix" if hasattr(value, "nnz") else "a MATLAB object"
    elif value.dtype.kind in "SU":
        found[key] = "text"
    elif not value.size:
        found[key] = "an empty array"
    elif value.dtype.hasobject:
        for index, cell in enumerate(value.ravel("F")):
            inner = cell_key(key, index, value.size)
            for field in value.dtype.names or ():
                _collect(cell[field], f"{inner}/{field}", found, depth + 1)
            if not value.dtype.names:
                _collect(cell, inner, found, depth + 1)
    else:
        found[key] = value


def _items(found: dict[str, Any]) -> Iterator[Item]:
    shapes = {value.shape for value in found.values() if not isinstance(value, str)}
    for key, value in found.items():
        if isinstance(value, str):
            yield Note(key, value)
        else:
            yield Stream(header(key, value.shape, value.dtype.name, shapes), in_slabs(value.ravel("F")))
