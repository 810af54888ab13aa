"""Tell a bad sample from a bad set-up, and find the remedy that works."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from preflight.loader.evidence import Evidence, LoadFailure
from preflight.loader.runner import LoaderRunner, with_workers
from preflight.processes.remedy import Remedy, RemedySearch, set_variable
from preflight.processes.supervisor import Record

_LEAST_TRIAL_SECONDS = 10.0
_TRIAL_SLOWDOWN = 10
"""A sample that takes this many times as long in a worker as it did alone has hung."""
_MOST_REPEATED = 8
_LOCK_FAILS = re.compile("unable to lock file|file locking disabled")
# Another process is writing the file. Switching locks off would hide that, and risk the data.
_LOCK_IS_HELD = re.compile(r"unable to lock file, errno = (11|35)\b")

_ONE_THREAD = set_variable(
    "OMP_NUM_THREADS",
    "1",
    advice="Set OMP_NUM_THREADS=1 before Python starts; a pool of OpenMP threads does not survive a fork.",
)
_NO_OPENCV_THREADS = Remedy(
    "cv2.setNumThreads(0)",
    request={"opencv_threads_off": True},
    advice="Call cv2.setNumThreads(0) right after importing cv2, and with no other count; "
    "its threads do not survive a fork.",
)
_SPAWN = Remedy(
    "spawn",
    request={"start_method": "spawn"},
    advice='Give the DataLoader multiprocessing_context="spawn", '
    'and keep the training under `if __name__ == "__main__":`.',
)
_NO_LOCKS = set_variable(
    "HDF5_USE_FILE_LOCKING",
    "FALSE",
    advice="Set HDF5_USE_FILE_LOCKING=FALSE, in capitals, before Python starts; "
    "it is safe while nothing writes the files.",
)
_NO_WORKERS = with_workers(0)


@dataclass
class Diagnosis:
    """What is known about one kind of failure."""

    fails_alone: bool | None = None
    recurs: bool | None = None
    remedies: RemedySearch = field(default_factory=RemedySearch)
    fixed: list[LoadFailure] = field(default_factory=list)
    """The failures whose samples were loaded again under the remedy that works."""
    timeout: float = 0.0


class Diagnoser:
    def __init__(self, runner: LoaderRunner, loader: Record) -> None:
        self._runner, self._loader = runner, loader

    def diagnose(self, failures: Sequence[LoadFailure], *, systematic: bool) -> Diagnosis:
        """`systematic`: the failure is so regular that it need not be shown to recur."""
        first = failures[0]
        diagnosis = Diagnosis(timeout=self._runner.options.timeout)
        if _LOCK_FAILS.search(first.detail) and not _LOCK_IS_HELD.search(first.detail):
            # Locks fail with or without workers, and often only now and then.
            diagnosis.remedies = RemedySearch([_NO_LOCKS])
        elif not first.in_worker:
            diagnosis.fails_alone = True
            self.find_stack(first)
        else:
            self._repeat(diagnosis, failures, systematic)
        self.try_remedies(diagnosis, failures)
        return diagnosis

    def try_remedies(self, diagnosis: Diagnosis, failures: Sequence[LoadFailure]) -> None:
        """Go on to the next remedy that works, if there is one."""

        def passes(remedy: Remedy) -> bool:
            proven = remedy is _NO_WORKERS and diagnosis.fails_alone is False
            return proven or self._passes(failures, diagnosis.timeout, remedy)

        diagnosis.remedies.run(passes)

    def find_stack(self, failure: LoadFailure) -> None:
        """A kill leaves no stack, so the sample is loaded again with each line reported."""
        if failure.lacks_stack and failure.place.stage == "load":
            self._alone(failure)

    def _repeat(self, diagnosis: Diagnosis, failures: Sequence[LoadFailure], systematic: bool) -> None:
        alone = self._alone(failures[0])
        diagnosis.fails_alone = any(map(_resembling(failures[0]), alone.failures))
        if diagnosis.fails_alone:
            return
        diagnosis.timeout = min(diagnosis.timeout, max(_LEAST_TRIAL_SECONDS, _TRIAL_SLOWDOWN * alone.slowest))
        diagnosis.recurs = systematic or not self._passes(failures, diagnosis.timeout)
        if diagnosis.recurs:
            diagnosis.remedies = RemedySearch(_worker_remedies(failures[0], self._loader))

    def _alone(self, failure: LoadFailure) -> Evidence:
        resembles = _resembling(failure)
        scope = self._scope([failure], extra_batches=0 if failure.place.steps else 1)
        evidence = self._runner.trial(resembles, trying=[_NO_WORKERS], trace=failure.lacks_stack, **scope)
        for again in filter(resembles, evidence.failures):
            failure.stack = failure.stack or again.stack
        return evidence

    def _passes(self, failures: Sequence[LoadFailure], timeout: float, *trying: Remedy) -> bool:
        """Whether the samples load, with enough others beside them to keep every worker busy."""
        scope = self._scope(failures[:_MOST_REPEATED], extra_batches=2 * self._loader["workers"])
        resembles = _resembling(failures[0])
        evidence = self._runner.trial(resembles, trying=trying, timeout=timeout, **scope)
        # Nor is it a remedy where the same samples now fail in another way.
        failed = {step for failure in failures for step in failure.place.steps}
        others = [each for each in evidence.failures if each.ending == "exception" and failed & {*each.place.steps}]
        if trying and others and any(map(self._loads_alone, others[:1])):
            return False
        return bool(evidence.loaded) and not any(map(resembles, evidence.failures))

    def _loads_alone(self, failure: LoadFailure) -> bool:
        return failure.in_worker and not self._alone(failure).failures

    def _scope(self, failures: Sequence[LoadFailure], extra_batches: int) -> dict[str, Any]:
        if not self._loader["streams"]:
            batches = [failure.place.steps for failure in failures if failure.place.steps]
            return {"only": batches, "extra_batches": extra_batches}
        furthest = max((step % (1 << 40) for failure in failures for step in failure.place.steps), default=0)
        margin = 2 * max(1, self._loader["workers"]) * self._loader["batch_size"]
        # A stream that is shared out by file yields in another order without workers.
        whole = not extra_batches and self._loader["workers"] > 1 and any(failure.place.steps for failure in failures)
        return {"only": [], **({} if whole else {"limit": furthest + margin})}


def _resembling(failure: LoadFailure) -> Callable[[LoadFailure], bool]:
    """A test for the same failure again. Broken thread pools hang in one run and crash in the next."""

    def resembles(other: LoadFailure) -> bool:
        if other.place.stage not in ("load", "collate", "send"):
            return True
        same_error = not failure.is_fatal and other.detail.partition(":")[0] == failure.detail.partition(":")[0]
        return same_error or other.is_fatal

    return resembles


def _worker_remedies(failure: LoadFailure, loader: Record) -> list[Remedy]:
    """What is worth trying on a failure that only workers show, in order."""
    workers, libraries = loader["workers"], loader["libraries"]
    fewer = [with_workers(count) for count in dict.fromkeys([workers // 2, 1]) if 0 < count < workers]
    faulty_init = failure.place.stage == "init" and failure.ending == "exception"
    if failure.unpicklable or faulty_init or loader["has_own_workers"] or "daemonic processes" in failure.detail:
        return [_NO_WORKERS]
    if "Cannot re-initialize CUDA" in failure.detail:
        return [_SPAWN, _NO_WORKERS]
    if _LOCK_IS_HELD.search(failure.detail):
        return [*fewer, _NO_WORKERS]
    return [
        _ONE_THREAD,
        *([_NO_OPENCV_THREADS] if "cv2" in libraries else []),
        *([_SPAWN] if loader["start_method"] == "fork" else []),
        *([_NO_LOCKS] if "h5py" in libraries else []),
        *fewer,
        _NO_WORKERS,
    ]
