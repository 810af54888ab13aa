"""How the slices of a 3D image follow each other, from a few hundred samples of each."""

import functools
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.raw import Shape
from preflight.model.stats import Slices
from preflight.model.volume import Volume

_Floats = NDArray[np.float32]

_SAMPLES_AN_AXIS = 24
_FEWEST_SLICES, _MOST_SLICES, _SHORTEST_SIDE = 5, 4096, 12
_THICKER = 1.2
_SLICES_TRIED, _JUMP, _FEWEST_JUMPS = 64, 1.15, 3
_EQUAL = 1e-4
"""A squared distance, against the usual one from the mean slice, that is only rounding."""
_SLICES_TO_SPARE_ONE, _MIRRORED = 13, 0.75
_PLAINLY_IN_ORDER = 0.88
"""Few slices may jump by chance, which counts for nothing below this smoothness."""
_MOSTLY = 0.7
_MOST_REPEATS = 40
_SEAM = 1.5
_FAR_OFF = 2.0
_FEWEST_CHANGES = 16
"""Between the samples of a slice. The tip of a masked brain meets so few that any slice may resemble it."""
_BUSY_LINE, _BUSY_SLICE = 0.4, 0.15
"""Shares of the samples that differ from the next one."""
_FEWEST_BLANK_LINES, _LONGEST_PARTIAL_GAP, _MOST_GAPS = 3, 3, 8


def slice_samplers(header: Volume) -> list["SliceSampler"]:
    """For the slowest axis, and for the scanner's where the volume may have been transposed since."""
    shape, spacing = header.spatial_shape, header.spacing
    if len(shape) != 3:
        return []
    axes = [2, 0] if header.first_axis_fastest else [0, 2]
    if spacing:
        thickest = spacing.index(max(spacing))
        axes[1] = thickest if spacing[thickest] > _THICKER * sorted(spacing)[-2] else axes[0]
    return [
        SliceSampler(shape, axis, header.first_axis_fastest)
        for axis in dict.fromkeys(axes)
        if shape[axis] >= _FEWEST_SLICES and min(shape[:axis] + shape[axis + 1 :]) >= _SHORTEST_SIDE
    ]


