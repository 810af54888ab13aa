"""Measure one array, and each of its channels."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import xxhash
from msgspec.structs import replace
from numpy.typing import NDArray

from preflight.formats.raw import Shape, boxes, storage_shape
from preflight.measure.rows import RowTally, may_be_stack
from preflight.measure.signature import signature
from preflight.measure.slices import slice_samplers
from preflight.measure.values import Tally, union
from preflight.model.plugin import Stream
from preflight.model.stats import ClassStats, Stats
from preflight.model.volume import Volume

MOST_CHANNELS = 32
_MOST_COLOURS = 4
_MOST_VALUES_OF_A_MASK = 16


def measure(stream: Stream, on_block: Callable[[int], None] = lambda voxels: None) -> Volume:
    header = stream.header
    shape = storage_shape(header) or (1,)
    axis = header.channel_axis if len(shape) > 1 and all(shape) else None
    if axis is not None and header.first_axis_fastest:
        axis = len(shape) - 1 - axis
    apart = axis if axis is not None and shape[axis] <= MOST_CHANNELS else None
    tallies = [Tally(shape, axis)] if apart is None else [Tally(_without(shape, apart)) for _ in range(shape[apart])]
    rows = RowTally(shape) if may_be_stack(header) and (axis != 0 or shape[0] > _MOST_COLOURS) else None
    samplers = slice_samplers(header) if axis == apart else []
    with np.errstate(all="ignore"):
        for corner, block in blocks(stream.slabs, shape):
            if rows:
                rows.add(corner, block)
            for index, place, channel in _channels(corner, block, apart):
                if tallies[index].add(place, channel) and not index:
                    for sampler in samplers:
                        sampler.add(place, channel)
            on_block(block.size)
        channels = tuple(tally.stats(header.first_axis_fastest) for tally in tallies)
        is_mask = channels[0].classes is not None and len(channels[0].classes) <= _MOST_VALUES_OF_A_MASK
        slices = () if is_mask else tuple(sampler.slices() for sampler in samplers)
    whole, parts = (channels[0], ()) if len(channels) == 1 else (_merged(channels), channels)
    return replace(
        header,
        measured=whole,
        channels=parts,
        rows=rows.rows() if rows else None,
        slices=slices,
        signature=b"" if is_mask else signature(whole.grid, header.geometry),
    )


def _channels(corner: Shape, block: NDArray[Any], axis: int | None) -> list[tuple[int, Shape, NDArray[Any]]]:
    if axis is None:
        return [(0, corner, block)]
    return [(n, _without(corner, axis), part) for n, part in enumerate(np.moveaxis(block, axis, 0), corner[axis])]


def _without(values: Shape, axis: int) -> Shape:
    return values[:axis] + values[axis + 1 :]


def _merged(channels: Sequence[Stats]) -> Stats:
    finite = [channel for channel in channels if channel.nan + channel.infinite < channel.voxels] or channels
    return replace(
        channels[0],
        voxels=sum(channel.voxels for channel in channels),
        minimum=min(channel.minimum for channel in finite),
        maximum=max(channel.maximum for channel in finite),
        nan=sum(channel.nan for channel in channels),
        infinite=sum(channel.infinite for channel in channels),
        whole=all(channel.whole for channel in channels),
        digest=xxhash.xxh3_128_hexdigest("".join(channel.digest for channel in channels).encode()),
        nonzero_box=functools.reduce(union, (channel.nonzero_box for channel in channels)),
        classes=_merged_counts(channels),
    )


def _merged_counts(channels: Sequence[Stats]) -> tuple[ClassStats, ...] | None:
    counts: Counter[float] = Counter()
    runs: Counter[float] = Counter()
    for channel in channels:
        if channel.classes is None:
            return None
        counts.update({entry.value: entry.count for entry in channel.classes})
        runs.update({entry.value: entry.runs for entry in channel.classes})
    return tuple(ClassStats(value, count, runs=runs[value]) for value, count in sorted(counts.items()))


def blocks(slabs: Iterable[NDArray[Any]], shape: Shape) -> Iterator[tuple[Shape, NDArray[Any]]]:
    """Recut slabs by the shape alone, so that facts do not depend on storage. Draining them verifies the checksum."""
    remaining = iter(slabs)
    nothing: NDArray[Any] = np.empty(0)
    rest = nothing
    for corner, extent in boxes(shape):
        wanted = math.prod(extent)
        parts = []
        while rest.size < wanted:
            if rest.size:
                parts.append(rest.copy())  # the reader may reuse its buffer
                wanted -= rest.size
            rest = nothing  # lets a large slab go before the next is made
            slab = next(remaining, None)
            if slab is None:
                raise ValueError(f"the format gave fewer values than the shape {shape} holds")
            rest = np.ravel(slab)
            del slab
        # The last block of a large slab is copied, so that the consumer's reference does not keep the slab alive.
        last = rest.base is not None and rest.size < 2 * wanted and getattr(rest.base, "size", 0) > 64 * wanted
        yield corner, (np.concatenate([*parts, rest[:wanted]]) if parts or last else rest[:wanted]).reshape(extent)
        rest = rest[wanted:]
    if rest.size or any(np.size(slab) for slab in remaining):
        raise ValueError(f"the format gave more values than the shape {shape} holds")
