"""What goes wrong when the user's training script runs."""

from collections.abc import Iterator
from typing import Any

from preflight import Finding, Rehearsal, Severity, Skip, environment_check
from preflight_checks.loader.findings import stack_lines

_UNCONFIRMED = "shortened passes may have caused this, and whole ones did not get that far (see --time-limit)"
_LOADER_FAULTS = ("loader-exception", "loader-crash", "loader-hang", "loader-setup", "loader-collate", "loader-pickle")
_LEAST_STEPS, _MOST_ACCUMULATED = 2, 256
_UNUSED_LABEL = -100
"""The ignore_index that a loss has when none is given."""


def _require_steps(run: Rehearsal) -> None:
    if not run.steps:
        raise Skip("no training step was reached")


def _where(place: Any) -> str:
    return stack_lines(place.stack) + f"\nyour line: {place.source}" * bool(place.source)


def _samples(place: Any) -> str:
    several = not place.indices.isdecimal()
    return f"sample{'s' * several} {place.indices} of {place.loader}" if place.indices else f"a batch of {place.loader}"


def _crash_finding(crash: Any, opening: str, fix: str | None = None, explained_by: tuple[str, ...] = ()) -> Finding:
    shapes = f"a sample of that batch: {crash.detail}" * bool(crash.cause == "unknown" and crash.detail)
    lines = [
        f"{opening} {crash.error}{_where(crash.place)}",
        shapes,
        crash.meaning,
        _UNCONFIRMED * (not crash.confirmed),
    ]
    severity = None if crash.confirmed else Severity.WARNING
    files = () if explained_by else crash.place.files
    return Finding("\n".join(filter(None, lines)), *files, fix=fix, severity=severity, explained_by=explained_by)


@environment_check("rehearse-crash", subject=Rehearsal)
def crash(run: Rehearsal) -> Iterator[Finding]:
    """The script runs through training, validation and saving without a crash.

    Many crashes first happen at the first validation or checkpoint, hours into a job.

    Fix: Start at your own line in the finding.
    """
    causes = {"loader": _LOADER_FAULTS, "labels": ("rehearse-labels",), "save": ("rehearse-checkpoint",), "unknown": ()}
    for each in run.crashes:
        if each.cause in causes:
            during = f", during {_samples(each.place)}," if each.place.loader else ""
            yield _crash_finding(each, f"the script stopped{during} with", each.fix or None, causes[each.cause])
    if not run.crashes:
        _require_steps(run)


@environment_check("rehearse-shape", subject=Rehearsal)
def shape(run: Rehearsal) -> Iterator[Finding]:
    """Each distinct shape and dtype of the samples goes through the script's own step.

    A U-Net fails on a size that its poolings do not divide, and one such file may first be drawn hours in.

    Fix: Pad, crop or cast the sample like the others. Sizes must usually be multiples of 2 for each pooling.
    """
    failed = [each for each in run.crashes if each.cause == "shape"]
    for each in failed:
        yield _crash_finding(each, f"{_samples(each.place)}: {each.detail}\nthe step fails with")
    if not (failed or run.tried_shapes):
        raise Skip("no samples were sent through a network")


@environment_check("rehearse-last-batch", subject=Rehearsal)
def last_batch(run: Rehearsal) -> Iterator[Finding]:
    """The last batch of an epoch, which is smaller than the others, goes through the step.

    BatchNorm cannot train on one value for each channel, and `squeeze()` removes a batch axis of size one.

    Fix: Give the DataLoader drop_last=True.
    """
    failed = [each for each in run.crashes if each.cause == "last-batch"]
    for each in failed:
        keep = "Make the line work for any batch size, and call eval() first. drop_last=True would skip samples."
        opening = f"the last batch of {each.place.loader} has {each.detail}, and fails with"
        yield _crash_finding(each, opening, None if each.in_training else keep)
    if not (failed or run.tried_last_batch):
        raise Skip("no epoch was finished")


