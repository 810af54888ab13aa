"""Each case with its verdict, for the formats that list them all."""

from typing import Literal, NamedTuple

from preflight.model.dataset import Case
from preflight.model.finding import Severity
from preflight.model.report import Outcome, Report, ReportedFinding
from preflight.model.volume import Volume
from preflight.reports.wording import crashed, location

CaseVerdict = Literal["fail", "warning", "incomplete", "pass"]


class CaseRow(NamedTuple):
    case: Case
    verdict: CaseVerdict
    findings: list[ReportedFinding]
    """Its errors and warnings."""
    splits: list[str]

    @property
    def volume(self) -> Volume | None:
        """What stands for the case: its first image, else its label."""
        return next(iter(self.case.images or self.case.labels), None)

    @property
    def checks(self) -> list[str]:
        return list(dict.fromkeys(finding.check for finding in self.findings))

    def message(self, finding: ReportedFinding) -> str:
        """The first line. A finding about several cases describes its first file, which may be another case's."""
        line = finding.message.partition("\n")[0]
        if finding.case == self.case.id or not finding.files or finding.files[0] in self.case.files:
            return f"{inside}: {line}" if (inside := location(finding)) else line
        return f"named with {finding.files[0]}: {line}"

    @property
    def shape(self) -> str:
        return "x".join(map(str, self.volume.shape)) if self.volume else ""

    @property
    def spacing(self) -> str:
        return "x".join(f"{size:.4g}" for size in (self.volume and self.volume.spacing) or ())

    @property
    def classes(self) -> list[float]:
        """The label values that occur, without 0."""
        return sorted({c.value for label in self.case.labels for c in label.stats.classes or () if c.value})


def case_rows(outcome: Outcome) -> list[CaseRow]:
    """The dataset's cases, then those that only a finding names."""
    if outcome.dataset is None:
        return []
    touched = outcome.findings_by_case()
    known = {case.id for case in outcome.dataset.cases}
    cases = [*outcome.dataset.cases, *(Case(id=id, complete=False) for id in touched if id not in known)]
    splits: dict[str, list[str]] = {}
    for split in outcome.dataset.splits:
        for id in split.cases if split.role != "other" else ():
            splits.setdefault(id, []).append(split.name)
    broke = bool(crashed(outcome.report))
    rows = []
    for case in cases:
        findings = touched.get(case.id, [])
        verdict = _verdict(findings, outcome.report, fully_checked=case.complete and not broke)
        rows.append(CaseRow(case, verdict, findings, splits.get(case.id) or (["test"] if case.test else [])))
    return rows


def _verdict(findings: list[ReportedFinding], report: Report, *, fully_checked: bool) -> CaseVerdict:
    if any(report.strict or finding.severity is Severity.ERROR for finding in findings):
        return "fail"
    if findings:
        return "warning"
    return "pass" if fully_checked else "incomplete"
