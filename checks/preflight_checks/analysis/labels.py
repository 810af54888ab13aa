"""What each label holds: the faults of its values, and whether its classes can be told in spite of them."""

from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, ClassStats, Dataset, Skip, Stats, Volume
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import np
from preflight_checks.analysis.roles import is_layered, labelled, or_skip, with_labels

FEW_VALUES = 16
"""More than a usual mask holds, and fewer than any scan."""
_LEAST_RUN = 2.5
"""Voxels in a row with one value, on average. In a scan the value changes from voxel to voxel."""
_DISTINCT_PERCENTILES = 5
_LOWEST_IN_A_MASK = -100
_BLACK, _WHITE, _FEW_GREYS = 16, 240, 8
"""Grey lies between the first two. A picture with few levels of it holds classes."""
_ON_BORDERS, _FEWEST_BORDER_VALUES = 0.3, 2
"""The share of a value's voxels that lie in thin runs between a lower and a higher one, and how many such values."""
_FEW_WRONG = 0.02
"""Wrong values in a smaller share of the foreground change no statistic, so they explain nothing."""


class Label(NamedTuple):
    case: Case
    volume: Volume


def faults_of(label: Volume, dataset: Dataset) -> tuple[str, ...]:
    """The id of each check that objects to its values."""
    return _faults(dataset).get(id(label), ())


def labels_with(dataset: Dataset, *faults: str) -> list[Label]:
    cases, known = with_labels(dataset), _faults(dataset)
    every = (Label(case, label) for case in cases for label in case.labels if id(label) in known) if known else ()
    return [label for label in every if any(fault in known[id(label.volume)] for fault in faults)]


@once_per_dataset
def _faults(dataset: Dataset) -> dict[int, tuple[str, ...]]:
    every = ((label, case) for case in labelled(dataset) for label in case.labels)
    return {id(label): found for label, case in every if (found := tuple(_find_faults(label, case, dataset)))}


def _find_faults(label: Volume, case: Case, dataset: Dataset) -> Iterator[str]:
    stats, soft = label.stats, dataset.label_kind == "soft"
    if not (soft or is_layered(label, dataset)) and _is_resampled_black_and_white(stats):
        yield "label-not-integer" if dataset.classes else "label-blurred"
        return
    if _is_image(stats, case, dataset):
        yield "label-is-image"
        return  # intensities and colours are not meant as class numbers
    if is_layered(label, dataset) and (label.colour or not soft):
        yield "label-channels"
        if label.colour:
            if not soft and any(map(is_blurred, label.channels[:3])):
                yield "label-blurred"
            return
    if stats.nan or stats.infinite or not (soft or stats.whole):
        yield "label-not-integer"
    if undeclared_values(label, case, dataset):
        yield "label-undeclared"
    if not (soft or dataset.classes or is_layered(label, dataset)) and is_blurred(stats):
        yield "label-blurred"


def is_usable(label: Volume, case: Case, dataset: Dataset) -> bool:
    """Whether most of its foreground holds valid values, so that its classes can be judged."""
    if not (faults := faults_of(label, dataset)):
        return True
    if not set(faults) <= {"label-not-integer", "label-undeclared"}:
        return False
    valid, wrong = _valid_and_wrong(label, case, dataset)
    return valid >= wrong


def distorting_faults(case: Case, dataset: Dataset) -> tuple[str, ...]:
    """The checks that object to so many voxels of its labels that the classes may differ in size and shape."""
    found: list[str] = []
    for label in case.labels:
        if faults := faults_of(label, dataset):
            valid, wrong = _valid_and_wrong(label, case, dataset)
            found += faults if wrong + label.stats.nan + label.stats.infinite > _FEW_WRONG * valid else ()
    return tuple(dict.fromkeys(found))


def _valid_and_wrong(label: Volume, case: Case, dataset: Dataset) -> tuple[float, float]:
    """Numbers of foreground voxels; estimated from the samples where the values are too many to count."""
    stats = label.stats
    if stats.classes is None:
        samples = stats.grid.values().ravel().tolist()
        counts = [(value, stats.voxels / len(samples)) for value in samples if value]
    else:
        counts = [(entry.value, entry.count) for entry in stats.classes if entry.value]
    valid = sum(count for value, count in counts if is_valid(value, case, dataset))
    return valid, sum(count for _, count in counts) - valid


def is_valid(value: float, case: Case, dataset: Dataset) -> bool:
    if dataset.label_kind == "soft":
        return True
    return value in (dataset.classes or ()) if _is_declared(case, dataset) else value % 1 == 0


