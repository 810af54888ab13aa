"""What a worker is asked to draw of a case: the channel and slice that hold its fault, and its label as repaired."""

import os
import statistics
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from preflight.measure import figures
from preflight.measure.palette import structure_numbers
from preflight.model import repairs
from preflight.model.dataset import Case, Dataset
from preflight.model.finding import Location
from preflight.model.picture import Look
from preflight.model.report import ReportedFinding
from preflight.model.stats import Grid, Stats
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.reading.pictures.choosing import Touched, spread_over
from preflight.reading.task import PictureRequest, Plugins, ReadRequest, StoredVolume

_MOST_FAULTS, _MOST_REPAIRS, _MOST_MASKS = 3, 2, 150
_SPIKE = 10
"""A value that lies so many times the usual range beyond it is worth showing."""
_TISSUE_CASES, _FEWEST_TISSUE_CASES, _TISSUE_STEP = 40, 3, 100
_AIR = -500
_UNSEEN = (repairs.Cast, repairs.Convert, repairs.SplitChannels)
_NO_GRID = Grid((), b"", b"")


class Size(NamedTuple):
    pixels: int
    most_bytes: int


class Fault(NamedTuple):
    """Where to look. The fields are those of `Look`, and the index of one of the case's images."""

    image: int = 0
    channel: int | None = None
    plane: tuple[int, int] | None = None
    seeks: Literal["not-finite", "highest", "lowest"] | None = None


