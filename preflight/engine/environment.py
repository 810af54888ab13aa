"""Run the probes and gather their facts."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from preflight.engine.supervisor import Supervisor
from preflight.model.environment import Environment


@dataclass(frozen=True)
class ProbeOptions:
    python: str = sys.executable
    require_gpu: bool = False


def probe_environment(
    supervisor: Supervisor, options: ProbeOptions, root: Path | None = None, hdf5_files: Sequence[Path] = ()
) -> Environment:
    """`root` names the file system to test, and `hdf5_files` are all those of the dataset, as absolute paths."""
    return Environment(python=options.python)
