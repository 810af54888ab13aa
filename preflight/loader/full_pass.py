"""Load every sample: go on after each failure, and under its remedy once one has worked."""

import time

from preflight.loader.diagnosis import Diagnoser, Diagnosis
from preflight.loader.evidence import Evidence, Kind, LoadFailure, by_kind
from preflight.loader.runner import LoaderRunner
from preflight.processes.progress import Progress
from preflight.processes.supervisor import Record

# A broken set-up fails every sample, so a new kind of failure is looked into early.
_NEW_HANGS, _NEW_FAILURES = 2, 24
_GIVE_UP_STREAK, _GIVE_UP_SECONDS = 4, 20.0
_MOST_DIAGNOSES = 12


class FullPass:
    def __init__(self, runner: LoaderRunner, progress: Progress) -> None:
        self.evidence = Evidence()
        self.loader: Record = {}
        """The description from the first pass, before any remedy."""
        self.diagnoses: dict[Kind, Diagnosis] = {}
        self.gave_up = False
        self._runner, self._progress = runner, progress
        self._shown = 0
        self._streak_began = time.monotonic()

    def run(self) -> None:
        while True:
            visited, failed = self.evidence.visited, len(self.evidence.failures)
            finished = self._runner.run(self.evidence, stop=self._should_pause, skip=sorted(visited))
            early = [failure for failure in self.evidence.failures if failure.place.stage == "import"]
            if early and not self.loader and self._runner.adopt_torchrun(early[0]):
                self.evidence = Evidence()
                continue
            self._runner.require_loader(self.evidence)
            ready = self.evidence.ready
            if ready is None:  # the sampler failed
                return
            self.loader = self.loader or ready
            stuck = self.evidence.visited == visited and len(self.evidence.failures) >= failed
            if self._investigate(Diagnoser(self._runner, ready)):
                self.gave_up = False
            elif finished or ready["streams"] or self.gave_up or stuck:
                return

    def suspects(self) -> list[LoadFailure]:
        """Samples of different shapes need no diagnosis, and are judged by their layouts."""
        return [failure for failure in self.evidence.failures if not self._is_mixed_batch(failure)]

    def _is_mixed_batch(self, failure: LoadFailure) -> bool:
        loaded = self.evidence.loaded
        layouts = {loaded[step].layout for step in failure.place.steps if step in loaded}
        return failure.ending == "mismatch" and len(layouts) > 1

    def _should_pause(self) -> bool:
        evidence = self.evidence
        if evidence.ready is None:
            return False
        self._progress.total = evidence.ready["planned"] * self._runner.options.epochs or None
        done = max(self._shown, len(evidence.loaded) + len(evidence.failures))
        self._progress.advance(done - self._shown)
        self._shown = done
        if not evidence.streak:
            self._streak_began = time.monotonic()
        elif evidence.streak >= _GIVE_UP_STREAK and time.monotonic() - self._streak_began > _GIVE_UP_SECONDS:
            self.gave_up = True
        if self.gave_up or evidence.ready["streams"] or len(self.diagnoses) >= _MOST_DIAGNOSES:
            return self.gave_up
        new = [f for f in evidence.failures[-4 * _NEW_FAILURES :] if self._is_open(f) and not self._is_mixed_batch(f)]
        return len(new) >= _NEW_FAILURES or sum(failure.ending == "hang" for failure in new) >= _NEW_HANGS

    def _is_open(self, failure: LoadFailure) -> bool:
        diagnosis = self.diagnoses.get(failure.kind)
        return diagnosis is None or diagnosis.remedies.working is not None

    def _investigate(self, diagnoser: Diagnoser) -> bool:
        """Look into each new kind of failure. True where the set-up has changed, so that samples are to be redone."""
        kinds = by_kind(filter(self._is_open, self.suspects()))
        for kind, failures in sorted(kinds.items(), key=lambda item: -len(item[1])):
            diagnosis = self.diagnoses.get(kind)
            if diagnosis and diagnosis.remedies.working:  # it passed its trial by luck
                self._runner.adopted.remove(diagnosis.remedies.working)
                diagnoser.try_remedies(diagnosis, failures)
            elif len(self.diagnoses) < _MOST_DIAGNOSES:
                diagnosis = diagnoser.diagnose(failures, systematic=not self.evidence.loaded)
                self.diagnoses[kind] = self.diagnoses[failures[0].kind] = diagnosis  # a found stack changes the kind
            self._streak_began = time.monotonic()
            if diagnosis and diagnosis.remedies.working:
                self._runner.adopted.append(diagnosis.remedies.working)
                self._forget_open_failures(diagnosis, failures)
                return True
        return False

    def _forget_open_failures(self, diagnosis: Diagnosis, fixed: list[LoadFailure]) -> None:
        """The others may have had the same cause, and will show again if they had not."""
        evidence = self.evidence
        diagnosis.fixed = diagnosis.fixed or fixed
        evidence.streak = 0
        if self.loader["streams"]:
            self.evidence = Evidence(pickled=evidence.pickled, titles=evidence.titles)
            return
        forgotten = {id(failure) for failure in self.suspects() if self._is_open(failure)}
        for failure in evidence.failures:
            for step in failure.place.steps if id(failure) in forgotten else ():
                evidence.loaded.pop(step, None)
        evidence.failures = [failure for failure in evidence.failures if id(failure) not in forgotten]
