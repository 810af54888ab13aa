"""Findings by check, the way every format presents them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from preflight.model.finding import Severity
from preflight.model.report import ReportedFinding
from preflight.reports.wording import count, scope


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
