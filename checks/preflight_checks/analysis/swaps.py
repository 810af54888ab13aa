"""Find the cases in which two things, classes or channels, have changed places.

The differences between the features of the two are steady from case to case, whatever the field of view or the
scanner. A swap reverses their sign.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from preflight_checks.analysis.numeric import Floats, np
from preflight_checks.analysis.robust import MAD_TO_SIGMA, column_medians

FEWEST_TO_SWAP = 6
_PILOT_CASES = 200
_TELLING = 1.0
"""Deviations by which two things must usually differ in a feature for it to count."""
_FAR = 4.0
"""Deviations from the usual difference."""
_EVIDENCE, _CONTRADICTION, _CORROBORATION = 6.0, 2.5, 1.5
"""Log likelihood ratios: of all features for a swap, of any one against it, and of all but the best for it."""
_MINORITY = 0.35


class Swap(NamedTuple):
    row: int
    first: int
    second: int
    stored: float
    """How many deviations the most telling feature lies from its usual value."""
    swapped: float
    feature: int
    corroborated: bool
    """Other features point the same way."""
    evidence: float
    """The log likelihood ratio of swapped against stored."""


def find_swaps(features: Floats, least_spread: Sequence[float], trusted: "Floats | None" = None) -> list[Swap] | None:
    """`features` is by case, thing and feature, with NaN for the unknown. None if no two things can be told apart.

    Without the features of `trusted` cases, the majority says what is usual.
    """
    found: list[Swap] = []
    judged = False
    pilot = features if trusted is None else trusted
    pilot = pilot[:: len(pilot) // _PILOT_CASES | 1]
    most = max(1, _MINORITY * len(features)) if trusted is None else len(features)
    for first in range(features.shape[1] - 1):
        gaps = pilot[:, first, None] - pilot[:, first + 1 :]
        known = (~np.isnan(gaps)).sum(0)
        usual = column_medians(gaps)
        # A few cases understate the spread.
        spread = MAD_TO_SIGMA * column_medians(abs(gaps - usual)) * (1 + 2 / np.maximum(known, 1))
        spread = np.maximum(spread, least_spread)
        telling = (known >= FEWEST_TO_SWAP) & (abs(usual) > _TELLING * spread)
        judged |= bool((telling & (2 * abs(usual) > _FAR * spread)).any())
        found += _against_later(features, first, np.where(telling, usual, np.nan), spread, most)
    return list(_strongest(found)) if judged else None


def _against_later(features: Floats, first: int, usual: Floats, spread: Floats, most: float) -> list[Swap]:
    gaps = features[:, first, None] - features[:, first + 1 :]
    rows, others = np.nonzero(np.any((gaps * usual < 0) & (abs(gaps - usual) > _FAR * spread), axis=2))
    gaps, usual, spread = gaps[rows, others], usual[others], spread[others]
    stored, swapped = (np.nan_to_num(abs(gaps + sign * usual) / spread) for sign in (-1, 1))
    gain = _surprise(stored) - _surprise(swapped)
    fits = (swapped < np.maximum(_FAR, stored / 3)).all(1)
    flagged = (gain.sum(1) > _EVIDENCE) & (gain.min(1) > -_CONTRADICTION) & fits
    flagged &= np.bincount(others, flagged, features.shape[1])[others] <= most
    best, backed = gain.argmax(1), gain.sum(1) - gain.max(1) > _CORROBORATION
    found = []
    for n in np.flatnonzero(flagged).tolist():
        feature, second = int(best[n]), first + 1 + int(others[n])
        deviations = stored[n, feature], swapped[n, feature]
        found.append(Swap(int(rows[n]), first, second, *deviations, feature, backed[n], gain[n].sum()))
    return found


def _surprise(deviations: Floats) -> Floats:
    """The negative log likelihood under Student's t with four degrees of freedom: anatomy has heavy tails."""
    return 2.5 * np.log1p(deviations**2 / 4)


def _strongest(found: list[Swap]) -> Iterator[Swap]:
    """A thing that is out of place also seems swapped with its neighbours, only less so."""
    taken: set[tuple[int, int]] = set()
    for swap in sorted(found, key=lambda swap: (swap.row, -swap.evidence)):
        places = {(swap.row, swap.first), (swap.row, swap.second)}
        if not places & taken:
            taken |= places
            yield swap
