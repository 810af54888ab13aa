"""Time whole processes in turn, and weigh them."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

MOST_RUNS = int(os.environ.get("RUNS") or 0)


@dataclass
class Side:
    command: list
    env: dict | None = None
    before: Callable | None = None
    """Called before each run, and not timed."""

    def start(self, output):
        environment = {**os.environ, **(self.env or {})}
        return subprocess.Popen(list(map(str, self.command)), env=environment, stdout=output, stderr=subprocess.STDOUT)

    def run(self, while_running=None):
        if self.before:
            self.before()
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            process = self.start(output)
            while while_running and process.poll() is None:
                while_running(process)
                time.sleep(0.02)
            status = process.wait()
            seconds = time.perf_counter() - started
            output.seek(0)
            if status:
                sys.exit(f"{self.command} ended with {status}:\n{output.read().decode()[-3000:]}")
        return seconds

    def peaks(self):
        """In MB, from a run of its own: the peak of the largest process, and the sum of all their peaks."""
        peaks = {}

        def sample(process):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                for member in (parent, *parent.children(recursive=True)):
                    peaks[member.pid] = max(peaks.get(member.pid, 0), _peak(member))

        self.run(sample)
        return max(peaks.values()) / 1e6, sum(peaks.values()) / 1e6


def medians(*sides, runs=5):
    """The sides take turns, after a first round that warms the page cache. MOST_RUNS leaves that round out."""
    warming, runs = (0, min(runs, MOST_RUNS)) if MOST_RUNS else (1, runs)
    rounds = [[side.run() for side in sides] for _ in range(warming + runs)][warming:]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _peak(process):
    with suppress(OSError, StopIteration), open(f"/proc/{process.pid}/status") as status:
        return 1024 * int(next(line for line in status if line.startswith("VmHWM")).split()[1])
    return process.memory_info().rss
