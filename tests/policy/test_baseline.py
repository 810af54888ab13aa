import json
from pathlib import Path

import pytest

from preflight import UsageError
from preflight.model.settings import Waiver
from tests.support.policy import fault, gate_of, report_of, said, saying, statuses, write

FROZEN = Path(__file__).parent / "frozen" / "baseline-1.json"
A, B, C, D = (f"images/{id}.nii" for id in "abcd")
OF_THE_FROZEN_DAY = (
    saying("x-classes", fault(), fault(), severity="warning"),
    saying("x-copies", fault(B, A)),
    saying("x-label", fault("labels/a.nii")),
    saying("x-missing", fault("d.json", case="e")),
)


@pytest.fixture
def later(tmp_path):
    """The report on some findings, against a baseline of earlier ones."""

    def report(then, now):
        path = tmp_path / "baseline.json"
        assert report_of(saying("x-one", *then), record_to=path).verdict == "pass"
        return report_of(saying("x-one", *now), baseline=str(path), strict=True)

    return report


def stale(report):
    return [finding.files for finding in said(report, "policy-stale-baseline")]


def test_the_first_release_s_baseline_keeps_its_meaning():
    report = report_of(*OF_THE_FROZEN_DAY, baseline=str(FROZEN), strict=True)
    assert (report.verdict, report.findings, len(report.waived)) == ("pass", (), 5)
    assert statuses(report)["policy-stale-baseline"] == "passed"


def test_a_baseline_is_written_in_a_stable_order_and_without_wording(tmp_path):
    report_of(*reversed(OF_THE_FROZEN_DAY), record_to=tmp_path / "baseline.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == [FROZEN.read_text()]


def test_a_baseline_saved_by_another_editor_still_opens(tmp_path):
    (tmp_path / "b.json").write_bytes(FROZEN.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert report_of(*OF_THE_FROZEN_DAY, baseline=str(tmp_path / "b.json")).findings == ()


@pytest.mark.parametrize(
    ("then", "now"),
    [
        pytest.param([fault(A, message="old words")], [fault(A, message="new words")], id="reworded"),
        pytest.param([fault(A, B)], [fault(B, A)], id="reordered"),
        pytest.param([fault(A)], [fault(A, severity="warning")], id="milder"),
        pytest.param([fault("caf\udce9.nii")], [fault("caf\udce9.nii")], id="not UTF-8"),
    ],
)
def test_an_old_finding_is_accepted(later, then, now):
    report = later(then, now)
    assert (report.findings, [finding.reason for finding in report.waived]) == ((), ["accepted by the baseline"])


@pytest.mark.parametrize(
    ("then", "now", "standing"),
    [
        pytest.param([fault(A)], [fault(A), fault(B)], 1, id="another file"),
        pytest.param([fault(A)], [fault(A), fault(A)], 2, id="a second one in a file"),
        pytest.param([fault()], [fault(), fault()], 2, id="a second one without a file"),
        pytest.param([fault()], [fault(A)], 1, id="a file where there was none"),
        pytest.param([fault(A)], [fault()], 1, id="no file where there was one"),
        pytest.param([fault(A, B)], [fault(A, B, C)], 1, id="one more file"),
        pytest.param([fault(A, B), fault(C, D)], [fault(A, C)], 1, id="another pair"),
        pytest.param([fault(A, B)], [fault(A, B), fault(A)], 1, id="a part beside the whole"),
        pytest.param([fault("all.h5", case="a")], [fault("all.h5", case="b")], 1, id="another case in one file"),
        pytest.param([fault(A, severity="warning")], [fault(A)], 1, id="more serious"),
    ],
)
def test_a_new_finding_fails(later, then, now, standing):
    report = later(then, now)
    assert (report.verdict, len(said(report, "x-one"))) == ("fail", standing)


@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ([fault(A), fault(B)], [fault(B)], [(A,)]),
        ([fault(A, B, C)], [fault(A, C)], [(B,)]),
        ([fault(), fault()], [fault()], [()]),
    ],
)
def test_a_mended_fault_passes_and_its_entry_is_reported_stale(later, then, now, expected):
    report = later(then, now)
    assert (report.verdict, stale(report)) == ("pass", expected)


def test_entries_of_checks_that_did_not_run_are_neither_stale_nor_dropped(tmp_path):
    path = write(tmp_path / "baseline.json", FROZEN.read_text())
    assert stale(report_of(*OF_THE_FROZEN_DAY, baseline=str(path), select=["x-label"])) == []
    report_of(*OF_THE_FROZEN_DAY, record_to=path, select=["x-label"])
    assert path.read_text() == FROZEN.read_text()


def test_an_entry_is_not_stale_because_its_file_was_excluded():
    without_label = (*OF_THE_FROZEN_DAY[:2], saying("x-label"), OF_THE_FROZEN_DAY[3])
    assert stale(report_of(*without_label, baseline=str(FROZEN))) == [("labels/a.nii",)]
    assert stale(report_of(*without_label, baseline=str(FROZEN), exclude=["labels"])) == []


def test_entries_of_a_check_that_is_gone_are_stale():
    assert stale(report_of(*OF_THE_FROZEN_DAY[:-1], baseline=str(FROZEN))) == [("d.json",)]


def test_writing_again_drops_what_is_mended_waived_or_mere_info(tmp_path):
    path = tmp_path / "baseline.json"
    report_of(saying("x-one", fault(A), fault(B)), record_to=path)
    check = saying("x-one", fault(B), fault(C, severity="info"), fault(D))
    report_of(check, record_to=path, waivers=[Waiver(check="x-one", path=(D,), reason="known")])
    assert [entry["files"] for entry in json.loads(path.read_text())["findings"]] == [[B]]


def test_a_crash_is_never_accepted(tmp_path):
    assert report_of(saying("x-one", "no finding"), record_to=tmp_path / "b.json").verdict == "incomplete"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"preflight_baseline": 2, "other": 1}', "has version 2"),
        ('{"schema_version": 1, "findings": []}', "is not a baseline"),
        ('{"preflight_baseline": 1, "findings": [{"check": 3}]}', "is not a baseline"),
        ("<<<<<<< HEAD", "is not a baseline"),
    ],
)
def test_another_file_is_neither_read_nor_overwritten(tmp_path, text, complaint):
    path = write(tmp_path / "other.json", text)
    for settings in ({"baseline": str(path)}, {"record_to": path}):
        with pytest.raises(UsageError, match=complaint):
            gate_of(saying("x-one"), **settings)
    assert path.read_text() == text


def test_a_missing_baseline_or_folder_is_refused_before_the_scan(tmp_path):
    with pytest.raises(UsageError, match="cannot read the baseline"):
        gate_of(baseline=str(tmp_path / "none.json"))
    with pytest.raises(UsageError, match="does not exist"):
        gate_of(record_to=tmp_path / "none" / "baseline.json")
