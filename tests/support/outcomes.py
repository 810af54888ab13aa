"""Outcomes put together by hand, for tests of how they are shown."""

from preflight.model.dataset import Case, Dataset
from preflight.model.finding import Severity
from preflight.model.report import CheckResult, Outcome, Report, ReportedFinding, Summary

LIVER = Summary(
    name="Dataset501_Liver",
    description="nnU-Net v2",
    layout="nnunet",
    reader="SimpleITK",
    cases=131,
    files=262,
    bytes=27_400_000_000,
)

AWKWARD_NAMES = (
    "<img src=x onerror=window.acted=1>",
    "</script><script>window.acted=1</script>",
    "\"'><b id=acted>&amp;",
    "[link](report.md) ![picture](x.png) *bold* _thin_ ~~gone~~ $x$ | cell",
    "``` `code` @someone www.example.org",
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "a\n::error::forged\r\nPASS",
    "::error::forged",
    "##[error]forged",
    "=1+1",
    "a;@SUM(1)",
    "]]>\x00\x0b\ufffe",
    "photo\u202egnp.nii",
    "caf\udce9",
    "{{ 7 * 7 }}",
)


def finding(check="file-truncated", severity="error", files=("a.nii",), message="cut short", fix="Copy it.", case=None):
    return ReportedFinding(
        check=check, severity=Severity(severity), files=tuple(files), case=case, message=message, fix=fix
    )


def outcome(*findings, checks=(), cases=None, summary=LIVER, **fields):
    """The checks behind the findings, and the verdict, follow from the findings."""
    failed = {item.check for item in findings if item.severity == "error"}
    ids = dict.fromkeys(item.check for item in findings)
    results = (*(CheckResult(id, "failed" if id in failed else "passed") for id in ids), *checks)
    broke = any(result.status == "crashed" for result in results)
    report = Report(
        schema_version=1,
        preflight_version="0.1.0",
        command="scan",
        verdict="fail" if failed else "incomplete" if broke else "pass",
        summary=summary,
        findings=findings,
        checks=results,
        seconds=41.0,
        **fields,
    )
    if cases is None:
        return Outcome(report)
    return Outcome(report, Dataset(root="/data", name=summary.name, layout="nnunet", title="nnU-Net v2", cases=cases))


def outcome_that_quotes(name):
    """The name stands wherever a dataset can put one."""
    return outcome(
        finding(files=(name, f"{name}2"), message=f"{name} is cut short", fix=f"Copy {name} again.", case=name),
        finding("label-empty", "warning", files=(), message=name, fix=name),
        finding("label-note", "info", files=(name,), message=name),
        checks=(CheckResult("acme-skip", "skipped", name), CheckResult("acme-crash", "crashed", name)),
        cases=(Case(id=name, files=(name,), patient=name),),
        summary=Summary(name=name, layout="nnunet", cases=1, unread={name: 1}, inferred=(name,)),
        unchecked=(name,),
        facts={"environment": {name: [name]}},
    )
