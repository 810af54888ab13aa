"""One number a case, as a histogram whose size does not grow with the dataset. Positions run from 0 to 100."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_BINS = 40
_FEWEST_FOR_OUTLIERS = 5
_FENCE = 3.0
"""In interquartile ranges beyond a quartile: Tukey's "far out"."""
_LOGARITHMIC_FROM = 50

Sample = tuple[float, str]
"""A value, and the id of its case."""


class HistogramBar(NamedTuple):
    left: float
    width: float
    height: float
    low: float
    high: float
    cases: int
    outliers: list[str]


class Histogram(NamedTuple):
    label: str
    low: float
    median: float
    high: float
    median_at: float
    logarithmic: bool
    bars: list[HistogramBar]
    ticks: list[tuple[float, float]]
    """Position and value."""
    outliers: list[Sample]
    """The farthest first."""


class _Scale(NamedTuple):
    low: float
    high: float
    logarithmic: bool

    def fraction(self, value: float) -> float:
        if self.logarithmic:
            return (math.log(value) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        return (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5

    def ticks(self) -> list[float]:
        if self.low == self.high:
            return [self.low]
        if self.logarithmic:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: math.ceil(len(powers) / 5)]]
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if (self.high - self.low) / (unit * factor) <= 5)
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def histogram(label: str, samples: Sequence[Sample], *, tolerance: float | None = None) -> Histogram | None:
    """No value within `tolerance` of the median is an outlier; by default that is a quarter of the median."""
    # Rounding keeps float noise, as in a spacing of 0.99999994, from being spread over the whole axis.
    ordered = sorted((round(float(f"{value:.5g}"), 30), id) for value, id in samples if abs(value) < 1e300)
    if not ordered:
        return None
    low, median, high = (_quantile(ordered, share) for share in (0, 0.5, 1))
    scale = _Scale(low, high, logarithmic=low > 0 and high > low * _LOGARITHMIC_FROM)
    outliers = _outliers(ordered, scale, abs(median) / 4 if tolerance is None else tolerance)
    bins = _bin_count(ordered)
    return Histogram(
        label=label,
        low=low,
        median=median,
        high=high,
        median_at=_position(scale.fraction(median), bins),
        logarithmic=scale.logarithmic,
        bars=_bars(ordered, scale, bins, set(outliers)),
        ticks=[(_position(scale.fraction(value), bins), value) for value in scale.ticks()],
        outliers=outliers,
    )


def _quantile(ordered: Sequence[Sample], share: float) -> float:
    return ordered[round(share * (len(ordered) - 1))][0]


def _outliers(ordered: Sequence[Sample], scale: _Scale, tolerance: float) -> list[Sample]:
    if len(ordered) < _FEWEST_FOR_OUTLIERS:
        return []
    median = _quantile(ordered, 0.5)
    lower, upper = (scale.fraction(_quantile(ordered, share)) for share in (0.25, 0.75))
    reach = _FENCE * (upper - lower)
    distant = (sample for sample in ordered if abs(sample[0] - median) > tolerance)
    beyond = [sample for sample in distant if not lower - reach <= scale.fraction(sample[0]) <= upper + reach]
    return sorted(beyond, key=lambda sample: -abs(scale.fraction(sample[0]) - scale.fraction(median)))


def _bin_count(ordered: Sequence[Sample]) -> int:
    """Whole numbers over a short range get a bin each, or the bars would comb."""
    span = ordered[-1][0] - ordered[0][0]
    return int(span) + 1 if 15 <= span < 1.5 * _BINS and all(value.is_integer() for value, _ in ordered) else _BINS + 1


def _position(fraction: float, bins: int) -> float:
    """The smallest and the largest value lie in the middle of the outer bins."""
    return round(100 * (fraction * (bins - 1) + 0.5) / bins, 2)


def _bars(ordered: Sequence[Sample], scale: _Scale, bins: int, outliers: set[Sample]) -> list[HistogramBar]:
    members: dict[int, list[Sample]] = {}
    for sample in ordered:
        members.setdefault(round(scale.fraction(sample[0]) * (bins - 1)), []).append(sample)
    tallest = max(map(len, members.values()))
    return [
        HistogramBar(
            left=round(100 * index / bins, 2),
            width=round(100 / bins, 2),
            height=round(100 * len(inside) / tallest, 1),
            low=inside[0][0],
            high=inside[-1][0],
            cases=len(inside),
            outliers=[sample[1] for sample in inside if sample in outliers],
        )
        for index, inside in members.items()
    ]
