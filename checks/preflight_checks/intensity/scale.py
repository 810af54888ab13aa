"""The scans of one channel share an intensity scale."""

import math
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, dataset_check
from preflight_checks.analysis.phrases import counted, number, usual_span
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread
from preflight_checks.analysis.roles import or_skip, scan_of, skip_preprocessed
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.intensity.channels import ChannelImage, images_by_channel
from preflight_checks.intensity.hounsfield import ct_channels, not_in_hounsfield

_LOWEST_CT = -1024
"""What lies below it in a CT scan is padding."""
_FAR_OFF = 5
"""In deviations."""

ByCause = dict[str | None, dict[str, list[ChannelImage]]]
"""Scans, by the check that explains why they may differ. Only those without one count towards the usual range."""


@dataset_check("image-scale", severity=Severity.WARNING)
def one_scale(dataset: Dataset, *, factor: float = 8.0) -> Iterator[Finding]:
    """No scan's range of intensities is many times wider or narrower than the others'.

    The range between the 0.5th and the 99.5th percentile must be off by `factor` and by five deviations. A loader with
    fixed scaling feeds such a scan to the network as blank or saturated. A channel is not judged where the trainer
    normalises each scan on its own, as nnU-Net does for everything but CT.

    Fix: Normalise each scan on its own in the loader, or bring these scans to the scale of the others.
    """
    skip_preprocessed(dataset)
    off_scale = not_in_hounsfield(dataset)
    in_hounsfield = {ct.channel.place for ct in ct_channels(dataset) if ct.with_air}
    judged = False
    channels = images_by_channel(dataset)
    if channels and trainer_of(dataset).self_configuring:
        fixed = [channel for channel in channels if (channel.name or "").casefold() in ("ct", "nonorm")]
        channels = or_skip(fixed, "the trainer normalises each scan on its own")
    for channel in channels:
        groups: ByCause = {None: {}}
        for samples, swapped in ((channel.samples, None), (channel.misplaced, "channel-swapped")):
            for sample in samples:
                cause = "image-hounsfield" if (channel.place, sample.case.id) in off_scale else swapped
                if 0 < _width(sample) < math.inf:
                    groups.setdefault(cause, {}).setdefault(scan_of(sample.case), []).append(sample)
        if len(groups[None]) >= FEWEST_SCANS:
            judged = True
            floor = _LOWEST_CT if channel.place in in_hounsfield else -math.inf
            yield from _outliers(groups, factor, floor)
    if not judged:
        raise Skip(TOO_FEW, applies=True)


def _width(sample: ChannelImage, floor: float = -math.inf) -> float:
    percentiles = sample.stats.percentiles
    return percentiles[-1] - (floor if percentiles[0] < floor < percentiles[-1] else percentiles[0])


def _outliers(groups: ByCause, factor: float, floor: float) -> Iterator[Finding]:
    """A scan is as wide as its widest slice, since those at its ends hold little."""
    widths = {
        cause: {scan: math.log(max([_width(sample, floor) for sample in samples])) for scan, samples in scans.items()}
        for cause, scans in groups.items()
    }
    usual, spread = centre_and_spread(list(widths[None].values()))
    limit = max(math.log(factor), _FAR_OFF * spread)
    total = sum(map(len, groups.values()))
    for cause, scans in groups.items():
        gaps = {scan: width - usual for scan, width in widths[cause].items() if abs(width - usual) > limit}
        if odd := sorted(gaps, key=lambda scan: -abs(gaps[scan])):
            gap, widest = gaps[odd[0]], max(scans[odd[0]], key=_width)
            yield Finding(
                f"intensities from {usual_span(widest.stats)} are {number(math.exp(abs(gap)), 2)} times "
                f"{'wider' if gap > 0 else 'narrower'} than the usual range of {number(math.exp(usual), 3)}"
                + (f"; {counted(len(odd), 'scan')} of {total:,} are on another scale" if odd[1:] else ""),
                *(sample.image for scan in odd for sample in scans[scan]),
                explained_by=cause,
            )
