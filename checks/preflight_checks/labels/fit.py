"""How well each label fits the intensities beneath it, as stored and after each move."""

from collections.abc import Iterable
from typing import NamedTuple

from preflight import Case, Dataset
from preflight_checks.analysis.labels import foreground
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import Floats, np
from preflight_checks.analysis.overlay import Cohort, Sums, cohorts, moves, overlay
from preflight_checks.analysis.robust import FEWEST_SCANS, column_medians, grouped
from preflight_checks.analysis.roles import channels_of, scan_of
from preflight_checks.analysis.trusted import trusted_brightness, trusted_cases

FEWEST_SAMPLES = 30
TELLING = 1.4
"""A move must widen the usual misfit this many times for the fit to say anything."""

_PILOT_CASES = 128
_MOST_CHANNELS = 4
_FEWEST_IN_CLASS = 3
_FEW_NAN = 0.05
"""As a share of the foreground. Fewer cannot spoil a fit."""


class Fit(NamedTuple):
    """Each array has a row for each case of the cohort. Errors are sums of squared ranks, with a column a move."""

    cohort: Cohort
    samples: Floats
    misfit: Floats
    """Around the rank that the class has in other cases."""
    scatter: Floats
    """Around the rank that the class has in this case."""
    ranks: Floats
    """The mean rank of each class."""
    lowest: Floats
    trusted: "Floats | None" = None
    """Where the trusted cases gave the usual ranks: the root of the mean misfit of each."""


def rows_by_scan(cases: list[Case], rows: Iterable[int]) -> list[list[int]]:
    return list(grouped(rows, lambda row: scan_of(cases[row])).values())


def sum_by_unit(table: Floats, units: list[list[int]]) -> Floats:
    """A unit is the rows that are judged together."""
    return np.add.reduceat(table[[row for unit in units for row in unit]], np.cumsum([0, *map(len, units[:-1])]))


@once_per_dataset
def fits(dataset: Dataset) -> list[Fit]:
    """For each cohort that is large enough."""
    found = []
    for cohort in cohorts(dataset):
        if len(set(map(scan_of, cohort.cases + trusted_cases(dataset, cohort.rank)))) >= FEWEST_SCANS:
            found.append(_fit_to_trusted(dataset, cohort) or _fit(dataset, cohort))
    return found


def may_lie_on_nan(case: Case, dataset: Dataset) -> bool:
    """NaN and Inf are sampled as 0, which looks like a poor fit or a blank image."""
    nonfinite = max(image.stats.nan + image.stats.infinite for image in case.images)
    return nonfinite > _FEW_NAN * sum(foreground(label, dataset) for label in case.labels)


def _fit(dataset: Dataset, cohort: Cohort) -> Fit:
    """A pilot finds the usual rank of each class, and the channel in which the labels stand out most."""
    everyone = range(len(cohort.cases))
    pilot = everyone[:: len(everyone) // _PILOT_CASES | 1]
    with np.errstate(all="ignore"):
        trials = []
        for channel in range(min(len(channels_of(cohort.cases[0])), _MOST_CHANNELS)):
            batches = list(overlay(dataset, cohort, pilot, channel, moved=True))
            ranks = [sums.total[0] / sums.samples for sums in batches] or [np.zeros((1, max(1, len(cohort.classes))))]
            usual = np.nan_to_num(column_medians(np.concatenate(ranks)), nan=0.5)
            trial = _gather(cohort, batches, usual)
            trials.append((_contrast(trial), -channel, usual, trial))
        contrast, channel, usual, trial = max(trials, key=lambda entry: entry[:2])
        if len(pilot) == len(everyone):
            return trial
        return _gather(cohort, overlay(dataset, cohort, everyone, -channel, moved=contrast >= TELLING), usual)


def _fit_to_trusted(dataset: Dataset, cohort: Cohort) -> Fit | None:
    """None where there are too few, or where most labels fit in no position, as under another contrast."""
    best: Fit | None = None
    with np.errstate(all="ignore"):
        for channel in range(min(len(channels_of(cohort.cases[0])), _MOST_CHANNELS) if cohort.classes else 0):
            count, mean, deviation = trusted_brightness(dataset, cohort.rank, cohort.classes, channel)
            enough = np.nansum(count, 1) >= FEWEST_SAMPLES
            if enough.sum() < FEWEST_SCANS:
                continue
            usual = np.nan_to_num(column_medians(mean), nan=0.5)
            trusted = np.sqrt(np.nansum(count * (deviation**2 + (mean - usual) ** 2), 1) / np.nansum(count, 1))[enough]
            fit = _gather(cohort, overlay(dataset, cohort, range(len(cohort.cases)), channel, moved=True), usual)
            closest = column_medians(np.sqrt(np.fmin.reduce(fit.misfit, 1) / fit.samples))
            if closest <= TELLING * np.median(trusted) and (best is None or _is_tighter(trusted, best)):
                best = fit._replace(trusted=trusted)
    return best


def _is_tighter(trusted: Floats, other: Fit) -> bool:
    return other.trusted is None or bool(np.median(trusted) < np.median(other.trusted))


def _contrast(fit: Fit) -> float:
    enough = fit.samples >= FEWEST_SAMPLES
    if not enough.any():
        return 0.0
    usual = column_medians(np.sqrt(fit.misfit[enough] / fit.samples[enough, None]))
    return float(np.nan_to_num(usual[1:] / usual[0]).max())


def _gather(cohort: Cohort, batches: Iterable[Sums], usual: Floats) -> Fit:
    size = len(cohort.cases)
    misfit, scatter = np.full((2, size, len(moves(cohort.rank))), np.nan)
    fit = Fit(cohort, np.zeros(size), misfit, scatter, np.full((size, len(usual)), np.nan), np.zeros(size))
    for rows, count, total, squares, lowest in batches:
        fit.samples[rows], fit.lowest[rows] = count.sum(1), lowest
        fit.ranks[rows] = np.where(count >= _FEWEST_IN_CLASS, total[0] / count, np.nan)
        misfit[rows, : len(total)] = (squares - (2 * total * usual - count * usual**2).sum(2)).T.clip(0)
        scatter[rows, : len(total)] = (squares - (total**2 / np.maximum(count, 1)).sum(2)).T.clip(0)
    return fit
