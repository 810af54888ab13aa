"""HDF5, .npz and .npy. The arrays that are not named stay as they are."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from preflight.rewriting.voxels import Array, Tick, Voxels

Arrays = Mapping[str, Callable[[], Voxels]]
"""Each is made when it is needed, since one file may hold every case."""
_BLOCK_BYTES = 16 << 20


def _copy(source: Any, target: Any, tick: Tick) -> None:
    while block := source.read(_BLOCK_BYTES):
        target.write(block)
        tick()


def read_hdf5(path: Path, key: str) -> Array:
    import h5py
    import hdf5plugin  # noqa: F401  (it registers its filters)

    with h5py.File(path, "r") as file:
        array = np.asarray(file[key][()])
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _stored(voxels: Voxels) -> Array:
    array = voxels.values()
    return array.astype(array.dtype.newbyteorder(">" if voxels.header.big_endian else "<"), copy=False)


def write_npy(voxels: Voxels, file: Any) -> None:
    array = np.asarray(_stored(voxels), order="F" if voxels.header.first_axis_fastest else "C")
    np.save(file, array, allow_pickle=False)


def write_npz(original: Path, path: Path, arrays: Arrays, moves: Mapping[str, str | None], tick: Tick) -> None:
    """`moves` gives keys their new names, all at once; None removes one."""
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(path, "w") as new:
        new.comment = old.comment
        for member in old.infolist():
            key = member.filename.removesuffix(".npy")
            if (name := moves.get(key, key)) is None:
                continue
            entry = zipfile.ZipInfo(name + member.filename[len(key) :], member.date_time)
            entry.compress_type, entry.external_attr = member.compress_type, member.external_attr
            with new.open(entry, "w", force_zip64=True) as target, old.open(member) as source:
                write_npy(arrays[key](), target) if key in arrays else _copy(source, target, tick)


def write_hdf5(original: Path, path: Path, arrays: Arrays, moves: Mapping[str, str | None], tick: Tick) -> None:
    import h5py
    import hdf5plugin  # noqa: F401  (it registers its filters)

    with original.open("rb") as source, path.open("wb") as target:
        _copy(source, target, tick)
    with h5py.File(path, "r+") as file:
        for key, make in arrays.items():
            array = _stored(make())
            if (file[key].shape, file[key].dtype) != (array.shape, array.dtype):
                _make_again(file, key, array)
            file[key][...] = array
            tick()
        moved = {new: file[key] for key, new in moves.items() if new is not None}
        for key in moves:
            del file[key]
        file.update(moved)
        for group in {key.rpartition("/")[0] for key in moves} - {""}:
            if group in file and not len(file[group]):
                del file[group]


def _make_again(file: Any, key: str, array: Array) -> None:
    """In another shape or type, with the same filters and attributes."""
    import h5py

    old = file[key]
    settings, same_rank = old.id.get_create_plist(), old.ndim == array.ndim
    if old.chunks:
        settings.set_chunk(
            tuple(map(min, old.chunks, array.shape)) if same_rank else (1,) * (array.ndim - 2) + array.shape[-2:]
        )
    limits = tuple(
        h5py.h5s.UNLIMITED if same_rank and old.maxshape[n] is None else length for n, length in enumerate(array.shape)
    )
    attributes = [(name, value, old.attrs.get_id(name).dtype) for name, value in old.attrs.items()]
    del old, file[key]
    space, dtype = h5py.h5s.create_simple(array.shape, limits), h5py.h5t.py_create(array.dtype, logical=True)
    new = h5py.Dataset(h5py.h5d.create(file.id, key.encode(), dtype, space, dcpl=settings))
    for name, value, kind in attributes:
        new.attrs.create(name, value, dtype=kind)
