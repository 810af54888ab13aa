"""The flags that choose checks and decide what fails."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.policy.gate import Gate

PluginFlag = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="Load checks, formats and layouts from a Python file. Repeatable."),
]


@dataclass(frozen=True)
class PolicyFlags:
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The config file. [default: beside the dataset, else here or above]")
    ] = None
    no_config: Annotated[bool, Option("--no-config", help="Use no config file.")] = False
    select: Annotated[
        list[str] | None, Option(metavar="IDS", help="Run only these checks: ids or prefixes, with commas between.")
    ] = None
    ignore: Annotated[list[str] | None, Option(metavar="IDS", help="Do not run these checks.")] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Leave out these files or folders. Repeatable.")
    ] = None
    plugin: PluginFlag = None
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Accept the findings recorded in this file.")] = None
    write_baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Record today's findings, so that only new ones fail.")
    ] = None
    strict: Annotated[bool | None, Option("--strict/--no-strict", help="Fail on warnings too.", show_default=False)] = (
        None
    )

    def gate(self, target: Path | None = None) -> "Gate":
        """`target` is the dataset, beside which a config file may lie."""
        from preflight.model.errors import UsageError
        from preflight.policy.choices import Choices, open_gate
        from preflight.reports.delivery import complain

        if self.config and self.no_config:
            raise UsageError("--config and --no-config contradict each other")
        choices = Choices(
            config=self.config or not self.no_config,
            select=self.select or (),
            ignore=self.ignore or (),
            exclude=self.exclude or (),
            plugins=self.plugin or (),
            baseline=self.baseline,
            write_baseline=self.write_baseline,
            strict=self.strict,
        )
        gate = open_gate(target, choices)
        if gate.config:
            complain(f"using the config {gate.config}")
        return gate
