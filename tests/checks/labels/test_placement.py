import h5py
import numpy as np
import pytest
import SimpleITK as sitk

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, planes, quiet, save, sliced, status
from tests.support.running import alarms, findings, scan_data

STATISTICAL = ("label-mirrored", "label-swapped", "label-misfit", "label-on-blank")


def exchange(label, first=1, second=2):
    return np.where(label == first, second, np.where(label == second, first, label)).astype(label.dtype)


def export_segments(path, names):
    image = sitk.ReadImage(path)
    for number, name in enumerate(names):
        image.SetMetaData(f"Segment{number}_Name", name)
        image.SetMetaData(f"Segment{number}_LabelValue", str(number + 1))
    sitk.WriteImage(image, path)


def test_valid_labels(tmp_path):
    quiet(scan_data(nnunet(tmp_path, ct(10))), *STATISTICAL, "label-gaps", "label-size")


@pytest.mark.parametrize(("axes", "code"), [(0, "array, 0)"), (1, "array, 1)"), (2, "array, 2)"), ((0, 1), "(0, 1)")])
def test_mirrored_label(tmp_path, axes, code):
    scans = ct(8)
    scans[1].label = np.flip(scans[1].label, axes)
    only(scan_data(nnunet(tmp_path, scans)), "label-mirrored", "warning", "labelsTr/case_1", code)


@pytest.mark.parametrize("turn", [lambda array: array.swapaxes(0, 1), np.rot90])
def test_the_fix_for_a_turned_label_restores_it(tmp_path, turn):
    scans = ct(8, (36, 36, 22))
    original = scans[1].label
    scans[1].label = turn(original)
    finding = only(scan_data(hdf5(tmp_path, scans)), "label-mirrored", "warning", "transposed in axes 0 and 1")
    code = finding.fix.partition("save ")[2].partition(" under")[0]
    assert np.array_equal(eval(code, {"np": np, "array": scans[1].label}), original)


@pytest.mark.parametrize(("value", "check"), [(0.5, "label-not-integer"), (7, "label-undeclared")])
@pytest.mark.parametrize(("change", "fault"), [(np.flipud, "label-mirrored"), (exchange, "label-swapped")])
def test_one_wrong_voxel_hides_no_other_fault(tmp_path, value, check, change, fault):
    scans = ct(8)
    scans[1].label = change(scans[1].label).astype(np.float32)
    scans[1].label[0, 0, 0] = value
    assert alarms(scan_data(nnunet(tmp_path, scans))) == {check, fault}


def test_an_interpolated_label_is_still_seen_to_be_mirrored(tmp_path):
    scans = ct(8)
    label = scans[1].label[::-1]
    share = np.random.default_rng(0).uniform(0.3, 0.7, label.shape)
    scans[1].label = label + share * (np.roll(label, 1, 0).astype(float) - label)
    assert alarms(scan_data(nnunet(tmp_path, scans))) == {"label-not-integer", "label-mirrored"}


def test_three_mirrored_labels_in_ten(tmp_path):
    scans = mr(10)
    for scan in scans[:3]:
        scan.label = scan.label[::-1]
    found = findings(scan_data(hdf5(tmp_path, scans)), "label-mirrored")
    assert [finding.case for finding in found] == ["case_0", "case_1", "case_2"]


def test_mirrored_picture(tmp_path):
    scans = planes(8)
    scans[1].label = scans[1].label[::-1]
    only(scan_data(paired(tmp_path, scans, ".png")), "label-mirrored", "warning", "case_1.png")


def test_a_mirrored_scan_is_one_warning_and_a_mirrored_slice_a_note(tmp_path):
    scans = mr(8)
    scans[1].label = scans[1].label[::-1]
    scans[2].label[..., 14] = scans[2].label[::-1, :, 14].copy()
    outcome = scan_data(sliced(tmp_path, scans))
    only(outcome, "label-mirrored", "warning", "more arrays of patient001")
    notes = [finding.files for finding in findings(outcome, "label-mirrored") if finding.severity == "info"]
    assert notes == [("patient002_slice_14.h5",)]


def test_lesions_of_any_size_place_and_brightness_raise_no_alarm(tmp_path):
    scans, random = mr(40), np.random.default_rng(1)
    x, y, z = np.ogrid[:44, :36, :22]
    for scan in scans:
        scan.label[:] = 0
        for value in (1, 2, 1):
            i, j, k = random.uniform((14, 12, 4), (30, 24, 18))
            lesion = (x - i) ** 2 + (y - j) ** 2 + (z - k) ** 2 < random.uniform(1, 7) ** 2
            scan.label[lesion] = value
            scan.image[lesion] += random.normal(20, 40)
    assert alarms(scan_data(hdf5(tmp_path, scans))) == set()


@pytest.mark.parametrize("count", [4, 8])
def test_too_few_scans_or_tiny_lesions_say_nothing(tmp_path, count):
    scans = mr(count)
    for scan in scans if count > 4 else ():
        scan.label = (scan.label == 2).astype(np.uint8)
    scans[1].label = scans[1].label[::-1]
    assert status(scan_data(hdf5(tmp_path, scans)), "label-mirrored") == "skipped"


def test_label_that_lies_far_from_its_structure(tmp_path):
    scans = ct(8)
    scans[1].label = np.roll(scans[1].label, (-18, -14), (0, 1))
    only(scan_data(nnunet(tmp_path, scans)), "label-misfit", "warning", "case_1", "another scan")


def test_swapped_classes(tmp_path):
    scans = ct(8)
    scans[1].label = exchange(scans[1].label)
    only(scan_data(nnunet(tmp_path, scans)), "label-swapped", "warning", "class 1 (organ) and class 2 (tumour)")