def _is_declared(case: Case, dataset: Dataset) -> bool:
    return bool(dataset.classes) and dataset.label_kind == "classes" and not has_structure_masks(case)


def has_structure_masks(case: Case) -> bool:
    """Masks that each hold one structure."""
    return len(case.labels) > 1 or any("structure" in label.metadata for label in case.labels)


def undeclared_values(label: Volume, case: Case, dataset: Dataset) -> list[float]:
    """Whole numbers only, since no fraction could be declared."""
    declared, stats = dataset.classes, label.stats
    if not declared or not _is_declared(case, dataset):
        return []
    found = (stats.minimum, stats.maximum) if stats.classes is None else [entry.value for entry in stats.classes]
    return [value for value in found if value and value not in declared and value % 1 == 0]


def classes_in(label: Volume, case: Case, dataset: Dataset) -> list[ClassStats]:
    """Without the background, the ignore label and wrong values."""
    entries = [entry for entry in label.stats.classes or () if entry.value > 0 and entry.value != dataset.ignore_label]
    return [e for e in entries if is_valid(e.value, case, dataset)] if faults_of(label, dataset) else entries


@once_per_dataset
def usable_labels(dataset: Dataset) -> list[Label]:
    every = (Label(case, label) for case in with_labels(dataset) for label in case.labels)
    return [label for label in every if is_usable(label.volume, label.case, dataset)]


def class_maps(dataset: Dataset) -> list[Label]:
    """The usable labels, where a value means the same class in each."""
    labels = usable_labels(dataset)
    skip_unless_classes(dataset)
    return or_skip(labels, "no label holds valid classes", applies=True)


def skip_unless_classes(dataset: Dataset) -> None:
    if dataset.label_kind != "classes":
        raise Skip(f"the labels are {'soft' if dataset.label_kind == 'soft' else 'instance'} masks")


def is_blurred(stats: Stats) -> bool:
    """A picture of a few grey levels, with others along the borders between them."""
    if stats.minimum != 0 or not FEW_VALUES < stats.maximum <= 255 or not stats.whole:
        return False
    greys = (stats.classes or ())[1:-1]
    on_borders = sum(entry.between >= _ON_BORDERS * entry.count for entry in greys)
    if on_borders >= max(_FEWEST_BORDER_VALUES, len(greys) / 2):
        return True
    # JPEG and sharpening filters leave values beside the borders too.
    if stats.maximum != 255:
        return False
    if stats.classes is not None and (len(stats.classes) <= _FEW_GREYS or stats.classes[-2].value <= _WHITE):
        return False
    samples = stats.grid.values()
    return bool((samples > _WHITE).sum() > ((samples >= _BLACK) & (samples <= _WHITE)).sum())


def _is_resampled_black_and_white(stats: Stats) -> bool:
    """Stored as fractions. A spline overshoots both levels by up to half, and leaves ripples around them."""
    if (
        stats.whole
        or stats.nan
        or stats.infinite
        or not (-255 / 2 < stats.minimum <= 0 and _WHITE < stats.maximum < 255 * 1.5)
    ):
        return False
    samples = stats.grid.values()
    black, white = (abs(samples) < _BLACK).sum(), (abs(samples - 255) < _BLACK).sum()
    return bool(2 * black > samples.size - white and 2 * white > samples.size - black - white)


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
    varies = len(set(stats.percentiles)) >= _DISTINCT_PERCENTILES
    if dataset.label_kind == "instances":
        return varies and stats.minimum < -1
    return (varies and not _is_mostly_one_value(stats)) or stats.minimum < _LOWEST_IN_A_MASK


def _is_mostly_one_value(stats: Stats) -> bool:
    ranks = stats.grid.ranks()
    return bool(2 * np.bincount(ranks.ravel()).max() >= ranks.size)


def has_many_values(stats: Stats) -> bool:
    return stats.classes is None or len(stats.classes) > FEW_VALUES


def looks_like_mask(stats: Stats) -> bool:
    """Few whole values, which lie in stretches instead of changing from voxel to voxel."""
    if stats.classes is None or not stats.whole:
        return False
    if len(stats.classes) <= FEW_VALUES:
        return True
    runs = sum(entry.runs for entry in stats.classes)
    return _LEAST_RUN * runs < sum(entry.count for entry in stats.classes if entry.value)


def foreground(label: Volume, dataset: Dataset) -> int:
    """How many voxels there are to learn a class from; 1 where there are some, but they were not counted."""
    stats = label.stats
    if stats.classes is None:
        return int(stats.maximum > 0)
    return sum(entry.count for entry in stats.classes if entry.value > 0 and entry.value != dataset.ignore_label)
