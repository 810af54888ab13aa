"""The task that a worker runs for each file."""

import functools
import os
import time
from pathlib import Path
from typing import Any

import msgspec

from preflight.formats import BUILT_IN_FORMATS
from preflight.model.plugin import Unreadable
from preflight.processes import worker
from preflight.reading.examine import Examination
from preflight.reading.listing import Stamp, stamp
from preflight.reading.task import Request, Visit, VoxelResult

MOST_SECONDS = 4 * 3600
_FORMATS = {format.name: format for format in BUILT_IN_FORMATS}


def visit(payload: Any) -> Visit:
    request = msgspec.convert(payload, Request)
    companions: dict[bytes, Stamp | None] = {}
    voxel_results: list[VoxelResult] = []
    deadline = time.monotonic() + MOST_SECONDS

    def on_progress(fraction: float) -> None:
        worker.tick(fraction)
        if time.monotonic() > deadline:
            raise Unreadable("timeout", f"reading it took over {MOST_SECONDS // 3600} hours; that is the limit")

    def on_companion(path: Path) -> None:
        companions.setdefault(os.fsencode(path), stamp(path))

    registry = _registry(request.plugins.sources) if request.plugins else None
    formats = registry.formats if registry else _FORMATS
    examination = Examination(Path(os.fsdecode(request.path)), formats[request.format], on_progress, on_companion)
    if registry and request.plugins and request.plugins.voxel_checks:
        from preflight.plugins.options import options_by_id
        from preflight.reading.voxel_checks import measure_and_judge

        chosen = options_by_id(request.plugins.voxel_checks, registry)
        checks = [(registry.checks[id], options) for id, options in chosen.items()]
        examination.measure = functools.partial(measure_and_judge, request.name, checks, voxel_results)
    return Visit(examination.run(), tuple(companions.items()), tuple(voxel_results))


@functools.cache
def _registry(sources: tuple[str, ...]) -> Any:
    from preflight.plugins.registry import Registry

    registry = Registry()
    for source in sources:
        registry.load(source)
    for source, reason in registry.failures.items():
        raise ImportError(f"the plugin {source} did not load in a worker: {reason}")
    return registry
