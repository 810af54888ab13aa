"""The probe that loads samples: all but those in `skip`, or the batches in `only`."""

from __future__ import annotations

import sys
from typing import Any

from . import crew, pickling, witness
from .plan import Plan, label
from .script import Refusal, Script
from .share import Batch, Share, Visit
from .source import Source, prepare


@witness.own_errors_told()
def run(request: dict[str, Any]) -> None:
    prepared = prepare(request)
    if prepared is None:
        return
    script, found, source = prepared
    try:
        plan = Plan(found, source, request["limit"])
    except Refusal as refusal:
        witness.tell("refused", message=str(refusal))
        return
    except Exception as error:
        witness.at("sampler")
        witness.tell("raised", **witness.evidence(error))
        return
    witness.tell("ready", **_describe(script, source, plan))
    if not source.workers:  # before a sample opens a handle that a worker would have opened for itself
        _try_pickling(source, request)
    for epoch, batches in _rounds(plan, source, request):
        if source.workers:
            if not crew.run(source, request, batches, epoch):
                break
        elif source.streams:
            Share(source, request).stream(epoch)
        else:
            Share(source, request).visit(batches)
    if source.workers and source.start_method == "fork":  # afterwards, since __getstate__ may change the dataset
        _try_pickling(source, request)
    witness.at("done")


def _describe(script: Script, source: Source, plan: Plan) -> dict[str, Any]:
    return {
        "kind": source.kind,
        "is_loader": source.is_loader,
        "streams": source.streams,
        "length": plan.total,
        "planned": len(plan.keys),
        "workers": source.workers,
        "start_method": source.start_method,
        "batch_size": source.batch_size,
        "batched": source.batched,
        "drop_last": source.drop_last,
        "mixes": plan.mixes,
        "stock_collate": source.stock_collate,
        "libraries": [name for name in ("cv2", "h5py", "torch") if name in sys.modules],
        "training_line": script.training_line,
        "script_broke": script.broke,
    }


def _rounds(plan: Plan, source: Source, request: dict[str, Any]) -> list[tuple[int, list[Batch]]]:
    """The work of each set of workers. Unless they are persistent, each epoch gets new ones."""
    if source.streams:
        return [(epoch, []) for epoch in range(request["epochs"])]
    skip = set(request["skip"])

    def visits(batches: list[list[int]], offset: int = 0) -> list[Batch]:
        left = ([offset + step for step in batch if offset + step not in skip] for batch in batches)
        return [[Visit(s, plan.key(s), label(plan.key(s)), plan.is_drawn(s)) for s in batch] for batch in left if batch]

    if request["only"] is not None:
        return [(0, visits(request["only"] + plan.batches[: request["extra_batches"]]))]
    epochs = [visits(plan.batches, epoch * len(plan.keys)) for epoch in range(request["epochs"])]
    if source.persistent or not source.workers:
        return [(0, [batch for batches in epochs for batch in batches])]
    return list(enumerate(epochs))


def _try_pickling(source: Source, request: dict[str, Any]) -> None:
    if request["only"] is None and (source.is_loader or source.workers):
        witness.at("pickle")
        witness.tell("pickled", refusal=pickling.refusal(source))
