import numpy as np
import pytest

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, quiet, scan_as, sliced, status
from tests.support.phantoms import affine
from tests.support.running import findings, scan_data


@pytest.mark.parametrize(
    ("change", "matrix", "words"),
    [
        (lambda a: a[..., :-1], None, ["44x36x21", "44x36x22", "cropped"]),
        (lambda a: a.transpose(2, 0, 1), None, ["transposed", "transpose(1, 2, 0)"]),
        (lambda a: a[::2, ::2], affine((14, 14, 9)), ["another resolution", "nearest"]),
    ],
)
def test_label_of_another_shape(tmp_path, change, matrix, words):
    scans = ct(5)
    scans[1].label, scans[1].label_matrix = change(scans[1].label), matrix
    finding = only(scan_data(nnunet(tmp_path, scans)), "shape-mismatch", "error", *words)
    assert finding.files[0] == "labelsTr/case_1.nii.gz"


@pytest.mark.parametrize("odd", [0, 1])
def test_the_odd_channel_is_blamed_once(tmp_path, odd):
    scans = mr(5, channels=2)
    scans[1].channels[odd] = scans[1].channels[odd][::2]
    finding = only(scan_data(nnunet(tmp_path, scans, ("T1", "T2"))), "shape-mismatch", "error", "Register")
    assert finding.files[0] == f"imagesTr/case_1_000{odd}.nii.gz"


@pytest.mark.parametrize(
    ("image", "label"),
    [
        (lambda a: np.stack([a, a[::-1]]), lambda a: a),
        (lambda a: np.stack([a, a[::-1], a[:, ::-1]], -1), lambda a: a),
        (lambda a: a[None], lambda a: a[..., None]),
        (lambda a: np.stack([a, a[::-1]]), lambda a: np.stack([a == k for k in range(3)]).astype(np.uint8)),
    ],
)
def test_channel_axes_of_bare_arrays_do_not_count(tmp_path, image, label):
    scans = mr(3)
    for scan in scans:
        scan.image, scan.label = image(scan.image), label(scan.label)
    quiet(scan_data(hdf5(tmp_path, scans)), "shape-mismatch", "channel-count", "label-channels")


def test_a_short_stack_of_slices_is_no_channel_axis(tmp_path):
    scans = mr(3)
    for scan in scans:
        scan.image, scan.label = scan.image.T[8:18], scan.label.T[8:18]
    scans[1].label = scans[1].label[:-1]
    only(scan_data(hdf5(tmp_path, scans)), "shape-mismatch", "error", "9x36x44", "10x36x44")


def test_the_slices_of_a_scan_are_one_finding(tmp_path):
    scans = mr(3)
    scans[1].label = scans[1].label.transpose(1, 0, 2)
    finding = only(scan_data(sliced(tmp_path, scans)), "shape-mismatch", "error", "9 more arrays of patient001")
    assert len(finding.files) == 10


def test_shapes_may_vary_between_cases_and_a_4d_image_may_have_a_3d_label(tmp_path):
    scans = mr(3, channels=2)
    for index, scan in enumerate(scans):
        scan.image, scan.label = np.stack(scan.channels, -1)[index:], scan.label[index:]
    quiet(scan_data(paired(tmp_path, scans)), "shape-mismatch", "channel-count")


def test_expected_shape_and_rank(tmp_path):
    scans = ct(3)
    scans[2].image, scans[2].label = scans[2].image[1:], scans[2].label[1:]
    root = paired(tmp_path, scans)
    only(scan_as(root, shape=(44, 36, "*")), "shape-expected", "error", "case_2", "43x36x22", "44x36xany")
    quiet(scan_as(root, shape=("*", 36, 22), rank=3), "shape-expected")
    assert len(findings(scan_as(root, rank=2), "shape-expected")) == 3
    assert status(scan_data(root), "shape-expected") == "skipped"


@pytest.mark.parametrize(("axis", "spacing", "flagged"), [(0, (1, 1, 1), True), (2, (1, 1, 999), False)])
def test_single_slice_in_plane(tmp_path, axis, spacing, flagged):
    scans = ct(1)
    (scan,) = scans
    scan.image, scan.label = (np.expand_dims(array[..., 14], axis) for array in (scan.image, scan.label))
    scan.matrix = affine(spacing)
    outcome = scan_data(nnunet(tmp_path, scans), select=("shape",))
    if flagged:
        only(outcome, "shape-thin", "warning", "1x44x36", "axis 2")
    else:
        quiet(outcome, "shape-thin")


@pytest.mark.parametrize("depth", [14, slice(14, 15)])
def test_one_slice_among_volumes(tmp_path, depth):
    scans = ct()
    scans[1].image, scans[1].label = scans[1].image[..., depth], scans[1].label[..., depth]
    only(scan_data(nnunet(tmp_path, scans)), "shape-thin", "warning", "case_1", "5 3D volumes")


def test_bare_volume_with_its_slices_on_another_axis(tmp_path):
    scans = mr()
    quiet(scan_data(hdf5(tmp_path, scans)), "shape-axis-order")
    scans[1].image, scans[1].label = scans[1].image.T, scans[1].label.T
    found = findings(scan_data(hdf5(tmp_path, scans)), "shape-axis-order")
    assert [(finding.files, "along axis 0" in finding.message) for finding in found] == [(("case_1.h5",), True)]


def test_slices_of_varying_number_do_not_pass_for_channels(tmp_path):
    scans = mr()
    for index, scan in enumerate(scans):
        scan.image, scan.label = scan.image[..., : 16 + index], scan.label[..., 14]
    assert findings(scan_data(hdf5(tmp_path, scans)), "channel-count")
