"""The panels that sum up the dataset and the machine."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from preflight.measure.palette import class_colour
from preflight.model.dataset import Case, Dataset
from preflight.model.units import size_text
from preflight.model.volume import Volume
from preflight.reports.escaping import clipped
from preflight.reports.groups import CaseRow
from preflight.reports.html.histogram import Histogram, Sample, histogram

_CHANNELS_PLOTTED = 4
_CLASSES_PLOTTED = 150
_PERCENTILES = {"0.5th percentile": 0.5, "median": 50.0, "99.5th percentile": 99.5}
_MOST_ITEMS = 50
_MOST_ENTRIES = 3000
"""On the whole page. The JSON report has them all."""
_VERSIONS = ("version", "capability", "compiled", "loaded")
_IN_BYTES = re.compile(r"memory|bytes|free|shm_size|rss")


class Plot(NamedTuple):
    title: str
    unit: str
    histograms: list[Histogram]


class ClassFrequency(NamedTuple):
    name: str
    colour: str
    cases: int
    voxel_share: float
    """Of all the voxels of the labels, in per cent."""
    declared: bool


class Overview(NamedTuple):
    verdicts: Counter[str]
    plots: list[Plot]
    labelled: int
    classes: list[ClassFrequency]
    more_classes: int


def describe(dataset: Dataset, rows: Sequence[CaseRow]) -> Overview:
    volumes = [(volume, row.case.id) for row in rows if (volume := row.volume)]
    plots = [
        Plot("Spacing", "mm", _by_axis(volumes, lambda volume: volume.spacing or ())),
        Plot("Size", "voxels", _by_axis(volumes, lambda volume: volume.spatial_shape)),
        *_intensities(dataset),
    ]
    labelled = [case for case in dataset.cases if case.labels]
    classes = _class_frequencies(dataset, labelled) if labelled and dataset.label_kind == "classes" else []
    return Overview(
        verdicts=Counter(row.verdict for row in rows),
        plots=[plot for plot in plots if plot.histograms],
        labelled=len(labelled),
        classes=classes[:_CLASSES_PLOTTED],
        more_classes=len(classes[_CLASSES_PLOTTED:]),
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value + 0.0:.4g}"


def _by_axis(volumes: Sequence[tuple[Volume, str]], sizes: Callable[[Volume], Sequence[float]]) -> list[Histogram]:
    """x is the axis that is stored fastest, so that formats, and a volume and its slices, agree."""
    axes: dict[str, list[Sample]] = {"x": [], "y": [], "z": []}
    for volume, id in volumes:
        fastest_first = sizes(volume) if volume.first_axis_fastest else sizes(volume)[::-1]
        for samples, size in zip(axes.values(), fastest_first, strict=False):
            samples.append((size, id))
    return [found for name, samples in axes.items() if (found := histogram(name, samples))]


def _intensities(dataset: Dataset) -> Iterator[Plot]:
    count = max((len(case.images) for case in dataset.cases), default=0)
    for channel in range(min(count, _CHANNELS_PLOTTED)):
        images = [(case.images[channel], case.id) for case in dataset.cases if len(case.images) > channel]
        # An unreadable channel shifts those behind it, which their names give away.
        name = Counter(image.name for image, _ in images).most_common(1)[0][0]
        stats = [(image.stats, id) for image, id in images if image.name == name and image.stats.percentiles]
        if stats:
            spread = statistics.median(s.percentile(99.5) - s.percentile(0.5) for s, _ in stats)
            histograms = (
                histogram(label, [(s.percentile(percent), id) for s, id in stats], tolerance=spread / 10)
                for label, percent in _PERCENTILES.items()
            )
            yield Plot("Intensity", name or (f"channel {channel}" if count > 1 else ""), [h for h in histograms if h])


def _class_frequencies(dataset: Dataset, labelled: Sequence[Case]) -> list[ClassFrequency]:
    """Declared classes come first, those that never occur among them."""
    cases: Counter[float | str] = Counter()
    voxels: Counter[float | str] = Counter()
    for case in labelled:
        counts = _voxels_by_class(case)
        cases.update(counts.keys())
        voxels.update(counts)
    total = sum(case.labels[0].stats.voxels for case in labelled) or 1
    structures = sorted(key for key in cases if isinstance(key, str))
    names = {} if structures else {float(value): name for value, name in (dataset.classes or {}).items()}
    others = sorted(key for key in cases if not isinstance(key, str) and key not in names)

    def frequency(key: float | str) -> ClassFrequency:
        share = 100 * voxels[key] / total
        if isinstance(key, str):
            return ClassFrequency(key, "", cases[key], share, declared=True)
        name = f"{key:g}: {names[key]}" if key in names else f"{key:g}"
        return ClassFrequency(name, class_colour(round(key)), cases[key], share, declared=not names or key in names)

    keys: list[float | str] = [*sorted(names), *others, *structures]
    return [frequency(key) for key in keys if key != 0]


def _voxels_by_class(case: Case) -> dict[float | str, int]:
    """By value in a label map, and by name where each structure has a mask of its own."""
    if case.label:
        return {found.value: found.count for found in case.label.stats.classes or ()}
    filled = {
        mask.name or mask.where: sum(c.count for c in mask.stats.classes or () if c.value) for mask in case.labels
    }
    return {name: count for name, count in filled.items() if count}


class FactEntry(NamedTuple):
    name: str
    text: str = ""
    inner: tuple["FactEntry", ...] = ()


def panels(facts: Mapping[str, object]) -> list[FactEntry]:
    """For each subject a panel of its single values, then one for each of its topics."""
    budget = iter(range(_MOST_ENTRIES))
    found = []
    for subject in _entries(facts, budget):
        if single := tuple(entry for entry in subject.inner or (subject,) if not entry.inner):
            found.append(FactEntry(subject.name, inner=single))
        found += [entry for entry in subject.inner if entry.inner]
    return found


def _entries(values: Mapping[str, object], budget: Iterator[int]) -> Iterator[FactEntry]:
    present = [(str(key), value) for key, value in values.items() if value not in (None, "", [], (), {})]
    for shown, (key, value) in enumerate(present):
        if shown == _MOST_ITEMS or next(budget, None) is None:
            yield FactEntry("...", f"{len(present) - shown:,} more in the JSON report")
            return
        name = key.replace("_", " ") if key.isidentifier() and key.islower() else key
        if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
            value = value[0] if len(value) == 1 else {_title(*pair): pair[1] for pair in enumerate(value)}
        if not isinstance(value, Mapping):
            yield FactEntry(name, clipped(_text(key, value), 500))
        elif inner := tuple(_entries(value, budget)):
            yield FactEntry(name, inner=inner)


def _title(index: int, item: object) -> str:
    """An item's first text is usually its name."""
    texts = (value for value in item.values() if isinstance(value, str)) if isinstance(item, Mapping) else iter(())
    return f"{index} {clipped(next(texts, ''), 60)}"


def _text(key: str, value: object) -> str:
    if isinstance(value, list | tuple):
        is_version = key.endswith(_VERSIONS) and all(isinstance(item, int) for item in value)
        return ("." if is_version else ", ").join(_text(key, item) for item in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and value >= 1_000_000 and _IN_BYTES.search(key):
        return size_text(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
