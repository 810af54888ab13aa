"""The scans of one channel come from one kind of scanner."""

from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, Stats, dataset_check
from preflight_checks.analysis.intensities import surveyed
from preflight_checks.analysis.phrases import counted, span
from preflight_checks.analysis.robust import FEWEST_SCANS
from preflight_checks.analysis.roles import scan_of, skip_preprocessed
from preflight_checks.intensity.hounsfield import ct_channels, has_air, share_between


@dataset_check("image-modality", severity=Severity.WARNING)
def no_stray_ct(dataset: Dataset, *, max_share: float = 0.2) -> Iterator[Finding]:
    """No CT scan hides in a channel whose other scans are not CT.

    A wrong series in an export trains without complaint, and its range is too close to that of MR for `image-scale`.
    Where over `max_share` of the scans are CT, the mix is taken to be meant.

    Fix: Export the right series for this case, or take the case out.
    """
    skip_preprocessed(dataset)
    ct = {(verdict.channel.place, verdict.channel.name) for verdict in ct_channels(dataset)}
    judged = False
    for channel in surveyed(dataset):
        scans = {scan_of(sample.case) for sample in channel.samples}
        if (channel.place, channel.name) in ct or len(scans) < FEWEST_SCANS:
            continue
        judged = True
        strays = [sample for sample in channel.samples if _is_plainly_ct(sample.stats)]
        odd = {scan_of(sample.case) for sample in strays}
        # Phase images and differences are signed throughout, and one of them may look like CT by chance.
        signed = {scan_of(sample.case) for sample in channel.samples if sample.stats.percentile(5) < -100}
        if odd and len(odd | signed) <= max_share * len(scans):
            percentiles = strays[0].stats.percentiles
            yield Finding(
                f"intensities from {span(percentiles[0], percentiles[-1])} look like CT, with air at -1000; "
                f"{counted(len(scans - odd), 'other scan')} of its channel do not",
                *(sample.image for sample in strays),
                fix="Export the right series for this case, or take the case out.",
            )
    if not judged:
        raise Skip("every channel is CT, or has too few scans")


def _is_plainly_ct(stats: Stats) -> bool:
    """A peak of air and one of soft tissue."""
    return has_air(stats) and min(share_between(stats, -1100, -800), share_between(stats, -200, 200)) > 0.05
