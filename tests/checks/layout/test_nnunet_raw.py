"""nnU-Net v2's names and dataset.json."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from tests.support.arranging import FLAT, IDS, NNUNET, SHAPE, Scan, build, folds, image, nnunet, save, write

REGIONS = {"background": 0, "whole": [1, 2], "tumour": 2}


def test_a_valid_dataset_passes_every_check_on_its_names_and_declaration(tmp_path):
    root = nnunet(tmp_path, labels={**REGIONS, "ignore": 3}, regions_class_order=[1, 2])
    for scan in (Scan(root), Scan(root / "dataset.json")):
        statuses = {c.status for c in scan.report.checks if c.id.startswith(("pair-", "name-", "manifest-", "decl"))}
        assert (scan.report.findings, statuses) == ((), {"passed"})
        assert (scan.dataset.classes, scan.dataset.ignore_label) == (
            {0: "background", 1: "whole", 2: "tumour", 3: "ignore"},
            3,
        )


@pytest.mark.parametrize(
    "entries",
    [
        {"labels": {"background": "0", "organ": "1", "tumour": "2"}},
        {"labels": {"background": 0, **{f"organ {value}": value for value in range(1, 13)}}},
        {"labels": {"background": 0, "a": [1, 2], "b": [2, 3]}, "regions_class_order": [1, 3]},
        {"tensorImageSize": "4D", "modality": {"0": "CT"}, "training": [], "overwrite_image_reader_writer": "None"},
    ],
)
def test_unusual_but_valid_declarations(tmp_path, entries):
    assert Scan(nnunet(tmp_path, **entries)).alarms == []


@pytest.mark.parametrize(
    ("entries", "check", "severity", "words"),
    [
        ({"file_ending": None}, "declaration-keys", "error", '"file_ending": ".nii.gz"'),
        ({"channel_names": None, "modality": {"0": "T2"}}, "declaration-keys", "error", '"channel_names": {"0": "T2"}'),
        ({"labels": {"0": "background", "1": "a", "2": "b"}}, "declaration-keys", "error", '"a": 1, "b": 2'),
        ({"labels": ["background", "a", "b"]}, "declaration-keys", "error", '"a": 1, "b": 2'),
        ({"channel_names": ["T2"]}, "declaration-keys", "error", '{"0": "T2"}'),
        ({"numTraining": 6}, "declaration-count", "error", '"numTraining": 5'),
        ({"numTraining": "5"}, "declaration-count", "error", 'numTraining is "5"'),
        ({"file_ending": ".nii"}, "declaration-ending", "error", '"file_ending": ".nii.gz"'),
        ({"file_ending": "nii.gz"}, "declaration-ending", "error", '"file_ending": ".nii.gz"'),
        ({"file_ending": ".gz"}, "declaration-ending", "error", '"file_ending": ".nii.gz"'),
        ({"file_ending": 3}, "declaration-ending", "error", '"file_ending": ".nii.gz"'),
        ({"overwrite_image_reader_writer": "NiBabelIO"}, "declaration-ending", "warning", "NiBabelIO"),
        ({"channel_names": {"1": "CT"}}, "declaration-channels", "error", '{"0": "CT"}'),
        ({"channel_names": {"CT": "0"}}, "declaration-channels", "error", "numbered CT"),
        ({"labels": {"Background": 0, "a": 1, "b": 2}}, "declaration-background", "error", 'Rename "Background"'),
        ({"labels": {"a": 1, "b": 2}}, "declaration-background", "error", 'Add "background": 0'),
        ({"labels": {"background": 2, "a": 0, "b": 1}}, "declaration-background", "error", "is 2; expected 0"),
        ({"labels": {"background": 0, "a": 1, "b": 2, "c": 201}}, "declaration-consecutive", "error", "201 to 3"),
        ({"labels": {"background": 0, "a": 1, "b": 1.5}}, "declaration-consecutive", "error", '{"b": 1.5}'),
        ({"labels": {"background": 0, "a": 1, "b": 2, "c": 2}}, "declaration-consecutive", "warning", "b, c"),
        ({"labels": {**NNUNET["labels"], "ignore": 255}}, "declaration-ignore", "error", "255 to 3"),
        ({"labels": {**NNUNET["labels"], "ignore": "3"}}, "declaration-ignore", "error", '"ignore": 3'),
        ({"labels": {"background": 0, "ignore": 1, "a": 2}}, "declaration-ignore", "error", "2 to 1, 1 to 2"),
        ({"labels": {**NNUNET["labels"], "Ignore": 3}}, "declaration-ignore", "warning", 'to "ignore"'),
        ({"labels": REGIONS}, "declaration-regions", "error", '"regions_class_order": [1, 2]'),
        ({"labels": REGIONS, "regions_class_order": [1]}, "declaration-regions", "error", "each of the 2"),
        ({"labels": REGIONS, "regions_class_order": [2, 1]}, "declaration-regions", "warning", "1 as 2, 2 as 1"),
        (
            {"labels": dict(sorted(REGIONS.items())), "regions_class_order": [1, 2]},
            "declaration-regions",
            "error",
            '"whole": [1, 2], "tumour": 2}',
        ),
        ({"dataset": []}, "manifest-unreadable", "error", '"dataset"'),
    ],
)
def test_faults_in_the_declaration(tmp_path, entries, check, severity, words):
    finding = Scan(nnunet(tmp_path, **entries)).only(check, severity)
    assert words in f"{finding.message} {finding.fix}"


def test_the_suggested_entries_satisfy_nnunet(tmp_path):
    handling = pytest.importorskip("nnunetv2.utilities.label_handling.label_handling")
    labels = {"background": 0, "core": [2, 3], "enhancing": [3], "whole": [1, 2, 3]}
    fix = Scan(nnunet(tmp_path, labels=labels, regions_class_order=[1, 2, 3])).only("declaration-regions").fix
    entries = json.loads("{" + fix.removeprefix("Write ").removesuffix(".") + "}")
    manager = handling.LabelManager(entries["labels"], entries["regions_class_order"])
    values = np.arange(4)
    regions = np.stack([np.isin(values, region) for region in manager.foreground_regions]).astype(np.float32)
    assert manager.convert_probabilities_to_segmentation(regions).tolist() == values.tolist()


@pytest.mark.parametrize(("second", "severity"), [("CT", "warning"), ("T2", "info")])
def test_channels_written_out_of_order(tmp_path, second, severity):
    finding = Scan(nnunet(tmp_path, channels=2, channel_names={"1": second, "0": "T1"})).only(
        "declaration-channels", severity
    )
    assert f'{{"0": "T1", "1": "{second}"}}' in finding.fix


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("imagesTr/case_2_0000.nii.gz", "imagesTr/case_2.nii.gz", "name-channel-suffix"),
        ("imagesTr/case_2_0000.nii.gz", "imagesTr/case_2_000.nii.gz", "name-channel-suffix"),
        ("imagesTr/case_2_0000.nii.gz", "imagesTr/case_2-0000.nii.gz", "name-channel-suffix"),
        ("imagesTr/case_2_0000.nii.gz", "imagesTr/case_2_0001.nii.gz", "pair-channel-missing"),
        ("imagesTr/case_2_0000.nii.gz", "imagesTr/case_2_0000.NII.GZ", "name-ending"),
        ("labelsTr/case_2.nii.gz", "labelsTr/case_2_0000.nii.gz", "name-channel-suffix"),
        ("labelsTr/case_2.nii.gz", "labelsTr/case_2_seg.nii.gz", "pair-label-missing"),
        ("labelsTr/case_2.nii.gz", "labelsTr/Case-02.nii.gz", "pair-label-missing"),
    ],
)
def test_a_misnamed_file_gets_its_right_name(tmp_path, old, new, check):
    root = nnunet(tmp_path)
    (root / old).rename(root / new)
    assert Scan(root).only(check).fix.endswith(f"mv {new} {old}")


def test_a_case_number_that_passes_for_a_channel(tmp_path):
    root = nnunet(tmp_path, ids=[f"word_{number:04d}" for number in range(5)])
    for path in (root / "imagesTr").iterdir():
        path.rename(path.with_name(path.name.replace("_0000.", ".", 1)))
    scan = Scan(root)
    assert (scan.alarms, len(scan.report.findings)) == ([("name-channel-suffix", "error")], 5)
    assert scan.report.findings[1].fix.endswith("imagesTr/word_0001_0000.nii.gz")


def test_one_file_in_another_format(tmp_path):
    root = nnunet(tmp_path)
    (root / "imagesTr/case_2_0000.nii.gz").unlink()
    save(root / "imagesTr/case_2_0000.nii", image())
    assert Scan(root).only("name-ending").fix.startswith("Convert it to imagesTr/case_2_0000.nii.gz")


def test_jpeg_has_no_reader(tmp_path):
    assert "Convert the files to .png" in Scan(nnunet(tmp_path, ending=".jpg")).only("declaration-ending").fix


@pytest.mark.parametrize(
    ("lost", "check"),
    [
        ("labelsTr/case_2.nii.gz", "pair-label-missing"),
        ("imagesTr/case_2_0001.nii.gz", "pair-channel-missing"),
        ("imagesTr/case_2_*", "pair-image-missing"),
        ("imagesTr/*_0001.nii.gz", "pair-channel-missing"),
        ("labelsTr/*", "pair-label-missing"),
        ("imagesTr/*", "pair-image-missing"),
        ("dataset.json", "manifest-unreadable"),
    ],
)
def test_lost_files_give_one_finding(tmp_path, lost, check):
    root = nnunet(tmp_path, channels=2)
    for path in root.glob(lost):
        path.unlink()
    assert "missing" in f"{check} {Scan(root).only(check).message}"


def test_a_spare_label_that_the_count_leaves_out(tmp_path):
    root = build(nnunet(tmp_path), labels="labelsTr/spare.nii.gz")
    assert Scan(root).only("pair-image-missing").files == ("labelsTr/spare.nii.gz",)


def test_an_excluded_case_is_not_missing(tmp_path):
    root = write(nnunet(tmp_path, ids=[*IDS, "x"]) / "splits_final.json", folds([*IDS, "x"])).parent
    assert Scan(root, exclude=("imagesTr/x_0000.nii.gz", "labelsTr/x.nii.gz")).alarms == []


def test_one_rgb_file_gives_three_channels(tmp_path):
    root = nnunet(tmp_path, ending=".png", channel_names={"0": "R", "1": "G", "2": "B"})
    for path in (root / "imagesTr").iterdir():
        Image.fromarray(image(path.name, (*FLAT, 3))).save(path)
    assert Scan(root).alarms == []


def test_test_images_need_no_label_and_get_warnings_at_most(tmp_path):
    root = build(nnunet(tmp_path), "imagesTs/case_{}_0000.nii.gz", ids=[1, 9])
    scan = Scan(root)
    assert (scan.alarms, [case.id for case in scan.dataset.cases if case.test]) == ([], ["imagesTs/case_1", "case_9"])
    assert Scan(build(root, "imagesTs/t.nii.gz")).alarms == [("name-channel-suffix", "warning")]


@pytest.mark.parametrize(
    ("name", "severity"),
    [("imagesTr/._case_1_0000.nii.gz", "error"), ("labelsTr/._case_1.nii.gz", "info"), ("imagesTr/.DS_Store", "info")],
)
def test_hidden_files_matter_where_nnunet_lists_them(tmp_path, name, severity):
    root = nnunet(tmp_path)
    (root / name).write_bytes(b"\x00\x05\x16\x07\x00\x02\x00\x00" + bytes(200))
    assert Scan(root).only("name-hidden", severity).files == (name,)


def test_an_id_that_ends_in_seg(tmp_path):
    assert Scan(nnunet(tmp_path, ids=[*IDS, "f_seg", "f_seg_1"])).only("name-reserved").case == "f_seg"


@pytest.mark.parametrize(
    ("name", "severity", "proper"),
    [
        ("Dataset7_Tiny", "error", "Dataset007_Tiny"),
        ("Task007_Tiny", "error", "Dataset007_Tiny"),
        ("nnUNet_raw/Tiny", "error", "Dataset001_Tiny"),
        ("data", "warning", "Dataset001_data"),
    ],
)
def test_the_name_of_the_folder(tmp_path, name, severity, proper):
    assert Scan(nnunet(tmp_path, name=name)).only("name-folder", severity).fix.endswith(proper)


def test_files_listed_under_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("SCANS", str(tmp_path / "scans"))
    listed = {id: {"images": [f"$SCANS/{id}.nii.gz"], "label": f"../masks/{id}.nii.gz"} for id in IDS}
    root = write(tmp_path / "Dataset007_Tiny/dataset.json", {**NNUNET, "dataset": listed}).parent
    build(tmp_path, "scans/{}.nii.gz", "masks/{}.nii.gz", ids=IDS)
    scan = Scan(root)
    assert (scan.alarms, [case.complete for case in scan.dataset.cases]) == ([], [True] * 5)
    os.remove(tmp_path / "masks/case_3.nii.gz")
    assert "../masks/case_3.nii.gz" in Scan(root).only("pair-label-missing").message


@pytest.mark.parametrize(
    ("ending", "shape", "named"),
    [
        (".nii.gz", SHAPE, None),
        (".nii", SHAPE, None),
        (".png", FLAT, None),
        (".tif", FLAT, None),
        (".tif", SHAPE, None),
        (".nii.gz", SHAPE, "NibabelIOWithReorient"),
    ],
)
def test_the_reader_is_the_one_that_nnunet_picks(tmp_path, ending, shape, named):
    registry = pytest.importorskip("nnunetv2.imageio.reader_writer_registry")
    root = nnunet(tmp_path, ending=ending, shape=shape, overwrite_image_reader_writer=named)
    entries, first = json.loads((root / "dataset.json").read_text()), str(root / f"imagesTr/case_0_0000{ending}")
    assert Scan(root).dataset.reader.name == registry.determine_reader_writer_from_dataset_json(entries, first).__name__


@pytest.mark.parametrize(
    ("image_spacing", "label_spacing", "check", "severity", "words"),
    [
        ([4, 1, 1], [4, 1, 1], None, None, ""),
        (None, None, "sidecar-spacing", "warning", "missing"),
        ([4, 1, 1], None, "sidecar-spacing", "error", "missing"),
        ([4, 1, 1], [2, 1, 1], "sidecar-spacing", "error", "4x1x1 and 2x1x1"),
        ([1, 1, 4], [1, 1, 4], "sidecar-spacing", "warning", "looks like x, y, z"),
        ([1, 1], [4, 1, 1], "manifest-unreadable", "error", "three positive numbers"),
    ],
)
def test_the_spacing_of_3d_tiff(tmp_path, image_spacing, label_spacing, check, severity, words):
    root = nnunet(tmp_path, ending=".tif", shape=(6, 12, 12))
    for folder, first in (("imagesTr", image_spacing), ("labelsTr", label_spacing)):
        for id, spacing in {**dict.fromkeys(IDS, (4, 1, 1)), IDS[0]: first}.items():
            if spacing:
                write(root / folder / f"{id}.json", {"spacing": spacing})
    scan = Scan(root)
    assert words in scan.only(check, severity).message if check else scan.status("sidecar-spacing") == "passed"
