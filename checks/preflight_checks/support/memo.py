"""Work that several checks need is done once for a dataset."""

import functools
from collections.abc import Callable
from typing import TypeVar

from preflight import Dataset

T = TypeVar("T")


def once_per_dataset(compute: Callable[[Dataset], T]) -> Callable[[Dataset], T]:
    """Keeps the result for the latest dataset only."""
    latest: tuple[Dataset, T] | None = None

    @functools.wraps(compute)
    def remembered(dataset: Dataset) -> T:
        nonlocal latest
        known = latest
        if known is None or known[0] is not dataset:
            known = latest = dataset, compute(dataset)
        return known[1]

    return remembered
