"""What a label holds. Each gets one diagnosis, so that one fault is one finding."""

from typing import Literal, NamedTuple, get_args

from preflight import Case, Dataset, Skip, Stats, Volume
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.roles import labelled, with_labels
from preflight_checks.arrays.channel_count import is_layered

Kind = Literal["image", "layered", "fractional", "undeclared", "blurred", "sound"]

FEW_VALUES = 16


class Label(NamedTuple):
    case: Case
    volume: Volume


def of_kind(dataset: Dataset, kind: Kind) -> list[Label]:
    with_labels(dataset)
    return sorted_labels(dataset)[kind]


def class_maps(dataset: Dataset) -> list[Label]:
    """The sound labels, where a value means the same class in each."""
    labels = of_kind(dataset, "sound")
    if dataset.label_kind != "classes":
        raise Skip(f"the labels are {'soft' if dataset.label_kind == 'soft' else 'instance'} masks")
    if not labels:
        raise Skip("no label holds valid classes")
    return labels


@once_per_dataset
def sorted_labels(dataset: Dataset) -> dict[Kind, list[Label]]:
    kinds: dict[Kind, list[Label]] = {kind: [] for kind in get_args(Kind)}
    for case in labelled(dataset):
        for volume in case.labels:
            kinds[_kind(volume, case, dataset)].append(Label(case, volume))
    return kinds


def faulty_cases(dataset: Dataset) -> set[str]:
    return {case.id for kind, labels in sorted_labels(dataset).items() if kind != "sound" for case, _ in labels}


def _kind(label: Volume, case: Case, dataset: Dataset) -> Kind:
    stats = label.stats
    if _is_image(stats, case, dataset):
        return "image"
    if is_layered(label, dataset) and label.colour:
        return "layered"
    if stats.nan or stats.infinite:
        return "fractional"
    if dataset.label_kind == "soft":
        return "sound"
    if not stats.whole:
        return "fractional"
    if undeclared_values(label, case, dataset):
        return "undeclared"
    if is_layered(label, dataset):
        return "layered"
    return "blurred" if stats.maximum == 255 and not dataset.classes and _is_blurred(stats) else "sound"


def _is_blurred(stats: Stats) -> bool:
    """A black and white picture with grey along its borders."""
    if stats.minimum != 0 or (stats.classes is not None and len(stats.classes) <= 8):
        return False
    samples = stats.grid.values()
    white, grey = (samples > 240).sum(), ((samples >= 16) & (samples <= 240)).sum()
    return bool(white > grey) and (stats.classes is None or stats.classes[-2].value > 240)


def _is_image(stats: Stats, case: Case, dataset: Dataset) -> bool:
    if looks_like_mask(stats):
        return False
    if any(image.stats.digest == stats.digest for image in case.images):
        return True
    if dataset.label_kind == "soft":
        return False
    if stats.classes is not None:
        # A few dozen grey levels may be a noisy mask, unless the mask lies in the image's place.
        return stats.whole and any(1 < len(image.stats.classes or ()) <= FEW_VALUES for image in case.images[:1])
    # An interpolated or JPEG-compressed mask has many values too, but most of its voxels share a few of them.
    varies = len(set(stats.percentiles)) >= 5
    if dataset.label_kind == "instances":
        return varies and stats.minimum < -1
    return (varies and (stats.grid.ranks() == _commonest_rank(stats)).mean() < 0.5) or stats.minimum < -100


def _commonest_rank(stats: Stats) -> int:
    import numpy as np

    return int(np.bincount(stats.grid.ranks().ravel()).argmax())


def has_many_values(stats: Stats) -> bool:
    return stats.classes is None or len(stats.classes) > FEW_VALUES


def looks_like_mask(stats: Stats) -> bool:
    """Few whole values, which lie in stretches instead of changing from voxel to voxel."""
    if stats.classes is None or not stats.whole:
        return False
    if len(stats.classes) <= FEW_VALUES:
        return True
    runs = sum(entry.runs for entry in stats.classes)
    return 2.5 * runs < sum(entry.count for entry in stats.classes if entry.value)


def is_structure_mask(label: Volume, case: Case) -> bool:
    """One of several masks that each hold one structure."""
    return len(case.labels) > 1


def undeclared_values(label: Volume, case: Case, dataset: Dataset) -> list[float]:
    declared, stats = dataset.classes, label.stats
    if not declared or dataset.label_kind != "classes" or is_structure_mask(label, case):
        return []
    found = (stats.minimum, stats.maximum) if stats.classes is None else [entry.value for entry in stats.classes]
    return [value for value in found if value and value not in declared]


def foreground(label: Volume, dataset: Dataset) -> int:
    """How many voxels there are to learn a class from; 1 where there are some, but they were not counted."""
    stats = label.stats
    if stats.classes is None:
        return int(stats.maximum > 0)
    return sum(entry.count for entry in stats.classes if entry.value > 0 and entry.value != dataset.ignore_label)
