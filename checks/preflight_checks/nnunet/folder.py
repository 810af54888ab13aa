"""A preprocessed folder as a whole: its name, its documents and its ground truth."""

import re
from collections.abc import Iterator

from preflight import Dataset, Finding, Severity, Skip, dataset_check
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.nnunet.shared import documented, one_or_each, plan_again, preprocess_again


@dataset_check("preprocessed-plans")
def plans(dataset: Dataset) -> Iterator[Finding]:
    """The plans and the fingerprint are there and can be used.

    Training reads both before its first step. Plans are often edited by hand.

    Fix: Correct the file, or plan and preprocess again.
    """
    facts = documented(dataset)
    again = f"Restore the file, or run {plan_again(facts.name)}."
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
        raise Skip("no plans could be read")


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
