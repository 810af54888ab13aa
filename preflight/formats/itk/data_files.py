"""The voxels of NRRD and MetaImage: after the header, in one other file, or spread over many."""

import io
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats import raw
from preflight.formats.raw import ByteStream, surplus
from preflight.formats.refusals import MAX_ARRAYS, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Stream, Unreadable
from preflight.model.volume import Volume

_NUMBERED = re.compile(r"[^%]*%[0-9]{0,2}(\.[0-9]{1,2})?[di][^%]*")


@dataclass(frozen=True)
class Storage:
    dtype: "np.dtype[Any]"
    open: Callable[[io.BufferedReader, int], ByteStream]
    """Takes a file and the number of bytes that it should decode to."""
    files: Sequence[Path] = ()
    """Each holds an equal share. Without any, the voxels follow the header."""

    def require_files(self) -> Iterator[Companion]:
        yield from map(Companion, self.files)
        missing = [file.name for file in self.files if not os.path.isfile(file)]
        if len(missing) > 1:
            detail = f"{len(missing):,} of its {len(self.files):,} data files are missing, first {missing[0]}"
            raise Unreadable("missing-data", detail)
        if missing:
            raise Unreadable("missing-data", f"its data file {missing[0]} is missing")

    def stream(self, volume: Volume, after_header: io.BufferedReader) -> Iterator[Stream | Problem]:
        left_over: list[int] = []
        slabs = self._detached(volume, left_over) if self.files else self._slabs(after_header, volume, left_over)
        yield Stream(volume, slabs)
        yield from surplus(left_over)

    def _detached(self, volume: Volume, left_over: list[int]) -> Iterator[NDArray[Any]]:
        count = len(self.files)
        share = volume if count == 1 else Volume(shape=(math.prod(volume.shape) // count,), dtype=volume.dtype)
        for path in self.files:
            try:
                with path.open("rb") as file:
                    yield from self._slabs(file, share, left_over)
            except Unreadable as refusal:
                raise Unreadable(refusal.kind, f"in its data file {path.name}: {refusal.detail}") from None

    def _slabs(self, file: io.BufferedReader, share: Volume, left_over: list[int]) -> Iterator[NDArray[Any]]:
        source = self.open(file, math.prod(share.shape) * self.dtype.itemsize)
        yield from raw.slabs(source, share, self.dtype)
        left_over.append(source.finish())


def beside(header: Path, names: Sequence[str]) -> list[Path]:
    _check_count(names)
    paths = [header.parent / name for name in names]
    if any("\0" in str(path) or not path.name for path in paths):
        raise damaged("it names a data file that cannot exist")
    return paths


def numbered(pattern: str, numbers: range) -> list[str]:
    """The names that a pattern such as slice%03d.raw stands for."""
    if not _NUMBERED.fullmatch(pattern):
        raise damaged(f"the pattern {pattern[:60]!r} for its data files needs exactly one %d")
    _check_count(numbers)
    return [pattern % number for number in numbers]


def _check_count(files: Sequence[object]) -> None:
    if files[MAX_ARRAYS:]:  # len() overflows on the range of a lying header
        raise Unreadable("too-large", f"it names over {MAX_ARRAYS:,} data files; that is the limit")


def remaining(file: io.BufferedReader) -> int:
    return max(0, os.fstat(file.fileno()).st_size - file.tell())


def skip_bytes(file: io.BufferedReader, count: int, data_bytes: int) -> None:
    """Both formats write -1 for "all but the voxels"."""
    left = remaining(file)
    file.seek(max(0, left - data_bytes) if count == -1 else min(count, left), io.SEEK_CUR)
