"""CT is in Hounsfield units, and is normalised as CT."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from preflight import Dataset, Finding, Severity, Skip, Stats, dataset_check
from preflight_checks.analysis.intensities import Channel, Sample, surveyed
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import counted, span
from preflight_checks.analysis.robust import FEWEST_SCANS
from preflight_checks.analysis.roles import NORMALISATIONS, SELF_CONFIGURING, scan_of, skip_preprocessed

Scale = Literal["hounsfield", "offset", "8-bit", "normalised", "clipped", "other"]

_DESCRIPTIONS: dict[Scale, tuple[str, str]] = {
    "offset": ("shifted by about 1024", "Subtract 1024, or convert from DICOM again with its rescale intercept."),
    "8-bit": ("windowed to 8 bits", "Convert from DICOM again, without a window."),
    "normalised": ("normalised", "Use the scan as it was before normalising."),
    "clipped": ("clipped to a window", "Convert from DICOM again without a window, or clip every scan alike."),
    "other": ("on another scale", "Convert from DICOM again with its rescale slope and intercept."),
}


def scale_of(stats: Stats) -> Scale:
    """By percentiles, since scanners pad far below -1024 and metal lies far above bone."""
    low, high = stats.percentiles[0], stats.percentiles[-1]
    if stats.minimum > -30 and stats.maximum < 30:
        return "normalised"
    if stats.minimum >= 0 and stats.maximum <= 255:
        return "8-bit"
    if high > 900 and _has_tissue_near_1024(stats):
        return "offset"
    if stats.percentile(95) < -500 and share_between(stats, -200, 200) < 0.002:
        return "other"
    # Padding is one value, while air that was multiplied keeps its noise.
    if stats.percentile(25) < -1300 and 1.002 < stats.percentile(5) / stats.percentile(25) < 1.1 and not has_air(stats):
        return "other"
    # A crop within the body has no air, but its fat is negative.
    return "hounsfield" if (low < -30 or -1100 < stats.minimum < -30) and stats.percentile(50) < 700 else "other"


def _has_tissue_near_1024(stats: Stats) -> bool:
    """Soft tissue makes a narrow peak; bone spreads over the whole band below it too."""
    if stats.percentile(95) <= 850:
        return False
    return share_between(stats, 880, 1200) > max(0.05, 4 * share_between(stats, 480, 800))


def share_between(stats: Stats, low: float, high: float) -> float:
    samples = stats.grid.values()
    return float(((samples > low) & (samples < high)).mean())


def has_air(stats: Stats) -> bool:
    """Air near -1000, and water near 0."""
    return any(-1100 < value < -800 for value in stats.percentiles) and -200 < stats.percentiles[-1] < 4000


def _is_clipped(stats: Stats) -> bool:
    """A window piles the air up at its floor. A crop within the body has no such pile."""
    return -700 < stats.minimum == stats.percentile(5)


def is_named_ct(channel: Channel) -> bool:
    return (channel.name or "").casefold() == "ct"


class Verdict(NamedTuple):
    channel: Channel
    scales: dict[Scale, list[Sample]]
    with_air: bool
    """Some scans are plainly in Hounsfield units."""


@once_per_dataset
def ct_channels(dataset: Dataset) -> list[Verdict]:
    """The channels that are named CT, or in which most scans look like it."""
    return [verdict for channel in surveyed(dataset) if (verdict := _verdict(channel))]


def not_in_hounsfield(dataset: Dataset) -> set[tuple[int, str]]:
    """The channel and the case of each scan on another scale, among scans in Hounsfield units."""
    return {
        (verdict.channel.place, sample.case.id)
        for verdict in ct_channels(dataset)
        for scale, samples in verdict.scales.items()
        for sample in samples
        if scale != "hounsfield" and "hounsfield" in verdict.scales
    }


def _verdict(channel: Channel) -> Verdict | None:
    with_air = {_scan(sample) for sample in channel.samples if sample.stats.minimum < -800 and has_air(sample.stats)}
    if not with_air and not is_named_ct(channel):
        return None
    scans = set(map(_scan, channel.samples))
    scales: dict[Scale, list[Sample]] = {}
    for sample in channel.samples:
        # One slice with air vouches for its whole scan.
        vouched = sample.case.scan in with_air and sample.stats.minimum < -800
        scale = "hounsfield" if vouched else scale_of(sample.stats)
        if scale == "hounsfield" and with_air and _scan(sample) not in with_air and _is_clipped(sample.stats):
            scale = "clipped"
        scales.setdefault(scale, []).append(sample)
    like_ct = with_air | set(map(_scan, scales.get("offset", ()))) if len(with_air) > 1 else with_air
    looks = 2 * len(like_ct) > len(scans) and (len(scans) >= FEWEST_SCANS or channel.name is not None)
    if not with_air and 2 * len(scales.get("hounsfield", ())) < len(channel.samples):
        # MR dips below zero after resampling.
        scales.setdefault("other", []).extend(scales.pop("hounsfield", ()))
    found = {scale: samples for scale, samples in scales.items() if samples}
    return Verdict(channel, found, bool(with_air)) if looks or is_named_ct(channel) else None


def _scan(sample: Sample) -> str:
    return scan_of(sample.case)


@dataset_check("image-hounsfield", severity=Severity.WARNING)
def hounsfield_units(dataset: Dataset) -> Iterator[Finding]:
    """Every scan of a CT channel is in Hounsfield units.

    A channel is CT if it is named so, or if most of its scans have air near -1000. CT is normalised with one window for
    the whole dataset, so a scan that is shifted, windowed or normalised ends up flat. That is an error where nnU-Net's
    CT normalisation meets clearly mixed scales. PET or ADC named CT on purpose gets one warning.

    Fix: Convert the scan from DICOM again, with its rescale slope and intercept and without a window.
    """
    skip_preprocessed(dataset)
    if not ct_channels(dataset):
        raise Skip("no channel is named CT or looks like it")
    for channel, scales, with_air in ct_channels(dataset):
        if "hounsfield" not in scales:
            yield _never_hounsfield(channel, scales)
            continue
        sound = len(set(map(_scan, scales.get("hounsfield", ()))))
        fatal = with_air and is_named_ct(channel) and dataset.trainer in SELF_CONFIGURING
        for scale, samples in scales.items():
            if scale != "hounsfield":
                clear = fatal and scale not in ("clipped", "other") and not all(s.case.test for s in samples)
                yield Finding(
                    f"{_seen(samples, scale)}; {counted(sound, 'other scan')} in Hounsfield units, with air at -1000",
                    *(sample.image for sample in samples),
                    fix=_DESCRIPTIONS[scale][1],
                    severity=Severity.ERROR if clear else None,
                )


def _seen(samples: list[Sample], scale: Scale) -> str:
    first, scans = samples[0].stats.percentiles, len(set(map(_scan, samples)))
    others = f" (likewise {counted(scans - 1, 'more scan')})" if scans > 1 else ""
    return f"intensities from {span(first[0], first[-1])} look {_DESCRIPTIONS[scale][0]}{others}"


def _never_hounsfield(channel: Channel, scales: dict[Scale, list[Sample]]) -> Finding:
    scale, samples = max(scales.items(), key=lambda entry: len(entry[1]))
    return Finding(
        f"channel {channel.place} is named CT, but no scan is in Hounsfield units: {_seen(samples, scale)}",
        *(sample.image for group in scales.values() for sample in group),
        fix=f"If it is CT: {_DESCRIPTIONS[scale][1]} If not, rename the channel, unless all its scans share one scale.",
    )


@dataset_check("channel-normalisation", severity=Severity.WARNING)
def fitting_normalisation(dataset: Dataset) -> Iterator[Finding]:
    """The normalisation that nnU-Net derives from a channel's name suits its values.

    Only the name "CT", in any case, selects CT normalisation. "CTA" or "CT_venous" is z-scored scan by scan, which
    throws the Hounsfield scale away. "rgb_to_0_1" asserts values from 0 to 255, so anything else is an error.

    Fix: Rename the channel in dataset.json.
    """
    skip_preprocessed(dataset)
    if dataset.trainer not in SELF_CONFIGURING or not dataset.channels:
        raise Skip("the trainer does not normalise by channel name")
    source = [document for document in dataset.documents if document.startswith("dataset.")][:1]
    for channel, _, with_air in ct_channels(dataset):
        if with_air and channel.name and not is_named_ct(channel):
            percentiles = channel.samples[0].stats.percentiles
            chosen = channel.name.casefold() in NORMALISATIONS
            scheme = "that scheme" if chosen else "z-scoring"
            yield Finding(
                f"channel {channel.place} holds Hounsfield units ({span(percentiles[0], percentiles[-1])}), but its "
                f"name '{channel.name}' selects {scheme}; only 'CT' selects CT normalisation",
                *source,
                fix=f'Name it "{channel.place}": "CT". Several channels may have that name.',
                severity=Severity.INFO if chosen else None,
            )
    for channel in surveyed(dataset):
        if (channel.name or "").casefold() == "rgb_to_0_1" and (beyond := _beyond_8_bits(channel)):
            stats = beyond[0].stats
            yield Finding(
                f"values from {span(stats.minimum, stats.maximum)}; the channel name rgb_to_0_1 asserts 0 to 255",
                *(sample.image for sample in beyond),
                fix=f'Name channel {channel.place} "zscore" or "rescale_to_0_1", or save the images with 8 bits.',
                severity=Severity.ERROR,
            )


def _beyond_8_bits(channel: Channel) -> list[Sample]:
    return [sample for sample in channel.samples if sample.stats.minimum < 0 or sample.stats.maximum > 255]
