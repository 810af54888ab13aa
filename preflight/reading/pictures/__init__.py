"""Have workers draw the cases of the HTML report, or take their pictures from the cache."""

import dataclasses
import math
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from preflight.model.picture import CasePictures, Picture, Pictures
from preflight.model.report import Outcome
from preflight.processes.progress import Progress
from preflight.processes.workers import Failure, Tick
from preflight.reading.cache import PictureCache
from preflight.reading.pictures.choosing import Typical, cases_to_draw
from preflight.reading.pictures.requests import Requests, Size
from preflight.reading.reader import ReadOptions
from preflight.reading.task import DRAW_TASK, PictureRequest

_Key = TypeVar("_Key", bound=Hashable)

_ALL_BYTES = 14_500_000
_PIXELS = {150: 384, 500: 256, 1000: 192, 2200: 144}
"""Up to so many pictures get so many pixels a side. With few steps, a new case seldom outdates the cache."""
_LARGE, _SHOWN_LARGE = Size(384, 60_000), 16
"""For the typical cases and the first flagged ones, however many others there are."""
_MOST_EXTRAS = 200
"""Pictures of further faults and of repairs."""


def with_pictures(outcome: Outcome, *, progress: bool = False) -> Outcome:
    """A case that cannot be drawn is named with the reason. Pictures never change a verdict."""
    dataset = outcome.dataset
    if dataset is None or outcome.pictures is not None:
        return outcome
    touched = outcome.findings_by_case()
    cases = cases_to_draw(dataset, touched)
    count = len(cases) + min(len(touched), _MOST_EXTRAS)
    most = next((most for most in _PIXELS if count <= most), max(_PIXELS))
    usual = Size(_PIXELS[most], _ALL_BYTES // most)
    requests, typical = Requests(dataset, touched, outcome.worker_plugins), Typical(dataset, touched)
    wanted: dict[tuple[str, str, int | str], PictureRequest] = {}
    compared: dict[str, tuple[str, int]] = {}
    for position, case in enumerate(cases):
        size = max(usual, _LARGE) if case.id in touched and position < _SHOWN_LARGE else usual
        has_room = len(wanted) - position < _MOST_EXTRAS
        faults = requests.faults(case)[: None if has_room else 1]
        wanted |= {("own", case.id, n): requests.of(case, fault, size) for n, fault in enumerate(faults)}
        if has_room:
            wanted |= {("repaired", case.id, check): one for check, one in requests.repaired(case, size).items()}
        if other := typical.beside(case):
            channel, fault = requests.same_channel(case, faults[0], other)
            compared[case.id] = other.id, channel
            if ("typical", other.id, channel) not in wanted:
                wanted["typical", other.id, channel] = requests.of(other, fault, max(usual, _LARGE))
    return dataclasses.replace(outcome, pictures=_sorted_out(_draw(wanted, outcome, progress), compared))


def _sorted_out(
    drawn: Mapping[tuple[str, str, int | str], Picture | str], compared: Mapping[str, tuple[str, int]]
) -> Pictures:
    typical: dict[tuple[str, int], Picture] = {}
    by_case: dict[str, dict[int | str, Picture | str]] = {}
    for (kind, id, which), result in drawn.items():
        if kind != "typical":
            by_case.setdefault(id, {})[which] = result
        elif isinstance(result, Picture):
            typical[id, int(which)] = result
    cases = {
        id: CasePictures(
            own=tuple(one for which, one in results.items() if isinstance(which, int) and isinstance(one, Picture)),
            repaired={k: one for k, one in results.items() if isinstance(k, str) and isinstance(one, Picture)},
            typical=compared[id] if compared.get(id) in typical else None,
            failures=tuple(
                f"{'The repair of ' + which if isinstance(which, str) else 'It'} could not be drawn: {why}"
                for which, why in results.items()
                if isinstance(why, str)
            ),
        )
        for id, results in by_case.items()
    }
    return Pictures(cases=cases, typical=typical)


def _draw(wanted: Mapping[_Key, PictureRequest], outcome: Outcome, shown: bool) -> dict[_Key, Picture | str]:
    """Each picture, or why there is none. A request holds the hash of its voxels, so its own hash names the picture."""
    names = {key: xxhash.xxh3_128_digest(msgspec.msgpack.encode(request)) for key, request in wanted.items()}
    dataset = outcome.dataset
    cache = PictureCache(Path(dataset.root), outcome.worker_plugins) if dataset and outcome.cache else None
    stored = cache.load() if cache else {}
    results: dict[bytes, Picture | str] = {name: stored[name] for name in names.values() if name in stored}
    missing = {names[key]: request for key, request in wanted.items() if names[key] not in results}
    order, requests = list(missing), list(missing.values())
    sizes = [sum(math.prod(volume.shape) for _, volume in filter(None, (r.image, *r.labels))) for r in requests]
    failure = ""
    progress = Progress("drawing", len(requests), "pictures", shown=shown)
    with ReadOptions(workers=outcome.workers).local_workers() as workers, progress:
        try:
            for index, event in workers.events(DRAW_TASK, requests, sizes):
                if isinstance(event, Failure):
                    results[order[index]] = event.detail.removeprefix("ValueError: ")
                elif isinstance(event, bytes):
                    results[order[index]] = msgspec.msgpack.decode(event, type=Picture)
                progress.advance(0 if isinstance(event, Tick) else 1)
        except OSError as error:  # no worker could be started
            failure = str(error)
    if cache and missing:
        cache.save({name: result for name, result in results.items() if isinstance(result, Picture)})
    return {key: results.get(name, failure) for key, name in names.items()}
