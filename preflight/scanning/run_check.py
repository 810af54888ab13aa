"""Try one check on real files, for its author's tests."""

import dataclasses
import functools
import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from preflight.environment.gather import ProbeOptions
from preflight.model.check import Check
from preflight.model.errors import UsageError
from preflight.model.finding import Finding, Skip
from preflight.model.report import ReportedFinding
from preflight.model.settings import Settings
from preflight.plugins.registry import Registry, discover
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning import pipeline

_trials = itertools.count()


def run_check(check: Check, path: str | os.PathLike[str], /, **options: Any) -> list[ReportedFinding]:
    """For a plugin's tests: the findings of one check on real files, with no config and no cache.

    It runs in this process, so a debugger works. What the check raises is raised here, and so is Skip where it judged
    nothing: an empty list always means that it looked and found no fault.
    """
    if not isinstance(check, Check):
        raise UsageError(f"{check!r} is not a check; is a decorator such as @case_check missing?")
    raised: list[Exception] = []
    probing = ProbeOptions() if check.scope == "environment" else None
    with _registry_of(_watched(check, raised)) as registry:
        gate = Gate(registry, Settings(options={check.id: options}))
        report = pipeline.scan(Path(path), gate, ReadOptions(workers=0, cache=False), probing).report
    if raised:
        raise raised[0]
    result = next((result for result in report.checks if result.id == check.id), None)
    if result is None:
        raise Skip("a scan gathers no facts for this check")
    if result.status == "skipped":
        raise Skip(str(result.reason))
    if result.status == "crashed":  # it raised nothing itself, so it is a finding that could not be reported
        raise TypeError(result.reason)
    return list(report.findings)


def _watched(check: Check, raised: list[Exception]) -> Check:
    """The engine turns an exception into a line of the report, and a test wants it whole."""

    @functools.wraps(check.function)
    def function(*subjects: object, **options: object) -> Iterator[Finding]:
        try:
            yield from check.function(*subjects, **options) or ()
        except Exception as error:
            if not isinstance(error, Skip):
                raised.append(error)
            raise

    return dataclasses.replace(check, function=function)


@contextmanager
def _registry_of(check: Check) -> Iterator[Registry]:
    """The installed formats and layouts, and this check alone. Reading finds voxel checks by a module's name."""
    registry = discover()
    holder = ModuleType(f"_preflight_trial_{next(_trials)}")
    vars(holder)["parts"] = [check, *registry.formats.values()]
    registry.checks = {check.id: check}
    registry.worker_sources = [f"{holder.__name__}:parts"]
    sys.modules[holder.__name__] = holder
    try:
        yield registry
    finally:
        del sys.modules[holder.__name__]
