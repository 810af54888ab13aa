"""Each channel holds its own sequence, in the same order in every case."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Severity, Skip, Stats, Volume, dataset_check, repairs
from preflight_checks.analysis.labels import has_many_values, looks_like_mask
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.numeric import Floats, np
from preflight_checks.analysis.overlay import cohorts, overlay
from preflight_checks.analysis.phrases import usual_span
from preflight_checks.analysis.remedies import exchange
from preflight_checks.analysis.robust import commonest
from preflight_checks.analysis.roles import channels_of, is_bare, is_flat, or_skip, scan_of, skip_preprocessed
from preflight_checks.analysis.swaps import FEWEST_TO_SWAP, Swap, find_swaps

_LEAST_SPREAD = (0.1, 0.05, 0.03, 0.03, 0.02)
_FEWEST_SAMPLES = 8
_MODALITY = re.compile(r"(?<![a-z])(?:(ct|cta|cbct)|(pet|suv)|(mri?|t1\w?|t2\w?|flair)|(adc)|(spect))(?![a-z])")
"""A group for each intensity scale."""


@once_per_dataset
def _multichannel(dataset: Dataset) -> list[Case]:
    """Colour is left out: a grey or a red picture is no fault."""
    several = (case for case in dataset.cases if len(case.images) > 1 or (case.images and case.images[0].channels))
    return [case for case in several if not case.images[0].colour]


def _several_channels(dataset: Dataset) -> list[Case]:
    skip_preprocessed(dataset)
    return or_skip(_multichannel(dataset), "no case has several channels")


def _files(case: Case) -> list[Volume]:
    """The image that holds each of `channels_of`."""
    return [image for image in case.images for _ in image.channels or (image.stats,)]


def _title(dataset: Dataset, case: Case, index: int) -> str:
    files = _files(case)
    declared = dataset.channels[index] if len(dataset.channels) == len(files) else None
    name = (None if files[index].channels else files[index].name) or declared
    return f"channel {index} ({name})" if name else f"channel {index}"


@dataset_check("channel-repeated", severity=Severity.WARNING, per_scan=True)
def distinct_channels(dataset: Dataset) -> Iterator[Finding]:
    """No two channels of a case hold the same voxels.

    A copy that stands in for a missing sequence, or a slip in a conversion loop, trains without complaint. Arrays that
    repeat one grey channel in every case, to suit a network made for colour, are fine.

    Fix: Put the real sequence in its place, or leave the case out.
    """
    cases = _several_channels(dataset)
    found = [finding for case in cases if (finding := _repeat(dataset, case))]
    if len(found) < len(cases) or not all(len(case.images) == 1 and is_bare(case.images[0]) for case in cases):
        yield from found


def _repeat(dataset: Dataset, case: Case) -> Finding | None:
    seen: dict[str, int] = {}
    for index, channel in enumerate(channels_of(case)):
        earlier = seen.setdefault(channel.digest, index)
        if earlier != index and not channel.constant and not looks_like_mask(channel):
            files = _files(case)
            message = f"{_title(dataset, case, index)} is identical to {_title(dataset, case, earlier)}"
            return Finding(message, files[index], files[earlier], case=case)
    return None


@once_per_dataset
def _swaps(dataset: Dataset) -> list[tuple[Case, Swap]] | None:
    cases = [case for case in _multichannel(dataset) if case.complete]
    if len(set(map(scan_of, cases))) < FEWEST_TO_SWAP:
        return None
    kind, _ = commonest((len(channels_of(case)), is_flat(case.images[0])) for case in cases)
    cases = [case for case in cases if (len(channels_of(case)), is_flat(case.images[0])) == kind]
    features = np.array([[_profile(channel) for channel in channels_of(case)] for case in cases])
    with np.errstate(all="ignore"):
        features[:, :, -1] = _foreground_ranks(dataset, cases, kind[0])
        swaps = find_swaps(features, _LEAST_SPREAD)
    return None if swaps is None else [(cases[swap.row], swap) for swap in swaps]


@once_per_dataset
def _lone_slices(dataset: Dataset) -> set[str]:
    """Those that seem swapped while the rest of their scan does not. One slice says little."""
    slices = [case for case, _ in _swaps(dataset) or () if case.scan and is_flat(case.images[0])]
    scans = Counter(case.scan for case, _ in _swaps(dataset) or ())
    return {case.id for case in slices if scans[case.scan] == 1}


def _profile(channel: Stats) -> list[float]:
    """The width of the histogram, its place and its shape. The last feature comes from the label."""
    low, _, _, middle, _, upper, high = channel.percentiles
    width = high - low
    if not 0 < width < math.inf:
        return [math.nan] * len(_LEAST_SPREAD)
    return [math.log(width), low / (abs(low) + width), (middle - low) / width, (upper - low) / width, math.nan]


def _foreground_ranks(dataset: Dataset, cases: list[Case], channels: int) -> Floats:
    """By case and channel: how bright the labelled voxels are, within their image."""
    ranks = np.full((len(cases), channels), np.nan)
    place = {case.id: index for index, case in enumerate(cases)}
    for cohort in cohorts(dataset):
        rows = [row for row, case in enumerate(cohort.cases) if case.id in place]
        for channel in range(channels):
            for sums in overlay(dataset, cohort, rows, channel, moved=False):
                count = sums.samples.sum(1)
                places = [place[cohort.cases[row].id] for row in sums.rows]
                ranks[places, channel] = np.where(count >= _FEWEST_SAMPLES, sums.total[0].sum(1) / count, np.nan)
    return ranks


@dataset_check("channel-swapped", severity=Severity.WARNING, per_scan=True)
def channel_order(dataset: Dataset) -> Iterator[Finding]:
    """No case fits the others clearly better with two of its channels exchanged.

    The network learns each input as one sequence, so a case in another order is noise to it. Channels are told apart by
    their histograms and by how bright the labelled voxels are. A swap in every case cannot be seen.

    Fix: Look at the two channels, and store them in the order of the other cases.
    """
    _several_channels(dataset)
    swaps = _swaps(dataset)
    if swaps is None:
        raise Skip("too few scans, or the channels are too much alike", applies=True)
    for case, swap in swaps:
        pair = swap.first, swap.second
        first, second = (f"{_title(dataset, case, n)}, {usual_span(channels_of(case)[n])}," for n in pair)
        yield Finding(
            f"{first} and {second} seem swapped: {swap.stored:.1f} deviations from the other cases as stored, "
            f"{swap.swapped:.1f} when exchanged",
            *(_files(case)[index] for index in pair),
            fix=f"Look at both. If it is so, exchange channels {swap.first} and {swap.second} of this case.",
            severity=Severity.INFO if case.id in _lone_slices(dataset) else None,
            case=case,
            repair=_exchange(case, *pair),
        )


def _exchange(case: Case, first: int, second: int) -> repairs.Repair | None:
    one, other = _files(case)[first], _files(case)[second]
    if len(case.images) > 1:
        return exchange(one, other) if one.channel_count == other.channel_count == 1 else None
    order = list(range(one.channel_count))
    order[first], order[second] = second, first
    return repairs.PickChannels(tuple(order))


class ChannelImage(NamedTuple):
    case: Case
    image: Volume
    stats: Stats


class Channel(NamedTuple):
    place: int
    name: str | None
    samples: list[ChannelImage]
    misplaced: list[ChannelImage]
    """They seem swapped with another channel, so they are judged but do not count towards what is usual."""


def _modalities(dataset: Dataset) -> dict[str, int | None]:
    """By the image's path, in which the last such word counts. Empty unless the first images are of several."""
    paths = (case.images[0].path for case in dataset.cases if case.images)
    found = {path: words[-1].lastindex for path in paths if (words := list(_MODALITY.finditer(path.lower())))}
    return found if len(set(found.values())) > 1 else {}


