import numpy as np
import pytest
from PIL import Image

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, planes, quiet
from tests.support.running import scan_data


def rgb(grey):
    return np.stack([grey, grey // 2, 255 - grey], -1)


def test_unsplit_4d_image(tmp_path):
    scans = ct()
    scans[1].image = np.stack([scans[1].image, scans[1].image + 5], -1)
    only(scan_data(nnunet(tmp_path, scans)), "channel-count", "error", "4D", "case_1_0001")


def test_more_channel_files_than_declared(tmp_path):
    scans = mr()
    scans[1] = mr(channels=2)[1]
    only(scan_data(nnunet(tmp_path, scans, ("T1",))), "channel-count", "error", "case_1_0001", "2 channel files")


def test_grey_saved_as_rgb(tmp_path):
    scans = planes()
    scans[1].image = np.stack([scans[1].image] * 3, -1)
    outcome = scan_data(nnunet(tmp_path, scans, ("grey",), ".png"))
    only(outcome, "channel-count", "error", "3 channels (RGB), though it is grey", "convert('L')")


def test_rgb_in_one_file_supplies_three_channels_but_alpha_is_a_fourth(tmp_path):
    scans = planes()
    for scan in scans:
        scan.image = rgb(scan.image)
    root = nnunet(tmp_path, scans, "RGB", ".png")
    quiet(scan_data(root), "channel-count", "image-constant")
    path = root / "imagesTr/case_1_0000.png"
    Image.open(path).convert("RGBA").save(path)
    only(scan_data(root), "channel-count", "error", "4 channels (RGBA)", "convert('RGB')")


def test_array_with_a_channel_fewer(tmp_path):
    scans = mr(4, channels=2)
    for scan in scans[1:]:
        scan.image = np.stack(scan.channels)
    scans[0].image = scans[0].image[None]
    only(scan_data(hdf5(tmp_path, scans)), "channel-count", "error", "case_0", "3 other images with 2")


def test_colour_mask(tmp_path):
    scans = planes()
    scans[1].label = np.stack([scans[1].label * 100, 0 * scans[1].label, 0 * scans[1].label], -1)
    only(scan_data(nnunet(tmp_path, scans, ("grey",), ".png")), "label-channels", "error", "case_1.png", "RGB")


@pytest.mark.parametrize(("ending", "expanded"), [(".png", True), (".tif", False)])
def test_palette_counts_only_where_the_reader_expands_it(tmp_path, ending, expanded):
    root = nnunet(tmp_path, planes(), ("grey",), ending)
    mask = Image.fromarray(planes()[1].label)
    mask.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    mask.save(root / f"labelsTr/case_1{ending}")
    if expanded:
        only(scan_data(root), "label-channels", "error", "palette")
    else:
        quiet(scan_data(root), "label-channels")


def test_one_hot_label(tmp_path):
    scans = ct()
    scans[1].label = np.stack([scans[1].label == k for k in (1, 2)], -1).astype(np.uint8)
    only(scan_data(nnunet(tmp_path, scans)), "label-channels", "error", "44x36x22x2", "regions")


@pytest.mark.parametrize("count", [1, 4, 6])
def test_colour_masks_are_one_warning_without_a_known_trainer(tmp_path, count):
    scans = planes()
    for scan in scans[:count]:
        scan.label = np.stack([scan.label] * 3, -1)
    outcome = scan_data(paired(tmp_path, scans, ".png"))
    only(outcome, "label-channels", "warning", f"{count} of 6 labels", "RGB), though grey", "convert('L')")


def test_a_varying_number_of_layers_is_a_warning_without_a_known_trainer(tmp_path):
    scans = ct()
    scans[1].label = np.stack([scans[1].label == k for k in (1, 2)], -1).astype(np.uint8)
    only(scan_data(paired(tmp_path, scans)), "label-channels", "warning", "case_1")


@pytest.mark.parametrize("count", [5, 6])
def test_alpha_in_most_images_is_one_warning(tmp_path, count):
    scans = planes()
    for index, scan in enumerate(scans):
        scan.image = np.asarray(Image.fromarray(rgb(scan.image)).convert("RGBA" if index < count else "RGB"))
    only(scan_data(paired(tmp_path, scans, ".png")), "channel-count", "warning", f"{count} images", "convert('RGB')")


def test_a_fourth_stain_is_no_alpha(tmp_path):
    scans = planes()
    for scan in scans:
        scan.image = np.dstack([rgb(scan.image), scan.image[::-1]])
    quiet(scan_data(paired(tmp_path, scans, ".png")), "channel-count")
