"""The terminal report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from preflight.model.finding import Severity
from preflight.model.report import Outcome, Report, ReportedFinding
from preflight.reports import Style, dataset, overlays, repairs, wording
from preflight.reports.escaping import plain, plain_lines
from preflight.reports.groups import FindingGroup, by_check, by_fix

_FINDINGS_SHOWN = {Severity.ERROR: 5, Severity.WARNING: 3, Severity.INFO: 3}
_OTHER_FILES_SHOWN = 2
_DESCRIBED = ("scan", "nnunet plan")


def render(outcome: Outcome, style: Style) -> str:
    report = outcome.report
    # A dataset gives notes by the dozen, while those of the other commands are part of the answer.
    brief = report.summary.layout is not None and not style.verbose
    groups = by_check(report.findings)
    verdict = style.paint(report.verdict.upper(), report.verdict) + plain(wording.after_verdict(report))
    findings = [
        *(_with_overlay(group, outcome, style) for group in groups if not brief or group.severity is not Severity.INFO),
        *([_notes(groups, style)] if brief else []),
    ]
    blocks = [
        _heading(outcome, style),
        repairs.made(report.changes, style),
        *(findings if outcome.plan is None else repairs.planned(outcome, outcome.plan, style)),
        _waived(report, style),
        _skipped(report, style),
        [_columns(style.paint("crashed", "incomplete"), plain(wording.breakage(r))) for r in wording.crashed(report)],
        [*(repairs.offer(outcome) if outcome.plan is None else ()), verdict],
    ]
    return "\n\n".join(text for block in blocks if (text := "\n".join(block))) + "\n"


def group_lines(group: FindingGroup, style: Style, limit: int | None = None) -> Iterator[str]:
    """A check's heading, then its findings with each fix once. `limit` overrides the style's."""
    yield _columns(_title(group, style), group.extent)
    shown = group.worst(limit or (None if style.verbose else _FINDINGS_SHOWN[group.severity]))
    hidden = len(group.findings) - len(shown)
    where = "the JSON report" if limit else "--verbose"
    more = [style.paint(f"  ... {hidden:,} more ({where} lists them)", "faint")] if hidden else []
    fixes = by_fix(shown)
    for fix, findings in fixes.items():
        for finding in findings:
            yield from _finding(finding, style, all_files=style.verbose and not limit)
        if len(fixes) == 1:
            yield from more
        if fix:
            yield from _hanging(f"  {style.paint('fix:', 'fix')} ", plain_lines(fix, findings[0].files), 7)
    if len(fixes) > 1:
        yield from more


def _with_overlay(group: FindingGroup, outcome: Outcome, style: Style) -> Iterator[str]:
    yield from group_lines(group, style)
    for label, text in overlays.steps(outcome, group.worst(None if style.verbose else _FINDINGS_SHOWN[group.severity])):
        yield f"  {style.paint(f'{label}:', 'fix')} {plain(text)}"


def _heading(outcome: Outcome, style: Style) -> Iterator[str]:
    summary = outcome.report.summary
    name = style.paint(plain(summary.name), "strong")
    yield _columns(name, plain(wording.layout(summary)), wording.amounts(summary))
    for label, text in wording.remarks(summary):
        yield style.paint(f"  {label}: {plain(text)}", "faint")
    if outcome.dataset and outcome.report.command in _DESCRIBED:
        yield from map(plain, dataset.lines(outcome.dataset))


def _title(group: FindingGroup, style: Style) -> str:
    return _columns(style.paint(group.severity.value, group.severity.value), style.paint(group.check, "strong"))


def _finding(finding: ReportedFinding, style: Style, *, all_files: bool) -> Iterator[str]:
    subject = plain(wording.subject(finding))
    yield from _hanging(f"  {subject}  " if subject else "  ", plain_lines(finding.message, finding.files), 4)
    others = [path for path in finding.files[1:] if path not in finding.message]
    if all_files:
        yield from (style.paint(f"    with {plain(path)}", "faint") for path in others)
    elif others and not finding.case:  # the other files of one case go without saying
        rest = len(others) - _OTHER_FILES_SHOWN
        named = plain(", ".join(others[:_OTHER_FILES_SHOWN]))
        yield style.paint(f"    with {named}{f' and {rest:,} more' if rest > 0 else ''}", "faint")


def _notes(groups: Sequence[FindingGroup], style: Style) -> Iterator[str]:
    """Info takes one finding a check, without its fix."""
    for group in groups:
        if group.severity is Severity.INFO:
            first, *rest = group.findings
            lines = plain_lines(first.message, first.files)
            if rest:
                lines[-1] += style.paint(f" (and {len(rest):,} more)", "faint")
            yield from _hanging(_columns(_title(group, style), plain(wording.scope(first))) + "  ", lines, 4)


def _waived(report: Report, style: Style) -> Iterator[str]:
    label = style.paint("waived", "faint")
    if style.verbose:
        for finding in report.waived:
            yield _columns(label, finding.check, plain(wording.subject(finding)), plain(finding.message))
            yield f"  reason: {plain(finding.reason)}"
    else:
        for check, number in Counter(finding.check for finding in report.waived).items():
            yield _columns(label, check, wording.count(number, "finding"))


def _skipped(report: Report, style: Style) -> Iterator[str]:
    if style.verbose:
        for status, results in reversed(wording.by_status(report).items()):
            for result in (result for result in results if result.status == "skipped"):
                yield _columns(style.paint(status, "faint"), result.id, plain(result.reason or ""))
    else:
        for reason, ids in wording.skipped(report).items():
            yield _columns(style.paint("skipped", "faint"), ", ".join(ids), plain(reason))


def _hanging(lead: str, lines: Sequence[str], indent: int) -> Iterator[str]:
    yield lead + lines[0]
    for line in lines[1:]:
        yield (" " * indent + line).rstrip()


def _columns(*parts: str) -> str:
    return "  ".join(part for part in parts if part)
