"""Work that several checks need is done once for a dataset."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from preflight import Dataset

T = TypeVar("T")


def once_per_dataset(compute: Callable[[Dataset], T]) -> Callable[[Dataset], T]:
    """The result lives as long as the dataset does, so it must not refer to the dataset itself."""
    results: dict[int, T] = {}

    @functools.wraps(compute)
    def remembered(dataset: Dataset) -> T:
        key = id(dataset)
        if key not in results:
            results[key] = compute(dataset)
            weakref.finalize(dataset, results.pop, key, None)
        return results[key]

    return remembered
