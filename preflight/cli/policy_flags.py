"""The flags that choose checks and decide what fails."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.engine.gate import Gate


@dataclass(frozen=True)
class PolicyFlags:
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False

    def gate(self, target: Path | None = None) -> "Gate":
        """`target` is the dataset, beside which a config file may lie."""
        from preflight.engine.gate import Gate
        from preflight.engine.registry import discover
        from preflight.model.settings import Settings

        return Gate(discover(), Settings(strict=self.strict))
