"""Documents that are broken, or that only look like a manifest or a list."""

import json

import pytest

from tests.support.arranging import NNUNET, Scan, build, nnunet, write
from tests.support.running import run_cli


def pairs(root):
    return build(root, "images/case_{}.nii.gz", "labels/case_{}.nii.gz")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("utf-16-le", "UTF-16 without"), ("utf-32", "UTF-32 with a"), ("shift_jis", "the byte 0x8a in line 1")],
)
def test_a_manifest_in_another_encoding_is_read_and_reported(tmp_path, encoding, words):
    root = nnunet(tmp_path)
    (root / "dataset.json").write_bytes(
        json.dumps({"name": "肝臓、腎臓", **NNUNET}, ensure_ascii=False).encode(encoding)
    )
    scan = Scan(root)
    assert words in scan.only("manifest-encoding").message
    assert list(scan.dataset.classes) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "text", "severity"),
    [
        ("dataset_0.json", '{"training": [\n{"image": "images/case_0.nii.gz"},]}', "error"),
        ("split.json", '{"train": ["case_0"],\n"val": ["case_1",]}', "warning"),
    ],
)
def test_a_broken_datalist_or_split_is_named_with_its_line(tmp_path, name, text, severity):
    write(pairs(tmp_path) / name, text)
    finding = Scan(tmp_path).only("manifest-unreadable", severity)
    assert "line 2" in finding.message
    assert "a trailing comma" in finding.message


@pytest.mark.parametrize("layout", [None, "decathlon"])
def test_a_fenced_manifest_is_the_one_error(tmp_path, layout):
    build(tmp_path, "imagesTr/case_{}.nii.gz", "labelsTr/case_{}.nii.gz")
    write(tmp_path / "dataset.json", '```json\n{"training": [{"image": "imagesTr/case_0.nii.gz"}]}\n```')
    assert (
        "line 1, column 1: a Markdown code fence" in Scan(tmp_path, layout=layout).only("manifest-unreadable").message
    )


def test_other_broken_json_is_left_alone(tmp_path):
    write(pairs(tmp_path) / "settings.json", '{"rate": 1,}')
    write(tmp_path / "test_scores.json", '{"image": "case_0"}\n{"image": "case_1"}\n')
    assert Scan(tmp_path).report.findings == ()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A report in each format, and a baseline, of a dataset with splits and a fault."""
    folder = tmp_path_factory.mktemp("saved")
    root = pairs(folder / "data")
    (root / "labels" / "case_3.nii.gz").unlink()
    write(root / "train.txt", "case_0\ncase_1\n")
    outputs = [word for ending in ("json", "csv", "txt", "md") for word in ("-o", folder / f"report.{ending}")]
    run_cli("scan", root, "--no-env", *outputs, "--write-baseline", folder / "baseline.json")
    return folder


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("report.csv", "train.csv"),
        ("report.csv", "val_report.csv"),
        ("report.txt", "test.txt"),
        ("report.md", "val.list"),
        ("report.json", "test.json"),
        ("report.json", "results/dataset.json"),
        ("baseline.json", "train.json"),
    ],
)
def test_a_saved_report_changes_nothing(tmp_path, saved, source, name):
    before = Scan(pairs(tmp_path))
    write(tmp_path / name, (saved / source).read_text(encoding="utf-8"))
    after = Scan(tmp_path)
    assert (after.dataset.splits, after.dataset.documents) == ((), ())
    assert after.report.findings == before.report.findings


def test_a_report_that_is_given_as_a_split_is_named(tmp_path, saved):
    scan = Scan(pairs(tmp_path), splits=str(saved / "report.csv"))
    assert "preflight saved" in scan.only("setting-unmatched").message
    assert not any(split.cases for split in scan.dataset.splits)


def test_a_report_in_place_of_dataset_json_is_named(tmp_path, saved):
    write(nnunet(tmp_path) / "dataset.json", (saved / "report.json").read_text(encoding="utf-8"))
    assert "preflight saved" in Scan(tmp_path / "Dataset007_Tiny").only("manifest-unreadable").message
