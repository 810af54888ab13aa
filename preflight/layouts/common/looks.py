"""What the values of an array say about its role, to back up or replace a name."""

from collections.abc import Iterable, Sequence

from preflight.model.dataset import Case, LabelKind
from preflight.model.file import DataFile
from preflight.model.lists import majority
from preflight.model.volume import Volume

_MOST_CLASSES = 200
_SHORTEST_RUN = 2.5
_FEW_CLASSES = 4
"""So few values are a label even where they are scattered."""
_HIGHEST_SOFT_VALUE = 1.001
_FEWEST_INSTANCES = 8
_SHARE_COUNTED_UP = 0.8
_FEWEST_DIFFERENT_COUNTS = 3
_SURELY_INSTANCES = 256


def looks_like_label(volume: Volume) -> bool:
    """A few whole values from 0 up, in patches rather than as noise."""
    stats = volume.stats
    if not stats.whole or not stats.classes or len(stats.classes) > _MOST_CLASSES or stats.minimum != 0:
        return False
    foreground = stats.classes[1:]
    in_patches = sum(c.count for c in foreground) >= _SHORTEST_RUN * sum(c.runs for c in foreground)
    return in_patches or len(foreground) <= _FEW_CLASSES


def is_label(volume: Volume, *, named: bool) -> bool:
    """For an array without a partner. Its name decides where it is blank, or where its values could be classes."""
    return named if volume.stats.constant else looks_like_label(volume) or (named and bool(volume.stats.classes))


def mostly_labels(volumes: Iterable[Volume | None]) -> bool:
    """Whether most of those that hold anything look like labels. Blank images are as likely as blank labels."""
    return majority([looks_like_label(volume) for volume in volumes if volume and not volume.stats.constant])


def are_classes(label: Volume, image: Volume) -> bool:
    """Whether a label is a number or a short row for each sample, rather than a map."""
    if len(label.shape) < 2 or (set(label.shape[1:]) == {1} and set(image.shape[1:]) != {1}):
        return True
    if len(label.shape) > 2 or label.shape == image.spatial_shape:
        return False
    if len(image.shape) == 2:  # flattened pictures
        return bool(image.rows and label.rows) and label.shape[0] == image.shape[0] and label.shape[1] < image.shape[1]
    sides = [length for axis, length in enumerate(image.shape) if axis not in (0, image.channel_axis)]
    return len(sides) > 1 and label.shape[1] < min(sides[:2])


def arrays(file: DataFile) -> list[Volume]:
    """Those of two or more axes."""
    return [volume for volume in file.volumes if len(volume.shape) > 1]


def only_volume(file: DataFile) -> Volume | None:
    return found[0] if len(found := arrays(file)) == 1 else None


def label_kind(cases: Sequence[Case]) -> LabelKind:
    """What most label maps are, where nothing declares it. One odd label among many is left to the checks."""
    filled = [label.stats for case in cases for label in case.labels if not label.stats.constant]
    if majority([not s.whole and s.minimum >= 0 and s.maximum <= _HIGHEST_SOFT_VALUE for s in filled]):
        return "soft"
    counts = [len(stats.classes) - 1 for stats in filled if stats.whole and stats.classes]
    numbered = [int(s.maximum) for s in filled if s.whole and s.classes and len(s.classes) - 1 == s.maximum]
    # Classes end at the same value in most cases; instances are counted up to another number in each.
    commonest = max(map(numbered.count, set(numbered)), default=0)
    varies = len(set(numbered)) >= _FEWEST_DIFFERENT_COUNTS and 2 * commonest <= len(numbered)
    if varies and len(numbered) >= _SHARE_COUNTED_UP * len(filled) and max(numbered) >= _FEWEST_INSTANCES:
        return "instances"
    return "instances" if 2 * sum(count > _SURELY_INSTANCES for count in counts) > len(filled) else "classes"
