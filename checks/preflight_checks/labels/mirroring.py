"""Labels lie on the anatomy of their images, whatever the headers say."""

from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, dataset_check, repairs
from preflight_checks.analysis.grids import grid_faults
from preflight_checks.analysis.labels import distorting_faults, foreground
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import Flags, Floats, np
from preflight_checks.analysis.overlay import Move, moves
from preflight_checks.analysis.phrases import called
from preflight_checks.analysis.robust import (
    FEWEST_SCANS,
    FEWEST_SLICES,
    TOO_FEW,
    centre_and_spread,
    column_medians,
    median,
)
from preflight_checks.analysis.roles import is_flat, labelled, or_skip, skip_preprocessed, with_labels
from preflight_checks.labels.fit import FEWEST_SAMPLES, TELLING, Fit, fits, may_lie_on_nan, rows_by_scan, sum_by_unit


class FitLimits(NamedTuple):
    """On a scale on which the usual label scores 1, and the usual label after the move 0."""

    stored_below: float
    moved_above: float
    gain: float
    scatter_shrinks: float


_VOLUMES = FitLimits(0.65, 0.5, 0.35, 1.15)
_PLANES = FitLimits(0.35, 0.75, 0.6, 1.5)
_NO_FIT, _FAR_WORSE = 0.1, -0.5
"""Scores on that scale."""
_UNUSUAL, _FAR_APART = 2.5, 10
"""Deviations above the usual misfit."""
_MANY_TIMES = 4
_LUCK = 0.05
"""The share of valid labels that may fit as well after the same move."""
_MANY_POOR, _FEWEST_POOR = 0.1, 3
"""Where this share and number of pictures fit in no position, brightness does not tell where a label belongs."""
_CAUSES = ("label-mirrored", "label-swapped", "label-inverted", "label-on-blank", "channel-swapped", "image-hounsfield")
"""The checks that name a reason for a poor fit."""


class Misfit(NamedTuple):
    cases: list[Case]
    stored: float
    moved: float
    move: Move | None
    """None for a poor fit as such, whether a move helps or not."""
    severity: Severity | None = None


@once_per_dataset
def _misfits(dataset: Dataset) -> list[Misfit]:
    skip_preprocessed(dataset)
    with_labels(dataset)
    with np.errstate(all="ignore"):
        judged = [
            found for fit in or_skip(fits(dataset), TOO_FEW, applies=True) if (found := _judge_cohort(fit)) is not None
        ]
    if not judged:
        raise Skip("the labels are too small, or stand out too little from their mirror images", applies=True)
    return [misfit for found in judged for misfit in found]


def _judge_cohort(fit: Fit) -> list[Misfit] | None:
    scans, rank = rows_by_scan(fit.cohort.cases, np.flatnonzero(fit.samples).tolist()), fit.cohort.rank
    singly = _judge(fit, [[row] for rows in scans for row in rows], _VOLUMES if rank == 3 else _PLANES)
    if rank == 3 or all(len(rows) == 1 for rows in scans):
        return singly
    # One slice says little, and all slices of a scan as much as a volume.
    jointly = _judge(fit, [rows for rows in scans if len(rows) >= FEWEST_SLICES], _VOLUMES) or []
    reported = {case.id for misfit in jointly for case in misfit.cases}
    slices = [m._replace(severity=Severity.INFO) for m in singly or () if m.move and m.cases[0].id not in reported]
    return None if singly is None and not jointly else jointly + slices


def _judge(fit: Fit, units: list[list[int]], limits: FitLimits) -> list[Misfit] | None:
    fewest = FEWEST_SCANS if fit.trusted is None else 1
    if len(units) < fewest:
        return None
    samples, misfit, scatter = (sum_by_unit(part, units) for part in (fit.samples, fit.misfit, fit.scatter))
    enough = samples >= FEWEST_SAMPLES
    if enough.sum() < fewest:
        return None
    spread = np.where(enough[:, None], np.sqrt(misfit / samples[:, None]), np.nan)
    usual = column_medians(spread)
    if fit.trusted is not None:
        # Any number of these labels may be turned, so the worse of the two positions stands for the wrong one.
        usual = column_medians(np.maximum(spread, spread[:, :1]))
        usual[0] = np.median(fit.trusted)
    telling = (usual >= TELLING * usual[0]) & ((~np.isnan(spread)).sum(0) >= fewest) & (usual > 0)
    if not telling.any():
        return None
    stored, moved = ((usual - part) / (usual - usual[0]) for part in (spread[:, :1], spread))
    helps = telling & (stored < limits.stored_below) & (moved > limits.moved_above) & (moved - stored > limits.gain)
    helps &= scatter[:, :1] > limits.scatter_shrinks**2 * scatter
    centre, deviation = centre_and_spread((spread[enough, 0] if fit.trusted is None else fit.trusted).tolist())
    if fit.trusted is None:
        helps &= _beyond_luck(spread, valid=enough & ~helps.any(1))
    else:
        helps &= spread[:, :1] > max(centre + _UNUSUAL * deviation, np.quantile(fit.trusted, 1 - _LUCK))
    best, score = np.where(helps, spread, np.inf).argmin(1), stored[:, telling].max(1)
    # Lesions of every brightness leave a wide spread, in which no label stands apart.
    apart = (score < _FAR_WORSE) & (spread[:, 0] > max(centre + _FAR_APART * deviation, _MANY_TIMES * centre))
    poor = ((score < _NO_FIT) & ~helps.any(1)).sum()
    if limits is _PLANES and poor > max(_FEWEST_POOR, _MANY_POOR * enough.sum()):
        return None
    found = []
    for n in np.flatnonzero(helps.any(1) | (score < _NO_FIT)).tolist():
        cases, move = [fit.cohort.cases[row] for row in units[n]], best[n]
        if helps[n].any():
            found.append(Misfit(cases, stored[n, move], moved[n, move], moves(fit.cohort.rank)[move]))
        if score[n] < _NO_FIT:
            found.append(Misfit(cases, score[n], score[n], None, None if apart[n] else Severity.INFO))
    return found


