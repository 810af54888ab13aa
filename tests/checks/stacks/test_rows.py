import h5py
import numpy as np
import pytest

from tests.support.content import only, quiet, scan_as, write_h5
from tests.support.running import findings, read_file, scan_data
from tests.support.stacks import samples, split_npz, tissue


def test_valid_stacks(tmp_path):
    images, masks, classes = samples()
    quiet(scan_data(split_npz(tmp_path, images, masks)), "stack-blank", "stack-label", "duplicate-row")
    quiet(scan_as(split_npz(tmp_path, images, classes), classes=3), "stack-label", "stack-class-absent")
    quiet(scan_as(split_npz(tmp_path, images, np.eye(3)[classes]), classes=3), "stack-label")


def test_targets_of_a_regression_are_no_classes(tmp_path):
    ages = np.random.default_rng(0).integers(0, 90, 60)
    for targets in (ages, ages / 7):
        quiet(scan_data(split_npz(tmp_path, samples()[0], targets)), "stack-label")


def test_rows_that_were_never_written(tmp_path):
    images, masks, _ = samples()
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file.create_dataset("images", (90, 16, 16), "f4")[:60] = images
        file.create_dataset("masks", (90, 16, 16), "u1")[:60] = masks
    finding = only(scan_data(tmp_path), "stack-blank", "warning", "30 rows (60 to 89)", "first 60 rows")
    assert (finding.location.key, finding.location.row) == ("images", 60)


def test_masks_that_were_never_written(tmp_path):
    images, masks, _ = samples()
    masks[31:40] = 0
    only(scan_data(split_npz(tmp_path, images, masks)), "stack-blank", "warning", "train_labels", "31 to 39")


def test_blank_image_under_a_mask(tmp_path):
    images, masks, _ = samples()
    images[17] = 0
    only(scan_data(split_npz(tmp_path, images, masks)), "stack-blank", "error", "row 17", "foreground")


def test_scattered_blank_slices_are_a_note(tmp_path):
    images, masks, _ = samples()
    images[2:40:6] = masks[2:40:6] = 0
    only(scan_data(split_npz(tmp_path, images, masks)), "stack-blank", "info", "7 rows")


@pytest.mark.parametrize("ending", [".h5", ".hdf5"])
def test_a_digit_in_the_ending_is_no_case_number(tmp_path, ending):
    image = np.pad(tissue(shape=(24, 40, 40)), ((0, 9), (0, 0), (0, 0)))
    write_h5(tmp_path / f"train{ending}", image, (image > 600).astype(np.uint8))
    only(scan_data(tmp_path), "stack-blank", "warning", "9 rows (24 to 32)")


def test_a_padded_volume_is_no_stack(tmp_path):
    image = np.pad(tissue(), ((0, 9), (0, 0), (0, 0)))
    write_h5(tmp_path / "patient.h5", image, (image > 600).astype(np.uint8))
    quiet(scan_data(tmp_path), "slice-blank")


@pytest.mark.parametrize(("row", "severity", "words"), [(50, "error", "row 10 = row 7"), (30, "warning", "row 30 = ")])
def test_a_row_twice(tmp_path, row, severity, words):
    images, masks, _ = samples()
    images[row], masks[row] = images[7], masks[7]
    finding = only(scan_data(split_npz(tmp_path, images, masks)), "duplicate-row", severity, words)
    assert ("leakage" in finding.message, "conflict" in finding.message) == (severity == "error", False)


def test_a_row_in_two_classes_and_two_types(tmp_path):
    images, _, classes = samples()
    images[50] = images[7]
    for name, part, dtype in (("train", np.s_[:40], "u1"), ("val", np.s_[40:], "f8")):
        write_h5(tmp_path / f"brain_{name}.h5", images[part].astype(dtype), classes[part])
    only(scan_data(tmp_path), "duplicate-row", "error", "brain_val.h5", "row 10 is in two classes")


