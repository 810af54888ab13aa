import numpy as np
import pytest

from tests.support.content import ct, mr, nnunet, only, quiet, save, sliced, status
from tests.support.phantoms import LABELS
from tests.support.running import scan_data


def with_empty(count, empty):
    scans = ct(count)
    for scan in scans[:empty]:
        scan.label[:] = 0
    return scans


def test_valid_labels(tmp_path):
    quiet(scan_data(nnunet(tmp_path, ct())), "label-all-empty", "label-empty", "label-class-absent")


def test_all_empty_is_one_error(tmp_path):
    only(scan_data(nnunet(tmp_path, with_empty(6, 6))), "label-all-empty", "error", "6 cases")


def test_the_ignore_label_is_no_foreground(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label[scan.label > 0] = 3
    only(scan_data(nnunet(tmp_path, scans, ("T1",), labels={**LABELS, "ignore": 3})), "label-all-empty", "error")


def test_a_lone_empty_label(tmp_path):
    only(scan_data(nnunet(tmp_path, with_empty(10, 1))), "label-empty", "warning", "case_0", "9 of 10")


def test_many_negatives_are_a_note(tmp_path):
    only(scan_data(nnunet(tmp_path, with_empty(10, 6))), "label-empty", "info", "6 of 10 cases (60%)")


def test_empty_slices_of_labelled_scans_are_fine(tmp_path):
    quiet(scan_data(sliced(tmp_path, mr(10), (0, 14))), "label-empty")


def test_declared_class_that_never_occurs(tmp_path):
    outcome = scan_data(nnunet(tmp_path, ct(), labels={**LABELS, "vessel": 3}))
    only(outcome, "label-class-absent", "warning", "class 3 (vessel)", "0, 1, 2")


def test_structure_masks_may_be_empty_and_may_overlap(tmp_path):
    for index, scan in enumerate(ct()):
        save(tmp_path / f"s{index:04d}/ct.nii.gz", scan.image, scan.matrix)
        masks = {"liver": scan.label > 0, "lesion": scan.label > 1, "brain": scan.label > 2, "skull": scan.label > 2}
        for name, mask in masks.items():
            save(tmp_path / f"s{index:04d}/segmentations/{name}.nii.gz", mask.astype(np.uint8), scan.matrix)
    outcome = scan_data(tmp_path)
    only(outcome, "label-class-absent", "info", "2 structures empty in every case: brain, skull")
    quiet(outcome, "duplicate-scan", "label-empty", "label-mirrored", "label-swapped", "label-stray")


def test_images_without_labels_are_not_judged(tmp_path):
    for index, scan in enumerate(ct(2)):
        save(tmp_path / f"scan_{index}.nii.gz", scan.image, scan.matrix)
    assert status(scan_data(tmp_path), "label-all-empty") == "skipped"


@pytest.mark.parametrize(
    ("change", "word"), [(lambda a: (a == 0).astype(np.uint8), "inverted"), (np.ones_like, "constant")]
)
def test_label_that_is_nearly_all_foreground(tmp_path, change, word):
    scans = ct()
    scans[1].label = change(scans[1].label)
    only(scan_data(nnunet(tmp_path, scans)), "label-inverted", "warning", "case_1", word)


def test_a_tight_crop_is_not_inverted(tmp_path):
    scans = mr()
    core = tuple(slice(int(axis.mean()) - 2, int(axis.mean()) + 3) for axis in scans[1].label.nonzero())
    scans[1].image, scans[1].label = scans[1].image[core], scans[1].label[core]
    quiet(scan_data(nnunet(tmp_path, scans, ("T1",))), "label-inverted")


def test_one_blank_slice_does_not_speak_for_its_scan(tmp_path):
    scans = mr(10)
    scans[1].image[:], scans[1].label[:] = 0, 0
    only(scan_data(sliced(tmp_path, scans, [14])), "label-empty", "info", "1 of 10 slices")
