"""The checkpoints that a training loads and writes."""

import os
from collections.abc import Iterator, Sequence

from preflight import Finding, NnunetTraining, Severity, Skip, environment_check, shell, size_text
from preflight_checks.analysis.phrases import listed
from preflight_checks.nnunet.shared import lacking_keys

_TO_RESUME = ("network_weights", "optimizer_state", "init_args", "current_epoch", "logging")
_USUAL_CHECKPOINT, _SMALLEST_CHECKPOINT, _KEPT_AT_ONCE = 250e6, 10e6, 3


@environment_check("checkpoint-sound", subject=NnunetTraining)
def valid(training: NnunetTraining) -> Iterator[Finding]:
    """The checkpoint that --c, --val or -pretrained_weights would load is there and whole.

    A job that is killed while it saves leaves a truncated file, and every later resume fails on it. torch does not
    compare the checksums, so other damage loads as wrong weights. The file is never unpickled.

    Fix: Move the damaged file away, so that nnU-Net takes the valid one beside it.
    """
    run = training.run
    if run is None or run.mode == "fresh":
        raise Skip("no checkpoint will be loaded")
    if not run.loaded:
        message = "there is no checkpoint for --c, so training starts from the beginning"
        fix = "If it should go on, check the fold, -tr, -p and nnUNet_results."
        yield Finding(message, run.folder, fix=fix, severity=Severity.INFO)
    needed = _TO_RESUME[:1] if run.mode == "pretrained" else _TO_RESUME
    unverified = False
    for found in run.loaded:
        if found.size is None:
            unfinished = run.mode == "validate"
            message = "missing; --val needs a training that has finished" if unfinished else "missing"
            fix = "Finish the training with --c." if unfinished else "Correct the path after -pretrained_weights."
            yield Finding(message + _beside(run.sound), found.path, fix=fix)
        elif found.damage:
            fix = _fix_for_damage(run.mode, found.path, run.sound)
            yield Finding(found.damage + _beside(run.sound), found.path, fix=fix)
        elif fault := lacking_keys(found.path, found.keys, needed):
            yield fault
        else:
            unverified |= not found.verified
    if unverified:
        raise Skip("the checkpoint was saved without checksums", unchecked="checkpoint")


@environment_check("checkpoint-overwrite", severity=Severity.WARNING, subject=NnunetTraining)
def overwrite(training: NnunetTraining) -> Iterator[Finding]:
    """A new training does not overwrite an earlier one.

    Without --c, nnU-Net starts from the beginning and replaces the checkpoints in the fold's folder, the best one
    after its first epoch.

    Fix: Add --c to continue that run, or move its folder away.
    """
    run = training.run
    if run is None:
        raise Skip("the configuration is not known", applies=True)
    if run.existing and run.saves and run.mode in ("fresh", "pretrained"):
        yield Finding(f"holds an earlier run ({listed(run.existing)}), which this training would overwrite", run.folder)


@environment_check("checkpoint-plans", severity=Severity.WARNING, subject=NnunetTraining)
def plans(training: NnunetTraining) -> Iterator[Finding]:
    """A run goes on under the plans that it was started with.

    nnU-Net builds the network from today's plans and loads the old weights into it. That crashes, or goes on with
    other input than the weights were trained on.

    Fix: Restore the plans from plans.json in the results, or start anew.
    """
    run = training.run
    if run is None or run.mode not in ("continue", "validate") or not run.existing:
        raise Skip("no run is resumed")
    if run.replanned:
        earlier = os.path.join(os.path.dirname(run.folder), "plans.json")
        message = f"{listed(run.replanned)} changed since this run was started"
        yield Finding(message, training.plans, fix=f"Restore the plans from {earlier}, or start anew without --c.")


@environment_check("checkpoint-disk", severity=Severity.WARNING, subject=NnunetTraining)
def disk(training: NnunetTraining) -> Iterator[Finding]:
    """nnUNet_results has room for the checkpoints.

    A training keeps up to three, of about 250 MB each for the default 3D network. A disk that fills up truncates the
    one that is being written.

    Fix: Free some space, or point nnUNet_results elsewhere.
    """
    run = training.run
    if run is None or run.free_disk is None or not run.saves:
        raise Skip("no checkpoint will be written")
    size = max((found.size or 0 for found in run.loaded if found.verified), default=0) or _USUAL_CHECKPOINT
    needed = max(1, _KEPT_AT_ONCE - len(run.existing)) * size
    if run.free_disk < needed:
        yield Finding(
            f"{size_text(run.free_disk)} are free, and the checkpoints take about {size_text(needed)}",
            run.folder,
            severity=Severity.ERROR if run.free_disk < min(size, _SMALLEST_CHECKPOINT) else None,
        )


def _beside(others: Sequence[str]) -> str:
    return f"; {os.path.basename(others[0])} beside it is valid" if others else ""


def _fix_for_damage(mode: str, path: str, others: Sequence[str]) -> str:
    if mode == "pretrained":
        return f"Use `-pretrained_weights {shell.quote(others[0])}`." if others else "Copy it again from its source."
    away = f"`{shell.move(path, path + '.damaged')}`"
    if not others:
        return f"Restore it from a backup, or run {away} and train from the beginning."
    return f"Run {away}, and go on from {os.path.basename(others[0])} with --c."
