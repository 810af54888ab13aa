import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from preflight.layouts.common.looks import looks_like_label
from preflight_checks.analysis.labels import looks_like_mask
from tests.support.content import (
    ct,
    hdf5,
    mr,
    nnunet,
    only,
    pair_of,
    paired,
    patch_header,
    planes,
    quiet,
    scan_as,
    sliced,
    status,
)
from tests.support.phantoms import LABELS, affine, save_nifti
from tests.support.running import alarms, findings, read_file, scan_data


def test_whole_numbers_may_be_floats(tmp_path):
    scans = ct()
    for scan in scans:
        scan.label = scan.label.astype(np.float64)
    quiet(scan_data(nnunet(tmp_path, scans)), "label-not-integer", "label-undeclared", "label-channels")


@pytest.mark.parametrize("value", [7, -1])
def test_undeclared_value(tmp_path, value):
    scans = ct()
    scans[1].label = scans[1].label.astype(np.int8)
    scans[1].label[0, 0, :3] = value
    outcome = scan_data(nnunet(tmp_path, scans))
    only(outcome, "label-undeclared", "error", f"value {value} in 3 voxels; dataset.json declares 0, 1, 2")


def test_a_fraction_and_an_undeclared_value_are_two_faults(tmp_path):
    scans = ct()
    scans[1].label = scans[1].label.astype(np.float32)
    scans[1].label[0, 0, :3] = 7, 7, 0.5
    outcome = scan_data(nnunet(tmp_path, scans))
    assert alarms(outcome) == {"label-not-integer", "label-undeclared"}
    assert "value 7 in 2 voxels" in findings(outcome, "label-undeclared")[0].message


def test_whole_numbers_that_scaling_left_are_explained_by_the_fractions(tmp_path):
    scans = ct()
    scans[1].label = scans[1].label * np.float32(1.5)
    root = nnunet(tmp_path, scans)
    only(scan_data(root), "label-not-integer", "error", "1.5 in")
    only(scan_data(root, ignore=("label-not-integer",)), "label-undeclared", "error", "value 3 in")


def test_an_image_in_place_of_a_label_does_not_pass_for_declared_values(tmp_path):
    scans = ct()
    scans[1].label = scans[1].image
    assert status(scan_data(nnunet(tmp_path, scans)), "label-undeclared") == "skipped"


def test_grey_levels_get_their_mapping(tmp_path):
    scans = planes()
    scans[1].label = scans[1].label * 127
    only(scan_data(nnunet(tmp_path, scans, ("grey",), ".png")), "label-undeclared", "error", "127 to 1, 254 to 2")


def test_regions_and_the_ignore_label_are_declared(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label[:22] = 3
    labels = {"background": 0, "whole": [1, 2], "tumour": 2, "ignore": 3}
    outcome = scan_data(nnunet(tmp_path, scans, ("T1",), labels=labels, regions_class_order=[1, 2]))
    quiet(outcome, "label-undeclared", "label-class-absent", "label-mirrored", "label-on-blank")


@pytest.mark.parametrize(("ignored", "flagged"), [(np.s_[:22], True), (np.s_[0, 0], False)])
def test_ignore_label_in_ct_statistics(tmp_path, ignored, flagged):
    scans = ct()
    for scan in scans:
        scan.label[ignored] = 3
    outcome = scan_data(nnunet(tmp_path, scans, labels={**LABELS, "ignore": 3}))
    if flagged:
        only(outcome, "label-ignored", "warning", "ignore label 3 makes up 9")
    else:
        quiet(outcome, "label-ignored")


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda a: (a + np.roll(a, 1, 0)) / 2, "0.5, 1.5 in"),
        (lambda a: a * np.random.default_rng(0).random(a.shape), "fractions from"),
        (lambda a: np.where(a == 2, np.nan, a), "NaN or Inf"),
    ],
)
def test_not_whole(tmp_path, change, word):
    scans = mr()
    scans[1].label = change(scans[1].label)
    only(scan_data(hdf5(tmp_path, scans)), "label-not-integer", "error", "case_1", word)


