"""The gate before nnUNetv2_plan_and_preprocess.

nnU-Net silently reuses a fingerprint, so the gate also tells whether the raw data is still what that was made from.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace as with_fields
from pathlib import Path

import psutil
from msgspec.structs import replace

from preflight import reports
from preflight.environment.gather import probe_limits
from preflight.model.dataset import Dataset
from preflight.model.nnunet.commands import NnunetPlanning
from preflight.model.nnunet.preprocessed import Change
from preflight.model.report import Outcome
from preflight.nnunet import folders
from preflight.nnunet.arguments import Checker, PlanCall
from preflight.nnunet.folders import PREPROCESSED, RAW
from preflight.nnunet.forecast import forecast_preprocessing
from preflight.nnunet.preprocessed.fingerprint import (
    FINGERPRINT,
    RawDigest,
    difference,
    digest_of,
    load_digest,
    modified,
    read_fingerprint,
    save_digest,
    unexplained,
)
from preflight.nnunet.preprocessed.plans import readable_plans
from preflight.nnunet.preprocessed.staleness import SPLITS, splits_differ
from preflight.processes.supervisor import Supervisor
from preflight.reports.delivery import complain
from preflight.scanning.pipeline import measure

_COMMAND = "nnunet plan"
_REPORTS = ("preflight_report.json", "preflight_report.txt")


@dataclass(frozen=True)
class CheckedDataset:
    """One dataset after its scan. All but the outcome is None where it was not found."""

    outcome: Outcome
    destination: Path | None = None
    digest: RawDigest | None = None
    planning: NnunetPlanning | None = None


def check_datasets(datasets: Sequence[str], call: PlanCall, checker: Checker) -> Iterator[CheckedDataset]:
    # An id that does not exist is a wrong call, which should not wait for the scans before it.
    setups = [(name, *folders.inspect_setup(name, RAW, PREPROCESSED, checker.installed)) for name in datasets]
    reserved = 0
    for name, setup, raw in setups:
        if raw is None:
            yield CheckedDataset(checker.without_dataset(_COMMAND, name, setup))
            continue
        destination = Path(setup.variables[PREPROCESSED] or "", raw.name)
        gate = checker.gate(raw)
        measured = measure(raw, gate, checker.reading, settings=replace(gate.settings.dataset, layout="nnunet"))
        if checker.installed and (declaration := measured.dataset.declaration):
            declaration = replace(declaration, readers=checker.installed.readers)
            measured = with_fields(measured, dataset=replace(measured.dataset, declaration=declaration))
        digest = digest_of(measured.dataset)
        planning = replace(_planning(measured.dataset, digest, destination, call), installed=checker.installed)
        if checker.machine:
            planning = _on_this_machine(planning, destination, call, checker.python, reserved)
        reserved += sum(forecast.disk or 0 for forecast in planning.forecasts)
        outcome = measured.judge(_COMMAND, env=checker.machine, setup=setup, planning=planning)
        yield CheckedDataset(outcome, destination, digest, planning)


@contextmanager
def recording(passed: Sequence[CheckedDataset]) -> Iterator[None]:
    """Around nnU-Net's run: save each report before it, and each digest after it."""
    with ExitStack() as stack:
        for checked in passed:
            if checked.destination and checked.digest and checked.planning:
                _save_report(checked.outcome, checked.destination)
                unchanged = checked.planning.reuses_fingerprint and not checked.planning.changes
                stack.enter_context(_keeping_digest(checked.digest, checked.destination, unchanged=unchanged))
        yield


