"""The commands that check something and report: scan, env, loader, rehearse and diagnose."""

import dataclasses
import os
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from preflight.cli.flags import (
    DatasetFlags,
    NoEnvFlag,
    PolicyFlags,
    ProbeFlags,
    PythonFlag,
    ReadFlags,
    ReportFlags,
    fix_arguments,
)
from preflight.model.errors import UsageError

if TYPE_CHECKING:
    from preflight.model.environment import Environment
    from preflight.model.report import Outcome
    from preflight.policy.gate import Gate

_SEARCH_SECONDS = 5.0
_LONGEST_TIMEOUT = 1_000_000

ScriptArguments = Annotated[
    list[str] | None, Argument(metavar="[-- ARGUMENTS]", help="For the script's own parser.", show_default=False)
]
TimeoutFlag = Annotated[float, Option(metavar="SECONDS", help="The time that one sample may take.")]
LimitFlag = Annotated[int | None, Option(min=1, metavar="N", help="Visit only the first N samples.")]
LabelKeyFlag = Annotated[
    list[str] | None, Option(metavar="KEY", help="The key or position of the label in a sample. Repeatable.")
]


def scan(
    dataset: Annotated[
        str,
        Argument(metavar="DATASET", help="A folder, a file, a manifest, or the id or name of an nnU-Net dataset."),
    ],
    *,
    against: Annotated[
        str | None, Option(metavar="OTHER", help="Compare with a dataset that you trust, or with its JSON report.")
    ] = None,
    no_env: NoEnvFlag = False,
    probing: ProbeFlags,
    reading: ReadFlags,
    arranging: DatasetFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check a dataset, and the machine that will train on it."""
    reading.start_ahead()
    from preflight.api import run_scan
    from preflight.reports.delivery import complain

    outcome = run_scan(
        dataset,
        policy.choices(),
        reading.options(),
        arranging.given(),
        complain,
        env=not no_env,
        against=against,
        **vars(probing),
    )
    outcome = dataclasses.replace(outcome, fix_arguments=fix_arguments(dataset, arranging, policy))
    raise typer.Exit(reporting.publish(outcome))


def env(
    path: Annotated[
        Path | None, Argument(metavar="[PATH]", help="Test file locks where this lies.", readable=False)
    ] = None,
    *,
    probing: ProbeFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check the machine alone: CUDA, a test convolution, DataLoader workers, limits and file locks."""
    from preflight.environment.gather import probe_environment
    from preflight.model.report import Outcome, Summary
    from preflight.processes.progress import StatusLine
    from preflight.processes.supervisor import Supervisor
    from preflight.reading.storage import Storage
    from preflight.scanning.options import probe_options

    if path and not (Storage(progress=True).exists(path) and os.path.exists(path)):
        raise UsageError(f"{path} does not exist")
    root = path.absolute() if path else None
    options, gate = probe_options(**vars(probing)), policy.gate(root, reads_data=False)
    hdf5_files, stand_in = _files_to_lock(root) if root else ([], None)
    status = StatusLine()
    with Supervisor() as supervisor, status.shown():
        machine = probe_environment(supervisor, options, hdf5_files, stand_in=stand_in, status=status)
    gaps = [f"no file found under {path}: file locks not checked"] if root and not stand_in else []
    summary = Summary(name=machine.host, description=_describe_machine(machine))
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


def _describe_machine(machine: "Environment") -> str:
    python = ".".join(map(str, machine.python_version))
    torch = [f"torch {machine.torch.version}"] if machine.torch else []
    gpus = list(dict.fromkeys(device.name for device in machine.devices))
    return ", ".join([f"Python {python} at {machine.python}", *torch, *gpus])


def loader(
    target: Annotated[
        str,
        Argument(
            metavar="FILE[:NAME]",
            help="A script; or its Dataset, DataLoader, iterable, or a function that returns one.",
        ),
    ],
    arguments: ScriptArguments = None,
    *,
    timeout: TimeoutFlag = 120,
    limit: LimitFlag = None,
    epochs: Annotated[int, Option(min=1, metavar="N", help="Visit each sample N times, with other seeds.")] = 1,
    workers: Annotated[
        int | None, Option(min=0, metavar="N", help="Load with this many workers. [default: the loader's own]")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="N|LIST", help="The label values: 4 for 0 to 3, or a list such as 0,1,2,255.")
    ] = None,
    label_key: LabelKeyFlag = None,
    tune: Annotated[bool, Option("--tune", help="Find the smallest number of workers that is fast.")] = False,
    python: PythonFlag = None,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Load every sample of your own dataset, and name those that fail.

    FILE:NAME is train.py:dataset or package.module:name. Without a name, the script runs until it reads a DataLoader,
    and all that it has made are checked. This runs your code, in the training interpreter, with its writes diverted.
    """
    from preflight.loader.command import check_loader
    from preflight.loader.options import LoaderOptions, Target, parse_classes
    from preflight.reports.delivery import complain
    from preflight.scanning.options import training_python

    options = LoaderOptions(
        Target.parse(target),
        training_python(python),
        tuple(arguments or ()),
        timeout=_seconds("--timeout", timeout),
        limit=limit,
        epochs=epochs,
        workers=workers,
        classes=None if classes is None else parse_classes(classes),
        label_keys=tuple(label_key or ()),
        tune=tune,
    )
    raise typer.Exit(reporting.publish(check_loader(options, policy.gate(), complain)))


def rehearse(
    script: Annotated[str, Argument(metavar="FILE", help="The training script, or with -m its module.")],
    arguments: ScriptArguments = None,
    *,
    module: Annotated[bool, Option("-m", "--module", help="FILE is a module, as for python -m.")] = False,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="How long the script may run.")] = 120,
    timeout: TimeoutFlag = 120,
    limit: LimitFlag = None,
    label_key: LabelKeyFlag = None,
    python: PythonFlag = None,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Run your unchanged training script with short epochs, and leave no trace.

    It goes on until every loader has been read and a checkpoint saved, and then visits every sample.
    """
    from preflight.loader.options import LoaderOptions, Target
    from preflight.loader.rehearsal import command
    from preflight.reports.delivery import complain
    from preflight.scanning.options import training_python

    options = LoaderOptions(
        Target.script(script, is_module=module),
        training_python(python),
        tuple(arguments or ()),
        timeout=_seconds("--timeout", timeout),
        limit=limit,
        label_keys=tuple(label_key or ()),
    )
    outcome = command.rehearse(options, _seconds("--time-limit", time_limit), policy.gate(), complain)
    raise typer.Exit(reporting.publish(outcome))


def _seconds(flag: str, seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise UsageError(f"{flag} takes a number of seconds above 0 and up to {_LONGEST_TIMEOUT}")
    return seconds


def diagnose(
    log: Annotated[
        str, Argument(metavar="[LOG]", help="A training log. [default: standard input]", show_default=False)
    ] = "-",
    *,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Find the first cause in the log of a failed training."""
    # A dataset's policy has no bearing on a log, so only a config that is named counts.
    gate = dataclasses.replace(policy, no_config=policy.no_config or policy.config is None).gate()
    raise typer.Exit(reporting.publish(diagnose_log(None if log == "-" else Path(log), gate)))


def diagnose_log(path: Path | None, gate: "Gate") -> "Outcome":
    """Without a path, the log is standard input."""
    from preflight.logs.reader import read_log
    from preflight.model.report import Outcome, Summary
    from preflight.model.text import encodable

    name = encodable(str(path or "standard input"))
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("name a log, or pipe one in")
    try:
        log = read_log(_log_blocks(path))
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    summary = Summary(name=name, description=f"{log.lines:,} line{'s' * (log.lines != 1)}")
    gaps = [] if log.lines else ["the log is empty: nothing checked"]
    if log.lines and not any(event.role in ("cause", "consequence") for event in log.events):
        gaps.append("found no error in this log; if the run failed, give its stderr too")
    return Outcome(gate.report("diagnose", summary, facts={"log": log}, unchecked=gaps))


def _log_blocks(path: Path | None) -> Iterator[bytes]:
    from preflight.logs.reader import read_blocks
    from preflight.processes.progress import Progress

    with open(path or sys.stdin.fileno(), "rb", closefd=bool(path)) as stream, Progress("reading", None) as progress:
        for block in read_blocks(stream):
            progress.advance(len(block))
            yield block
