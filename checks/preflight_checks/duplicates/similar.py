"""Find images that are nearly equal, without comparing all pairs.

Each coarse grid is reduced to a short sketch by random projection. The signs of a sketch's numbers sort similar images
next to one another, and only neighbours in that order are compared.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence

from preflight import Volume
from preflight_checks.analysis.numeric import Codes, Indices, Samples, np

_SKETCH = 64
_SIGNS = 12
_ORDERS = 8
_NEIGHBOURS = 2
_SKETCHED_SAMPLES = 320
_FEWEST_SAMPLES = 30
_BATCH = 512
_LOOSER_WITHOUT_PADDING = 10
_FLOAT_BYTES = 4


def _orientation(image: Volume) -> list[tuple[int, bool]] | None:
    if image.geometry is None or len(image.spatial_shape) != 3:
        return None
    return image.geometry.axis_order("RAS")


def upright_shape(image: Volume) -> tuple[int, ...]:
    """A copy that was reoriented has the same shape in this order."""
    shape, order = image.spatial_shape, _orientation(image)
    return shape if order is None else tuple(shape[axis] for axis, _ in order)


def _upright_codes(image: Volume) -> Codes:
    codes, order = image.stats.grid.ranks(), _orientation(image)
    if order is not None:
        steps = tuple(slice(None, None, -1 if backwards else 1) for _, backwards in order)
        codes = codes.transpose([axis for axis, _ in order])[steps]
    return codes.ravel()


def _samples(image: Volume, stride: int = 1) -> Samples:
    samples: Samples = np.frombuffer(image.stats.grid.levels, "<f4").take(_upright_codes(image)[::stride])
    return samples


def _standardised(rows: Samples) -> Samples:
    """Of length 1 and mean 0, so that the product of two is their correlation."""
    rows = rows.copy()
    with np.errstate(all="ignore"):
        rows /= abs(rows).max(1, keepdims=True)
        rows -= rows.mean(1, keepdims=True)
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    rows[~np.isfinite(rows[:, 0])] = 0
    return rows


def similar_pairs(images: Sequence[Volume], owners: Sequence[int], least: float) -> Iterator[tuple[int, int, float]]:
    """Among images of one upright shape: two indices with different owners, and their correlation."""
    for first, second in _candidates(_sketches(images), np.array(owners), least):
        both = np.stack([_samples(images[first]), _samples(images[second])])
        if (correlation := _correlation(both)) >= least:
            # Padding far below the anatomy, or one brain mask, makes any two scans correlate.
            content = both[:, (both > both.min(1, keepdims=True)).all(0)]
            allowed = _LOOSER_WITHOUT_PADDING * (1 - least)
            if content.shape[1] >= _FEWEST_SAMPLES and 1 - _correlation(content) <= allowed:
                yield first, second, correlation


def turned_pairs(images: Sequence[Volume]) -> Iterator[tuple[int, int]]:
    """Two indices whose grids hold the same samples in another order. The grid's positions mirror onto each other."""
    seen: dict[tuple[float, ...], int] = {}
    for second, image in enumerate(images):
        stats = image.stats
        first = seen.setdefault((stats.voxels, stats.minimum, stats.maximum, *stats.percentiles), second)
        if first != second and _is_turned(images[first], image):
            yield first, second


def _is_turned(first: Volume, second: Volume) -> bool:
    one, other = first.stats.grid, second.stats.grid
    if one.levels != other.levels or len(one.levels) < _FLOAT_BYTES * _FEWEST_SAMPLES or one.codes == other.codes:
        return False
    return np.array_equal(np.bincount(one.ranks().ravel()), np.bincount(other.ranks().ravel()))


def _correlation(both: Samples) -> float:
    one, other = _standardised(both)
    return min(float(one @ other), 1.0)


def _sketches(images: Sequence[Volume]) -> Samples:
    stride = len(_upright_codes(images[0])) // _SKETCHED_SAMPLES | 1
    sketches = np.empty((len(images), _SKETCH), np.float32)
    for start in range(0, len(images), _BATCH):
        rows = _standardised(np.array([_samples(image, stride) for image in images[start : start + _BATCH]]))
        sketches[start : start + _BATCH] = rows @ _projection()[: rows.shape[1]]
    return sketches


@functools.cache
def _projection() -> Samples:
    """Random signs, the same in every run."""
    size = 2 * _SKETCHED_SAMPLES * _SKETCH
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"sketch").digest(size // 8), np.uint8))
    signs: Samples = ((2.0 * bits - 1) / _SKETCH**0.5).astype(np.float32)
    return signs.reshape(-1, _SKETCH)


def _candidates(sketches: Samples, owners: Indices, least: float) -> list[tuple[int, int]]:
    # The squared distance of two standardised rows is 2 - 2r. A sketch of a sample estimates it loosely.
    reach = 3 * (2 - 2 * least)
    above = sketches > sketches.mean(0)
    pairs: set[tuple[int, int]] = set()
    for turn in range(_ORDERS):
        columns = (np.arange(_SIGNS + 1) + turn * _SKETCH // _ORDERS) % _SKETCH
        order = np.lexsort((sketches[:, columns[0]], above[:, columns[1:]] @ (1 << np.arange(_SIGNS))))
        for step in range(1, _NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            gaps = sketches[first] - sketches[second]
            close = (np.einsum("ij,ij->i", gaps, gaps) < reach) & (owners[first] != owners[second])
            pairs.update(map(tuple, np.sort([first[close], second[close]], axis=0).T.tolist()))
        if len(sketches) <= _NEIGHBOURS + 1:
            break
    return sorted(pairs)