def _planning(dataset: Dataset, digest: RawDigest, destination: Path, call: PlanCall) -> NnunetPlanning:
    forecasts = (forecast_preprocessing(dataset, name, spacing=call.spacing, disk=True) for name in call.processes)
    reuses = not call.clean and os.path.isfile(destination / FINGERPRINT)
    return NnunetPlanning(
        forecasts=tuple(filter(None, forecasts)),
        processes=call.processes,
        stock=call.stock,
        reuses_fingerprint=reuses,
        changes=_changes_since_fingerprint(dataset, digest, destination) if reuses else (),
        runs_planner=call.runs_planner,
        other_splits=str(destination / SPLITS) if splits_differ(Path(dataset.root), destination) else None,
        other_plans=tuple(path.name for path in readable_plans(destination) if path.stem != call.plans),
    )


def _on_this_machine(
    planning: NnunetPlanning, destination: Path, call: PlanCall, python: str, reserved: int
) -> NnunetPlanning:
    with Supervisor() as supervisor:
        memory = probe_limits(supervisor, python).memory
    free = folders.free_space(destination)
    rewritten = sum(folders.space_taken(destination / f"{call.plans}_{name}") for name in call.processes if call.plans)
    return replace(
        planning,
        memory=memory,
        swap=psutil.swap_memory().total,
        disk=None if free is None else max(0, free + rewritten - reserved),
    )


def _save_report(outcome: Outcome, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _REPORTS:
            reports.save(outcome, folder / name, verbose=True)
    except OSError as error:
        complain(f"could not save the report in {folder}: {error.strerror or error}")


def _changes_since_fingerprint(dataset: Dataset, now: RawDigest, folder: Path) -> tuple[Change, ...]:
    before = load_digest(folder)
    return tuple(_against_digest(before, now) if before else _against_fingerprint(dataset, now, folder))


@contextmanager
def _keeping_digest(digest: RawDigest, folder: Path, *, unchanged: bool) -> Iterator[None]:
    """Around a run of nnU-Net. Preprocessing that fails or is interrupted leaves its fingerprint too.

    `unchanged` says that the fingerprint which is there already fits the data.
    """
    before = modified(folder / FINGERPRINT)
    try:
        yield
    finally:
        after = modified(folder / FINGERPRINT)
        # An older digest that still holds knows when the data last changed, and not merely when it was touched.
        if after and (after != before or (unchanged and load_digest(folder) is None)):
            try:
                save_digest(digest, folder)
            except OSError as error:
                complain(f"could not save the digest of the raw data in {folder}: {error.strerror or error}")


def _against_digest(before: RawDigest, now: RawDigest) -> Iterator[Change]:
    if before.reader != now.reader:
        yield Change("certain", "dataset.json", f"the reader has changed from {before.reader} to {now.reader}")
    for path, entry in now.files.items():
        if path not in before.files:
            yield Change("certain", path, "has been added", entry.case)
        elif not entry.values:
            continue  # unreadable, which has its own finding; a fresh copy may well be what it was
        elif detail := difference(before.files[path], entry):
            yield Change("certain", path, detail, entry.case)
        elif before.sidecars.get(path) != now.sidecars.get(path):
            yield Change("certain", path, "the spacing in its sidecar has changed", entry.case)
    for path in sorted(before.files.keys() - now.files.keys()):
        yield Change("certain", path, "has been removed", before.files[path].case)


def _against_fingerprint(dataset: Dataset, now: RawDigest, folder: Path) -> list[Change]:
    """For a fingerprint that was made without preflight, which tells shapes and spacings but not values."""
    path = str(folder / FINGERPRINT)
    try:
        fingerprint = read_fingerprint(folder)
    except ValueError as error:
        return [Change("certain", path, str(error))]
    cases = {case.id: case for case in dataset.cases if not case.test and case.images}
    if len(fingerprint) != len(cases):
        return [Change("certain", path, f"holds {len(fingerprint):,} cases, and the dataset has {len(cases):,}")]
    made = modified(folder / FINGERPRINT)
    return list(unexplained(fingerprint, list(cases), cases, dataset.reader)) or [
        Change("newer", name, "has been modified", entry.case)
        for name, entry in now.files.items()
        if entry.modified > made
    ]
