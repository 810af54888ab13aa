"""A finding is hidden only while the one that explains it stands."""

import pytest

from preflight import Severity
from preflight.model.settings import Waiver
from tests.support.policy import fault, report_of, saying, statuses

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
