"""Bring the user's code to the point at which the samples can be loaded."""

from __future__ import annotations

import multiprocessing.spawn
from typing import Any, Callable

from ..imports import wrap, wrap_when_imported
from ..rehearsal.passes import Passes
from . import events, made, source
from .script import BadTarget, Script
from .source import SampleSource

Work = Callable[[Script, Any, SampleSource], None]
_PATIENCE = 2
"""A loader that is made late is waited for this many times the rehearsal's time limit."""


def prepare(request: dict[str, Any], work: Work) -> None:
    """Build what the request names, under its set-up, and call `work`; or tell preflight why that cannot be done.

    Where the script reads a DataLoader, the work is done right there, so its files and folders are still in place.
    """
    source.enter(request, "import")
    script, number = Script(request), request.get("pick", 0)
    # A loader that a rehearsal saw being made late is reached in the same way.
    passes = Passes(request) if "whole" in request else None

    def on_read(entry: made.Made, begin: Callable[[], Any]) -> Any:
        if passes and number >= len(made.LOADERS) and passes.time_used < _PATIENCE:
            return passes.begin(entry, begin)
        made.Hooks.on_read = None
        if not passes:
            made.ask_lightning()
        script.note_first_read()
        return _work_on(None, script, request, work)

    def on_backward(original: Any, *arguments: Any, **options: Any) -> Any:
        if made.Hooks.on_read and not passes:
            _work_on(None, script, request, work)
        if passes and passes.current:
            passes.current.state.steps += 1
        return original(*arguments, **options)

    wrap_when_imported("torch.autograd", "backward", on_backward)
    try:
        source.apply_remedy(request)
        made.Hooks.on_read = None if script.name else on_read
        script.run()
        made.Hooks.on_read = on_read
        found = source.resolve(script) if script.name else None
    except BaseException as error:
        _refuse(error)
    else:
        _work_on(found, script, request, work)


def _work_on(found: Any, script: Script, request: dict[str, Any], work: Work) -> None:
    """Without `found`, on one of the loaders that the script has made. It does not return."""
    made.Hooks.on_read = None
    try:
        if found is None:
            found = _picked(script, request.get("pick", 0))
        samples = SampleSource(found, request["assumed_workers"])
        samples.length()
    except BaseException as error:
        _refuse(error)
    entry = made.entry_of(found) if samples.is_loader else None
    events.send("site", stack=entry.site[::-1] if entry else [])
    samples.workers = samples.workers if request["workers"] is None else request["workers"]
    samples.start_method = request.get("start_method") or samples.start_method
    wrap(multiprocessing.spawn, "get_preparation_data", _without_main)
    try:
        with events.report_own_errors():
            work(script, found, samples)
    finally:
        events.leave()


def _picked(script: Script, number: int) -> Any:
    if number >= len(made.LOADERS):
        if number:
            raise BadTarget(f"{script.where} did not make this DataLoader again")
        raise BadTarget(f"{script.where} made no DataLoader; name its dataset, as in {script.where}:dataset")
    events.send("loaders", titles=[entry.title for entry in made.LOADERS])
    return made.LOADERS[number].loader


def _refuse(error: BaseException) -> None:
    if isinstance(error, BadTarget):
        events.send("bad_target", message=str(error))
    else:
        events.send_error(error)
    events.leave()


def _without_main(original: Any, name: str) -> dict[str, Any]:
    """Our spawned workers run the script themselves, and keep it from training."""
    return {key: value for key, value in original(name).items() if not key.startswith("init_main")}
