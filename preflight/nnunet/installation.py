"""The nnU-Net of the training interpreter: find it, start its commands, and put the hook into it."""

import ast
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from preflight.model.errors import UsageError
from preflight.model.nnunet.preprocessed import Installed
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
PREDICT = EntryPoint("nnUNetv2_predict", "inference.predict_from_raw_data", "predict_entry_point")


@dataclass(frozen=True)
class Installation:
    python: str
    package: Path
    scripts: str
    has_preflight: bool
    installed: Installed

    def command_line(self, command: EntryPoint, arguments: Sequence[str]) -> list[str]:
        """The interpreter's own script, never one that merely comes first on PATH."""
        script = shutil.which(command.script, path=self.scripts)
        if script and os.path.dirname(script) == self.scripts:
            return [script, *arguments]
        call = f"from nnunetv2.{command.module} import {command.function} as entry; entry()"
        return [self.python, "-c", f"import sys; sys.argv[0] = {command.script!r}; {call}", *arguments]

    def flags(self, command: EntryPoint) -> dict[str, Any]:
        """The flags in the command's source, each with argparse's `nargs`: 0 for a switch, None for one value."""
        flags: dict[str, Any] = {}
        with suppress(OSError, SyntaxError):
            source = self.package.joinpath(*command.module.split(".")).with_suffix(".py").read_bytes()
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
                    options = {word.arg: getattr(word.value, "value", None) for word in node.keywords}
                    is_switch = options.get("action") in ("store_true", "store_false", "store_const", "count")
                    names = (name for given in node.args if str(name := getattr(given, "value", "")).startswith("-"))
                    flags.update(dict.fromkeys(names, 0 if is_switch else options.get("nargs")))
        return flags


def ask_nnunet(python: str, *, readers: bool = False) -> Installation | None:
    """None where the interpreter has none. Asking for its `readers` takes a second or two."""
    with Supervisor() as supervisor:
        facts = supervisor.run("nnunet_install", {"readers": readers}, python=python, deadline=_DEADLINE).facts
    if not facts.get("package"):
        return None
    installed = msgspec.convert(facts, Installed)
    return Installation(python, Path(facts["package"]), facts["scripts"], facts["has_preflight"], installed)


def find_nnunet(named: str | None, *, readers: bool = False) -> Installation:
    python = training_python(named)
    if found := ask_nnunet(python, readers=readers):
        return found
    raise UsageError(f"{python} has no nnunetv2: install it there, or name its interpreter with --python")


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
