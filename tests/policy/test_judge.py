import json
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from preflight import (
    Cluster,
    Environment,
    Finding,
    Location,
    Severity,
    Skip,
    case_check,
    dataset_check,
    environment_check,
    file_check,
    reports,
)
from preflight.model.report import Outcome, Summary
from tests.support.policy import fault, gate_of, in_one_file, paired, report_of, saying, statuses


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no words")


def raising(error):
    def check(dataset):
        raise error

    return dataset_check("x-raises")(check)


def test_a_finding_is_about_its_subject_unless_it_says_otherwise():
    of_case = case_check("x-case")(lambda case: [fault()])
    of_file = file_check("x-file")(lambda file: [fault()])
    found = report_of(of_case, of_file, dataset=paired("a")).findings
    assert [(finding.files, finding.case) for finding in found] == [
        (("images/a.nii", "labels/a.nii"), "a"),
        (("images/a.nii",), "a"),
        (("labels/a.nii",), "a"),
    ]


def test_a_guessed_pairing_is_no_ground_for_an_error():
    guessed = msgspec.structs.replace(paired("a"), certain=False)
    report = report_of(case_check("x-case")(lambda case: [fault()]), dataset=guessed)
    assert (report.verdict, report.findings[0].severity) == ("pass", Severity.WARNING)


def test_awkward_values_become_plain_text_in_every_format():
    about = [Path("/data/images/a.nii"), b"caf\xe9.nii"], None, np.str_("labels/a.nii")
    awkward = Finding(np.float32(1.5), *about, fix=None, severity="warning", case=np.int64(0))
    report = report_of(saying("x-awkward", awkward, fault(message="\ud800" + "x" * 1_000_000)))
    long, first = json.loads(reports.render(Outcome(report), "json"))["findings"]
    assert first == {
        "check": "x-awkward",
        "severity": "warning",
        "files": ["images/a.nii", "caf\\xe9.nii", "labels/a.nii"],
        "case": "0",
        "message": "1.5",
        "fix": "",
        "location": None,
        "explained_by": [],
        "repairs": [],
    }
    assert len(long["message"]) < 21_000
    for format in ("text", "junit", "markdown", "github"):
        assert b"x-awkward" in reports.render(Outcome(report), format).encode()


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        (raising(KeyError("spacing")), "KeyError: 'spacing'"),
        (raising(Unprintable()), "Unprintable"),
        (dataset_check("x-raises")(lambda dataset: sys.exit(0)), "SystemExit"),
        (saying("x-raises", "a string"), "must yield Finding objects, not str"),
        (saying("x-raises", fault(severity="fatal")), "'fatal'"),
        (saying("x-raises", fault(3.5)), "not float"),
        (saying("x-raises", fault(message=Unprintable())), "no words"),
    ],
)
def test_a_check_that_breaks_is_named_and_the_others_run(check, reason):
    report = report_of(check, saying("x-valid"))
    assert report.verdict == "incomplete"
    assert statuses(report) == {"x-raises": "crashed", "x-valid": "passed"}
    assert reason in report.checks[0].reason


def test_a_crash_on_one_case_names_it_and_keeps_the_findings_of_the_others():
    check = case_check("x-case")(lambda case: [fault(message={"a": "found", "c": "found"}[case.id])])
    report = report_of(check, dataset=paired("a", "b", "c"))
    assert (report.verdict, [finding.case for finding in report.findings]) == ("fail", ["a", "c"])
    assert report.checks[0].reason == "KeyError: 'b' (case b)"


def test_a_skip_is_no_pass_and_may_reach_the_verdict_line():
    report = report_of(raising(Skip("no atlas", unchecked="anatomy")))
    assert (statuses(report), report.unchecked) == ({"x-raises": "skipped"}, ("no atlas: anatomy not checked",))


def test_on_a_cluster_a_finding_names_its_node():
    gate = gate_of(environment_check("x-machine")(lambda environment: [fault()]))
    machine = {"environment": Environment(python="python", host="gpu7")}
    alone, among = (gate.report("env", Summary(name="x"), facts=machine | more) for more in ({}, {"all": Cluster(())}))
    assert (alone.findings[0].message, among.findings[0].message) == ("wrong", "on gpu7: wrong")


def blame_image(case):
    yield fault(case.images[0])


def test_among_chooses_the_subjects():
    cases = case_check("acme-cases", among=lambda dataset: dataset.cases[1:2])(blame_image)
    files = file_check("acme-files", among=lambda dataset: [dataset.files["labels/c.nii"]])(lambda file: [fault()])
    assert [finding.files for finding in report_of(cases, files).findings] == [("images/b.nii",), ("labels/c.nii",)]


def test_choosing_none_is_a_pass_only_where_there_was_a_choice():
    check = case_check("acme-a", among=lambda dataset: ())(blame_image)
    assert statuses(report_of(check)) == {"acme-a": "passed"}
    assert statuses(report_of(check, dataset=paired())) == {"acme-a": "skipped"}


@pytest.mark.parametrize(("error", "status"), [(Skip("no labels"), "skipped"), (KeyError("a"), "crashed")])
def test_what_among_raises_counts_as_the_check_s(error, status):
    def among(dataset):
        raise error

    assert statuses(report_of(case_check("acme-a", among=among)(blame_image))) == {"acme-a": status}


def test_a_voxel_check_cannot_choose():
    with pytest.raises(ValueError, match="among"):
        file_check("acme-a", voxels=True, among=lambda dataset: ())(lambda volume, voxels: ())


@pytest.mark.parametrize(
    "check",
    [
        case_check("acme-a", per_scan=True)(blame_image),
        dataset_check("acme-a", per_scan=True)(lambda dataset: [fault(c.images[0], case=c) for c in dataset.cases]),
    ],
)
def test_per_scan_joins_slices_and_softens_test_cases(check):
    (joined,) = report_of(check, dataset=in_one_file("a", "b", "c", scan="p1")).findings
    assert (joined.case, joined.severity) == ("p1", "error")
    assert joined.message == "'a/raw': wrong; likewise 2 more arrays of p1"
    apart = report_of(check, dataset=in_one_file("a", "b", test=True)).findings
    assert [(finding.case, finding.severity) for finding in apart] == [("a", "warning"), ("b", "warning")]


@pytest.mark.parametrize(("any_role", "severity"), [(False, "warning"), (True, "error")])
def test_a_guessed_pairing_softens_only_what_depends_on_roles(any_role, severity):
    guessed = msgspec.structs.replace(paired("a"), certain=False)
    (finding,) = report_of(case_check("acme-a", any_role=any_role)(blame_image), dataset=guessed).findings
    assert finding.severity == severity


def test_a_location_takes_its_volume_s_key_and_numpy_s_numbers():
    check = case_check("acme-a")(lambda case: [fault(case.label, at=Location(slice=np.int64(3)))])
    report = json.loads(reports.render(Outcome(report_of(check, dataset=in_one_file("a"))), "json"))
    assert report["findings"][0]["location"] == {"key": "a/label", "slice": 3}


def test_the_docstring_gives_the_fix_where_the_finding_has_none():
    @dataset_check("acme-a")
    def check(dataset):
        """All is well.

        Fix: Export it
        again.

        This is no part of the fix.
        """
        return [Finding("a"), Finding("b", fix="Copy it."), Finding("c", fix="")]

    assert [finding.fix for finding in report_of(check).findings] == ["Export it again.", "Copy it.", ""]
