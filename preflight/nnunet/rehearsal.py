"""Run the rehearsal, and after a failure once more under the setting most likely to fix it."""

import re

import msgspec

from preflight.model.nnunet.commands import Rehearsal
from preflight.nnunet.arguments import TrainCall
from preflight.processes.children import describe_exit, signal_name
from preflight.processes.remedy import Remedy, RemedySearch, set_variable
from preflight.processes.supervisor import ProbeRun, Supervisor

_LONGEST_ERROR = 400
_EXCEPTION_LINE = re.compile(r"^[\w.]*(?:Error|Exception)(?::.*)?$", re.MULTILINE)
_OUT_OF_MEMORY = re.compile("OutOfMemory|out of memory|CUDACachingAllocator")  # the last is for a MIG slice
_DEAD_WORKERS = "no longer alive"


def rehearse(call: TrainCall, checkpoint: str | None, python: str, deadline: float) -> Rehearsal:
    """`checkpoint` is the file that --c or -pretrained_weights loads."""
    request = {"checkpoint": checkpoint} | {n: getattr(call, n) for n in ("arguments", "device", "gpus", "resume")}
    with Supervisor() as supervisor:

        def attempt(*remedies: Remedy) -> ProbeRun:
            env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
            return supervisor.run(
                "nnunet_rehearsal", request, python=python, deadline=deadline, env=env, remedies=remedies
            )

        run = attempt()
        first = _facts_of(run)
        search = RemedySearch(_remedies(first, run)).run(lambda remedy: _facts_of(attempt(remedy)).outcome == "passed")
    return msgspec.structs.replace(first, remedy=search.working.name) if search.working else first


def _remedies(first: Rehearsal, run: ProbeRun) -> list[Remedy]:
    if _DEAD_WORKERS in run.facts.get("error", ""):
        return [set_variable("nnUNet_n_proc_DA", "0")]
    if (
        first.outcome == "failed"
        and first.compiled
        and first.step.startswith("running")
        and not _OUT_OF_MEMORY.search(first.error or "")
    ):
        return [set_variable("nnUNet_compile", "f")]
    return []


def _facts_of(run: ProbeRun) -> Rehearsal:
    facts = run.facts
    error, is_done = _error_of(run), facts.get("step") == "done"
    return Rehearsal(
        outcome="unfit" if facts.get("ours") else "failed" if error else "passed" if is_done else "late",
        error=error and " ".join(error.split())[:_LONGEST_ERROR],
        signal=signal_name(run.status) if error else None,
        seconds=round(run.seconds, 1),
        loss=f"{facts['loss']:.4g}" if "loss" in facts else None,
        **{name: facts[name] for name in ("step", "compiled", "gpus", "free_memory", "peak_memory") if name in facts},
    )


def _error_of(run: ProbeRun) -> str | None:
    facts = run.facts
    if _DEAD_WORKERS in facts.get("error", ""):
        # That message is never the cause, which the worker has printed above it.
        causes = [line for line in _EXCEPTION_LINE.findall(run.output) if _DEAD_WORKERS not in line]
        return f"a worker raised {causes[0]}" if causes else "a worker died without a message, as when memory runs out"
    if "error" in facts:
        return f"{facts['error'][: _LONGEST_ERROR - 80]} ({facts['place']})"
    if run.status is None or facts.get("step") == "done":
        return None
    return f"the process ended with {describe_exit(run.status)}" + f": {run.last_line}" * (run.status > 0)
