"""Classes, ids, folds, what stops an export, and what it promises."""

import hashlib
import json
import os
import shutil
import sys

import nibabel
import numpy as np
import pytest

from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.settings import Waiver
from tests.support.exporting import CASES, export, pairs, plane, refused, save_picture, scan
from tests.support.fixing import edit_json, fix
from tests.support.nnunet import LIGHT, NAME, Site, needs_nnunet
from tests.support.phantoms import affine, nnunet_dataset, phantom, rewrite, save_nifti
from tests.support.running import json_report, run_cli


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def valued(*values):
    return lambda n, image, label: (image, np.array(values, np.int16)[label])


def test_classes_are_made_consecutive_and_the_record_says_how(root):
    out = export(pairs(root, change=valued(0, 2, 400)), classes={"organ": 2, "tumour": 400})
    assert all(out.holds(f"c{n}", *scan(n)) for n in CASES)
    assert out.json()["labels"] == {"background": 0, "organ": 1, "tumour": 2}
    record = out.json("preflight_repairs.json")
    assert record["conversion"]["classes"][2] == {"source": 400, "value": 2, "name": "tumour"}
    (change,) = (change for change in record["changes"] if change["path"] == "labels/c1.nii.gz")
    for path, digest in ((root / change["path"], change["before"]), (out.root / change["to"], change["after"])):
        assert hashlib.sha256(path.read_bytes()).hexdigest() == digest
    assert not fix(out.root)[0].changes


def test_map_comes_first(root):
    out = export(pairs(root, change=valued(0, 3, 7)), mapping={7: 3})
    assert np.array_equal(out.label("c0"), scan(0)[1] > 0)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_repaired_name_that_is_not_utf_8_is_recorded(tmp_path):
    root, name = nnunet_dataset(tmp_path), os.fsdecode(b"caf\xe9")
    (root / "imagesTr/case_003_0000.nii.gz").rename(root / f"imagesTr/{name}.nii.gz")
    (root / "labelsTr/case_003.nii.gz").rename(root / f"labelsTr/{name}.nii.gz")
    edit_json(root / "dataset.json", overwrite_image_reader_writer="NibabelIO")
    changes = export(root).json("preflight_repairs.json")["changes"]
    assert "imagesTr/caf\\xe9_0000.nii.gz" in [change["to"] for change in changes]


def test_a_stray_value_does_not_become_a_class(root):
    pairs(root, [f"c{n}" for n in range(8)])
    rewrite(root / "labels/c3.nii.gz", lambda label: np.where(np.indices(label.shape).sum(0) < 2, np.uint8(77), label))
    assert [error.case for error in refused(root)] == ["c3"]
    assert export(root, mapping={77: 0}).holds("c3", *scan(3))


def test_warnings_that_only_the_source_shows_are_named(root):
    pairs(root)
    for n in range(3):
        save_nifti(root / f"more/{n}x.nii.gz", scan(20 + n)[0])
    severity = {"layout-unused": Severity.WARNING}
    assert refused(root, strict=True, severity=severity)
    notes = export(root, severity=severity).notes
    assert "also warns of layout-unused" in notes
    assert "3 files in no case" in notes


def test_the_ignore_label_comes_last(tmp_path):
    root = nnunet_dataset(tmp_path, cases=5)
    for path in root.glob("labelsTr/*"):
        rewrite(path, lambda label: np.array([0, 9, 4], np.uint8)[label])
    edit_json(root / "dataset.json", labels={"background": 0, "ignore": 4, "organ": 9})
    out = export(root)
    assert out.json()["labels"] == {"background": 0, "organ": 1, "ignore": 2}
    assert np.array_equal(out.label("case_001"), phantom(1)[1])


def test_one_hot_layers_are_merged(root):
    out = export(pairs(root, change=lambda n, image, label: (image, np.eye(3, dtype=np.uint8)[label])))
    assert out.holds("c3", *scan(3))


