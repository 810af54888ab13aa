"""nnU-Net's three folders, and a preprocessed one as a whole: its name, its documents and its ground truth."""

import re
from collections.abc import Iterator

from preflight import (
    Dataset,
    Finding,
    NnunetPlanning,
    NnunetSetup,
    Severity,
    Skip,
    dataset_check,
    environment_check,
    shell,
)
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.nnunet.shared import (
    documented,
    one_or_each,
    plan_again,
    planning_command,
    preprocess_again,
)


@environment_check("nnunet-variables", subject=NnunetSetup)
def variables(setup: NnunetSetup) -> Iterator[Finding]:
    """nnUNet_raw, nnUNet_preprocessed and nnUNet_results name folders.

    Planning needs the first two, training the last two, and prediction the last. A batch job often lacks what the
    login shell exports. Windows' `set` and Docker's --env-file keep quotes as part of a value. Some forks ignore the
    variables.

    Fix: Set the variable, in the job script too.
    """
    for name, text in setup.quoted.items():
        is_unused = name in setup.variables and name not in (setup.source, setup.destination)
        yield Finding(
            f"{name} is {text}, with the quotes as part of its value",
            fix="Set it without quotes. Windows' `set` and Docker's --env-file do not remove them.",
            severity=Severity.WARNING if is_unused or name == "nnUNet_compile" else None,
        )
    for name, value in setup.variables.items():
        needed = name in (setup.source, setup.destination)
        if name in setup.ignored:
            yield from _own_folder(setup, name)
        elif name in setup.quoted:
            continue
        elif value is None and (needed or name == "nnUNet_results"):
            yield Finding(
                f"{name} is not set" + ("" if needed else ", and training will need it"),
                fix=f"Run `{shell.set_variable(name, f'/path/to/{name}')}`, in the job script too.",
                severity=None if needed else Severity.WARNING,
            )
        elif name == setup.source and name in setup.not_folders:
            yield Finding(f"{name} is {value}, which is not a folder", fix=f"Set {name} to the folder of datasets.")
    if (source := setup.variables[setup.source]) and source == setup.variables.get(setup.destination):
        yield Finding(
            f"{setup.source} and {setup.destination} are both {source}, so nnU-Net writes into what it reads",
            fix="Give each variable a folder of its own.",
            severity=None if setup.source == "nnUNet_raw" else Severity.WARNING,
        )


def _own_folder(setup: NnunetSetup, name: str) -> Iterator[Finding]:
    fact = f"this nnU-Net ignores {name} and uses {setup.variables[name]}"
    fix = "Move the data there, or change the folder in nnunetv2/paths.py."
    if name == setup.source and name in setup.not_folders:
        yield Finding(f"{fact}, which is not a folder", fix=fix)
    elif setup.ignored[name] and name in (setup.source, setup.destination):
        yield Finding(f"{fact}, not {setup.ignored[name]}", fix=fix, severity=Severity.INFO)


@environment_check("nnunet-planner", subject=NnunetPlanning)
def planner(planning: NnunetPlanning) -> Iterator[Finding]:
    """The planner can run, once the fingerprint is made.

    From release 2.3 it takes nnUNet_n_proc_DA as its number of threads, so the 0 that helps a training crashes it. It
    also stops where the raw dataset has other splits than the preprocessed folder.

    Fix: Plan without that variable. Keep the splits that you mean, in both folders.
    """
    installed = planning.installed
    if installed is None or not planning.runs_planner:
        raise Skip("no planner will run")
    if installed.planner_needs_workers and (installed.workers or 0) < 1:
        value = "not a whole number" if installed.workers is None else installed.workers
        yield Finding(
            f"nnUNet_n_proc_DA is {value}, and the planner crashes unless it is 1 or more",
            fix="Unset nnUNet_n_proc_DA for planning, or set it to 1. Set it to 0 only for training.",
        )
    if installed.compares_splits and planning.other_splits:
        yield Finding(
            f"differs from {planning.other_splits}, so the planner stops with an AssertionError",
            "splits_final.json",
            fix="Delete the one that you do not mean. A model that was trained with the other splits has seen some of "
            "the new validation cases.",
        )


@environment_check("nnunet-dataset-id", subject=NnunetSetup)
def dataset_id(setup: NnunetSetup) -> Iterator[Finding]:
    """One name alone has the dataset's id, across nnU-Net's three folders.

    nnU-Net refuses an id that two names share. Renaming a raw dataset leaves its old name in the other two folders.

    Fix: Give one of them another id, or remove what is left of the old one.
    """
    if setup.namesakes:
        yield Finding(f"more than one dataset has this id, so nnU-Net refuses it: {listed(setup.namesakes)}")


