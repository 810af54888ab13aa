"""Damage to a folder that the real nnU-Net has preprocessed."""

import os
import pickle
import shutil

import numpy as np
import pytest

from tests.support.nnunet import STORE, cut, edit_json, needs_nnunet, write_splits
from tests.support.phantoms import affine, rewrite
from tests.support.running import alarms, findings, scan_data

blosc2 = pytest.importorskip("blosc2")
pytestmark = needs_nnunet

DATA, SEG, PKL = (f"{STORE}/case_003{ending}" for ending in (".b2nd", "_seg.b2nd", ".pkl"))
NPZ, NPY = f"{STORE}/case_003.npz", f"{STORE}/case_003.npy"
TRUTH, PLANS = "gt_segmentations/case_003.nii.gz", "nnUNetPlans.json"


def load(path):
    return blosc2.open(str(path), mode="r")[:]


def changed(change):
    def damage(path):
        blosc2.asarray(np.ascontiguousarray(change(load(path))), urlpath=str(path), mode="w")

    return damage


def with_voxel(value):
    def change(array):
        array[0, 5, 5, 5] = value
        return array

    return changed(change)


def scramble(path):
    content = bytearray(path.read_bytes())
    content[-60:] = b"\xff" * 60
    path.write_bytes(content)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def serious(outcome):
    return [finding for finding in outcome.report.findings if finding.severity != "info"]


def only_error(folder, path, words):
    [finding] = serious(scan_data(folder))
    assert finding.severity == "error"
    assert path in finding.files
    assert words in finding.message
    return finding


def as_npz(site, *, unpacked=False):
    for properties in site.store.glob("*.pkl"):
        start = properties.with_suffix("")
        data, seg = (f"{start}{ending}" for ending in (".b2nd", "_seg.b2nd"))
        np.savez_compressed(f"{start}.npz", data=load(data), seg=load(seg))
        for path in (data, seg):
            if unpacked:
                np.save(path.replace(".b2nd", ".npy"), load(path))
            os.remove(path)


def test_a_sound_folder_is_quiet(site):
    write_splits(site.preprocessed)
    outcome = scan_data(site.preprocessed)
    assert (alarms(outcome), outcome.report.summary.layout) == (set(), "nnunet-preprocessed")
    assert (outcome.report.summary.cases, outcome.report.summary.unread) == (6, {})
    statuses = {check.status for check in outcome.report.checks if check.id.startswith("preprocessed-")}
    assert statuses == {"passed"}


def test_a_second_configuration_is_no_duplicate(site):
    write_splits(site.preprocessed)
    shutil.copytree(site.store, site.preprocessed / "twin")
    twin = {"inherits_from": "3d_fullres", "data_identifier": "twin"}
    edit_json(site.preprocessed / PLANS, lambda plans: plans["configurations"].update(twin=twin))
    assert alarms(scan_data(site.preprocessed)) == set()
    (site.preprocessed / "twin" / "case_001_seg.b2nd").unlink()
    only_error(site.preprocessed, "twin/case_001_seg.b2nd", "missing")


def test_minus_one_is_normal(site):
    with_voxel(-1)(site.preprocessed / SEG)
    assert alarms(scan_data(site.preprocessed)) == set()


@pytest.mark.parametrize(
    ("path", "damage", "words"),
    [
        (DATA, cut, "truncated"),
        (DATA, scramble, "damaged"),
        (SEG, lambda path: cut(path, 0), "empty"),
        (PKL, cut, "before its STOP"),
        (PKL, lambda path: path.write_bytes(pickle.dumps({"spacing": [1, 1, 1]})), "lacks class_locations"),
        (DATA, os.remove, "missing"),
        (SEG, os.remove, "missing"),
        (PKL, os.remove, "missing"),
        (f"{STORE}/.DS_Store", lambda path: path.write_bytes(b"\0\0\0\1Bud1"), "stray"),
        (f"{STORE}/notes.txt", lambda path: path.write_text("x"), "stray"),
        (NPZ, lambda path: np.savez(path, data=np.arange(3)), "stray"),
        (SEG, changed(lambda array: array[:, 1:]), "shape"),
        (DATA, changed(lambda array: np.concatenate([array, -array])), "channel"),
        (DATA, with_voxel(np.nan), "NaN"),
        (DATA, with_voxel(np.inf), "nf"),
        (SEG, with_voxel(7), "7"),
        (SEG, with_voxel(-2), "-2"),
        (TRUTH, os.remove, "final validation"),
        (TRUTH, cut, "truncated"),
        (PLANS, cut, "not valid JSON"),
        (PLANS, lambda path: edit_json(path, lambda plans: plans.update(dataset_name="Dataset001_A")), "Dataset001_A"),
        ("dataset_fingerprint.json", os.remove, "missing"),
        ("dataset.json", os.remove, "missing"),
        ("splits_final.json", lambda path: path.write_text('{"train": []}'), "list of folds"),
    ],
)
def test_each_kind_of_damage_is_one_error_that_names_its_file(site, path, damage, words):
    damage(site.preprocessed / path)
    only_error(site.preprocessed, path, words)


