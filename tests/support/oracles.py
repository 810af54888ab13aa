"""What the facts of an array must be, worked out the slow and plain way."""

import numpy as np
from hypothesis import HealthCheck, settings

from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
from preflight.model.plugin import Stream


def seeded(examples):
    """The same examples in every run."""
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


def streamed(path):
    """Every array of a file by its key, exactly as its format streams it."""
    arrays = {}
    for item in format_of(path.name, by_extension(BUILT_IN_FORMATS)).read(path):
        if isinstance(item, Stream):
            flat = np.concatenate([slab.ravel().copy() for slab in item.slabs] or [np.empty(0)])
            arrays[item.header.key] = flat.reshape(
                item.header.shape, order="F" if item.header.first_axis_fastest else "C"
            )
    return arrays


def random_array(seed, shape, dtype):
    random = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return (random.normal(size=shape) * 300).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(max(limits.min, -(2**40)), min(limits.max, 2**40), shape, endpoint=True).astype(dtype)


def kinds(file):
    return [problem.kind for problem in file.problems]
