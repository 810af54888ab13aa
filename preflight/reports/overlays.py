"""Where a fix says to look at an overlay: the command that draws it, and its address in the HTML report."""

from collections.abc import Iterable

from preflight.model import shell
from preflight.model.report import Outcome, ReportedFinding
from preflight.reports.wording import case_address

_PAGE = "report.html"


def steps(outcome: Outcome, findings: Iterable[ReportedFinding]) -> list[tuple[str, str]]:
    """Each with its label, for the first finding that needs them. They are not escaped yet."""
    finding = next((finding for finding in findings if "overlay" in finding.fix), None)
    if finding is None or outcome.dataset is None:
        return []
    cases = outcome.dataset.cases
    case = next((case.id for case in cases if case.id == finding.case), None) or next(
        (case.id for case in cases if finding.files and finding.files[0] in case.files), None
    )
    address = ("open", (outcome.page or _PAGE) + (case_address(case) if case else ""))
    if outcome.page:
        return [address]
    source, _, *flags = outcome.fix_arguments if outcome.fix_arguments else (outcome.dataset.root, "")
    flags = flags if outcome.report.command == "scan" else []
    return [("draw", shell.join(["preflight", "scan", source, *flags, "--no-env", "-o", _PAGE])), address]