def test_a_pickle_that_runs_code_is_named_and_not_run(site, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (site.preprocessed / PKL).write_bytes(pickle.dumps(Trap()))
    only_error(site.preprocessed, PKL, "mkdir")
    assert not (tmp_path / "sprung").exists()


def test_a_missing_ground_truth_folder_is_one_finding(site):
    shutil.rmtree(site.preprocessed / "gt_segmentations")
    only_error(site.preprocessed, TRUTH, "6 cases")


@pytest.mark.parametrize("with_raw", [True, False])
def test_a_case_that_is_missing_altogether(site, with_raw):
    for path in (DATA, SEG, PKL):
        (site.preprocessed / path).unlink()
    if not with_raw:
        shutil.rmtree(site.raw)
    only_error(site.preprocessed, DATA, "missing")


def test_plans_without_data(site):
    shutil.rmtree(site.store)
    assert "not preprocessed" in findings(scan_data(site.preprocessed), "preprocessed-missing")[0].message


def test_a_case_id_that_ends_in_seg(site):
    shutil.rmtree(site.raw)
    for path in (SEG, DATA, PKL, TRUTH):
        (site.preprocessed / path).rename(site.preprocessed / path.replace("case_003", "case_seg"))
    only_error(site.preprocessed, f"{STORE}/case_seg.b2nd", "_seg")


def test_splits_that_name_a_wrong_case(site):
    edit_json(write_splits(site.preprocessed), lambda folds: folds[0]["val"].append("case_077"))
    only_error(site.preprocessed, "splits_final.json", "case_077")


def test_splits_that_differ_from_those_of_the_raw_dataset(site):
    write_splits(site.raw, folds=3)
    write_splits(site.preprocessed, folds=2)
    only_error(site.preprocessed, "splits_final.json", "differs")


def test_plans_that_changed_after_preprocessing(site):
    edit_json(site.preprocessed / PLANS, lambda plans: plans["configurations"]["3d_fullres"].update(spacing=[6, 6, 6]))
    only_error(site.preprocessed, DATA, "6x6x6")


def test_a_folder_without_plans_of_its_own_and_a_shared_id_are_warnings(site):
    shutil.copytree(site.store, site.preprocessed / "old_3d_fullres")
    site.raw.with_name("Dataset004_Other").mkdir()
    outcome = scan_data(site.preprocessed)
    assert (outcome.report.verdict, alarms(outcome)) == ("pass", {"preprocessed-plans", "preprocessed-name"})


def test_one_configurations_folder_is_scanned_with_the_documents_above_it(site):
    assert alarms(scan_data(site.store)) == set()
    with_voxel(7)(site.preprocessed / SEG)
    only_error(site.store, "case_003_seg.b2nd", "7")


def test_a_configurations_folder_on_its_own_says_what_it_cannot_check(site, tmp_path):
    outcome = scan_data(shutil.copytree(site.store, tmp_path / "alone"))
    assert alarms(outcome) == set()
    assert any("ground truth not checked" in gap for gap in outcome.report.unchecked)


@pytest.mark.parametrize("unpacked", [False, True])
def test_the_older_form_is_sound(site, unpacked):
    as_npz(site, unpacked=unpacked)
    assert alarms(scan_data(site.preprocessed)) == set()


@pytest.mark.parametrize(
    ("path", "damage", "words"),
    [
        (NPZ, cut, "truncated"),
        (NPZ, lambda path: np.savez(path, data=np.load(path)["data"]), "seg"),
        (NPY, cut, "truncated"),
        (NPY, lambda path: np.save(path, np.load(path) + 1), "differs from the .npz"),
    ],
)
def test_damage_to_the_older_form(site, path, damage, words):
    as_npz(site, unpacked=True)
    damage(site.preprocessed / path)
    only_error(site.preprocessed, path, words)


class TestStaleness:
    @staticmethod
    def stale(site):
        found = findings(scan_data(site.preprocessed), "preprocessed-stale")
        return [(finding.severity, finding.files[0].rpartition("/")[2]) for finding in found]

    @pytest.fixture(params=["with a digest", "without"])
    def either(self, site, request):
        if request.param == "without":
            (site.preprocessed / "preflight_raw_digest.json").unlink()
        return site

    def test_a_corrected_label(self, either):
        rewrite(either.label(3), voxels=lambda array: np.roll(array, 1, 0))
        assert self.stale(either) == [("error", "case_003.nii.gz")]

    def test_a_corrected_spacing(self, either):
        rewrite(either.image(3), geometry=lambda _: affine((9.0, 12.0, 13.0)))
        assert self.stale(either) == [("error", "case_003_0000.nii.gz")]

    def test_an_added_case(self, either):
        shutil.copy(either.image(3), either.image(8))
        assert self.stale(either) == [("error", "case_008_0000.nii.gz")]

    def test_a_removed_case(self, either):
        either.image(3).unlink()
        assert self.stale(either) == [("error", either.raw.name)]

    def test_other_labels_in_dataset_json(self, either):
        edit_json(either.raw / "dataset.json", lambda entries: entries["labels"].update(ignore=3))
        assert self.stale(either) == [("error", "dataset.json")]

    def test_only_a_digest_tells_new_values_from_a_new_time(self, site):
        site.image(2).touch()
        assert self.stale(site) == []
        rewrite(site.image(2), voxels=lambda array: array + 1)
        assert self.stale(site) == [("error", "case_002_0000.nii.gz")]
        (site.preprocessed / "preflight_raw_digest.json").unlink()
        assert self.stale(site) == [("warning", "case_002_0000.nii.gz")]

    def test_ground_truth_that_nnunet_would_not_renew(self, site):
        rewrite(site.preprocessed / TRUTH, voxels=lambda array: np.roll(array, 1, 0))
        assert "Delete gt_segmentations" in only_error(site.preprocessed, TRUTH, "differs").fix

    def test_without_the_raw_dataset_the_verdict_says_so(self, site):
        shutil.rmtree(site.raw)
        report = scan_data(site.preprocessed).report
        assert report.verdict == "pass"
        assert any("staleness not checked" in gap for gap in report.unchecked)
