"""The channels of the export, and the format that holds them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from preflight.model.dataset import Dataset
from preflight.model.volume import Volume
from preflight.repair.export.samples import Obstacle, Placed, Sample
from preflight.repair.export.task import RGB

NIFTI, PNG, TIFF = ".nii.gz", ".png", ".tif"
THROUGH_RGB = ("palette", "CMYK")
_WITH_ALPHA = ("RGBA", "LA")
_MOST_CHANNELS = 64
_BYTE, _TWO_BYTES = 255, 65_535


class Pick(NamedTuple):
    """What goes into one file."""

    image: int
    channels: tuple[int, ...]


class Channels:
    def __init__(self, samples: Sequence[Sample], dataset: Dataset) -> None:
        images = [placed.volume for sample in samples for placed in sample.images]
        self._in_colour = {n for s in samples for n, placed in enumerate(s.images) if _has_colour(placed.volume)}
        # Declared channels say how many there are meant to be.
        if len(dataset.channels) == len(RGB) and all(len(s.images) == 1 for s in samples):
            self._in_colour |= {0} if any(image.colour for image in images) else set()
        usual = max(Counter(len(self._split(s)) for s in samples if s.labels).items(), key=lambda item: item[::-1])[0]
        model = next(sample for sample in samples if len(self._split(sample)) == usual)
        self.names = self._names(model, dataset)
        are_pictures = all(sample.bare and sample.rank == 2 for sample in samples)
        self.ending = NIFTI if not are_pictures else PNG if all(_fits(v, _TWO_BYTES) for v in images) else TIFF
        self._together = (
            are_pictures
            and self._in_colour == {0}
            and all(len(s.images) == 1 for s in samples)
            and all(_fits(image, _BYTE) for image in images)
        )
        self.notes = []
        if any(image.colour in _WITH_ALPHA for image in images):
            self.notes.append("alpha channels are left out")
        if any(_is_grey(s.images[n]) for s in samples for n in self._in_colour if n < len(s.images)):
            self.notes.append("grey pictures among those in colour are saved in colour")

    def picks(self, sample: Sample) -> list[Pick]:
        picks = self._split(sample)
        if len(picks) != len(self.names):
            message = f"it has {len(picks):,} channels, and most cases have {len(self.names):,}"
            raise Obstacle(message, "Give every case the same channels.")
        if len(picks) > _MOST_CHANNELS:
            message = f"it has {len(picks):,} channels; the limit is {_MOST_CHANNELS}"
            raise Obstacle(message, "If these are points in time, save the one that was labelled.")
        return [Pick(0, tuple(pick.channels[0] for pick in picks))] if self._together else picks

    def _split(self, sample: Sample) -> list[Pick]:
        return [Pick(n, (channel,)) for n, placed in enumerate(sample.images) for channel in self._used(n, placed)]

    def _used(self, number: int, placed: Placed) -> Sequence[int]:
        if number in self._in_colour and _is_grey(placed):
            return (0, 0, 0)
        if placed.volume.colour:
            return RGB if number in self._in_colour else (0,)
        return range(placed.channel_count)

    def _names(self, sample: Sample, dataset: Dataset) -> list[str]:
        picks = self._split(sample)
        if len(dataset.channels) == len(picks):
            return list(dataset.channels)
        names = []
        for number, placed in enumerate(sample.images):
            name, count = placed.volume.name, len(self._used(number, placed))
            if number in self._in_colour and count == len(RGB):
                names += [f"{name} {colour}" if name else colour for colour in "RGB"]
            else:
                name = name or ("image" if len(picks) == 1 else "channel")
                plain = count == 1 and (placed.volume.name or len(picks) == 1)
                names += [name if plain else f"{name} {len(names) + n}" for n in range(count)]
        return names


def _is_grey(placed: Placed) -> bool:
    return placed.volume.colour == "LA" or (placed.volume.colour is None and placed.channel_count == 1)


def _has_colour(volume: Volume) -> bool:
    return volume.colour == "palette" or is_in_colour(volume)


def is_in_colour(volume: Volume) -> bool:
    """Whether its pixels are stored as colours, and not all of them are grey."""
    if volume.colour in ("RGB", "RGBA"):
        return len({stats.digest for stats in volume.channels[: len(RGB)]}) != 1
    return volume.colour == "CMYK"


def _fits(volume: Volume, highest: int) -> bool:
    stats = volume.stats
    return stats.whole and not (stats.nan or stats.infinite) and stats.minimum >= 0 and stats.maximum <= highest
