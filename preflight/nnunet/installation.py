"""The nnU-Net of the training interpreter, and its commands."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from preflight.model.errors import UsageError
from preflight.processes.supervisor import Supervisor

_DEADLINE = 120


class Command(NamedTuple):
    script: str
    module: str
    function: str


PLAN = Command(
    "nnUNetv2_plan_and_preprocess", "experiment_planning.plan_and_preprocess_entrypoints", "plan_and_preprocess_entry"
)
TRAIN = Command("nnUNetv2_train", "run.run_training", "run_training_entry")


@dataclass(frozen=True)
class Installation:
    python: str
    package: Path
    scripts: str
    has_preflight: bool
    workers: int | None
    """The data augmentation processes that it would start; None where nnUNet_n_proc_DA is not a number."""

    def command_line(self, command: Command, arguments: Sequence[str]) -> list[str]:
        """The interpreter's own script, never one that merely comes first on PATH."""
        script = shutil.which(command.script, path=self.scripts)
        if script and os.path.dirname(script) == self.scripts:
            return [script, *arguments]
        call = f"from nnunetv2.{command.module} import {command.function} as entry; entry()"
        return [self.python, "-c", f"import sys; sys.argv[0] = {command.script!r}; {call}", *arguments]

    def refuse_unknown(self, command: Command, unknown: Sequence[str]) -> None:
        """A mistyped flag should not wait for the scan's end; one that a fork or a later version adds goes through."""
        if not unknown:
            return
        source = self.package.joinpath(*command.module.split(".")).with_suffix(".py").read_text(errors="replace")
        flags = [word.partition("=")[0] for word in unknown if word.startswith("-") and word.lstrip("-")[:1].isalpha()]
        strange = [flag for flag in flags if f"'{flag}'" not in source and f'"{flag}"' not in source]
        if strange or not flags:
            raise UsageError(f"neither preflight nor {command.script} takes {' '.join(strange or unknown)}")


def find_nnunet(python: str) -> Installation:
    with Supervisor() as supervisor:
        run = supervisor.run("nnunet_install", {}, python=python, deadline=_DEADLINE)
    facts = run.facts
    if not facts.get("package"):
        raise UsageError(f"{python} has no nnunetv2: install it there, or name its interpreter with --python")
    return Installation(python, Path(facts["package"]), facts["scripts"], facts["has_preflight"], facts.get("workers"))
