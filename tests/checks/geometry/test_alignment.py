import nibabel
import numpy as np
import pytest

from tests.support.content import (
    ct,
    mr,
    nnunet,
    only,
    pair_of,
    paired,
    patch_header,
    quiet,
    restored,
    set_forms,
    status,
)
from tests.support.phantoms import affine, save_nifti
from tests.support.running import scan_data

ALIGNMENT = ("geometry-spacing", "geometry-misaligned", "geometry-axis-order", "geometry-lost")


def with_label_at(matrix):
    scans = ct()
    scans[1].label_matrix = matrix
    return scans


def shifted(mm):
    return affine(origin=(-140 + mm, -120, -90))


def turned(radians):
    return affine() @ nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(z=radians))


@pytest.mark.parametrize("matrix", [None, shifted(0.0003), turned(2e-8), turned(1e-3)])
def test_rounding_passes(tmp_path, matrix):
    quiet(scan_data(nnunet(tmp_path, with_label_at(matrix))), *ALIGNMENT)


@pytest.mark.parametrize(
    ("matrix", "severity", "words"),
    [
        (shifted(70), "error", ["10 voxels", "origin (-70, -120, -90) against (-140, -120, -90)"]),
        (shifted(2.1), "warning", ["0.3 voxels"]),
        (turned(0.1), "error", ["5.7 degrees"]),
    ],
)
def test_label_elsewhere_is_given_both_explanations(tmp_path, matrix, severity, words):
    outcome = scan_data(nnunet(tmp_path, with_label_at(matrix)))
    only(outcome, "geometry-misaligned", severity, *words, "Resample", "copy the image's header")


def test_the_tolerance_is_an_option(tmp_path):
    root = nnunet(tmp_path, with_label_at(shifted(7)))
    only(scan_data(root, options={"geometry-misaligned": {"max_voxels": 2.0}}), "geometry-misaligned", "warning")


def test_label_spacing(tmp_path):
    outcome = scan_data(nnunet(tmp_path, with_label_at(affine((7, 7, 4.5)))))
    only(outcome, "geometry-spacing", "error", "7x7x4.5", "7x7x9", "11 voxels")


def test_rounded_spacing_matters_to_nnunet_alone(tmp_path):
    scans = with_label_at(affine((7.0005, 7, 9)))
    only(scan_data(nnunet(tmp_path, scans)), "geometry-spacing", "warning", "7.0005", "verify_dataset_integrity")
    quiet(scan_data(paired(tmp_path / "plain", scans)), "geometry-spacing")


def test_rounded_spacing_of_a_channel_stops_nnunets_reader(tmp_path):
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO

    scans = mr(channels=2)
    root = nnunet(tmp_path, scans, ("T1", "T2"))
    second = save_nifti(root / "imagesTr/case_1_0001.nii.gz", scans[1].channels[1], affine((7.0005, 7, 9)))
    only(scan_data(root), "geometry-spacing", "error", "case_1_0001", "reader rejects")
    with pytest.raises(RuntimeError):
        SimpleITKIO().read_images([str(pair_of(root, 1)[0]), str(second)])


@pytest.mark.parametrize(
    ("order", "orientation"), [([[0, -1], [1, 1], [2, 1]], "LAS"), ([[2, 1], [1, -1], [0, 1]], "SPR")]
)
@pytest.mark.parametrize(("reader", "severity"), [(None, "error"), ("NibabelIOWithReorient", "info")])
def test_label_in_another_storage_order(tmp_path, order, orientation, reader, severity):
    scans = ct()
    scans[1].label, scans[1].label_matrix = restored(scans[1].label, affine(), order)
    only(scan_data(nnunet(tmp_path, scans, reader=reader)), "geometry-axis-order", severity, orientation, "RAS")


def test_lost_header(tmp_path):
    scans = with_label_at(np.eye(4))
    only(scan_data(paired(tmp_path / "plain", scans)), "geometry-lost", "warning", "labels/case_1", "1x1x1")
    only(scan_data(nnunet(tmp_path, scans)), "geometry-lost", "error", "7x7x9")


def test_forms_that_part_a_label_from_its_image_are_one_error(tmp_path):
    root = nnunet(tmp_path, ct())
    set_forms(pair_of(root, 1)[1:], qform=shifted(70), sform=affine(), sform_code=2)
    only(scan_data(root), "geometry-misaligned", "error", "sforms agree")


