"""Single files, folders in no known arrangement, and what the user says about them."""

import pytest

from tests.support.arranging import Scan, build, image, keyed, label, nnunet, save, write
from tests.support.running import json_report, run_cli

UNCHECKED = "no image and label pairs found: labels not checked"


def test_a_lone_label_shows_its_values(tmp_path):
    scan = Scan(save(tmp_path / "a.nii.gz", label()))
    assert (scan.dataset.inferred, scan.alarms) == (("the file is a label map with the values 0, 1, 2",), [])


def test_a_list_of_cases_is_no_dataset(tmp_path):
    assert "--splits" in Scan(write(tmp_path / "train.list", "a\nb\n")).only("layout-empty").fix


def test_a_lone_image(tmp_path):
    scan = Scan(save(tmp_path / "a.nii.gz", image()))
    assert (scan.paths(), scan.alarms, UNCHECKED in scan.report.unchecked) == ((["a.nii.gz"], []), [], True)


def test_any_folder_is_read_and_says_that_nothing_was_paired(tmp_path):
    scan = Scan(build(tmp_path, "scan{}.nii.gz"))
    assert "4 files read" in scan.only("pair-none", "warning").message
    assert (scan.report.verdict, scan.status("pair-label-missing")) == ("pass", "skipped")
    assert UNCHECKED in scan.report.unchecked


def test_one_file_with_a_key_a_case(tmp_path):
    scan = Scan(save(tmp_path / "all.h5", p1=image(1), p2=image(2), ages=image(3, (2,))))
    assert [case.id for case in scan.dataset.cases] == ["all/p1", "all/p2"]


@pytest.mark.parametrize("names", [[], ["README.md"], ["._a.nii.gz"], ["train.list"]])
def test_nothing_to_scan_fails(tmp_path, names):
    for name in names:
        write(tmp_path / name, "text")
    assert Scan(tmp_path).only("layout-empty").message.startswith("nothing to scan")


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a/{}.dcm.gz", "gzipped DICOM"),
        ("{}.MNC", "MINC"),
        ("{}.tar.gz", "archive"),
    ],
)
def test_unsupported_formats_are_named_and_fail(tmp_path, name, format):
    for number in range(3):
        write(tmp_path / name.format(number), "").write_bytes(bytes(200))
    assert f"3 {format} files" in Scan(tmp_path).only("layout-unsupported").message
    assert format in Scan(tmp_path / name.format(0)).only("layout-unsupported").message


def test_labels_of_unread_images_do_not_pass(tmp_path):
    for number in range(4):
        write(tmp_path / f"images/c{number}/1.mnc", "")
    assert ("layout-unsupported", "error") in Scan(build(tmp_path, labels="labels/c{}.nii.gz")).alarms


def test_sources_beside_a_dataset_are_no_fault(tmp_path):
    write(tmp_path / "sources/1.zip", "")
    scan = Scan(build(tmp_path, "images/c{}.png", "labels/c{}.png"))
    assert (scan.alarms, scan.status("layout-unsupported"), scan.status("layout-empty")) == ([], "passed", "passed")


def test_a_dataset_further_down(tmp_path):
    root = nnunet(tmp_path)
    assert Scan(tmp_path).only("layout-unused", "warning").fix.endswith(root.name)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (["a/{case}-x.nii.gz", "a/{case}-y.nii.gz"], "b/{case}/z.nii.gz"),
        (["./a/*-x.nii.gz", "a/*-y.nii.gz"], "b/*/z.nii.gz"),
        ("**/{case}-?.nii.gz", "b/{case}/*.nii.gz"),
    ],
)
def test_patterns(tmp_path, images, labels):
    build(tmp_path, ["a/k{}-x.nii.gz", "a/k{}-y.nii.gz"], "b/k{}/z.nii.gz")
    scan = Scan(tmp_path, images=images, labels=labels)
    assert (scan.alarms, scan.paths()) == ([], (["a/k0-x.nii.gz", "a/k0-y.nii.gz"], ["b/k0/z.nii.gz"]))
    assert [volume.name for volume in scan.dataset.cases[0].images] == ["x", "y"]
    (tmp_path / "a/k2-y.nii.gz").unlink()
    assert "a/k2-y.nii.gz" in Scan(tmp_path, images=images, labels=labels).only("pair-channel-missing").message


def test_patterns_whose_wildcards_take_in_the_role(tmp_path):
    build(tmp_path, "a/img{:03d}.png", "b/label_{}.png")
    assert Scan(tmp_path, images="a/*.png", labels="b/*.png").paths(3) == (["a/img003.png"], ["b/label_3.png"])


def test_a_pattern_that_matches_nothing_fails(tmp_path):
    build(tmp_path, "a/{}.png", "b/{}.png")
    scan = Scan(tmp_path, images="a/{case}.png", labels="bb/{case}.png")
    assert ("setting-unmatched", "error") in scan.alarms
    assert "--labels 'bb/{case}.png' matches no data file; the nearest is b/0.png" in scan.report.findings[0].message
    assert "--images" in Scan(tmp_path, images="c/{case}.png").only("setting-unmatched").message


def test_a_pattern_picks_the_files_with_keys(tmp_path):
    keyed(tmp_path, ["new/a.h5", "old/b.h5"], keys=("p", "q"))
    [case] = Scan(tmp_path, images="new/*.h5", image_key="p", label_key="q").dataset.cases
    assert case.label.where == "new/a.h5:q"


def test_a_case_smaller_than_the_patch(tmp_path):
    build(tmp_path, "images/c{}.nii.gz", "labels/c{}.nii.gz", ids=[1])
    check = "shape-below-patch"
    assert Scan(tmp_path, also=[check], patch_size=(8, 8, 8)).status(check) == "passed"
    assert "12x10x8" in Scan(tmp_path, also=[check], patch_size=(8, 8, 9)).only(check, "warning").message


def test_the_command_line_and_the_config_say_the_same(tmp_path):
    build(tmp_path, "a/{}.png", "b/{}.png")
    flags = ["--images", "a/{case}.png", "--labels", "b/{case}.png", "--classes", "2"]
    by_flags = json_report("scan", tmp_path, "--no-env", *flags)
    write(tmp_path / "preflight.toml", '[dataset]\nimages = "a/{case}.png"\nlabels = "b/{case}.png"\nclasses = 2\n')
    by_config = json_report("scan", tmp_path, "--no-env", cwd=tmp_path)
    assert by_flags["findings"] == by_config["findings"]
    assert "label-undeclared" in {finding["check"] for finding in by_flags["findings"]}
    assert run_cli("scan", tmp_path, "--no-env", "--splits", "gone.txt").returncode == 2
