"""Scans of misbehaving files, and what they leave behind."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MOODY = Path(__file__).with_name("moody.py")


def moody_folder(parent, **moods):
    root = parent / "data"
    root.mkdir(exist_ok=True)
    for name, mood in moods.items():
        (root / f"{name}.moody").write_text(mood)
    return root


def errors(report):
    return [(f["check"], *f["files"]) for f in report["findings"] if f["severity"] == "error"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def visits(log):
    """The names of the files that the moody format has opened, and in which processes."""
    return [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []


@contextmanager
def started(*arguments, env=None, **options):
    """The command as a running process. Afterwards, nothing that it started may be alive."""
    mark = uuid.uuid4().hex
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    command = [sys.executable, "-m", "preflight", *map(str, arguments)]
    process = subprocess.Popen(command, env={**os.environ, **(env or {}), "SURVIVAL_MARK": mark}, **options)
    try:
        yield process
        process.wait(120)
        wait_until(lambda: not _marked(mark), 10)
    finally:
        for stray in _marked(mark):
            stray.kill()


def report_of(process):
    out, err = process.communicate(timeout=120)
    assert "Traceback" not in err
    return json.loads(out)


def _marked(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SURVIVAL_MARK") == mark:
                found.append(process)
    return found
