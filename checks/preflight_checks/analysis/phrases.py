"""Numbers and lists as messages spell them."""

from collections.abc import Iterable, Sequence

from preflight import Case, Stats, Volume
from preflight_checks.analysis.roles import is_image_of

_LONGEST_WRITTEN_OUT = 1e9
_LONG_RUN = 5


def number(value: float, digits: int = 6) -> str:
    if abs(value) < _LONGEST_WRITTEN_OUT and (value == int(value) or abs(value) >= 10**digits):
        return str(round(value))
    return f"{value:.{digits}g}"


def by(sizes: Iterable[float], digits: int = 5) -> str:
    """A shape or a spacing: 512x512x170."""
    return "x".join(number(size, digits) for size in sizes)


def span(low: float, high: float) -> str:
    return f"{number(low, 4)} to {number(high, 4)}"


def usual_span(stats: Stats) -> str:
    """Where 99% of the voxels lie."""
    return span(stats.percentiles[0], stats.percentiles[-1])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def likewise(total: int, noun: str) -> str:
    """The end of a message that describes the first of `total` things."""
    return f"; likewise {counted(total - 1, f'more {noun}')}" if total > 1 else ""


def listed(items: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def values(numbers: Iterable[float]) -> str:
    """Label values in order, a long unbroken run as its two ends."""
    ordered = sorted(numbers)
    if len(ordered) > _LONG_RUN and ordered == list(range(int(ordered[0]), int(ordered[0]) + len(ordered))):
        return span(ordered[0], ordered[-1])
    return listed([number(value) for value in ordered], 12)


def called(volume: Volume) -> str:
    """How a message about one volume refers to another of its case."""
    return f"'{volume.key}'" if volume.key else volume.path.rpartition("/")[2]


def resampling(volume: Volume, case: Case) -> str:
    """The start of the fix for a volume on another grid."""
    if is_image_of(case, volume):
        return "Register and resample this channel to the grid of the others"
    return "Resample the label to the image's grid with nearest-neighbour interpolation"
