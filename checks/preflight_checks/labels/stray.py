"""Label values that stand out, where nothing declares the classes."""

from collections import Counter
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.labels import FEW_VALUES, Label, class_maps, distorting_faults, has_structure_masks
from preflight_checks.analysis.phrases import number, values
from preflight_checks.analysis.remedies import value_map
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW
from preflight_checks.analysis.roles import or_skip, scan_of
from preflight_checks.analysis.stacks import among, in_rows
from preflight_checks.labels.values import describe_values

_RARE, _NEARLY_ALL = 0.1, 0.8
"""Shares of the scans that hold a value."""
_VERY_RARE = 0.01
"""Only so rare a value is stray if it directly follows the highest usual one."""
_LONG_TAIL = 3


@dataset_check("label-stray", severity=Severity.WARNING, per_scan=True)
def stray_values(dataset: Dataset) -> Iterator[Finding]:
    """Where no classes are declared, no label holds a value that sets it apart from the others.

    A value is stray if it is rare and lies outside the run of usual values, or if it takes the place of a usual one,
    as 255 does for 1. The loss fails on it, or learns it as a class. Masks that all hold 0 and 255 get a note.

    Fix: Map the value to the class that it stands for. Declare the classes, and the check becomes exact.
    """
    labels = class_maps(dataset)
    if dataset.classes:
        labels = or_skip([label for label in labels if has_structure_masks(label.case)], "the classes are declared")
    held = [_values(label.volume, dataset) for label in labels]
    scans = _by_scan(labels, held)
    if set().union(*scans) == {255}:
        yield Finding(
            "the masks hold 0 and 255; a loss expects 0 and 1",
            *(label.volume for label in labels),
            fix="Map 255 to 1, unless the loader does.",
            severity=Severity.INFO,
            repair=[
                value_map({255: 1}, "safe").of(label.volume) for label, own in zip(labels, held, strict=True) if own
            ],
        )
        return
    if len(scans) < FEWEST_SCANS:
        raise Skip(TOO_FEW, applies=True)
    usual, strays = _strays(scans)
    one_bit = 2 * sum(label.volume.dtype == "bool" for label in labels) > len(labels)
    for (case, label), own in zip(labels, held, strict=True):
        if odd := own & strays.keys():
            fix = f"Map {values(odd)} to the class that is meant, or to 0. If it is a class, declare the classes."
            repair = None
            if own == {255} and len(usual) > 1:  # any mapping would merge its structures
                fix = f"It was saved as a black and white picture. Export it again with the classes {values(usual)}."
            elif len(odd) == 1 and (meant := strays[min(odd)]) is not None:
                fix = f"Use one value for this class in every label: map {values(odd)} to {number(meant)}."
                repair = value_map({min(odd): meant}, "safe" if own | usual == {1, 255} else "judged")
            rows, at = in_rows(label, dataset, among(odd))
            message = f"{describe_values(label.stats, odd)}{rows}; the other labels hold {values(usual | {0})}"
            causes = distorting_faults(case, dataset)
            if own == {255} and one_bit:  # the same black and white, in another picture mode
                causes += ("label-channels",)
            yield Finding(message, label, fix=fix, case=case, at=at, explained_by=causes, repair=repair)


def _values(label: Volume, dataset: Dataset) -> set[float]:
    stats = label.stats
    found = {stats.minimum, stats.maximum} if stats.classes is None else {entry.value for entry in stats.classes}
    return {value for value in found if value % 1 == 0} - {0, dataset.ignore_label}


def _by_scan(labels: list[Label], held: list[set[float]]) -> list[set[float]]:
    """The values of each scan with any foreground; of each label where there are too few scans."""
    scans: dict[tuple[str, str | None], set[float]] = {}
    for (case, volume), own in zip(labels, held, strict=True):
        if own:
            scans.setdefault((scan_of(case), volume.name), set()).update(own)
    return list(scans.values()) if len(scans) >= FEWEST_SCANS else [own for own in held if own]


def _strays(scans: list[set[float]]) -> tuple[set[float], dict[float, float | None]]:
    """The usual values, and each stray one with the usual value that it replaces, if any."""
    counts = Counter(value for scan in scans for value in scan)
    usual = {value for value, count in counts.items() if count > max(1, _RARE * len(scans))}
    usual -= _far_minority(counts, len(scans))
    rare = sorted(counts.keys() - usual)
    # Instance ids that nobody declared as such leave a long tail of rare values, in many scans.
    if not usual or (len(rare) > _LONG_TAIL and sum(not scan <= usual for scan in scans) > max(1, _RARE * len(scans))):
        return usual, {}
    top = max(usual)
    ends_sharply = len(usual) <= FEW_VALUES and counts[top] >= _NEARLY_ALL * len(scans)
    ends_sharply &= len(scans) >= 2 * FEWEST_SCANS
    strays: dict[float, float | None] = {}
    for value in rare:
        continues = value == top + 1 and not (ends_sharply and counts[value] <= max(1, _VERY_RARE * len(scans)))
        if continues:
            top = value
        elif value < 0 or value > top or usual == {255}:
            strays[value] = None
    if len(counts) <= FEW_VALUES:
        strays.update(_replacements(scans, counts))
    return usual - strays.keys(), strays


def _far_minority(counts: Counter[float], scans: int) -> set[float]:
    """Values that several scans hold, though they lie well outside the classes 1, 2, ... of most scans."""
    common = sorted(value for value, count in counts.items() if 3 * count > scans)
    if not common or len(counts) > FEW_VALUES or common != list(range(1, len(common) + 1)):
        return set()
    # BraTS skips one value.
    return {value for value in counts if value > len(common) and value - 1 not in counts and value - 2 not in counts}


def _replacements(scans: list[set[float]], counts: Counter[float]) -> Iterator[tuple[float, float]]:
    """Pairs of values of which every scan holds exactly one: two encodings of one class."""
    distinct = {frozenset(scan) for scan in scans}
    for high in counts:
        for low in counts:
            # Scans that hold either 1 or 2 and nothing else may show two kinds of lesion.
            plausible = high - 1 not in counts or frozenset.intersection(*distinct)
            if low < high and plausible and all((low in scan) != (high in scan) for scan in distinct):
                yield (low, high) if counts[low] < counts[high] else (high, low)
