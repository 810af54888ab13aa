"""CT is in Hounsfield units, is normalised as CT, and keeps to its own channel."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from preflight import Dataset, Finding, Severity, Skip, Stats, dataset_check, repairs
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import counted, span, usual_span
from preflight_checks.analysis.robust import FEWEST_SCANS
from preflight_checks.analysis.roles import NORMALISATIONS, or_skip, scan_of, skip_preprocessed
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.intensity.channels import Channel, ChannelImage, images_by_channel

Scale = Literal["hounsfield", "offset", "8-bit", "normalised", "clipped", "other"]

_DESCRIPTIONS: dict[Scale, tuple[str, str]] = {
    "offset": ("shifted by about 1024", "Subtract 1024, or convert from DICOM again with its rescale intercept."),
    "8-bit": ("windowed to 8 bits", "Convert from DICOM again, without a window."),
    "normalised": ("normalised", "Use the scan as it was before normalising."),
    "clipped": ("clipped to a window", "Convert from DICOM again without a window, or clip every scan alike."),
    "other": ("on another scale", "Convert from DICOM again with its rescale slope and intercept."),
}

# In Hounsfield units.
_AIR, _SOFT_TISSUE = (-1100, -800), (-200, 200)
_FAT, _LUNG, _BONE, _METAL = -30, -500, 700, 4000
_WINDOW_FLOOR, _BELOW_AIR = -700, -1300
# With 1024 added.
_SHIFTED_TISSUE, _BELOW_SHIFTED_TISSUE = (880, 1200), (480, 800)
_SHIFTED_FAT, _SHIFTED_WATER = 850, 900

_SIGNED = -100
"""Resampling takes MR below 0, but not so far."""
_NORMALISED = 30
"""No z-score lies farther from 0."""
_PEAK, _TRACE = 0.05, 0.002
"""Shares of the voxels."""
_NOISE = (1.002, 1.1)
"""The ratio of two percentiles that both lie in air."""


def _scale_of(stats: Stats) -> Scale:
    """By percentiles, since scanners pad far below -1024 and metal lies far above bone."""
    lowest, low, quarter, middle, _, high, highest = stats.percentiles
    if stats.minimum > -_NORMALISED and stats.maximum < _NORMALISED:
        return "normalised"
    if _fits_8_bits(stats):
        return "8-bit"
    if highest > _SHIFTED_WATER and high > _SHIFTED_FAT and _has_tissue_near_1024(stats):
        return "offset"
    if high < _LUNG and _share_between(stats, *_SOFT_TISSUE) < _TRACE:
        return "other"
    # Padding is one value, while air that was multiplied keeps its noise.
    if quarter < _BELOW_AIR and _NOISE[0] < low / quarter < _NOISE[1] and not _has_air(stats):
        return "other"
    # A crop within the body has no air, but its fat is negative.
    return "hounsfield" if (lowest < _FAT or _AIR[0] < stats.minimum < _FAT) and middle < _BONE else "other"


def _fits_8_bits(stats: Stats) -> bool:
    return stats.minimum >= 0 and stats.maximum <= 255


def _has_tissue_near_1024(stats: Stats) -> bool:
    """Soft tissue makes a narrow peak; bone spreads over the whole band below it too."""
    return _share_between(stats, *_SHIFTED_TISSUE) > max(_PEAK, 4 * _share_between(stats, *_BELOW_SHIFTED_TISSUE))


def _share_between(stats: Stats, low: float, high: float) -> float:
    samples = stats.grid.values()
    return float(((samples > low) & (samples < high)).mean())


def _has_air(stats: Stats) -> bool:
    """Air near -1000, and water near 0."""
    percentiles = stats.percentiles
    return any(_AIR[0] < value < _AIR[1] for value in percentiles) and _SOFT_TISSUE[0] < percentiles[-1] < _METAL


def _is_clipped(stats: Stats) -> bool:
    """A window piles the air up at its floor. A crop within the body has no such pile."""
    return _WINDOW_FLOOR < stats.minimum == stats.percentile(5)


def _is_named_ct(channel: Channel) -> bool:
    return (channel.name or "").casefold() == "ct"


class CtChannel(NamedTuple):
    channel: Channel
    scales: dict[Scale, list[ChannelImage]]
    with_air: bool
    """Some scans are plainly in Hounsfield units."""


@once_per_dataset
def ct_channels(dataset: Dataset) -> list[CtChannel]:
    """The channels that are named CT, or in which most scans look like it."""
    return [ct for channel in images_by_channel(dataset) if (ct := _as_ct(channel))]


def not_in_hounsfield(dataset: Dataset) -> set[tuple[int, str]]:
    """The channel and the case of each scan on another scale, among scans in Hounsfield units."""
    return {
        (ct.channel.place, sample.case.id)
        for ct in ct_channels(dataset)
        for scale, samples in ct.scales.items()
        for sample in samples
        if scale != "hounsfield" and "hounsfield" in ct.scales
    }


def _as_ct(channel: Channel) -> CtChannel | None:
    with_air = _scans(sample for sample in channel.samples if sample.stats.minimum < _AIR[1] and _has_air(sample.stats))
    if not with_air and not _is_named_ct(channel):
        return None
    scans = _scans(channel.samples)
    scales: dict[Scale, list[ChannelImage]] = {}
    for sample in channel.samples:
        # One slice with air counts for its whole scan.
        has_air_slice = sample.case.scan in with_air and sample.stats.minimum < _AIR[1]
        scale = "hounsfield" if has_air_slice else _scale_of(sample.stats)
        if scale == "hounsfield" and with_air and scan_of(sample.case) not in with_air and _is_clipped(sample.stats):
            scale = "clipped"
        scales.setdefault(scale, []).append(sample)
    like_ct = with_air | _scans(scales.get("offset", ())) if len(with_air) > 1 else with_air
    looks = 2 * len(like_ct) > len(scans) and (len(scans) >= FEWEST_SCANS or channel.name is not None)
    if not with_air and 2 * len(scales.get("hounsfield", ())) < len(channel.samples):
        # MR dips below zero after resampling.
        scales.setdefault("other", []).extend(scales.pop("hounsfield", ()))
    found = {scale: samples for scale, samples in scales.items() if samples}
    return CtChannel(channel, found, bool(with_air)) if looks or _is_named_ct(channel) else None


def _scans(samples: Iterable[ChannelImage]) -> set[str]:
    return {scan_of(sample.case) for sample in samples}


@dataset_check("image-hounsfield", severity=Severity.WARNING, per_scan=True)
def hounsfield_units(dataset: Dataset) -> Iterator[Finding]:
    """Every scan of a CT channel is in Hounsfield units.

    A channel is CT if it is named so, or if most of its scans have air near -1000. CT is normalised with one window for
    the whole dataset, so a scan that is shifted, windowed or normalised ends up flat. That is an error where nnU-Net's
    CT normalisation meets clearly mixed scales. PET or ADC named CT on purpose gets one warning.

    Fix: Convert the scan from DICOM again, with its rescale slope and intercept and without a window.
    """
    skip_preprocessed(dataset)
    for channel, scales, with_air in or_skip(ct_channels(dataset), "no channel is named CT or looks like it"):
        for sample in channel.misplaced if with_air else ():
            if (scale := _scale_of(sample.stats)) != "hounsfield":
                message = f"{_seen([sample], scale)}; expected Hounsfield units in channel {channel.place}"
                yield Finding(message, sample.image, case=sample.case, explained_by="channel-swapped")
        if "hounsfield" not in scales:
            yield _never_hounsfield(channel, scales)
            continue
        valid = len(_scans(scales["hounsfield"]))
        fatal = with_air and _is_named_ct(channel) and trainer_of(dataset).self_configuring
        for scale, samples in scales.items():
            if scale != "hounsfield":
                clear = fatal and scale not in ("clipped", "other") and not all(s.case.test for s in samples)
                yield Finding(
                    f"{_seen(samples, scale)}; {counted(valid, 'other scan')} in Hounsfield units, with air at -1000",
                    *(sample.image for sample in samples),
                    fix=_DESCRIPTIONS[scale][1],
                    severity=Severity.ERROR if clear else None,
                    repair=_shifts(samples) if scale == "offset" else None,
                )


def _shifts(samples: list[ChannelImage]) -> list[repairs.Repair]:
    """A file with several channels would be shifted in all of them."""
    return [repairs.Rescale(offset=-1024).of(sample.image) for sample in samples if sample.image.channel_count == 1]


def _seen(samples: list[ChannelImage], scale: Scale) -> str:
    scans = len(_scans(samples))
    others = f" (likewise {counted(scans - 1, 'more scan')})" if scans > 1 else ""
    return f"intensities from {usual_span(samples[0].stats)} look {_DESCRIPTIONS[scale][0]}{others}"


def _never_hounsfield(channel: Channel, scales: dict[Scale, list[ChannelImage]]) -> Finding:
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
    if not trainer_of(dataset).self_configuring or not dataset.channels:
        raise Skip("the trainer does not normalise by channel name")
    source = [document for document in dataset.documents if document.startswith("dataset.")][:1]
    for channel, _, with_air in ct_channels(dataset):
        if with_air and channel.name and not _is_named_ct(channel):
            chosen = channel.name.casefold() in NORMALISATIONS
            scheme = "that scheme" if chosen else "z-scoring"
            yield Finding(
                f"channel {channel.place} holds Hounsfield units ({usual_span(channel.samples[0].stats)}), but its "
                f"name '{channel.name}' selects {scheme}; only 'CT' selects CT normalisation",
                *source,
                fix=f'Name it "{channel.place}": "CT". Several channels may have that name.',
                severity=Severity.INFO if chosen else None,
                repair=_named_ct(channel.place, dataset),
            )
    for channel in images_by_channel(dataset):
        asserted = channel.samples + channel.misplaced if (channel.name or "").casefold() == "rgb_to_0_1" else []
        if beyond := [sample for sample in asserted if not _fits_8_bits(sample.stats)]:
            stats = beyond[0].stats
            yield Finding(
                f"values from {span(stats.minimum, stats.maximum)}; the channel name rgb_to_0_1 asserts 0 to 255",
                *(sample.image for sample in beyond),
                fix=f'Name channel {channel.place} "zscore" or "rescale_to_0_1", or save the images with 8 bits.',
                severity=Severity.ERROR,
            )


def _named_ct(place: int, dataset: Dataset) -> repairs.Repair | None:
    key, declaration = trainer_of(dataset).channel_key, dataset.declaration
    names = {str(number): "CT" if number == place else name for number, name in enumerate(dataset.channels)}
    return repairs.SetEntries({key: names}).of(declaration.path) if key and declaration else None


@dataset_check("image-modality", severity=Severity.WARNING)
def no_stray_ct(dataset: Dataset, *, max_share: float = 0.2) -> Iterator[Finding]:
    """No CT scan hides in a channel whose other scans are not CT.

    A wrong series in an export trains without complaint, and its range is too close to that of MR for `image-scale`.
    Where over `max_share` of the scans are CT, the mix is taken to be meant.

    Fix: Export the right series for this case, or take the case out.
    """
    skip_preprocessed(dataset)
    known = {(ct.channel.place, ct.channel.name) for ct in ct_channels(dataset)}
    judged = False
    for channel in images_by_channel(dataset):
        scans = _scans(channel.samples)
        if (channel.place, channel.name) in known or len(scans) < FEWEST_SCANS:
            continue
        judged = True
        strays = [sample for sample in channel.samples if _is_plainly_ct(sample.stats)]
        # Phase images and differences are signed throughout, and one of them may look like CT by chance.
        signed = [sample for sample in channel.samples if sample.stats.percentile(5) < _SIGNED]
        if len(_scans(strays + signed)) > max_share * len(scans):
            continue
        misplaced = [sample for sample in channel.misplaced if _is_plainly_ct(sample.stats)]
        for group, cause in ((strays, None), (misplaced, "channel-swapped")):
            if group:
                others = scans - _scans(strays + misplaced)
                yield Finding(
                    f"intensities from {usual_span(group[0].stats)} look like CT, with air at -1000; "
                    f"{counted(len(others), 'other scan')} of its channel do not",
                    *(sample.image for sample in group),
                    explained_by=cause,
                )
    if not judged:
        raise Skip("every channel is CT, or has too few scans")


def _is_plainly_ct(stats: Stats) -> bool:
    """A peak of air and one of soft tissue."""
    return _has_air(stats) and min(_share_between(stats, *_AIR), _share_between(stats, *_SOFT_TISSUE)) > _PEAK