def test_one_per_cent_of_spacing_is_no_rounding(tmp_path):
    only(scan_data(nnunet(tmp_path, with_label_at(affine((7, 7, 9.09))))), "geometry-spacing", "error", "9.09")


def test_nan_in_the_origin(tmp_path):
    root = paired(tmp_path, ct())
    patch_header([root / "labels/case_1.nii.gz"], "<f", 292, np.nan)
    only(scan_data(root), "geometry-misaligned", "error", "case_1", "NaN")


def test_negative_pixdim_breaks_no_check(tmp_path):
    root = nnunet(tmp_path, ct(10))
    patch_header(pair_of(root, 1), "<f", 88, -9)
    outcome = scan_data(root)
    assert status(outcome, "label-size") == "passed"
    only(outcome, "geometry-readers", "warning", "negative spacing")


@pytest.mark.parametrize(
    ("spacing", "mm", "larger", "smaller"),
    [(7.28, 100, "geometry-misaligned", "geometry-spacing"), (14, 7, "geometry-spacing", "geometry-misaligned")],
)
def test_the_larger_fault_is_shown_and_neither_hides_the_other(tmp_path, spacing, mm, larger, smaller):
    root = nnunet(tmp_path, with_label_at(affine((spacing, spacing, 9), (-140 + mm, -120, -90))))
    outcome = scan_data(root)
    only(outcome, larger, "error")
    assert status(outcome, smaller) == "skipped"
    only(scan_data(root, ignore=(smaller,)), larger, "error")
    only(scan_data(root, ignore=(larger,)), smaller, "error")


def test_rounded_spacing_hides_no_small_shift(tmp_path):
    scans = with_label_at(affine((7.0005, 7, 9), (-137.9, -120, -90)))
    only(scan_data(paired(tmp_path, scans)), "geometry-misaligned", "warning", "0.3 voxels")


@pytest.mark.parametrize(
    ("cause", "change", "matrix"),
    [
        ("geometry-spacing", np.s_[:], affine((7, 7, 4.5))),
        ("geometry-misaligned", np.s_[:], affine((-7, 7, 9))),
        ("geometry-axis-order", np.s_[::-1], affine((-7, 7, 9), (161, -120, -90))),
        ("geometry-lost", np.s_[:], np.diag([-1.0, -1, 1, 1])),
        ("shape-mismatch", np.s_[4:], shifted(28)),
        ("shape-mismatch", np.s_[::2, ::2], affine((14, 14, 9), (-136.5, -116.5, -90))),
    ],
)
def test_ignoring_one_fault_leaves_no_alarm_about_its_effects(tmp_path, cause, change, matrix):
    scans = with_label_at(matrix)
    scans[1].label = scans[1].label[change]
    root = nnunet(tmp_path, scans)
    assert len(scan_data(root, select=("geometry", "shape")).report.findings) == 1
    quiet(scan_data(root, ignore=(cause,)))


@pytest.mark.parametrize(
    ("matrix", "check"),
    [(shifted(100), "geometry-misaligned"), (affine((8, 7, 9)), "geometry-spacing"), (np.eye(4), "geometry-lost")],
)
def test_another_shape_hides_no_fault_of_the_header(tmp_path, matrix, check):
    scans = with_label_at(matrix)
    scans[1].label = scans[1].label[..., :-1]
    root = nnunet(tmp_path, scans)
    only(scan_data(root), "shape-mismatch", "error")
    only(scan_data(root, ignore=("shape-mismatch",)), check, "error")


def test_zero_spacing_hides_no_shift(tmp_path):
    root = nnunet(tmp_path, with_label_at(shifted(100)))
    patch_header(pair_of(root, 1)[1:], "<f", 88, 0)
    only(scan_data(root, ignore=("spacing-invalid",)), "geometry-misaligned", "error")


def test_a_flip_and_a_shift_are_both_found(tmp_path):
    scans = ct()
    scans[1].label, scans[1].label_matrix = restored(scans[1].label, shifted(100), [[0, -1], [1, 1], [2, 1]])
    only(scan_data(nnunet(tmp_path, scans), ignore=("geometry-misaligned",)), "geometry-axis-order", "error")
