import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PolicyFlags
from preflight.cli.report_flags import ReportFlags


def register(app: typer.Typer) -> None:
    app.command("diagnose")(with_groups(diagnose))


def diagnose(
    log: Annotated[
        str, typer.Argument(metavar="[LOG]", help="A training log. [default: standard input]", show_default=False)
    ] = "-",
    *,
    policy: PolicyFlags,
    reporting: ReportFlags,
) -> None:
    """Find the first cause in the log of a failed training."""
    from preflight.cli import diagnosis

    # A dataset's policy has no bearing on a log, so only a config that is named counts.
    gate = dataclasses.replace(policy, no_config=policy.no_config or policy.config is None).gate()
    raise typer.Exit(reporting.publish(diagnosis.diagnose(None if log == "-" else Path(log), gate)))
