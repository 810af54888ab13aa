"""Find the value that scribbles give to all that was not drawn."""

import math
from collections import Counter

from msgspec.structs import replace

from preflight.model.dataset import Dataset
from preflight.model.stats import Stats

_NOT_DRAWN = 0.75
"""Of a label's voxels."""
_STROKES = 0.25
"""Strokes fill less of the boxes around them, and painted structures more."""
_SCRIBBLED = 0.25
"""Of the labels. Those for validation are often painted in full."""


def with_not_drawn(dataset: Dataset) -> Dataset:
    """It becomes the ignore label, unless the trainer's own manifest has to declare one."""
    if dataset.ignore_label is not None or dataset.label_kind != "classes" or dataset.trainer not in (None, "monai"):
        return dataset
    labels = [case.label.stats for case in dataset.cases if case.label]
    found = Counter(int(stats.maximum) for stats in labels if _is_scribble(stats))
    for value, count in found.most_common(1):
        if count > max(1, _SCRIBBLED * len(labels)):
            inferred = (*dataset.inferred, f"the labels are scribbles, and {value} means not drawn")
            classes = dataset.classes and {value: "not drawn", **dataset.classes}
            return replace(dataset, ignore_label=value, inferred=inferred, classes=classes)
    return dataset


def _is_scribble(stats: Stats) -> bool:
    """The highest value fills it, around strokes for the background and the classes."""
    if (
        not stats.whole
        or stats.minimum != 0
        or not stats.classes
        or stats.classes[-1].count < _NOT_DRAWN * stats.voxels
    ):
        return False
    drawn = [entry for entry in stats.classes[1:-1] if entry.box]
    boxes = sum(math.prod(end - start for start, end in entry.box) for entry in drawn)
    return sum(entry.count for entry in drawn) < _STROKES * boxes
