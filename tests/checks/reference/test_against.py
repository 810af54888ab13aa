"""One dataset against another, and against its own earlier report."""

import json

import numpy as np
import pytest

import preflight
from tests.checks.reference.sets import compared, pairs
from tests.support import dicom
from tests.support.phantoms import affine, hdf5_dataset, nnunet_dataset, phantom, rewrite, save_nifti
from tests.support.running import run_cli


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    return pairs(tmp_path_factory.mktemp("trusted") / "old", range(12))


@pytest.fixture(scope="module")
def saved(trusted):
    preflight.scan(trusted, env=False, cache=False, progress=False).save(trusted.parent / "old.json")
    return trusted.parent / "old.json"


def found(result, check):
    return [finding for finding in result.findings if finding.check == check]


def alarms(result):
    return {finding.check for finding in result.findings if finding.severity != "info"}


@pytest.mark.parametrize("numbers", [range(20, 30), [20]])
def test_a_like_batch_is_quiet(tmp_path, saved, numbers):
    assert compared(pairs(tmp_path, numbers), saved).findings == ()


def test_two_sites_that_count_from_one_are_not_one_dataset(tmp_path, trusted):
    for number in range(8):
        pairs(tmp_path, [30 + number], name=f"case_{number:03d}")
    assert compared(tmp_path, trusted).findings == ()


def test_a_copy_and_a_resampled_copy_are_in_both(tmp_path, saved):
    pairs(tmp_path, range(20, 26))
    pairs(tmp_path, [4], lambda image, label: (image.astype("f4"), label), name="copy")
    finer = affine(np.diag(affine())[:3] / (2, 1, 1))
    pairs(tmp_path, [7], lambda *arrays: [array.repeat(2, 0) for array in arrays], finer, name="finer")
    messages = {finding.case: finding.message for finding in found(compared(tmp_path, saved), "reference-overlap")}
    assert (sorted(messages), "case_004" in messages["copy"], "case_007" in messages["finer"]) == (
        ["copy", "finer"],
        True,
        True,
    )


@pytest.mark.parametrize("count", [1, 10])
@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda image, label: (image, np.array([0, 2, 1], "u1")[label]), "label-swapped"),
        (lambda image, label: (image, label[::-1]), "label-mirrored"),
    ],
)
def test_a_fault_that_every_new_label_shares(tmp_path, saved, change, check, count):
    result = compared(pairs(tmp_path, range(20, 20 + count), change), saved)
    assert len(found(result, check)) == count


@pytest.mark.parametrize(
    ("change", "matrix", "check", "words"),
    [
        (None, affine(np.diag(affine())[:3] * (1, 1, 2)), "drift-geometry", "spacing from foot to head"),
        (lambda i, s: (i[::-1], s[::-1]), affine() @ np.diag([-1, 1, 1, 1]), "drift-geometry", "LAS in 10 of 10"),
        (lambda i, s: (i.astype("f4") / 1000, s), None, "drift-intensity", "intensity range"),
        (lambda i, s: (i + np.int16(1024), s), None, "drift-intensity", "intensity level"),
        (lambda i, s: (i, np.minimum(s, 1)), None, "drift-classes", "class 2 is in 0 of 10"),
    ],
)
def test_drift_is_one_finding_with_both_figures(tmp_path, saved, change, matrix, check, words):
    result = compared(pairs(tmp_path, range(20, 30), change or (lambda *arrays: arrays), matrix), saved)
    [finding] = found(result, check)
    assert (words in finding.message, "old.json" in finding.message) == (True, True)


def test_one_new_case_is_compared_with_the_range_of_the_trusted(tmp_path, saved):
    [finding] = found(compared(pairs(tmp_path, [20], matrix=affine((1.0, 1.0, 1.0))), saved), "drift-geometry")
    assert finding.case == "case_020"


def test_what_changed_since_a_saved_report(tmp_path, saved):
    pairs(tmp_path, [*range(7), *range(9, 12), 40])
    pairs(tmp_path, [8], name="other_name")
    rewrite(tmp_path / "labels/case_003.nii.gz", voxels=lambda label: np.roll(label, 1, 0))
    for folder, array in zip(("images", "labels"), phantom(5), strict=True):
        save_nifti(tmp_path / folder / "case_005.nii.gz", array, affine(origin=(0, 0, 0)))
    result = compared(tmp_path, saved)
    assert alarms(result) == set()
    assert sorted(finding.message for finding in found(result, "reference-changes")) == [
        "1 case added since old.json: case_040",
        "1 case removed since old.json: case_007",
        "1 case renamed since old.json: other_name (case_008)",
        "1 case with a changed header since old.json: case_005 (origin)",
        "1 case with changed voxels since old.json: case_003",
    ]


@pytest.mark.parametrize("make", [nnunet_dataset, hdf5_dataset, dicom.study])
def test_a_dataset_is_unchanged_since_its_own_report(tmp_path, make):
    (tmp_path / "data").mkdir()
    root = make(tmp_path / "data")
    assert run_cli("scan", root, "--no-env", "-o", tmp_path / "old.json").returncode == 0
    result = compared(root, tmp_path / "old.json")
    assert (alarms(result), found(result, "reference-changes")) == (set(), [])
    assert next(check.status for check in result.checks if check.id == "reference-changes") == "passed"


def test_a_report_of_an_earlier_release_opens_and_says_what_it_cannot_tell(tmp_path, trusted, saved):
    report = json.loads(saved.read_text())
    del report["profile"]
    (tmp_path / "older.json").write_text(json.dumps(report), encoding="utf-16")
    run = run_cli("scan", trusted, "--against", tmp_path / "older.json", "--no-env")
    assert run.returncode == 0
    assert all(words in run.stdout.splitlines()[-1] for words in ("earlier release", "overlap", "drift"))


@pytest.mark.parametrize("name", ["nowhere", "empty", "cut.json"])
def test_what_is_no_dataset_or_report_is_refused(tmp_path, trusted, saved, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.json").write_bytes(saved.read_bytes()[:500])
    with pytest.raises(preflight.UsageError, match=name):
        preflight.scan(trusted, against=tmp_path / name, env=False, cache=False, progress=False)


def test_dicom_patients_are_compared_by_their_tags_and_not_by_their_folders(tmp_path):
    for side, patients in (("old", "ABC"), ("new", "DEC")):
        for number, patient in enumerate(patients):
            volume = dicom.ct(ord(patient) + 100 * (side == "new"))
            dicom.save(tmp_path / side / f"p{number}", *dicom.series(volume, f"id-{patient}7", side + patient))
    [finding] = found(compared(tmp_path / "new", tmp_path / "old"), "reference-patients")
    assert (finding.severity, finding.message.endswith("old: p2")) == ("warning", True)
    preflight.scan(tmp_path / "old", env=False, cache=False, progress=False).save(tmp_path / "old.json")
    assert "shared patients not checked" in "".join(compared(tmp_path / "new", tmp_path / "old.json").unchecked)
