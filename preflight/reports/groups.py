"""Findings by check and by case, the way every format presents them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from preflight.model.dataset import Case
from preflight.model.finding import Severity
from preflight.model.report import Outcome, Report, ReportedFinding
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.reports.wording import count, crashed, location, scope

CaseVerdict = Literal["fail", "warning", "incomplete", "pass"]
_VALUES_NAMED = 12


class FindingGroup(NamedTuple):
    """What one check found at one severity."""

    check: str
    severity: Severity
    findings: list[ReportedFinding]

    @property
    def extent(self) -> str:
        """How much is affected; empty for a lone finding about no file."""
        # A finding about one case blames its first file, and names the others for comparison.
        if blamed := {path for finding in self.findings for path in finding.files[: 1 if finding.case else None]}:
            return count(len(blamed), "file")
        return count(len(self.findings), "finding") if len(self.findings) > 1 else ""

    @property
    def headline(self) -> str:
        """The first finding on one line, and how many follow."""
        first = self.findings[0]
        line = ": ".join(part for part in (scope(first), first.message.partition("\n")[0]) if part)
        return f"{line} (and {len(self.findings) - 1:,} more)" if len(self.findings) > 1 else line

    def worst(self, limit: int | None) -> list[ReportedFinding]:
        """Those that touch the most files, with as many different fixes as fit, in the check's own order."""
        return self.split(limit, limit)[0] if limit else self.findings

    def split(self, few: int, limit: int | None) -> tuple[list[ReportedFinding], list[ReportedFinding]]:
        """The worst few, and those that come next, up to `limit` in all."""
        widest = sorted(range(len(self.findings)), key=lambda index: -len(self.findings[index].files))
        first_with_fix: dict[str, int] = {}
        for index in widest:
            first_with_fix.setdefault(self.findings[index].fix, index)
        ranked = list(dict.fromkeys([*first_with_fix.values(), *widest]))
        return [self.findings[i] for i in sorted(ranked[:few])], [self.findings[i] for i in sorted(ranked[few:limit])]


def by_check(findings: Iterable[ReportedFinding]) -> list[FindingGroup]:
    """In the order of the report, which puts the most serious first, and in a log the first cause."""
    groups: dict[tuple[str, Severity], list[ReportedFinding]] = {}
    for finding in findings:
        groups.setdefault((finding.check, finding.severity), []).append(finding)
    return [FindingGroup(check, severity, members) for (check, severity), members in groups.items()]


def groups_of_each_check(findings: Iterable[ReportedFinding]) -> dict[str, list[FindingGroup]]:
    """For the formats that have one entry a check, whatever severities it gave."""
    checks: dict[str, list[FindingGroup]] = {}
    for group in by_check(findings):
        checks.setdefault(group.check, []).append(group)
    return checks


def by_fix(findings: Sequence[ReportedFinding]) -> dict[str, list[ReportedFinding]]:
    fixes: dict[str, list[ReportedFinding]] = {}
    for finding in findings:
        fixes.setdefault(finding.fix, []).append(finding)
    return fixes


class CaseRow(NamedTuple):
    case: Case
    verdict: CaseVerdict
    findings: list[ReportedFinding]
    """Its errors and warnings."""
    splits: list[str]
    named: Mapping[int, frozenset[str]]
    """The files of each finding, by its `id()`. One finding may name every case, so the rows share these."""

    @property
    def volume(self) -> Volume | None:
        """What stands for the case: its first image, else its label."""
        return next(iter(self.case.images or self.case.labels), None)

    @property
    def checks(self) -> list[str]:
        return list(dict.fromkeys(finding.check for finding in self.findings))

    def message(self, finding: ReportedFinding) -> str:
        """The first line. A finding about several cases describes its first file, so the others get their own facts."""
        line = finding.message.partition("\n")[0]
        own = set(map(encodable, self.case.files))
        if finding.case == encodable(self.case.id) or not finding.files or finding.files[0] in own:
            return f"{inside}: {line}" if (inside := location(finding)) else line
        if any(path in line for path in own):
            return f"{finding.files[0]} {line}"
        volumes = (*self.case.images, *self.case.labels)
        volume = next((v for v in volumes if encodable(v.path) in self.named[id(finding)]), None)
        among = f"one of {count(len(finding.files), 'file')} in this finding, with {finding.files[0]}"
        return f"{_described(volume, is_label=volume in self.case.labels)}; {among}" if volume else among

    @property
    def shape(self) -> str:
        return _shape(self.volume) if self.volume else ""

    @property
    def spacing(self) -> str:
        return _spacing(self.volume) if self.volume else ""

    @property
    def classes(self) -> list[float]:
        """The label values that occur, without 0."""
        return sorted({c.value for label in self.case.labels for c in label.stats.classes or () if c.value})


def _shape(volume: Volume) -> str:
    return "x".join(map(str, volume.shape))


def _spacing(volume: Volume) -> str:
    return "x".join(f"{size:.4g}" for size in volume.spacing or ())


def _described(volume: Volume, *, is_label: bool) -> str:
    stats, grid = volume.stats, f"{_shape(volume)} {volume.dtype}"
    grid += f" at {_spacing(volume)} mm, {volume.geometry.orientation}" if volume.geometry else ""
    if is_label and stats.classes:
        values = ", ".join(f"{found.value:g}" for found in stats.classes[:_VALUES_NAMED])
        more = ", ..." * (len(stats.classes) > _VALUES_NAMED)
        return f"{encodable(volume.where)} has the values {values}{more} ({grid})"
    ends = stats.percentile(0.5), stats.percentile(99.5)
    low, high = (f"{end:.0f}" if 1000 <= abs(end) < 1e10 else f"{end:.4g}" for end in ends)
    return f"{encodable(volume.where)} has 99% of its sampled intensities from {low} to {high} ({grid})"


def case_rows(outcome: Outcome) -> list[CaseRow]:
    """The dataset's cases, then those that only a finding names."""
    if outcome.dataset is None:
        return []
    touched = outcome.findings_by_case()
    known = {case.id for case in outcome.dataset.cases}
    cases = [*outcome.dataset.cases, *(Case(id=id, complete=False) for id in touched if id not in known)]
    splits: dict[str, list[str]] = {}
    for split in outcome.dataset.splits:
        for name in split.cases if split.role != "other" else ():
            splits.setdefault(name, []).append(split.name)
    broke = bool(crashed(outcome.report))
    named = {id(finding): frozenset(finding.files) for finding in outcome.report.findings}
    rows = []
    for case in cases:
        findings = touched.get(case.id, [])
        verdict = _verdict(findings, outcome.report, fully_checked=case.complete and not broke)
        rows.append(CaseRow(case, verdict, findings, splits.get(case.id) or (["test"] if case.test else []), named))
    return rows


def _verdict(findings: list[ReportedFinding], report: Report, *, fully_checked: bool) -> CaseVerdict:
    if any(report.strict or finding.severity is Severity.ERROR for finding in findings):
        return "fail"
    if findings:
        return "warning"
    return "pass" if fully_checked else "incomplete"
