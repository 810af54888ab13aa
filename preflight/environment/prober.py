"""Take a probe through all its steps, past those that crash or hang, and try the remedies on those that fail."""

import math
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from preflight.environment.retries import try_own_settings
from preflight.environment.steps import rules_for, title_of
from preflight.model.trial import Attempt, Trial
from preflight.processes import children
from preflight.processes.clock import running_time
from preflight.processes.progress import StatusLine
from preflight.processes.remedy import Remedy, RemedySearch
from preflight.processes.supervisor import ProbeRun, Record, Supervisor, merge_records, tail

_CHECK_SECONDS = 0.5
_IDLE_CPU_SECONDS = 0.1
_QUICK_STEP_SECONDS = 1.0
_LONGEST_QUOTE = 300


@dataclass
class StepRun:
    records: list[Record] = field(default_factory=list)
    trial: Trial = field(default_factory=lambda: Trial("hung"))

    @property
    def facts(self) -> Record:
        return merge_records(self.records)

    def every(self, name: str) -> list[Record]:
        return [record[name] for record in self.records if name in record]


Steps = dict[str, StepRun]


@dataclass(frozen=True)
class TimeLimit:
    """For all the probes of one run."""

    end: float = math.inf
    """As `running_time` counts."""
    patience: float = 1
    """The deadline of each step is this many times the usual one."""
    unfinished: dict[str, str] = field(default_factory=dict)
    """The probes that it stopped, each with the step that it was in."""

    @property
    def reached(self) -> bool:
        return running_time() > self.end


class _OutOfTime(Exception):
    pass


class _StepWatcher:
    """Follows one process of a probe through its steps, and tells a hang from a slow machine."""

    def __init__(self, limit: TimeLimit, status: StatusLine, note: str) -> None:
        self._limit, self._status, self._note = limit, status, note
        self.stopped_in: str | None = None
        """The step that the time limit cut off, or "" outside any."""
        self.steps: dict[str, StepRun] = {}
        self.finished = False
        self._current: str | None = None
        self._waiting = False
        self._began = self._last_record = self._last_check = self._last_active = running_time()
        self._cpu = 0.0
        self._ending: Trial | None = None
        self._temporary_folders: list[str] = []

    def on_record(self, record: Record) -> None:
        self._last_record = self._last_active = running_time()
        if "began" in record:
            self._current, self._began, self._waiting = record["began"], self._last_record, False
            self.steps[record["began"]] = StepRun()
        elif "finished" in record:
            self.finished = True
        elif "temporary_folder" in record:
            self._temporary_folders.append(record["temporary_folder"])
        elif self._current and "ended" in record:
            self._end(self._current, Trial(record["ended"], record.get("detail", "")), record["seconds"])
        elif self._current:
            self._waiting |= "waiting" in record
            self.steps[self._current].records.append(record)

    def should_stop(self, pid: int, output: Path) -> bool:
        now = running_time()
        if now - self._last_check < _CHECK_SECONDS:
            return False
        self._last_check = now
        rules = rules_for(self._current or "")
        if self._current:
            shape = self.steps[self._current].facts.get("shape", "").partition(",")[0]
            what = ", ".join(filter(None, (title_of(self._current), shape, self._note)))
            self._status.update(f"{what} ({now - self._began:.0f} s)")
        if self._limit.reached and not self.finished:
            self.stopped_in = self._current or ""
            return True
        deadline = (rules.wait if self._waiting and rules.wait else rules.deadline) * self._limit.patience
        fatal = rules.fatal and re.search(rf"(?m)^.*({rules.fatal}).*\n", tail(output))
        if fatal:
            self._ending = Trial("failed", fatal.group().strip())
        elif now - self._last_record > deadline:
            self._ending = Trial("hung", f"no answer within {now - self._last_record:.0f} s")
        elif self._waiting and rules.idle_limit and self._idle_seconds(pid, now) > rules.idle_limit:
            self._ending = Trial("hung", f"every process slept for {rules.idle_limit:g} s")
        return self._ending is not None

    def close(self, probe: str, run: ProbeRun) -> None:
        """Account for a process that ended before its probe did, and remove what a killed one leaves behind."""
        for folder in self._temporary_folders:
            shutil.rmtree(folder, ignore_errors=True)
        self._status.update("")
        if self.stopped_in is not None:  # a step that was cut off has neither passed nor failed
            self.steps.pop(self.stopped_in, None)
            return
        if self.finished or (not self._current and not all(step.trial.passed for step in self.steps.values())):
            return
        name = self._current or probe
        self.steps.setdefault(name, StepRun())
        self._end(name, self._ending or _crash(run), running_time() - self._began)

    def _end(self, name: str, trial: Trial, seconds: float) -> None:
        step = self.steps[name]
        doing = "" if trial.passed else step.facts.get("doing", "")
        step.trial = replace(trial, detail=f"{trial.detail} {doing}".strip(), seconds=round(seconds, 2))
        self._current = None

    def _idle_seconds(self, pid: int, now: float) -> float:
        if now - self._last_record > _QUICK_STEP_SECONDS:  # a healthy step is over before psutil is even imported
            cpu = children.activity(pid)
            if cpu is None or abs(cpu - self._cpu) > _IDLE_CPU_SECONDS:
                self._cpu, self._last_active = cpu or self._cpu, now
        return now - self._last_active


