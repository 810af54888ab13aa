"""Run the script with short passes, and again with longer ones where the shortening may have changed what happened."""

import re
from dataclasses import dataclass

from preflight.loader.rehearsal.attempt import Attempt, Whole
from preflight.loader.runner import LoaderRunner, import_failure
from preflight.model.errors import UsageError
from preflight.processes.clock import running_time

_LEAST_SECONDS = 5.0
# What a pass that ends early can bring about: too few results, a step that never came, a best score never saved.
_MAY_FOLLOW_FROM_SHORTENING = re.compile(
    r"(ZeroDivision|Index|Value|Assertion|UnboundLocal|Runtime|FileNotFound|Key|Axis|Statistics)Error|StopIteration"
    r"|MisconfigurationException|.*NoneType"
)


@dataclass
class Runs:
    attempts: list[Attempt]
    last: Attempt
    """The one whose outcome counts."""
    confirmed: bool = True


def run_script(runner: LoaderRunner, seconds: float) -> Runs:
    deadline = running_time() + seconds
    attempt = Attempt(runner, seconds, [])
    if attempt.crash and not attempt.passes and runner.adopt_torchrun(attempt.crash):
        deadline = running_time() + seconds
        attempt = Attempt(runner, seconds, [])
    crash = attempt.crash
    if crash and crash.is_from_argparse:
        raise UsageError(f"cannot run {runner.options.target}: {import_failure(crash, attempt.output)}")
    runs, reproduced = Runs([attempt], attempt), False
    while whole := _to_run_whole(runs.last):
        left, earlier = deadline - running_time(), runs.last
        if left < _LEAST_SECONDS or (_failed(earlier) and _whole_seconds(earlier, whole) > left):
            runs.confirmed = reproduced
            break
        attempt = Attempt(runner, left, whole, least_passes=earlier.passes if _failed(earlier) else 0)
        runs.attempts.append(attempt)
        if _failed(earlier) and not (_failed(attempt) or attempt.stopped or _got_past(attempt, earlier)):
            runs.confirmed = reproduced
            break
        reproduced, runs.last = _failed(earlier) and _failed(attempt), attempt
    return runs


def _failed(attempt: Attempt) -> bool:
    return bool(attempt.crash or attempt.events["not_finite"])


def _got_past(attempt: Attempt, earlier: Attempt) -> bool:
    ran_out = earlier.crash is not None and earlier.crash.detail.startswith("StopIteration")
    return attempt.passes > earlier.passes or (ran_out and attempt.steps > earlier.steps)


def _to_run_whole(attempt: Attempt) -> Whole:
    """The loaders to leave whole in one more run: first those that do not train, then all. Empty for no more."""
    if attempt.whole is True or not attempt.shortened:
        return []
    others = [number for number, use in attempt.loaders.items() if use.passes and not use.trains]
    if attempt.events["not_finite"]:  # class weights or a mean from a pass that was cut short
        counted = [number for number in attempt.shortened if _read_before_training(attempt, number)]
        return [] if attempt.whole else counted
    if attempt.crash:
        stage = next((record["stage"] for record in attempt.events["crashed"]), None)
        if stage != "script" or not _MAY_FOLLOW_FROM_SHORTENING.match(attempt.crash.detail):
            return []
        ran_out = attempt.crash.detail.startswith("StopIteration")
        return others if not (attempt.whole or ran_out) and set(others) & set(attempt.shortened) else True
    unread = any(not use.passes for use in attempt.loaders.values())
    return attempt.stopped == "ended" and (unread or not (attempt.events["saved"] and attempt.events["update"]))


def _read_before_training(attempt: Attempt, number: int) -> bool:
    use = attempt.loaders[number]
    return (
        bool(use.passes)
        and len(use.passes[0]) > 1
        and use.passes[0][-1].get("steps") == 0
        and "seconds" in use.passes[0][-1]
    )


def _whole_seconds(attempt: Attempt, whole: Whole) -> float:
    """About how long the passes before the last would take, were they whole."""
    total = 0.0
    for number, use in attempt.loaders.items():
        timed = sorted(batch["seconds"] + batch["wait"] for batch in use.passed if batch["seconds"])
        if timed and (whole is True or number in (whole or ())):
            total += timed[len(timed) // 2] * (use.batches or 0) * (len(use.passes) - 1)
    return total
