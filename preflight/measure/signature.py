"""A few numbers that stay much the same when an image is resampled, slightly cropped or given another contrast.

They are the lowest frequencies of the cosine transform of its grid, taken over the ranks of the values, so that padding
and bright spots do not decide. Each is weighted by its frequency, since the coarsest shapes are alike in all scans.
"""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from preflight.model.geometry import Geometry
from preflight.model.stats import Grid

_NUMBERS = 160
_HIGHEST_FREQUENCY = {2: 14, 3: 6}
_FEWEST_SAMPLES = 1024


def signature(grid: Grid, geometry: Geometry | None) -> bytes:
    """Signed bytes; none for an array that is tiny, or neither a picture nor a volume."""
    codes = grid.ranks()
    if geometry and codes.ndim == 3:
        codes = _upright(codes, geometry.orientation)
    codes = codes.squeeze()
    if codes.ndim not in _HIGHEST_FREQUENCY or codes.size < _FEWEST_SAMPLES:
        return b""
    counts = np.bincount(codes.ravel())
    values = (counts.cumsum() - (counts + codes.size) / 2).astype(np.float32).take(codes)
    for length in codes.shape:
        values = values.reshape(length, -1).T @ _cosines(length, _HIGHEST_FREQUENCY[codes.ndim])
    places, weights = _frequencies(codes.ndim)
    numbers = values.take(places) * weights
    largest = float(abs(numbers).max())
    return np.rint(numbers * (127 / largest)).astype(np.int8).tobytes() if largest else b""


def _upright(codes: NDArray[np.uint8], orientation: str) -> NDArray[np.uint8]:
    forwards = codes[tuple(slice(None, None, 1 if letter in "RAS" else -1) for letter in orientation)]
    return forwards.transpose(sorted(range(3), key=lambda axis: "RASLPI".index(orientation[axis]) % 3))


@functools.cache
def _cosines(length: int, highest: int) -> NDArray[np.float32]:
    cosines = np.cos(np.pi / length * np.outer(np.arange(length) + 0.5, np.arange(highest + 1)))
    cosines[:, 0] /= np.sqrt(2)
    cosines[:, length:] = 0
    return cosines.astype(np.float32)


@functools.cache
def _frequencies(rank: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The places of the lowest in the flattened transform, without the mean, and their weights."""
    every = np.array(list(itertools.product(range(_HIGHEST_FREQUENCY[rank] + 1), repeat=rank)))
    squares = (every**2).sum(1)
    places = squares.argsort(kind="stable")[1 : _NUMBERS + 1]
    return places, np.sqrt(squares[places]).astype(np.float32)