@environment_check("rehearse-labels", subject=Rehearsal)
def labels(run: Rehearsal) -> Iterator[Finding]:
    """Every label value is one of the network's classes, or the value that the loss ignores.

    Cross-entropy stops on any other, on a GPU with a device-side assertion. Other losses learn from it silently.
    Where the value was not seen to reach such a loss, the finding is a warning.

    Fix: Remap the value in the dataset, give the network more output channels, or set the loss's ignore_index.
    """
    if run.classes is None:
        raise Skip("the network's classes are not known", applies=True)
    for odd in run.labels:
        ignored = ", ".join(str(value) for value in odd.ignored if value != _UNUSED_LABEL)
        allowed = f"the classes are 0 to {odd.classes - 1}, and the loss ignores {ignored or 'none'}"
        reached = f", which reaches {odd.loss}" * bool(odd.loss)
        subject = _samples(odd.place) if odd.place.loader else "a batch"
        message = f"{subject}: the label value {odd.value:g}{reached}; {allowed}{_where(odd.place)}"
        yield Finding(message, *odd.place.files, severity=None if odd.certain else Severity.WARNING)


@environment_check("rehearse-non-finite", subject=Rehearsal)
def non_finite(run: Rehearsal) -> Iterator[Finding]:
    """The loss and the gradients are finite.

    After one such step every weight is NaN. A step that a GradScaler skips does not count.

    Fix: Look for a log, root or division that can meet 0 or a negative number, and for a learning rate that is too
    high. `torch.autograd.set_detect_anomaly(True)` names the operation.
    """
    found = run.not_finite
    if found is None:
        _require_steps(run)
        return
    batch = f", with {_samples(found.place)}" * bool(found.place.indices)
    message = f"{found.what} is {found.value} at step {found.step:,}{batch}; it must be finite{_where(found.place)}"
    severity, doubt = (None, "") if found.confirmed else (Severity.WARNING, f"\n{_UNCONFIRMED}")
    yield Finding(message + doubt, severity=severity, explained_by="loader-non-finite")


@environment_check("rehearse-optimizer", subject=Rehearsal)
def optimizer(run: Rehearsal) -> Iterator[Finding]:
    """Each optimizer's step changes weights.

    Otherwise training runs to its end and learns nothing. It is a warning where another optimizer does change weights,
    or where the learning rate may still be warming up.

    Fix: Make the optimizer from the parameters of the network that is trained, after that network is complete.
    """
    judged = [each for each in run.optimizers if each.changed or each.steps >= _LEAST_STEPS]
    if not run.optimizers and run.steps > _MOST_ACCUMULATED:
        message = f"no optimizer made a step in {run.steps:,} backward passes"
        yield Finding(message, fix="Call optimizer.step() after backward().", severity=Severity.WARNING)
    elif not judged:
        raise Skip("no optimizer made two steps")
    for each in judged:
        first, last = each.rates
        if each.changed or (each.has_gradients and last > first):
            continue
        certain = not any(other.changed for other in judged)
        if not each.in_network:
            why, fix = "its parameters belong to no network that ran", None
        elif not each.has_gradients:
            why = "its parameters have no gradient, or only zeros"
            fix = "Call zero_grad(), backward() and step() in this order. Look for detach() or argmax before the loss."
        else:
            why, fix, certain = f"its learning rate is {last:g}", "Raise the learning rate.", False
        message = f"{each.steps:,} steps of the optimizer {each.name} changed no weight: {why}{_where(each.place)}"
        yield Finding(message, fix=fix, severity=None if certain else Severity.WARNING)


@environment_check("rehearse-checkpoint", subject=Rehearsal)
def checkpoint(run: Rehearsal) -> Iterator[Finding]:
    """A checkpoint can be saved.

    torch.save makes no folders. A failure counts also where the script catches it, since the weights are then lost.

    Fix: Save to a folder that exists and that you may write to, and save only what can be pickled.
    """
    for save in run.failed_saves:
        why = f"the folder {save.missing_folder!r} does not exist" if save.missing_folder else save.error
        fix = f"Call os.makedirs({save.missing_folder!r}, exist_ok=True) first." if save.missing_folder else None
        yield Finding(f"cannot save {save.path!r}: {why}{_where(save.place)}", fix=fix)
    if not (run.failed_saves or run.saved):
        raise Skip("no checkpoint was reached")


@environment_check("rehearse-leak", subject=Rehearsal)
def leak(run: Rehearsal) -> Iterator[Finding]:
    """No file is read both for training and for validation.

    The validation score would be too good. Where a file holds several samples, such as the slices of one patient,
    this is a warning.

    Fix: Split the list of files, by patient, before making the datasets.
    """
    if run.shared is None:
        raise Skip("no training and validation loaders with files of their own were seen")
    for each in run.shared:
        message = f"{each.samples:,} of the {each.of_samples:,} samples of {each.evaluation} come from files that "
        message += f"the training loader {each.training} reads too"
        yield Finding(message, *each.files, severity=None if each.whole_files else Severity.WARNING)