def _crash(run: ProbeRun) -> Trial:
    ending = children.describe_exit(run.status or 0)
    detail = f"{ending} after: {run.last_line[:_LONGEST_QUOTE]}" if run.last_line else ending
    return Trial("crashed", detail, signal=children.signal_name(run.status))


@dataclass(frozen=True)
class Prober:
    supervisor: Supervisor
    python: str
    limit: TimeLimit = field(default_factory=TimeLimit)
    status: StatusLine = field(default_factory=StatusLine)

    def run(self, probe: str, **request: Any) -> Steps:
        steps: Steps = {}
        while True:
            watcher = self._once(probe, request, steps)
            new = {name: step for name, step in watcher.steps.items() if name not in steps}
            steps.update(new)
            if watcher.stopped_in is not None:
                self.limit.unfinished[probe] = watcher.stopped_in
                return steps
            stuck = not new or any(rules_for(name).essential and not new[name].trial.passed for name in new)
            if watcher.finished or stuck:
                break
        for name, step in steps.items():
            if not step.trial.passed:
                step.trial = self._try_remedies(probe, {**request, "only": name, "retry": True}, steps)
        return steps

    def _try_remedies(self, probe: str, request: Mapping[str, Any], steps: Steps) -> Trial:
        name = request["only"]
        trial, facts = steps[name].trial, steps[name].facts
        rules, failure = rules_for(name), f"{name} {trial.outcome} {trial.detail}"
        others = {other: step for other, step in steps.items() if other != name}

        def passes(*remedies: Remedy) -> bool:
            watcher = self._once(probe, request, others, *remedies)
            if watcher.stopped_in is not None:
                raise _OutOfTime
            return name in watcher.steps and watcher.steps[name].trial.passed

        if trial.outcome == "hung" and facts.get("source") == "user":  # it may only be large
            return trial
        hopeless = facts.get("out_of_memory") or (rules.no_remedy_for and re.search(rules.no_remedy_for, failure))
        own: list[tuple[Remedy, bool]] = []
        search = RemedySearch(() if hopeless else rules.remedies, failure, facts)
        with suppress(_OutOfTime):
            if rules.try_all and not hopeless and passes():
                return replace(trial, intermittent=True)
            own.extend(try_own_settings(rules, failure, passes))
            if not any(worked for _, worked in own):
                search.run(passes, try_all=rules.try_all)
        attempts = (Attempt(each.name, worked, dict(each.env)) for each, worked in (*own, *search.tried))
        return replace(trial, attempts=tuple(attempts))

    def _once(self, probe: str, request: Mapping[str, Any], earlier: Steps, *remedies: Remedy) -> _StepWatcher:
        done = {name: step.trial.passed for name, step in earlier.items()}
        request = {**request, "done": done, "known": facts_of(earlier)}
        again = f"for another try{''.join(f' with {each.name}' for each in remedies)}" if "retry" in request else ""
        watcher = _StepWatcher(self.limit, self.status, again)
        if self.limit.reached:
            watcher.stopped_in = ""
            return watcher
        watcher.close(
            probe, self.supervisor.run(probe, request, python=self.python, remedies=remedies, watcher=watcher)
        )
        return watcher


def facts_of(steps: Steps) -> Record:
    return merge_records(step.facts for step in steps.values())
