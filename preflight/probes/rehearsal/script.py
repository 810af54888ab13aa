"""The probe that runs the script until it has shown all that it does. preflight ends it at the time limit."""

from __future__ import annotations

import os
import traceback
from typing import Any

from ..imports import wrap_when_imported
from ..loader import events, made, source
from ..loader.script import BadTarget, Script
from ..procfs import memory_limits
from .passes import USUAL_EPOCHS, Pass, Passes
from .steps import Steps

_EXTRA_SHARE = 0.25
"""Of the time limit: how long to go on towards the tenth epoch once everything has been seen."""
_MOST_EXTRA_STEPS = 1001


class _Rehearsal:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self.passes = Passes(request, self._before_batch)
        self.steps = Steps(self.passes, self.stop)
        self._gpu_peak = 0
        made.Hooks.on_read, made.Hooks.on_made = self._on_read, self._on_made
        if request["feed"]:
            wrap_when_imported("torch.utils.data._utils.fetch", "_MapDatasetFetcher.fetch", self._fetch)

    def _on_made(self, entry: made.Made) -> None:
        loader = entry.loader
        self.passes.state(entry)
        facts = {"batches": made.length(loader), "workers": loader.num_workers}
        events.send("made", loader=entry.number, titles=[each.title for each in made.LOADERS], **facts)

    def _on_read(self, entry: made.Made, begin: Any) -> Any:
        events.send("read", loader=entry.number)
        return self.passes.begin(entry, begin)

    def _fetch(self, original: Any, fetcher: Any, indices: Any) -> Any:
        """A sample that is fed gets the random transforms that it had in the visit."""
        first = indices[0] if isinstance(indices, list) else indices
        for _, index, step in self._request["feed"]:
            if isinstance(first, int) and index == first:
                source.reseed(fetcher.dataset, step)
        return original(fetcher, indices)

    def _before_batch(self, current: Pass) -> None:
        self._measure_gpu()
        if self._request["feed"]:
            states = self.passes.states
            if all(number in states and not states[number].unfed for number, _, _ in self._request["feed"]):
                self.stop("done")
        elif current.state.steps and self._has_seen_all(current):
            self.stop("done")

    def _has_seen_all(self, current: Pass) -> bool:
        states, steps = self.passes.states.values(), self.steps
        if not (steps.updates and steps.saved_at is not None and all(state.passes for state in states)):
            return False
        if steps.count == steps.saved_at or sum(state.passes for state in states) <= self._request["least_passes"]:
            return False
        long_enough = self.passes.time_used > _EXTRA_SHARE or steps.count > _MOST_EXTRA_STEPS
        had_last_batch = current.state.passes > 1 or current.state.whole
        return current.state.passes > USUAL_EPOCHS or (long_enough and had_last_batch)

    def _measure_gpu(self) -> None:
        cuda = self.steps.torch.cuda
        if cuda.is_initialized() and cuda.max_memory_reserved() > self._gpu_peak:
            self._gpu_peak = cuda.max_memory_reserved()
            events.send("gpu", peak=self._gpu_peak, free=cuda.mem_get_info()[0] + cuda.memory_reserved())

    def stop(self, why: str) -> None:
        events.send("stopped", why=why)
        events.leave()

    def report(self, error: BaseException) -> None:
        if isinstance(error, SystemExit) and isinstance(error.__context__, Exception):
            stack = traceback.extract_tb(error.__traceback__)
            if "argparse" not in stack[-1].filename:
                error = error.__context__  # Hydra, for one, prints an error and exits
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        ours = [frame for frame in frames if frame.f_globals.get("__package__") == __package__]
        names = {frame.f_code.co_name for frame in ours}
        loading = [frame.f_locals["current"] for frame in ours if frame.f_code.co_name in ("__next__", "begin")]
        current = loading[0] if loading else self.passes.current
        place = {"loader": current.state.entry.number, "indices": current.indices} if current else {}
        in_loss = "_by_class" in names or "_binary" in names
        stage = "load" if loading else "step" if in_loss or names & {"_forward", "_backward"} else "script"
        stage = "save" if "_save" in names else stage
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        events.send("crashed", stage=stage, traceback=text[-20_000:], **place)
        events.send_error(error)


@events.report_own_errors()
def run(request: dict[str, Any]) -> None:
    source.enter(request, "script")
    events.send("memory", free=min((left for _, left in memory_limits()), default=None))
    # Compiling would take the whole time, and would trace the functions that watch the steps.
    os.environ.update(TORCHDYNAMO_DISABLE="1", TORCH_COMPILE_DISABLE="1", MPLBACKEND="agg")
    rehearsal = _Rehearsal(request)
    try:
        Script(request).run()
    except BadTarget as error:
        events.send("bad_target", message=str(error))
    except BaseException as error:
        rehearsal.report(error)
    else:
        for each in rehearsal.passes.recent:
            rehearsal.passes.finish_batch(each, timed=False)
        rehearsal.stop("ended")
    events.leave()
