"""Each repair of an array, as a function from voxels to voxels. None opens a file or changes what it is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from preflight.model import repairs
from preflight.model.volume import Volume
from preflight.rewriting import placing
from preflight.rewriting.voxels import Array, Refused, Voxels

_COLOURS = {3: "RGB", 4: "RGBA"}


def repaired(voxels: Voxels, repair: repairs.ArrayRepair, partners: Mapping[str, Volume]) -> Voxels:
    """`partners` holds the header of the file that the repair names as its `source`, by that path."""
    match repair:
        case repairs.Reorient():
            return placing.reoriented(voxels, repair.orientation)
        case repairs.CopyHeader():
            return placing.with_header_of(voxels, partners[repair.source])
        case repairs.Resample():
            return placing.resampled(voxels, partners[repair.source], linear=repair.interpolation == "linear")
        case repairs.ScaleSpacing():
            return placing.with_scaled_spacing(voxels, repair.factor, origin=repair.origin)
        case repairs.UnifyHeader():
            return placing.with_one_form(voxels, repair.keep)
        case repairs.Turn():
            return _turned(voxels, repair)
        case repairs.MapValues():
            return _mapped(voxels, dict(repair.mapping))
        case repairs.Round():
            return _rounded(voxels, repair.within)
        case repairs.Rescale():
            return _rescaled(voxels, repair)
        case repairs.Threshold():
            return voxels.with_values((voxels.values() >= repair.at).astype(np.uint8))
        case repairs.FillNonFinite():
            slope, intercept = voxels.scaling
            fill = (repair.value - intercept) / slope
            return voxels.holding(np.nan_to_num(voxels.array, nan=fill, posinf=fill, neginf=fill))
        case repairs.Cast():
            return _cast(voxels, repair.dtype)
        case repairs.PickChannels():
            return with_channels(voxels, repair.channels)
        case repairs.MergeLayers():
            return _merged(voxels, repair.values)
    return voxels  # the others only say how it is saved


def _turned(voxels: Voxels, repair: repairs.Turn) -> Voxels:
    order, axis = repair.order or tuple(range(voxels.array.ndim)), voxels.header.channel_axis
    array = np.flip(voxels.array.transpose(order), repair.flip)
    return voxels.holding(array, channel_axis=None if axis is None else order.index(axis))


def _mapped(voxels: Voxels, mapping: Mapping[int, int]) -> Voxels:
    values = voxels.values()
    result = values.astype(np.result_type(values.dtype, *map(np.min_scalar_type, mapping.values())))
    for old, new in mapping.items():
        result[values == old] = new
    # 3D Slicer finds its segments by these fields.
    renumbered = {str(old): str(new) for old, new in mapping.items()}
    fields = voxels.header.metadata.items()
    metadata = {key: renumbered.get(text, text) if key.endswith("_LabelValue") else text for key, text in fields}
    return voxels.holding(voxels.array, metadata=metadata).with_values(result)


def _rounded(voxels: Voxels, within: float) -> Voxels:
    values = voxels.values()
    whole = np.rint(values) + 0  # without -0
    if (abs(values - whole) > within).any():
        raise Refused(f"some of its values lie over {within:g} from a whole number")
    return voxels.with_values(whole)


def _rescaled(voxels: Voxels, repair: repairs.Rescale) -> Voxels:
    slope, intercept = voxels.scaling
    if (slope, intercept) != (1, 0) and not repair.limits:
        return voxels.scaled_by(slope * repair.factor, intercept * repair.factor + repair.offset)
    values = voxels.values()
    values = values.astype(np.promote_types(values.dtype, np.float32)) * repair.factor + repair.offset
    return voxels.with_values(values.clip(*repair.limits) if repair.limits else values)


def _cast(voxels: Voxels, dtype: str) -> Voxels:
    array, wanted = voxels.array, np.dtype(dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(wanted)
    fits = np.array_equal(np.isfinite(cast), np.isfinite(array)) if wanted.kind == "f" else np.array_equal(cast, array)
    if not fits or (array.dtype.kind == "c" and wanted.kind != "c"):
        raise Refused(f"its values do not fit into {dtype}")
    return voxels.holding(cast, big_endian=False)


def with_channels(voxels: Voxels, channels: tuple[int, ...]) -> Voxels:
    array, axis, colour = voxels.array, voxels.header.channel_axis, voxels.header.colour
    if axis is None:
        array, axis, colour = array[..., None], array.ndim, None if voxels.header.geometry else "grey"
    if len(channels) == 1:
        index: tuple[Any, ...] = (*[slice(None)] * axis, channels[0])
        return voxels.holding(array[index], channel_axis=None, colour=None)
    return voxels.holding(array.take(channels, axis), channel_axis=axis, colour=colour and _COLOURS.get(len(channels)))


def _merged(voxels: Voxels, classes: tuple[int, ...]) -> Voxels:
    if voxels.header.channel_axis is None or voxels.header.channel_count != len(classes):
        raise Refused(f"it does not have {len(classes)} layers")
    layers: Array = np.moveaxis(voxels.values(), voxels.header.channel_axis, 0)
    merged = np.zeros(layers.shape[1:], np.min_scalar_type(max(classes)))
    for value, layer in zip(classes, layers, strict=True):
        inside = layer != 0
        if merged[inside].any():
            raise Refused("its layers overlap, and one label map cannot hold that")
        merged[inside] = value
    return with_channels(voxels, (0,)).with_values(merged)
