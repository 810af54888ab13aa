"""Samples and workers that raise, crash or hang."""

from collections.abc import Iterator

from preflight import Finding, LoaderFault, LoaderRun, Severity, Skip
from preflight_checks.loader.findings import (
    faults_about,
    loader_check,
    report_fault,
    require_samples,
    stack_lines,
    what_happened,
)


def _own_faults(run: LoaderRun, topic: str) -> list[LoaderFault]:
    faults = faults_about(run, topic)
    if not faults:
        require_samples(run)
    return faults


@loader_check("loader-exception")
def exception(run: LoaderRun) -> Iterator[Finding]:
    """Every sample loads without an exception.

    Shuffling may draw the bad sample hours into training, and the error that comes back from a worker does not say
    which one it was.

    Fix: Repair or leave out the sample, or make the line that raised handle it.
    """
    for fault in _own_faults(run, "exception"):
        fix = None if fault.stage == "load" and run.loaded else "Fix the line that raised: no sample gets past it."
        yield from report_fault(fault, fault.known_fix or fix)


@loader_check("loader-crash")
def crash(run: LoaderRun) -> Iterator[Finding]:
    """No sample ends the process that loads it.

    A segmentation fault or a kill leaves no traceback. Training only says that a worker exited unexpectedly, or is
    no longer alive.

    Fix: Check the sample's file with `preflight scan`. After SIGKILL, look first at how much memory the sample takes.
    """
    for fault in _own_faults(run, "crash"):
        if fault.signal == "SIGKILL":
            fix = "SIGKILL is usually the out-of-memory killer: crop or leave out the sample, or ask for more memory."
        elif fault.signal is None:
            fix = "Raise an exception where the code now exits, and repair or leave out the sample."
        else:
            fix = "Native code failed on this sample. Check its file with `preflight scan`, or update that library."
        yield from report_fault(fault, fix)


@loader_check("loader-hang")
def hang(run: LoaderRun) -> Iterator[Finding]:
    """Every sample loads within the timeout.

    A loader waits for ever for a stuck worker, so the job keeps its GPU and prints nothing.

    Fix: Look for an endless loop, a lock or a stalled mount where the stack stands; if it is slow, raise --timeout.
    """
    for fault in _own_faults(run, "hang"):
        yield from report_fault(fault)


@loader_check("loader-setup")
def setup(run: LoaderRun) -> Iterator[Finding]:
    """The workers and the machine let valid samples load.

    A failure that goes away without workers, or without HDF5's file locks, is not the sample's fault. It is run
    again under each remedy, and the remaining samples are then loaded under the first one that works.

    Fix: Apply the remedy that the finding names.
    """
    if not faults_about(run, "setup") and not run.workers:
        raise Skip("the loader has no workers")
    for fault in _own_faults(run, "setup"):
        sample = fault.samples[0]
        lines = [what_happened(fault, sample) + stack_lines(fault.stack)]
        if fault.count > 1:
            lines.append(f"the same at the indices {fault.indices}")
        if fault.fails_alone is False:
            lines.append(f"it loads without workers, and failed in those started by {run.start_method}")
        if fault.recurs is False:
            lines.append("it did not fail again in workers, so it comes and goes, or depends on earlier samples")
        if failed := [attempt.remedy for attempt in fault.attempts if not attempt.worked]:
            lines.append(f"tried, and it still fails: {', '.join(failed)}")
        if fault.cure:
            lines.append(f"tried, and it works: {fault.cure.remedy}")
        # Whether a bare dataset will get workers at all is unknown.
        own_processes = not run.is_loader and "daemonic processes" in sample.detail
        severity = Severity.WARNING if own_processes or not sample.drawn else None
        yield Finding("\n".join(lines), *sample.files, fix=_setup_fix(fault, run), severity=severity)


def _setup_fix(fault: LoaderFault, run: LoaderRun) -> str:
    if fault.cure and fault.cure.workers == 0 and run.dataset == "Queue":
        return f"{fault.cure.advice} A TorchIO Queue loads in parallel by itself, through its own num_workers."
    if fault.cure and fault.cure.workers is not None and fault.known_fix:
        return f"{fault.known_fix} Until then: {fault.cure.advice}"
    if fault.cure and fault.cure.workers == 0:
        return f"Fix the line that fails in a worker; worker_init_fn runs only there. Until then: {fault.cure.advice}"
    if fault.cure:
        return fault.cure.advice
    return fault.known_fix or "Watch memory and the file system during a run with --epochs 3, and try fewer workers."


@loader_check("loader-cuda")
def cuda(run: LoaderRun) -> Iterator[Finding]:
    """The dataset leaves CUDA to the training process.

    A forked worker cannot use CUDA once its parent has, and the parent will have put the model on the GPU before the
    first batch. A spawned worker can, at the price of a CUDA context of its own.

    Fix: Return CPU tensors from the dataset, and move each batch to the GPU in the training loop.
    """
    for fault in _own_faults(run, "cuda"):
        tried = f"\ntried, and it works: {fault.cure.remedy}" if fault.cure else ""
        yield Finding(
            f"the dataset touches CUDA: {what_happened(fault, fault.samples[0])}{stack_lines(fault.stack)}{tried}"
        )
    for flaw in run.flaws:
        if flaw.kind == "cuda" and run.workers:
            forks = run.is_loader and run.start_method == "fork"
            message = f"sample {flaw.samples[0].index} {flaw.samples[0].detail}, made in a worker ({run.start_method})"
            yield Finding(message, severity=None if forks else Severity.WARNING)


@loader_check("loader-pickle")
def pickle(run: LoaderRun) -> Iterator[Finding]:
    """The dataset, collate_fn and worker_init_fn can be pickled where the workers need that.

    Workers that are not forked get them by pickle. That is the default on Windows and macOS, and on Linux from
    Python 3.14. Where the workers are forked, this is only a note.

    Fix: Open files in the worker and not in __init__, and replace lambdas by functions at the top of a module.
    """
    faults = faults_about(run, "pickle")
    for fault in faults:
        yield Finding(f"workers started by {run.start_method} need to pickle {fault.unpicklable}")
    if not faults and run.unpicklable:
        message = f"{run.unpicklable} cannot be pickled; spawned workers, as on Windows and macOS, would not start"
        yield Finding(message, severity=Severity.INFO)
    elif not (faults or run.pickled or (run.workers and run.loaded and run.start_method != "fork")):
        raise Skip("pickling was not tried")


@loader_check("loader-main-guard")
def main_guard(run: LoaderRun) -> Iterator[Finding]:
    """A script whose workers are spawned trains only under a main guard.

    Each spawned worker runs the script again, and dies when that tries to start workers of its own.

    Fix: Move the training under `if __name__ == "__main__":`.
    """
    if not (run.is_loader and run.workers) or run.start_method == "fork":
        raise Skip("no workers are spawned")
    if run.training_line:
        yield Finding(
            f"training begins at line {run.training_line} with no main guard, so each worker would begin it again"
        )
