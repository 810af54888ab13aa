import h5py
import numpy as np
import pytest

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, quiet, sliced
from tests.support.phantoms import save_nifti
from tests.support.running import findings, scan_data


def test_valid_images(tmp_path):
    outcome = scan_data(nnunet(tmp_path, ct()))
    quiet(outcome, "image-nonfinite", "image-constant", "image-extreme", "image-is-label", "label-is-image")


@pytest.mark.parametrize(
    ("ending", "reader", "severity"),
    [(".nii.gz", None, "warning"), (".nii.gz", "NibabelIO", "error"), (".nrrd", None, "error")],
)
def test_non_finite_values_follow_the_reader(tmp_path, ending, reader, severity):
    scans = mr()
    scans[1].image[0, 0, :3] = np.nan, np.nan, -np.inf
    outcome = scan_data(nnunet(tmp_path, scans, ("T1",), ending, reader))
    only(outcome, "image-nonfinite", severity, "case_1_0000", "NaN in 2 voxels and Inf in 1 voxel")


def test_nan_in_a_lone_file(tmp_path):
    image = np.full((9, 9, 9), np.nan, np.float32)
    only(scan_data(save_nifti(tmp_path / "map.nii", image)), "image-nonfinite", "error", "729 voxels")


def test_nan_in_an_array_that_no_case_uses(tmp_path):
    root = hdf5(tmp_path, mr(3))
    with h5py.File(root / "case_1.h5", "r+") as file:
        file["notes/weights"] = np.array([1.0, np.nan])
    only(scan_data(root), "image-nonfinite", "warning", "case_1.h5", "notes/weights")


@pytest.mark.parametrize("value", [0, -1024])
def test_constant_image(tmp_path, value):
    scans = ct()
    scans[1].image[:] = value
    only(scan_data(nnunet(tmp_path, scans)), "image-constant", "error", "case_1_0000", f"every voxel is {value}")


def test_constant_channel_of_a_4d_image(tmp_path):
    scans = mr(channels=2)
    scans[1].channels[1][:] = 0
    for scan in scans:
        scan.image = np.stack(scan.channels, -1)
    only(scan_data(paired(tmp_path, scans)), "image-constant", "error", "channel 1")


@pytest.mark.parametrize(("z", "severity"), [(0, "info"), (14, "error")])
def test_blank_slice_matters_only_under_foreground(tmp_path, z, severity):
    scans = mr(2)
    scans[1].image[..., z] = 0
    only(scan_data(sliced(tmp_path, scans, (0, 13, 14))), "image-constant", severity, f"slice_{z}")


def test_a_prior_channel_may_be_a_mask_and_may_be_empty(tmp_path):
    scans = ct()
    for index, scan in enumerate(scans):
        scan.channels.append(((scan.label > 0) * (index > 1)).astype(np.uint8))
    quiet(scan_data(nnunet(tmp_path, scans, ("CT", "nonorm"))), "image-constant", "image-is-label", "duplicate-scan")


@pytest.mark.parametrize(("value", "severity"), [(-3.4e38, "error"), (1e12, "warning")])
def test_fill_values(tmp_path, value, severity):
    scans = mr()
    scans[1].image[0, 0, 0] = value
    only(scan_data(hdf5(tmp_path, scans)), "image-extreme", severity, "case_1", f"{value:.3g}")


def test_label_copied_over_its_image(tmp_path):
    scans = ct()
    scans[1].image = scans[1].label.astype(np.float32)
    only(scan_data(nnunet(tmp_path, scans)), "image-is-label", "error", "identical", "0, 1, 2")


def test_another_mask_in_place_of_an_image(tmp_path):
    scans = ct()
    scans[1].image = scans[2].label
    only(scan_data(nnunet(tmp_path, scans)), "image-is-label", "warning", "looks like a mask")


def test_the_real_maps_and_ct(shared_data):
    only(scan_data(shared_data / "single/mtr.nii.gz"), "image-nonfinite", "error", "Inf in 633")
    only(scan_data(shared_data / "single/fmri_tsnr.nii.gz"), "image-nonfinite", "error", "NaN in 408")
    quiet(scan_data(shared_data / "single/example_ct_sm.nii.gz"), "image-nonfinite", "image-constant")


def test_nothing_but_nan_is_an_error_for_any_reader(tmp_path):
    scans = mr()
    scans[1].image[:] = np.nan
    only(scan_data(nnunet(tmp_path, scans, ("T1",))), "image-nonfinite", "error", "case_1")


def test_volume_that_is_blank_but_for_a_few_voxels(tmp_path):
    scans = mr()
    scans[1].image[:] = 0
    scans[1].image[[0, -1], [0, -1], [0, -1]] = 5.5
    found = findings(scan_data(hdf5(tmp_path, scans)), "image-constant")
    assert [(finding.severity, "nearly constant" in finding.message) for finding in found] == [("warning", True)]
