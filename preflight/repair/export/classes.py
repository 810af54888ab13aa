"""The classes of the export: consecutive, and with the ignore label last."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from preflight.layouts.common.documents import whole_number
from preflight.model.dataset import Dataset
from preflight.model.lists import shown
from preflight.model.stats import Stats
from preflight.model.volume import STRUCTURE, Volume
from preflight.repair.export.samples import Obstacle, Placed, Sample
from preflight.repair.export.task import MOST_COLOURS, RGB

Key = int | str
"""A class in the source: its value or colour, or the name of its mask where that has no value."""
Colours = Mapping[str, Mapping[int, int]]
"""For each mask in colour, the pixels of each colour."""
_IGNORE = "ignore"
_MOST_SHOWN = 12


class Meaning(NamedTuple):
    """What one array of labels holds: the class of each value, or of each layer."""

    values: dict[int, Key]
    layers: tuple[Key, ...] = ()
    voxels: tuple[int, ...] = ()
    """Those of each layer, where they are known."""
    by_colour: bool = False

    @property
    def keys(self) -> tuple[Key, ...]:
        return (*self.values.values(), *self.layers)


def is_structure(label: Volume, sample: Sample) -> bool:
    return len(sample.labels) > 1 or STRUCTURE in label.metadata


class Meanings:
    """Reads labels as classes of the source."""

    def __init__(self, samples: Sequence[Sample], dataset: Dataset, colours: Colours) -> None:
        self._dataset, self._colours = dataset, colours
        self.names: dict[Key, str] = {} if colours else dict(_declared(dataset))
        masks = [p.volume for sample in samples for p in sample.labels if is_structure(p.volume, sample)]
        self._structures = self._keys_of(list(dict.fromkeys(map(_name, masks))))
        layered = [p for sample in samples for p in sample.labels if p.channel_count > 1 and not p.volume.colour]
        self._one_hot = all(_foreground(p.volume.stats) * p.channel_count == p.volume.stats.voxels for p in layered)
        pixels: Counter[int] = Counter()
        for counts in colours.values():
            pixels.update(counts)
        self._background = 0 if not pixels or 0 in pixels else pixels.most_common(1)[0][0]

    def of(self, placed: Placed, sample: Sample) -> Meaning:
        label = placed.volume
        stats = label.channels[0] if label.colour and label.channels else label.stats
        if label.where in self._colours:
            return self._of_colours(label)
        if stats.nan or stats.infinite or not stats.whole:
            raise Obstacle(f"{label.where} holds values that are no whole numbers", "Save it with class numbers.")
        if is_structure(label, sample) or (label.name and _name(label) in self._structures):
            layers = (self._structures[_name(label)],) * (len(RGB) if label.colour in ("RGB", "RGBA") else 1)
            if placed.channel_count > 1 and not label.colour:
                raise Obstacle(f"{label.where} stands for one structure, but has layers", "Save it with one.")
            _check_binary(label, stats)
            return Meaning({}, layers, (_foreground(stats),))
        if placed.channel_count > 1 and not label.colour:
            keys = tuple(range(not self._one_hot, placed.channel_count + (not self._one_hot)))
            _check_binary(label, stats)
            return Meaning({}, keys, tuple(map(_foreground, label.channels)))
        if self._dataset.label_kind == "instances":
            classes = sample.case.instances
            ids = _values(label, stats)
            return Meaning({id: 0 if not id else classes.get(id, 0) + 1 if classes else 1 for id in ids})
        return Meaning({value: value for value in _values(label, stats)})

    def _of_colours(self, label: Volume) -> Meaning:
        found = self._colours[label.where]
        if len(found) > MOST_COLOURS:
            message = f"{label.where} has over {MOST_COLOURS} colours, which cannot all be classes"
            raise Obstacle(message, "Save it without smoothing or lossy compression, or with class numbers.")
        return Meaning({one: 0 if one == self._background else f"#{one:06x}" for one in found}, by_colour=True)

    def _keys_of(self, masks: Sequence[str]) -> dict[str, Key]:
        """By name; or by their order, where as many classes are declared under other names."""
        values = {name.casefold(): value for value, name in {0: "background", **self.names}.items()}
        exact = {name: value for value, name in self.names.items()}
        keys = {name: exact.get(name, values.get(name.casefold(), name)) for name in masks}
        declared = [value for value in self.names if value]
        if len(declared) == len(masks) and all(isinstance(key, str) for key in keys.values()):
            return dict(zip(masks, declared, strict=True))
        return keys


class Classes:
    def __init__(self, meanings: Iterable[Meaning], names: Mapping[Key, str], dataset: Dataset) -> None:
        self._dataset = dataset
        self._voxels: Counter[Key] = Counter()
        self._masks: Counter[Key] = Counter()
        keys = dict.fromkeys([0, *names])
        for meaning in meanings:
            keys.update(dict.fromkeys(meaning.keys))
            for key, voxels in zip(meaning.layers, meaning.voxels, strict=False):
                self._voxels[key] += voxels
                self._masks[key] += voxels > 0
        ignored = dataset.ignore_label
        numbers = sorted((key for key in keys if isinstance(key, int)), key=lambda key: (key < 0, abs(key)))
        texts = [key for key in keys if isinstance(key, str)]
        texts = sorted(texts) if all(text.startswith("#") for text in texts) else texts
        ordered: list[Key] = sorted([*numbers, *texts], key=lambda key: key == ignored and key != 0)
        self.value_of = {key: value for value, key in enumerate(ordered)}
        self.names = ["background"]
        for key in ordered[1:]:
            plain = "foreground" if len(ordered) == 2 else f"class {key}"
            name = _IGNORE if key == ignored else names.get(key) or (key if isinstance(key, str) else plain)
            is_taken = name in self.names or (name == _IGNORE and key != ignored)
            self.names.append(f"{name} {len(self.names)}" if is_taken else name)

    def order(self, *, by_size: bool) -> tuple[int, ...]:
        """The later class wins an overlap. Sizes are those of the whole dataset, so that all cases agree."""

        def size(key: Key) -> float:
            return math.inf if key == 0 else self._voxels[key] / max(1, self._masks[key])

        return tuple(self.value_of[key] for key in sorted(self.value_of, key=lambda key: -size(key) if by_size else 0))

    def entries(self) -> dict[str, Any]:
        """Those of dataset.json. Regions that the source declares stay regions."""
        declaration = self._dataset.declaration
        order = declaration.entries.get("regions_class_order") if declaration else None
        if declaration and isinstance(order, list) and self._dataset.classes_source == declaration.path:
            regions = {name: [self.value_of[v] for v in values] for name, values in declaration.labels.items()}
            if set(self.value_of.values()) == {value for values in regions.values() for value in values}:
                return {
                    "labels": {name: values if values[1:] else values[0] for name, values in regions.items()},
                    "regions_class_order": [self.value_of.get(value, value) for value in order],
                }
        return {"labels": {name: value for value, name in enumerate(self.names)}}

    def table(self) -> list[dict[str, Any]]:
        return [{"source": key, "value": value, "name": self.names[value]} for key, value in self.value_of.items()]

    def note(self) -> str | None:
        changed = [
            f"{key} = {value}" if isinstance(key, str) else f"{key} is now {value}"
            for key, value in self.value_of.items()
            if key != value
        ]
        return f"classes: {shown(changed, _MOST_SHOWN)}" if changed else None


def _declared(dataset: Dataset) -> Iterable[tuple[Key, str]]:
    if dataset.label_kind != "instances":
        return dataset.classes.items() if dataset.classes else _segments(dataset)
    labels = dataset.declaration.labels if dataset.declaration and dataset.trainer == "nndetection" else {}
    return [(values[0] + 1, name) for name, values in labels.items()]


def _segments(dataset: Dataset) -> Iterator[tuple[Key, str]]:
    """3D Slicer saves their names in each label. In a file with layers, the values start again in each."""
    for fields in (case.label.metadata for case in dataset.cases if case.label and case.label.channel_count == 1):
        for key, text in fields.items():
            name = fields.get(key.replace("_LabelValue", "_Name"))
            if key.endswith("_LabelValue") and name and (value := whole_number(text)):
                yield value, name


def _name(label: Volume) -> str:
    return label.name or label.key or label.path.rpartition("/")[2].partition(".")[0]


def _values(label: Volume, stats: Stats) -> list[int]:
    if stats.classes is None:
        message = f"{label.where} holds too many values to be a map of classes"
        raise Obstacle(message, "Save it with class numbers.")
    return [int(entry.value) for entry in stats.classes]


def _foreground(stats: Stats) -> int:
    return sum(entry.count for entry in stats.classes or () if entry.value)


def _check_binary(label: Volume, stats: Stats) -> None:
    if len(values := [value for value in _values(label, stats) if value]) > 1:
        message = f"{label.where} stands for one structure a layer, but holds {shown(list(map(str, values)), 5)}"
        raise Obstacle(message, "Save it with 0 and 1, or name the one label map with --images and --labels.")
