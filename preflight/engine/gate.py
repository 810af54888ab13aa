"""The checks and the policy of one run: facts in, report out."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from preflight.engine.judge import Judge, Judgement, encodable
from preflight.engine.registry import Registry
from preflight.model.check import Check
from preflight.model.dataset import Dataset
from preflight.model.finding import Severity
from preflight.model.report import SCHEMA_VERSION, CheckResult, Report, ReportedFinding, Summary, Verdict
from preflight.model.settings import Settings
from preflight.model.version import __version__

_GRAVEST_FIRST = list(Severity)


@dataclass(frozen=True)
class Gate:
    registry: Registry
    settings: Settings = field(default_factory=Settings)
    started: float = field(default_factory=time.monotonic)

    def selected(self) -> list[Check]:
        return list(self.registry.checks.values())

    def excludes(self, path: str) -> bool:
        """Whether a file or folder, relative to the dataset, is to be left out."""
        return False

    def report(
        self,
        command: str,
        summary: Summary,
        *,
        dataset: Dataset | None = None,
        facts: Mapping[str, object] | None = None,
        judged: Sequence[Judgement] = (),
        unchecked: Sequence[str] = (),
    ) -> Report:
        """Run every selected check that the dataset or the facts concern.

        `facts` are the subjects of environment checks, under the names that they get in the JSON report.
        `judged` is what voxel checks found in the workers.
        """
        facts = facts or {}
        judge = Judge(dataset, list(facts.values()))
        checks = [check for check in self.selected() if judge.concerns(check) and not check.voxels]
        judgements = [*(judge.run(check, self.settings.options.get(check.id, {})) for check in checks), *judged]
        findings = [finding for judgement in judgements for finding in judgement.findings]
        results = [self._result(judgement) for judgement in judgements]
        results += [CheckResult(f"plugin:{name}", "crashed", why) for name, why in self.registry.failures.items()]
        return Report(
            schema_version=SCHEMA_VERSION,
            preflight_version=__version__,
            command=command,
            verdict=self._verdict(findings, results),
            unchecked=tuple(dict.fromkeys([*_gaps(judgements), *unchecked])),
            summary=summary,
            findings=tuple(sorted(findings, key=lambda finding: _GRAVEST_FIRST.index(finding.severity))),
            checks=tuple(results),
            facts={name: msgspec.to_builtins(subject) for name, subject in facts.items()},
            seconds=round(time.monotonic() - self.started, 2),
        )

    def _fails(self, finding: ReportedFinding) -> bool:
        return finding.severity is Severity.ERROR or (self.settings.strict and finding.severity is Severity.WARNING)

    def _result(self, judgement: Judgement) -> CheckResult:
        id = judgement.check.id
        if judgement.crash:
            return CheckResult(id, "crashed", encodable(judgement.crash))
        if any(map(self._fails, judgement.findings)):
            return CheckResult(id, "failed")
        if judgement.judged or (judgement.findings and not judgement.skips):
            return CheckResult(id, "passed")
        reasons = (reason for reason, _ in judgement.skips)
        return CheckResult(id, "skipped", encodable(next(reasons, f"no {judgement.check.scope} to check")))

    def _verdict(self, findings: Sequence[ReportedFinding], results: Sequence[CheckResult]) -> Verdict:
        if any(map(self._fails, findings)):
            return "fail"
        return "incomplete" if any(result.status == "crashed" for result in results) else "pass"


def _gaps(judgements: Sequence[Judgement]) -> list[str]:
    topics: dict[str, dict[str, None]] = {}
    for judgement in judgements:
        for reason, topic in judgement.skips:
            if topic:
                topics.setdefault(reason, {})[topic] = None
    return [encodable(f"{reason}: {', '.join(names)} not checked") for reason, names in topics.items()]
