"""Run a probe as named steps that share one process, and so one import of torch.

A step fails by raising. That ends the process, whose state can no longer be trusted, and preflight starts a fresh
one for the steps that remain.
"""

from __future__ import annotations

import re
import time
from typing import Any, Callable, Dict, Iterable, Tuple

from .channel import emit

Request = Dict[str, Any]
Step = Tuple[str, Callable[[], object]]
_SAID_OF_EVERY_CUDA_ERROR = re.compile(r"\n\n|\s(Search for `cuda|CUDA kernel errors might be)")


class StepFailure(Exception):
    """A failure that a step found by itself, in words that need no class name in front."""


def run_steps(request: Request, steps: Iterable[Step], *, setup: str = "") -> None:
    """Leave out what the request has as `done`, and with `only` all other steps. `setup` runs in every process."""
    for name, step in steps:
        if name != setup and (name in request["done"] or request.get("only", name) != name):
            continue
        emit(began=name)
        started = time.monotonic()
        try:
            step()
        except (Exception, SystemExit) as error:
            emit(ended="failed", detail=describe(error), seconds=time.monotonic() - started)
            return
        emit(ended="passed", seconds=time.monotonic() - started)
    emit(finished=True)


def describe(error: BaseException) -> str:
    """An exception on one line, without the traceback that torch folds into those of its workers."""
    text = str(error).strip()
    if "Traceback (most recent call last)" in text:
        return text.splitlines()[-1].strip()[:500]
    text = " ".join(_SAID_OF_EVERY_CUDA_ERROR.split(text)[0].split())[:500]
    return text if isinstance(error, StepFailure) else f"{type(error).__name__}: {text}"
