"""Findings about samples: one for each of a few, and one for all of many."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from preflight import Finding, LoaderFault, LoaderRun, Severity, Skip

_MOST_SINGLE = 10
_DURING = {
    "sampler": "the sampler",
    "start": "starting a worker",
    "init": "a worker's worker_init_fn",
    "pickle": "pickling the dataset",
    "idle": "receiving a batch",
}


def about_samples(
    group: Any, sentence: Callable[[Any], str], fix: str, severity: Severity | None = None, tail: str = ""
) -> Iterator[Finding]:
    """`group` is a fault or a flaw, and `sentence` says what is wrong with one of its samples."""
    if group.count > _MOST_SINGLE:
        first = next((sample for sample in group.samples if sample.drawn), group.samples[0])
        files = [path for sample in group.samples for path in sample.files]
        message = f"{sentence(first)}\n{group.count:,} in all, at the indices {group.indices}"
        yield _finding(message + tail, first, files, fix, severity)
    else:
        for sample in group.samples:
            yield _finding(sentence(sample) + tail, sample, sample.files, fix, severity)


def _finding(message: str, sample: Any, files: Sequence[str], fix: str, severity: Severity | None) -> Finding:
    if not sample.drawn:
        message, severity = f"{message}\nthe loader's sampler never draws this index", Severity.WARNING
    return Finding(message, *files, fix=fix, severity=severity)


def what_happened(fault: LoaderFault, sample: Any) -> str:
    """As in "sample 141 raised KeyError: 'label'"."""
    samples = f"sample{'s' * (', ' in sample.index and fault.stage != 'load')} {sample.index}"
    subjects = {"load": samples, "collate": f"collating {samples}", "send": f"sending {samples} from the worker"}
    subject = subjects.get(fault.stage) or _DURING.get(fault.stage, "the loader")
    if fault.ending == "hang":
        return f"{subject} hung: it did not return within {sample.detail}"
    if fault.ending == "crash":
        meaning = {"SIGSEGV": " (segmentation fault)", "SIGKILL": " (killed)", "SIGBUS": " (bus error)"}
        return f"{subject} ended its process with {sample.detail}{meaning.get(sample.detail, '')}"
    return f"{subject} raised {sample.detail}"


def stack_lines(fault: LoaderFault) -> str:
    return "".join(f"\n  at {frame}" for frame in reversed(fault.stack))


def require_samples(run: LoaderRun) -> None:
    if not run.loaded:
        raise Skip("no sample loaded")
