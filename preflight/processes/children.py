"""Start a child so that it and all it starts can be ended together."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


def start(command: Sequence[str], **arguments: Any) -> "subprocess.Popen[bytes]":
    """In a group of its own, so that Ctrl-C reaches preflight alone and the child prints no traceback."""
    windows_group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    return subprocess.Popen(command, start_new_session=True, creationflags=windows_group, **arguments)


def end(child: "subprocess.Popen[bytes]", *, strays: bool = False) -> None:
    """Kill a child's group; with `strays`, also the descendants that have left the group."""
    if (strays or sys.platform == "win32") and child.poll() is None:
        kill_descendants(child.pid)
    with suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    # A read from a dead mount cannot be killed, and must not hold up the report.
    with suppress(subprocess.TimeoutExpired):
        child.wait(0.5)


def signal_name(status: int | None) -> str | None:
    """The signal behind an exit status, such as "SIGSEGV"."""
    with suppress(ValueError):
        if status and status < 0:
            return signal.Signals(-status).name
    return None


def describe_exit(status: int) -> str:
    return signal_name(status) or f"exit status {status}"


def kill_descendants(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()


def activity(pid: int) -> float | None:
    """The CPU time of a process and its descendants; None while one of them runs or waits for a disk."""
    import psutil

    # Windows calls every process running.
    awake = () if sys.platform == "win32" else (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
    try:
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        if any(process.status() in awake for process in family):
            return None
        return float(sum(sum(process.cpu_times()[:2]) for process in family))
    except psutil.Error:
        return None
