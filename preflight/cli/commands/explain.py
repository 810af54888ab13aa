from typing import Annotated

import typer

from preflight.cli.commands.checks import name_failures
from preflight.cli.policy_flags import PluginFlag


def register(app: typer.Typer) -> None:
    app.command("explain")(explain)


def explain(
    id: Annotated[str, typer.Argument(metavar="ID", help="A check, such as file-truncated.")],
    *,
    plugin: PluginFlag = None,
) -> None:
    """Say what a check looks for, why it matters and how to fix it."""
    from preflight.cli import catalogue
    from preflight.plugins.registry import discover
    from preflight.reports.delivery import to_stdout

    registry = discover(plugin or ())
    name_failures(registry)
    check = registry.check(id.strip().lower())
    to_stdout(catalogue.explanation(catalogue.entry_for(check, registry.origins.get(check.id))))
