"""A log as blocks of whole lines in UTF-8, whatever its encoding."""

import codecs
import functools
import gzip
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import IO

from preflight.model.text import encoding_of

BLOCK = 1 << 20
_OVERLAP = 4096
_START = 256
"""The bytes that tell the encoding. Other programs may have appended to the log in another."""


def read_blocks(stream: io.BufferedReader) -> Iterator[bytes]:
    source: IO[bytes] | gzip.GzipFile = gzip.open(stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream  # noqa: SIM115
    return _whole_lines(_as_utf8(iter(functools.partial(source.read, BLOCK), b"")))


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    chunks = itertools.chain([first], chunks)
    if (encoding := encoding_of(first[:_START])) in ("utf_16", "utf_32"):  # these have a byte order mark
        return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    # Without NULs, UTF-16 that has no mark or was appended to another log reads as ASCII, which all symptoms are.
    return (chunk.replace(b"\0", b"") for chunk in chunks)


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > BLOCK:  # an endless line is cut, with overlap so that no phrase is
            end, rest = len(data), data[-_OVERLAP:]
        else:
            rest = data[end:]
        yield data[:end]
    yield rest
