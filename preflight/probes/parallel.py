"""Run a function in several processes at once."""

from __future__ import annotations

import multiprocessing
import os
import time
from multiprocessing.connection import wait
from typing import Any, Callable, Sequence

from .channel import SCRATCH
from .steps import StepFailure, describe


def run_all(work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], start_method: str) -> list[Any]:
    """The results of `work(*job)`, in order. The first failure raises at once, since the others may wait for it."""
    context: Any = multiprocessing.get_context(start_method)
    running = {}
    for number, job in enumerate(jobs):
        # A pipe, unlike a queue, needs neither /dev/shm nor TMPDIR, which may be the very fault.
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=_report, args=(sender, work, job), daemon=True)
        process.start()
        sender.close()
        running[receiver] = number, process
    results = {}
    while running:
        for receiver in wait(list(running)):
            number, process = running.pop(receiver)
            results[number] = _result(receiver, process)
    return [results[number] for number in range(len(jobs))]


def wait_for_all(number: int, count: int) -> None:
    """Wait until all `count` processes have come this far."""
    folder = os.path.join(SCRATCH, "arrived")
    os.makedirs(os.path.join(folder, str(number)), exist_ok=True)
    while len(os.listdir(folder)) < count:
        time.sleep(0.05)


def _report(sender: Any, work: Callable[..., Any], job: tuple[Any, ...]) -> None:
    try:
        sender.send((None, work(*job)))
    except Exception as error:
        sender.send((describe(error), None))
    os._exit(0)


def _result(receiver: Any, process: Any) -> Any:
    try:
        error, result = receiver.recv()
    except EOFError:
        process.join()
        code = process.exitcode
        raise StepFailure(
            f"a process died of signal {-code}" if code < 0 else f"a process exited with {code}"
        ) from None
    if error:
        raise StepFailure(error)
    return result
