"""Visit every sample: go on after each failure, and under the cure once a set-up has been cured."""

import time

import msgspec

from preflight.loader.driver import Driver
from preflight.loader.evidence import Evidence, Failure, Kind
from preflight.loader.triage import Inquiry, Triage
from preflight.processes.progress import Progress

# A broken set-up fails every sample, so a new kind of failure is looked into early.
_NEW_HANGS, _NEW_FAILURES = 2, 24
_HOPELESS_STREAK, _HOPELESS_SECONDS = 4, 20.0
_MOST_INQUIRIES = 12


class Survey:
    def __init__(self, driver: Driver, progress: Progress) -> None:
        self.evidence = Evidence()
        self.loader: dict[str, object] = {}
        """The description from the first pass, before any remedy."""
        self.inquiries: dict[Kind, Inquiry] = {}
        self.gave_up = False
        self._driver, self._progress = driver, progress
        self._shown = 0
        self._streak_began = time.monotonic()

    def run(self) -> None:
        while True:
            visited, failed = self.evidence.visited, len(self.evidence.failures)
            finished = self._driver.run(self.evidence, stop=self._should_pause, skip=sorted(visited))
            self._driver.require_loader(self.evidence)
            ready = self.evidence.ready
            if ready is None:  # the sampler failed
                return
            self.loader = self.loader or ready
            stuck = self.evidence.visited == visited and len(self.evidence.failures) >= failed
            if self._investigate(Triage(self._driver, ready)):
                self.gave_up = False
            elif finished or ready["streams"] or self.gave_up or stuck:
                return

    def suspects(self) -> list[Failure]:
        """Samples of different shapes are no mystery, and are judged by their layouts."""
        return [failure for failure in self.evidence.failures if not self._is_mixed_batch(failure)]

    def _is_mixed_batch(self, failure: Failure) -> bool:
        loaded = self.evidence.loaded
        layouts = {loaded[step].layout for step in failure.place.steps if step in loaded}
        return failure.ending == "mismatch" and len(layouts) > 1

    def _should_pause(self) -> bool:
        evidence = self.evidence
        if evidence.ready is None:
            return False
        self._progress.total = evidence.ready["planned"] * self._driver.options.epochs or None
        done = max(self._shown, len(evidence.loaded) + len(evidence.failures))
        self._progress.advance(done - self._shown)
        self._shown = done
        if not evidence.streak:
            self._streak_began = time.monotonic()
        elif evidence.streak >= _HOPELESS_STREAK and time.monotonic() - self._streak_began > _HOPELESS_SECONDS:
            self.gave_up = True
        if self.gave_up or evidence.ready["streams"] or len(self.inquiries) >= _MOST_INQUIRIES:
            return self.gave_up
        new = [f for f in evidence.failures[-4 * _NEW_FAILURES :] if self._is_open(f) and not self._is_mixed_batch(f)]
        return len(new) >= _NEW_FAILURES or sum(failure.ending == "hang" for failure in new) >= _NEW_HANGS

    def _is_open(self, failure: Failure) -> bool:
        inquiry = self.inquiries.get(failure.kind)
        return inquiry is None or inquiry.cure is not None

    def _investigate(self, triage: Triage) -> bool:
        """Look into each new kind of failure. True where the set-up has changed, so that samples are to be redone."""
        kinds: dict[Kind, list[Failure]] = {}
        for failure in filter(self._is_open, self.suspects()):
            kinds.setdefault(failure.kind, []).append(failure)
        for kind, failures in sorted(kinds.items(), key=lambda item: -len(item[1])):
            inquiry = self.inquiries.get(kind)
            if inquiry and inquiry.cure:  # it passed its trial by luck
                self._driver.adopted.remove(inquiry.cure)
                inquiry.cure, inquiry.attempts[-1] = None, msgspec.structs.replace(inquiry.attempts[-1], worked=False)
                triage.try_remedies(inquiry, failures)
            elif len(self.inquiries) < _MOST_INQUIRIES:
                inquiry = triage.inquire(failures, systematic=not self.evidence.loaded)
                self.inquiries[kind] = self.inquiries[failures[0].kind] = inquiry  # a found stack changes the kind
            self._streak_began = time.monotonic()
            if inquiry and inquiry.cure:
                self._driver.adopted.append(inquiry.cure)
                self._forget_open_failures(inquiry, failures)
                return True
        return False

    def _forget_open_failures(self, inquiry: Inquiry, cured: list[Failure]) -> None:
        """The others may have had the same cause, and will show again if they had not."""
        evidence = self.evidence
        inquiry.cured = inquiry.cured or cured
        evidence.streak = 0
        if self.loader["streams"]:
            self.evidence = Evidence(pickled=evidence.pickled)
            return
        forgotten = {id(failure) for failure in self.suspects() if self._is_open(failure)}
        for failure in evidence.failures:
            for step in failure.place.steps if id(failure) in forgotten else ():
                evidence.loaded.pop(step, None)
        evidence.failures = [failure for failure in evidence.failures if id(failure) not in forgotten]
