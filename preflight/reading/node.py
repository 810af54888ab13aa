"""What runs on a node of a cluster, in the threads of its Dask worker.

Files are read by a supervised process here too, so a crash costs one finding and not the Dask worker.
"""

import os
import socket
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from preflight.environment.gather import ProbeOptions, probe_environment
from preflight.model.version import __version__
from preflight.processes.supervisor import Supervisor
from preflight.processes.workers import Failure, Tick, Workers

_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_VISIBLE_DEVICES", "HDF5_USE_FILE_LOCKING", "TMPDIR")


@dataclass(frozen=True)
class Job:
    """One scan, as a node knows it."""

    token: str
    root: str
    landmarks: tuple[tuple[str, int], ...]
    """A few files with their sizes: an empty mount point, or another copy, is not the dataset."""
    stall_seconds: float


@dataclass(frozen=True)
class NodeView:
    host: str
    setting: tuple[object, ...]
    """Dask workers on one host that agree in this are one node."""
    version: str
    blind: str | None


@dataclass
class _Resources:
    stack: ExitStack = field(default_factory=ExitStack)
    workers: dict[int, Workers] = field(default_factory=dict)


_resources: dict[str, _Resources] = {}


def look(job: Job) -> NodeView:
    blind = _why_no_data(job)
    setting = (sys.executable, blind, *map(os.environ.get, _VARIABLES))
    return NodeView(socket.gethostname(), setting, __version__, blind)


def read_batch(job: Job, task: str, payloads: bytes) -> list[bytes | Failure] | None:
    """None where this node cannot see the data."""
    if _why_no_data(job):
        return None
    resources = _resources.setdefault(job.token, _Resources())
    thread = threading.get_ident()
    if thread not in resources.workers:
        resources.workers[thread] = resources.stack.enter_context(Workers(1, job.stall_seconds))
    decoded: list[Any] = msgspec.msgpack.decode(payloads)
    events = resources.workers[thread].events(task, decoded, [1] * len(decoded))
    results = {index: outcome for index, outcome in events if not isinstance(outcome, Tick)}
    return [results[index] for index in range(len(decoded))]


def probe(job: Job, options: ProbeOptions, own_python: bool, hdf5_files: list[str]) -> bytes:
    supervisor = _resources.setdefault(job.token, _Resources()).stack.enter_context(Supervisor())
    options = replace(options, python=sys.executable) if own_python else options
    files = [] if _why_no_data(job) else list(map(Path, hdf5_files))
    return msgspec.msgpack.encode(probe_environment(supervisor, options, files))


def release(token: str) -> None:
    if resources := _resources.pop(token, None):
        resources.stack.close()


def _why_no_data(job: Job) -> str | None:
    if not os.path.isdir(job.root):
        return f"there is no folder {job.root}"
    for name, size in job.landmarks:
        try:
            if os.stat(os.path.join(job.root, name)).st_size == size:
                return None
        except OSError:
            continue
    return f"its folder {job.root} does not hold the same files" if job.landmarks else None