def test_classes_swapped_in_the_slices_of_a_scan(tmp_path):
    scans = mr(8)
    scans[1].label = exchange(scans[1].label)
    only(scan_data(sliced(tmp_path, scans)), "label-swapped", "warning", "more arrays of patient001")


def test_left_and_right_swapped_among_a_hundred_structures(tmp_path):
    scans, random = mr(8), np.random.default_rng(0)
    for scan in scans:
        scan.label[:] = 0
        for value, (i, j, k) in enumerate(np.ndindex(5, 5, 4), 1):
            x, y, z = np.array([6 + 7 * i, 4 + 6 * j, 1 + 5 * k]) + random.integers(0, 2, 3)
            scan.label[x : x + random.integers(3, 6), y : y + 4, z : z + 3] = value
    scans[1].label = exchange(scans[1].label, 10, 90)
    only(scan_data(paired(tmp_path, scans)), "label-swapped", "warning", "map 10 to 90 and 90 to 10", "position")


def test_a_tumour_that_outgrows_its_organ_is_no_swap(tmp_path):
    scans = ct(10)
    organ = scans[1].label == 1
    scans[1].label[organ & np.roll(organ, 2, 0) & np.roll(organ, -2, 0)] = 2
    scans[1].image[organ & (scans[1].label == 2)] += 110
    assert findings(scan_data(nnunet(tmp_path, scans)), "label-swapped") == []


@pytest.mark.parametrize(
    ("blank", "value", "word"), [(np.s_[..., 14:], 0, "axis 2"), (np.s_[24:36, 14:24], -1100, "%")]
)
def test_label_on_blank_voxels(tmp_path, blank, value, word):
    scans = ct(8)
    scans[1].image[blank] = value
    only(scan_data(nnunet(tmp_path, scans)), "label-on-blank", "warning", "case_1", word)


def test_an_image_that_was_never_fully_written_has_only_that_fault(tmp_path):
    scans = mr()
    root = hdf5(tmp_path, scans)
    with h5py.File(root / "case_1.h5", "r+") as file:
        del file["image"]
        file.create_dataset("image", scans[1].image.shape, "f4", chunks=(11, 36, 22))[:22] = scans[1].image[:22]
    assert alarms(scan_data(root)) == {"hdf5-unwritten"}


def test_missing_slices(tmp_path):
    scans = mr(20)
    scans[1].label[..., 12:15][scans[1].label[..., 12:15] == 1] = 0
    only(scan_data(paired(tmp_path, scans)), "label-gaps", "warning", "case_1", "class 1 is missing from 3 of the")


def test_slices_in_which_another_class_takes_its_place_are_a_note(tmp_path):
    scans = mr(20)
    drawn = scans[1].label
    drawn[drawn == 2] = 1
    drawn[..., 11:16][drawn[..., 11:16] == 1] = 2
    drawn[::2, :, 16][drawn[::2, :, 16] == 1] = 2
    assert [f.severity for f in scan_data(paired(tmp_path, scans)).report.findings if f.check == "label-gaps"] == [
        "info"
    ]


def test_an_unfinished_label_is_a_note(tmp_path):
    scans = mr(20)
    scans[2].label[:34][scans[2].label[:34] == 1] = 0
    scans[2].label[:, :22][scans[2].label[:, :22] == 1] = 0
    only(scan_data(hdf5(tmp_path, scans)), "label-size", "info", "case_2", "times smaller")


def test_shells_left_by_interpolation(tmp_path):
    scans = mr()
    for scan in scans:
        scan.label[scan.label > 0] = 2
        scan.label[8:14, 14:20, 4:10] = 1
    quiet(scan_data(hdf5(tmp_path, scans)), "label-interpolated")
    scans[1].label = (scans[1].label + np.roll(scans[1].label, 1, 2)) // 2
    only(scan_data(hdf5(tmp_path, scans)), "label-interpolated", "warning", "case_1", "nearest")


def test_segments_numbered_as_they_were_drawn(tmp_path):
    scans = ct(8)
    root = nnunet(tmp_path, scans, ending=".nrrd")

    def export(index, names, label):
        save(path := root / f"labelsTr/case_{index}.nrrd", label, scans[index].matrix)
        export_segments(path, names)

    export(0, ("Organ", "Tumour"), scans[0].label)
    quiet(scan_data(root), "label-segment-names")
    export(1, ("Tumour", "Organ"), exchange(scans[1].label))
    only(scan_data(root), "label-segment-names", "error", "'tumour' has the value 1", "1 to 2, 2 to 1")


def test_nested_classes_that_differ_only_in_a_steady_size(tmp_path):
    scans = mr(8)
    x, y, z = np.ogrid[:44, :36, :22]
    for index, scan in enumerate(scans):
        distance = np.sqrt((x - 22) ** 2 + (y - 18) ** 2 + (z - 11) ** 2) * (1 + index / 100)
        scan.label = (distance < 9).astype(np.uint8) + (distance < 4)
        scan.image[scan.label > 0] = 1200
    scans[1].label = exchange(scans[1].label)
    only(scan_data(hdf5(tmp_path, scans)), "label-swapped", "warning", "case_1")


def test_pictures_whose_brightness_says_little_are_not_judged(tmp_path):
    scans = planes(24)
    for index, scan in enumerate(scans[:6]):
        scan.image[scan.label > 0] = np.random.default_rng(index).integers(0, 30, np.count_nonzero(scan.label))
    outcome = scan_data(paired(tmp_path, scans, ".png"))
    assert not [found for found in findings(outcome, "label-misfit") if found.severity == "info"]
