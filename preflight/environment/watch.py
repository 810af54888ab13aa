"""Follow one process of a probe through its steps, and tell a hang from a slow machine."""

import re
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from preflight.environment.steps import rules_for
from preflight.model.trial import Trial
from preflight.processes import children
from preflight.processes.supervisor import ProbeRun, Record, tail

_LOOK_EVERY = 0.5
_IDLE_CPU_SECONDS = 0.1


@dataclass
class StepRun:
    records: list[Record] = field(default_factory=list)
    trial: Trial = field(default_factory=lambda: Trial("hung"))

    @property
    def facts(self) -> Record:
        """The records laid over one another."""
        return {name: value for record in self.records for name, value in record.items()}

    def every(self, name: str) -> list[Record]:
        return [record[name] for record in self.records if name in record]


class Watch:
    def __init__(self) -> None:
        self.steps: dict[str, StepRun] = {}
        self.finished = False
        self._current: str | None = None
        self._waiting = False
        self._began = self._heard = self._looked = self._stirred = time.monotonic()
        self._cpu = 0.0
        self._ending: Trial | None = None
        self._litter: list[str] = []

    def hear(self, record: Record) -> None:
        self._heard = self._stirred = time.monotonic()
        if "began" in record:
            self._current, self._began, self._waiting = record["began"], self._heard, False
            self.steps[record["began"]] = StepRun()
        elif "finished" in record:
            self.finished = True
        elif "litter" in record:
            self._litter.append(record["litter"])
        elif self._current and "ended" in record:
            self._end(self._current, Trial(record["ended"], record.get("detail", "")), record["seconds"])
        elif self._current:
            self._waiting |= "waiting" in record
            self.steps[self._current].records.append(record)

    def give_up(self, pid: int, output: Path) -> bool:
        now = time.monotonic()
        if now - self._looked < _LOOK_EVERY:
            return False
        self._looked = now
        rules = rules_for(self._current or "")
        fatal = rules.fatal and re.search(rf"(?m)^.*({rules.fatal}).*\n", tail(output))
        if fatal:
            self._ending = Trial("failed", fatal.group().strip())
        elif now - self._heard > (rules.wait if self._waiting and rules.wait else rules.deadline):
            self._ending = Trial("hung", f"no answer within {now - self._heard:.0f} s")
        elif self._waiting and rules.patience and self._idle_seconds(pid, now) > rules.patience:
            self._ending = Trial("hung", f"every process slept for {rules.patience:g} s")
        return self._ending is not None

    def close(self, probe: str, run: ProbeRun) -> None:
        """Account for a process that ended before its probe did, and remove what a killed one leaves behind."""
        for folder in self._litter:
            shutil.rmtree(folder, ignore_errors=True)
        if self.finished or (not self._current and not all(step.trial.passed for step in self.steps.values())):
            return
        name = self._current or probe
        self.steps.setdefault(name, StepRun())
        self._end(name, self._ending or _crash(run), time.monotonic() - self._began)

    def _end(self, name: str, trial: Trial, seconds: float) -> None:
        step = self.steps[name]
        doing = "" if trial.passed else step.facts.get("doing", "")
        step.trial = replace(trial, detail=f"{trial.detail} {doing}".strip(), seconds=round(seconds, 2))
        self._current = None

    def _idle_seconds(self, pid: int, now: float) -> float:
        if now - self._heard > 1:  # a healthy step is over before psutil is even imported
            cpu = children.activity(pid)
            if cpu is None or abs(cpu - self._cpu) > _IDLE_CPU_SECONDS:
                self._cpu, self._stirred = cpu or self._cpu, now
        return now - self._stirred


def _crash(run: ProbeRun) -> Trial:
    # The last words are those before the stack that Python dumps on a fatal signal.
    lines = run.output.partition("Fatal Python error")[0].strip().splitlines()
    ending = children.describe_exit(run.status or 0)
    detail = f"{ending} after: {lines[-1].strip()[:300]}" if lines else ending
    return Trial("crashed", detail, signal=children.signal_name(run.status))
