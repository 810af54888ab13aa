"""What follows the # in the address of a finding or a case."""

from collections import Counter
from collections.abc import Iterable, Sequence

import xxhash

from preflight.model.report import Report, ReportedFinding
from preflight.model.text import encodable
from preflight.reports.groups import CaseRow
from preflight.reports.wording import case_address


class Addresses:
    def __init__(self, report: Report, rows: Sequence[CaseRow]) -> None:
        self.row_of = {row.case.id: index for index, row in enumerate(rows)}
        self._cases = set(map(encodable, self.row_of))
        self._owners: dict[str, str | None] = {}
        for row in rows:
            for path in map(encodable, row.case.files):
                self._owners[path] = None if path in self._owners else row.case.id
        self._findings = dict(_numbered((*report.findings, *report.waived)))

    def finding(self, finding: ReportedFinding) -> str:
        return self._findings[id(finding)]

    def case_of_file(self, path: str) -> str | None:
        """None for a file of no case, or of several."""
        owner = self._owners.get(path)
        return None if owner is None else case_address(owner)

    def case_of_finding(self, finding: ReportedFinding) -> str | None:
        """That of its faulty file, since a finding about several slices has their scan as its case."""
        named = case_address(finding.case) if finding.case is not None and finding.case in self._cases else None
        return (self.case_of_file(finding.files[0]) if finding.files else None) or named


def _numbered(findings: Iterable[ReportedFinding]) -> Iterable[tuple[int, str]]:
    """An address comes from what a finding is about, so that it still holds in the next report."""
    seen: Counter[str] = Counter()
    for finding in findings:
        about = ascii((finding.files[:1], finding.case, finding.location))
        address = f"{finding.check}-{xxhash.xxh32_hexdigest(about.encode())}"
        seen[address] += 1
        yield id(finding), address if seen[address] == 1 else f"{address}-{seen[address]}"