def structures(root, *, nested):
    for n in CASES:
        image, label = scan(n)
        save_nifti(root / f"c{n}/ct.nii.gz", image)
        save_nifti(root / f"c{n}/segmentations/liver.nii.gz", (label > 0 if nested else label == 1).astype(np.uint8))
        save_nifti(root / f"c{n}/segmentations/lesion.nii.gz", (label == 2) * np.uint8(255))
    return root


def by_name(out, id, *names):
    return np.array([0, *(out.json()["labels"][name] for name in names)])[scan(int(id[1]))[1]]


def test_masks_for_each_structure(root):
    out = export(structures(root, nested=False))
    assert np.array_equal(out.label("c2"), by_name(out, "c2", "liver", "lesion"))


def test_overlaps_need_a_decision(root):
    errors = refused(structures(root, nested=True), drop=True)
    assert "overlap" in errors[0].message
    assert "--overlaps" in errors[0].fix
    out = export(root, overlaps="smaller")
    assert np.array_equal(out.label("c2"), by_name(out, "c2", "liver", "lesion"))
    out = export(root, overlaps="later", classes={"lesion": 1, "liver": 2}, to="Dataset008_Out")
    assert np.array_equal(out.label("c2"), 2 * (scan(2)[1] > 0))


def test_ids_stay_where_nnunet_allows_them(root):
    ids = ["a b.1", "x_seg", "x-seg", "größe", "case_0001"]
    out = export(pairs(root, ids), images="images/{case}.nii.gz", labels="labels/{case}.nii.gz")
    given = out.json("preflight_repairs.json")["conversion"]["cases"]
    assert given == {**{id: id for id in ids}, "x_seg": "x-seg-2"} | ({"größe": "groe"} if os.name == "nt" else {})
    assert all(out.holds(given[id], *scan(n)) for n, id in enumerate(ids))


def test_folders_give_the_split_and_tell_equal_names_apart(root):
    ids = ["train/1", "train/2", "train/3", "val/1", "test/1", "test/2"]
    out = export(pairs(root, ids))
    assert out.json("splits_final.json") == [{"train": ["train_1", "train_2", "train_3"], "val": ["val_1"]}]
    assert out.holds("test_2", *scan(5), part="Ts")


def test_the_folds_of_the_source_are_kept(tmp_path):
    root = nnunet_dataset(tmp_path, cases=5)
    ids = [f"case_{n:03}" for n in CASES]
    folds = [{"train": [id for id in ids if id != val], "val": [val]} for val in reversed(ids)]
    (root / "splits_final.json").write_text(json.dumps(folds))
    assert export(root).json("splits_final.json") == folds


def test_patients_and_copies_stay_on_one_side(root):
    def with_copies(n, image, label):
        return {10: scan(0), 11: (scan(3)[0] + np.int16(1), scan(3)[1])}.get(n, (image, label))

    ids = [*(f"P{n // 2}x{n % 2}" for n in range(10)), "P5x0", "P6x0", "P7x0"]
    folds = export(pairs(root, ids, with_copies), patient=r"P\d").json("splits_final.json")
    assert len(folds) == 5
    assert all(sorted(fold["train"] + fold["val"]) == sorted(ids) for fold in folds)
    assert sorted(id for fold in folds for id in fold["val"]) == sorted(ids)
    for together in ({"P0x0", "P0x1", "P5x0"}, {"P1x0", "P1x1", "P6x0"}, {"P2x0", "P2x1"}):
        assert any(together <= set(fold["val"]) for fold in folds)


def test_too_few_cases_for_five_folds_get_fewer(root):
    assert len(export(pairs(root, ["a", "b", "c"])).json("splits_final.json")) == 3


def test_errors_stop_it_until_their_cases_are_dropped(root):
    pairs(root, [f"c{n}" for n in range(7)], lambda n, image, label: (image, None if n == 1 else label))
    os.truncate(root / "images/c4.nii.gz", 900)
    assert {error.check for error in refused(root)} == {"pair-label-missing", "file-truncated"}
    out = export(root, drop=True)
    assert (out.ids(), out.ids("Ts"), out.json()["numTraining"]) == (["c0", "c2", "c3", "c5", "c6"], [], 5)


