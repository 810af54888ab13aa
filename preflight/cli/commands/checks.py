from typing import TYPE_CHECKING, Annotated

import typer

from preflight.cli.policy_flags import PluginFlag

if TYPE_CHECKING:
    from preflight.plugins.registry import Registry

FORMATS = ("text", "json", "markdown")


def register(app: typer.Typer) -> None:
    app.command("checks")(checks)


def checks(
    prefix: Annotated[
        str, typer.Argument(metavar="PREFIX", help="Only these, such as label.", show_default=False)
    ] = "*",
    *,
    format: Annotated[str, typer.Option(metavar="NAME", help="What to print: text, json or markdown.")] = "text",
    plugin: PluginFlag = None,
) -> None:
    """List the checks, with their severity."""
    import msgspec

    from preflight.cli import catalogue
    from preflight.model.errors import UsageError, did_you_mean
    from preflight.plugins.registry import discover
    from preflight.policy.selection import ids_named
    from preflight.reports.delivery import to_stdout

    if format not in FORMATS:
        raise UsageError(
            f"there is no format {format!r}; there are {', '.join(FORMATS)}.{did_you_mean(format, FORMATS)}"
        )
    registry = discover(plugin or ())
    ids = ids_named(prefix, registry, "checks")
    entries = catalogue.in_order(catalogue.entry_for(registry.checks[id], registry.origins.get(id)) for id in ids)
    if format == "json":
        to_stdout(msgspec.json.format(msgspec.json.encode({"checks": entries})).decode() + "\n")
    else:
        to_stdout(catalogue.listing(entries) if format == "text" else catalogue.reference_page(entries))
    name_failures(registry)
    raise typer.Exit(3 if registry.failures else 0)


def name_failures(registry: "Registry") -> None:
    from preflight.reports.delivery import complain

    for name, why in registry.failures.items():
        complain(f"the plugin {name} did not load: {why}")
