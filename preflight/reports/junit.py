"""JUnit XML: one test a check."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from preflight.model.report import CheckResult, Outcome
from preflight.reports import Style, wording
from preflight.reports.escaping import plain
from preflight.reports.groups import FindingGroup, groups_of_each_check
from preflight.reports.text import group_lines

_FINDINGS_SHOWN = 50


def render(outcome: Outcome, style: Style) -> str:
    report = outcome.report
    statuses = Counter(result.status for result in report.checks)
    totals = {
        "tests": str(len(report.checks)),
        "failures": str(statuses["failed"]),
        "errors": str(statuses["crashed"]),
        "time": f"{report.seconds:.2f}",
    }
    # GitLab keeps one test of each class and name, so the class tells the datasets of a pipeline apart.
    name = plain(f"preflight.{report.command}.{report.summary.name}")
    root = Element("testsuites", totals, name="preflight")
    suite = SubElement(root, "testsuite", totals, name=name, skipped=str(statuses["skipped"]))
    groups = groups_of_each_check(report.findings)
    seen: Counter[str] = Counter()
    for result in report.checks:
        id = plain(result.id)
        seen[id] += 1
        test = SubElement(suite, "testcase", classname=name, name=id if seen[id] == 1 else f"{id} ({seen[id]})")
        _describe(test, result, groups.get(result.id, []), style)
    SubElement(suite, "system-out").text = plain(report.verdict.upper() + wording.after_verdict(report))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _describe(test: Element, result: CheckResult, groups: Sequence[FindingGroup], style: Style) -> None:
    limit = None if style.verbose else _FINDINGS_SHOWN
    details = "\n".join(line for group in groups for line in group_lines(group, Style(style.verbose), limit))
    if result.status == "failed":
        failure = SubElement(test, "failure", message=plain(groups[0].headline if groups else result.reason or ""))
        failure.text = details
        return
    if result.status == "crashed":
        SubElement(test, "error", message=plain(wording.breakage(result)))
    elif result.status == "skipped":
        SubElement(test, "skipped", message=plain(result.reason or ""))
    if details:
        SubElement(test, "system-out").text = details
