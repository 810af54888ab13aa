"""What the labels of a case put on its slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from preflight.measure.drawing.sampling import Drawable, Points
from preflight.measure.palette import class_colour
from preflight.model.volume import Volume

_CHANNELS_SHOWN = 8
_CLASSES_NAMED = 12
_FOREGROUND = 0.5


@dataclass(frozen=True)
class Labels:
    """One label map, whose values are the classes, or masks and channels that count as one class each."""

    sources: Sequence[Drawable]
    declared: Mapping[int, str]
    are_masks: bool

    def centre(self) -> tuple[int, ...] | None:
        """In the first label's own grid. An undeclared value is what a reader will want to see, so it comes first."""
        if not self.sources:
            return None
        stats = self.sources[0].volume.stats
        counts = {found.value: found.count for found in stats.classes or () if found.value}
        if self.declared and not self.are_masks and (odd := [value for value in counts if value not in self.declared]):
            return self.sources[0].centre_of(lambda slab: np.isin(slab, odd), sum(counts[value] for value in odd))
        expected = stats.voxels if stats.classes is None else sum(counts.values())
        return self.sources[0].centre_of(lambda slab: slab.real > _FOREGROUND, expected) if expected else None

    def classes_at(self, points: Sequence[Points]) -> NDArray[np.int64]:
        """`points` has an entry for each label, in that label's grid."""
        layers = [
            _whole(layer)
            for source, places in zip(self.sources, points, strict=True)
            for layer in source.values_at(places, _channels(source.volume))
        ]
        if not self._layered():
            return layers[0]
        classes = np.zeros_like(layers[0])
        # The largest go underneath, so that they hide no other.
        for index in sorted(range(len(layers)), key=lambda index: -np.count_nonzero(layers[index])):
            classes[layers[index] != 0] = index + 1
        return classes

    def legend(self, classes: NDArray[np.int64]) -> dict[str, str]:
        layers = [_layer_name(s.volume, channel) for s in self.sources for channel in _channels(s.volume)]
        values = [int(value) for value in np.unique(classes) if value]
        values.sort(key=lambda value: value in self.declared)
        return {
            layers[value - 1] if self._layered() else self._class_name(value): class_colour(value)
            for value in sorted(values[:_CLASSES_NAMED])
        }

    def _layered(self) -> bool:
        return self.are_masks or self.sources[0].volume.channel_count > 1

    def _class_name(self, value: int) -> str:
        return f"{value}: {self.declared.get(value, 'undeclared')}" if self.declared else str(value)


def _channels(volume: Volume) -> range:
    return range(min(volume.channel_count, _CHANNELS_SHOWN))


def _layer_name(volume: Volume, channel: int) -> str:
    name = volume.name or volume.where.rpartition("/")[2]
    return f"{name} [{channel}]" if volume.channel_count > 1 else name


def _whole(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """Rounding draws a soft mask at one half."""
    return np.asarray(np.rint(np.nan_to_num(values).clip(-1e9, 1e9)), np.int64)
