"""What the labels of a case put on its slices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.measure.drawing.sampling import Drawable, Points
from preflight.measure.palette import class_colour
from preflight.model.volume import Volume

_CHANNELS_SHOWN = 32
_CLASSES_NAMED = 40
_FOREGROUND = 0.5


@dataclass(frozen=True)
class Labels:
    """One label map, whose values are the classes, or masks and channels that count as one class each."""

    sources: Sequence[Drawable]
    declared: Mapping[int, str]
    structures: Sequence[int] = ()
    """Where the sources are masks, the class of each."""

    def centre(self) -> tuple[tuple[int, ...] | None, str]:
        """In the first label's own grid, and what is wrong there. A reader will want to see an undeclared value."""
        if not self.sources:
            return None, ""
        first = self.sources[0]
        stats = first.volume.stats
        counts = {found.value: found.count for found in stats.classes or () if found.value}
        if self.declared and not self._layered() and (odd := [value for value in counts if value not in self.declared]):
            centre = first.centre_of(lambda slab: np.isin(slab, odd), sum(counts[value] for value in odd))
            return centre, "an undeclared value" if centre else ""
        expected = stats.voxels if stats.classes is None else sum(counts.values())
        return first.centre_of(_is_foreground, expected) if expected else None, ""

    def classes_at(self, points_in: Callable[[Drawable], Points]) -> NDArray[np.int64]:
        """`points_in` gives the same places in the grid of each label."""
        first = self.sources[0]
        if not self._layered():
            return _whole(first.values_at(points_in(first))[0])
        if self.structures:
            masks = (_whole(source.values_at(points_in(source))[0]) != 0 for source in self.sources)
            layers = dict(zip(self.structures, masks, strict=True))
        else:
            channels = range(min(first.volume.channel_count, _CHANNELS_SHOWN))
            layers = dict(enumerate(_whole(first.values_at(points_in(first), channels)) != 0, 1))
        classes = np.zeros(next(iter(layers.values())).size, np.int64)
        # The largest go underneath, so that they hide no other.
        for number in sorted(layers, key=lambda number: -np.count_nonzero(layers[number])):
            classes[layers[number]] = number
        return classes

    def legend(self, overlays: Sequence[NDArray[np.int64]]) -> dict[str, str]:
        values = list({int(value) for classes in overlays for value in np.unique(classes[classes != 0])})
        values.sort(key=lambda value: (value in self.declared, value))
        return {self._name(value): class_colour(value) for value in sorted(values[:_CLASSES_NAMED])}

    def _layered(self) -> bool:
        return bool(self.structures) or self.sources[0].volume.channel_count > 1

    def _name(self, value: int) -> str:
        if self.structures:
            return _mask_name(self.sources[self.structures.index(value)].volume)
        if self._layered():
            return f"{_mask_name(self.sources[0].volume)} [{value - 1}]"
        return f"{value}: {self.declared.get(value, 'undeclared')}" if self.declared else str(value)


def _is_foreground(slab: NDArray[Any]) -> NDArray[np.bool_]:
    return slab > 0 if slab.dtype.kind in "biu" else slab.real > _FOREGROUND  # whole numbers need no conversion


def _mask_name(volume: Volume) -> str:
    return volume.name or volume.where.rpartition("/")[2]


def _whole(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """Rounding draws a soft mask at one half."""
    return np.asarray(np.rint(np.where(np.abs(values) < 1e9, values, 0)), np.int64)
