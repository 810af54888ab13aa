"""A finding is hidden only while the one that explains it stands."""

import pytest

from preflight import Location, Severity
from preflight.model.report import Outcome
from preflight.model.settings import Waiver
from preflight.reports import render, wording
from tests.support.policy import fault, in_one_file, report_of, saying, statuses

CAUSE = saying("acme-cause", fault("images/a.nii"))
EFFECT = saying("acme-effect", fault("labels/a.nii", explained_by="acme-cause"))


def shown(report):
    return sorted({finding.check for finding in report.findings})


def test_the_effect_is_hidden_and_its_check_has_not_passed():
    report = report_of(CAUSE, EFFECT)
    assert shown(report) == ["acme-cause"]
    assert [finding.check for finding in report.explained] == ["acme-effect"]
    assert statuses(report)["acme-effect"] == "skipped"


@pytest.mark.parametrize(
    "policy",
    [
        {"select": ("acme-effect",)},
        {"ignore": ("acme-cause",)},
        {"waivers": (Waiver(check="acme-cause", reason="seen"),)},
        {"severity": {"acme-cause": Severity.WARNING}},
    ],
)
def test_no_policy_on_the_cause_hides_the_effect(policy):
    report = report_of(CAUSE, EFFECT, **policy)
    assert (report.verdict, statuses(report)["acme-effect"], report.explained) == ("fail", "failed", ())


def test_a_baseline_accepts_the_effect_only_if_it_was_there(tmp_path):
    baseline = tmp_path / "baseline.json"
    report_of(CAUSE, record_to=baseline)
    assert shown(report_of(CAUSE, EFFECT, baseline=str(baseline))) == ["acme-effect"]
    report_of(CAUSE, EFFECT, record_to=baseline)
    assert shown(report_of(CAUSE, EFFECT, baseline=str(baseline))) == []


@pytest.mark.parametrize("files", [["labels/b.nii"], ["labels/a.nii", "labels/b.nii"]])
def test_a_cause_in_one_case_explains_nothing_in_another(files):
    effect = saying("acme-effect", fault(*files, explained_by="acme-cause"))
    assert shown(report_of(CAUSE, effect)) == ["acme-cause", "acme-effect"]


@pytest.mark.parametrize("files", [[], ["d.json"]])
def test_a_cause_in_the_manifest_or_the_machine_explains_every_case(files):
    assert shown(report_of(saying("acme-cause", fault(*files)), EFFECT)) == ["acme-cause"]


def test_a_chain_shows_its_first_link():
    last = saying("acme-last", fault("labels/a.nii", explained_by="acme-effect"))
    assert shown(report_of(last, EFFECT, CAUSE)) == ["acme-cause"]


def test_a_finding_that_stays_explains_others():
    elsewhere = saying("acme-cause", fault("images/b.nii"))
    last = saying("acme-last", fault("labels/a.nii", explained_by="acme-effect"))
    assert shown(report_of(last, EFFECT, elsewhere)) == ["acme-cause", "acme-effect"]


def test_two_findings_cannot_hide_each_other():
    cause = saying("acme-cause", fault("images/a.nii", explained_by="acme-effect"))
    assert shown(report_of(cause, EFFECT)) == ["acme-cause", "acme-effect"]


def test_checks_that_name_each_other_in_different_cases_still_explain_a_third():
    cause = saying("acme-cause", fault("images/a.nii", explained_by="acme-other"))
    other = saying("acme-other", fault("images/b.nii", explained_by="acme-cause"))
    assert shown(report_of(cause, other, EFFECT)) == ["acme-cause", "acme-other"]


def test_a_file_that_is_named_for_comparison_is_not_explained():
    cause = saying("acme-cause", fault("images/b.nii", "images/a.nii", case="b"))
    assert shown(report_of(cause, EFFECT)) == ["acme-cause", "acme-effect"]


@pytest.mark.parametrize(
    ("cause", "effect", "hidden"),
    [
        ({}, {"case": "a"}, True),
        ({"case": "a"}, {"case": "a"}, True),
        ({"case": "a"}, {"case": "b"}, False),
        ({"case": "a"}, {}, False),
        ({"at": Location(key="a/raw")}, {"case": "a"}, True),
        ({"at": Location(key="a/raw")}, {"case": "b"}, False),
        ({"at": Location(key="a/raw")}, {"at": Location(key="a/label")}, True),
        ({"at": Location(key="a/raw")}, {"at": Location(key="b/label")}, False),
        ({"at": Location(key="stack")}, {"at": Location(key="stack", row=2)}, True),
        ({"at": Location(key="stack", row=1)}, {"at": Location(key="stack", row=2)}, False),
    ],
)
def test_in_a_file_of_many_cases_a_cause_explains_its_own_part(cause, effect, hidden):
    report = report_of(
        saying("acme-cause", fault("all.h5", **cause)),
        saying("acme-effect", fault("all.h5", explained_by="acme-cause", **effect)),
        dataset=in_one_file("a", "b"),
    )
    assert bool(report.explained) == hidden


def test_a_waiver_on_a_hidden_finding_is_in_use():
    report = report_of(CAUSE, EFFECT, waivers=(Waiver(check="acme-effect", reason="seen"),))
    assert (shown(report), [finding.check for finding in report.waived]) == (["acme-cause"], ["acme-effect"])


@pytest.mark.parametrize("format", ["text", "markdown", "junit", "html", "json"])
def test_the_reports_name_the_check_that_explains(format):
    effect = saying("acme-effect", fault("labels/a.nii", explained_by=["acme-absent", "acme-cause"]))
    report = report_of(CAUSE, effect)
    assert "what it found is explained by acme-cause" in render(Outcome(report), format, verbose=True)
    assert wording.tally(report) == "1 check failed"


def test_a_check_that_also_shows_a_warning_has_warned():
    findings = fault("labels/a.nii", explained_by="acme-cause"), fault("labels/b.nii")
    report = report_of(CAUSE, saying("acme-effect", *findings, severity=Severity.WARNING))
    assert wording.tally(report) == "1 check failed, 1 warned"
