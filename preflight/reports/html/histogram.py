"""One number a case, as a histogram whose size does not grow with the dataset. Positions run from 0 to 100."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from preflight.measure.figures import Spread, spread

_BINS = 41
_MARGIN = 4
"""The bins at an end of the axis that are kept for outliers which lie beyond it."""
_FEWEST_FOR_OUTLIERS = 5
_FENCE = 3.0
"""In interquartile ranges beyond a quartile: Tukey's "far out"."""
_LOGARITHMIC_FROM = 50
_LEAST_FILLED = 0.6
"""Outliers leave the axis where the other cases would fill less of it."""

Sample = tuple[float, str]
"""A value, and the id of its case."""


class HistogramBar(NamedTuple):
    left: float
    width: float
    height: float
    low: float
    high: float
    cases: list[str]
    has_outliers: bool


class Series(NamedTuple):
    """The cases of one dataset."""

    cases: int
    spread: Spread
    median_at: float
    bars: list[HistogramBar]
    outliers: list[Sample]
    """The farthest first."""


class Histogram(NamedTuple):
    label: str
    own: Series
    reference: Series | None
    logarithmic: bool
    ticks: list[tuple[float, float]]
    """Position and value."""
    breaks: list[float]
    """Where the axis ends, if outliers stand beyond that."""


class _Scale(NamedTuple):
    low: float
    high: float
    logarithmic: bool

    @classmethod
    def over(cls, values: Sequence[float]) -> "_Scale":
        low, high = _rounded(min(values)), _rounded(max(values))
        return cls(low, high, logarithmic=low > 0 and high > low * _LOGARITHMIC_FROM)

    def fraction(self, value: float) -> float:
        if self.logarithmic:
            return (math.log(_rounded(value)) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        return (_rounded(value) - self.low) / (self.high - self.low) if self.high > self.low else 0.5

    def ticks(self, *, whole: bool) -> list[float]:
        if self.low == self.high:
            return [self.low]
        if self.logarithmic:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: math.ceil(len(powers) / 4)]]
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if (self.high - self.low) / (unit * factor) <= 5)
        step = max(step, 1) if whole else step
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


class _Axis(NamedTuple):
    scale: _Scale
    bins: int
    before: int
    after: int

    @property
    def total(self) -> int:
        return self.before + self.bins + self.after

    def place(self, value: float) -> float:
        """In bins. The ends of the scale lie in the middle of its outer bins."""
        if not self.scale.low <= _rounded(value) <= self.scale.high:
            return 0 if value < self.scale.low else self.total - 1
        return self.before + self.scale.fraction(value) * (self.bins - 1)

    def position(self, place: float) -> float:
        return round(100 * (place + 0.5) / self.total, 2)


def histogram(
    label: str, samples: Sequence[Sample], reference: Sequence[Sample] = (), *, tolerance: float | None = None
) -> Histogram | None:
    """No value within `tolerance` of the median is an outlier; by default that is a quarter of the median."""
    own, other = (sorted(sample for sample in given if abs(sample[0]) < 1e300) for given in (samples, reference))
    if not own:
        return None
    odd, other_odd = _outliers(own, tolerance), _outliers(other, tolerance)
    usual = [value for value, _ in (*set(own).difference(odd), *set(other).difference(other_odd))]
    whole = all(value == int(value) for value in usual)
    axis = _axis(usual, [value for value, _ in (*own, *other)], are_whole=whole)
    ends = ((axis.before, _MARGIN / 2), (axis.after, axis.total - 1 - _MARGIN / 2))
    return Histogram(
        label=label,
        own=_series(own, odd, axis),
        reference=_series(other, other_odd, axis) if other else None,
        logarithmic=axis.scale.logarithmic,
        ticks=[(axis.position(axis.place(value)), value) for value in axis.scale.ticks(whole=whole)],
        breaks=[axis.position(place) for margin, place in ends if margin],
    )


def _rounded(value: float) -> float:
    """Keeps float noise, as in a spacing of 0.99999994, from being spread over the whole axis."""
    return round(float(f"{value:.5g}"), 30)


def _axis(usual: Sequence[float], every: Sequence[float], *, are_whole: bool) -> _Axis:
    whole, scale = _Scale.over(every), _Scale.over(usual)
    if not 0 < whole.fraction(scale.high) - whole.fraction(scale.low) < _LEAST_FILLED:
        scale = whole
    # Whole numbers over a short range get a bin each, or there would be gaps between the bars.
    span = scale.high - scale.low
    one_each = are_whole and not scale.logarithmic and 8 <= span < 1.5 * _BINS
    margins = _MARGIN * (whole.low < scale.low), _MARGIN * (whole.high > scale.high)
    return _Axis(scale, int(span) + 1 if one_each else _BINS, *margins)


def _outliers(ordered: Sequence[Sample], tolerance: float | None) -> list[Sample]:
    if len(ordered) < _FEWEST_FOR_OUTLIERS:
        return []
    values = [value for value, _ in ordered]
    scale, median = _Scale.over(values), spread(values).median
    lower, upper = (scale.fraction(values[round(share * (len(values) - 1))]) for share in (0.25, 0.75))
    reach, least = _FENCE * (upper - lower), abs(median) / 4 if tolerance is None else tolerance
    distant = (sample for sample in ordered if abs(sample[0] - median) > least)
    beyond = [sample for sample in distant if not lower - reach <= scale.fraction(sample[0]) <= upper + reach]
    return sorted(beyond, key=lambda sample: -abs(scale.fraction(sample[0]) - scale.fraction(median)))


def _series(ordered: Sequence[Sample], outliers: list[Sample], axis: _Axis) -> Series:
    members: dict[int, list[Sample]] = {}
    for sample in ordered:
        members.setdefault(round(axis.place(sample[0])), []).append(sample)
    tallest, odd = max(map(len, members.values())), set(outliers)
    bars = [
        HistogramBar(
            left=round(100 * index / axis.total, 2),
            width=round(100 / axis.total, 2),
            height=round(100 * len(inside) / tallest, 1),
            low=inside[0][0],
            high=inside[-1][0],
            cases=[id for _, id in inside],
            has_outliers=not odd.isdisjoint(inside),
        )
        for index, inside in members.items()
    ]
    figures = spread(value for value, _ in ordered)
    return Series(len(ordered), figures, axis.position(axis.place(figures.median)), bars, outliers)
