"""The gate before nnUNetv2_train."""

import os
from contextlib import suppress
from dataclasses import replace as with_fields
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from preflight.model.environment import Environment
from preflight.model.file import DataFile
from preflight.model.nnunet.commands import Loading, NnunetTraining, PreviousStage
from preflight.model.nnunet.preprocessed import Preprocessed, Store
from preflight.model.report import Outcome
from preflight.nnunet import folders, preprocessed
from preflight.nnunet.arguments import Checker, TrainCall
from preflight.nnunet.checkpoints import inspect_run
from preflight.nnunet.folders import PREPROCESSED, RESULTS
from preflight.nnunet.narrow import narrowed
from preflight.nnunet.preprocessed.fingerprint import FINGERPRINT
from preflight.nnunet.preprocessed.plans import configuration, read_plans
from preflight.nnunet.preprocessed.staleness import GROUND_TRUTH, SPLITS
from preflight.nnunet.rehearsal import rehearse
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning.pipeline import measure

_COMMAND = "nnunet train"


def check_training(call: TrainCall, checker: Checker, deadline: float | None) -> Outcome:
    """Without a `deadline` there is no rehearsal."""
    setup, folder = folders.inspect_setup(call.dataset, PREPROCESSED, RESULTS, checker.installed)
    if folder is None:
        return checker.without_dataset(_COMMAND, call.dataset, setup)
    gate = _narrowed(checker.gate(folder), folder, call)
    settings = replace(gate.settings.dataset, layout=preprocessed.ID)
    measured = measure(folder, gate, checker.reading, checker.probing(call.device), settings, trains_here=True)
    if facts := measured.dataset.preprocessed:
        facts = replace(facts, installed=checker.installed)
        measured = with_fields(measured, dataset=replace(measured.dataset, preprocessed=facts))
    results = Path(setup.variables[RESULTS] or "", folder.name)
    training = _training(call, facts, folder, results, gate, checker)
    if training.run:
        setup = folders.writing_to(setup, Path(training.run.folder))
    if checker.installed and isinstance(environment := measured.machine.get("environment"), Environment):
        limits = environment.limits
        loading = Loading(
            workers=checker.installed.workers, cpus=limits.cpus, memory=limits.memory, shm_free=limits.shm_free
        )
        training = replace(training, loading=loading)
    judge = partial(measured.judge, _COMMAND, env=checker.machine, setup=setup)
    ruled_out = _why_no_rehearsal(call, checker, gate, deadline)
    outcome = judge(training=replace(training, no_rehearsal=ruled_out or ""))
    # The rehearsal unpickles the cases' properties and the checkpoint, so it only runs on data that has passed.
    if deadline and not ruled_out and outcome.report.verdict == "pass":
        checkpoint = next((found.path for found in training.run.loaded), None) if training.run else None
        return judge(training=replace(training, rehearsal=rehearse(call, checkpoint, checker.python, deadline)))
    return outcome


def _narrowed(gate: Gate, folder: Path, call: TrainCall) -> Gate:
    plans = f"{call.plans}.json"
    needed = {"dataset.json", FINGERPRINT, GROUND_TRUTH, plans, *([] if call.fold == "all" else [SPLITS])}
    if not os.path.lexists(folder / plans):
        needed.update(path.name for path in folder.glob("*.json"))  # so that the report can name the plans there are
    with suppress(ValueError):  # the layout reports what is wrong
        needed.add(configuration(read_plans(folder / plans), call.configuration, plans).folder)
    return narrowed(gate, call.device, lambda path: path.partition("/")[0] in needed)


def _training(
    call: TrainCall, facts: Preprocessed | None, folder: Path, results: Path, gate: Gate, checker: Checker
) -> NnunetTraining:
    plans = f"{call.plans}.json"
    known = {found.name: found for found in facts.configurations if found.plans == plans} if facts else {}
    training = NnunetTraining(
        dataset=folder.name,
        configuration_name=call.configuration,
        fold=None if call.fold == "all" else int(call.fold),
        trainer=call.trainer,
        plans=plans,
        device=call.device,
        gpus=call.gpus,
        configuration=known.get(call.configuration),
    )
    chosen = training.configuration
    if facts is None or chosen is None:
        return training

    def output_of(name: str) -> Path:
        return results / f"{call.trainer}__{chosen.plans_name}__{name}"

    fold = output_of(chosen.name) / f"fold_{'all' if training.fold is None else training.fold}"
    previous = None
    if chosen.previous_stage and facts.stores:
        predictions = output_of(chosen.previous_stage) / "predicted_next_stage" / chosen.name
        previous = _previous_stage(predictions, facts.stores[0], gate, checker.reading)
    unprepared = (
        name for name in chosen.next_stages if name not in known or not folders.space_taken(folder / known[name].folder)
    )
    return replace(
        training,
        run=inspect_run(call, fold, folder / plans),
        previous_stage=previous,
        unprepared_stages=tuple(unprepared),
    )


def _previous_stage(folder: Path, store: Store, gate: Gate, reading: ReadOptions) -> PreviousStage:
    """The predictions that the next stage of a cascade takes as further channels."""
    files = measure(folder, Gate(gate.registry), reading).dataset.files if os.path.isdir(folder) else {}
    missing, faulty = [], {}
    for case in store.cases:
        file = next((files[name] for end in ("b2nd", "npy", "npz") if (name := f"{case.id}.{end}") in files), None)
        if file is None:
            missing.append(case.id)
        elif fault := _prediction_fault(file, case.shape):
            faulty[str(folder / file.path)] = fault
    return PreviousStage(folder=str(folder), cases=len(store.cases), missing=tuple(missing), faulty=faulty)


def _prediction_fault(file: DataFile, shape: tuple[int, ...] | None) -> str | None:
    if not file.readable:
        return file.problems[0].detail
    volume = file.volume("seg") or file.volume()
    if volume is None:
        return "holds no segmentation"
    if shape and volume.shape != shape:
        return f"its shape is {'x'.join(map(str, volume.shape))}, and the case's is {'x'.join(map(str, shape))}"
    return None


def _why_no_rehearsal(call: TrainCall, checker: Checker, gate: Gate, deadline: float | None) -> str | None:
    if not checker.machine:
        return "--no-env"
    if call.validate:
        return "--val"
    if deadline is None:
        return "--no-rehearsal"
    return None if any(check.id == "nnunet-rehearsal" for check in gate.selected()) else "deselected"
