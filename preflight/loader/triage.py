"""Tell a bad sample from a bad set-up, and find the remedy that works."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from preflight.loader import remedies
from preflight.loader.driver import Driver
from preflight.loader.evidence import Evidence, Failure
from preflight.loader.remedies import Remedy
from preflight.model.loader import RemedyAttempt
from preflight.processes.supervisor import Record

_LEAST_TRIAL_SECONDS = 10.0
_MOST_REPEATED = 8


@dataclass
class Inquiry:
    """What is known about one kind of failure."""

    fails_alone: bool | None = None
    recurs: bool | None = None
    attempts: list[RemedyAttempt] = field(default_factory=list)
    untried: Iterator[Remedy] = field(default_factory=lambda: iter(()))
    cure: Remedy | None = None
    cured: list[Failure] = field(default_factory=list)
    """The failures whose samples were visited again under the cure."""
    timeout: float = 0.0


class Triage:
    def __init__(self, driver: Driver, loader: Record) -> None:
        self._driver, self._loader = driver, loader

    def inquire(self, failures: Sequence[Failure], *, systematic: bool) -> Inquiry:
        """`systematic`: the failure is so regular that it need not be shown to recur."""
        first = failures[0]
        inquiry = Inquiry(timeout=self._driver.options.timeout)
        if remedies.locks_fail(first):  # which it does with or without workers, and often only now and then
            inquiry.untried = iter([] if remedies.in_force(remedies.NO_LOCKS) else [remedies.NO_LOCKS])
        elif not first.in_worker:
            inquiry.fails_alone = True
            self.find_stack(first)
        else:
            self._repeat(inquiry, failures, systematic)
        self.try_remedies(inquiry, failures)
        return inquiry

    def try_remedies(self, inquiry: Inquiry, failures: Sequence[Failure]) -> None:
        """Go on to the next remedy that works, if there is one."""
        for remedy in inquiry.untried:
            proven = remedy is remedies.NO_WORKERS and inquiry.fails_alone is False
            worked = proven or self._passes(failures, inquiry.timeout, [remedy])
            inquiry.attempts.append(RemedyAttempt(remedy.name, remedy.advice, worked))
            if worked:
                inquiry.cure = remedy
                return

    def find_stack(self, failure: Failure) -> None:
        """A kill leaves no stack, so the sample is loaded again with each line reported."""
        if failure.ending == "crash" and not failure.stack and failure.place.stage == "load":
            self._alone(failure)

    def _repeat(self, inquiry: Inquiry, failures: Sequence[Failure], systematic: bool) -> None:
        alone = self._alone(failures[0])
        inquiry.fails_alone = any(map(_resembling(failures[0]), alone.failures))
        if inquiry.fails_alone:
            return
        inquiry.timeout = min(inquiry.timeout, max(_LEAST_TRIAL_SECONDS, 10 * alone.slowest))
        inquiry.recurs = systematic or not self._passes(failures, inquiry.timeout, [])
        if inquiry.recurs:
            inquiry.untried = iter(remedies.for_failure(failures[0], self._loader))

    def _alone(self, failure: Failure) -> Evidence:
        stackless = failure.ending == "crash" and not failure.stack
        evidence, resembles = Evidence(), _resembling(failure)
        scope = self._scope([failure], company=0 if failure.place.steps else 1)
        self._driver.run(
            evidence, stop=lambda: any(map(resembles, evidence.failures)), workers=0, trail=stackless, **scope
        )
        for again in filter(resembles, evidence.failures):
            failure.stack = failure.stack or again.stack
        return evidence

    def _passes(self, failures: Sequence[Failure], timeout: float, trying: list[Remedy]) -> bool:
        """Whether the samples load, with enough others beside them to keep every worker busy."""
        evidence = Evidence()
        again = _resembling(failures[0])

        def failed() -> bool:
            return any(map(again, evidence.failures))

        scope = self._scope(failures[:_MOST_REPEATED], company=2 * self._loader["workers"])
        self._driver.run(evidence, stop=failed, trying=trying, timeout=timeout, **scope)
        return bool(evidence.loaded) and not failed()

    def _scope(self, failures: Sequence[Failure], company: int) -> dict[str, Any]:
        if not self._loader["streams"]:
            return {"only": [failure.place.steps for failure in failures if failure.place.steps], "company": company}
        furthest = max((step % (1 << 40) for failure in failures for step in failure.place.steps), default=0)
        margin = 2 * max(1, self._loader["workers"]) * self._loader["batch_size"]
        # A stream that is shared out by file yields in another order without workers.
        whole = not company and self._loader["workers"] > 1 and any(failure.place.steps for failure in failures)
        return {"only": [], **({} if whole else {"limit": furthest + margin})}


def _resembling(failure: Failure) -> Any:
    """A test for the same trouble again. Broken thread pools hang in one run and crash in the next."""
    deadly = ("crash", "hang")

    def resembles(other: Failure) -> bool:
        if other.place.stage not in ("load", "collate", "send"):
            return True
        if failure.ending in deadly:
            return other.ending in deadly
        return other.detail.partition(":")[0] == failure.detail.partition(":")[0] or other.ending in deadly

    return resembles
