"""`preflight diagnose` from a log to a report."""

import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from preflight.logs.blocks import read_blocks
from preflight.logs.reader import read_log
from preflight.model.errors import UsageError
from preflight.model.report import Outcome, Summary
from preflight.model.text import encodable
from preflight.policy.gate import Gate
from preflight.processes.progress import Progress


def diagnose(path: Path | None, gate: Gate) -> Outcome:
    """Without a path, the log is standard input."""
    name = encodable(str(path or "standard input"))
    if path is None and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("name a log, or pipe one in")
    try:
        log = read_log(_blocks(path))
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    summary = Summary(name=name, description=f"{log.lines:,} line{'s' * (log.lines != 1)}")
    gaps = [] if log.lines else ["the log is empty: nothing checked"]
    return Outcome(gate.report("diagnose", summary, facts={"log": log}, unchecked=gaps))


def _blocks(path: Path | None) -> Iterator[bytes]:
    with open(path or sys.stdin.fileno(), "rb", closefd=bool(path)) as stream, Progress("reading", None) as progress:
        for block in read_blocks(stream):
            progress.advance(len(block))
            yield block
