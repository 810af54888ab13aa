"""Every file and key is in a case or left out for a reason, and every setting matches something."""

import pytest

from tests.support.arranging import Scan, build, image, keyed, label, save, write
from tests.support.running import json_report

FIRST_TWO = """
from preflight import Case, Dataset, layout

@layout("first-two")
def arrange(folder):
    files = [folder.files[name] for name in folder.names[:2]]
    cases = tuple(Case(id=file.path, images=file.volumes, files=(file.path,)) for file in files)
    return Dataset(root=str(folder.root), name="two", layout="first-two", title="Two", cases=cases)
"""


@pytest.fixture
def pairs(tmp_path):
    return build(tmp_path / "data", "images/c{}.nii.gz", "labels/c{}.nii.gz")


def test_a_few_other_files_are_a_note_and_on_the_verdict_line(pairs):
    scan = Scan(build(pairs, "atlas/mean.nii.gz"))
    assert scan.only("layout-unused", "info").files == ("atlas/mean.nii.gz",)
    assert "1 file in no case" in scan.report.unchecked
    assert [group.items for group in scan.report.summary.left_out] == [("atlas/mean.nii.gz",)]
    assert [(stray.path, stray.kind) for stray in scan.dataset.strays] == [("atlas/mean.nii.gz", "unplaced")]


@pytest.mark.parametrize(("ids", "shape"), [(range(4), None), ([0], (40, 40, 40))])
def test_a_real_share_of_the_files_or_most_of_the_bytes_is_a_warning(pairs, ids, shape):
    Scan(build(pairs, "batch2/x{}.nii.gz", ids=ids, shape=shape)).only("layout-unused", "warning")


def test_many_small_files_of_another_kind_are_a_note(pairs):
    for number in range(4):
        save(pairs / f"images/c{number}.nii.gz", image(number, (30, 30, 30)))
    Scan(build(pairs, "features/f{}.npy", ids=range(8), shape=(6, 6))).only("layout-unused", "info")


def test_one_file_in_another_format_among_the_images_is_a_warning(pairs):
    write(pairs / "images/c9.mnc", "CDF")
    assert "MINC" in Scan(pairs).only("layout-unused", "warning").message


def test_a_key_that_no_case_uses(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.h5", image=image(name), label=label(), localizer=image(name, (5, 5)))
    assert [item.where for item in Scan(tmp_path).dataset.left_out] == [f"{name}.h5:localizer" for name in "abc"]


@pytest.mark.parametrize(("link", "fails"), [("train", True), ("p9", True), ("test", False), ("notes", False)])
def test_a_link_to_training_data_that_is_gone(tmp_path, link, fails):
    root = build(tmp_path / "data", "p{}/t1.nii.gz", "p{}/seg.nii.gz")
    (root / link).symlink_to(tmp_path / "unmounted")
    assert (("layout-unused", "error") in Scan(root).alarms) == fails


def test_the_layout_of_a_plugin_is_accounted_for(pairs, tmp_path):
    report = json_report("scan", pairs, "--no-env", "--plugin", write(tmp_path / "two.py", FIRST_TWO))
    assert [len(group["items"]) for group in report["summary"]["left_out"]] == [6]
    assert ("layout-unused", "warning") in {(found["check"], found["severity"]) for found in report["findings"]}


@pytest.mark.parametrize(
    ("setting", "severity"),
    [
        ({"patient": "patient_id"}, "error"),
        ({"patient": "c[012]"}, "warning"),
        ({"label_key": "contour"}, "error"),
        ({"image_key": "raw"}, "error"),
        ({"base_dir": "images"}, "error"),
        ({"exclude": ("scratch/",)}, "info"),
    ],
)
def test_a_setting_that_matches_nothing(pairs, setting, severity):
    [name] = setting
    assert f"--{name.replace('_', '-')} " in Scan(pairs, **setting).only("setting-unmatched", severity).message


def test_settings_that_match_are_not_reported(pairs):
    scan = Scan(build(pairs, "scratch/a.nii.gz"), exclude=("scratch/",), patient="c[0-9]")
    assert (scan.dataset.unmatched, scan.dataset.left_out) == ((), ())


def test_a_key_that_no_file_has_fails(tmp_path):
    assert Scan(keyed(tmp_path, ["a.h5", "b.h5"]), label_key="contour").report.verdict == "fail"


def test_a_few_containers_do_not_hide_many_pairs(tmp_path):
    build(tmp_path, "images/c{}.nii.gz", "labels/c{}.nii.gz", ids=range(5))
    scan = Scan(keyed(tmp_path, [f"cache/k{number}.h5" for number in range(3)], (6, 6, 2)))
    assert (scan.dataset.layout, len(scan.dataset.left_out)) == ("pairs", 3)
