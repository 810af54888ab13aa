"""The nnU-Net of the training interpreter: find it, start its commands, and put the hook into it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from preflight.model.errors import UsageError
from preflight.processes import children
from preflight.processes.supervisor import Supervisor
from preflight.scanning.options import training_python

_DEADLINE = 120
_STDOUT, _STDERR = 1, 2
_SHIM = Path(__file__).with_name("shim.py")
_HOOK = "experiment_planning/dataset_fingerprint/preflight_hook.py"
"""nnU-Net looks for a fingerprint extractor only inside its own package."""


class EntryPoint(NamedTuple):
    script: str
    module: str
    function: str


PLAN = EntryPoint(
    "nnUNetv2_plan_and_preprocess", "experiment_planning.plan_and_preprocess_entrypoints", "plan_and_preprocess_entry"
)
TRAIN = EntryPoint("nnUNetv2_train", "run.run_training", "run_training_entry")


@dataclass(frozen=True)
class Installation:
    python: str
    package: Path
    scripts: str
    has_preflight: bool
    workers: int | None
    """The data augmentation processes that it would start; None where nnUNet_n_proc_DA is not a number."""

    def command_line(self, command: EntryPoint, arguments: Sequence[str]) -> list[str]:
        """The interpreter's own script, never one that merely comes first on PATH."""
        script = shutil.which(command.script, path=self.scripts)
        if script and os.path.dirname(script) == self.scripts:
            return [script, *arguments]
        call = f"from nnunetv2.{command.module} import {command.function} as entry; entry()"
        return [self.python, "-c", f"import sys; sys.argv[0] = {command.script!r}; {call}", *arguments]

    def refuse_unknown(self, command: EntryPoint, unknown: Sequence[str]) -> None:
        """A mistyped flag should not wait for the scan's end; one that a fork or a later version adds goes through."""
        if not unknown:
            return
        source = self.package.joinpath(*command.module.split(".")).with_suffix(".py").read_text(errors="replace")
        flags = [word.partition("=")[0] for word in unknown if word.startswith("-") and word.lstrip("-")[:1].isalpha()]
        strange = [flag for flag in flags if f"'{flag}'" not in source and f'"{flag}"' not in source]
        if strange or not flags:
            raise UsageError(f"neither preflight nor {command.script} takes {' '.join(strange or unknown)}")


def find_nnunet(named: str | None) -> Installation:
    python = training_python(named)
    with Supervisor() as supervisor:
        facts = supervisor.run("nnunet_install", {}, python=python, deadline=_DEADLINE).facts
    if not facts.get("package"):
        raise UsageError(f"{python} has no nnunetv2: install it there, or name its interpreter with --python")
    return Installation(python, Path(facts["package"]), facts["scripts"], facts["has_preflight"], facts.get("workers"))


def run_command(command: Sequence[str], *, keep_stdout_clean: bool) -> int:
    """Wait for it, and return its status as a shell would. It stays in this process group, under the same terminal."""
    sys.stdout.flush()
    child = subprocess.Popen(command, stdout=_STDERR if keep_stdout_clean else None)
    try:
        status = child.wait()
    except BaseException:
        children.end(child, strays=True)
        child.kill()
        raise
    return status if status >= 0 else 128 - status


def become_command(command: Sequence[str], *, keep_stdout_clean: bool) -> int:
    """Replace this process, so that a scheduler's signals reach nnU-Net. Windows cannot, and waits instead."""
    if os.name == "posix":
        sys.stdout.flush()
        if keep_stdout_clean:
            os.dup2(_STDERR, _STDOUT)
        os.execvp(command[0], list(command))
    return run_command(command, keep_stdout_clean=keep_stdout_clean)


def install_hook(nnunet: Installation) -> Path:
    if not nnunet.has_preflight:
        raise UsageError(
            f"the hook runs inside nnU-Net, and {nnunet.python} has no preflight: install medpreflight there, "
            "or use `preflight nnunet plan`, which needs no hook"
        )
    target = nnunet.package / _HOOK
    # nnU-Net imports every module that it meets, so half a file would break all planning.
    draft = target.with_suffix(f".{os.getpid()}.part")
    try:
        draft.write_bytes(_SHIM.read_bytes())
        draft.replace(target)
    except OSError as error:
        if os.path.exists(draft):
            draft.unlink()
        raise UsageError(f"cannot write {target}: {error.strerror}. `preflight nnunet plan` needs no hook.") from None
    return target


def uninstall_hook(nnunet: Installation) -> Path | None:
    """None where it was not installed."""
    target = nnunet.package / _HOOK
    if not target.exists():
        return None
    try:
        for path in (target, *target.parent.glob(f"__pycache__/{target.stem}.*.pyc")):
            path.unlink()
    except OSError as error:
        raise UsageError(f"cannot remove {error.filename}: {error.strerror}") from None
    return target
