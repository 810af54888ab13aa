"""The scans of each channel, side by side, without those that have a plainer fault."""

from typing import NamedTuple

from preflight import Case, Dataset, Stats, Volume
from preflight_checks.analysis.labels import has_many_values
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.intensity.channels import swapped_channels


class Sample(NamedTuple):
    case: Case
    image: Volume
    stats: Stats


class Channel(NamedTuple):
    place: int
    name: str | None
    samples: list[Sample]


@once_per_dataset
def surveyed(dataset: Dataset) -> list[Channel]:
    swapped = {swap.case.id for swap in swapped_channels(dataset)}
    declared = dataset.channels
    channels: dict[tuple[int, str | None], list[Sample]] = {}
    for case in dataset.cases:
        # Where a file is missing, the places of the others are not known.
        if case.id in swapped or (not case.complete and len(case.images) < len(declared)):
            continue
        index, seen = 0, set()
        for image in case.images:
            for stats in image.channels[: 3 if image.colour else None] or (image.stats,):
                name = declared[index] if index < len(declared) else None if declared else image.name
                if has_many_values(stats) and stats.digest not in seen:
                    channels.setdefault((index, name), []).append(Sample(case, image, stats))
                seen.add(stats.digest)
                index += 1
    return [Channel(index, name, samples) for (index, name), samples in channels.items()]
