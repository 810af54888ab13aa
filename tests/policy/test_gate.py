import msgspec
import pytest

from preflight import DataFile, Problem, Severity, UsageError, dataset_check, environment_check
from preflight.model.report import Summary
from preflight.model.settings import Waiver
from tests.support.policy import fault, gate_of, paired, report_of, said, saying, statuses

CHECKS = [saying(id) for id in ("file-empty", "file-truncated", "label-empty", "label-empty-many", "labels-odd")]


@pytest.mark.parametrize(
    ("select", "ignore", "expected"),
    [
        (["label"], [], "label-empty label-empty-many"),
        (["LABEL-"], [], "label-empty label-empty-many"),
        (["label*"], [], "label-empty label-empty-many labels-odd"),
        (["label-empty"], [], "label-empty"),
        (["file", "labels"], ["file-empty"], "file-truncated labels-odd"),
        ([], ["file", "label"], "labels-odd"),
    ],
)
def test_checks_are_chosen_by_id_or_prefix(select, ignore, expected):
    assert [check.id for check in gate_of(*CHECKS, select=select, ignore=ignore).selected()] == expected.split()


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"select": ["file-truncate"]}, "select: .* Did you mean 'file-truncated'"),
        ({"ignore": ["lable"]}, "ignore: .* Did you mean 'label'"),
        ({"ignore": [""]}, "no check or prefix ''"),
        ({"severity": {"file-emtpy": "info"}}, "severity: .* Did you mean 'file-empty'"),
        ({"waivers": [Waiver(check="fiel", reason="x")]}, "waivers: .* Did you mean 'file'"),
        ({"select": ["file"], "ignore": ["file"]}, "leave no check to run"),
        ({"select": ["policy"]}, "leave no check to run"),
    ],
)
def test_a_name_that_is_no_check_is_refused(settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        gate_of(*CHECKS, **settings)


def test_a_deselected_check_does_not_run_and_is_not_shown_as_passed():
    calls = []
    report = report_of(dataset_check("x-spy")(calls.append), saying("x-other"), ignore=["x-spy"])
    assert (calls, report.verdict, statuses(report)["x-spy"]) == ([], "pass", "skipped")
    assert report.unchecked == ("deselected: x-spy not run",)


def test_the_longest_name_sets_a_severity():
    checks = [saying(id, fault()) for id in ("x-one", "x-two")]
    report = report_of(*checks, severity={"x-one": Severity.WARNING, "x": Severity.INFO})
    assert [(finding.check, finding.severity) for finding in report.findings] == [
        ("x-one", "warning"),
        ("x-two", "info"),
    ]
    assert report.verdict == "pass"


@pytest.mark.parametrize(
    ("severity", "settings", "verdict"),
    [
        ("warning", {}, "pass"),
        ("warning", {"strict": True}, "fail"),
        ("info", {"strict": True}, "pass"),
        ("info", {"severity": {"x-one": "error"}}, "fail"),
    ],
)
def test_what_fails_a_run(severity, settings, verdict):
    assert report_of(saying("x-one", fault(), severity=severity), **settings).verdict == verdict


def test_what_was_excluded_is_on_the_verdict_line():
    gate = gate_of(saying("x-one"), exclude=["old", "*.bak"])
    assert [gate.excludes(path) for path in ("old", "images/a.nii")] == [True, False]
    assert gate.report("scan", Summary(name="x"), dataset=paired("a")).unchecked == ("excluded: old not checked",)


POINTER = DataFile(path="e.nii", format="nifti", problems=(Problem("pointer", "a Git LFS pointer"),))
SILENCERS = {
    "ignore": {"ignore": ["x-unread", "policy"]},
    "select": {"select": ["x-other"]},
    "severity": {"severity": {"*": Severity.INFO}},
    "waiver": {"waivers": [Waiver(check="*", reason="known")]},
}


@pytest.mark.parametrize("files", [{}, {"e.nii": POINTER}], ids=["empty", "unreadable"])
@pytest.mark.parametrize("silencer", [*SILENCERS, "baseline"])
def test_no_policy_lets_a_dataset_pass_of_which_nothing_was_read(tmp_path, silencer, files):
    settings = SILENCERS.get(silencer) or {"record_to": tmp_path / "baseline.json"}
    dataset = msgspec.structs.replace(paired(), files=files)
    report = report_of(saying("x-unread", fault()), saying("x-other"), dataset=dataset, **settings)
    assert report.verdict == "fail"
    assert said(report, "policy-nothing-checked")[0].severity == "error"


@pytest.mark.parametrize("silencer", SILENCERS)
def test_a_silenced_unreadable_file_stays_on_the_verdict_line(silencer):
    dataset = msgspec.structs.replace(paired("a"), files={**paired("a").files, "e.nii": POINTER})
    report = report_of(saying("x-unread", fault("e.nii")), saying("x-other"), dataset=dataset, **SILENCERS[silencer])
    assert (report.verdict, statuses(report)["policy-nothing-checked"]) == ("pass", "passed")
    assert "unreadable: e.nii not checked" in report.unchecked


def test_a_run_in_which_no_selected_check_applies_does_not_pass():
    gate = gate_of(environment_check("x-machine", subject=int)(lambda facts: ()), saying("y-data"), select=["y"])
    report = gate.report("env", Summary(name="machine"), facts={"machine": 1})
    assert (report.verdict, report.findings[0].check) == ("fail", "policy-nothing-checked")
