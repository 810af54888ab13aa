"""The data behind the case table, which the page's script sorts, filters and shows a page at a time."""

import math
from collections.abc import Sequence
from typing import TypedDict

from preflight.model.report import ReportedFinding
from preflight.reports.escaping import clipped, plain
from preflight.reports.groups import CaseRow
from preflight.reports.html.overview import number
from preflight.reports.wording import subject

_FINDINGS_A_CASE = 8
_MESSAGE_BYTES = 1_500_000
_CLASSES_NAMED = 8
_WORST_FIRST = ("fail", "warning", "incomplete", "pass")
_COLUMNS = ("Case", "Verdict", "Checks", "Split", "Shape", "Spacing", "Type", "Min", "Max", "Classes")

Cell = str | tuple[str, float]
"""Text, or text with the number by which it sorts."""
Listed = tuple[str, str, str, str]
"""A finding's severity, check, file and message."""


class Contents(TypedDict):
    columns: list[str]
    """Those in which some case has something to show."""
    rows: list[list[Cell]]
    checks: list[str]
    findings: list[Listed]
    details: dict[int, list[int]]
    """For a row, the indices of its findings."""


def contents(rows: Sequence[CaseRow]) -> Contents:
    rows = sorted(rows, key=lambda row: _WORST_FIRST.index(row.verdict))
    cells = [_cells(row) for row in rows]
    used = [index for index in range(len(_COLUMNS)) if any(line[index] for line in cells)]
    findings, details = _details(rows)
    return Contents(
        columns=[_COLUMNS[index] for index in used],
        rows=[[line[index] for index in used] for line in cells],
        checks=sorted({check for row in rows for check in row.checks}),
        findings=findings,
        details=details,
    )


def _cells(row: CaseRow) -> list[Cell]:
    volume = row.volume
    stats = row.case.images[0].stats if row.case.images else None
    classes = row.classes
    return [
        plain(row.case.id),
        row.verdict,
        " ".join(row.checks),
        plain(clipped(", ".join(row.splits), 60)),
        (row.shape, math.prod(volume.shape)) if volume else "",
        (row.spacing, _finite(math.prod(volume.spacing))) if volume and volume.spacing else "",
        plain(volume.dtype) if volume else "",
        (number(stats.minimum), _finite(stats.minimum)) if stats else "",
        (number(stats.maximum), _finite(stats.maximum)) if stats else "",
        " ".join(f"{value:g}" for value in classes) if len(classes) <= _CLASSES_NAMED else f"{len(classes)} values",
    ]


def _finite(value: float) -> float:
    return float(f"{value:.5g}") if abs(value) < 1e300 else 0


def _details(rows: Sequence[CaseRow]) -> tuple[list[Listed], dict[int, list[int]]]:
    indices: dict[ReportedFinding, int] = {}
    findings: list[Listed] = []
    details: dict[int, list[int]] = {}
    room = _MESSAGE_BYTES
    for position, row in enumerate(rows):
        for finding in row.findings[:_FINDINGS_A_CASE]:
            if finding not in indices and room > 0:
                indices[finding] = len(findings)
                message = clipped(finding.message.partition("\n")[0], 400)
                findings.append((finding.severity.value, finding.check, plain(subject(finding)), plain(message)))
                room -= len(ascii(findings[-1]))
            if finding in indices:
                details.setdefault(position, []).append(indices[finding])
    return findings, details
