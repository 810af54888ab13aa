"""Pick voxels out of a stream, so that a slice of any volume costs the memory of the slice."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.model.volume import Volume

Points = NDArray[np.int64]
"""Voxel indices, with the three spatial axes first."""

_CENTRE_CANDIDATES = 20_000


@dataclass(frozen=True)
class Drawable:
    volume: Volume
    slabs: Callable[[], Generator[NDArray[Any], None, None]]
    """Starts a new pass over the values, in storage order."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Always three axes: a picture gets a third, and a series is seen at its first time point."""
        return (*self.volume.spatial_shape, 1, 1, 1)[:3]

    def values_at(self, points: Points, channels: Sequence[int] = (0,)) -> NDArray[np.float32]:
        """One row a channel. Points outside the volume give 0. A mask that no point meets is not read at all."""
        stats = self.volume.stats
        values = np.zeros((len(channels), points.shape[1]), np.float32)
        whole = tuple((0, length) for length in self.shape)
        box = whole if stats.nan or stats.infinite else stats.nonzero_box
        if box is None:
            return values
        inside = np.ones(points.shape[1], bool)
        for along, (first, end) in zip(points, (*box, *whole[len(box) :]), strict=False):
            inside &= (along >= first) & (along < end)
        if inside.any():
            strides, channel_stride = self._strides()
            chosen = slice(None) if inside.all() else np.flatnonzero(inside)
            x, y, z = (along[chosen] for along in points)
            offsets = strides[0] * x + strides[1] * y + strides[2] * z
            picked = self._gather((offsets + channel_stride * np.array(channels)[:, None]).ravel())
            values[:, chosen] = picked.reshape(len(channels), -1)
        return values

    def centre_of(
        self, wanted: Callable[[NDArray[Any]], NDArray[Any]], expected: int, channel: int | None = None
    ) -> tuple[int, ...] | None:
        """A wanted voxel whose three planes hold many others. A centroid could fall between two kidneys.

        `expected` is the most that there can be.
        """
        step = max(1, expected // _CENTRE_CANDIDATES) | 1
        channel_stride = self._strides()[1]
        found, start, seen = [], 0, 0
        with closing(self.slabs()) as slabs:
            for slab in slabs:
                hits = np.flatnonzero(wanted(slab))
                if channel is not None and channel_stride:
                    hits = hits[(hits + start) // channel_stride % self.volume.channel_count == channel]
                found.append(hits[::step] + start)
                start, seen = start + slab.size, seen + hits.size
                if seen >= expected:
                    break
        offsets = np.concatenate(found)
        if not offsets.size:
            return None
        indices = [
            offsets // max(stride, 1) % size for stride, size in zip(self._strides()[0], self.shape, strict=True)
        ]
        weights = [_plane_weights(along) for along in indices]
        best = int(np.argmax(weights[0] * weights[1] * weights[2]))
        return tuple(int(along[best]) for along in indices)

    def _strides(self) -> tuple[list[int], int]:
        """Of the spatial axes, and of the channels."""
        volume = self.volume
        axes = range(len(volume.shape))
        strides = [math.prod(volume.shape[:n] if volume.first_axis_fastest else volume.shape[n + 1 :]) for n in axes]
        channel_stride = 0 if volume.channel_axis is None else strides.pop(volume.channel_axis)
        return [*strides, 0, 0, 0][:3], channel_stride

    def _gather(self, offsets: NDArray[np.int64]) -> NDArray[np.float32]:
        order = np.argsort(offsets, kind="stable")
        ascending = offsets[order]
        values = np.zeros(offsets.size, np.float32)
        start = taken = 0
        with closing(self.slabs()) as slabs:
            for slab in slabs:
                end = int(np.searchsorted(ascending, start + slab.size))
                picked = slab[ascending[taken:end] - start]
                values[order[taken:end]] = np.abs(picked) if np.iscomplexobj(picked) else picked
                start, taken = start + slab.size, end
                if taken == offsets.size:
                    return values
        raise ValueError("the file holds fewer values than when it was scanned")


def _plane_weights(along: NDArray[np.int64]) -> NDArray[np.float64]:
    """How many candidates share each one's plane, with a slight pull to the middle that settles ties."""
    _, plane, counts = np.unique(along, return_inverse=True, return_counts=True)
    distance = np.abs(along - np.median(along))
    return np.asarray(counts[plane] * (1 - 0.3 * distance / (distance.max() + 1)), np.float64)
