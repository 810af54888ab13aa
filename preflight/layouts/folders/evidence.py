"""What the values and grids of files say about which are masks, and how two files relate."""

import random
import struct
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from preflight.layouts.common import looks
from preflight.model.file import DataFile
from preflight.model.stats import Grid
from preflight.model.volume import Volume

_Item = TypeVar("_Item")

_SAMPLE = 32
_FEW_VALUES = 16
_MOST_IN_BETWEEN = 0.1
_NEAR_AN_END = 0.1
_EDGE_TO_AREA = 1.5
_FEWEST_SAMPLES = 8
_SAME_OVERLAP = 0.6
"""Two people who draw retinal vessels reach a Dice score of 0.7 to 0.8, and a cup in its disc about 0.5."""
_SAME_SIZE = 0.6
_FIELD_AREA, _FIELD_SPAN = 0.45, 0.8


def sample(items: Sequence[_Item], size: int = _SAMPLE) -> Sequence[_Item]:
    """Always the same ones. Equal steps would meet only one of the kinds of file that take turns in a listing."""
    return items if len(items) <= size else random.Random(0).sample(items, size)


def volumes(paths: Iterable[str], files: Mapping[str, DataFile]) -> list[Volume]:
    return [volume for path in paths if (volume := looks.only_volume(files[path]))]


def is_mask(volume: Volume) -> bool:
    """A few values, many in flat patches, or black and white with the soft edges that JPEG or a resize leaves."""
    classes = volume.stats.classes
    if classes and len(classes) <= _FEW_VALUES:
        return True
    if classes and volume.channel_axis is None and looks.looks_like_label(volume):
        return sum(c.between for c in classes) <= _MOST_IN_BETWEEN * sum(c.count for c in classes[1:])
    return _has_two_tones(volume.stats.grid)


def mask_share(found: Iterable[Volume]) -> float | None:
    """None where all are blank, since a blank image is as likely as a blank mask."""
    votes = [is_mask(volume) for volume in found if not volume.stats.constant]
    return sum(votes) / len(votes) if votes else None


def is_binary(volume: Volume) -> bool:
    classes = volume.stats.classes
    return len(classes) <= 2 if classes and len(classes) <= _FEW_VALUES else _has_two_tones(volume.stats.grid)


def is_field(mask: Volume) -> bool:
    """One region that fills the picture, as a camera's field of view does."""
    box, drawn = mask.stats.nonzero_box or (), _drawn(mask.stats.grid)
    wide = all(end - start >= _FIELD_SPAN * n for (start, end), n in zip(box, mask.spatial_shape, strict=False))
    return wide and sum(drawn) > _FIELD_AREA * len(drawn) and is_binary(mask)


def same_drawing(one: Volume, other: Volume) -> bool:
    """Whether two masks outline one thing, as those of two raters or two versions do."""
    if one.spatial_shape != other.spatial_shape or not (one.stats.nonzero_box and other.stats.nonzero_box):
        return False
    first, second = _drawn(one.stats.grid), _drawn(other.stats.grid)
    less, more = sorted((sum(first), sum(second)))
    if more < _FEWEST_SAMPLES:
        return one.stats.nonzero_box == other.stats.nonzero_box
    both = (int.from_bytes(first, "big") & int.from_bytes(second, "big")).bit_count()
    return 2 * both >= _SAME_OVERLAP * (less + more) and less >= _SAME_SIZE * more


def is_flat(volume: Volume) -> bool:
    return sum(length > 1 for length in volume.spatial_shape) < 3


def is_picture_of(picture: Volume, volume: Volume) -> bool:
    return is_flat(picture) and not is_flat(volume)


def same_shape(image: Volume, label: Volume) -> bool:
    return image.spatial_shape == label.spatial_shape


def grid_of(volume: Volume) -> Hashable:
    """Equal for an image and a mask that was drawn on it."""
    origin = volume.geometry.origin if volume.geometry else ()
    return volume.spatial_shape, tuple(round(value, 1) for value in (*origin, *(volume.spacing or ())))


def _unpacked(grid: Grid) -> tuple[Sequence[float], bytes]:
    """Each level from 0 to 1, and the level of each sample. A scan's main process does without NumPy where it can."""
    levels = struct.unpack(f"<{len(grid.levels) // 4}f", grid.levels)
    span = levels[-1] - levels[0] if levels else 0
    scaled = [(level - levels[0]) / (span or 1) for level in levels]
    return scaled, zlib.decompress(grid.codes) if grid.deflated else grid.codes


def _has_two_tones(grid: Grid) -> bool:
    levels, codes = _unpacked(grid)
    tones = bytes((level > _NEAR_AN_END) + (level >= 1 - _NEAR_AN_END) for level in levels)
    counts = [*map(codes.translate(tones.ljust(256, b"\0")).count, range(3))]
    smaller = min(counts[0], counts[2])
    return smaller >= _FEWEST_SAMPLES and counts[1] <= min(_EDGE_TO_AREA * smaller, _MOST_IN_BETWEEN * len(codes))


def _drawn(grid: Grid) -> bytes:
    """1 for each sample that is not background."""
    levels, codes = _unpacked(grid)
    floor = _NEAR_AN_END if len(levels) > _FEW_VALUES else 0
    return codes.translate(bytes(level > floor for level in levels).ljust(256, b"\0"))