@once_per_dataset
def images_by_channel(dataset: Dataset) -> list[Channel]:
    """Without masks, blank images and repeats, which have no intensity scale of their own.

    Where the paths name several modalities for one channel, each of them is a channel of its own.
    """
    swaps = [(case, swap) for case, swap in _swaps(dataset) or () if case.id not in _lone_slices(dataset)]
    swapped = {(case.id, index) for case, swap in swaps for index in (swap.first, swap.second)}
    declared = dataset.channels
    channels: dict[tuple[int, str | None, int | None], Channel] = {}
    modalities = {} if declared else _modalities(dataset)
    for case in dataset.cases:
        if not case.complete and len(case.images) < len(declared):
            continue  # where a file is missing, the places of the others are not known
        index, seen = 0, set()
        for image in case.images:
            for stats in image.channels[: 3 if image.colour else None] or (image.stats,):
                name = declared[index] if index < len(declared) else None if declared else image.name
                if has_many_values(stats) and stats.digest not in seen:
                    key = index, name, modalities.get(image.path)
                    if (channel := channels.get(key)) is None:
                        channel = channels[key] = Channel(index, name, [], [])
                    group = channel.misplaced if (case.id, index) in swapped else channel.samples
                    group.append(ChannelImage(case, image, stats))
                seen.add(stats.digest)
                index += 1
    return [channel for channel in channels.values() if channel.samples]
