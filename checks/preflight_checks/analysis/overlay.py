"""Lay each label's coarse grid over its image's, as stored and mirrored, many cases at a time.

Intensities are taken as ranks within their own image, from 0 to 1, so that scanners and scales do not matter.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preflight import Case, Dataset, Stats
from preflight_checks.analysis.grids import off_grid
from preflight_checks.analysis.labels import classes_in, is_usable
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import Codes, Floats, Indices, np
from preflight_checks.analysis.roles import channels_of, half_written, is_flat, labelled

_MOST_CLASSES = 256
_BATCH = 128
_SMALL_GRID = 1024
_FOREGROUND = 0.5
"""Of a soft mask, only the values above it count."""
_ENOUGH_SAMPLES = {2: 48, 3: 512}
_HISTOGRAM_STRIDE = {2: 13, 3: 3}


class Move(NamedTuple):
    """A way in which an array gets turned by mistake: two axes are exchanged, then some are reversed."""

    flipped: tuple[int, ...]
    exchanged: tuple[int, ...] = ()


class Cohort(NamedTuple):
    """Cases with one number of axes, whose labels are usable and have the shape of their images."""

    rank: int
    cases: list[Case]
    classes: list[float | str]
    """Values, or the names of structure masks. Empty where all foreground is taken as one class."""


class Sums(NamedTuple):
    """Over the foreground samples of a batch of cases. A move that does not apply to a case gives NaN."""

    rows: list[int]
    samples: Floats
    """By case and class."""
    total: Floats
    """Of the ranks, by move, case and class."""
    squares: Floats
    """Of the ranks, by move and case."""
    lowest: Floats
    """By case: the samples that lie on the image's lowest value."""


@functools.cache
def moves(rank: int) -> list[Move]:
    """The first leaves the array as it is."""
    axes = range(rank)
    flips = [Move(flipped) for n in range(rank + 1) for flipped in itertools.combinations(axes, n)]
    return flips + [Move(f, pair) for pair in itertools.combinations(axes, 2) for f in ((), pair[:1], pair[1:])]


@once_per_dataset
def cohorts(dataset: Dataset) -> list[Cohort]:
    by_rank: dict[int, list[Case]] = {2: [], 3: []}
    for case in labelled(dataset):
        if case.complete and case.images and case.id not in half_written(dataset) and _is_comparable(case, dataset):
            by_rank[2 if is_flat(case.images[0]) else 3].append(case)
    return [Cohort(rank, cases, _classes(cases, dataset)) for rank, cases in by_rank.items() if cases]


def _is_comparable(case: Case, dataset: Dataset) -> bool:
    first = case.images[0]
    shape, digest = first.spatial_shape, case.labels[0].stats.digest
    if len(shape) - shape.count(1) not in (2, 3) or first.stats.constant or first.stats.digest == digest:
        return False
    volumes = case.images + case.labels
    if case.id in off_grid(dataset) and len({v.geometry.orientation for v in volumes if v.geometry}) > 1:
        return False  # the headers say that one array is stored mirrored or turned
    return all(v.spatial_shape == shape for v in volumes) and all(is_usable(v, case, dataset) for v in case.labels)


def _classes(cases: list[Case], dataset: Dataset) -> list[float | str]:
    if dataset.label_kind != "classes":
        return []
    if names := {label.name or "" for case in cases if len(case.labels) > 1 for label in case.labels}:
        return [*sorted(names)] if len(names) <= _MOST_CLASSES else []
    found = {entry.value for case in cases for entry in classes_in(case.labels[0], case, dataset)}
    return [*sorted(found)] if len(found) <= _MOST_CLASSES else []


def overlay(dataset: Dataset, cohort: Cohort, rows: Sequence[int], channel: int, *, moved: bool) -> Iterator[Sums]:
    """For these rows of the cohort, as far as they have foreground and this channel."""
    groups: dict[tuple[tuple[int, ...], tuple[bool, ...]], list[tuple[int, Stats]]] = {}
    for row in rows:
        case = cohort.cases[row]
        channels = channels_of(case)
        if channel < len(channels) and any(label.stats.maximum > 0 for label in case.labels):
            key = _grid_and_symmetry(case.images[0].spatial_shape, channels[channel].grid.shape)
            groups.setdefault(key, []).append((row, channels[channel]))
    for (shape, equal_axes), members in groups.items():
        tables = _position_tables(shape, equal_axes)
        for start in range(0, len(members), _BATCH):
            yield _sums(dataset, cohort, members[start : start + _BATCH], tables if moved else tables[:1])


