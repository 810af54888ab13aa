"""What lies beside the pairs in public datasets: predictions, further stacks, features, figures and copies."""

import numpy as np
import pytest
from PIL import Image

from preflight.layouts.common.names import analogous
from tests.support.arranging import FLAT, SHAPE, Scan, build, image, label, save, write


def reasons(scan):
    return {item.path: item.kind for item in scan.dataset.left_out}


def test_what_a_model_wrote_beside_the_test_images_is_no_case(tmp_path):
    scan = Scan(build(tmp_path, ["train/image/{}.png", "test/{}.png", "test/{}_unet.png"], "train/label/{}.png"))
    assert (len(scan.dataset.cases), scan.alarms) == (8, [])
    assert reasons(scan) == {f"test/{id}_unet.png": "aside" for id in range(4)}


def test_a_second_channel_of_a_test_image_stays(tmp_path):
    images = [f"{split}/c{{}}{channel}.nii" for split in ("train", "test") for channel in ("_t1", "_t2")]
    scan = Scan(build(tmp_path, images, "train/c{}_seg.nii"))
    assert ([len(case.images) for case in scan.dataset.cases], reasons(scan)) == ([2] * 8, {})


@pytest.mark.parametrize(("drawn", "severity"), [((1,), "warning"), ((1, 3), "error")])
def test_a_stack_without_labels_is_an_error_only_in_the_minority(tmp_path, drawn, severity):
    build(tmp_path, [f"stack{n}/raw/0{{}}.tif" for n in (*drawn, 2)], [f"stack{n}/labels/gt000{{}}.png" for n in drawn])
    scan = Scan(tmp_path)
    assert scan.alarms == [("pair-label-missing", severity)]
    assert [gap.expected for gap in scan.dataset.gaps] == [f"stack2/labels/gt000{n}.png" for n in range(4)]


@pytest.mark.parametrize(
    ("image", "mask", "other", "expected"),
    [("00", "l0000", "01", "l0001"), ("1", "m001", "12", "m012"), ("10", "m10", "9", "m9")],
)
def test_a_missing_name_keeps_its_zeros(image, mask, other, expected):
    assert analogous(f"{image}.tif", f"{mask}.png", f"{other}.tif") == f"{expected}.png"


def test_a_map_of_classes_is_the_label_beside_an_unnamed_region(tmp_path):
    build(tmp_path, "p{}/flair.nii", "p{}/expert.nii")
    for id in range(4):
        save(tmp_path / f"p{id}/head.nii", label(SHAPE, (1,) * 9))
    case = Scan(tmp_path).dataset.cases[0]
    assert ([v.path for v in case.labels], [v.path for v in case.helpers]) == (["p0/expert.nii"], ["p0/head.nii"])


@pytest.mark.parametrize(("other", "held_out"), [("LIVERTEST", True), ("LATEST", False)])
def test_a_test_folder_whose_name_is_joined_to_that_of_the_training_folder(tmp_path, other, held_out):
    build(tmp_path, "LIVER/p{}/ct.nii", "LIVER/p{}/seg.nii")
    scan = Scan(build(tmp_path, other + "/p{}/ct.nii", ids=[7]))
    assert scan.alarms == ([] if held_out else [("pair-label-missing", "warning")])


def test_class_folders_beside_figures_and_an_augmented_copy(tmp_path):
    folders = ["yes/y{}.png", "no/n{}.png", "augmented/yes/aug_y{}.png", "augmented/no/aug_n{}.png"]
    scan = Scan(build(tmp_path, [*folders, "accuracy.png"], ids=range(6)))
    assert (scan.dataset.layout, len(scan.dataset.cases), scan.alarms) == ("class-folders", 24, [])
    assert list(reasons(scan)) == ["accuracy.png"]


def test_the_sequences_of_two_patients_are_no_classes(tmp_path):
    folders = [f"{patient}/{sequence}/{{}}.png" for patient in ("anna", "bruno") for sequence in ("flair", "dwi")]
    assert Scan(build(tmp_path, folders)).dataset.layout != "class-folders"


