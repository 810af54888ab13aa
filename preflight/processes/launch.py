"""Start worker processes, a few of them ahead of need. This module imports little, so that it can run first of all."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from preflight.processes import children
from preflight.processes.cpus import allotted_cpus

_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; from preflight.processes.worker import serve; serve({!r})"
_USUAL_TASKS = "preflight.reading.worker_tasks"
_ENVIRONMENT = {
    "HDF5_USE_FILE_LOCKING": "FALSE",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
    # Otherwise glibc hands each slab's memory back to the kernel, and the next slab faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
}
_MOST_AHEAD = 4
"""The cache may leave them nothing to do."""

_Surroundings = tuple[list[str], dict[str, str]]
"""The import path and the variables."""
_waiting: "list[tuple[subprocess.Popen[bytes], _Surroundings]]" = []


def start_worker() -> "subprocess.Popen[bytes]":
    now = _surroundings()
    with suppress(IndexError):
        while True:
            child, then = _waiting.pop(0)
            if then == now and child.poll() is None:  # a plugin may have changed either
                return child
            children.end(child)
    return _start(now, "")


def start_ahead(wanted: int | None = None) -> None:
    """Let cores that would be idle import what reading needs, while this process does its own imports."""
    cpus = allotted_cpus()
    with suppress(OSError):  # it is reported when a worker is needed
        for _ in range(min(cpus - 1, min(wanted or cpus, _MOST_AHEAD) - len(_waiting))):
            _waiting.append((_start(now := _surroundings(), _USUAL_TASKS), now))


def end_unused() -> None:
    while _waiting:
        children.end(_waiting.pop()[0])


def _start(surroundings: _Surroundings, preload: str) -> "subprocess.Popen[bytes]":
    path, variables = surroundings
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return children.start([sys.executable, "-c", _BOOTSTRAP.format(preload), *path], env=variables, **pipes)


def _surroundings() -> _Surroundings:
    """The path is our own, without the working directory, which may be the dataset."""
    try:
        here = os.getcwd()
    except OSError:
        here = ""
    entries = [entry for entry in sys.path if os.path.isabs(entry) and os.path.normpath(entry) != here]
    return [*entries, str(Path(__file__).parents[2])], {**os.environ, **_ENVIRONMENT}
