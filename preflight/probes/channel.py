"""How facts leave a probe: as lines of a file, since libraries and the user's code print to both streams."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import contextmanager
from typing import IO, Iterator

# The launcher sets it, so that children find it however they are started.
SCRATCH = os.environ["PREFLIGHT_PROBE_SCRATCH"]
_LOCKED_BYTE = 2**40
"""Far beyond the records, since Windows lets no other process read a byte that is locked."""


def emit(**facts: object) -> None:
    """Report facts at once, from the probe or any of its children, so that they outlive a crash."""
    line = json.dumps(facts, default=str).encode("ascii") + b"\n"
    with open(os.path.join(SCRATCH, "records.jsonl"), "ab", buffering=0) as stream, _alone(stream):
        stream.write(line)


@contextmanager
def _alone(stream: IO[bytes]) -> Iterator[None]:
    """Windows appends by seeking and then writing, so two processes can write over each other."""
    if sys.platform == "win32":
        import msvcrt

        def set_lock(mode: int) -> None:
            stream.seek(_LOCKED_BYTE)
            msvcrt.locking(stream.fileno(), mode, 1)

        while True:
            try:
                set_lock(msvcrt.LK_NBLCK)  # the mode that waits does so a whole second at a time
                break
            except PermissionError:
                time.sleep(0.001)
        try:
            stream.seek(0, os.SEEK_END)
            yield
        finally:
            set_lock(msvcrt.LK_UNLCK)
    else:
        yield
