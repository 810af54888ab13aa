from pathlib import Path
from typing import Annotated

import typer

from preflight.cli.dataset_flags import DatasetFlags
from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PluginFlag, PolicyFlags
from preflight.cli.read_flags import ReadFlags


def register(app: typer.Typer) -> None:
    app.command("init")(with_groups(init))


def init(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A folder, a file or a manifest.", readable=False)],
    *,
    force: Annotated[bool, typer.Option("--force", help="Write it even if this folder has a config.")] = False,
    reading: ReadFlags,
    arranging: DatasetFlags,
    plugin: PluginFlag = None,
) -> None:
    """Scan a dataset, and write a preflight.toml for it in this folder."""
    from preflight.cli.commands.checks import name_failures
    from preflight.cli.starter_config import starter_config
    from preflight.model.errors import UsageError
    from preflight.nnunet.paths import resolve_dataset
    from preflight.policy.config import CONFIG_NAME, config_in, find_config
    from preflight.reports.delivery import complain, to_stdout
    from preflight.scanning import pipeline

    dataset = resolve_dataset(dataset)
    destination = Path.cwd() / CONFIG_NAME
    if (existing := config_in(destination.parent)) and not force:
        raise UsageError(f"this folder already has a config, {existing.name}; --force writes {CONFIG_NAME} anyway")
    gate = PolicyFlags(no_config=True, plugin=plugin).gate()
    given = arranging.over(gate.settings.dataset)
    outcome = pipeline.scan(dataset, gate, reading.options(), None, given)
    name_failures(gate.registry)
    if not outcome.dataset or not any(file.volumes for file in outcome.dataset.files.values()):
        complain(f"no image in {dataset} could be read, so nothing was written; `preflight scan` says why")
        raise typer.Exit(1)
    try:
        destination.write_text(starter_config(outcome.report, outcome.dataset, given), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {error.strerror}") from None
    to_stdout(f"Wrote {CONFIG_NAME}.\n")
    if (first := find_config(dataset)) and not first.samefile(destination):
        complain(f"scans of this dataset will use {first} instead, unless you pass --config {CONFIG_NAME}")
    raise typer.Exit(3 if gate.registry.failures else 0)
