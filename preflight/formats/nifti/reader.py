"""NIfTI-1 and NIfTI-2, gzipped or not, and the pairs of a header and a data file that they share with Analyze 7.5."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats import raw
from preflight.formats.gzip_stream import GZIP_MAGIC, Inflated
from preflight.formats.nifti.header import EXTENSION_FLAG_BYTES, ParsedHeader, read_header
from preflight.formats.nifti.readings import located
from preflight.formats.raw import ByteStream, Plain, surplus
from preflight.formats.refusals import MAX_PADDING_BYTES, check_decoded_size, damaged
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Stream, Unreadable
from preflight.model.units import size_text

_EXTENSION_UNIT = 16
_MOST_EXTENSION_BYTES = 1 << 20
_LARGEST_WHOLE_OFFSET = 1e6


def read(path: Path) -> Iterator[Stream | Problem]:
    with path.open("rb") as file:
        source = _open_source(file)
        header = _checked_header(source)
        if not header.facts.version:
            raise damaged("it lacks the NIfTI magic 'n+1'")
        gzipped = isinstance(source, Inflated)
        true_to_name = gzipped == path.name.lower().endswith(".gz")
        gap = max(header.offset - header.size, EXTENSION_FLAG_BYTES)
        extensions = source.read(min(gap, _MOST_EXTENSION_BYTES))
        named_plainly = true_to_name and path.name.endswith((".nii", ".nii.gz"))
        volume = located(path, header, is_plain=named_plainly, whole_extensions=_are_whole(extensions, header))
        left_over: list[int] = []
        yield Stream(volume, _voxels(source, header, gap - len(extensions), left_over))
    if not true_to_name:
        stored = "gzipped, although its name lacks .gz" if gzipped else "not gzipped, although its name ends in .gz"
        yield Problem("wrong-compression", f"it is {stored}")
    yield from surplus(left_over)


def _are_whole(extensions: bytes, header: ParsedHeader) -> bool:
    """Whether each extension ends where the next starts. nibabel refuses one that was overwritten with zeros."""
    at = EXTENSION_FLAG_BYTES
    if not any(extensions[:1]):
        return True
    while at + _EXTENSION_UNIT <= len(extensions):
        (size,) = struct.unpack_from(f"{header.byte_order}i", extensions, at)
        if size <= 0 or size % _EXTENSION_UNIT:
            return False
        at += size
    return header.size + at == header.offset


def _open_source(file: io.BufferedReader) -> ByteStream:
    start = file.peek(2)[:2]
    return Inflated(file) if start and GZIP_MAGIC.startswith(start) else Plain(file)


def _checked_header(source: ByteStream) -> ParsedHeader:
    try:
        header = read_header(source.read)
    except Unreadable as refusal:
        if refusal.kind != "truncated":
            source.finish()  # damage to the compressed stream is the better explanation, where there is any
        raise
    check_decoded_size(header.volume.shape, header.dtype.itemsize)
    if header.offset > MAX_PADDING_BYTES:
        raise damaged(f"its voxels would start after {size_text(header.offset)}")
    return header


def _voxels(source: ByteStream, header: ParsedHeader, gap: int, left_over: list[int]) -> Iterator[NDArray[Any]]:
    """The scaled values that follow a gap. Once they are whole, the bytes after them are counted in `left_over`."""
    source.skip(gap)
    slope, intercept = header.facts.slope, header.facts.intercept
    if not np.isfinite(intercept):
        intercept = 0.0  # as in SimpleITK; nibabel refuses the file
    stored = raw.slabs(source, header.volume, header.dtype)
    if (slope, intercept) == (1, 0) or header.volume.colour:
        yield from stored
    else:
        yield from (_scaled(slab, slope, intercept) for slab in stored)
    left_over.append(source.finish())


def _scaled(slab: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    if (
        slope == 1
        and slab.dtype.kind in "iu"
        and slab.itemsize <= 2
        and intercept.is_integer()
        and abs(intercept) < _LARGEST_WHOLE_OFFSET
    ):
        return np.asarray(np.add(slab, int(intercept), dtype=np.int32))  # CT's usual offset, at a quarter of the cost
    scaled: NDArray[Any] = np.multiply(slab, slope, dtype=np.result_type(slab.dtype, np.float64))
    scaled += intercept
    return scaled


def read_pair(path: Path) -> Iterator[Stream | Problem | Companion]:
    candidates = _data_files(path)
    data = next((candidate for candidate in candidates if candidate.exists()), None)
    yield from map(Companion, [data] if data else candidates)
    with path.open("rb") as file:
        header_source = _open_source(file)
        header = _checked_header(header_source)
        header_source.finish()
    if data is None or not data.is_file():
        raise Unreadable("missing-data", f"its data file {(data or candidates[0]).name} is missing")
    left_over: list[int] = []
    with data.open("rb") as file:
        # Raw voxels can start with gzip's magic by chance, so here the name decides.
        source = _open_source(file) if data.suffix.lower() == ".gz" else Plain(file)
        yield Stream(located(path, header, is_plain=False), _voxels(source, header, header.offset, left_over))
    yield from surplus(left_over)


def _data_files(header: Path) -> list[Path]:
    at = header.name.lower().rindex(".hdr")
    stem, ending = header.name[:at], header.name[at:]
    endings = (".IMG", ".IMG.GZ") if ending.isupper() else (".img", ".img.gz")
    return [header.with_name(stem + name) for name in (endings[::-1] if ending.lower().endswith(".gz") else endings)]
