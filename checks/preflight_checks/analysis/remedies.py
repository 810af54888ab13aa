"""Repairs that several topics give."""

from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from preflight import Dataset, Volume, repairs

_TWO_FILES = (".hdr", ".mhd", ".nhdr")


def value_map(mapping: Mapping[float, float], level: repairs.Level = "judged") -> repairs.MapValues:
    return repairs.MapValues(tuple((int(old), int(new)) for old, new in mapping.items()), level=level)


def exchange(one: Volume, other: Volume) -> repairs.Repair | None:
    """For two arrays of one container, or two whole files of one kind."""
    if one.key is not None or other.key is not None:
        return repairs.Exchange(other.path, other.key).of(one) if one.path == other.path else None
    endings = {PurePosixPath(volume.path.lower()).suffix for volume in (one, other)}
    return repairs.Exchange(other.path).of(one) if len(endings) == 1 and endings.isdisjoint(_TWO_FILES) else None


def renumbering(order: Sequence[int], dataset: Dataset) -> list[repairs.Repair]:
    """Give these values the numbers 0, 1, 2, in every mask and in the declaration.

    Nothing while a mask cannot be read, or holds another value that a class would be merged with.
    """
    mapping: dict[float, float] = {old: new for new, old in enumerate(order) if old != new}
    labels = [label for case in dataset.cases for label in case.labels]
    held = [{entry.value for entry in label.stats.classes or ()} for label in labels]
    if not mapping or not all(held) or not set().union(*held).difference(order).isdisjoint(mapping.values()):
        return []
    if any(not case.labels and not dataset.files[path].readable for case in dataset.cases for path in case.files):
        return []
    found: list[repairs.Repair] = [
        value_map({old: new for old, new in mapping.items() if old in own}).of(label)
        for label, own in zip(labels, held, strict=True)
        if not own.isdisjoint(mapping)
    ]
    if dataset.declaration and dataset.declaration.labels:
        found.append(repairs.RenumberClasses(value_map(mapping).mapping).of(dataset.declaration.path))
    return found
