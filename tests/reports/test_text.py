import msgspec
import pytest

from preflight.model.report import CheckResult, Summary, WaivedFinding
from preflight.reports import render, wording
from tests.support.outcomes import LIVER, finding, outcome

NO_GPU = "no GPU found: CUDA not checked"


def undeclared(count, fix="Remap it."):
    return [finding("label-undeclared", files=[f"{n}.nii"], message="value 4", fix=fix.format(n)) for n in range(count)]


def test_a_failing_report_line_by_line():
    checks = (CheckResult("label-empty", "passed"), CheckResult("cuda-driver", "skipped", "no GPU found"))
    assert render(outcome(finding(), *undeclared(14), checks=checks, unchecked=(NO_GPU,))).splitlines() == [
        "Dataset501_Liver  nnU-Net v2, read with SimpleITK  131 cases, 262 files, 27.4 GB",
        "",
        "error  file-truncated  1 file",
        "  a.nii  cut short",
        "  fix: Copy it.",
        "",
        "error  label-undeclared  14 files",
        *(f"  {n}.nii  value 4" for n in range(5)),
        "  ... 9 more (--verbose lists them)",
        "  fix: Remap it.",
        "",
        "skipped  cuda-driver  no GPU found",
        "",
        f"FAIL  2 checks failed, 1 passed, 1 skipped ({NO_GPU})  41 s",
    ]


def test_a_sound_dataset_takes_two_lines_and_states_its_gap_beside_the_pass():
    text = render(outcome(checks=[CheckResult("label-empty", "passed")], unchecked=(NO_GPU,)))
    assert text.splitlines()[1:] == ["", f"PASS ({NO_GPU})  1 check passed  41 s"]


def test_what_was_inferred_and_what_was_not_read_follow_the_first_line():
    summary = msgspec.structs.replace(LIVER, inferred=("label key: mask",), unread={".pdf": 1, ".dcm": 1200})
    lines = render(outcome(summary=summary)).splitlines()
    assert lines[1:3] == ["  inferred: label key: mask", "  not read: 1,200 .dcm, 1 .pdf"]


def test_a_long_tail_of_extensions_is_summed():
    summary = msgspec.structs.replace(LIVER, unread={f".x{n}": 2 for n in range(20)})
    assert render(outcome(summary=summary)).splitlines()[1].endswith("2 .x7, 24 of other kinds")


def test_verbose_lists_every_finding_file_and_skip():
    twins = finding("duplicate-image", files=[f"copy{n}.nii" for n in range(6)])
    subject = outcome(
        *undeclared(14), twins, checks=[CheckResult("dicom-tilt", "skipped", "no DICOM", "does-not-apply")]
    )
    brief, full = render(subject), render(subject, verbose=True)
    assert "    with copy1.nii, copy2.nii and 3 more" in brief
    for detail in ("13.nii", "copy5.nii", "not applicable  dicom-tilt  no DICOM"):
        assert detail in full and detail not in brief


def test_each_finding_is_followed_by_its_own_fix():
    lines = render(outcome(*undeclared(2, fix="Rename {}."))).splitlines()
    assert lines[3:7] == ["  0.nii  value 4", "  fix: Rename 0.", "  1.nii  value 4", "  fix: Rename 1."]


def test_a_rare_fix_and_the_widest_finding_are_among_the_few():
    rare = finding("label-undeclared", files=["rare.nii"], fix="Declare it.")
    wide = finding("label-undeclared", files=["wide.nii", "b.nii", "c.nii"], fix="Remap it.")
    text = render(outcome(*undeclared(20), rare, wide))
    assert "rare.nii" in text and "wide.nii" in text and text.count("fix:") == 2


def test_info_about_a_dataset_takes_one_line():
    notes = [finding("dtype-mixed", "info", files=[name], message="float64") for name in "abc"]
    assert render(outcome(*notes)).splitlines()[2:-2] == ["info  dtype-mixed  a  float64 (and 2 more)"]


def test_other_commands_show_info_in_full_and_keep_the_lines_of_a_message():
    stack = finding("loader-tune", "info", files=(), message="by workers:\n0\t12\n1\t20", fix="Use:\nnum_workers=1")
    assert render(outcome(stack, summary=Summary(name="train.py:dataset"))).splitlines()[:-2] == [
        "train.py:dataset",
        "",
        "info  loader-tune",
        "  by workers:",
        "    0   12",
        "    1   20",
        "  fix: Use:",
        "       num_workers=1",
    ]


def test_a_warning_is_not_counted_as_a_plain_pass():
    assert render(outcome(finding(severity="warning"))).endswith("PASS  1 check warned  41 s\n")


def test_waived_findings_are_counted_and_verbose_gives_the_reason():
    subject = outcome(waived=(WaivedFinding(**msgspec.structs.asdict(finding()), reason="known since May"),) * 2)
    assert "waived  file-truncated  2 findings" in render(subject)
    assert "2 findings waived" in render(subject).splitlines()[-1]
    assert "reason: known since May" in render(subject, verbose=True)


def test_crashed_checks_and_plugins_are_named():
    checks = [CheckResult("acme-thin", "crashed", "KeyError: 1"), CheckResult("plugin:acme", "crashed", "ImportError")]
    assert render(outcome(checks=checks)).splitlines()[2:] == [
        "crashed  the check acme-thin crashed: KeyError: 1",
        "crashed  the plugin acme did not load: ImportError",
        "",
        "INCOMPLETE  2 checks crashed  41 s",
    ]


@pytest.mark.parametrize(("seconds", "text"), [(0.44, "0.4 s"), (41, "41 s"), (600, "10 min"), (7500, "2 h 5 min")])
def test_durations(seconds, text):
    assert wording.duration(seconds) == text