@pytest.mark.parametrize("shape", [(-1, 28, 28), (-1, 28, 28, 1), (-1, 1, 28, 28), (-1, 784)])
@pytest.mark.parametrize("files", [("X_{}.npy", "y_{}.npy"), ("{}/images.npy", "{}/labels.npy")])
def test_a_file_for_each_array(tmp_path, files, shape):
    images, _, classes = samples(side=28)
    images[52] = images[7]
    for name, part in (("train", np.s_[:40]), ("test", np.s_[40:])):
        for pattern, array in zip(files, (images[part].reshape(shape), classes[part]), strict=True):
            (tmp_path / pattern.format(name)).parent.mkdir(exist_ok=True)
            np.save(tmp_path / pattern.format(name), array)
    only(scan_data(tmp_path), "duplicate-row", "error", "leakage")


def test_nan_names_its_row(tmp_path):
    images, masks, classes = (array.astype(np.float32) for array in samples())
    masks[44, 3, 3] = classes[44] = np.nan
    only(scan_data(split_npz(tmp_path, images, masks)), "label-not-integer", "error", "in row 4")
    only(scan_data(split_npz(tmp_path, images, classes)), "stack-label", "error", "NaN", "in row 4")
    images[12, 0, 0] = np.inf
    finding = only(scan_data(split_npz(tmp_path, images, samples()[1])), "image-nonfinite", "error", "in row 12")
    assert finding.location.row == 12


def test_stray_value_in_a_mask_names_its_row(tmp_path):
    images, masks, _ = samples()
    masks[23] *= 255
    split_npz(tmp_path, images, masks)
    only(scan_data(tmp_path), "stack-label", "warning", "255 in row 23")
    only(scan_as(tmp_path, classes=2), "label-undeclared", "error", "in row 23")


def test_class_beyond_the_declared(tmp_path):
    images, _, classes = samples()
    counted_from_one = findings(scan_as(split_npz(tmp_path, images, classes + 1), classes=3), "stack-label")
    assert {finding.fix for finding in counted_from_one} == {"The labels seem to count from 1. Subtract 1 from each."}
    classes[23] = -1
    split_npz(tmp_path, images, classes[:, None])
    only(scan_as(tmp_path, classes=3), "stack-label", "error", "-1 in row 23")
    only(scan_data(tmp_path), "stack-label", "warning", "-1 in row 23")


def test_one_hot_rows_of_another_width(tmp_path):
    images, _, classes = samples()
    found = findings(scan_as(split_npz(tmp_path, images, np.eye(3)[classes]), classes=4), "stack-label")
    assert "has 3 columns" in found[0].message


def test_a_split_without_a_class(tmp_path):
    images, _, classes = samples()
    classes[40:] %= 2
    only(scan_data(split_npz(tmp_path, images, classes)), "stack-class-absent", "warning", "of val has the class 2")
    only(scan_as(split_npz(tmp_path, images, samples()[2]), classes=4), "stack-class-absent", "warning", "class 3")


def test_rows_larger_than_a_block(tmp_path):
    array = np.random.default_rng(0).integers(1, 200, (5, 5, 512, 512), np.uint8)
    array[3], array[4] = array[1], array[1]
    array[4, 0, 0, 0] = 255
    np.save(tmp_path / "large.npy", array)
    rows = read_file(tmp_path / "large.npy").volume().rows
    assert (rows.digests() == rows.digests()[1]).tolist() == [False, True, False, True, False]
    assert rows.ranges().tolist() == [[1, 199]] * 4 + [[1, 255]]


def test_a_stack_that_is_not_stored_by_rows_is_not_passed(tmp_path):
    images, masks, _ = samples()
    split_npz(tmp_path, images, masks)
    np.savez(tmp_path / "all.npz", images=np.asfortranarray(images), masks=np.asfortranarray(masks))
    (result,) = (check for check in scan_data(tmp_path).report.checks if check.id == "stack-blank")
    assert (result.status, "row by row" in result.reason) == ("skipped", True)
