"""Markdown, for a pull request or the summary of a CI step."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from preflight.model.report import Outcome, Report, ReportedFinding
from preflight.reports import Style, wording
from preflight.reports.escaping import clipped, plain, plain_lines
from preflight.reports.groups import FindingGroup, by_check, by_fix

_FINDINGS_SHOWN = 10
_MAX_BYTES = 1_000_000
_CUT_SHORT = "_The report is cut short here; the JSON report has the rest._\n"

# Forges turn these into links, mentions or emoji after they have undone every backslash.
_LINKED = re.compile(r"@|://|www\.|[#!~%&$]\w|:[\w+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#!{}]")
_BLOCK_START = re.compile(r"^(\d*)([-+=.)])")


def render(outcome: Outcome, style: Style) -> str:
    if style.verbose:
        return "\n".join(_sections(outcome.report, None))
    return within(outcome.report, _MAX_BYTES)


def within(report: Report, max_bytes: int) -> str:
    """Whole sections, the verdict first, for as long as they fit."""
    room = max_bytes - len(_CUT_SHORT)
    kept: list[str] = []
    for section in _sections(report, _FINDINGS_SHOWN):
        room -= len(section.encode()) + 1
        if room < 0:
            return "\n".join([*kept, _CUT_SHORT]) if kept else ""
        kept.append(section)
    return "\n".join(kept)


def _sections(report: Report, limit: int | None) -> Iterator[str]:
    summary = report.summary
    yield f"## preflight {_text(report.command)}: {report.verdict.upper()}\n"
    about = [_code(summary.name), _text(wording.layout(summary)), wording.amounts(summary)]
    yield " · ".join(part for part in about if part) + "\n"
    yield _list(
        [
            f"**{wording.tally(report)}** in {wording.duration(report.seconds)}",
            *(f"**{_text(gap.strip())}**" for gap in wording.gaps(report)),
            *(_text(wording.breakage(result)) for result in wording.crashed(report)),
            *(f"{label}: {_text(text)}" for label, text in wording.remarks(summary)),
        ]
    )
    for group in by_check(report.findings):
        yield "\n".join(_group(group, limit))
    if waived := Counter(finding.check for finding in report.waived):
        yield "### Waived\n\n" + _list(f"{_code(id)}: {wording.count(n, 'finding')}" for id, n in waived.items())
    every_skip = [result for result in report.checks if result.status == "skipped"]
    if skipped := wording.by_status(report).get("skipped") if limit else every_skip:
        reasons = _list(f"{_code(result.id)}: {_text(result.reason or '')}" for result in skipped)
        yield f"<details><summary>{wording.count(len(skipped), 'check')} skipped</summary>\n\n{reasons}\n</details>\n"


def _group(group: FindingGroup, limit: int | None) -> Iterator[str]:
    yield f"### {group.severity} {_code(group.check)}{f' ({group.extent})' if group.extent else ''}\n"
    shown = group.worst(limit)
    for fix, findings in by_fix(shown).items():
        yield _list(map(_finding, findings))
        if fix:
            yield f"**Fix:** {_paragraph(plain_lines(clipped(fix), findings[0].files), '')}\n"
    if hidden := len(group.findings) - len(shown):
        yield f"_{hidden:,} more; `--verbose` lists them._\n"


def _finding(finding: ReportedFinding) -> str:
    message = _paragraph(plain_lines(clipped(finding.message), finding.files), "  ")
    return f"{_code(wording.subject(finding))} {message}".lstrip()


def _list(items: Iterable[str]) -> str:
    return "".join(f"- {item}\n" for item in items)


def _paragraph(lines: Sequence[str], margin: str) -> str:
    """Lines after the first are commands, JSON or a stack, so they go into a block that can be copied."""
    first, *rest = lines
    if not rest:
        return _text(first)
    fence = _backticks("\n".join(rest), 3)
    return "\n".join([_text(first), *(margin + line for line in (fence, *rest, fence))])


def _text(text: str) -> str:
    words = (_code(word) if _LINKED.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in plain(text).split())
    return _BLOCK_START.sub(r"\1\\\2", " ".join(words))


def _code(text: str) -> str:
    text = plain(text)
    ticks = _backticks(text, 1)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}" if text else ""


def _backticks(text: str, at_least: int) -> str:
    """A delimiter that nothing in the text can close."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
