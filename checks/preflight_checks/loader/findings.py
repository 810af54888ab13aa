"""Which check reports a fault, and the findings about its samples: one for each of a few, and one for all of many."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from preflight import Finding, LoaderFault, LoaderRun, Severity, Skip, environment_check

_MOST_SINGLE = 10
_CUDA = re.compile(r"CUDA|NVIDIA driver|torch/cuda/")
_DURING = {
    "sampler": "the sampler",
    "start": "starting a worker",
    "init": "a worker's worker_init_fn",
    "pickle": "pickling the dataset",
    "idle": "receiving a batch",
}


def loader_check(id: str, *, severity: Severity = Severity.ERROR) -> Callable[[Callable[..., Iterator[Finding]]], Any]:
    """A check on one loader. Its findings say which, where the user has not named it."""

    def decorate(function: Callable[..., Iterator[Finding]]) -> Any:
        @functools.wraps(function)
        def naming(run: LoaderRun, **options: Any) -> Iterator[Finding]:
            for finding in function(run, **options):
                finding.message += f"\nin the loader {run.title}" * bool(run.title)
                yield finding

        return environment_check(id, severity=severity, subject=LoaderRun)(naming)

    return decorate


def _topic(fault: LoaderFault) -> str:
    """The one check that reports a fault."""
    if fault.unpicklable:
        return "pickle"
    if fault.ending == "exception" and _CUDA.search(" ".join([fault.samples[0].detail, *fault.stack[-1:]])):
        return "cuda"
    if fault.attempts or fault.fails_alone is False:
        return "setup"
    return "collate" if fault.stage in ("collate", "send") else fault.ending


def faults_about(run: LoaderRun, topic: str) -> list[LoaderFault]:
    return [fault for fault in run.faults if _topic(fault) == topic]


def report_fault(fault: LoaderFault, fix: str | None = None, severity: Severity | None = None) -> Iterator[Finding]:
    alone = "\nit fails without workers too" * bool(fault.in_worker and fault.fails_alone)
    return about_samples(
        fault, lambda sample: what_happened(fault, sample), fix, severity, stack_lines(fault.stack) + alone
    )


def about_samples(
    group: Any, sentence: Callable[[Any], str], fix: str | None, severity: Severity | None = None, tail: str = ""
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


def _finding(message: str, sample: Any, files: Sequence[str], fix: str | None, severity: Severity | None) -> Finding:
    if not sample.drawn:
        message, severity = f"{message}\nthe loader's sampler never draws this index", Severity.WARNING
    return Finding(message, *files, fix=fix, severity=severity)


def what_happened(fault: LoaderFault, sample: Any) -> str:
    """As in "sample 141 raised KeyError: 'label'"."""
    samples = f"sample{'s' * sample.is_batch} {sample.index}"
    subjects = {"load": samples, "collate": f"collating {samples}", "send": f"sending {samples} from the worker"}
    subject = subjects.get(fault.stage) or _DURING.get(fault.stage, "the loader")
    if fault.ending == "hang":
        return f"{subject} hung: it did not return within {sample.detail}"
    if fault.ending == "crash":
        meaning = {"SIGSEGV": " (segmentation fault)", "SIGKILL": " (killed)", "SIGBUS": " (bus error)"}
        return f"{subject} ended its process with {sample.detail}{meaning.get(fault.signal or '', '')}"
    return f"{subject} raised {sample.detail}"


def stack_lines(stack: Sequence[str]) -> str:
    return "".join(f"\n  at {frame}" for frame in reversed(stack))


def require_samples(run: LoaderRun) -> None:
    if not run.loaded:
        raise Skip("no sample loaded")
