"""The commands, put together."""

from importlib import import_module
from typing import Annotated

import typer

from preflight.model.version import __version__

COMMANDS = ("scan", "env", "loader", "diagnose", "nnunet", "init", "checks", "explain", "demo")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"preflight {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Will this dataset, on this machine, train?

    Exit codes: 0 pass, 1 fail, 2 wrong call, 3 a check or preflight itself broke, 130 interrupted.
    """


def build(only: str | None = None) -> typer.Typer:
    """With `only` naming a command, the others are not even imported."""
    app = typer.Typer(
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [only] if only in COMMANDS else COMMANDS:
        import_module(f"preflight.cli.commands.{name}").register(app)
    return app
