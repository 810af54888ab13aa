"""Get logs by causing faults, and diagnose them."""

import os
import subprocess
import sys

from preflight.cli.check_commands import diagnose_log
from tests.support.loaders import gate, script


def log_of(folder, source, **env):
    """Both streams of a script, as a scheduler would keep them."""
    command = [sys.executable, "-u", script(folder, source)]
    merged = {**os.environ, **env}
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=merged, timeout=300).stdout


def diagnosed(folder, log):
    path = folder / "train.log"
    path.write_bytes(log.encode() if isinstance(log, str) else log)
    report = diagnose_log(path, gate()).report
    assert [check for check in report.checks if check.status == "crashed"] == []
    return report


def symptoms(report):
    return [event["symptom"] for event in report.facts["log"]["events"]]
