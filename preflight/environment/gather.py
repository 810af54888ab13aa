"""Run the probes and gather their facts."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from preflight.environment.prober import Prober, Steps, TimeLimit, facts_of
from preflight.environment.steps import parse_conv_shape
from preflight.model.environment import Environment, Limits, nnunet_compiles
from preflight.model.errors import UsageError
from preflight.model.text import encodable
from preflight.processes.background import in_background
from preflight.processes.clock import running_time
from preflight.processes.progress import StatusLine
from preflight.processes.supervisor import Record, Supervisor

USUAL_TIMEOUT = 600


@dataclass(frozen=True)
class ProbeOptions:
    python: str = sys.executable
    require_gpu: bool = False
    conv_shapes: tuple[str, ...] = ()
    soak: float = 0.0
    """Seconds."""
    gpu_jobs: int = 1
    timeout: float = USUAL_TIMEOUT
    """Seconds for all probes together, besides those of the soak."""


def probe_environment(
    supervisor: Supervisor,
    options: ProbeOptions,
    hdf5_files: Sequence[Path] = (),
    *,
    stand_in: Path | None = None,
    status: StatusLine | None = None,
) -> Environment:
    """Locks are tested on `hdf5_files`, which are all those of the dataset as absolute paths, or else on `stand_in`."""
    shapes = [msgspec.to_builtins(parse_conv_shape(text)) for text in options.conv_shapes]
    limit = TimeLimit(running_time() + options.timeout + options.soak, max(1, options.timeout / USUAL_TIMEOUT))
    prober = Prober(supervisor, options.python, limit, status or StatusLine())
    files = [str(path) for path in hdf5_files or ([stand_in] if stand_in else [])]
    locking = in_background(lambda: prober.run("locks", files=files, hdf5=bool(hdf5_files)))
    steps = prober.run("machine")
    machine = facts_of(steps)
    if "packages" not in machine and limit.reached:
        raise UsageError(f"{options.python} did not start within the {options.timeout:g} s of --env-timeout")
    if "packages" not in machine:
        why = "".join(f": {step.trial.detail}" for step in list(steps.values())[:1])
        raise UsageError(f"{options.python} does not run as Python 3.8 or later{why}")
    if machine.get("has_nvml"):  # before torch, whose own memory and process it would count
        steps |= Prober(supervisor, sys.executable, limit, prober.status).run("nvml")
    asked = machine["variables"], machine["platform"], machine.get("nnunet_would_compile")
    compiles = "nnunetv2" in machine["packages"] and nnunet_compiles(*asked)
    with _watching(supervisor, facts_of(steps).get("nvml", {}).get("gpus", [])):
        steps |= prober.run("stack", shapes=shapes, compile=compiles, driver_starts=machine.get("driver_starts"))
        steps |= _probe_under_load(prober, options, shapes, steps)
    steps |= locking()
    return _assemble(steps, options, bool(hdf5_files), limit.unfinished)


def probe_limits(supervisor: Supervisor, python: str) -> Limits:
    """The limits alone, which takes no import of torch."""
    return msgspec.convert(facts_of(Prober(supervisor, python).run("machine", only="limits")).get("limits", {}), Limits)


def _probe_under_load(prober: Prober, options: ProbeOptions, shapes: list[Record], steps: Steps) -> Steps:
    """On the devices whose convolution passed, and in fresh processes, since a GPU may admit only one at a time."""
    facts = facts_of(steps)
    free = {device["id"]: device.get("memory_free") for device in facts.get("devices", ())} or {"cpu": None}
    working = {id: free[id] for id in facts.get("working", ())}
    more: Steps = {}
    if options.soak and working:
        more |= prober.run("soak", devices=working, jobs=options.gpu_jobs, seconds=options.soak, shapes=shapes)
    # NCCL does not join MIG slices.
    whole = [gpu["id"] for gpu in facts.get("devices", ()) if gpu["id"] in working and " MIG " not in gpu["name"]]
    if len(whole) > 1 and facts["platform"] == "linux":  # there is no NCCL elsewhere
        more |= prober.run("all_reduce", devices=whole)
    return more


class _GpuWatcher:
    def __init__(self, gpus: list[Record]) -> None:
        self._gpus = gpus
        self.done = threading.Event()

    def on_record(self, record: Record) -> None:
        for gpu in self._gpus:
            gpu.update(record.get(str(gpu["index"]), {}))

    def should_stop(self, pid: int, output: Path) -> bool:
        return self.done.is_set()


@contextmanager
def _watching(supervisor: Supervisor, gpus: list[Record]) -> Iterator[None]:
    """Add to the facts of each GPU what NVML sees of its clock and its link while the block runs."""
    if not gpus:
        yield
        return
    watcher = _GpuWatcher(gpus)
    wait = in_background(lambda: supervisor.run("nvml", {"watch": True}, python=sys.executable, watcher=watcher))
    try:
        yield
    finally:
        watcher.done.set()
    wait()


def _assemble(steps: Steps, options: ProbeOptions, holds_hdf5: bool, unfinished: dict[str, str]) -> Environment:
    libraries = {
        path: each for step in steps.values() for found in step.every("libraries") for path, each in found.items()
    }
    facts: dict[str, Any] = {
        **facts_of(steps),
        "python": options.python,
        "require_gpu": options.require_gpu,
        "debugger": _debugger(),
        "libraries": list(libraries.values()),
        "convolutions": [],
        "memory_tests": [],
        "mounts": [],
        "unfinished": unfinished,
        "trials": {},
    }
    for name, step in steps.items():
        kind, _, subject = name.partition(" ")
        trial = msgspec.to_builtins(step.trial)
        if kind == "convolution":
            found: Record = {"device": subject, "results": step.every("result")}
            if not step.trial.passed:
                found |= {"failed_shape": step.facts.get("shape"), "failed_source": step.facts.get("source")}
            facts["convolutions"].append({**found, "trial": trial})
        elif kind == "memory":
            facts["memory_tests"].append(
                {"device": subject, "bytes": step.facts.get("bytes_tested", 0), "trial": trial}
            )
        elif kind == "locks" and subject:
            found = {"path": subject, **step.facts.get("mount", {}), "holds_hdf5": holds_hdf5}
            facts["mounts"].append({**found, "trial": trial})
        elif kind == "soak":
            facts["soak"] = {**step.facts, "trial": trial}
        else:
            facts["trials"][name] = trial
    return msgspec.convert(_printable(facts), Environment, str_keys=True)


def _debugger() -> str | None:
    """Every Jupyter kernel imports pydevd, so only one that has been started counts."""
    started = getattr(sys.modules.get("pydevd"), "get_global_debugger", None)
    return "pydevd" if started and started() else None


def _printable(value: Any) -> Any:
    """A path or a variable need not be UTF-8, and no report could hold it then."""
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(item) for item in value]
    return encodable(value) if isinstance(value, str) else value