def _beyond_luck(spread: Floats, valid: Flags) -> Flags:
    """Lesions vary so much that a mirrored one sometimes lands on a better match. The valid labels show how often."""
    others = np.sort(spread[valid], axis=0)
    if len(others) < 2:
        return np.zeros(spread.shape, bool)
    centre, deviation = centre_and_spread(others[:, 0].tolist())
    lucky = np.take_along_axis(others, np.maximum(1, _LUCK * (~np.isnan(others)).sum(0)).astype(int)[None], 0)
    beyond: Flags = (spread[:, :1] > centre + _UNUSUAL * deviation) & ~(spread >= lucky)
    return beyond


@dataset_check("label-mirrored", severity=Severity.WARNING, per_scan=True)
def not_mirrored(dataset: Dataset) -> Iterator[Finding]:
    """No label fits its image clearly better when it is mirrored or turned.

    An array that was flipped and saved under its image's header passes every comparison of headers. It shows in the
    intensities under each class, which are compared with the other cases'. This needs five scans and labels that cover
    about 1% of the image. A flip that most labels share shows only with --against. For a single slice it is a note.

    Fix: Look at an overlay. If the label is mirrored, flip its array and keep its header.
    """
    for cases, stored, moved, move, severity in _misfits(dataset):
        if move is None:
            continue
        for case in cases:
            how, code = _spelled(move, case.labels[0])
            yield Finding(
                f"matches {called(case.images[0])} poorly as stored and well when {how}: "
                f"fit {stored:.2f} against {moved:.2f}, where other labels reach 1",
                *case.labels,
                case.images[0],
                fix=f"Look at an overlay. If it is so, save {code} under the same header.",
                repair=[_turn(move, label) for label in case.labels],
                severity=severity,
                case=case,
                explained_by=("channel-swapped", *grid_faults(case, dataset)),
            )


def _in_file(move: Move, label: Volume) -> Move:
    """With the axes numbered as in the file."""
    axes = [axis for axis, length in enumerate(label.shape) if length > 1 and axis != label.channel_axis]
    return Move(*(tuple(axes[axis] for axis in part) for part in move))


def _turn(move: Move, label: Volume) -> repairs.Repair:
    flipped, exchanged = _in_file(move, label)
    partner = dict(zip(exchanged, reversed(exchanged), strict=True))
    order = tuple(partner.get(axis, axis) for axis in range(len(label.shape))) if exchanged else ()
    return repairs.Turn(order, flipped).of(label)


def _spelled(move: Move, label: Volume) -> tuple[str, str]:
    """In words and in code."""
    flipped, exchanged = _in_file(move, label)
    words, code = [], "array"
    if exchanged:
        words.append(f"transposed in axes {exchanged[0]} and {exchanged[1]}")
        code = f"array.swapaxes({exchanged[0]}, {exchanged[1]})"
    if flipped:
        words.append(f"mirrored along ax{'e' if flipped[1:] else 'i'}s {' and '.join(map(str, flipped))}")
        code = f"np.flip({code}, {tuple(flipped) if flipped[1:] else flipped[0]})"
    return " and ".join(words), code + (" (axes in nibabel's order)" if label.first_axis_fastest else "")


@dataset_check("label-misfit", severity=Severity.WARNING, per_scan=True)
def fits_its_image(dataset: Dataset) -> Iterator[Finding]:
    """No label fits its image as badly as a mirrored one would.

    Two file lists that were paired by position give a scan the label of another, and a crop of only one of the two
    shifts the label. An unusual contrast or pathology looks much the same, so this is a note unless a volume's label
    fits far worse than a mirrored one.

    Fix: Look at an overlay; the label may be misaligned or belong to another scan, or the image is blank there.
    """
    for misfit in _misfits(dataset):
        for case in () if misfit.move else misfit.cases:
            clear = misfit.severity is None and not is_flat(case.images[0]) and _fills_usual_share(case, dataset)
            if not clear and dataset.ignore_label is not None:
                continue  # a few strokes give too few samples
            yield Finding(
                f"matches {called(case.images[0])} poorly: fit {misfit.stored:.2f}, where other labels reach 1",
                *case.labels,
                case.images[0],
                severity=None if clear and not may_lie_on_nan(case, dataset) else Severity.INFO,
                case=case,
                explained_by=(*_CAUSES, *grid_faults(case, dataset), *distorting_faults(case, dataset)),
            )


def _fills_usual_share(case: Case, dataset: Dataset) -> bool:
    """Otherwise the field of view is another, and with it the rank of every intensity."""
    usual = _usual_share(dataset)
    return usual / 2 < _share(case, dataset) < usual * 2


@once_per_dataset
def _usual_share(dataset: Dataset) -> float:
    return median(share for case in labelled(dataset) if (share := _share(case, dataset)))


def _share(case: Case, dataset: Dataset) -> float:
    return sum(foreground(label, dataset) / label.stats.voxels for label in case.labels)
