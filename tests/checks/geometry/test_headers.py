import numpy as np
import pytest

from tests.support.content import ct, nnunet, only, pair_of, paired, patch_header, quiet, set_forms
from tests.support.phantoms import affine
from tests.support.running import scan_data

PIXDIM_Z, SLOPE = 88, 112


@pytest.fixture
def root(tmp_path):
    return nnunet(tmp_path, ct())


def sheared():
    matrix = affine()
    matrix[0, 1] = 0.4
    return matrix


@pytest.mark.parametrize("slope", [1.0, 0.0, float("nan")])
def test_valid_headers_with_no_scaling_and_no_units(root, slope):
    patch_header(pair_of(root, 1), "<f", SLOPE, slope)
    checks = ("geometry-sheared", "geometry-qform-sform", "geometry-pixdim", "geometry-readers")
    quiet(scan_data(root), *checks, "reader-refused", "spacing-invalid", "spacing-units", "label-not-integer")


@pytest.mark.parametrize(("reader", "severity"), [(None, "error"), ("NibabelIO", "info")])
def test_shear_is_judged_by_the_reader(tmp_path, reader, severity):
    root = nnunet(tmp_path, ct(), reader=reader)
    set_forms(pair_of(root, 4), qform=None, sform=sheared())
    assert len(only(scan_data(root), "geometry-sheared", severity, "case_4", "0.057").files) == 2


def test_shear_beside_a_qform_is_a_note(root):
    set_forms(pair_of(root, 4), qform=sheared(), sform=sheared())
    only(scan_data(root), "geometry-sheared", "info", "would refuse 0")


def test_qform_against_sform(root):
    set_forms(pair_of(root, 1), qform=np.diag([-1, 1, 1, 1]) @ affine(), sform=affine(), sform_code=2)
    only(scan_data(root), "geometry-qform-sform", "warning", "LAS", "RAS", "SimpleITK the qform")


def test_unit_sform_is_one_note_for_nnunet_and_one_warning_for_others(tmp_path):
    for root, severity in ((nnunet(tmp_path, ct()), "info"), (paired(tmp_path / "plain", ct()), "warning")):
        set_forms(sorted(root.glob("*/*.nii.gz")), qform=None, sform=affine((1, 1, 1)), sform_code=2)
        only(scan_data(root), "geometry-pixdim", severity, "7x7x9", "1x1x1", "11 more files")


def test_no_transform_at_all(root):
    set_forms(pair_of(root, 1), qform=None, sform=None)
    only(scan_data(root), "geometry-readers", "warning", "neither a qform nor a sform", "LAS", "LPS")


@pytest.mark.parametrize("files", [slice(0, 2), slice(1, 2)])
def test_zero_spacing(root, files):
    patch_header(pair_of(root, 1)[files], "<f", PIXDIM_Z, 0)
    only(scan_data(root), "spacing-invalid", "error", "7x7x0")


@pytest.mark.parametrize(("reader", "refused"), [("NibabelIO", True), (None, False)])
def test_trailing_axis_of_length_one(tmp_path, reader, refused):
    scans = ct()
    scans[1].image = scans[1].image[..., None]
    outcome = scan_data(nnunet(tmp_path, scans, reader=reader))
    if refused:
        only(outcome, "reader-refused", "error", "44x36x22x1", "NibabelIO")
    else:
        quiet(outcome, "reader-refused", "shape-mismatch", "channel-count")


def write_bzip2_nrrd(path, array):
    import bz2

    sizes = " ".join(map(str, array.shape))
    header = (
        f"NRRD0004\ntype: short\ndimension: 3\nsizes: {sizes}\nspacings: 7 7 9\nendian: little\nencoding: bzip2\n\n"
    )
    path.write_bytes(header.encode() + bz2.compress(array.tobytes("F")))
    return path


def test_refusal_in_a_case_and_in_a_lone_file(tmp_path):
    scans = ct()
    root = nnunet(tmp_path, scans, ending=".nrrd")
    write_bzip2_nrrd(root / "imagesTr/case_4_0000.nrrd", scans[4].image)
    only(scan_data(root), "reader-refused", "error", "case_4", "SimpleITK refuses")
    only(scan_data(write_bzip2_nrrd(tmp_path / "lone.nrrd", scans[4].image)), "reader-refused", "warning", "lone")


def test_a_note_on_the_scale_hides_no_conflict_of_the_forms(root):
    set_forms(pair_of(root, 1), qform=affine(), sform=np.eye(4), sform_code=2)
    only(scan_data(root), "geometry-qform-sform", "warning", "case_1")
