"""The phrases that the formats share. They are not escaped yet."""

import re
from collections import Counter

from preflight.model.finding import Severity
from preflight.model.report import CheckResult, Report, ReportedFinding, Summary
from preflight.model.text import encodable
from preflight.model.units import size_text

_EXTENSIONS_NAMED = 8
_PLUGIN = "plugin:"
_COUNTED = ("failed", "crashed", "warned", "passed", "skipped")
_NOT_COUNTED = {"explained": "explained", "deselected": "deselected", "does-not-apply": "not applicable"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value + 0.0:.4g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} h {minutes % 60} min"


def layout(summary: Summary) -> str:
    title = summary.description or summary.layout or ""
    return f"{title}, read with {summary.reader}" if summary.reader and summary.reader not in title else title


def amounts(summary: Summary) -> str:
    parts = [count(number, noun) for number, noun in ((summary.cases, "case"), (summary.files, "file")) if number]
    return ", ".join([*parts, size_text(summary.bytes)] if summary.bytes else parts)


def remarks(summary: Summary) -> list[tuple[str, str]]:
    """What was inferred and what was not read, each with its label."""
    texts = {"inferred": "; ".join(summary.inferred), "not read": _unread(summary.unread)}
    return [(label, text) for label, text in texts.items() if text]


def _unread(by_extension: dict[str, int]) -> str:
    commonest = Counter(by_extension).most_common()
    parts = [
        f"{number:,} {'without an extension' if extension == '(none)' else extension}"
        for extension, number in commonest
    ]
    if rest := sum(number for _, number in commonest[_EXTENSIONS_NAMED:]):
        parts[_EXTENSIONS_NAMED:] = [f"{rest:,} of other kinds"]
    return ", ".join(parts)


def subject(finding: ReportedFinding) -> str:
    """What stands in front of a message: the faulty file, else the case, and the place inside it."""
    name = finding.files[0] if finding.files else finding.case or ""
    inside = location(finding)
    return f"{name} ({inside})" if name and inside else name or inside


def location(finding: ReportedFinding) -> str:
    """For example "key raw, row 3", without the parts that the message already gives."""
    at, message = finding.location, finding.message
    if at is None:
        return ""
    numbers = {"row": at.row, "slice": at.slice, "line": at.line}
    parts = [
        f"{word} {number}"
        for word, number in numbers.items()
        if number is not None and not re.search(rf"\b{word}s? (?:{number}|{number:,})(?!,?\d)", message, re.IGNORECASE)
    ]
    # A key such as "label" is also an ordinary word, so it counts only in quotes or after the file's name.
    if at.key and not any(form in message for form in (f"'{at.key}'", f'"{at.key}"', f":{at.key}")):
        parts.insert(0, f"key {at.key}")
    return ", ".join(parts)


def scope(finding: ReportedFinding) -> str:
    """The subject, where one line must do for a finding about many files."""
    return count(len(finding.files), "file") if len(finding.files) > 1 and not finding.case else subject(finding)


def crashed(report: Report) -> list[CheckResult]:
    return [result for result in report.checks if result.status == "crashed"]


def breakage(result: CheckResult) -> str:
    if result.id.startswith(_PLUGIN):
        return f"the plugin {result.id.removeprefix(_PLUGIN)} did not load: {result.reason}"
    return f"the check {result.id} crashed: {result.reason}"


def by_status(report: Report) -> dict[str, list[CheckResult]]:
    """The statuses that occur, most serious first. A check that shows warnings and no error has "warned".

    Only a check that applies and could not run is "skipped". The other kinds of skip come last, under their own names.
    """
    warned = {finding.check for finding in report.findings if finding.severity is Severity.WARNING}
    statuses: dict[str, list[CheckResult]] = {status: [] for status in (*_COUNTED, *_NOT_COUNTED.values())}
    for result in report.checks:
        is_warned = result.id in warned and result.status in ("passed", "skipped")
        statuses["warned" if is_warned else _NOT_COUNTED.get(result.skip or "", result.status)].append(result)
    return {status: results for status, results in statuses.items() if results}


def tally(report: Report) -> str:
    """For example "2 checks failed, 1 warned, 48 passed, 5 skipped"."""
    parts: list[str] = []
    for status, results in by_status(report).items():
        if status in _COUNTED:
            parts.append(f"{len(results):,} {status}" if parts else f"{count(len(results), 'check')} {status}")
    waived = f"; {count(len(report.waived), 'finding')} waived" if report.waived else ""
    return (", ".join(parts) or "no check ran") + waived + _strictness(report)


def _strictness(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    if not report.strict or severities[Severity.ERROR] or not severities[Severity.WARNING]:
        return ""
    return f"; no error, but --strict fails on {count(severities[Severity.WARNING], 'warning')}"


def skipped(report: Report) -> dict[str, list[str]]:
    """The ids of the checks that apply and could not run, by reason."""
    ids: dict[str, list[str]] = {}
    for result in by_status(report).get("skipped", ()):
        ids.setdefault(result.reason or "", []).append(result.id)
    return ids


def gaps(report: Report) -> list[str]:
    """What was not checked, without what the user's own flags already say."""
    return [gap for gap in report.unchecked if gap not in report.unchecked_by_flag]


def case_address(id: str) -> str:
    """The end of a link to a case of the HTML report."""
    from urllib.parse import quote

    return f"#case={quote(encodable(id), safe='')}"


def after_verdict(report: Report) -> str:
    """The verdict line without its first word. A gap stands right beside a pass, since it limits what that is worth."""
    caveat = f" ({'; '.join(gaps(report))})" if gaps(report) else ""
    body = f"{caveat}  {tally(report)}" if report.verdict == "pass" else f"  {tally(report)}{caveat}"
    return f"{body}  {duration(report.seconds)}"
