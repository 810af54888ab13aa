"""Work of nnU-Net's that no longer fits the raw data."""

from collections.abc import Iterator

from preflight import Dataset, Finding, NnunetPlanning, Severity, Skip, dataset_check, environment_check
from preflight_checks.analysis.phrases import by, counted, listed
from preflight_checks.nnunet.shared import documented, plan_again, preprocess_again


@environment_check("nnunet-stale-fingerprint", subject=NnunetPlanning)
def stale_fingerprint(planning: NnunetPlanning) -> Iterator[Finding]:
    """The fingerprint that nnU-Net will reuse was made from the data as it is now.

    Without --clean nnU-Net keeps an old fingerprint, and plans with the spacings and intensities of data that has
    since been corrected. preflight compares a digest that it keeps beside the fingerprint; where there is none, it
    compares shapes and spacings, and warns of files that are newer.

    Fix: Add --clean, so that nnU-Net makes a new fingerprint.
    """
    if not planning.reuses_fingerprint:
        raise Skip("a new fingerprint will be made")
    fix = None
    if planning.other_plans:
        fix = f"Add --clean. Then make {listed(planning.other_plans)} again, each with its own -pl."
    for change in planning.changes:
        if change.kind == "certain":
            message = f"{change.detail}; without --clean nnU-Net reuses the old fingerprint"
            yield Finding(message, change.path, fix=fix, case=change.case)
    if newer := [change.path for change in planning.changes if change.kind == "newer"]:
        message = f"{counted(len(newer), 'file')} modified after the fingerprint that nnU-Net will reuse was made"
        yield Finding(message, *newer, fix="If their values changed, add --clean.", severity=Severity.WARNING)


@dataset_check("preprocessed-stale")
def stale(dataset: Dataset) -> Iterator[Finding]:
    """The preprocessed data was made from the raw dataset as it is now.

    Training never looks at the raw dataset, so a correction there has no effect until it is preprocessed. A
    difference in content is an error, and a file that is merely newer a warning. The raw dataset is looked for under
    nnUNet_raw, and in a folder of that name beside the preprocessed ones.

    Fix: Plan and preprocess again with --clean, and with each planner that you use.
    """
    facts = documented(dataset)
    if facts.raw is None:
        raise Skip("the raw dataset was not found", unchecked="staleness")
    if not any(store.cases for store in facts.stores):
        raise Skip("no case has been preprocessed")
    again = f"Run {plan_again(facts)}."
    for change in facts.changes:
        message, fix, severity = change.detail, again, None
        if change.kind == "newer":
            continue
        if change.kind == "certain":
            message += "; the preprocessed data is stale"
        elif change.kind == "fingerprint":
            message, severity = f"{message} since the fingerprint was made, so the plans are stale", Severity.WARNING
        elif change.kind == "splits":
            fix = "Copy the one that you mean over the other."
        else:
            fix = f"Delete gt_segmentations, where nnU-Net only replaces older files. {again}"
        yield Finding(message, change.path, fix=fix, severity=severity, case=change.case)
    if newer := [change.path for change in facts.changes if change.kind == "newer"]:
        message = f"{counted(len(newer), 'raw file')} modified after preprocessing, which may be stale"
        yield Finding(message, *newer, fix=f"If their values changed: {again}", severity=Severity.WARNING)


@dataset_check("preprocessed-spacing")
def spacing(dataset: Dataset) -> Iterator[Finding]:
    """Each case has the shape that the plans and the fingerprint give it.

    Planning again, or editing the spacing in the plans, leaves the preprocessed data as it was. The network then
    trains at one resolution and predicts at another.

    Fix: Preprocess that configuration again; with --clean if the raw data has changed.
    """
    facts = documented(dataset)
    judged = [
        (store, store.configuration) for store in facts.stores if store.configuration and store.configuration.stock
    ]
    if not judged or facts.fingerprinted is None:
        raise Skip("no fingerprint, or no configuration with nnU-Net's own resampling")
    changed = {change.case for change in facts.changes if change.kind == "certain"}
    # The fingerprint says nothing about a case that was changed and preprocessed again after it was made.
    unknown = {change.case for change in facts.changes if change.kind == "fingerprint"}
    for store, configuration in judged:
        fix = f"Run {preprocess_again(facts, store.folder)}, or if the raw data has changed {plan_again(facts)}."
        odd = [case for case in store.cases if case.unplanned and case.id not in unknown]
        for is_stale in (False, True):
            if cases := [case for case in odd if (case.id in changed) == is_stale]:
                yield Finding(
                    f"{len(cases):,} of {counted(len(store.cases), 'case')} in {store.folder} do not have the shape "
                    f"that the fingerprint and the planned spacing of {by(configuration.spacing, 4)} give, such as "
                    f"{cases[0].id} with {by(cases[0].shape or ())}",
                    # A second folder's files belong to cases of other ids, which no stale finding would explain.
                    *(case.data for case in cases if not is_stale),
                    fix=fix,
                    explained_by="preprocessed-stale" if is_stale else None,
                )
    if all(case.shape is None or case.id in unknown for store, _ in judged for case in store.cases):
        raise Skip("no case can be compared with the fingerprint")
