"""What loading costs: memory, descriptors and workers."""

import itertools
from collections.abc import Iterator, Sequence

from preflight import Finding, LoaderRun, Severity, Skip, environment_check

_LEAST_SAMPLES = 8
_LEAST_SHARE = 1 / 8
"""Of the whole growth, in each fifth. Less than that is a pause."""


def _steady_growth(run: LoaderRun, amounts: Sequence[int | None], what: str) -> tuple[int, int]:
    """The growth after the first fifth, which warms up, and the samples that it took. 0 unless it never paused."""
    if not run.usage or run.usage[-1].samples < _LEAST_SAMPLES:
        raise Skip("too few samples in one process to see growth")
    known = [amount for amount in amounts[1:] if amount is not None]
    if len(known) < len(amounts) - 1:
        raise Skip(f"this system does not show a process's {what}")
    total = known[-1] - known[0]
    steady = all(after - before > _LEAST_SHARE * total for before, after in itertools.pairwise(known))
    return total * steady, run.usage[-1].samples - run.usage[1].samples


@environment_check("loader-memory-growth", subject=LoaderRun, severity=Severity.WARNING)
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


@environment_check("loader-descriptor-growth", subject=LoaderRun, severity=Severity.WARNING)
def descriptor_growth(run: LoaderRun, *, min_count: int = 10) -> Iterator[Finding]:
    """The number of open files of a loading process levels off.

    At the limit, often 1,024, training stops with "Too many open files". A kept h5py Dataset keeps its file open.

    Fix: Close each file after reading it, in a `with` block. Keep no h5py Dataset or memory map: copy the array out.
    """
    growth, samples = _steady_growth(run, [point.descriptors for point in run.usage], "descriptors")
    if growth >= min_count:
        yield Finding(f"open file descriptors keep growing: {growth:,} more over {samples:,} samples in one process")


@environment_check("loader-tune", subject=LoaderRun, severity=Severity.INFO)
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
