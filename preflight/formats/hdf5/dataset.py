"""One HDF5 dataset: its header, what its storage lacks, and its slabs."""

import errno
import functools
import math
import operator
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5z
from numpy.typing import NDArray

from preflight.formats.hdf5.chunks import RawChunks, is_plain
from preflight.formats.raw import BLOCK_VOXELS, Shape, box_slices, boxes
from preflight.formats.refusals import MAX_PADDING_BYTES, MAX_PIECE_BYTES, check_decoded_size
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Note, Stream, Unreadable
from preflight.model.units import size_text
from preflight.model.volume import Volume

HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)
"""h5py maps the library's failures onto all of these."""

_name_of = functools.lru_cache(64)(operator.attrgetter("name"))  # NumPy works it out anew each time

_BAND_BYTES = 128 << 20
_BUILT_IN_FILTERS = frozenset({h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32})


def read_dataset(
    dataset: Any, key: str, shape: Shape, channel_axis: int | None, path: Path
) -> Iterator[Stream | Problem | Companion | Note]:
    try:
        stored_type = dataset.get_type()
        dtype = stored_type.dtype
    except TypeError:
        yield Note(key, "a type that NumPy lacks")
        return
    creation = dataset.get_create_plist()
    layout = creation.get_layout()
    chunks: Shape = creation.get_chunk() if layout == h5d.CHUNKED else ()
    filters = tuple(creation.get_filter(index)[0] for index in range(creation.get_nfilters()))
    try:
        check_decoded_size(shape, dtype.itemsize)
        check_decoded_size(chunks, dtype.itemsize, MAX_PIECE_BYTES)
        _require_filters(filters, creation)
        if layout == h5d.VIRTUAL:
            yield from _virtual_sources(creation, path)
        elif not chunks and creation.get_external_count():
            yield from _external_storage(creation, path)
        elif gap := _never_written(dataset, shape, chunks, dtype.itemsize):
            yield Problem("unwritten", gap, key)
        raw = RawChunks(dataset, chunks, dtype, filters) if is_plain(stored_type, dtype, filters) else None
        slabs = _slabs(dataset, shape, chunks, dtype, raw)
        if dtype.kind not in "biufc":
            # No voxels, but damage here would stop a loader just the same. Variable-length values are left alone,
            # since HDF5 allocates whatever a damaged length asks for.
            for _ in () if dtype.hasobject else slabs:
                pass
            yield Note(key, f"{'text' if dtype.kind in 'SOU' else 'records'} of shape {shape}")
            return
    except Unreadable as refusal:
        yield Problem(refusal.kind, refusal.detail, key)
        return
    header = Volume(
        key=key,
        shape=shape,
        dtype=_name_of(dtype),
        big_endian=dtype.str[0] == ">",
        channel_axis=channel_axis,
        filters=filters,
    )
    yield Stream(header, slabs)


def damage(error: Exception, part: str) -> Unreadable:
    """HDF5's complaint as damage, unless it was the system that failed."""
    text = " ".join(str(error).split())
    number = re.search(r"errno = (\d+)", text)
    if number and int(number[1]) not in (0, errno.EINVAL, errno.EOVERFLOW):
        return Unreadable("io-error", f"reading {part} failed: {os.strerror(int(number[1]))} (errno {number[1]})")
    reason = text.partition("(")[2].rpartition(")")[0] or text
    return Unreadable("corrupt", f"damaged: {part} cannot be read ({reason[:200]})")


def external_file(holder: Path, name: str) -> Path:
    """Where HDF5 looks for a file that another names."""
    candidates = (holder.parent / name, holder.parent / Path(name).name, Path(name).absolute())
    return next((candidate for candidate in candidates if os.path.exists(candidate)), candidates[0])


def _require_filters(filters: tuple[int, ...], creation: Any) -> None:
    for index, id in enumerate(filters):
        if id in _BUILT_IN_FILTERS or h5z.filter_avail(id):
            continue
        with suppress(ImportError):
            import hdf5plugin  # noqa: F401 - registers its filters
        if not h5z.filter_avail(id):
            name = creation.get_filter(index)[3].decode(errors="replace")[:60] or "unnamed"
            raise Unreadable("unsupported", f"it needs HDF5 filter {id} ({name}), which h5py and hdf5plugin lack")


