import gzip
import struct
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from tests.support.content import ct, nnunet, only, pair_of, paired, patch_header, quiet, set_forms
from tests.support.phantoms import affine
from tests.support.running import findings, scan_data

PIXDIM_Z, OFFSET, SLOPE = 88, 108, 112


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


def test_shear_is_judged_by_the_reader(tmp_path):
    for reader in (None, "NibabelIO"):
        root = nnunet(tmp_path / str(reader), ct(), reader=reader)
        set_forms(pair_of(root, 4), qform=None, sform=sheared())
        if reader:
            quiet(scan_data(root), "geometry-sheared", "geometry-readers", "reader-refused")
        else:
            assert len(only(scan_data(root), "geometry-sheared", "error", "case_4", "0.057").files) == 2


def test_shear_is_a_note_where_the_reader_is_not_known(tmp_path):
    set_forms(paired(tmp_path, ct()).glob("*/case_4*"), qform=None, sform=sheared())
    only(scan_data(tmp_path), "geometry-sheared", "info", "2 files", "SimpleITK refuses")


def test_shear_beside_a_qform_is_fine(root):
    set_forms(pair_of(root, 4), qform=sheared(), sform=sheared())
    quiet(scan_data(root), "geometry-sheared", "geometry-readers")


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


@pytest.mark.parametrize(("offset", "reader"), [(0, None), (0, "NibabelIO"), (348, None), (348, "NibabelIO")])
def test_voxels_that_start_inside_the_header(tmp_path, offset, reader):
    root = nnunet(tmp_path, ct(), reader=reader)
    image = pair_of(root, 1)[0]
    patch_header([image], "<f", OFFSET, offset)
    assert not np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(image)).T, ct()[1].image)
    only(scan_data(root), "nifti-header", "error", "case_1_0000", f"vox_offset is {offset}")
    patch_header([image], "<f", OFFSET, 352)
    quiet(scan_data(root), "nifti-header")


@pytest.mark.parametrize(
    ("slope", "place", "reader", "severity"),
    [(0, 1, None, "error"), (np.nan, 1, None, "error"), (0, 0, None, "warning"), (0, 1, "NibabelIO", "warning")],
)
def test_an_intercept_that_only_simpleitk_adds(tmp_path, slope, place, reader, severity):
    root = nnunet(tmp_path, ct(), reader=reader)
    path = pair_of(root, 1)[place]
    patch_header([path], "<2f", SLOPE, slope, 1)
    assert sitk.GetArrayFromImage(sitk.ReadImage(path)).max() == nibabel.load(path).get_fdata().max() + 1
    only(scan_data(root), "nifti-header", severity, path.name, "scl_inter 1")


def add_extensions(path, content):
    raw = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(raw[:348] + b"\1\0\0\0" + content + raw[352:], 1))
    patch_header([path], "<f", OFFSET, 352 + len(content))


WHOLE = struct.pack("<2i8s", 16, 6, b"comment")


@pytest.mark.parametrize("content", [bytes(16), WHOLE + bytes(16), struct.pack("<2i8x", 48, 6)], ids=range(3))
def test_an_extension_that_nibabel_refuses(tmp_path, content):
    for reader in (None, "NibabelIO"):
        root = nnunet(tmp_path / str(reader), ct(), reader=reader)
        add_extensions(pair_of(root, 1)[1], content)
        if reader:
            only(scan_data(root), "reader-refused", "error", "case_1", "extension")
        else:
            quiet(scan_data(root), "reader-refused")
    add_extensions(paired(tmp_path / "plain", ct(3)) / "labels/case_1.nii.gz", content)
    only(scan_data(tmp_path / "plain"), "reader-refused", "warning", "case_1", "nibabel")


def test_whole_extensions_need_no_library(root):
    add_extensions(pair_of(root, 1)[1], WHOLE * 2)
    outcome = scan_data(root)
    quiet(outcome, "reader-refused")
    assert outcome.dataset.cases[1].label.readings == ()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_a_name_that_simpleitk_cannot_open(tmp_path, ending):
    root = nnunet(tmp_path, ct(), ending=ending)
    for old, new in (("case_1", "Müller"), ("case_2", "M\udcfcller")):
        assert not findings(scan_data(root), "reader-refused")
        for path in list(root.glob(f"*/{old}*")):
            path.rename(path.with_name(path.name.replace(old, new)))
    (finding,) = findings(scan_data(root), "reader-refused")
    assert (finding.severity, "not UTF-8" in finding.message, "ASCII" in finding.fix) == ("error", True, True)
