import pytest

from preflight.model.settings import Waiver
from tests.support.policy import fault, report_of, said, saying, statuses


def waiver(*path, check="x-one", reason="looked at"):
    return Waiver(check=check, path=path, reason=reason)


def test_a_waived_finding_passes_and_stays_in_the_report_with_its_reason():
    report = report_of(saying("x-one", fault("labels/a.nii")), waivers=[waiver("labels/a.*")], strict=True)
    assert (report.verdict, report.findings) == ("pass", ())
    assert [(f.check, f.files, f.reason) for f in report.waived] == [("x-one", ("labels/a.nii",), "looked at")]
    assert statuses(report)["policy-unused-waiver"] == "passed"


def test_a_waiver_covers_neither_another_file_nor_another_check():
    checks = saying("x-one", fault("labels/a.nii"), fault("labels/b.nii")), saying("y-two", fault("labels/a.nii"))
    report = report_of(*checks, waivers=[waiver("labels/a.nii", check="x")])
    assert [(f.check, *f.files) for f in report.findings] == [("x-one", "labels/b.nii"), ("y-two", "labels/a.nii")]


@pytest.mark.parametrize(
    ("files", "waivers", "verdict"),
    [
        (["labels/a.nii", "images/a.nii", "d.json"], [waiver("labels/a.nii")], "pass"),
        (["images/a.nii", "images/b.nii"], [waiver("images/a.nii")], "fail"),
        (["images/a.nii", "images/b.nii"], [waiver("images/a.nii"), waiver("images/b.nii")], "pass"),
        (["d.json", "labels/a.nii"], [waiver("d.json")], "fail"),
        (["stray.nii", "other.nii"], [waiver("stray.nii")], "fail"),
        ([], [waiver("*")], "fail"),
        ([], [waiver()], "pass"),
        (["images/a.nii", "images/b.nii"], [waiver()], "pass"),
    ],
)
def test_a_finding_is_waived_only_if_all_its_cases_are(files, waivers, verdict):
    assert report_of(saying("x-one", fault(*files)), waivers=waivers).verdict == verdict


def test_an_unused_waiver_is_reported_and_fails_only_on_request():
    waivers = [waiver("labels/z.nii")]
    report = report_of(saying("x-one"), waivers=waivers, strict=True)
    assert report.verdict == "pass"
    assert "no finding of x-one on labels/z.nii" in said(report, "policy-unused-waiver")[0].message
    assert report_of(saying("x-one"), waivers=waivers, severity={"policy-unused-waiver": "error"}).verdict == "fail"
    assert report_of(saying("x-one"), waivers=waivers, ignore=["policy-unused-waiver"]).findings == ()


def test_a_waiver_is_not_called_unused_where_its_check_did_not_run():
    report = report_of(saying("x-one"), saying("x-two"), waivers=[waiver(), waiver(check="x")], ignore=["x-one"])
    assert report.findings == ()
