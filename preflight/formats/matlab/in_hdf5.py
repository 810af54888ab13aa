"""MATLAB 7.3: HDF5 with the axes reversed, a group for a struct, and references for a cell."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
from msgspec.structs import replace

from preflight.formats.hdf5.dataset import HDF5_ERRORS, damage, read_dataset
from preflight.formats.hdf5.reader import open_file
from preflight.formats.matlab.variables import cell_key, check_limits, header
from preflight.formats.refusals import cut_in_header
from preflight.model.plugin import Item, Note, Stream

_HEADER_AND_SIGNATURE_BYTES = 512 + 96
_INTERNAL = ("#refs#", "#subsystem#")


def read(path: Path) -> Iterator[Item]:
    if (size := path.stat().st_size) <= _HEADER_AND_SIGNATURE_BYTES:
        raise cut_in_header(size)
    try:
        with h5py.File(open_file(path)) as file:
            found: dict[str, Any] = {}
            for name in file:
                if name not in _INTERNAL:
                    _collect(file[name], name, found, 0)
            shapes = {member.shape[::-1] for member in found.values() if not isinstance(member, str)}
            for key, member in found.items():
                if isinstance(member, str):
                    yield Note(key, member)
                    continue
                for item in read_dataset(member.id, key, member.shape, None, path):
                    if isinstance(item, Stream):
                        stored = item.header
                        volume = header(key, stored.shape[::-1], stored.dtype, shapes)
                        item = Stream(replace(volume, big_endian=stored.big_endian), item.slabs)
                    yield item
    except HDF5_ERRORS as error:
        raise damage(error, "its structure") from None


def _collect(member: Any, key: str, found: dict[str, Any], depth: int) -> None:
    """Put each array under its key, or the words for what is there instead."""
    check_limits(len(found), depth)
    attributes = member.attrs
    if "MATLAB_sparse" in attributes:
        found[key] = "a sparse matrix"
    elif "MATLAB_empty" in attributes:
        found[key] = "an empty array"
    elif attributes.get("MATLAB_class") in (b"char", "char"):
        found[key] = "text"
    elif "MATLAB_object_decode" in attributes:
        found[key] = "a MATLAB object"
    elif isinstance(member, h5py.Group):
        for name in member:
            _collect(member[name], f"{key}/{name}", found, depth + 1)
    elif not isinstance(member, h5py.Dataset) or member.shape is None:
        found[key] = "no array"
    elif h5py.check_ref_dtype(member.dtype):
        check_limits(member.size, depth)
        # A struct array holds the references under each field: s(2).image is s/image{2}.
        owner, _, field = (key, "", "") if "MATLAB_class" in attributes or "/" not in key else key.rpartition("/")
        for index, reference in enumerate(member[...].ravel()):
            inner = f"{cell_key(owner, index, member.size)}/{field}".rstrip("/")
            _collect(member.file[reference], inner, found, depth + 1)
    else:
        found[key] = member