class SliceSampler:
    """Takes blocks in the order of storage, which is the reverse of `shape` where `reverse` is set.

    Blocks of zeros may be left out.
    """

    def __init__(self, shape: Shape, axis: int, reverse: bool) -> None:
        self._axis, self._stored_axis, self._count = axis, 2 - axis if reverse else axis, shape[axis]
        steps = [-(-length // _SAMPLES_AN_AXIS) for length in shape]
        picks = [range(step // 2, length, step) for length, step in zip(shape, steps, strict=True)]
        picks[axis] = range(min(shape[axis], _MOST_SLICES))
        self._picks = picks[::-1] if reverse else picks
        self._enlarged = self._count % 2 == 0

    @functools.cached_property
    def _samples(self) -> _Floats:
        """Made with the first block, since a damaged header may promise any size."""
        return np.zeros([len(pick) for pick in self._picks], np.float32)

    def add(self, corner: Shape, block: NDArray[Any]) -> None:
        if self._enlarged:  # until one block shows that its voxels do not come in pairs within a slice
            lines = block.swapaxes(1, 2) if self._stored_axis == 2 else block
            self._enlarged = np.array_equal(lines[..., :-1:2], lines[..., 1::2])
        source, target = zip(*map(_part, self._picks, corner, block.shape), strict=True)
        self._samples[target] = block[source].real

    def slices(self) -> Slices:
        planes = np.ascontiguousarray(np.moveaxis(self._samples, self._stored_axis, 0))
        planes[~np.isfinite(planes)] = 0
        flat = planes.reshape(len(planes), -1) / (np.abs(planes).max() or np.float32(1))
        steps, skips = _distances(flat[1:], flat[:-1]), _distances(flat[2:], flat[:-2])
        step = float(steps.mean())
        if not step:
            return Slices(self._axis)
        smoothness = step / (float(skips.mean()) or step)
        complete = len(flat) == self._count
        return Slices(
            axis=self._axis,
            smoothness=smoothness,
            jumps=_jumps(flat) if len(flat) >= _SLICES_TO_SPARE_ONE or smoothness > _PLAINLY_IN_ORDER else 0.0,
            by_name=_step_by_name(flat, steps) / step if complete else 1.0,
            period=_exact_period(flat, steps) or (_close_period(flat, steps) if complete else 0),
            doubled=self._count % 2 == 0 and not (self._enlarged or steps[::2].any()) and bool(np.median(steps[1::2])),
            misplaced=_misplaced(flat, steps, skips),
            blank=_gaps(planes),
        )


@functools.lru_cache(4096)
def _part(pick: range, start: int, length: int) -> tuple[slice, slice]:
    """Along one axis: the picks within a block, and their place among the samples."""
    first = len(range(pick.start, start, pick.step))
    inside = pick[first : len(range(pick.start, start + length, pick.step))]
    source = slice(inside[0] - start, inside[-1] - start + 1, pick.step) if inside else slice(0)
    return source, slice(first, first + len(inside))


def _distances(one: _Floats, other: _Floats) -> _Floats:
    apart = one - other
    distances: _Floats = np.sqrt(np.einsum("ij,ij->i", apart, apart))
    return distances


def _jumps(flat: _Floats) -> float:
    count = len(flat)
    tried = np.arange(0, count, -(-count // _SLICES_TRIED))
    centred = flat - flat.mean(0)
    lengths = np.einsum("ij,ij->i", centred, centred)
    squares = lengths[tried, None] + lengths - 2 * centred[tried] @ centred.T
    # Equal slices, such as padding or those that upsampling repeats, say nothing of the order.
    equal = squares <= _EQUAL * lengths.mean()
    squares[equal] = np.inf
    beside = np.arange(len(tried)), np.stack([abs(tried - 1), count - 1 - abs(count - 2 - tried)])
    usable = ~equal[beside].any(0)
    # In a symmetric body a slice's mirror image is nearer than its neighbours, so the second nearest counts.
    rank = int(count >= _SLICES_TO_SPARE_ONE)
    jumping = usable & (squares[beside].min(0) > _JUMP**2 * np.partition(squares, rank)[:, rank])
    nearest = squares.argmin(1)[jumping]
    # A slice without noise is the nearest to many noisy ones, so each counts once.
    if (jumps := len(set(nearest.tolist()))) < _FEWEST_JUMPS:
        return 0.0
    centres = tried[jumping] + nearest  # equal for mirror images
    return 0.0 if (abs(centres - np.median(centres)) <= 1).mean() >= _MIRRORED else jumps / int(usable.sum())


def _step_by_name(flat: _Floats, steps: _Floats) -> float:
    """The mean step if the slices were sorted as text, at its lowest over the ways to number them."""
    lowest = float(steps.mean())
    long = steps > np.sort(steps)[(len(steps) - 1) // 2]  # as the steps must be that such an order has made
    for kept, first, second in _name_orders(len(flat)):
        if np.count_nonzero(long & ~kept) >= _MOSTLY * np.count_nonzero(~kept):
            total = steps[kept].sum() + _distances(flat[first], flat[second]).sum()
            lowest = min(lowest, float(total) / len(steps))
    return lowest


@functools.lru_cache(256)
def _name_orders(count: int) -> list[tuple[NDArray[np.bool_], NDArray[np.intp], NDArray[np.intp]]]:
    """From 0 or 1, forwards or backwards: the steps that are right as stored, and the pairs that were parted."""
    orders = []
    for start in (0, 1):
        by_name = np.array(sorted(range(start, start + count), key=str))
        for numbers in (by_name, by_name[::-1]):
            places = numbers.argsort()
            parted = abs(np.diff(places)) != 1
            if parted.any():
                orders.append((abs(np.diff(numbers)) == 1, places[:-1][parted], places[1:][parted]))
    return orders


def _exact_period(flat: _Floats, steps: _Floats) -> int:
    """The distance at which several slices recur, so that the second series may be incomplete."""
    seen: dict[float, int] = {}
    distances: Counter[int] = Counter()
    sums = flat.sum(1, dtype=np.float64).tolist()
    for index in (0, *(steps.nonzero()[0] + 1).tolist()):
        first = seen.setdefault(sums[index], index)
        if index - first >= _FEWEST_SLICES and np.array_equal(flat[first], flat[index]):
            distances[index - first] += 1
    return min((distance for distance, count in distances.items() if count >= _FEWEST_SLICES), default=0)


def _close_period(flat: _Floats, steps: _Floats) -> int:
    """Another series of the same body starts after a long step, and lies close to the first."""
    count = len(flat)
    for period in (count // n for n in range(min(_MOST_REPEATS, count // _FEWEST_SLICES), 1, -1) if count % n == 0):
        usual = steps[: period - 1].mean()
        has_seam = steps[period - 1 :: period].min() > _SEAM * usual
        if has_seam and _distances(flat[period:], flat[:-period]).mean() < usual:
            return period
    return 0


def _misplaced(flat: _Floats, steps: _Floats, skips: _Floats) -> tuple[int, int] | None:
    shorter = np.minimum(steps[1:], steps[:-1])
    index = int((shorter - _FAR_OFF * skips).argmax())
    if shorter[index] <= _FAR_OFF * skips[index] or shorter[index] <= _FAR_OFF * np.median(steps):
        return None
    others = _distances(flat, flat[index + 1])
    others[max(index - 1, 0) : index + 4] = np.inf
    like = int(others.argmin())
    # A slice that is only darker than the rest lies far from them all.
    fits = _FAR_OFF * others[like] < shorter[index]
    return (index + 1, like) if fits and np.count_nonzero(np.diff(flat[index + 1])) >= _FEWEST_CHANGES else None


def _gaps(planes: _Floats) -> tuple[tuple[int, int, float], ...]:
    """Slices, or bands across them, that hold one value between slices that are busy there."""
    shares: dict[tuple[int, int], float] = {}
    for lines in (planes, planes.swapaxes(1, 2)):
        changes = np.count_nonzero(lines[..., 1:] != lines[..., :-1], axis=2)
        if changes.all():
            continue
        busy = changes / (lines.shape[2] - 1)
        for _, first, last in _runs_between(busy.mean(1)[None], _BUSY_SLICE):
            shares[first, last] = 1.0
        runs = [run[1:] for run in _runs_between(busy.T, _BUSY_LINE) if run[2] - run[1] < _LONGEST_PARTIAL_GAP]
        for run in set(runs):
            if runs.count(run) >= _FEWEST_BLANK_LINES:
                shares[run] = max(shares.get(run, 0), float((changes[run[0]] == 0).mean()))
    return tuple((first, last, share) for (first, last), share in sorted(shares.items())[:_MOST_GAPS])


def _runs_between(busy: NDArray[np.float64], least: float) -> list[tuple[int, int, int]]:
    """The row, first and last place of each run of zeros that has at least `least` on both sides."""
    rows, places = busy.nonzero()
    strong = busy[rows, places] >= least
    at = ((np.diff(places) > 1) & (np.diff(rows) == 0) & strong[1:] & strong[:-1]).nonzero()[0]
    return list(zip(rows[at].tolist(), (places[at] + 1).tolist(), (places[at + 1] - 1).tolist(), strict=True))
