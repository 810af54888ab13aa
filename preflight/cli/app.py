"""The commands, put together. Each imports what it needs when it runs, so that --help stays quick."""

from typing import Annotated

import typer

from preflight.cli.check_commands import diagnose, env, loader, rehearse, scan
from preflight.cli.fix_command import fix
from preflight.cli.flags import with_groups
from preflight.cli.help import ByTopic, CommandsByTopic
from preflight.cli.nnunet_commands import nnunet_group
from preflight.cli.starter_commands import checks, demo, explain, init
from preflight.model.version import __version__

_COMMANDS = {
    command.__name__: command for command in (scan, fix, env, loader, rehearse, diagnose, init, checks, explain, demo)
}


_NO_COMMAND = ("-h", "--help", "--version")
"""After these no command runs, so its name and help will do."""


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

    Start with `preflight scan DATASET`, or try `preflight demo`.

    Exit codes: 0 pass, 1 fail, 2 wrong call, 3 a check or preflight itself broke, 130 interrupted.
    """


def build(only: str | None = None) -> typer.Typer:
    """With `only` naming a command, the others are left out, since typer takes time for each flag."""
    app = typer.Typer(
        cls=CommandsByTopic,
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [only] if only in (*_COMMANDS, "nnunet") else [*_COMMANDS, "nnunet"]:
        if only in _NO_COMMAND:
            app.command(name, help=_COMMANDS.get(name, nnunet_group).__doc__)(lambda: None)
        elif name == "nnunet":
            app.add_typer(nnunet_group(), name=name)
        else:
            app.command(name, cls=ByTopic)(with_groups(_COMMANDS[name]))
    return app
