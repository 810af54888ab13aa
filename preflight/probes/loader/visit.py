"""The probe that loads samples: all but those in `skip`, or the batches in `only`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from . import events, worker_pool
from .batches import Batch, BatchLoader, PlannedSample
from .plan import Plan, label
from .script import BadTarget, Script
from .source import SampleSource
from .target import prepare


@events.report_own_errors()
def run(request: dict[str, Any]) -> None:
    prepare(request, partial(_visit, request))


def _visit(request: dict[str, Any], script: Script, found: Any, source: SampleSource) -> None:
    try:
        plan = Plan(found, source, request["limit"])
    except BadTarget as error:
        events.send("bad_target", message=str(error))
        return
    except Exception as error:
        events.begin("sampler")
        events.send_error(error)
        return
    events.send("ready", **_describe(script, source, plan))
    if not source.workers:  # before a sample opens a handle that a worker would have opened for itself
        _try_pickling(source, request)
    for epoch, batches in _rounds(plan, source, request):
        if source.workers:
            if not worker_pool.run(source, request, batches, epoch):
                break
        elif source.streams:
            BatchLoader(source, request).stream(epoch)
        else:
            BatchLoader(source, request).visit(batches)
    if source.workers and source.start_method == "fork":  # afterwards, since __getstate__ may change the dataset
        _try_pickling(source, request)


def _describe(script: Script, source: SampleSource, plan: Plan) -> dict[str, Any]:
    return {
        **{name: getattr(source, name) for name in ("kind", "is_loader", "streams", "workers", "start_method")},
        **{
            name: getattr(source, name)
            for name in ("batch_size", "batched", "drop_last", "stock_collate", "has_own_workers")
        },
        "length": plan.total,
        "planned": len(plan.keys),
        "indexed": not (source.streams or source.is_queue),
        "later": script.later_loaders(),
        "mixes": plan.mixes,
        "libraries": [name for name in ("cv2", "h5py") if name in sys.modules],
        "training_line": script.training_line,
        "script_broke": script.broke,
    }


def _rounds(plan: Plan, source: SampleSource, request: dict[str, Any]) -> list[tuple[int, list[Batch]]]:
    """The work of each set of workers. Unless they are persistent, each epoch gets new ones."""
    if source.streams:
        return [(epoch, []) for epoch in range(request["epochs"])]
    skip = set(request.get("skip", ()))

    def visits(batches: list[list[int]], offset: int = 0) -> list[Batch]:
        left = ([offset + step for step in batch if offset + step not in skip] for batch in batches)
        return [
            [PlannedSample(s, plan.key(s), label(plan.key(s)), plan.is_drawn(s)) for s in batch]
            for batch in left
            if batch
        ]

    if "only" in request:
        chosen = visits(request["only"] + plan.batches[: request.get("extra_batches", 0)])
        # What works with the first epoch's workers may fail with the next ones.
        return [(0, chosen)] * (2 if request.get("extra_batches") and source.workers and not source.persistent else 1)
    count = max(request["epochs"], 2 * (source.has_own_workers and source.workers > 0))
    epochs = [visits(plan.batches, epoch * len(plan.keys)) for epoch in range(count)]
    if source.persistent or not source.workers:
        return [(0, [batch for batches in epochs for batch in batches])]
    return list(enumerate(epochs))


def _try_pickling(source: SampleSource, request: dict[str, Any]) -> None:
    if "only" not in request and (source.is_loader or source.workers):
        events.begin("pickle")
        events.send("pickled", unpicklable=worker_pool.unpicklable_part(source))
