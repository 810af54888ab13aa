import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PolicyFlags
from preflight.cli.probe_flags import ProbeFlags
from preflight.cli.report_flags import ReportFlags
from preflight.model.errors import UsageError

if TYPE_CHECKING:
    from preflight.model.environment import Environment

_SEARCH_SECONDS = 5.0


def register(app: typer.Typer) -> None:
    app.command("env")(with_groups(env))


def env(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="Test file locks where this lies.", readable=False)
    ] = None,
    *,
    probing: ProbeFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check the machine alone: CUDA, a test convolution, DataLoader workers, limits and file locks."""
    from preflight.environment.gather import probe_environment
    from preflight.model.report import Outcome, Summary
    from preflight.processes.supervisor import Supervisor

    if path and not os.path.exists(path):
        raise UsageError(f"{path} does not exist")
    root = path.absolute() if path else None
    options, gate = probing.options(), policy.gate(root)
    hdf5_files, stand_in = _files_to_lock(root) if root else ([], None)
    with Supervisor() as supervisor:
        machine = probe_environment(supervisor, options, root, hdf5_files, stand_in=stand_in)
    gaps = [f"no file found under {path}: file locks not checked"] if root and not stand_in else []
    summary = Summary(name=machine.host, description=_describe(machine))
    report = gate.report("env", summary, facts={"environment": machine}, unchecked=gaps)
    raise typer.Exit(reporting.publish(Outcome(report)))


def _files_to_lock(root: Path) -> tuple[list[Path], Path | None]:
    """The HDF5 files under a path, and any one file. The search is brief, since the path may be a whole mount."""
    from preflight.formats import BUILT_IN_FORMATS

    endings = next(format.extensions for format in BUILT_IN_FORMATS if format.name == "hdf5")
    hdf5_files: list[Path] = []
    stand_in = None
    stop = time.monotonic() + _SEARCH_SECONDS
    for folder, _, names in os.walk(root) if root.is_dir() else [(str(root.parent), [], [root.name])]:
        hdf5_files += [Path(folder, name) for name in names if name.lower().endswith(endings)]
        paths = (Path(folder, name) for name in names)
        stand_in = stand_in or next((p for p in paths if os.path.isfile(p) and os.access(p, os.R_OK)), None)
        if time.monotonic() > stop:
            break
    return hdf5_files, stand_in


def _describe(machine: "Environment") -> str:
    python = ".".join(map(str, machine.python_version))
    torch = [f"torch {machine.torch.version}"] if machine.torch else []
    gpus = list(dict.fromkeys(device.name for device in machine.devices))
    return ", ".join([f"Python {python} at {machine.python}", *torch, *gpus])
