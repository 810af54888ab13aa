"""Run one probe in a fresh process of the training interpreter, under a deadline."""

import errno
import json
import math
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from preflight.model.errors import UsageError
from preflight.processes import children
from preflight.processes.clock import running_time
from preflight.processes.remedy import Remedy

LAUNCHER = Path(__file__).parents[1] / "probes" / "launch.py"
_OUTPUT_KEPT = 16_384
_POLL_SECONDS = 0.05

Record = dict[str, Any]


class Watcher(Protocol):
    """Follows a probe while it runs."""

    def on_record(self, record: Record) -> None: ...

    def should_stop(self, pid: int, output: Path) -> bool:
        """Asked at every poll, with the probe's pid and the file that holds what it has printed."""


class Cancelled(Exception):
    """The supervisor was closed, so the probe has no result."""


@dataclass(frozen=True)
class ProbeRun:
    records: list[Record]
    """All that the probe emitted, also before a crash or a hang."""
    status: int | None
    """None where it was stopped; below 0 for a signal."""
    output: str
    """The end of what it printed, on both streams."""
    seconds: float

    @property
    def facts(self) -> Record:
        return merge_records(self.records)

    @property
    def last_line(self) -> str:
        """The last that it printed, without the stack that Python dumps on a fatal signal."""
        return self.output.partition("Fatal Python error")[0].strip().rpartition("\n")[2].strip()


class Supervisor:
    """Owns the probes of one run, from any thread, and ends them all when it is closed."""

    def __init__(self) -> None:
        self._children: set[subprocess.Popen[bytes]] = set()
        self._changed = threading.Condition()
        self._active = 0
        self._closed = False

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for child in self._children:
                children.end(child, strays=True)
            self._changed.wait_for(lambda: not self._active, timeout=1)  # for their scratch folders to go

    def run(
        self,
        probe: str,
        request: Mapping[str, Any],
        *,
        python: str,
        deadline: float = math.inf,
        env: Mapping[str, str] | None = None,
        remedies: Sequence[Remedy] = (),
        watcher: Watcher | None = None,
    ) -> ProbeRun:
        """Call `run(request)` of the module `probe` in the probes package.

        `env` is added to the user's environment. A later remedy overrides an earlier one. A `watcher` gets the records
        as they arrive, and then they are not kept.
        """
        variables: dict[str, str | None] = {**os.environ, **(env or {})}
        for remedy in remedies:
            request = {**request, **remedy.request}
            variables.update(remedy.env)
        merged = {name: value for name, value in variables.items() if value is not None}
        with self._changed:
            self._active += 1
        try:
            with tempfile.TemporaryDirectory(prefix="preflight-", ignore_cleanup_errors=True) as scratch:
                Path(scratch, "request.json").write_text(json.dumps(request), encoding="ascii")
                Path(scratch, "records.jsonl").touch()
                child = self._start([python, str(LAUNCHER), probe, scratch], merged, Path(scratch, "output"))
                return self._watch(child, Path(scratch), deadline, watcher)
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def _start(self, command: list[str], env: dict[str, str], log: Path) -> "subprocess.Popen[bytes]":
        with self._changed, log.open("wb") as output:
            if self._closed:
                raise Cancelled
            try:
                child = children.start(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.ENOMEM, errno.EMFILE):  # the machine's fault, not the call's
                    raise
                raise UsageError(f"cannot run the interpreter {command[0]}: {error.strerror}") from None
            self._children.add(child)
            return child

    def _watch(
        self, child: "subprocess.Popen[bytes]", scratch: Path, deadline: float, watcher: Watcher | None
    ) -> ProbeRun:
        records: list[Record] = []
        started = running_time()
        status, pending = None, b""
        try:
            with (scratch / "records.jsonl").open("rb") as stream:
                while status is None and running_time() - started < deadline:
                    time.sleep(_POLL_SECONDS)
                    status = child.poll()
                    *lines, pending = (pending + stream.read()).split(b"\n")
                    for line in lines:
                        (watcher.on_record if watcher else records.append)(json.loads(line))
                    if status is None and watcher and watcher.should_stop(child.pid, scratch / "output"):
                        break
        finally:
            with self._changed:
                children.end(child, strays=True)
                self._children.discard(child)
        if self._closed:
            raise Cancelled
        return ProbeRun(records, status, tail(scratch / "output"), running_time() - started)


def merge_records(records: Iterable[Record]) -> Record:
    """A later record overrides an earlier one."""
    return {name: value for record in records for name, value in record.items()}


def tail(path: Path) -> str:
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _OUTPUT_KEPT))
        return stream.read().decode(errors="replace")
