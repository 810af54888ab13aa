"""Find copies that were resampled or slightly cropped, from the images' signatures and without comparing all pairs.

No fixed likeness marks such a copy: two fundus photographs are more alike than an MR scan and its cropped copy. So a
pair must be much closer than either image is to the rest. A distance is 1 less the correlation of two signatures.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preflight import Volume
from preflight_checks.analysis.numeric import Indices, Samples, np

_FARTHEST = 0.2
_RIVAL = 3
"""The rest is measured at the third nearest image, so that one with two copies is found too."""
_RATIOS = ((100, 0.45), (30, 0.4), (8, 0.3), (_RIVAL + 1, 0.2))
"""From so many images on, a copy lies within this share of the distance to the rest."""
_WITHOUT_RIVALS = 0.005
_WINDOW, _ORDERS, _SIGNS = 64, 8, 16
_MOST_SUSPECTS = 2048
_NUMBERS_AT_ONCE = 1 << 20
_SAME_CONTRAST = 0.15
"""How far a quartile may move, as a share of the span from the 5th to the 95th percentile."""
_FEW_SLICES = 8
_IN_ANY_CONTRAST = 0.97
"""Below this, two modalities of one body may correlate."""
_MOVED = 0.3
"""The share of the difference of two images that a shift and a zoom must explain."""


class Pair(NamedTuple):
    first: int
    second: int
    correlation: float


def close_pairs(signatures: Sequence[bytes], owners: Sequence[int]) -> Iterator[Pair]:
    """Among the signatures of pictures, or of volumes. Images of one owner are not compared."""
    rows = np.frombuffer(b"".join(signatures), np.int8).reshape(len(signatures), -1).astype(np.float32)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    owner = np.array(owners)
    ratio = next((ratio for count, ratio in _RATIOS if len(set(owners)) >= count), 0.0)
    suspects = _suspects(rows, owner, ratio)
    found = {}
    step = _NUMBERS_AT_ONCE // len(rows) + 1
    for part in np.split(suspects, range(step, len(suspects), step)):
        distances = _distances(rows[part], rows, owner[part], owner)
        nearest = distances.argpartition(range(min(_RIVAL, len(rows))))[:, :_RIVAL]
        for index, others, apart in zip(part, nearest, np.take_along_axis(distances, nearest, 1), strict=True):
            limit = min(ratio * apart[-1], _FARTHEST) if ratio else _WITHOUT_RIVALS
            for other, distance in zip(others[apart <= limit].tolist(), apart.tolist(), strict=False):
                found[int(index), other] = distance
    for (first, second), distance in sorted(found.items()):
        if first < second and (second, first) in found:
            yield Pair(first, second, min(1 - distance, 1.0))


def _distances(some: Samples, others: Samples, own: Indices, theirs: Indices) -> Samples:
    distances: Samples = 1 - some @ others.swapaxes(-1, -2)
    distances[own[..., None] == theirs[..., None, :]] = 2
    return distances


def _suspects(rows: Samples, owners: Indices, ratio: float) -> Indices:
    """The images with a much closer one among their neighbours, in several orders that put like beside like."""
    if len(rows) <= _WINDOW:
        return np.arange(len(rows))
    nearest, rival = np.full((2, len(rows)), 2, np.float32)
    middle = rows.mean(0)
    step = _NUMBERS_AT_ONCE // (_WINDOW * rows.shape[1])
    for turn in range(_ORDERS):
        # Low frequencies change least under a crop. Each order takes other ones, and in another sequence.
        columns = (turn * _SIGNS // 2 + np.arange(_SIGNS) * 5) % (_ORDERS * _SIGNS // 2)
        order = ((rows[:, columns] > middle[columns]) @ (1 << np.arange(_SIGNS))).argsort(kind="stable")
        windows = np.resize(np.roll(order, turn * _WINDOW // _ORDERS), (-(-len(order) // _WINDOW), _WINDOW))
        for part in np.split(windows, range(step, len(windows), step)):
            held = rows[part]
            apart = np.sort(_distances(held, held, owners[part], owners[part]))
            nearest[part] = np.minimum(nearest[part], apart[..., 0])
            rival[part] = np.minimum(rival[part], apart[..., _RIVAL - 1])
    suspects = np.flatnonzero(nearest <= np.clip(ratio * rival, _WITHOUT_RIVALS, _FARTHEST))
    return suspects[nearest[suspects].argsort(kind="stable")[:_MOST_SUSPECTS]]


def have_one_contrast(one: Volume, other: Volume, correlation: float) -> bool:
    """Whether their values are spread alike, up to scale and offset, as those of a CT and its PET are not."""
    if correlation >= _IN_ANY_CONTRAST:
        return True
    both = np.array([one.stats.percentiles[1:-1], other.stats.percentiles[1:-1]])
    both -= both[:, :1]
    return bool((abs(both[0] * both[1, -1] - both[1] * both[0, -1]) <= _SAME_CONTRAST * both[:, -1].prod()).all())


def is_moved(one: Volume, other: Volume) -> bool:
    """Whether two images of one shape differ as a crop that was resized does, unlike two frames or two slices."""
    first, second = (_smoothed(image.stats.grid.values().squeeze()) for image in (one, other))
    if first.shape != second.shape:
        return False
    places = np.indices(first.shape)
    slopes = np.gradient(first + second)
    moves = [move.ravel() for slope, place in zip(slopes, places, strict=True) for move in (slope, slope * place)]
    basis, difference = np.array(moves).T, (first - second).ravel()
    rest = difference - basis @ np.linalg.lstsq(basis, difference, rcond=None)[0]
    return bool(rest @ rest < (1 - _MOVED) * (difference @ difference))


def _smoothed(values: Samples) -> Samples:
    smooth: Samples = (values - values.mean()) / (values.std() or 1)
    for _ in range(2 * values.ndim):
        smooth = np.moveaxis(smooth[1:] + smooth[:-1] if len(smooth) > _FEW_SLICES else smooth, 0, -1)
    return smooth
