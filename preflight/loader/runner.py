"""Run the loader probes, under the protection and the remedies in force."""

import copy
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from preflight.loader import stacks
from preflight.loader.evidence import Evidence, LoadFailure
from preflight.loader.options import LoaderOptions
from preflight.loader.protection import scratch
from preflight.loader.watcher import SampleWatcher, kill_with_descendants
from preflight.model.errors import UsageError
from preflight.processes.cpus import allotted_cpus
from preflight.processes.remedy import Remedy
from preflight.processes.supervisor import Supervisor

_MARKER = "PREFLIGHT_LOADER_RUN"
_RANK_VARIABLES = re.compile(r"""["' ](LOCAL_RANK|RANK|WORLD_SIZE|MASTER_ADDR)\b|init_process_group""")
_AS_UNDER_TORCHRUN = Remedy(
    "torchrun",
    env={
        **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK"), "0"),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), "1"),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
    },
)


def with_workers(count: int) -> Remedy:
    otherwise = ", or give the job more of what its workers compete for" if count else ""
    advice = f"Give the DataLoader num_workers={count}{otherwise}."
    return Remedy(f"num_workers={count}", request={"workers": count}, advice=advice)


class LoaderRunner:
    def __init__(self, options: LoaderOptions, protection: str) -> None:
        self.options, self.protection = options, protection
        self.number = 0
        self.adopted: list[Remedy] = []
        """The remedies that have worked so far, and so apply to every later run."""
        assumed_workers = min(4, max(2, allotted_cpus()))
        self._request = {**asdict(options), **asdict(options.target), "assumed_workers": assumed_workers}

    def for_loader(self, number: int, **request: Any) -> "LoaderRunner":
        """For one of the loaders that the script makes. What helped another loader does not carry over."""
        runner = copy.copy(self)
        runner.adopted = [remedy for remedy in self.adopted if remedy is _AS_UNDER_TORCHRUN]
        runner.number, runner._request = number, {**self._request, **request, "pick": number}
        return runner

    def adopt_torchrun(self, failure: LoadFailure) -> bool:
        """True where the script may have failed for lack of torchrun's variables, which it gets from now on.

        They are not set from the start, since other scripts take them as the order to use NCCL.
        """
        own = {frame.file for frame in stacks.own_frames(failure.stack) if os.path.isfile(frame.file)}
        texts = [failure.detail, *(Path(file).read_text(errors="replace") for file in own)]
        needed = _AS_UNDER_TORCHRUN not in self.adopted and any(map(_RANK_VARIABLES.search, texts))
        likely = re.match(
            r"(Key|Type|Value|Assertion|Attribute|Name|UnboundLocal)Error|.*process group", failure.detail
        )
        self.adopted += [_AS_UNDER_TORCHRUN] if needed and likely else []
        return bool(needed and likely)

    def run(
        self,
        evidence: Evidence,
        *,
        stop: Callable[[], bool] = lambda: False,
        trying: Sequence[Remedy] = (),
        probe: str = "loader.visit",
        **changes: Any,
    ) -> bool:
        """Add what one run of a probe shows to the evidence. False where it died or was stopped."""
        with scratch(self.protection) as folders:
            request, dumps = {**self._request, **changes, **folders}, folders["dumps"]
            watcher = SampleWatcher(evidence, request, self.options.import_timeout, stop)
            try:
                with Supervisor() as supervisor:
                    run = supervisor.run(
                        probe,
                        request,
                        python=self.options.python,
                        env={_MARKER: dumps, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0")},
                        remedies=[*self.adopted, *trying],
                        watcher=watcher,
                    )
            finally:
                _end_detached(dumps)
            return watcher.close(run, self.options.python)

    def trial(self, ends_at: Callable[[LoadFailure], bool] = lambda _: True, **arguments: Any) -> Evidence:
        """A run of its own, which stops at the first failure for which `ends_at` holds."""
        evidence = Evidence()
        self.run(evidence, stop=lambda: any(map(ends_at, evidence.failures)), **arguments)
        return evidence

    def require_loader(self, evidence: Evidence) -> None:
        """Raise the one line that says why the target could not be built."""
        if evidence.bad_target:
            raise UsageError(evidence.bad_target)
        for failure in evidence.failures:
            if failure.place.stage == "import":
                raise UsageError(f"cannot load {self.options.target}: {import_failure(failure, evidence.output)}")


def import_failure(failure: LoadFailure, output: str) -> str:
    own = stacks.own_frames(failure.stack)
    where = f" (at {stacks.shortened(own or failure.stack)[-1]})" if failure.stack else ""
    if failure.ending == "hang":
        return (
            f"it was still running after {failure.detail}{where}. Keep the training under "
            '`if __name__ == "__main__":`, or raise --timeout if the dataset is slow to build'
        )
    if failure.ending == "crash":
        return f"Python ended with {failure.detail}{where}"
    if failure.is_from_argparse:
        said = "".join(f": {reason}" for reason in re.findall(r": error: (.*)", output)[-1:])
        return f"its argument parser stopped it{where}{said}. Give the script's own arguments after --"
    if failure.detail.startswith("ModuleNotFoundError"):
        return f"{failure.detail}{where}. Name the interpreter that will train with --python"
    return failure.detail + where


def _end_detached(mark: str) -> None:
    """A process that the dataset detached has no parent to be found by, but it has inherited the run's mark."""
    born = psutil.Process().create_time()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.create_time() >= born and process.environ().get(_MARKER) == mark:
                kill_with_descendants(process)
