"""What a worker does for the export."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from preflight.model.plugin import Stream
from preflight.model.volume import Volume
from preflight.processes.worker import tick
from preflight.reading.examine import contents
from preflight.reading.worker_tasks import source_of
from preflight.repair.export.task import MOST_COLOURS, RGB, Job, Mask, Output, Part, Written
from preflight.repair.worker_tasks import disk_error
from preflight.rewriting import files, placing
from preflight.rewriting.voxels import Array, Refused, Voxels, from_streams

_UNUSUAL_TYPES = ("bool", "int64", "uint64", "float16")
_VOLUME_TYPES = ("int16", "uint16", "int32", "float32", "float64")
_PICTURE_TYPES = ("uint8", "uint16")


def write(payload: Any) -> Written:
    job = msgspec.convert(payload, Job)
    try:
        for part, outputs in job.images:
            _, voxels = next(_loaded([part]))
            channels = _on_grid(voxels, part, job.shape)
            for file in outputs:
                array = channels[file.channels[0]]
                if file.channels[1:]:
                    array = np.stack([channels[n] for n in file.channels], axis=-1)
                _save(_storable(array, file.output, part), file.output, job, voxels)
            del voxels, channels, array
        if job.label is None:
            return Written()
        label, overlap = _painted(job)
        _save(label, job.label, job, None)
        return Written(overlap=overlap)
    except Refused as refusal:
        return Written(str(refusal))
    except Exception as error:
        output = job.label or job.images[0][1][0].output
        if text := disk_error(error, Path(os.fsdecode(output.paths[0])).parent):
            return Written(disk_error=text)
        raise


def colours(payload: Any) -> dict[int, int]:
    """The pixels of each colour in a mask; one colour too many where there are more than the limit."""
    part = msgspec.convert(payload, Part)
    _, voxels = next(_loaded([part]))
    found, counts = np.unique(_packed(_channels_first(voxels.values(), part)), return_counts=True)
    return dict(zip(found[: MOST_COLOURS + 1].tolist(), counts.tolist(), strict=False))


def _loaded(parts: Sequence[Part]) -> Iterator[tuple[int, Voxels]]:
    """Each with its index. A file of several masks is read once, since each may have to be drawn."""
    by_file: dict[bytes, dict[str | None, int]] = {}
    for index, part in enumerate(parts):
        by_file.setdefault(part.source.path, {})[part.header.key] = index
    for wanted in by_file.values():
        path, format, members = source_of(parts[min(wanted.values())].source)
        if len(wanted) == 1 or format.name in files.CONTAINERS:
            for index in wanted.values():
                source = files.Source(path, format, parts[index].header, members)
                yield index, _as_rgb(source) if parts[index].as_rgb else files.load(source, tick)
            continue
        for item in contents(path, format, members):
            if isinstance(item, Stream) and item.header.key in wanted:
                index = wanted.pop(item.header.key)
                yield index, from_streams([item], parts[index].header, tick, can_skip=False)
            elif isinstance(item, Stream):
                deque(item.slabs, maxlen=0)
        if wanted:
            raise Refused("it has changed since it was scanned")


def _as_rgb(source: files.Source) -> Voxels:
    from PIL import Image

    with Image.open(source.path) as picture:
        return Voxels(source.header, np.asarray(picture.convert("RGB")))


def _channels_first(array: Array, part: Part) -> Array:
    axis = -1 if part.as_rgb else part.channel_axis
    return array[None] if axis is None else np.moveaxis(array, axis, 0)


def _on_grid(voxels: Voxels, part: Part, shape: tuple[int, ...]) -> Array:
    """With an axis for the channels in front. An array with a header keeps its shape."""
    if part.orientation:
        voxels = placing.reoriented(voxels, part.orientation)
    array = _channels_first(voxels.array, part)
    if part.transposed:
        array = np.moveaxis(array.T, -1, 0)
    return array if part.header.geometry and not part.transposed else array.reshape(len(array), *shape)


def _packed(channels: Array) -> Array:
    """A number for each colour, as in 0xRRGGBB."""
    red, green, blue = (channels[n if len(channels) >= len(RGB) else 0].astype(np.uint32) for n in RGB)
    packed: Array = red << 16 | green << 8 | blue
    return packed


def _painted(job: Job) -> tuple[Array, tuple[int, int, int] | None]:
    dtype = np.min_scalar_type(len(job.order))
    ranks, overlap = None, None
    for index, voxels in _loaded([mask.part for mask in job.masks]):
        mask = job.masks[index]
        channels = _on_grid(Voxels(voxels.header, voxels.values()), mask.part, job.shape)
        for layer in _layers(channels, mask, job.order, dtype):
            if ranks is None:
                ranks = layer
                continue
            layer = layer.reshape(ranks.shape)
            inside = layer != 0
            old, new = ranks[inside], layer[inside]
            if (clash := (old != 0) & (old != new)).any():
                first, second, lost = overlap or (job.order[old[clash][0]], job.order[new[clash][0]], 0)
                overlap = first, second, lost + int(clash.sum())
            ranks[inside] = np.maximum(old, new)
            tick()
    assert ranks is not None
    return _looked_up(ranks, dict(enumerate(job.order)), dtype), overlap


def _layers(channels: Array, mask: Mask, order: Sequence[int], dtype: Any) -> Iterator[Array]:
    """New arrays that hold the place of each voxel's class in `order`."""
    rank = {value: place for place, value in enumerate(order)}
    if not mask.layers:
        values = _packed(channels) if mask.part.as_rgb else channels[0]
        yield _looked_up(values, {old: rank[new] for old, new in mask.values.items()}, dtype)
    for channel, value in zip(channels, mask.layers, strict=False):
        yield (channel != 0) * dtype.type(rank[value])


