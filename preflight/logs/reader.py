"""Read a whole log, once, in bounded memory, whatever its encoding."""

import codecs
import functools
import gzip
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO

from preflight.logs import events, lines
from preflight.logs.table import symptoms
from preflight.model.log import LogEvent, TrainingLog
from preflight.model.text import encoding_of

_SNIPPET_PHRASES = ("torch.randn([", "torch.nn.Conv")
_SIZES = r"\[(\d+(?:, ?\d+){0,4})\]"
_INPUT = re.compile(rf"torch\.randn\({_SIZES}, dtype=torch\.(\w+)")
_LAYER = re.compile(rf"torch\.nn\.Conv[23]d\(\d+, (\d+), kernel_size={_SIZES}, padding={_SIZES}, stride={_SIZES}")
_DTYPES = {"half": "fp16", "float16": "fp16", "bfloat16": "bf16", "float": "fp32", "float32": "fp32"}
BLOCK = 1 << 20
_OVERLAP = 4096
_START = 256
"""The bytes that tell the encoding. Other programs may have appended to the log in another."""


def read_log(blocks: Iterable[bytes]) -> TrainingLog:
    """`blocks` end at the ends of lines."""
    phrases = [*events.PHRASES, *_SNIPPET_PHRASES, *(phrase for s in symptoms() if not s.raised for phrase in s.text)]
    marks = [phrase for symptom in symptoms() if symptom.role in ("start", "finish") for phrase in symptom.text]
    line_filter, found, convolution = lines.LineFilter(phrases, marks), events.Events(), _CudnnSnippet()
    done, unfinished = 0, False
    for block in filter(None, blocks):
        selected = line_filter.select(block)
        following = found.wants_next(done)
        if selected or following:
            position = itertools.count()
            # As for grep, only LF counts as a new line; CR redraws a progress bar.
            for number, whole in enumerate(block.split(b"\n"), done + 1):
                for raw in whole.split(b"\r"):
                    if next(position) in selected or following:
                        rank, pieces = lines.unwrap(raw)
                        for piece in pieces:
                            convolution.read(piece)
                            found.read(number, rank, piece)
                        following = found.wants_next(number) and raw.count(b"%|") == 0
        done += block.count(b"\n")
        unfinished = not block.endswith(b"\n")
    return TrainingLog(lines=done + unfinished, events=found.result(), conv_shape=convolution.conv_shape)


def explain(text: str) -> LogEvent | None:
    """The first cause in the text of a traceback or a short log. An error that is not known has no `symptom`."""
    return next(iter(read_log([text.encode(errors="replace")]).failures()), None)


class _CudnnSnippet:
    """Reads the shapes in PyTorch's snippet for repeating a cuDNN failure. It is matched as text, and never run."""

    def __init__(self) -> None:
        self.conv_shape: str | None = None
        self._input: tuple[str, ...] = ()

    def read(self, line: str) -> None:
        if data := _INPUT.search(line):
            self._input = data.groups()
        if self._input and not self.conv_shape and (layer := _LAYER.search(line)):
            shape, out, kernel, padding, stride = (re.sub(", ?", "x", s) for s in (self._input[0], *layer.groups()))
            dtype = f",dtype={_DTYPES[self._input[1]]}" if self._input[1] in _DTYPES else ""
            self.conv_shape = f"{shape},out={out},kernel={kernel},stride={stride},padding={padding}{dtype}"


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