def test_no_policy_lets_an_unreadable_case_through(root):
    os.truncate(pairs(root) / "labels/c4.nii.gz", 90)
    assert [(error.check, error.case) for error in refused(root, ignore=("file",))] == [("--to", "c4")]


def test_a_waiver_follows_its_file(root):
    rewrite(pairs(root) / "labels/c2.nii.gz", geometry=lambda matrix: affine(origin=(0.0, -120.0, -90.0)))
    waiver = Waiver(check="geometry-misaligned", path=("labels/c2.nii.gz",), reason="known")
    out = export(root, waivers=(waiver,), drop=True)
    assert [(one.files[0], one.reason) for one in out.report.waived] == [("labelsTr/c2.nii.gz", "known")]
    assert nibabel.load(out.root / "labelsTr/c2.nii.gz").affine[0, 3] == 0


def test_a_picture_among_volumes_is_refused(root):
    pairs(root)
    for role, array in zip(("images", "labels"), plane(9), strict=True):
        save_picture(root / role / "c9.png", array)
    assert [error.case for error in refused(root)] == ["c9"]
    assert len(export(root, drop=True).ids()) == 5


def test_files_that_are_right_are_linked_and_repaired_ones_outlive_the_export(root):
    rewrite(pairs(root) / "labels/c1.nii.gz", lambda label: label + np.float32(1e-4) * (label > 0))
    out = export(root, link=True)
    assert (out.root / "imagesTr/c1_0000.nii.gz").samefile(root / "images/c1.nii.gz")
    assert not (out.root / "labelsTr/c1.nii.gz").is_symlink()
    assert out.holds("c1", *scan(1))


def test_scaled_values_survive_another_ending(root):
    for n in CASES:
        image = nibabel.Nifti1Image((scan(n)[0] + 2000).astype(np.uint16) * 2, affine())
        image.header.set_slope_inter(0.5, -2000)
        save_nifti(root / f"labels/c{n}.nii", scan(n)[1])
        (root / "images").mkdir(exist_ok=True)
        nibabel.save(image, root / f"images/c{n}.nii")
    assert export(root).holds("c3", *scan(3))


def test_too_little_space(root, monkeypatch):
    pairs(root)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 0))
    with pytest.raises(UsageError, match="free space"):
        export(root)
    assert not (root.parent / "raw").exists()


def test_what_cannot_be_converted(root):
    with pytest.raises(UsageError, match="Dataset001_out"):
        export(pairs(root), to="out")
    with pytest.raises(UsageError, match="probabilities"):
        export(pairs(root, change=lambda n, image, label: (image, label / np.float32(2))), label_kind="soft")
    with pytest.raises(UsageError, match="no image is paired"):
        export(root / "images")


def test_the_command_reports_what_is_in_the_way_in_every_format(root):
    out, reports = root.parent / NAME, [root.parent / f"report.{ending}" for ending in ("html", "xml", "md", "csv")]
    flags = [word for path in reports for word in ("-o", path)]
    run = run_cli("fix", structures(root, nested=True), out, "--to", "nnunet", *flags)
    assert (run.returncode, out.exists()) == (1, False)
    assert "nothing was written" in run.stderr
    assert all("--to" in text for text in (run.stdout, *(path.read_text() for path in reports)))
    assert run_cli("fix", root, out, "--to", "monai").returncode == 2


class TestUnderNnunet:
    pytestmark = needs_nnunet

    def test_it_plans_and_preprocesses(self, root):
        site = Site(root.parent)
        pairs(root, [f"patient{n}_scan{n % 2}" for n in CASES], valued(0, 1, 4))
        assert json_report("fix", root, site.raw, "--to", "nnunet")["verdict"] == "pass"
        run = site.nnunet("--verify_dataset_integrity", *LIGHT)
        assert run.returncode == 0, run.stderr
        assert "CTNormalization" in run.stdout
        assert len(list(site.store.glob("*.pkl"))) == 5
        folds = [json.loads((folder / "splits_final.json").read_text()) for folder in (site.raw, site.preprocessed)]
        assert folds[0] == folds[1]
