import numpy as np

from tests.support.content import hdf5, mr, only, paired, quiet, scan_as
from tests.support.running import scan_data


def with_types(*dtypes):
    scans = mr(len(dtypes))
    for scan, dtype in zip(scans, dtypes, strict=True):
        scan.image = scan.image.astype(dtype)
    return scans


def test_plain_types_pass(tmp_path):
    root = hdf5(tmp_path, mr(3))
    quiet(scan_as(root, dtype="float32"), "dtype-byte-order", "dtype-awkward", "dtype-mixed", "dtype-expected")


def test_big_endian_array(tmp_path):
    only(scan_data(hdf5(tmp_path, with_types("<f4", ">f4", "<f4"))), "dtype-byte-order", "warning", "case_1", "'image'")


def test_uint16_is_a_warning_as_an_exception(tmp_path):
    only(scan_data(hdf5(tmp_path, with_types("f4", "u2", "f4"))), "dtype-awkward", "warning", "case_1", "int32")


def test_uint16_is_a_note_as_the_rule(tmp_path):
    only(scan_data(hdf5(tmp_path, with_types("u2", "u2", "u2"))), "dtype-awkward", "info", "3 arrays")


def test_complex_image(tmp_path):
    outcome = scan_data(paired(tmp_path, with_types("f4", np.complex64, "f4")))
    only(outcome, "dtype-awkward", "warning", "complex64", "magnitude")


def test_mixed_types_are_a_note_unless_one_is_expected(tmp_path):
    root = hdf5(tmp_path, with_types("f4", "f8", "f4"))
    only(scan_data(root), "dtype-mixed", "info", "2 as float32, 1 as float64")
    only(scan_as(root, dtype="float32"), "dtype-expected", "error", "case_1", "float64; expected float32")


def test_the_types_of_nifti_files_are_for_their_reader_to_cast(tmp_path):
    quiet(scan_data(paired(tmp_path, with_types("f4", "u2", "i2"))), "dtype-awkward", "dtype-mixed")
