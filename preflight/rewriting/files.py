"""Load an array from a file in any format, and save it in the format that a name asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
from preflight.formats.itk.readings import LIBRARY, is_portable
from preflight.model.plugin import Companion, Format, Stream, Unreadable
from preflight.model.volume import Volume
from preflight.rewriting.voxels import Array, Refused, Tick, Voxels, from_streams

CONTAINERS = ("hdf5", "npz")
_NIFTI, _ITK = ("nifti", "analyze"), ("nrrd", "metaimage", "gipl")
_SAME_PLACE = 0.01
"""In voxels."""


@dataclass(frozen=True)
class Source:
    """Where an array is stored, and its header as the scan read it."""

    path: Path
    format: Format
    header: Volume
    members: Sequence[Path] = ()


def load(source: Source, tick: Tick) -> Voxels:
    path, format, header = source.path, source.format, source.header
    if format.name == "hdf5" and header.key:  # its own reader would pass every key before this one
        from preflight.rewriting.containers import read_hdf5

        return Voxels(header, read_hdf5(path, header.key).reshape(header.shape))
    items = format.read_together(source.members) if source.members and format.read_together else format.read(path)
    if format.name in _NIFTI and header.nifti:  # its own reader would apply the scaling
        from preflight.rewriting import nifti

        data = next(item.path for item in items if isinstance(item, Companion)) if format.name == "analyze" else None
        return nifti.read(path, header, data, tick)
    return from_streams(items, header, tick, can_skip=format.name in CONTAINERS)


def save(voxels: Voxels, path: Path, source: Source | None, tick: Tick) -> None:
    """One array in a file of its own. Where `source` is of the same kind, all that is not in `voxels` is kept."""
    format = format_of(path.name, by_extension(BUILT_IN_FORMATS))
    if format is None or path.suffix.lower() in (".jpg", ".jpeg"):
        raise Refused(f"preflight does not write {path.suffix} files")
    alike = source if source and source.format.name == format.name else None
    original, before = (alike.path, alike.header) if alike else (None, None)
    if format.name in _NIFTI:
        from preflight.rewriting import nifti

        facts = before and before.nifti
        fields = nifti.read_fields(original, facts, is_pair=format.name == "analyze") if original and facts else None
        nifti.write(voxels, path, fields, before, tick)
    elif format.name in _ITK:
        from preflight.rewriting import itk

        itk.write(voxels, path, original, before)
    elif format.name in ("picture", "tiff"):
        from preflight.rewriting import pictures

        if format.name == "tiff":
            pictures.write_tiff(voxels, path, original, before)
        else:
            pictures.write(voxels, path, original)
    elif format.name == "npy":
        from preflight.rewriting.containers import write_npy

        with path.open("wb") as file:
            write_npy(voxels, file)
    else:
        raise Refused(f"preflight does not write {path.suffix} files")
    _verify(voxels, path, format, tick)


def _verify(voxels: Voxels, path: Path, format: Format, tick: Tick) -> None:
    """A library may narrow a type or drop a rotation silently, and ITK does not report a full disk."""
    wanted = voxels.header
    try:
        found = next(item for item in format.read(path) if isinstance(item, Stream)).header
        if format.name not in _NIFTI:
            stored = load(Source(path, format, found), tick)
            ours, theirs = (_channels_last(one) for one in (voxels, stored))
            if not np.array_equal(ours, theirs, equal_nan=ours.dtype.kind in "fc"):
                raise Refused(f"a {path.suffix} file cannot hold its values")
    except Unreadable as error:
        raise OSError(f"{path.name} could not be written whole: {error.detail}") from None
    grid = wanted.geometry
    # A header that is kept, or copied whole from a partner, means to each library what it meant before.
    if grid and not (wanted.nifti and found.nifti):
        # A path that SimpleITK cannot open is no fault of the header, and the scan of the copy reports it.
        asked = (reading for reading in found.readings if reading.library != LIBRARY or is_portable(path))
        readings = [reading.geometry for reading in asked] or [found.geometry]
        if any(read is None or grid.corner_shift(read, wanted.spatial_shape) > _SAME_PLACE for read in readings):
            raise Refused(f"nibabel and SimpleITK would not both find it in its place in a {path.suffix} file")


def _channels_last(voxels: Voxels) -> Array:
    axis = voxels.header.channel_axis
    return np.squeeze(
        np.moveaxis(voxels.values(), axis, -1) if axis is not None and voxels.header.geometry else voxels.values()
    )
