"""Choose the cases that the HTML report shows, and have workers draw them."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from preflight.model.dataset import Case, Dataset
from preflight.model.picture import Picture, Pictures
from preflight.model.report import Outcome, ReportedFinding
from preflight.model.text import encodable
from preflight.model.volume import STRUCTURE, Volume
from preflight.processes.progress import Progress
from preflight.processes.workers import Failure, Tick
from preflight.reading.reader import ReadOptions
from preflight.reading.task import DRAW_TASK, PictureRequest, Plugins, ReadRequest, StoredVolume

MOST_FLAGGED = 300
SHEET_CASES = 60
_SHEET_PIXELS = 128
_FLAGGED_PIXELS = ((30, 384), (100, 256), (MOST_FLAGGED, 160))
"""Up to so many flagged cases get so many pixels a side, which keeps their sum of bytes about level."""
_MASKS_SHOWN = 6


def with_pictures(outcome: Outcome, *, progress: bool = False) -> Outcome:
    """A case that cannot be drawn is named with the reason. Pictures never change a verdict."""
    dataset = outcome.dataset
    if dataset is None or outcome.pictures is not None:
        return outcome
    cases = {case.id: case for case in dataset.cases if case.images or case.labels}
    touched = {id: findings for id, findings in outcome.findings_by_case().items() if id in cases}
    flagged = list(dict.fromkeys(_in_turns(touched)))[:MOST_FLAGGED]
    pixels = next(pixels for most, pixels in _FLAGGED_PIXELS if len(flagged) <= most)
    sheet = _spread(list(cases), SHEET_CASES)
    requests = [_request(outcome, dataset, cases[id], touched[id], pixels) for id in flagged]
    requests += [replace(_request(outcome, dataset, cases[id], (), _SHEET_PIXELS), thumbnail=True) for id in sheet]
    drawn = _draw(requests, outcome.workers, progress)
    large, small = dict(zip(flagged, drawn, strict=False)), dict(zip(sheet, drawn[len(flagged) :], strict=True))
    pictures = Pictures(
        flagged={id: result for id, result in large.items() if isinstance(result, Picture)},
        sheet={id: result for id, result in small.items() if isinstance(result, Picture)},
        failures={id: result for id, result in large.items() if isinstance(result, str)},
    )
    return dataclasses.replace(outcome, pictures=pictures)


def _in_turns(touched: dict[str, list[ReportedFinding]]) -> Iterator[str]:
    """A case of each check in turn, so that a fault that most cases have cannot crowd out a rare one."""
    by_check: dict[str, list[str]] = {}
    for id, findings in touched.items():
        for finding in findings:
            by_check.setdefault(finding.check, []).append(id)
    return (id for turn in itertools.zip_longest(*by_check.values()) for id in turn if id is not None)


def _spread(ids: Sequence[str], most: int) -> list[str]:
    count = min(len(ids), most)
    return [ids[index * len(ids) // count] for index in range(count)]


def _request(
    outcome: Outcome, dataset: Dataset, case: Case, findings: Sequence[ReportedFinding], pixels: int
) -> PictureRequest:
    """Of several channels or masks, those that the findings blame are shown."""
    blamed = {finding.files[0] for finding in findings if finding.files}

    def rank(volume: Volume) -> tuple[bool, bool]:
        return encodable(volume.path) not in blamed, volume.stats.nonzero_box is None

    def stored(volume: Volume) -> StoredVolume:
        file = dataset.files[volume.path]
        path, *members = (os.fsencode(os.path.join(dataset.root, name)) for name in (volume.path, *file.members))
        sendable = replace(volume, path=encodable(volume.path), name=volume.name and encodable(volume.name), rows=None)
        return ReadRequest(path, file.format, tuple(members), plugins=Plugins(outcome.worker_plugins, {})), sendable

    return PictureRequest(
        image=stored(min(case.images, key=rank)) if case.images else None,
        labels=tuple(map(stored, sorted(case.labels, key=rank)[:_MASKS_SHOWN])),
        are_masks=len(case.labels) > 1 or any(STRUCTURE in label.metadata for label in case.labels),
        classes={value: encodable(name) for value, name in (dataset.classes or {}).items() if abs(value) < 1 << 62},
        reorients=bool(dataset.reader and dataset.reader.reorients),
        pixels=pixels,
        thumbnail=False,
    )


def _draw(requests: Sequence[PictureRequest], count: int | None, shown: bool) -> list[Picture | str]:
    """Each picture, or why there is none."""
    results: dict[int, Picture | str] = {}
    failure = ""
    progress = Progress("drawing", len(requests), "pictures", shown=shown)
    with ReadOptions(workers=count).local_workers() as workers, progress:
        try:
            for index, event in workers.events(DRAW_TASK, requests):
                if isinstance(event, Failure):
                    results[index] = event.detail.removeprefix("ValueError: ")
                elif isinstance(event, bytes):
                    results[index] = msgspec.msgpack.decode(event, type=Picture)
                progress.advance(0 if isinstance(event, Tick) else 1)
        except OSError as error:  # no worker could be started
            failure = str(error)
    return [results.get(index, failure) for index in range(len(requests))]
