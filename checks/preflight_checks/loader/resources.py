"""What loading costs: memory, descriptors and workers."""

import itertools
import math
from collections.abc import Iterator, Sequence

from preflight import Finding, LoaderRun, Rehearsal, Severity, Skip, environment_check, size_text
from preflight_checks.loader.findings import loader_check

_LEAST_SAMPLES = 8
_LEAST_SHARE = 1 / 8
"""Of the whole growth, in each fifth. Less than that is a pause."""
_SPARE = 1.5
"""Workers should be able to load this many times as fast as the steps need."""


def _steady_growth(run: LoaderRun, amounts: Sequence[int | None], what: str) -> tuple[int, int]:
    """The growth after the first fifth, which warms up, and the samples that it took. 0 unless it never paused."""
    if not run.usage or run.usage[-1].samples < _LEAST_SAMPLES:
        raise Skip("too few samples in one process to see growth", applies=True)
    known = [amount for amount in amounts[1:] if amount is not None]
    if len(known) < len(amounts) - 1:
        raise Skip(f"this system does not show a process's {what}")
    total = known[-1] - known[0]
    steady = all(after - before > _LEAST_SHARE * total for before, after in itertools.pairwise(known))
    return total * steady, run.usage[-1].samples - run.usage[1].samples


@loader_check("loader-memory-growth", severity=Severity.WARNING)
def memory_growth(run: LoaderRun, *, min_mb: float = 20.0) -> Iterator[Finding]:
    """The memory of a loading process levels off.

    Each worker holds its own copy of whatever the dataset keeps. The job is killed once they reach its limit,
    often many epochs in.

    Fix: Do not keep samples on the dataset or in a global. Give an intended cache a bound.
    """
    growth, samples = _steady_growth(run, [point.memory for point in run.usage], "memory")
    if growth > min_mb * 1e6:
        yield Finding(
            f"memory keeps growing: {growth / 1e6:,.0f} MB over {samples:,} samples in one process, "
            f"{growth / samples / 1e6:.2g} MB a sample"
        )


@loader_check("loader-descriptor-growth", severity=Severity.WARNING)
def descriptor_growth(run: LoaderRun, *, min_count: int = 10) -> Iterator[Finding]:
    """The number of open files of a loading process levels off.

    At the limit, often 1,024, training stops with "Too many open files". A kept h5py Dataset keeps its file open.

    Fix: Close each file after reading it, in a `with` block. Keep no h5py Dataset or memory map: copy the array out.
    """
    growth, samples = _steady_growth(run, [point.descriptors for point in run.usage], "descriptors")
    if growth >= min_count:
        yield Finding(f"open file descriptors keep growing: {growth:,} more over {samples:,} samples in one process")


@loader_check("loader-tune", severity=Severity.INFO)
def tune(run: LoaderRun, *, near: float = 0.9) -> Iterator[Finding]:
    """With --tune, the smallest number of workers is named that reaches the share `near` of the best speed.

    Workers beyond that cost memory and shared memory, and gain nothing.

    Fix: Give the DataLoader that num_workers.
    """
    if run.rates is None:
        raise Skip("no --tune given")
    if not run.rates:
        raise Skip(run.untuned or "nothing was measured", unchecked="speed")
    enough = min(workers for workers, rate in run.rates.items() if rate >= near * max(run.rates.values()))
    rates = ", ".join(f"{rate:,.4g} at {workers}" for workers, rate in run.rates.items())
    stopped = f"\nstopped by {run.untuned}" if run.untuned else ""
    overlap = " Use 1 to let loading overlap with the GPU's work." * (enough == 0)
    yield Finding(
        f"num_workers={enough} is about as fast as the best\nsamples a second by workers: {rates}{stopped}",
        fix=f"Give the DataLoader num_workers={enough}.{overlap}",
    )


@environment_check("rehearse-memory", subject=Rehearsal, severity=Severity.INFO)
def peak_memory(run: Rehearsal, *, tight: float = 0.9) -> Iterator[Finding]:
    """The script's peak memory is stated, against what was free. Above the share `tight` it is a warning.

    Whole epochs may take more: caches fill, and results pile up.

    Fix: If it is close, lower the batch size or num_workers, or ask for more memory.
    """
    if not (run.memory and run.steps):
        raise Skip("no training step was reached")
    for use in run.memory:
        severity = Severity.WARNING if use.peak > tight * use.free else None
        yield Finding(f"peak {use.name}: {size_text(use.peak)} of {size_text(use.free)} free", severity=severity)


@environment_check("rehearse-speed", subject=Rehearsal, severity=Severity.INFO)
def speed(run: Rehearsal, *, waiting: float = 0.2) -> Iterator[Finding]:
    """The time of a step and of an epoch is stated, with the share that is spent waiting for data.

    More workers only help where that share is above `waiting`. Each costs memory.

    Fix: Nothing to change.
    """
    times = run.times
    if times is None:
        raise Skip("no training step was finished")
    step = times.work + times.wait
    share = times.wait / step
    lines = [f"a step takes {_duration(step)}, of which {share:.0%} is waiting for data (num_workers={times.workers})"]
    if times.batches:
        epoch = times.start + times.work + step * (times.batches - 1)
        lines.append(f"an epoch of {times.batches:,} steps takes about {_duration(epoch)}, without validation")
    needed = math.ceil(_SPARE * times.loading / times.work) if times.loading else times.workers
    fix = None
    if share > waiting:
        fix = "Make loading cheaper, or try more workers: `preflight loader --tune` measures how many help."
    elif needed < times.workers:
        fix = f"num_workers={needed} would keep up: more bring no gain, and cost memory."
    yield Finding("\n".join(lines), fix=fix)


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds * 1000:.3g} ms"