class Requests:
    def __init__(self, dataset: Dataset, touched: Touched, plugins: tuple[str, ...]) -> None:
        self._dataset, self._touched = dataset, touched
        self._plugins = Plugins(plugins, {})
        self._places: dict[int, dict[str, int]] = {}
        self._structures = structure_numbers(dataset)
        self._classes = {n: encodable(name) for n, name in (dataset.classes or {}).items() if abs(n) < 1 << 62}

    def faults(self, case: Case) -> list[Fault]:
        """At least one. A fault of a label has no place in an image, so it is shown on the first."""
        found = [fault for finding in self._touched.get(case.id, ()) if (fault := self._fault(case, finding))]
        return list(dict.fromkeys(found))[:_MOST_FAULTS] or [Fault()]

    def same_channel(self, case: Case, fault: Fault, other: Case) -> tuple[int, Fault]:
        """The channel of another case that stands for the faulty one: its number, and where it lies."""
        name = case.images[fault.image].name if case.images else None
        named = (index for index, image in enumerate(other.images) if name and image.name == name)
        index = next(named, min(fault.image, len(other.images) - 1))
        channel = fault.channel if (fault.channel or 0) < other.images[index].channel_count else None
        return sum(image.channel_count for image in other.images[:index]) + (channel or 0), Fault(index, channel)

    def of(self, case: Case, fault: Fault, size: Size) -> PictureRequest:
        """The views pass through a mask that a finding blames, or else through the largest."""
        blamed = [self._blamed(case, finding) for finding in self._touched.get(case.id, ())]

        def rank(mask: Volume) -> tuple[bool, bool, int]:
            filled = sum(found.count for found in mask.stats.classes or () if found.value)
            return not filled, mask not in blamed, -filled

        labels = sorted(case.labels, key=rank)[:_MOST_MASKS] if case.labels[1:] else case.labels
        are_masks = bool(case.labels[1:]) or any(mask.name and len(mask.stats.classes or ()) <= 2 for mask in labels)
        numbers = (self._structures.get(mask.name or "") or case.labels.index(mask) + 1 for mask in labels)
        reorients = bool(self._dataset.reader and self._dataset.reader.reorients)
        return PictureRequest(
            image=self._stored(case.images[fault.image]) if case.images else None,
            labels=tuple(map(self._stored, labels)),
            structures=tuple(numbers) if are_masks else (),
            classes=self._classes if self._dataset.label_kind == "classes" else {},
            look=Look(
                **size._asdict(),
                channel=fault.channel,
                plane=fault.plane,
                seeks=fault.seeks,
                tissue=self._tissue,
                reorients=reorients,
            ),
        )

    def repaired(self, case: Case, size: Size) -> dict[str, PictureRequest]:
        """By check, for the findings whose repairs change the case's labels and leave its images as they are."""
        found: dict[str, PictureRequest] = {}
        for finding in self._touched.get(case.id, ()):
            if len(found) == _MOST_REPAIRS or not (own := _label_repairs(case, finding)):
                continue
            sources = {one.source for one in own if isinstance(one, repairs.CopyHeader | repairs.Resample)}
            volumes = {volume.path: volume for volume in (*case.labels, *case.images)}
            if all(source in volumes and source == encodable(source) for source in sources):
                renumbered = (one.mapping for one in finding.repairs if isinstance(one, repairs.RenumberClasses))
                request, new = self.of(case, Fault(), size), dict(next(renumbered, ()))
                found[finding.check] = replace(
                    request,
                    classes={new.get(value, value): name for value, name in request.classes.items()},
                    repairs=tuple(replace(one, path=encodable(one.path)) for one in own),
                    partners={source: self._stored(volumes[source])[1] for source in sources},
                )
        return found

    def _blamed(self, case: Case, finding: ReportedFinding) -> Volume | None:
        """A finding names its faulty file first, and one about many cases names the faulty file of each."""
        if id(finding) not in self._places:
            self._places[id(finding)] = {path: place for place, path in enumerate(finding.files)}
        places, key = self._places[id(finding)], finding.location and finding.location.key
        named = [(places[path], v) for v in (*case.images, *case.labels) if (path := encodable(v.path)) in places]
        return min(named, key=lambda pair: (pair[0], pair[1].key != key))[1] if named else None

    def _fault(self, case: Case, finding: ReportedFinding) -> Fault | None:
        if (volume := self._blamed(case, finding)) is None:
            return None
        at = finding.location if encodable(volume.path) == finding.files[0] else None
        plane = _plane(volume, at) if at else None
        if volume not in case.images:
            return Fault(plane=plane)
        channel, stats = _odd_channel(volume)
        seeks = None if plane or volume.spatial_shape[3:] else _odd_voxel(stats)
        return Fault(case.images.index(volume), channel, plane, seeks)

    def _stored(self, volume: Volume) -> StoredVolume:
        """Without the samples, which drawing does not need."""
        file = self._dataset.files[volume.path]
        path, *members = (os.fsencode(os.path.join(self._dataset.root, name)) for name in (volume.path, *file.members))
        sendable = replace(
            volume,
            path=encodable(volume.path),
            name=volume.name and encodable(volume.name),
            measured=replace(volume.stats, grid=_NO_GRID),
            channels=tuple(replace(channel, grid=_NO_GRID) for channel in volume.channels),
            rows=None,
            slices=(),
            signature=b"",
        )
        return ReadRequest(path, file.format, tuple(members), plugins=self._plugins), sendable

    @cached_property
    def _tissue(self) -> tuple[float, float] | None:
        """The quartiles of CT under the labels: medians over several cases, so that no wrong label moves them."""
        cases = [case for case in figures.trainable(self._dataset.cases) if case.images[0].stats.minimum < _AIR]
        quartiles = []
        for case in spread_over(cases, _TISSUE_CASES):
            image = case.images[0]
            masks = [mask.stats.grid.values() != 0 for mask in case.labels if mask.spatial_shape == image.spatial_shape]
            values = image.stats.grid.values()
            if under := sorted(v for mask in masks if mask.shape == values.shape for v in values[mask].tolist()):
                quartiles.append((under[len(under) // 4], under[3 * len(under) // 4]))
        if len(quartiles) < _FEWEST_TISSUE_CASES:
            return None
        low, high = (round(statistics.median(ends) / _TISSUE_STEP) for ends in zip(*quartiles, strict=True))
        return low * _TISSUE_STEP, high * _TISSUE_STEP


def _plane(volume: Volume, at: Location) -> tuple[int, int] | None:
    if len(volume.spatial_shape) < 3:
        return None
    if at.slice is not None:
        return 2 if volume.first_axis_fastest else 0, at.slice
    return (0, at.row) if at.row is not None and volume.channel_axis != 0 else None


def _odd_channel(image: Volume) -> tuple[int | None, Stats]:
    """Of several in one file, that with a faulty voxel, or else a constant one beside others that are not."""
    channels = list(enumerate(image.channels[: 3 if image.colour else None]))
    odd = [pair for pair in channels if _odd_voxel(pair[1])]
    odd += [pair for pair in channels if pair[1].constant and not image.stats.constant]
    return odd[0] if odd else (None, image.channels[0] if image.channels else image.stats)


def _odd_voxel(stats: Stats) -> Literal["not-finite", "highest", "lowest"] | None:
    if stats.nan or stats.infinite:
        return "not-finite"
    low, high = stats.percentile(0.5), stats.percentile(99.5)
    if high > low and max(stats.maximum - high, low - stats.minimum) > _SPIKE * (high - low):
        return "highest" if stats.maximum - high > low - stats.minimum else "lowest"
    return None


def _label_repairs(case: Case, finding: ReportedFinding) -> Sequence[repairs.AnyRepair]:
    seen = [one for one in finding.repairs if isinstance(one, repairs.ArrayRepair) and not isinstance(one, _UNSEEN)]
    images, labels = ({(volume.path, volume.key) for volume in volumes} for volumes in (case.images, case.labels))
    if any((one.path, one.key) in images for one in seen):
        return ()
    return [one for one in seen if (one.path, one.key) in labels]
