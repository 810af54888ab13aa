"""The repairs of a label's values, where the facts leave one sensible answer."""

from preflight import Dataset, Stats, Volume, repairs
from preflight_checks.analysis.labels import is_blurred
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.remedies import value_map
from preflight_checks.analysis.roles import labelled

_ROUNDING = 0.02
"""Scaling to 8 bits moves a class number by less than this."""
_MOST_ROUNDING = 0.25
"""For high class numbers. Every value lies within 0.5 of a whole number."""
_OVERSHOOT = 1.25
"""How far above 1 a cubic interpolation takes a binary mask."""
_MID_GREY, _MOST_GREY = (64, 192), 0.25
"""A mask with more of its foreground in that range holds a second class."""


def rounding(stats: Stats) -> repairs.Round | None:
    """For values that lie within rounding of whole numbers. Where they are too many to count, a worker makes sure."""
    tolerance = min(_ROUNDING * max(1, stats.maximum / 8), _MOST_ROUNDING) if stats.classes else _ROUNDING
    found = [entry.value for entry in stats.classes or ()] or [*stats.grid.values().ravel().tolist(), stats.maximum]
    is_near = all(abs(value - round(value)) < tolerance for value in found)
    # Classes that were divided by 255 lie near 0, and rounding would erase them.
    return repairs.Round(tolerance, level="safe") if is_near and round(stats.maximum) > 0 else None


def for_fractions(label: Volume) -> list[repairs.Repair]:
    stats = label.stats
    if repair := rounding(stats):
        return [repair]
    if stats.classes and stats.maximum < 1 and all(_is_whole(255 * entry.value) for entry in stats.classes):
        return [repairs.Rescale(255, limits=(0, 255)).of(label), repairs.Round().of(label)]
    # Between 0 and 1 no other class can have come about.
    return [repairs.Threshold(0.5)] if 0.5 < stats.maximum < _OVERSHOOT else []


def _is_whole(value: float) -> bool:
    return abs(value - round(value)) < _ROUNDING


def for_grey_borders(label: Volume, foreground: int = 1) -> list[repairs.Repair]:
    """A black and white mask is thresholded. A JPEG is saved as PNG, or the borders would come back."""
    samples = label.stats.grid.values()
    mid_grey = ((samples > _MID_GREY[0]) & (samples < _MID_GREY[1])).sum()
    if label.stats.maximum != 255 or mid_grey > _MOST_GREY * (samples > _MID_GREY[0]).sum():
        return []
    if len({channel.digest for channel in label.channels[:3]}) > 1 or label.colour == "palette":
        return []
    found: list[repairs.Repair] = [repairs.PickChannels((0,))] if label.colour else []
    found += [repairs.Threshold(128), *([value_map({1: foreground})] if foreground != 1 else [])]
    stem, _, ending = label.path.rpartition(".")
    if ending.lower() in ("jpg", "jpeg"):
        found.append(repairs.Convert(f"{stem}.png"))
    return [repair.of(label) for repair in found]


def for_undeclared(label: Volume, odd: list[float], dataset: Dataset) -> list[repairs.Repair]:
    """Only where no declared value is in the mask, so that no two structures are merged."""
    stats, declared = label.stats, dataset.classes or {}
    classes = [value for value in sorted(declared) if value > 0 and value != dataset.ignore_label]
    if is_blurred(stats):
        return for_grey_borders(label, classes[0]) if len(classes) == 1 else []
    if stats.classes is None:
        return []
    if (header := label.nifti) and (header.slope, header.intercept) != (1, 0):
        stored = [(entry.value - header.intercept) / header.slope for entry in stats.classes]
        if all(_is_whole(value) and round(value) in declared for value in stored):
            return [repairs.Rescale(1 / header.slope, -header.intercept * (1 / header.slope))]
    if [entry.value for entry in stats.classes if entry.value] != odd or odd[0] < 0 or not classes:
        return []
    if len(classes) == 1:
        is_sure = odd == [255] and 255 not in _beside_classes(dataset)
        return [value_map({odd[0]: classes[0]}, "safe" if is_sure else "judged")] if len(odd) == 1 else []
    step = 255 / len(classes)
    places = [round(value / step) for value in odd]
    is_spread = all(abs(value - step * place) < len(classes) for value, place in zip(odd, places, strict=True))
    if len(odd) == len(classes):
        return [value_map(dict(zip(odd, classes, strict=True)))]
    # 255 alone is a black and white picture, in which every class has become one.
    if is_spread and odd != [255] and len(set(places)) == len(odd) and 0 < places[0] <= places[-1] <= len(classes):
        return [value_map({value: classes[place - 1] for value, place in zip(odd, places, strict=True)})]
    return []


@once_per_dataset
def _beside_classes(dataset: Dataset) -> set[float]:
    """The values that share a mask with another, as 255 does where it marks voxels to ignore."""
    every = (
        label.stats.classes or () for case in labelled(dataset) for label in case.labels if not is_blurred(label.stats)
    )
    held = ({entry.value for entry in entries} - {0} for entries in every)
    return {value for own in held if len(own) > 1 for value in own}
