"""One row a case, with its verdict."""

import csv
import io
import re

from preflight.model.finding import Severity
from preflight.model.report import Outcome
from preflight.reports import Style
from preflight.reports.escaping import plain
from preflight.reports.groups import CaseRow, case_rows

COLUMNS = (
    *("case", "verdict", "errors", "warnings", "checks", "patient", "splits"),
    *("shape", "spacing", "dtype", "minimum", "maximum", "classes", "files", "messages"),
)
_MESSAGES_SHOWN = 10

# Where a cell could start a formula. In many locales a spreadsheet splits at semicolons, whatever the quoting.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")


def render(outcome: Outcome, style: Style) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for row in case_rows(outcome):
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in _cells(row, style))
    return text.getvalue()


def _cells(row: CaseRow, style: Style) -> tuple[str | float, ...]:
    errors = sum(finding.severity is Severity.ERROR for finding in row.findings)
    image = row.case.images[0] if row.case.images else None
    shown = row.findings if style.verbose else row.findings[:_MESSAGES_SHOWN]
    return (
        row.case.id,
        row.verdict,
        errors,
        len(row.findings) - errors,
        " ".join(row.checks),
        row.case.patient or "",
        " | ".join(row.splits),
        row.shape,
        row.spacing,
        row.volume.dtype if row.volume else "",
        image.stats.minimum if image else "",
        image.stats.maximum if image else "",
        " ".join(f"{value:g}" for value in row.classes),
        " | ".join(row.case.files),
        " | ".join(map(row.message, shown)),
    )


def _inert(cell: str) -> str:
    return _FORMULA.sub(r"\1'", plain(cell))
