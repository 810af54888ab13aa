"""Run preflight from a test."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path


def run_cli(*arguments, env=None, timeout=300, **options):
    """The real command, as a process."""
    command = [sys.executable, "-m", "preflight", *map(str, arguments)]
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    run = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=timeout, **options
    )
    assert "Traceback" not in run.stderr, run.stderr
    return run


def json_report(*arguments, **options):
    run = run_cli(*arguments, "--format", "json", **options)
    assert run.stdout, run.stderr
    return json.loads(run.stdout)


def read_file(path):
    """The DataFile of a real file, read in this process."""
    from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
    from preflight.reading.examine import Examination

    return Examination(Path(path), format_of(Path(path).name, by_extension(BUILT_IN_FORMATS))).run()


@functools.cache
def _registry():
    from preflight.plugins.registry import discover

    return discover()


def scan_data(path, against=None, **settings):
    """The Outcome of every data check on real files. They are read in this process, to spare a worker's start."""
    from preflight.model.settings import Settings
    from preflight.policy.gate import Gate
    from preflight.reading.reader import ReadOptions
    from preflight.scanning import pipeline

    gate = Gate(_registry(), Settings(**settings))
    outcome = pipeline.scan(Path(path), gate, ReadOptions(workers=0, cache=False), against=against)
    crashed = [check for check in outcome.report.checks if check.status == "crashed"]
    assert not crashed, crashed
    return outcome


def judge_facts(*subjects, dataset=None, **settings):
    """The Report on facts that no scan gathers here."""
    from preflight.model.report import Summary
    from preflight.model.settings import Settings
    from preflight.policy.gate import Gate

    facts = {f"subject {number}": subject for number, subject in enumerate(subjects)}
    return Gate(_registry(), Settings(**settings)).report("env", Summary(name="facts"), dataset=dataset, facts=facts)


def findings(outcome, check):
    assert check in {result.id for result in outcome.report.checks}, f"{check} did not run"
    return [finding for finding in outcome.report.findings if finding.check == check]


def alarms(outcome):
    """The ids of the checks that gave an error or a warning."""
    return {finding.check for finding in outcome.report.findings if finding.severity != "info"}
