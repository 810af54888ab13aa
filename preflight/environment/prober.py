"""Take a probe through all its steps, past those that crash or hang, and try the remedies on those that fail."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from preflight.environment.steps import Remedy, rules_for
from preflight.environment.watch import StepRun, Watch
from preflight.model.trial import Attempt, Trial
from preflight.processes.supervisor import Record, Supervisor

Steps = dict[str, StepRun]


@dataclass(frozen=True)
class Prober:
    supervisor: Supervisor
    python: str

    def run(self, probe: str, **request: Any) -> Steps:
        steps: Steps = {}
        while True:
            watch = self._once(probe, request, steps)
            new = {name: step for name, step in watch.steps.items() if name not in steps}
            steps.update(new)
            stuck = not new or any(rules_for(name).essential and not new[name].trial.passed for name in new)
            if watch.finished or stuck:
                break
        for name, step in steps.items():
            if not step.trial.passed:
                step.trial = self._treat(probe, {**request, "only": name}, steps, step.trial)
        return steps

    def _treat(self, probe: str, request: Mapping[str, Any], steps: Steps, trial: Trial) -> Trial:
        name = request["only"]
        rules, failure = rules_for(name), f"{name} {trial.outcome} {trial.detail}"
        others = {other: step for other, step in steps.items() if other != name}

        def passes(remedy: Remedy) -> bool:
            again = self._once(probe, {**request, **remedy.request}, others, remedy.env).steps.get(name)
            return again is not None and again.trial.passed

        if rules.hopeless and re.search(rules.hopeless, failure):
            return trial
        if rules.thorough and passes(Remedy("no change")):
            return replace(trial, intermittent=True)
        attempts: list[Attempt] = []
        for remedy in rules.remedies:
            if remedy.applies(failure) and (rules.thorough or not any(attempt.cured for attempt in attempts)):
                attempts.append(Attempt(remedy.words, passes(remedy), dict(remedy.env)))
        return replace(trial, attempts=tuple(attempts))

    def _once(
        self, probe: str, request: Mapping[str, Any], earlier: Steps, env: Mapping[str, str | None] | None = None
    ) -> Watch:
        done = {name: step.trial.passed for name, step in earlier.items()}
        watch = Watch()
        run = self.supervisor.run(
            probe,
            {**request, "done": done, "known": facts_of(earlier)},
            python=self.python,
            deadline=math.inf,  # each step has its own, which the watch holds it to
            env=env,
            on_record=watch.hear,
            give_up=watch.give_up,
        )
        watch.close(probe, run)
        return watch


def facts_of(steps: Steps) -> Record:
    return {name: value for step in steps.values() for name, value in step.facts.items()}
