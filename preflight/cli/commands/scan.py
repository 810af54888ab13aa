from pathlib import Path
from typing import Annotated

import typer

from preflight.cli.dataset_flags import DatasetFlags
from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PolicyFlags
from preflight.cli.probe_flags import ProbeFlags
from preflight.cli.read_flags import ReadFlags
from preflight.cli.report_flags import ReportFlags


def register(app: typer.Typer) -> None:
    app.command("scan")(with_groups(scan))


def scan(
    dataset: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET",
            help="A folder, a file, a manifest, or the id or name of an nnU-Net dataset.",
            readable=False,
        ),
    ],
    *,
    no_env: Annotated[bool, typer.Option("--no-env", help="Check the data alone.")] = False,
    probing: ProbeFlags,
    reading: ReadFlags,
    arranging: DatasetFlags,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Check a dataset, and the machine that will train on it."""
    from preflight.model.errors import UsageError
    from preflight.nnunet.paths import resolve_dataset
    from preflight.scanning import pipeline

    if no_env and probing.require_gpu:
        raise UsageError("--require-gpu needs the environment checks, which --no-env turns off")
    dataset = resolve_dataset(dataset)
    gate = policy.gate(dataset)
    outcome = pipeline.scan(
        dataset, gate, reading.options(), None if no_env else probing.options(), arranging.over(gate.settings.dataset)
    )
    raise typer.Exit(reporting.publish(outcome))
