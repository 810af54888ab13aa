import json

import numpy as np
import pytest
from scipy.ndimage import zoom

from preflight_checks.analysis.resampled import close_pairs
from tests.support.content import ct, hdf5, mr, nnunet, only, quiet, restored, save, sliced
from tests.support.phantoms import affine
from tests.support.running import findings, scan_data
from tests.support.stacks import tissue


def with_copy(change=lambda image: image):
    scans = ct()
    scans[4].image, scans[4].label = change(scans[1].image), scans[1].label
    return scans


def test_distinct_scans(tmp_path):
    quiet(scan_data(nnunet(tmp_path, ct())), "duplicate-scan", "duplicate-near")


def test_copy_in_another_dtype(tmp_path):
    outcome = scan_data(nnunet(tmp_path, with_copy(lambda image: image.astype(np.float64))))
    finding = only(outcome, "duplicate-scan", "warning", "case_4_0000", "case case_1", "random folds")
    assert "different label" not in finding.message


def test_copy_with_a_conflicting_label(tmp_path):
    scans = with_copy()
    scans[4].label = scans[4].label.copy()
    scans[4].label[30, 22, 11] = 0
    only(scan_data(nnunet(tmp_path, scans)), "duplicate-scan", "warning", "different label")


@pytest.mark.parametrize(("validation", "severity"), [((4,), "error"), ((1, 4), "warning")])
def test_copies_on_two_sides_of_a_split(tmp_path, validation, severity):
    root = nnunet(tmp_path, with_copy())
    train = [f"case_{index}" for index in range(6) if index not in validation]
    (root / "splits_final.json").write_text(json.dumps([{"train": train, "val": [f"case_{n}" for n in validation]}]))
    only(scan_data(root), "duplicate-scan", severity, "case_1", "case_4")


def test_copy_among_the_test_images(tmp_path):
    scans = ct()
    root = nnunet(tmp_path, scans)
    save(root / "imagesTs/held_out_0000.nii.gz", scans[1].image, affine())
    only(scan_data(root), "duplicate-scan", "error", "held_out", "the test images")


def test_copied_channels_and_slices_are_one_finding(tmp_path):
    scans = mr(channels=2)
    scans[4] = scans[1]
    assert len(only(scan_data(sliced(tmp_path, scans)), "duplicate-scan", "warning", "9 more slices").files) == 20
    outcome = scan_data(nnunet(tmp_path / "raw", scans, ("T1", "T2")))
    assert len(only(outcome, "duplicate-scan", "warning").files) == 4


def test_an_atlas_in_every_case_is_no_duplicate(tmp_path):
    scans = mr(channels=2)
    for scan in scans:
        scan.channels[1] = scans[0].channels[1]
    quiet(scan_data(nnunet(tmp_path, scans, ("T1", "atlas"))), "duplicate-scan")


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image + np.random.default_rng(0).integers(-2, 3, image.shape, np.int16),
        lambda image: (image * 1.01).astype(np.float32),
    ],
)
def test_near_copy(tmp_path, change):
    only(scan_data(nnunet(tmp_path, with_copy(change))), "duplicate-near", "warning", "case_4", "case_1")


def test_reoriented_copy(tmp_path):
    scans, order = with_copy(), [[2, 1], [1, -1], [0, 1]]
    scans[4].label, _ = restored(scans[4].label, affine(), order)
    scans[4].image, scans[4].matrix = restored(scans[4].image, affine(), order)
    only(scan_data(nnunet(tmp_path, scans, reader="NibabelIOWithReorient")), "duplicate-near", "warning", "1.0000")


def test_padding_does_not_make_scans_alike(tmp_path):
    scans = ct()
    for scan in scans:
        scan.image[:6] = -32768
    assert findings(scan_data(hdf5(tmp_path, scans)), "duplicate-near") == []


def test_mirrored_copy(tmp_path):
    scans = ct()
    scans[4].image, scans[4].label = scans[1].image[::-1], scans[1].label[::-1]
    only(scan_data(nnunet(tmp_path, scans)), "duplicate-near", "warning", "case_1", "case_4", "mirrored")


def test_one_label_for_two_scans(tmp_path):
    scans = ct()
    scans[4].label = scans[1].label
    only(scan_data(nnunet(tmp_path, scans)), "duplicate-label", "warning", "case_1", "case_4")


def test_labels_that_are_shared_by_design(tmp_path):
    scans = ct()
    for first, second in zip(scans[::2], scans[1::2], strict=True):
        second.label = first.label
    quiet(scan_data(nnunet(tmp_path, scans)), "duplicate-label")


def textures(folder, count, copy, shape=(48, 40, 30)):
    """Unrelated scans, of which the last is made from the second."""
    images = [tissue(seed, shape, shape[0] / 14) for seed in range(count)]
    for index, image in enumerate([*images, copy(images[1])]):
        save(folder / f"scan_{index}.nii", image, affine())
    return folder


@pytest.mark.parametrize("count", [5, 80])
@pytest.mark.parametrize(
    "copy", [lambda image: zoom(image, (0.8, 0.8, 1.3), order=1), lambda image: image[1:, 1:, :-1]]
)
def test_resampled_or_cropped_copy(tmp_path, copy, count):
    (finding,) = findings(scan_data(textures(tmp_path, count, copy)), "duplicate-near")
    assert set(finding.files) == {"scan_1.nii", f"scan_{count}.nii"}
    assert "resampled or cropped" in finding.message


def test_crop_that_was_resized_to_the_common_shape(tmp_path):
    root = textures(tmp_path, 9, lambda image: zoom(image[3:, 2:], (128 / 125, 128 / 126), order=1), (128, 128))
    (finding,) = findings(scan_data(root), "duplicate-near")
    assert "shifted or cropped" in finding.message


def test_another_frame_of_one_scan_is_no_copy(tmp_path):
    def beating(image):
        image = image.copy()
        image[20:28, 16:24] += 60
        return image

    assert findings(scan_data(textures(tmp_path, 9, beating)), "duplicate-near") == []


def test_copies_among_many_signatures():
    random = np.random.default_rng(0)
    rows = random.normal(0, 30, (5000, 160))
    rows[-50:] = rows[:50] + random.normal(0, 6, (50, 160))
    signatures = [row.tobytes() for row in rows.clip(-127, 127).astype(np.int8)]
    assert [pair[:2] for pair in close_pairs(signatures, range(5000))] == [(n, 4950 + n) for n in range(50)]


def test_neighbouring_slices_are_no_copies(tmp_path):
    root = textures(tmp_path, 9, lambda image: np.roll(image, 1, 0), (128, 128))
    assert len(findings(scan_data(root), "duplicate-near")) == 1
    (root / "scan_2.nii").unlink()
    (root / "scan_9.nii").rename(root / "scan_2.nii")
    assert findings(scan_data(root), "duplicate-near") == []


def test_another_modality_of_one_body_is_no_copy(tmp_path):
    def coarse(image):
        return zoom(image + 0.25 * (tissue(99, image.shape, 3.4) - 500), 0.8, order=1)

    assert len(findings(scan_data(textures(tmp_path, 9, coarse)), "duplicate-near")) == 1
    assert findings(scan_data(textures(tmp_path, 9, lambda image: np.exp(coarse(image) / 60))), "duplicate-near") == []