def test_fractions_in_a_lone_file_that_is_only_named_like_a_label(tmp_path):
    path = save_nifti(tmp_path / "organ_seg.nii.gz", ct(1)[0].label * np.float32(1.5))
    assert "error" not in {finding.severity for finding in scan_data(path).report.findings}


def test_scaled_on_saving(tmp_path):
    scans = ct()
    root = nnunet(tmp_path, scans)
    scaled = nibabel.Nifti1Image(scans[1].label.astype(float), affine(), dtype=np.uint8)
    nibabel.save(scaled, root / "labelsTr/case_1.nii.gz")
    only(scan_data(root), "label-not-integer", "error", "scl_slope 0.00784", "np.rint")


def test_soft_masks_are_probabilities(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label = scan.label / np.float32(2.5)
    quiet(scan_as(hdf5(tmp_path, scans), label_kind="soft"), "label-not-integer", "label-probability")
    scans[1].label *= 100
    only(scan_as(hdf5(tmp_path, scans), label_kind="soft"), "label-probability", "error", "0 to 80", "(100)")


@pytest.mark.parametrize(
    ("fault", "word"),
    [("copied", "identical to case_1_0000"), ("swapped", "Swap the image and the label"), ("other", "intensities")],
)
def test_image_in_place_of_the_label(tmp_path, fault, word):
    scans = ct()
    scan = scans[1]
    scan.image, scan.label = {
        "copied": (scan.image, scan.image),
        "swapped": (scan.label, scan.image),
        "other": (scan.image, scans[2].image),
    }[fault]
    only(scan_data(nnunet(tmp_path, scans)), "label-is-image", "error", "labelsTr/case_1", word)


@pytest.mark.parametrize("value", [255, 3, -1])
def test_stray_value_in_the_slices_of_one_patient(tmp_path, value):
    scans = mr(10)
    scans[1].label = scans[1].label.astype(np.int16)
    scans[1].label[0, 0, 14:16] = value
    outcome = scan_data(sliced(tmp_path, scans, (13, 14, 15)))
    only(outcome, "label-stray", "warning", f"value {value} in 1 voxel", "hold 0, 1, 2", "1 more array of patient001")


@pytest.mark.parametrize(("usual", "odd"), [((0, 1, 1), (0, 255, 255)), ((0, 1, 4), (0, 1, 3))])
def test_two_encodings_of_one_class(tmp_path, usual, odd):
    scans = mr(7)
    for index, scan in enumerate(scans):
        scan.label = np.array(odd if index < 3 else usual, np.uint8)[scan.label]
    outcome = scan_data(hdf5(tmp_path, scans))
    fixes = [finding.fix for finding in outcome.report.findings if finding.check == "label-stray"]
    assert fixes == [f"Use one value for this class in every label: map {odd[2]} to {usual[2]}."] * 3


def test_a_gap_in_the_values_of_every_label_is_no_stray(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label[scan.label == 2] = 4
    quiet(scan_data(hdf5(tmp_path, scans)), "label-stray", "label-blurred")


def test_0_and_255_throughout_is_a_note(tmp_path):
    scans = planes()
    for scan in scans:
        scan.label = np.uint8(255) * (scan.label > 0)
    only(scan_data(paired(tmp_path, scans, ".png")), "label-stray", "info", "Map 255 to 1")


def test_masks_saved_as_jpeg_are_one_warning(tmp_path):
    scans = planes()
    for scan in scans:
        scan.label = np.uint8(255) * (scan.label > 0)
    only(scan_data(paired(tmp_path, scans, ".png", ".jpg")), "label-blurred", "warning", "5 more labels", "128")


def test_instance_ids_are_no_strays(tmp_path):
    scans = mr(10)
    for index, scan in enumerate(scans):
        ids = np.arange(1, 4 + index**2)
        scan.label[:] = 0
        scan.label[20 + ids % 10, 10 + ids // 10, 10:14] = ids[:, None]
    root = hdf5(tmp_path, scans)
    quiet(scan_as(root, label_kind="classes"), "label-stray")
    assert status(scan_as(root, label_kind="instances"), "label-stray") == "skipped"


def test_stray_value_in_several_labels(tmp_path):
    scans = mr(10)
    for scan in scans[:3]:
        scan.label[20, 20, 10] = 255
    found = findings(scan_data(hdf5(tmp_path, scans)), "label-stray")
    assert [(finding.severity, "value 255" in finding.message) for finding in found] == [("warning", True)] * 3


def test_picture_of_few_grey_levels_swapped_with_its_mask(tmp_path):
    scans = planes()
    scans[1].image, scans[1].label = scans[1].label, scans[1].image // 4 + np.eye(64, 56, dtype=np.uint8)
    only(scan_data(nnunet(tmp_path, scans, ("grey",), ".png")), "label-is-image", "error", "Swap")


def test_classes_divided_by_255(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label = scan.label / 255
    only(scan_data(hdf5(tmp_path, scans)), "label-probability", "warning", "divided by 255")


def test_label_under_the_intercept_of_its_image(tmp_path):
    root = nnunet(tmp_path, ct())
    patch_header(pair_of(root, 1)[1:], "<ff", 112, 1, -1024)
    only(scan_data(root), "label-undeclared", "error", "scl_inter -1024")


def enlarged(array, how, factor=2):
    picture = Image.fromarray(array)
    return np.asarray(picture.resize((picture.width * factor, picture.height * factor), how))


@pytest.mark.parametrize(("levels", "colours"), [((0, 255, 255), 1), ((0, 100, 200), 1), ((0, 255, 255), 3)])
def test_grey_values_of_an_interpolated_mask_are_named(tmp_path, levels, colours):
    scans = planes()
    for index, scan in enumerate(scans):
        scan.image = enlarged(scan.image, Image.BILINEAR)
        scan.label = enlarged(np.uint8(levels)[scan.label], Image.BILINEAR if index == 1 else Image.NEAREST)
        scan.label = np.dstack([scan.label] * colours).squeeze()
    root = paired(tmp_path, scans, ".png")
    only(scan_data(root, ignore=("label-channels",)), "label-blurred", "warning", "case_1", "interpolation")
    declared = scan_as(root, classes=3)
    named = [found.files for found in findings(declared, "label-undeclared") if "interpolation" in found.message]
    assert named == [("labels/case_1.png",)]


def test_a_grey_mask_in_colour_is_judged_by_its_values(tmp_path):
    scans = planes()
    scans[1].label[:4, :4] = 7
    for scan in scans:
        scan.label = np.dstack([scan.label] * 3 + [np.full_like(scan.label, 255)])
    (found,) = findings(scan_as(paired(tmp_path, scans, ".png"), classes=3), "label-undeclared")
    assert "value 7 in 16 voxels" in found.message


@pytest.mark.parametrize("kind", ["enlarged", "dark"])
def test_a_photograph_is_no_label_map(tmp_path, kind):
    noise = np.random.default_rng(0).integers(0, 150 if kind == "enlarged" else 40, (40, 40, 3), np.uint8)
    photograph = enlarged(noise, Image.NEAREST, 4) if kind == "enlarged" else noise
    Image.fromarray(photograph).save(tmp_path / "a.png")
    volume = read_file(tmp_path / "a.png").volume()
    assert not looks_like_label(volume)
    assert not looks_like_mask(volume.stats)


def test_a_map_of_many_cells_is_no_photograph(tmp_path):
    Image.fromarray(enlarged(np.arange(144, dtype=np.uint8).reshape(12, 12), Image.NEAREST, 8)).save(tmp_path / "a.png")
    assert looks_like_mask(read_file(tmp_path / "a.png").volume().stats)


def test_one_grey_speck_among_black_and_white_masks(tmp_path):
    scans = planes()
    for scan in scans:
        scan.label = np.uint8(255) * (scan.label > 0)
    scans[1].label[:2, :2] = 32
    only(scan_data(paired(tmp_path, scans, ".png")), "label-stray", "warning", "case_1", "value 32")


def test_a_black_and_white_volume_resampled_by_a_spline(tmp_path):
    scans = mr(3)
    for scan in scans:
        scan.label = ndimage.shift(255.0 * (scan.image > 500), (0.4, 0, 0)).astype(np.float32)
    only(scan_data(paired(tmp_path, scans)), "label-blurred", "warning", "interpolation", "2 more labels")
    assert "interpolated" in findings(scan_as(tmp_path, classes=2), "label-not-integer")[0].fix
