"""Keep the user's code from changing any file outside a scratch folder, while it sees its own changes.

The protections, best first:

- "overlay": the kernel diverts every write, also from native code and child processes.
- "landlock": Python diverts what it can, and the kernel refuses the rest.
- "python": Python diverts what it can, and nothing stops the rest.

As a probe, this package says whether the one in its request works here.
"""

from __future__ import annotations

import multiprocessing.spawn
import os
import runpy
import sys
import tempfile
from typing import Any, Callable

from ..channel import SCRATCH, emit
from ..imports import wrap
from . import diversion, kernel, trackers

_LAUNCHER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "launch.py")


def run(request: dict[str, Any]) -> None:
    enter(request)
    if request["protection"] == "overlay" and request["may_write_here"]:
        os.utime(".")  # fails where the folder, or one above it, belongs to another user or group
    emit(works=True)


def enter(request: dict[str, Any]) -> None:
    """For this process and all that it starts. It must have no second thread yet."""
    folder, protection = request["dumps"], request["protection"]
    writable = [folder, SCRATCH]
    if protection == "overlay":
        writable += kernel.overlay(folder, request["shared_memory"], writable)
    if protection == "landlock" or (protection == "overlay" and kernel.landlock_version()):
        kernel.landlock([*writable, "/dev", "/proc"])
    if protection != "overlay" or not os.access(os.environ.get("TMPDIR") or "/tmp", os.W_OK):
        os.environ["TMPDIR"] = tempfile.tempdir = os.path.join(folder, "t")
        os.mkdir(tempfile.tempdir)
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    _enter_python(request)


def _enter_python(request: dict[str, Any]) -> None:
    """The part that a spawned process does not inherit."""
    sys.dont_write_bytecode = True
    trackers.switch_off(request["dumps"])
    if request["protection"] == "overlay":
        kernel.keep_real_locks(request["dumps"])
    else:
        diversion.install(request["dumps"], [request["dumps"], SCRATCH])

    def preparation(original: Any, name: str) -> dict[str, Any]:
        # A spawned process unpickles this first of all. The launcher makes our package importable there.
        calls = [_Call(runpy.run_path, _LAUNCHER, None, "__mp_main__"), _Call(_enter_python, request)]
        return {"preflight": calls, **original(name)}

    wrap(multiprocessing.spawn, "get_preparation_data", preparation)


class _Call:
    """Unpickling it makes the call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
