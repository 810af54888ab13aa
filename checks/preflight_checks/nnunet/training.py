"""The configuration and the fold that are about to be trained, and the trainer's first steps."""

import math
from collections.abc import Iterator

from preflight import Dataset, Finding, NnunetTraining, Severity, Skip, environment_check, size_text
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.nnunet.shared import dataset_id, plan_again, preprocess_command, preprocessed

_FIXES = {
    "LRScheduler.__init__() takes": "This nnU-Net does not work with torch 2.7 or later. Install an older torch, or "
    "nnunetv2 2.6.2 or later, or delete the last argument of super().__init__ in nnU-Net's polylr.py.",
    "Weights only load failed": "From 2.6, torch refuses the checkpoints of older nnU-Net releases. If you trust the "
    "file, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1.",
    "OutOfMemory": "Free the GPU, or plan again for its memory with -gpu_memory_target.",
    "Could not find requested nnunet trainer": "Correct -tr, or name the trainer's folder in nnUNet_extTrainer.",
}
_WEIGHTS = {
    True: "Use weights of a network with the same plans and channels; see nnUNetv2_move_plans_between_datasets.",
    False: "Resume with the trainer, the plans and the releases of nnU-Net and torch that saved this checkpoint.",
}
_DEFAULT_FOLDS = 5


@environment_check("nnunet-rehearsal", subject=NnunetTraining)
def rehearsal(training: NnunetTraining) -> Iterator[Finding]:
    """The trainer that -tr names starts, and takes a training and a validation step on real batches.

    It runs in a process of its own, with the weights, workers, autocast and torch.compile of the training, and leaves
    nothing behind. After a failure it runs once more without workers or without compiling, where that may help.

    Fix: Use the setting under which it passed, if one is named; else fix what the error says.
    """
    run = training.rehearsal
    if run is None:
        asked = training.no_rehearsal == "--no-rehearsal"
        raise Skip(training.no_rehearsal or "other checks failed", unchecked="training step" if asked else None)
    if run.outcome == "late":
        raise Skip(f"the rehearsal was still {run.step} after {run.seconds:.0f} s", unchecked="training step")
    if run.outcome == "unfit":
        raise Skip(f"preflight's rehearsal does not work with this nnU-Net: {run.error}", unchecked="training step")
    if run.error:
        fix = "Fix that error; nnUNetv2_train would stop with it too, and print its traceback."
        if training.run and any(run.step == f"loading {found.path}" for found in training.run.loaded):
            fix = _WEIGHTS[training.run.mode == "pretrained"]
        fix = next((known for sign, known in _FIXES.items() if sign in run.error), fix)
        if run.signal == "SIGKILL":
            fix = "Ask for more memory, or lower nnUNet_n_proc_DA."
        tried = f"Set {run.remedy} for the training; the rehearsal passed that way."
        yield Finding(f"failed while {run.step}: {run.error}", fix=tried if run.remedy else fix)
    elif run.loss is not None and not math.isfinite(float(run.loss)):
        fix = "Check the trainer's loss, and the intensities of the preprocessed data."
        yield Finding(f"the loss of the first training step is {run.loss}", fix=fix)
    if run.gpus is not None and 0 < run.gpus < training.gpus:
        message = f"-num_gpus is {training.gpus}, and torch sees {run.gpus}"
        yield Finding(message, fix="Ask for more GPUs, check CUDA_VISIBLE_DEVICES, or lower -num_gpus.")


@environment_check("nnunet-gpu-memory", severity=Severity.WARNING, subject=NnunetTraining)
def gpu_memory(training: NnunetTraining, *, max_share: float = 0.95) -> Iterator[Finding]:
    """A training step leaves some of the GPU's free memory unused.

    The peak is what torch reserves in the rehearsal's second step, once cuDNN has chosen its algorithms. It is always
    stated, and a warning above `max_share` of the memory that was free.

    Fix: Have the GPU to yourself, or plan again with a lower -gpu_memory_target.
    """
    run = training.rehearsal
    if run is None or run.peak_memory is None or run.free_memory is None:
        raise Skip("no training step ran on a GPU")
    tight = run.peak_memory > max_share * run.free_memory
    yield Finding(
        f"a training step peaks at {size_text(run.peak_memory)} of the {size_text(run.free_memory)} free on the GPU",
        fix=None if tight else "None is needed.",
        severity=None if tight else Severity.INFO,
    )


