"""GitHub Actions: the text report for the log, one annotation a check, and the step's summary."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight.model.finding import Severity
from preflight.model.report import Outcome, Report
from preflight.reports import Style, markdown, text, wording
from preflight.reports.escaping import clipped, plain
from preflight.reports.groups import FindingGroup, groups_of_each_check

_SUMMARY_BYTES = 1_000_000  # GitHub drops the whole summary of a step at 1 MiB
_FINDINGS_SHOWN = 3


def render(outcome: Outcome, style: Style) -> str:
    return "".join(_annotations(outcome)) + text.render(outcome, style)


def append_step_summary(report: Report) -> None:
    """An earlier command of the same step may have used part of the room."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "ab") as summary:
            if addition := markdown.within(report, _SUMMARY_BYTES - os.path.getsize(path)):
                summary.write(f"\n{addition}".encode())


def _annotations(outcome: Outcome) -> Iterator[str]:
    """A step shows ten of each level, so each check gets one, the most serious first, and info gets none."""
    groups = groups_of_each_check(outcome.report.findings)
    failed = {result.id for result in outcome.report.checks if result.status == "failed"}
    crashed = {result.id: result for result in wording.crashed(outcome.report)}
    for check, found in groups.items():
        worst = found[0]
        if worst.severity is not Severity.INFO or check in crashed:
            broke = [plain(wording.breakage(crashed.pop(check)))] if check in crashed else []
            level = "error" if broke or check in failed else worst.severity.value
            title = f"{check} ({worst.extent})" if worst.extent else check
            yield _command(level, [*broke, *_lines(found)], title=title, file=_in_repository(worst, outcome))
    for check, result in crashed.items():
        yield _command("error", [plain(wording.breakage(result))], title=check)


def _lines(groups: Sequence[FindingGroup]) -> Iterator[str]:
    for group in groups:
        heading, *lines = text.group_lines(group, Style(), _FINDINGS_SHOWN)
        yield from [heading, *lines] if len(groups) > 1 else (line.removeprefix("  ") for line in lines)


def _in_repository(group: FindingGroup, outcome: Outcome) -> str:
    """The first faulty file, as GitHub must be told it. Data outside the checkout has no such name."""
    files = group.findings[0].files
    if not files or outcome.dataset is None:
        return ""
    checkout = Path(os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or os.curdir))
    path = Path(os.path.normpath(Path(os.path.realpath(outcome.dataset.root), files[0])))
    return path.relative_to(checkout).as_posix() if path.is_relative_to(checkout) else ""


def _command(level: str, lines: Sequence[str], **properties: str) -> str:
    settings = ",".join(f"{name}={_property(value)}" for name, value in properties.items() if value)
    message = clipped("\n".join(lines)).replace("%", "%25").replace("\n", "%0A")
    return f"::{level} {settings}::{message}\n"


def _property(value: str) -> str:
    return plain(value).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
