"""NIfTI and Analyze. nibabel reads and writes the header; the voxels pass through ISA-L a slab at a time."""

import io
from pathlib import Path
from typing import Any, Literal

import nibabel
import numpy as np
from isal import igzip

from preflight.formats.gzip_stream import GZIP_MAGIC
from preflight.model.volume import NiftiHeader, Volume
from preflight.rewriting.voxels import Array, Refused, Tick, Voxels, affine_of, in_common_type

_SLAB_BYTES = 4 << 20
_LEVEL = 2
_COLOUR_TYPES = {"RGB": 128, "RGBA": 2304}
_UNIT_CODES = {"meter": 1, "mm": 2, "micron": 3}
_SPACE_UNIT_BITS = 0b111
_NIFTI_1_LONGEST = 32767


def compressed(file: Any) -> Any:
    """With no name and no time, so that equal content gives equal bytes."""
    return igzip.IGzipFile("", "wb", _LEVEL, file, mtime=0)


def _opened(path: Path, *, by_name: bool = False) -> Any:
    with path.open("rb") as file:
        is_gzip = path.suffix.lower() == ".gz" if by_name else file.read(2) == GZIP_MAGIC
    return igzip.IGzipFile(path, "rb") if is_gzip else path.open("rb")


def read_fields(path: Path, facts: NiftiHeader, *, is_pair: bool) -> Any:
    """The header with its extensions, as it is stored."""
    library: Any = nibabel
    kinds = {
        0: (library.Spm99AnalyzeHeader, library.Spm99AnalyzeHeader),
        1: (library.Nifti1Header, library.nifti1.Nifti1PairHeader),
        2: (library.Nifti2Header, library.nifti2.Nifti2PairHeader),
    }
    with _opened(path) as file:
        return kinds[facts.version][is_pair].from_fileobj(file, check=False)


def read(path: Path, header: Volume, data: Path | None, tick: Tick) -> Voxels:
    """`data` is the second file of a pair."""
    assert header.nifti
    fields = read_fields(path, header.nifti, is_pair=data is not None)
    flat = np.empty(int(np.prod(header.shape)), header.dtype)
    raw, filled = flat.view(np.uint8).data, 0
    with _opened(data or path, by_name=data is not None) as file:
        file.read(max(int(fields["vox_offset"]), 0 if data else fields.single_vox_offset))
        while filled < len(raw):
            if not (count := file.readinto(raw[filled : filled + _SLAB_BYTES])):
                raise Refused("it has changed since it was scanned")
            filled += count
            tick()
    if header.big_endian:
        flat.byteswap(inplace=True)
    return Voxels(header, flat.reshape(header.shape, order="F"))


def write(voxels: Voxels, path: Path, fields: Any, before: Volume | None, tick: Tick) -> None:
    """`fields` is the header to start from, of which `before` says what it holds; None for a new one."""
    header, array = voxels
    if fields is None:
        fields = (nibabel.Nifti2Header if max(array.shape) > _NIFTI_1_LONGEST else nibabel.Nifti1Header)()
    if header.channel_axis is not None and not header.colour:
        array = np.moveaxis(array, header.channel_axis, -1)
        array = array.reshape(*(*array.shape[:-1], 1, 1)[:3], -1) if array.ndim < 4 else array
    elif header.colour and header.channel_axis:
        array = np.moveaxis(array, header.channel_axis, 0)
    array = in_common_type(array)
    if before and before.big_endian and not header.big_endian:
        extensions, fields = getattr(fields, "extensions", None), fields.as_byteswapped("<")
        if extensions:
            fields.extensions = extensions
    _set_array(fields, header, array, before)
    if not before or (before.nifti, before.geometry) != (header.nifti, header.geometry):
        _set_placement(fields, voxels, before)
    # Two fields that nibabel and SimpleITK would each read in their own way.
    if "vox_offset" in header.metadata:
        fields["vox_offset"] = 0  # nibabel then works it out
    if "scl_inter" in header.metadata:
        fields["scl_slope"], fields["scl_inter"] = voxels.scaling
    head = io.BytesIO()
    fields.write_to(head)
    at = path.name.lower().rfind(".hdr")
    data = (
        path
        if at < 0
        else path.with_name(path.name[:at] + (".IMG" if path.name[at + 1] == "H" else ".img") + path.name[at + 4 :])
    )
    if data != path:
        _write_slabs(path, head.getvalue(), np.empty((0, 0)), tick)
    start = (head.getvalue() if data == path else b"").ljust(int(fields["vox_offset"]), b"\0")
    _write_slabs(data, start, array, tick, fields.endianness)


def _set_array(fields: Any, header: Volume, array: Array, before: Volume | None) -> None:
    shape = array.shape[1:] if header.colour else array.shape
    if before and before.nifti and before.channel_axis == 3 and array.shape[3:] == before.shape[3:]:
        shape = (*shape[:3], *before.nifti.dims[3:])  # the axes after the third were taken together
    elif before and before.channel_axis is not None and header.channel_axis is None and "intent_code" in fields:
        fields["intent_code"] = 0  # it is no vector any more
    fields["dim"][: len(shape) + 1] = (len(shape), *shape)
    fields["dim"][len(shape) + 1 :] = 1
    fields.set_data_dtype(_COLOUR_TYPES.get(header.colour or "", array.dtype))


def _set_placement(fields: Any, voxels: Voxels, before: Volume | None) -> None:
    facts, old = voxels.header.nifti, before.nifti if before else None
    if facts is None or old is None:
        if grid := voxels.header.geometry:
            fields.set_qform(affine_of(grid), 1)
            fields.set_sform(affine_of(grid), 1)
            fields.set_xyzt_units("mm")
        fields["scl_slope"], fields["scl_inter"] = voxels.scaling
        return
    if (facts.slope, facts.intercept) != (old.slope, old.intercept):
        fields["scl_slope"], fields["scl_inter"] = facts.slope, facts.intercept
    if (facts.qform, facts.sform, facts.pixdim, facts.units) == (old.qform, old.sform, old.pixdim, old.units):
        return
    if not old.version:
        raise Refused("an Analyze header cannot hold a position in space; convert it to NIfTI")
    fields.set_qform(facts.qform and affine_of(facts.qform), facts.qform_code if facts.qform else 0)
    fields.set_sform(facts.sform and affine_of(facts.sform), facts.sform_code if facts.sform else 0)
    fields["pixdim"][1 : len(facts.pixdim) + 1] = facts.pixdim
    fields["xyzt_units"] = int(fields["xyzt_units"]) & ~_SPACE_UNIT_BITS | _UNIT_CODES.get(facts.units, 0)
    if not voxels.array.flags.f_contiguous and before and before.geometry and voxels.header.geometry:
        # The axes were stored anew, and dim_info names three of them by number.
        follows = np.abs(np.array(before.geometry.axes) @ np.transpose(voxels.header.geometry.axes)).argmax(1)
        fields.set_dim_info(*(None if axis is None else int(follows[axis]) for axis in fields.get_dim_info()))


def _write_slabs(path: Path, start: bytes, array: Array, tick: Tick, byte_order: Literal["<", ">", "="] = "=") -> None:
    dtype = array.dtype.newbyteorder(byte_order)
    with path.open("wb") as file, compressed(file) if path.suffix.lower() == ".gz" else file as stream:
        stream.write(start)
        for part in array.T if array.ndim > 3 else [array.T]:
            step = max(1, _SLAB_BYTES // max(1, part[:1].nbytes))
            for first in range(0, len(part), step):
                stream.write(np.ascontiguousarray(part[first : first + step], dtype).reshape(-1).view(np.uint8).data)
                tick()
