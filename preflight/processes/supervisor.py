"""Run one probe in a fresh process of the training interpreter, under a deadline."""

import errno
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from preflight.model.errors import UsageError
from preflight.processes import children

LAUNCHER = Path(__file__).parents[1] / "probes" / "launch.py"
_OUTPUT_KEPT = 16_384
_POLL_SECONDS = 0.05

Record = dict[str, Any]
GiveUp = Callable[[int, Path], bool]
"""Takes the probe's pid and the file that holds what it has printed."""


class Cancelled(Exception):
    """The supervisor was closed, so the probe has no result."""


@dataclass(frozen=True)
class ProbeRun:
    records: list[Record]
    """All that the probe emitted, also before a crash or a hang."""
    status: int | None
    """None past the deadline; below 0 for a signal."""
    output: str
    """The end of what it printed, on both streams."""
    seconds: float

    @property
    def facts(self) -> Record:
        """The records laid over one another."""
        return {name: value for record in self.records for name, value in record.items()}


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
        deadline: float,
        env: Mapping[str, str | None] | None = None,
        on_record: Callable[[Record], None] | None = None,
        give_up: GiveUp | None = None,
    ) -> ProbeRun:
        """Call `run(request)` of the module `probe` in the probes package.

        `env` changes the user's environment, and None removes a variable. With `on_record`, records are handed over
        as they arrive instead of being kept, and the deadline counts from the latest one. `give_up` is asked
        at every poll, and ends the probe as the deadline would.
        """
        merged = {name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        with self._changed:
            self._active += 1
        try:
            with tempfile.TemporaryDirectory(prefix="preflight-", ignore_cleanup_errors=True) as scratch:
                Path(scratch, "request.json").write_text(json.dumps(request), encoding="ascii")
                Path(scratch, "records.jsonl").touch()
                child = self._start([python, str(LAUNCHER), probe, scratch], merged, Path(scratch, "output"))
                return self._watch(child, Path(scratch), deadline, on_record, give_up)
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
        self,
        child: "subprocess.Popen[bytes]",
        scratch: Path,
        deadline: float,
        on_record: Callable[[Record], None] | None,
        give_up: GiveUp | None,
    ) -> ProbeRun:
        records: list[Record] = []
        started = heard = time.monotonic()
        status, pending = None, b""
        try:
            with (scratch / "records.jsonl").open("rb") as stream:
                while status is None and time.monotonic() - heard < deadline:
                    time.sleep(_POLL_SECONDS)
                    status = child.poll()
                    *lines, pending = (pending + stream.read()).split(b"\n")
                    for line in lines:
                        (on_record or records.append)(json.loads(line))
                    if lines and on_record:
                        heard = time.monotonic()
                    if status is None and give_up and give_up(child.pid, scratch / "output"):
                        break
        finally:
            with self._changed:
                children.end(child, strays=True)
                self._children.discard(child)
        if self._closed:
            raise Cancelled
        return ProbeRun(records, status, tail(scratch / "output"), time.monotonic() - started)


def tail(path: Path) -> str:
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - _OUTPUT_KEPT))
        return stream.read().decode(errors="replace")