def _looked_up(values: Array, table: dict[int, int], dtype: Any) -> Array:
    """Plane by plane, since NumPy makes 64-bit indices of whatever it is given."""
    if all(old == new for old, new in table.items()):
        return values.astype(dtype)
    keys = np.array(sorted(table))
    entries = np.array([table[key] for key in keys.tolist()], dtype)
    result = np.empty_like(values, dtype)
    planes = (values.T, result.T) if values.flags.f_contiguous else (values, result)
    for plane, target in zip(*planes, strict=True) if values.ndim > 2 else [planes]:
        target[...] = entries.take(np.searchsorted(keys, plane), mode="clip")
    return result


def _storable(array: Array, output: Output, part: Part) -> Array:
    """The same values in a type that the format and its readers know. DICOM's reader gives wide ones."""
    if output.paths[0].endswith(b".png"):
        return _narrowed(array, _PICTURE_TYPES)
    if array.dtype.name in _UNUSUAL_TYPES or (part.source.format == "dicom" and array.itemsize > 2):
        return _narrowed(array, _VOLUME_TYPES)
    return array


def _save(array: Array, output: Output, job: Job, image: Voxels | None) -> None:
    """Under a new header, so that no text of the source travels with it."""
    is_picture = output.geometry is None
    scaling = image.header.nifti if image and image.scaling != (1, 0) else None
    for path, sample in zip(output.paths, array if job.stacked else [array], strict=True):
        if job.bare and not is_picture:
            sample = sample.T
        in_colour = is_picture and sample.ndim > 2
        header = Volume(
            shape=sample.shape,
            dtype=sample.dtype.name,
            geometry=output.geometry,
            nifti=scaling,
            channel_axis=2 if in_colour else None,
            colour="RGB" if in_colour else None,
        )
        files.save(Voxels(header, sample), Path(os.fsdecode(path)), None, tick)
        tick()


def _narrowed(array: Array, dtypes: Sequence[str]) -> Array:
    """In the first of these types that holds every value."""
    for dtype in dtypes:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype, copy=False)
        if cast is array or np.array_equal(cast, array, equal_nan=cast.dtype.kind == "f"):
            return cast
    raise Refused(f"its values do not fit into {dtypes[-1]}")
