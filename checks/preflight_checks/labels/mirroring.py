"""Labels lie on the anatomy of their images, whatever the headers say."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.overlay import Move, moves
from preflight_checks.analysis.phrases import called
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread, column_medians
from preflight_checks.analysis.roles import scan_of, skip_preprocessed, with_labels
from preflight_checks.intensity.channels import swapped_channels
from preflight_checks.labels.fit import FEWEST_SAMPLES, TELLING, Fit, fits

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from preflight_checks.analysis.robust import Floats


class Bar(NamedTuple):
    """On a scale on which the usual label scores 1, and the usual label after the move 0."""

    stored_below: float
    moved_above: float
    gain: float
    scatter_shrinks: float


_VOLUMES = Bar(0.65, 0.5, 0.35, 1.15)
_PLANES = Bar(0.35, 0.75, 0.6, 1.5)
_NO_FIT = 0.1
_FAR_WORSE = -0.5
_LUCK = 0.05
"""The share of sound labels that may fit as well after the same move."""


class Misfit(NamedTuple):
    cases: list[Case]
    stored: float
    moved: float
    move: Move | None
    """None where no move helps."""
    severity: Severity | None = None


@once_per_dataset
def misfits(dataset: Dataset) -> list[Misfit] | None:
    """None where the intensities say nothing about where a label belongs."""
    import numpy as np

    with np.errstate(all="ignore"):
        judged = [found for fit in fits(dataset) if (found := _judge_cohort(fit)) is not None]
    excused = {swap.case.id for swap in swapped_channels(dataset)}
    return [m for found in judged for m in found if m.cases[0].id not in excused] if judged else None


def _judge_cohort(fit: Fit) -> list[Misfit] | None:
    import numpy as np

    cases, rank = fit.cohort.cases, fit.cohort.rank
    scans: dict[str, list[int]] = {}
    for row in np.flatnonzero(fit.samples).tolist():
        scans.setdefault(scan_of(cases[row]), []).append(row)
    singly = _judge(fit, [[row] for rows in scans.values() for row in rows], _VOLUMES if rank == 3 else _PLANES)
    if rank == 3 or all(len(rows) == 1 for rows in scans.values()):
        return singly
    # One slice says little, and all slices of a scan as much as a volume.
    jointly = _judge(fit, [rows for rows in scans.values() if len(rows) > 2], _VOLUMES) or []
    reported = {case.id for misfit in jointly for case in misfit.cases}
    slices = [m._replace(severity=Severity.INFO) for m in singly or () if m.move and m.cases[0].id not in reported]
    return None if singly is None and not jointly else jointly + slices


def _judge(fit: Fit, units: list[list[int]], bar: Bar) -> list[Misfit] | None:
    import numpy as np

    if len(units) < FEWEST_SCANS:
        return None
    rows, starts = [row for unit in units for row in unit], np.cumsum([0, *map(len, units[:-1])])
    samples, misfit, scatter = (np.add.reduceat(part[rows], starts) for part in (fit.samples, fit.misfit, fit.scatter))
    enough = samples >= FEWEST_SAMPLES
    if enough.sum() < FEWEST_SCANS:
        return None
    spread = np.where(enough[:, None], np.sqrt(misfit / samples[:, None]), np.nan)
    usual = column_medians(spread)
    telling = (usual >= TELLING * usual[0]) & ((~np.isnan(spread)).sum(0) >= FEWEST_SCANS) & (usual > 0)
    if not telling.any():
        return None
    stored, moved = ((usual - part) / (usual - usual[0]) for part in (spread[:, :1], spread))
    helps = telling & (stored < bar.stored_below) & (moved > bar.moved_above) & (moved - stored > bar.gain)
    helps &= scatter[:, :1] > bar.scatter_shrinks**2 * scatter
    helps &= _beyond_luck(spread, sound=enough & ~helps.any(1))
    mirrored = helps.any(1)
    best, score = np.where(helps, spread, np.inf).argmin(1), stored[:, telling].max(1)
    centre, deviation = centre_and_spread(spread[enough, 0].tolist())
    # Lesions of every brightness leave a wide spread, in which no label stands apart.
    apart = (score < _FAR_WORSE) & (spread[:, 0] > centre + 10 * deviation) & (spread[:, 0] > 4 * centre)
    return [
        _misfit(fit, units[n], stored[n], moved[n], int(best[n]))
        if mirrored[n]
        else _poor_fit(fit, units[n], score[n], None if apart[n] else Severity.INFO)
        for n in np.flatnonzero(mirrored | (score < _NO_FIT)).tolist()
    ]


def _beyond_luck(spread: "Floats", sound: "NDArray[np.bool_]") -> "NDArray[np.bool_]":
    """Lesions vary so much that a mirrored one sometimes lands on a better match. The sound labels show how often."""
    import numpy as np

    others = np.sort(spread[sound], axis=0)
    if len(others) < 2:
        return np.zeros(spread.shape, bool)
    centre, deviation = centre_and_spread(others[:, 0].tolist())
    lucky = np.take_along_axis(others, np.maximum(1, _LUCK * (~np.isnan(others)).sum(0)).astype(int)[None], 0)
    beyond: NDArray[np.bool_] = (spread[:, :1] > centre + 2.5 * deviation) & ~(spread >= lucky)
    return beyond


def _misfit(fit: Fit, rows: list[int], stored: "Floats", moved: "Floats", best: int) -> Misfit:
    cases = [fit.cohort.cases[row] for row in rows]
    return Misfit(cases, float(stored[best]), float(moved[best]), moves(fit.cohort.rank)[best])


def _poor_fit(fit: Fit, rows: list[int], score: float, severity: Severity | None) -> Misfit:
    return Misfit([fit.cohort.cases[row] for row in rows], score, score, None, severity)


def mirrored_cases(dataset: Dataset) -> set[str]:
    return {case.id for misfit in misfits(dataset) or () if misfit.move for case in misfit.cases}


def judged_misfits(dataset: Dataset) -> list[Misfit]:
    skip_preprocessed(dataset)
    with_labels(dataset)
    if not fits(dataset):
        raise Skip(TOO_FEW)
    found = misfits(dataset)
    if found is None:
        raise Skip("the labels are too small, or stand out too little from their mirror images")
    return found


@dataset_check("label-mirrored", severity=Severity.WARNING)
def not_mirrored(dataset: Dataset) -> Iterator[Finding]:
    """No label fits its image clearly better when it is mirrored or turned.

    An array that was flipped and saved under its image's header passes every comparison of headers. It shows in the
    intensities under each class, which are held against the other cases'. This needs five scans and labels that cover
    about 1% of the image, and cannot see a flip that most labels share. For a single slice it is a note.

    Fix: Look at an overlay. If the label is mirrored, flip its array and keep its header.
    """

    def word(case: Case, misfit: Misfit, move: Move) -> Finding:
        how, code = _spelled(move, case.labels[0])
        return Finding(
            f"matches {called(case.images[0])} poorly as stored and well when {how}: "
            f"fit {misfit.stored:.2f} against {misfit.moved:.2f}, where other labels reach 1",
            *case.labels,
            case.images[0],
            fix=f"Look at an overlay. If it is so, save {code} under the same header.",
            severity=misfit.severity,
        )

    return merged((case, word(case, m, m.move)) for m in judged_misfits(dataset) if m.move for case in m.cases)


def _spelled(move: Move, label: Volume) -> tuple[str, str]:
    """In words and in code, with the axes numbered as in the file."""
    axes = [axis for axis, length in enumerate(label.shape) if length > 1 and axis != label.channel_axis]
    flipped, exchanged = ([axes[axis] for axis in part] for part in move)
    words, code = [], "array"
    if exchanged:
        words.append(f"transposed in axes {exchanged[0]} and {exchanged[1]}")
        code = f"array.swapaxes({exchanged[0]}, {exchanged[1]})"
    if flipped:
        words.append(f"mirrored along ax{'e' if flipped[1:] else 'i'}s {' and '.join(map(str, flipped))}")
        code = f"np.flip({code}, {tuple(flipped) if flipped[1:] else flipped[0]})"
    return " and ".join(words), code + (" (axes in nibabel's order)" if label.first_axis_fastest else "")