@functools.lru_cache(1024)
def _grid_and_symmetry(shape: tuple[int, ...], grid: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[bool, ...]]:
    lengths = [length for length in shape if length > 1]
    return tuple(n for n in grid if n > 1), tuple(a == b for a, b in itertools.combinations(lengths, 2))


@functools.lru_cache(64)
def _position_tables(shape: tuple[int, ...], equal_axes: tuple[bool, ...]) -> "list[Indices | None]":
    """For each move, where it takes each sample of the label."""
    exchangeable = dict(zip(itertools.combinations(range(len(shape)), 2), equal_axes, strict=True))
    positions = np.arange(np.prod(shape)).reshape(shape)
    tables: list[Indices | None] = []
    for flipped, exchanged in moves(len(shape)):
        if exchanged and not exchangeable[exchanged[0], exchanged[1]]:
            tables.append(None)
        else:
            turned = positions.swapaxes(*exchanged) if exchanged else positions
            tables.append(np.flip(turned, flipped).ravel().argsort())
    return tables


def _sums(dataset: Dataset, cohort: Cohort, members: list[tuple[int, Stats]], tables: "list[Indices | None]") -> Sums:
    rows, size, width = [row for row, _ in members], len(members), max(1, len(cohort.classes))
    owner, position, kind = _foreground(dataset, cohort, rows)
    codes = np.concatenate([image.grid.ranks() for _, image in members], axis=None).reshape(size, -1)
    ranks = _midranks(codes, _HISTOGRAM_STRIDE[cohort.rank])
    starts, cells = owner * codes.shape[1], owner * width + kind
    total, squares = np.full((len(tables), size, width), np.nan), np.full((len(tables), size), np.nan)
    for move, table in enumerate(tables):
        if table is not None:
            under = ranks.take(owner * 256 + codes.take(starts + table.take(position)))
            total[move] = np.bincount(cells, under, size * width).reshape(size, width)
            squares[move] = np.bincount(owner, under * under, size)
    count = np.bincount(cells, minlength=size * width).reshape(size, width).astype(float)
    lowest = np.bincount(owner, codes.take(starts + position) == 0, size).astype(float)
    return Sums(rows, count, total, squares, lowest)


def _midranks(codes: Codes, stride: int) -> Floats:
    """By case and code. Equal values, such as padding, share the middle of their ranks."""
    sample = codes[:, :: stride if codes.shape[1] > _SMALL_GRID else 1]
    cells = sample + 256 * np.arange(len(codes))[:, None]
    histogram = np.bincount(cells.ravel(), minlength=256 * len(codes)).reshape(-1, 256)
    ranks: Floats = (histogram.cumsum(1) - histogram / 2) / sample.shape[1]
    return ranks


def _odd(stride: int) -> int:
    """Rounded down to an odd number, which does not keep to the same columns of the grid."""
    return max(1, (stride - 1) | 1)


def _foreground(dataset: Dataset, cohort: Cohort, rows: list[int]) -> tuple[Indices, Indices, Indices]:
    """For each foreground sample: its case within the batch, its position in the grid and its class."""
    structure = {name: index for index, name in enumerate(cohort.classes) if isinstance(name, str)}
    masks = [(n, label) for n, row in enumerate(rows) for label in cohort.cases[row].labels if label.stats.maximum > 0]
    positions, found = [], []
    for _, label in masks:
        codes = label.stats.grid.ranks().ravel()
        # Code 0 is the lowest value, which is background unless a class fills the whole grid.
        inside = (codes != 0).nonzero()[0]
        levels = np.frombuffer(label.stats.grid.levels, "<f4")
        if dataset.ignore_label is not None:
            inside = inside[levels.take(codes.take(inside)) != dataset.ignore_label]
        inside = inside[:: _odd(len(inside) // _ENOUGH_SAMPLES[cohort.rank])]
        positions.append(inside)
        found.append(levels.take(codes.take(inside)))
    lengths, value = [len(inside) for inside in positions], np.concatenate(found)
    kept = value > _FOREGROUND
    if structure:
        kind = np.repeat([structure.get(label.name or "", 0) for _, label in masks], lengths)
    else:
        classes = np.array(cohort.classes, np.float32)
        kind = np.searchsorted(classes, value).clip(0, max(0, len(classes) - 1))
        if len(classes):
            kept &= classes.take(kind) == value  # a wrong value belongs to no class
    return np.repeat([n for n, _ in masks], lengths)[kept], np.concatenate(positions)[kept], kind[kept]
