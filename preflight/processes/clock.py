"""A clock for deadlines, which stands still while the job is suspended."""

import threading
import time

LONGEST_STEP = 0.5
"""Whoever waits for a deadline asks more often than this. So a longer gap is time in which this process did not run."""


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        with self._lock:
            before, self._asked = self._asked, time.monotonic()
            self._seconds += min(self._asked - before, LONGEST_STEP)
            return self._seconds


running_time = _Clock().read
"""Like time.monotonic(), without the time after Ctrl-Z, `scontrol suspend` or `docker pause`."""
