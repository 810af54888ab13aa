import csv
import io
from xml.etree import ElementTree

import pytest

from preflight.model.dataset import Case
from preflight.model.report import CheckResult
from preflight.reports import github, render
from tests.support.outcomes import finding, outcome

SKIPPED = CheckResult("cuda-driver", "skipped", "no GPU found")
CRASHED = CheckResult("acme-thin", "crashed", "KeyError: 1")
CASES = tuple(Case(id=id, files=(f"{id}.nii",)) for id in "abc")


def verdicts(subject):
    return {row["case"]: row["verdict"] for row in csv.DictReader(io.StringIO(render(subject, "csv")))}


def annotations(subject):
    return [line for line in render(subject, "github").splitlines() if line.startswith("::")]


def flood():
    return outcome(*(finding(f"check-{n % 300}", files=[f"{n}.nii"], message="ü" * 900) for n in range(3000)))


def test_junit_has_one_uniquely_named_test_a_check():
    findings = (finding(), finding(files=["b.nii"]), finding(severity="warning"), finding("label-empty", "warning"))
    suite = ElementTree.fromstring(render(outcome(*findings, checks=[SKIPPED, CRASHED, CRASHED]), "junit"))[0]
    tests = {test.get("name"): test for test in suite.iter("testcase")}
    assert {name: [child.tag for child in test] for name, test in tests.items()} == {
        "file-truncated": ["failure"],
        "label-empty": ["system-out"],
        "cuda-driver": ["skipped"],
        "acme-thin": ["error"],
        "acme-thin (2)": ["error"],
    }
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["5", "1", "2", "1"]
    failure = tests["file-truncated"][0]
    assert failure.get("message") == "a.nii: cut short (and 1 more)"
    assert "b.nii" in failure.text and "fix: Copy it." in failure.text


def test_markdown_gives_verdict_gaps_findings_and_fixes():
    text = render(outcome(finding(fix="Run:\nmv a b"), checks=[SKIPPED], unchecked=("CUDA not checked",)), "markdown")
    assert text.startswith("## preflight scan: FAIL\n")
    for part in ("CUDA not checked", "- `a.nii` cut short", "**Fix:** Run:\n```\nmv a b\n```", "1 check skipped"):
        assert part in text


def test_csv_has_a_row_a_case_with_its_verdict():
    subject = outcome(finding(case="a"), finding(severity="warning", files=["b.nii"]), cases=CASES)
    assert verdicts(subject) == {"a": "fail", "b": "warning", "c": "pass"}


def test_a_warning_fails_its_case_under_strict():
    assert verdicts(outcome(finding(severity="warning"), cases=CASES, strict=True))["a"] == "fail"


def test_a_finding_about_two_cases_counts_for_both():
    subject = outcome(finding(files=["a.nii", "c.nii"], case="a"), cases=CASES)
    assert verdicts(subject) == {"a": "fail", "b": "pass", "c": "fail"}
    assert render(subject, "csv").endswith(',"one of 2 files in this finding, with a.nii"\n')


def test_a_case_does_not_answer_for_another_in_the_same_file():
    cases = tuple(Case(id=id, files=("all.h5",)) for id in "ab")
    assert verdicts(outcome(finding(files=["all.h5"], case="a"), cases=cases)) == {"a": "fail", "b": "pass"}
    assert verdicts(outcome(finding(files=["all.h5"]), cases=cases)) == {"a": "fail", "b": "fail"}


def test_a_case_that_was_not_fully_checked_does_not_pass():
    assert set(verdicts(outcome(checks=[CRASHED], cases=CASES)).values()) == {"incomplete"}
    assert verdicts(outcome(cases=(Case(id="a", complete=False),))) == {"a": "incomplete"}


def test_github_gets_one_annotation_a_check():
    findings = [finding(files=[f"{n}.nii"], message="50% cut") for n in range(40)]
    findings += [finding(severity="warning"), finding("label-empty", "warning"), finding("dtype-mixed", "info")]
    lines = annotations(outcome(*findings, checks=[CRASHED]))
    assert [line.split("::")[1] for line in lines] == [
        "error title=file-truncated (40 files)",
        "warning title=label-empty (1 file)",
        "error title=acme-thin",
    ]
    assert "0.nii  50%25 cut%0A" in lines[0] and "37 more" in lines[0]


@pytest.mark.parametrize(("workspace", "named"), [("/", True), ("/elsewhere", False)])
def test_an_annotation_names_a_file_only_inside_the_checkout(monkeypatch, workspace, named):
    monkeypatch.setenv("GITHUB_WORKSPACE", workspace)
    (line,) = annotations(outcome(finding(files=["a,b.nii"]), cases=CASES))
    assert (",file=data/a%2Cb.nii::" in line) is named and ("file=" in line) is named


def test_the_step_summary_stays_under_a_mebibyte_however_often_it_is_added_to(tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    report = flood().report
    for _ in range(3):
        github.append_step_summary(report)
    assert 900_000 < summary.stat().st_size < 1 << 20
    text = summary.read_text(encoding="utf-8")
    assert "preflight scan: FAIL" in text and "cut short here" in text
