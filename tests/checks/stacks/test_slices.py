import numpy as np
import pytest

from tests.support.content import ct, only, paired, quiet, write_h5
from tests.support.phantoms import affine, save_nifti
from tests.support.running import findings, scan_data
from tests.support.stacks import tissue


def converted(folder, image, **header):
    return scan_data(save_nifti(folder / "scan.nii", image, **header))


def swapped(count):
    order = np.arange(count)
    order[[7, 22]] = 22, 7
    return order


@pytest.mark.parametrize(
    ("order", "words"),
    [
        (np.random.default_rng(0).permutation(30), "scrambled"),
        ([*range(0, 30, 3), *range(29, 0, -3), *range(1, 30, 3)], "scrambled"),
        (sorted(range(30), key=str), "order of file names"),
        (sorted(range(30), key=lambda index: str(index + 1))[::-1], "order of file names"),
        ([*range(30)] * 2, "repeat after 30"),
        ([*range(30), *range(11)], "repeat after 30"),
        (np.arange(30).repeat(2), "equal in pairs"),
        (swapped(30), "is out of order"),
    ],
)
def test_slices_in_a_wrong_order(tmp_path, order, words):
    only(converted(tmp_path, tissue()[..., order]), "slice-order", "warning", words, "axis 2")


def test_the_tip_of_a_masked_organ_is_not_out_of_order(tmp_path):
    image = np.zeros((24, 24, 60), np.float32)
    x, y, z = np.indices(image.shape)
    image += 100 * np.maximum(0, 1 - ((x - 12) ** 2 + (y - 12) ** 2) / 64 - (z - 40) ** 2 / 225)
    image[5, 5, [1, 20]] = 900, 890
    quiet(converted(tmp_path, image))


def test_a_second_echo_behind_the_first(tmp_path):
    image = np.concatenate([tissue(), tissue() + 0.05 * (tissue(1) - 500)], 2)[..., [*range(20), *range(30, 50)]]
    only(converted(tmp_path, image), "slice-order", "warning", "repeat after 20")


def test_scrambled_along_a_thick_first_axis(tmp_path):
    image = tissue()[np.random.default_rng(0).permutation(48)]
    only(converted(tmp_path, image, matrix=affine((5, 1, 1))), "slice-order", "warning", "axis 0")


def test_one_scrambled_array_among_volumes(tmp_path):
    for index in range(4):
        image = tissue(index)[np.random.default_rng(0).permutation(48) if index == 2 else slice(None)]
        write_h5(tmp_path / f"case_{index}.h5", image, (image > 600).astype(np.uint8))
    assert [finding.files for finding in findings(scan_data(tmp_path), "slice-order")] == [("case_2.h5",)]


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (np.s_[..., 14], "slice 14 along axis 2 is blank"),
        (np.s_[..., 14:19], "slices 14 to 18"),
        (np.s_[:, 20:, 14], "partly blank (about 50%)"),
        (np.s_[:12, :, 14], "partly blank (about 25%)"),
    ],
)
def test_a_gap_inside_the_scan(tmp_path, place, words):
    image = tissue()
    image[place] = -1024
    assert only(converted(tmp_path, image), "slice-blank", "warning", words).location.slice == 14


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image[..., ::-1],
        lambda image: np.pad(image, 6),
        lambda image: np.pad(image, 8, "edge"),
        lambda image: np.pad(image, 12, "reflect"),
        lambda image: image + image[..., ::-1] + tissue(1) / 50,
        lambda image: image.repeat(2, 0).repeat(2, 1).repeat(2, 2),
        lambda image: np.random.default_rng(0).random(image.shape, np.float32),
    ],
    ids=["reversed", "padded", "edge", "reflected", "symmetric", "enlarged", "noise"],
)
def test_what_only_resembles_a_fault(tmp_path, change):
    quiet(converted(tmp_path, change(tissue())), "slice-order", "slice-blank")


def test_phantoms(tmp_path):
    quiet(scan_data(paired(tmp_path, ct())), "slice-order", "slice-blank")


def test_long_first_steps_are_no_name_order(tmp_path):
    fading = np.random.default_rng(0).random((24, 24, 39), np.float32) * 0.5 ** np.arange(39, dtype=np.float32)
    assert findings(converted(tmp_path, fading), "slice-order") == []