def _virtual_sources(creation: Any, path: Path) -> Iterator[Companion]:
    """HDF5 reads a source that is gone as the fill value, without an error."""
    indices = range(creation.get_virtual_count())
    for name, inner in dict.fromkeys(
        (creation.get_virtual_filename(i), creation.get_virtual_dsetname(i)) for i in indices
    ):
        if "%b" in name + inner:  # a pattern for as many sources as there are
            continue
        source = path if name == "." else external_file(path, name)
        if name != ".":
            yield Companion(source)
        found = False
        if source.is_file():
            try:
                with h5py.File(source, "r") as file:
                    found = isinstance(file[inner], h5py.Dataset)
            except HDF5_ERRORS as error:
                if (refusal := damage(error, source.name)).kind == "io-error":
                    raise refusal from None
        if not found:
            raise Unreadable(
                "missing-data",
                f"it is a virtual dataset whose source {inner} in {source.name} is missing or cannot be opened; "
                "h5py would read the fill value there",
            )


def _external_storage(creation: Any, path: Path) -> Iterator[Companion]:
    for index in range(creation.get_external_count()):
        name = os.fsdecode(creation.get_external(index)[0])
        source = external_file(path, name)
        yield Companion(source)
        if not source.is_file():
            raise Unreadable("missing-data", f"its external data file {name} is missing")


def _never_written(dataset: Any, shape: Shape, chunks: Shape, itemsize: int) -> str | None:
    if not all(shape):
        return None
    expected = math.prod(-(-length // chunk) for length, chunk in zip(shape, chunks, strict=False))
    written = dataset.get_num_chunks() if chunks else min(1, dataset.get_storage_size())
    if written >= expected:
        return None
    absent = math.prod(shape) * itemsize * (expected - written) // expected
    if absent > MAX_PADDING_BYTES:
        limit = size_text(MAX_PADDING_BYTES)
        raise Unreadable("too-large", f"{size_text(absent)} of it were never written; the limit is {limit}")
    if not written:
        return "it was created but never written, and reads as the fill value"
    return f"{expected - written:,} of its {expected:,} chunks were never written, and read as the fill value"


def _slabs(
    dataset: Any, shape: Shape, chunks: Shape, dtype: "np.dtype[Any]", raw: RawChunks | None
) -> Iterator[NDArray[Any]]:
    most = _band_voxels(shape, chunks, dtype.itemsize)
    buffer = np.empty(min(most, math.prod(shape)), dtype) if raw else None
    for corner, extent in boxes(shape, most, chunks):
        if raw and buffer is not None:
            band = buffer[: math.prod(extent)].reshape(extent)
            if raw.fill(band, corner):
                yield band
                continue
            raw = buffer = None
            del band
        yield from _by_library(dataset, corner, extent)


def _by_library(dataset: Any, corner: Shape, extent: Shape) -> Iterator[NDArray[Any]]:
    try:
        yield np.asarray(h5py.Dataset(dataset)[box_slices(corner, extent)])
    except HDF5_ERRORS as error:
        where = f"a chunk at index {corner[0]} to {corner[0] + extent[0] - 1} of axis 0" if corner else "its value"
        raise damage(error, where) from None


def _band_voxels(shape: Shape, chunks: Shape, itemsize: int) -> int:
    """Enough for a whole layer of chunks, so that each is decoded once. A larger layer takes several passes."""
    if not chunks:
        return max(1, min(BLOCK_VOXELS, (8 << 20) // itemsize))
    axis = next((axis for axis, chunk in enumerate(chunks) if min(chunk, shape[axis]) > 1), len(shape) - 1)
    layer = min(chunks[axis], shape[axis]) * math.prod(shape[axis + 1 :])
    return max(min(max(layer, BLOCK_VOXELS), _BAND_BYTES // itemsize), math.prod(chunks))
