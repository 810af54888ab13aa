"""Run the rehearsal, and after a failure once more under the setting most likely to mend it."""

import re

import msgspec

from preflight.model.nnunet.commands import Rehearsal
from preflight.nnunet.arguments import TrainCall
from preflight.processes.children import describe_exit
from preflight.processes.supervisor import ProbeRun, Supervisor

_LONGEST_ERROR = 400
_EXCEPTION_LINE = re.compile(r"^[\w.]*(?:Error|Exception)(?::.*)?$", re.MULTILINE)
_OUT_OF_MEMORY = "OutOfMemory|out of memory|CUDACachingAllocator"  # the last is how it reads on a MIG slice
_DEAD_WORKERS = "no longer alive"


def rehearse(call: TrainCall, dataset: str, python: str, deadline: float) -> Rehearsal:
    request = {
        name: getattr(call, name) for name in ("configuration", "fold", "trainer", "plans", "device", "gpus")
    } | {"dataset": dataset}
    with Supervisor() as supervisor:

        def attempt(**settings: str) -> ProbeRun:
            env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **settings}
            return supervisor.run("nnunet_rehearsal", request, python=python, deadline=deadline, env=env)

        run = attempt()
        first = _facts_of(run)
        remedy = _remedy(first, run) if first.outcome == "failed" else None
        if remedy and _facts_of(attempt(**dict([remedy]))).outcome == "passed":
            return msgspec.structs.replace(first, remedy="=".join(remedy))
    return first


def _remedy(failed: Rehearsal, run: ProbeRun) -> tuple[str, str] | None:
    if _DEAD_WORKERS in run.facts.get("error", ""):
        return "nnUNet_n_proc_DA", "0"
    if failed.compiled and failed.step.startswith("running") and not re.search(_OUT_OF_MEMORY, failed.error or ""):
        return "nnUNet_compile", "f"
    return None


def _facts_of(run: ProbeRun) -> Rehearsal:
    facts = run.facts
    error = _error_of(run)
    return Rehearsal(
        outcome="failed" if error else "passed" if facts.get("step") == "done" else "late",
        error=error and " ".join(error.split())[:_LONGEST_ERROR],
        seconds=round(run.seconds, 1),
        loss=f"{facts['loss']:.4g}" if "loss" in facts else None,
        **{name: facts[name] for name in ("step", "compiled", "gpus", "free_memory", "peak_memory") if name in facts},
    )


def _error_of(run: ProbeRun) -> str | None:
    facts = run.facts
    if _DEAD_WORKERS in facts.get("error", ""):
        # That message is never the cause, which the worker has printed above it.
        causes = [line for line in _EXCEPTION_LINE.findall(run.output) if _DEAD_WORKERS not in line]
        return f"a worker raised {causes[0]}" if causes else "a worker died without a word, as when memory runs out"
    if "error" in facts:
        return f"{facts['error'][: _LONGEST_ERROR - 80]} ({facts['place']})"
    if run.status is None or facts.get("step") == "done":
        return None
    return f"the process ended with {describe_exit(run.status)}"
