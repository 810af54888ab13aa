"""Headers that are lines of text, as those of NRRD and MetaImage."""

import io
from collections.abc import Iterator, Mapping

from preflight.formats.refusals import check_decoded_size, damaged
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

MAX_HEADER_BYTES = 16 << 20
_LONGEST_INTEGER = 30


def lines(file: io.BufferedReader) -> Iterator[str]:
    """Each line with its ending. The file stays at the start of the next."""
    allowance = MAX_HEADER_BYTES
    while line := file.readline(allowance + 1):
        allowance -= len(line)
        if allowance < 0:
            raise Unreadable("too-large", f"its header is longer than the limit of {size_text(MAX_HEADER_BYTES)}")
        yield line.decode(errors="surrogateescape")


def required(fields: Mapping[str, str], name: str) -> str:
    if not fields.get(name):
        raise damaged(f"it lacks the field {name!r}")
    return fields[name]


def integers(text: str, name: str, *, least: int | None = None) -> list[int]:
    """MetaImage writers also spell them as 512.0."""
    numbers = []
    for word in text.split():
        whole, _, fraction = word.partition(".")
        digits = whole[1:] if whole.startswith(("-", "+")) else whole
        if not (digits.isascii() and digits.isdigit()) or fraction.strip("0") or len(whole) > _LONGEST_INTEGER:
            raise damaged(f"{name} is {text[:60]!r}; expected whole numbers")
        numbers.append(int(whole))
    if least is not None and min(numbers, default=least) < least:
        raise damaged(f"{name} is {text[:60]!r}; expected {least} or more")
    return numbers


def integer(fields: Mapping[str, str], name: str, *, least: int, default: int | None = None) -> int:
    text = required(fields, name) if default is None else fields.get(name) or str(default)
    return integers(text, name, least=least)[0]


def sizes(fields: Mapping[str, str], name: str, rank_name: str, most_axes: int) -> tuple[int, ...]:
    rank = integer(fields, rank_name, least=1)
    if rank > most_axes:
        raise damaged(f"{rank_name} is {rank}; the format allows 1 to {most_axes}")
    lengths = integers(required(fields, name), name)[:rank]
    if len(lengths) < rank or min(lengths) < 1:
        raise damaged(f"{name} is {fields[name][:60]!r}; expected {rank} positive lengths")
    check_decoded_size(lengths, 1)
    return tuple(lengths)
