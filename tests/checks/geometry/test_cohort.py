import numpy as np
import pytest

from tests.support.content import ct, nnunet, only, pair_of, paired, patch_header, quiet, restored, status
from tests.support.phantoms import affine
from tests.support.running import alarms, findings, scan_data

COHORT = ("geometry-orientation", "spacing-placeholder", "spacing-units", "spacing-outlier")
UNITS, METRE, MICRON = 123, 1, 3


def reorient(scan, order):
    scan.label, _ = restored(scan.label, scan.matrix, order)
    scan.image, scan.matrix = restored(scan.image, scan.matrix, order)


def test_a_minority_in_another_orientation(tmp_path):
    scans = ct(8)
    for scan in scans[:2]:
        reorient(scan, [[0, -1], [1, -1], [2, 1]])
    outcome = scan_data(nnunet(tmp_path, scans))
    only(outcome, "geometry-orientation", "warning", "2 scans in orientation LPS, against 6 in RAS")
    reoriented = scan_data(nnunet(tmp_path, scans, reader="NibabelIOWithReorient"))
    assert status(reoriented, "geometry-orientation") == "skipped"


def test_oblique_scans_are_alike_until_one_is_flipped(tmp_path):
    scans = ct(7)
    for scan, angle in zip(scans, np.radians([30, 38, 41, 44, 46, 52, 60]), strict=True):
        turn = np.eye(4)
        turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        scan.matrix = turn @ scan.matrix
    quiet(scan_data(paired(tmp_path, scans)), "geometry-orientation")
    reorient(scans[5], [[0, 1], [1, 1], [2, -1]])
    only(scan_data(paired(tmp_path, scans)), "geometry-orientation", "warning", "case_5", "1 scan in")


def test_slice_axis_first_with_thin_and_thick_slices(tmp_path):
    scans = ct()
    scans[0].image, scans[0].label = (array.repeat(6, 2) for array in (scans[0].image, scans[0].label))
    scans[0].matrix = affine((7, 7, 1.5))
    scans[1].image, scans[1].label = (np.tile(array, 4) for array in (scans[1].image, scans[1].label))
    for scan in scans:
        reorient(scan, [[2, 1], [1, 1], [0, -1]])
    quiet(scan_data(nnunet(tmp_path, scans), select=("geometry", "spacing")), *COHORT)


def test_spacing_of_one_throughout(tmp_path):
    scans = ct()
    for scan in scans:
        scan.matrix = np.eye(4)
    quiet(scan_data(nnunet(tmp_path, scans)), *COHORT)


def test_placeholder_in_a_minority(tmp_path):
    scans = ct()
    scans[1].matrix = scans[2].matrix = np.diag([-1.0, 1, 1, 1])
    only(scan_data(nnunet(tmp_path, scans)), "spacing-placeholder", "warning", "2 scans", "1x1x1", "7x7x9")


@pytest.mark.parametrize(("spacing", "word"), [((7, 7, 45), "990 mm"), ((7, 7, 9000), "divide")])
def test_wrong_spacing(tmp_path, spacing, word):
    scans = ct()
    scans[1].matrix = affine(spacing)
    only(scan_data(paired(tmp_path, scans)), "spacing-outlier", "warning", "case_1", word)


def test_too_few_scans_say_nothing(tmp_path):
    scans = ct(4)
    scans[1].matrix = affine((7, 7, 45))
    assert status(scan_data(paired(tmp_path, scans)), "spacing-outlier") == "skipped"


@pytest.mark.parametrize(("reader", "severity"), [(None, "error"), ("NibabelIO", "warning")])
def test_one_scan_in_metres(tmp_path, reader, severity):
    root = nnunet(tmp_path, ct(), reader=reader)
    patch_header(pair_of(root, 1), "B", UNITS, METRE)
    only(scan_data(root, ignore=("nnunet",)), "spacing-units", severity, "case_1", "'meter'", "'mm'")


def test_microns_throughout_are_fine(tmp_path):
    root = nnunet(tmp_path, ct())
    patch_header(sorted(root.glob("*/*.nii.gz")), "B", UNITS, MICRON)
    quiet(scan_data(root), "spacing-units")


@pytest.mark.parametrize(("factor", "word"), [(1000, "Divide"), (0.001, "Multiply")])
def test_spacing_in_another_unit_is_an_error(tmp_path, factor, word):
    scans = ct()
    scans[1].matrix = affine((7 * factor, 7 * factor, 9 * factor))
    only(scan_data(paired(tmp_path, scans)), "spacing-outlier", "error", "case_1", word)


def test_half_of_the_scans_in_metres(tmp_path):
    scans = ct()
    for scan in scans[:3]:
        scan.matrix = affine((0.007, 0.007, 0.009))
    found = findings(scan_data(paired(tmp_path, scans)), "spacing-outlier")
    assert sorted(finding.case for finding in found) == ["case_0", "case_1", "case_2"]


def test_a_small_shift_of_the_label_hides_no_wrong_unit(tmp_path):
    scans = ct()
    scans[1].matrix, scans[1].label_matrix = affine((7000, 7000, 9000)), affine((7000, 7000, 9000), (7000, 0, 0))
    assert alarms(scan_data(paired(tmp_path, scans))) == {"spacing-outlier", "geometry-misaligned"}
