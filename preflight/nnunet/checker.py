"""What both gates are given, whether by the command line or by the hook."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from preflight.model.nnunet.commands import NnunetSetup
from preflight.model.report import Outcome, Summary
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions


@dataclass(frozen=True)
class Checker:
    gate: Callable[[Path | None], Gate]
    """Takes the dataset's folder, beside which a config file may lie."""
    reading: ReadOptions
    python: str
    machine: bool = True
    """Whether this machine is to be checked too."""

    def without_dataset(self, command: str, dataset: str, setup: NnunetSetup) -> Outcome:
        """The report where nnU-Net would not find the dataset. No policy can make that a pass."""
        gate = Gate(self.gate(None).registry)
        summary = Summary(name=f"dataset {dataset}" if dataset.isdecimal() else dataset)
        return Outcome(
            gate.report(command, summary, facts={"setup": setup}, unchecked=("not found: data not checked",))
        )
