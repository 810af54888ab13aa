import sys
from pathlib import Path
from typing import Annotated

import typer

from preflight.cli.groups import with_groups
from preflight.cli.policy_flags import PolicyFlags
from preflight.cli.probe_flags import ProbeFlags
from preflight.cli.read_flags import ReadFlags
from preflight.cli.report_flags import ReportFlags


def register(app: typer.Typer) -> None:
    app.command("demo")(with_groups(demo))


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="Where to keep the dataset. [default: a temporary folder]")
    ] = None,
    *,
    no_env: Annotated[bool, typer.Option("--no-env", help="Check the data alone.")] = False,
    reporting: ReportFlags,
) -> None:
    """Scan a small generated dataset with planted faults."""
    import tempfile

    from preflight.cli.demo.dataset import PLANTED, write_demo
    from preflight.scanning import pipeline

    with tempfile.TemporaryDirectory(prefix="preflight-demo-") as scratch:
        root = write_demo(folder or Path(scratch))
        print(f"The demo dataset has {PLANTED}.\nScanning {root}\n", file=sys.stderr)
        probing = None if no_env else ProbeFlags().options()
        gate = PolicyFlags(no_config=True).gate()
        reporting.publish(pipeline.scan(root, gate, ReadFlags(no_cache=True).options(), probing))