def test_a_large_figure_beside_a_table_of_pairs_is_a_note(tmp_path):
    build(tmp_path, "{}.png", "{}-mask.png")
    write(tmp_path / "idx.csv", "img,mask\n" + "".join(f"{id}.png,{id}-mask.png\n" for id in range(4)))
    save(tmp_path / "results.png", image(shape=(200, 200)))
    assert Scan(tmp_path).only("layout-unused", "info").files == ("results.png",)


@pytest.mark.parametrize(("shape", "alarms"), [((5, 5, 13), []), (SHAPE, [("layout-unused", "warning")])])
def test_features_that_are_named_after_the_cases(tmp_path, shape, alarms):
    build(tmp_path, "c{}_image.nii", "c{}_label.nii")
    assert Scan(build(tmp_path, "texture/c{}_matrix.npy", shape=shape)).alarms == alarms


@pytest.mark.parametrize("name", ["ct/scan-19-org-{0}_7{0}.nii", "ct/scan_{0}_7{0}_2019031{0}.nii"])
def test_images_with_one_more_number_than_their_masks(tmp_path, name):
    build(tmp_path, ["ct/first_org_00{}.nii", name], ["masks/first_00{}.nii", "masks/scan_{0}_7{0}.nii"], ids=(1, 2, 3))
    scan = Scan(tmp_path)
    pairs = {case.images[0].path: case.label.path for case in scan.dataset.cases}
    assert (len(pairs), pairs[name.format(2)], scan.alarms) == (6, "masks/scan_2_72.nii", [])


def test_several_slices_are_not_given_to_one_mask_by_their_first_number(tmp_path):
    build(tmp_path, ["ct/a{}_1.png", "ct/a{}_2.png"], "masks/b{}.png", ids=(3, 4, 5), shape=FLAT)
    assert not any(case.images and case.labels for case in Scan(tmp_path).dataset.cases)


def test_the_greys_of_blurred_masks_are_no_classes_that_a_split_lacks(tmp_path):
    build(tmp_path, ["train/images/{}.png", "val/images/v{}.png"])
    sharp = np.zeros(FLAT, np.uint8)
    sharp[4:20, 6:14] = 255
    blurred = sharp.copy()
    blurred[4:20, 4:6], blurred[4:20, 14:16] = (60, 190), (190, 60)
    for id in range(4):
        save(tmp_path / f"train/masks/{id}.png", sharp)
        save(tmp_path / f"val/masks/v{id}.png", blurred)
    assert Scan(tmp_path, also=["label-blurred"]).alarms == [("label-blurred", "warning")]


def test_one_rgb_mask_among_one_bit_masks_is_one_finding(tmp_path):
    build(tmp_path, "images/{}.png", ids=range(12))
    for id in range(12):
        save(tmp_path / f"masks/{id}.png", label(FLAT, (1, 1)) > 0)
    Image.open(tmp_path / "masks/0.png").convert("RGB").save(tmp_path / "masks/0.png")
    assert Scan(tmp_path, also=["label-channels", "label-stray"]).alarms == [("label-channels", "warning")]


@pytest.mark.parametrize(("name", "severity"), [("gt", "error"), ("expert", "warning")])
def test_a_download_that_brought_the_images_of_only_a_few_case_folders(tmp_path, name, severity):
    build(tmp_path, labels=f"p{{}}/{name}.nii", ids=range(7))
    for id in range(7):
        save(tmp_path / f"p{id}/head.nii", label(SHAPE, (1,) * 9))
    scan = Scan(build(tmp_path, ["p{}/flair.nii", "p{}/dwi.nii"], ids=(0, 1)))
    assert scan.paths() == (["p0/dwi.nii", "p0/flair.nii"], [f"p0/{name}.nii"])
    assert (scan.alarms, len(scan.dataset.gaps)) == ([("pair-image-missing", severity)], 5)


def test_masks_in_the_place_of_all_images_are_no_quiet_pass(tmp_path):
    build(tmp_path, labels="p{}/gt.nii")
    for id in range(4):
        save(tmp_path / f"p{id}/head.nii", label(SHAPE, (1,) * 9))
    assert len(Scan(tmp_path, also=["image-is-label"]).only("image-is-label", "warning").files) == 4
