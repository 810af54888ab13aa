"""Statistics that a few faulty cases cannot move."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from preflight_checks.analysis.numeric import Floats, np

T = TypeVar("T", bound=Hashable)
Item = TypeVar("Item")

FEWEST_SCANS = 5
"""With fewer, nothing can be called unusual."""
TOO_FEW = f"fewer than {FEWEST_SCANS} usable scans to compare"

FEWEST_SLICES = 3
"""With fewer slices, nothing can be said about their scan."""

MAD_TO_SIGMA = 1.4826


def median(numbers: Iterable[float]) -> float:
    ordered = sorted(numbers)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def centre_and_spread(numbers: Sequence[float]) -> tuple[float, float]:
    """The median, and the median absolute deviation on the scale of a standard deviation."""
    centre = median(numbers)
    return centre, MAD_TO_SIGMA * median(abs(number - centre) for number in numbers)


def commonest(items: Iterable[T]) -> tuple[T, int]:
    return Counter(items).most_common(1)[0]


def grouped(items: Iterable[Item], key: Callable[[Item], T]) -> dict[T, list[Item]]:
    groups: dict[T, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def column_medians(table: Floats) -> Floats:
    """Of what is not NaN; NaN for a column that holds nothing else."""
    ordered = np.sort(table, axis=0)
    known = (~np.isnan(ordered)).sum(0, keepdims=True)
    middle = [np.take_along_axis(ordered, index, 0)[0] for index in (np.maximum(known - 1, 0) // 2, known // 2)]
    medians: Floats = (middle[0] + middle[1]) / 2
    return medians