@environment_check("nnunet-write-access", subject=NnunetSetup)
def write_access(setup: NnunetSetup) -> Iterator[Finding]:
    """The folder that nnU-Net will write to takes a file.

    It is tried with a real, nameless file, so a read-only mount and a full quota show too.

    Fix: Get write access, or point the variable at another folder.
    """
    if setup.output is None:
        raise Skip("the folder is not known")
    if setup.write_error:
        fix = f"Get write access to it, or point {setup.destination or '-o'} at another folder."
        yield Finding(f"cannot write in {setup.output}: {setup.write_error}", fix=fix)


@dataset_check("preprocessed-plans")
def plans(dataset: Dataset) -> Iterator[Finding]:
    """The plans and the fingerprint are there and can be used.

    Training reads both before its first step. Plans are often edited by hand. Several plans share one folder of data,
    so planning again for one of them normalises the data anew, while the others keep their old statistics.

    Fix: Correct the file, or plan and preprocess again.
    """
    facts = documented(dataset)
    again = f"Restore the file, or run {plan_again(facts)}."
    for path, fault in facts.faulty_documents.items():
        yield Finding(fault, path, fix=again)
    unreadable_plans = any(not path.endswith("fingerprint.json") for path in facts.faulty_documents)
    if not facts.planned_names and not unreadable_plans:
        yield Finding("the folder has no plans file", f"{facts.base}nnUNetPlans.json", fix=again)
    for place, fault in facts.faulty_configurations.items():
        path, _, name = place.partition(".json:")
        yield Finding(
            f"the configuration {name} cannot be used: {fault}",
            f"{path}.json",
            fix="Correct that configuration, or remove it.",
            severity=Severity.WARNING if facts.stores else None,
        )
    for path, planned in facts.plans.items():
        if planned.stale and not planned.transferred and path in facts.planned_names:
            effect = f"; the data is normalised for {planned.shared_with}, so training and prediction would differ"
            yield Finding(
                f"these plans are stale: {planned.stale}{effect if planned.shared_with else ''}",
                path,
                fix=f"Run {planning_command(facts, planned.flags)}.",
                severity=None if planned.shared_with else Severity.WARNING,
            )
    for store in facts.stores if facts.planned_names and not unreadable_plans else ():
        if store.configuration is None and not facts.faulty_configurations:
            yield Finding(
                "no plans file names this folder as a data_identifier, so nothing can train on it",
                store.folder,
                fix="Restore its plans file, or delete the folder.",
                severity=Severity.WARNING,
            )


@dataset_check("preprocessed-name")
def name(dataset: Dataset) -> Iterator[Finding]:
    """The folder has the name that its plans give, and no other dataset has its id.

    The trainer takes the dataset's name from the plans, so a renamed or copied folder trains on the data of the
    original, or finds none. An id that two names share stops every command that is given the id.

    Fix: Make the folder's name and "dataset_name" in the plans agree, and give each dataset an id of its own.
    """
    facts = documented(dataset)
    proper = re.match(r"Dataset[0-9]{3,}_", facts.name)
    for path, planned in facts.planned_names.items():
        if planned != facts.name:
            yield Finding(
                f'"dataset_name" is {planned}, and the folder {facts.name}; training looks for the data in {planned}',
                path,
                fix=f'Set "dataset_name" to {facts.name}.' if proper else f"Rename the folder to {planned}.",
                severity=None if proper else Severity.WARNING,
            )
    if facts.namesakes:
        message = f"{facts.name} shares its id with {listed(facts.namesakes)}, so nnU-Net refuses the id"
        yield Finding(message, fix="Give one of them another id, or remove it.", severity=Severity.WARNING)
    elif not facts.planned_names:
        raise Skip("no plans could be read", applies=True)


@dataset_check("preprocessed-ground-truth")
def ground_truth(dataset: Dataset) -> Iterator[Finding]:
    """gt_segmentations holds the label of every case.

    Preprocessing writes it last, and only the final validation reads it, so without it a training crashes after its
    last epoch.

    Fix: Copy the raw labels into gt_segmentations, or let preprocessing run to its end.
    """
    facts = documented(dataset)
    if not isinstance(dataset.declaration and dataset.declaration.entries.get("file_ending"), str):
        raise Skip("dataset.json gives no file ending")
    missing, late = facts.missing_ground_truth, "training would crash in its final validation, after the last epoch"
    yield from one_or_each(
        missing,
        f"missing; {late}",
        f"gt_segmentations lacks the labels of {counted(len(missing), 'case')}; {late}",
        f"Copy the raw labels into gt_segmentations, or run {preprocess_again(facts)} to its end.",
    )
