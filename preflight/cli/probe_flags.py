"""The flags that steer the environment probes."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.engine.environment import ProbeOptions

PythonFlag = Annotated[str | None, Option("--python", metavar="PATH", help="The interpreter that will train.")]


def training_python(flag: str | None) -> str:
    """The interpreter that probes run in."""
    return flag or sys.executable


@dataclass(frozen=True)
class ProbeFlags:
    python: PythonFlag = None
    require_gpu: Annotated[bool, Option("--require-gpu", help="Fail where no GPU can be used.")] = False

    def options(self) -> "ProbeOptions":
        from preflight.engine.environment import ProbeOptions

        return ProbeOptions(python=training_python(self.python), require_gpu=self.require_gpu)
