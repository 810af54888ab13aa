"""The gate before nnUNetv2_plan_and_preprocess."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from msgspec.structs import replace

from preflight import reports
from preflight.environment.gather import probe_limits
from preflight.model.dataset import Dataset
from preflight.model.nnunet.commands import NnunetPlanning
from preflight.model.report import Outcome
from preflight.nnunet import folders, reuse
from preflight.nnunet.arguments import PlanCall
from preflight.nnunet.checker import Checker
from preflight.nnunet.forecast import forecast_preprocessing
from preflight.nnunet.preprocessed.fingerprint import FINGERPRINT
from preflight.nnunet.preprocessed.raw_digest import RawDigest, digest_of
from preflight.nnunet.preprocessed.roots import PREPROCESSED, RAW
from preflight.processes.supervisor import Supervisor
from preflight.reports.delivery import complain
from preflight.scanning.arranging import Survey
from preflight.scanning.pipeline import summarise

_COMMAND = "nnunet plan"
_REPORTS = ("preflight_report.json", "preflight_report.txt")


@dataclass(frozen=True)
class Checked:
    """One dataset after its scan. All but the outcome is None where it was not found."""

    outcome: Outcome
    destination: Path | None = None
    digest: RawDigest | None = None
    planning: NnunetPlanning | None = None


def check_datasets(datasets: Sequence[str], call: PlanCall, checker: Checker) -> Iterator[Checked]:
    # An id that does not exist is a wrong call, which should not wait for the scans before it.
    surveys = [(name, *folders.survey(name, RAW, PREPROCESSED)) for name in datasets]
    spoken_for = 0
    for name, setup, raw in surveys:
        if raw is None:
            yield Checked(checker.without_dataset(_COMMAND, name, setup))
            continue
        destination = Path(setup.variables[PREPROCESSED] or "", raw.name)
        gate = checker.gate(raw)
        with Survey(raw, gate, checker.reading, replace(gate.settings.dataset, layout="nnunet")) as survey:
            dataset = survey.dataset()
        digest = digest_of(dataset)
        planning = _planning(dataset, digest, destination, call)
        if checker.machine:
            planning = _on_this_machine(planning, destination, call, checker.python, spoken_for)
        spoken_for += sum(forecast.disk or 0 for forecast in planning.forecasts)
        report = gate.report(
            _COMMAND,
            summarise(dataset),
            dataset=dataset,
            facts={"setup": setup, "planning": planning},
            judged=survey.voxel_judgements(dataset),
            unchecked=checker.unchecked,
        )
        yield Checked(Outcome(report, dataset), destination, digest, planning)


@contextmanager
def recording(passed: Sequence[Checked]) -> Iterator[None]:
    """Around nnU-Net's run: save each report before it, and each digest after it."""
    with ExitStack() as stack:
        for checked in passed:
            if checked.destination and checked.digest and checked.planning:
                _save_report(checked.outcome, checked.destination)
                unchanged = checked.planning.reuses_fingerprint and not checked.planning.changes
                stack.enter_context(reuse.keeping_digest(checked.digest, checked.destination, unchanged=unchanged))
        yield


def _planning(dataset: Dataset, digest: RawDigest, destination: Path, call: PlanCall) -> NnunetPlanning:
    forecasts = (forecast_preprocessing(dataset, name, spacing=call.spacing, disk=True) for name in call.processes)
    reuses = not call.clean and os.path.isfile(destination / FINGERPRINT)
    return NnunetPlanning(
        forecasts=tuple(filter(None, forecasts)),
        processes=call.processes,
        stock=call.stock,
        reuses_fingerprint=reuses,
        changes=reuse.changes_since_fingerprint(dataset, digest, destination) if reuses else (),
    )


def _on_this_machine(
    planning: NnunetPlanning, destination: Path, call: PlanCall, python: str, spoken_for: int
) -> NnunetPlanning:
    with Supervisor() as supervisor:
        memory = probe_limits(supervisor, python).memory
    free = folders.free_space(destination)
    rewritten = sum(folders.space_taken(destination / f"{call.plans}_{name}") for name in call.processes if call.plans)
    return replace(
        planning,
        memory=memory,
        swap=psutil.swap_memory().total,
        disk=None if free is None else max(0, free + rewritten - spoken_for),
    )


def _save_report(outcome: Outcome, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _REPORTS:
            reports.save(outcome, folder / name, verbose=True)
    except OSError as error:
        complain(f"could not save the report in {folder}: {error.strerror or error}")
