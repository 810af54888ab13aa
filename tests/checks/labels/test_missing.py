import numpy as np
import pytest

from tests.support.content import hdf5, mr, nnunet, only, quiet, scan_as, sliced, status
from tests.support.running import alarms, findings, scan_data

CHECK = "label-class-missing"


def with_lesions(count):
    """Class 2 varies widely in size, and lies in a corner."""
    scans = mr(count)
    for index, scan in enumerate(scans):
        scan.label[scan.label == 2] = 1
        side = 1 + index % 7
        scan.label[10 : 10 + side, 10 : 10 + side, 4 : 4 + side] = 2
    return scans


@pytest.mark.parametrize("layout", [hdf5, sliced, lambda folder, scans: nnunet(folder, scans, ("T1",))])
def test_two_labels_that_merged_their_classes(tmp_path, layout):
    scans = mr(10)
    for scan in scans[3:5]:
        scan.label[scan.label == 1] = 2
    outcome = scan_data(layout(tmp_path, scans))
    found = findings(outcome, CHECK)
    assert (alarms(outcome), [finding.severity for finding in found]) == ({CHECK}, ["warning"] * 2)
    assert all("8 of 10 scans" in finding.message and "merged" in finding.message for finding in found)


def test_a_steady_class_is_a_warning_unless_the_view_is_smaller(tmp_path):
    scans = mr(10)
    scans[3].label[scans[3].label == 2] = 1
    only(scan_data(hdf5(tmp_path, scans)), CHECK, "warning", "case_3", "lacks class 2")
    scans[3].image, scans[3].label = scans[3].image[..., :13], scans[3].label[..., :13]
    assert not findings(scan_data(hdf5(tmp_path, scans)), CHECK)


def test_a_scan_without_a_lesion_is_a_note_unless_it_is_validated(tmp_path):
    scans = with_lesions(20)
    scans[3].label[scans[3].label == 2] = 0
    only(scan_data(hdf5(tmp_path, scans)), CHECK, "info", "case_3")
    (tmp_path / "val.list").write_text("\n".join(f"case_{index}" for index in range(5)))
    (tmp_path / "train.list").write_text("\n".join(f"case_{index}" for index in range(5, 20)))
    only(scan_data(tmp_path), CHECK, "warning", "case_3", "Hausdorff")


def test_a_class_that_many_lack_is_fine(tmp_path):
    scans = mr(10)
    for scan in scans[:4]:
        scan.label[scan.label == 2] = 1
    quiet(scan_data(hdf5(tmp_path, scans)), CHECK)


def scribbled(label):
    strokes = np.full_like(label, 3)
    strokes[::6] = label[::6]
    strokes[:, ::2] = 3
    return strokes


@pytest.mark.parametrize("settings", [{}, {"classes": 3}, {"classes": 4}])
def test_not_drawn_is_no_class(tmp_path, settings):
    scans = mr(10)
    for scan in scans[:7]:
        scan.label = scribbled(scan.label)
    (tmp_path / "train.list").write_text("\n".join(f"case_{index}" for index in range(7)))
    (tmp_path / "val.list").write_text("\n".join(f"case_{index}" for index in range(7, 10)))
    outcome = scan_as(hdf5(tmp_path, scans), **settings)
    quiet(outcome, "split-class-absent", "label-on-blank")
    assert outcome.dataset.ignore_label == 3


def test_painted_masks_on_a_high_background_are_no_scribbles(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label = np.uint8([3, 1, 0])[scan.label]
    outcome = scan_as(hdf5(tmp_path, scans), classes=3)
    assert (outcome.dataset.ignore_label, status(outcome, "label-undeclared")) == (None, "failed")
