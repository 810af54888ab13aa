"""The scans of one channel share an intensity scale."""

import math
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, dataset_check
from preflight_checks.analysis.intensities import Channel, Sample, surveyed
from preflight_checks.analysis.phrases import counted, number, span
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread
from preflight_checks.analysis.roles import SELF_CONFIGURING, scan_of, skip_preprocessed
from preflight_checks.intensity.hounsfield import ct_channels, is_named_ct, not_in_hounsfield

_AIR = -1024
"""What lies below it in a CT scan is padding."""


@dataset_check("image-scale", severity=Severity.WARNING)
def one_scale(dataset: Dataset, *, factor: float = 8.0) -> Iterator[Finding]:
    """No scan's range of intensities is many times wider or narrower than the others'.

    The range between the 0.5th and the 99.5th percentile must be off by `factor` and by five deviations. A loader with
    fixed scaling feeds such a scan to the network as blank or saturated. It is a note where the trainer normalises each
    scan on its own, as nnU-Net does for everything but CT.

    Fix: Normalise each scan on its own in the loader, or bring these scans to the common scale.
    """
    skip_preprocessed(dataset)
    off_scale = not_in_hounsfield(dataset)
    in_hounsfield = {verdict.channel.place for verdict in ct_channels(dataset) if verdict.with_air}
    judged = False
    for channel in surveyed(dataset):
        scans: dict[str, list[Sample]] = {}
        for sample in channel.samples:
            if (channel.place, sample.case.id) not in off_scale and 0 < _width(sample) < math.inf:
                scans.setdefault(scan_of(sample.case), []).append(sample)
        if len(scans) >= FEWEST_SCANS:
            judged = True
            floor = _AIR if channel.place in in_hounsfield else -math.inf
            yield from _outliers(dataset, channel, list(scans.values()), factor, floor)
    if not judged:
        raise Skip(TOO_FEW)


def _width(sample: Sample, floor: float = -math.inf) -> float:
    percentiles = sample.stats.percentiles
    return percentiles[-1] - (floor if percentiles[0] < floor < percentiles[-1] else percentiles[0])


def _outliers(
    dataset: Dataset, channel: Channel, scans: list[list[Sample]], factor: float, floor: float
) -> Iterator[Finding]:
    """A scan is as wide as its widest slice, since those at its ends hold little."""
    widths = [math.log(max([_width(sample, floor) for sample in samples])) for samples in scans]
    usual, spread = centre_and_spread(widths)
    limit = max(math.log(factor), 5 * spread)
    odd = sorted(((width - usual, n) for n, width in enumerate(widths) if abs(width - usual) > limit), key=_farthest)
    if not odd:
        return
    gap, worst = odd[0]
    percentiles = max(scans[worst], key=_width).stats.percentiles
    name = (channel.name or "").casefold()
    per_scan = dataset.trainer in SELF_CONFIGURING and not is_named_ct(channel) and name != "nonorm"
    yield Finding(
        f"intensities from {span(percentiles[0], percentiles[-1])} are {number(math.exp(abs(gap)), 2)} times "
        f"{'wider' if gap > 0 else 'narrower'} than the usual range of {number(math.exp(usual), 3)}"
        + (f"; {counted(len(odd), 'scan')} of {len(scans):,} are on another scale" if odd[1:] else ""),
        *(sample.image for _, n in odd for sample in scans[n]),
        fix="Nothing for this trainer, which normalises each scan on its own."
        if per_scan
        else "Normalise each scan on its own in the loader, or bring these scans to the scale of the others.",
        severity=Severity.INFO if per_scan else None,
    )


def _farthest(entry: tuple[float, int]) -> float:
    return -abs(entry[0])