@environment_check("nnunet-configuration", subject=NnunetTraining)
def configuration(training: NnunetTraining, dataset: Dataset) -> Iterator[Finding]:
    """The plans have the configuration, and its batch can be shared among the GPUs.

    Small images get no 3d_lowres and no cascade, and planners other than the default give their plans another name.

    Fix: Name a configuration that the plans have, or other plans with -p.
    """
    facts, name, chosen = preprocessed(dataset), training.configuration_name, training.configuration
    others = [path.removesuffix(".json") for path in facts.planned_names]
    fault = facts.faulty_documents.get(training.plans) or facts.faulty_configurations.get(f"{training.plans}:{name}")
    if fault or not others:
        message = f"{name} of {training.plans} cannot be trained: {fault or 'the file is missing'}"
        fix = f"Correct or restore that file, or run {plan_again(facts)}."
        yield Finding(message, fix=fix, explained_by="preprocessed-plans")
    elif training.plans not in facts.planned_names:
        yield Finding(f"missing; the folder has {listed(others)}", training.plans, fix=f"Add `-p {others[0]}`.")
    elif chosen is None:
        known = listed([found.name for found in facts.configurations])
        yield Finding(f"has no configuration {name}; it has {known}", training.plans, fix="Name one of those.")
    elif not facts.stores:
        yield Finding(
            f"missing: {name} has not been preprocessed",
            chosen.folder,
            fix=f"Run {preprocess_command(training.dataset, name, chosen.plans_name)}.",
            explained_by="preprocessed-missing" if facts.only_planned else None,
        )
    if chosen and chosen.batch_size < training.gpus:
        message = f"the batch size is {chosen.batch_size}, which {training.gpus} GPUs cannot share"
        yield Finding(message, training.plans, fix=f"Use `-num_gpus {chosen.batch_size}`, or raise batch_size.")


@environment_check("nnunet-fold", subject=NnunetTraining)
def fold(training: NnunetTraining, dataset: Dataset) -> Iterator[Finding]:
    """The splits have the fold that is to be trained.

    For a fold beyond the list, nnU-Net draws a random 80:20 split that ignores yours. It cannot make its own five
    folds from fewer than five cases.

    Fix: Name a fold that splits_final.json has, or "all".
    """
    facts, number = dataset.preprocessed, training.fold
    if facts is None or not facts.stores or facts.folds == 0:
        raise Skip("the cases or the splits could not be read", applies=True)
    if number is None:
        return
    cases, folds = len(facts.stores[0].cases), facts.folds or _DEFAULT_FOLDS
    if facts.folds is None and cases < _DEFAULT_FOLDS:
        message = f"nnU-Net cannot make five folds of {counted(cases, 'case')}"
        yield Finding(message, fix='Train the fold "all", or write a splits_final.json.')
    elif number >= folds:
        yield Finding(
            f"fold {number} is beyond the {counted(folds, 'fold')} (0 to {folds - 1}), so nnU-Net would draw a "
            "random 80:20 split",
            *(["splits_final.json"] if facts.folds else []),
            fix=f"Name a fold from 0 to {folds - 1}, or add this one to splits_final.json.",
            severity=Severity.WARNING,
        )


@environment_check("nnunet-cascade", subject=NnunetTraining)
def cascade(training: NnunetTraining, dataset: Dataset) -> Iterator[Finding]:
    """A cascade's previous stage has predicted every case, and its next stage is preprocessed.

    Each fold of the previous stage predicts only its own validation cases, so all folds must have finished. The first
    stage opens the data of the next in its final validation, and from release 2.6 crashes there without it.

    Fix: Train every fold of the previous stage with the same trainer and plans; preprocess the next stage.
    """
    chosen, previous = training.configuration, training.previous_stage
    if chosen is None or not (previous or chosen.next_stages):
        raise Skip("not part of a cascade")
    number = dataset_id(training.dataset)
    installed = preprocessed(dataset).installed
    for name in training.unprepared_stages if installed is None or installed.reads_b2nd else ():
        yield Finding(
            f"the next stage, {name}, has not been preprocessed; training would crash in its final validation",
            training.plans,
            fix=f"Run {preprocess_command(training.dataset, name, chosen.plans_name)}, or remove "
            f'"next_stage" from {chosen.name}.',
        )
    if previous is None:
        return
    command = f"nnUNetv2_train {number} {chosen.previous_stage} FOLD -tr {training.trainer} -p {chosen.plans_name}"
    if previous.missing:
        yield Finding(
            f"{chosen.previous_stage} has not predicted {len(previous.missing):,} of "
            f"{counted(previous.cases, 'case')}: {listed(previous.missing, 5)}",
            previous.folder,
            fix=f"Run `{command}` for every fold, or with --val for one that has finished.",
        )
    for path, fault in previous.faulty.items():
        yield Finding(fault, path, fix=f"Run `{command} --val` for the fold that validates this case.")
