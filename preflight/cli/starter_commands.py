"""The commands for getting started: init, checks, explain and demo."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from preflight.cli.fix_command import fix
from preflight.cli.flags import DatasetFlags, NoEnvFlag, PluginFlag, PolicyFlags, ReadFlags, ReportFlags
from preflight.cli.main import BROKE
from preflight.model.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from preflight.plugins.registry import Registry

_LIST_FORMATS = ("text", "json", "markdown")


def init(
    dataset: Annotated[str, Argument(metavar="DATASET", help="A folder, a file or a manifest.")],
    *,
    force: Annotated[bool, Option("--force", help="Write it even if this folder has a config.")] = False,
    reading: ReadFlags,
    arranging: DatasetFlags,
    plugin: PluginFlag = None,
) -> None:
    """Scan a dataset, and write a preflight.toml for it in this folder."""
    from preflight.cli.starter_config import starter_config
    from preflight.nnunet.folders import resolve_dataset
    from preflight.policy.config import CONFIG_NAME, config_in, find_config
    from preflight.reports.delivery import complain, to_stdout
    from preflight.scanning import options, pipeline

    target = resolve_dataset(options.as_path(dataset))
    destination = Path.cwd() / CONFIG_NAME
    if (existing := config_in(destination.parent)) and not force:
        raise UsageError(f"this folder already has a config, {existing.name}; --force writes {CONFIG_NAME} anyway")
    gate = PolicyFlags(no_config=True, plugin=plugin).gate()
    given = options.dataset_settings(arranging.given(), gate.settings.dataset)
    outcome = pipeline.scan(target, gate, reading.options(), None, given)
    _name_failures(gate.registry)
    if not outcome.dataset or not any(file.volumes for file in outcome.dataset.files.values()):
        complain(f"no image in {target} could be read, so nothing was written; `preflight scan` says why")
        raise typer.Exit(1)
    try:
        destination.write_text(starter_config(outcome.report, outcome.dataset, given), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {destination}: {error.strerror}") from None
    to_stdout(f"Wrote {CONFIG_NAME}.\n")
    if (first := find_config(target)) and not first.samefile(destination):
        complain(f"scans of this dataset will use {first} instead, unless you pass --config {CONFIG_NAME}")
    raise typer.Exit(BROKE if gate.registry.failures else 0)


def checks(
    prefix: Annotated[
        str, Argument(metavar="PREFIX", help="Only those whose ids start so, such as label.", show_default=False)
    ] = "*",
    *,
    format: Annotated[str, Option(metavar="NAME", help="What to print: text, json or markdown.")] = "text",
    plugin: PluginFlag = None,
) -> None:
    """List the checks by topic, with their severity."""
    import msgspec

    from preflight.cli import catalogue
    from preflight.policy.selection import ids_named
    from preflight.reports.delivery import to_stdout

    if format not in _LIST_FORMATS:
        raise UsageError(
            f"there is no format {format!r}; there are {', '.join(_LIST_FORMATS)}.{did_you_mean(format, _LIST_FORMATS)}"
        )
    registry = _registry(plugin)
    ids = ids_named(prefix, registry, "checks")
    entries = catalogue.in_order(catalogue.entry_for(registry.checks[id], registry.origins.get(id)) for id in ids)
    if format == "json":
        to_stdout(msgspec.json.format(msgspec.json.encode({"checks": entries})).decode() + "\n")
    else:
        to_stdout(catalogue.listing(entries) if format == "text" else catalogue.reference_page(entries))
    _name_failures(registry)
    raise typer.Exit(BROKE if registry.failures else 0)


def explain(
    id: Annotated[str, Argument(metavar="ID", help="A check, such as file-truncated.")],
    *,
    plugin: PluginFlag = None,
) -> None:
    """Say what a check looks for, why it matters and how to fix it."""
    from preflight.cli import catalogue
    from preflight.reports.delivery import to_stdout

    registry = _registry(plugin)
    _name_failures(registry)
    check = registry.check(id.strip().lower())
    to_stdout(catalogue.explanation(catalogue.entry_for(check, registry.origins.get(check.id))))


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="DIR", help="Where to keep the dataset. [default: a temporary folder]")
    ] = None,
    *,
    no_env: NoEnvFlag = False,
    reporting: ReportFlags,
) -> None:
    """Scan a small generated dataset with planted faults, then repair a copy of it."""
    import tempfile

    from preflight.api import run_scan
    from preflight.cli.demo import ACCEPTED, MAPPED, PLANTED, write_demo
    from preflight.reports.delivery import complain

    with tempfile.TemporaryDirectory(prefix="preflight-demo-") as scratch:
        root = write_demo(folder or Path(scratch))
        kept = "" if folder else "\nIt is deleted at the end. To try the commands below, keep it: preflight demo DIR"
        print(f"The demo dataset has {PLANTED}.{kept}\nScanning {root}\n", file=sys.stderr)
        choices, reading = PolicyFlags(no_config=True).choices(), ReadFlags(no_cache=True).options()
        reporting.publish(run_scan(root, choices, reading, {}, complain, env=not no_env))
        if reporting.format == "text":  # any other format holds one report
            flags = f"--accept {ACCEPTED} --map {MAPPED} --drop"
            print(f"\nNow a repaired copy: preflight fix {root.name} fixed/{root.name} {flags}\n", file=sys.stderr)
            fix(
                str(root),
                str(Path(scratch, "fixed", root.name)),
                accept=[ACCEPTED],
                mapping=[MAPPED],
                drop=True,
                reading=ReadFlags(no_cache=True),
                arranging=DatasetFlags(),
                policy=PolicyFlags(no_config=True),
                reporting=ReportFlags(verbose=reporting.verbose),
            )


def _registry(plugins: list[str] | None) -> "Registry":
    from preflight.plugins.registry import discover
    from preflight.scanning.options import as_path

    return discover([as_path(plugin) for plugin in plugins or ()])


def _name_failures(registry: "Registry") -> None:
    from preflight.reports.delivery import complain

    for name, why in registry.failures.items():
        complain(f"the plugin {name} did not load: {why}")
