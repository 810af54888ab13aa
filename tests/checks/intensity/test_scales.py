import nibabel
import numpy as np
import pytest

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, quiet, save, sliced, status
from tests.support.running import alarms, findings, scan_data


def padded(image, value=-3024):
    x, y = np.ogrid[-1 : 1 : image.shape[0] * 1j, -1 : 1 : image.shape[1] * 1j]
    return np.where((x * x + y * y > 1)[..., None], np.int16(value), image)


def window(image):
    return (np.clip(image, -125, 275) + 125) / np.float32(400)


NOT_HOUNSFIELD = [
    (lambda a: a + 1024, "shifted by about 1024"),
    (lambda a: padded(a + 1024, -976), "shifted by about 1024"),
    (lambda a: (255 * window(a)).astype(np.uint8), "8 bits"),
    (window, "normalised"),
    (lambda a: ((a - a.mean()) / a.std()).astype(np.float32), "normalised"),
]


@pytest.mark.parametrize(("change", "word"), NOT_HOUNSFIELD)
def test_one_ct_on_another_scale(tmp_path, change, word):
    scans = ct()
    scans[1].image = change(scans[1].image)
    only(scan_data(nnunet(tmp_path, scans)), "image-hounsfield", "error", "case_1_0000", word, "5 other scans")


def test_ct_is_recognised_without_a_name_even_if_most_is_shifted(tmp_path):
    scans = ct()
    for scan in scans[2:]:
        scan.image = scan.image + 1024
    only(scan_data(paired(tmp_path, scans)), "image-hounsfield", "warning", "3 more scans", "Subtract 1024")


def test_padding_metal_and_crops_are_hounsfield_units(tmp_path):
    scans = ct(8)
    scans[0].image, scans[1].image = padded(scans[0].image), padded(scans[1].image, -2048)
    scans[2].image[20:23, 8:11] = 12_000
    scans[3].image = padded(scans[3].image, -32768)
    scans[4].image, scans[4].label = scans[4].image[12:32, 10:26], scans[4].label[12:32, 10:26]
    quiet(
        scan_data(nnunet(tmp_path, scans)), "image-hounsfield", "image-scale", "channel-normalisation", "image-extreme"
    )


def test_pet_named_ct_is_one_warning(tmp_path):
    only(scan_data(nnunet(tmp_path, mr())), "image-hounsfield", "warning", "named CT, but no scan")


def test_one_ct_among_mr(tmp_path):
    scans = mr(8)
    quiet(scan_data(nnunet(tmp_path / "valid", scans, ("T1",))), "image-modality")
    scans[3].image = ct(8)[3].image
    only(scan_data(nnunet(tmp_path, scans, ("T1",))), "image-modality", "warning", "case_3_0000", "7 other scans")


def test_a_set_that_mixes_ct_and_mr_is_left_alone(tmp_path):
    assert findings(scan_data(nnunet(tmp_path, [*mr(8)[:5], *ct(8)[5:]], ("image",))), "image-modality") == []


def test_windowed_ct_without_geometry_is_left_alone(tmp_path):
    scans = ct()
    for scan in scans:
        scan.image, scan.label = window(scan.image), scan.label.astype(np.float32)
    outcome = scan_data(sliced(tmp_path, scans))
    quiet(outcome, "image-scale", "label-on-blank")
    assert status(outcome, "image-hounsfield") == status(outcome, "spacing-outlier") == "skipped"


@pytest.mark.parametrize(("name", "severity"), [("CT_venous", "warning"), ("zscore", "info")])
def test_ct_under_another_name(tmp_path, name, severity):
    only(scan_data(nnunet(tmp_path, ct(), (name,))), "channel-normalisation", severity, name, '"0": "CT"')


def test_rgb_scheme_on_wider_values(tmp_path):
    only(scan_data(nnunet(tmp_path, mr(), ("rgb_to_0_1",))), "channel-normalisation", "error", "0 to 255")


def test_scans_on_another_scale_are_one_finding(tmp_path):
    scans = mr(8)
    scans[1].image, scans[2].image = scans[1].image * 500, scans[2].image / 100
    only(scan_data(hdf5(tmp_path, scans)), "image-scale", "warning", "case_1", "case_2", "2 scans of 8")
    assert status(scan_data(nnunet(tmp_path / "raw", scans, ("T1",))), "image-scale") == "skipped"


@pytest.mark.parametrize(("names", "apart"), [(("CT", "PET"), True), (("north", "south"), False)])
def test_modalities_are_compared_each_among_its_own(tmp_path, names, apart):
    for index, scan in enumerate(ct(13)):
        name, image = (names[0], scan.image) if index < 8 else (names[1], (scan.image + 1100) / np.float32(300))
        save(tmp_path / f"images/{name}_{index}.nii.gz", image, scan.matrix)
        save(tmp_path / f"labels/{name}_{index}.nii.gz", scan.label, scan.matrix)
    assert bool(alarms(scan_data(tmp_path))) != apart
    if apart:
        save(tmp_path / "images/PET_12.nii.gz", image * 300, scan.matrix)
        only(scan_data(tmp_path), "image-scale", "warning", "PET_12")


def test_scales_that_vary_widely_are_normal(tmp_path):
    scans = mr(8)
    for index, scan in enumerate(scans):
        scan.image = scan.image * 2**index
    quiet(scan_data(hdf5(tmp_path, scans)), "image-scale")


def test_a_real_ct_and_its_faulty_copies(tmp_path, shared_data):
    real = np.asarray(nibabel.load(shared_data / "single/example_ct_sm.nii.gz").dataobj)
    copies = [real, padded(real), real[40:80, 30:70], real[..., :5], *(change(real) for change, _ in NOT_HOUNSFIELD)]
    scans = ct(len(copies))
    for scan, copy in zip(scans, copies, strict=True):
        scan.image, scan.label = copy, (copy > np.median(copy)).astype(np.uint8)
    flagged = {path for f in findings(scan_data(nnunet(tmp_path, scans)), "image-hounsfield") for path in f.files}
    assert flagged == {f"imagesTr/case_{index}_0000.nii.gz" for index in range(4, len(copies))}


@pytest.mark.parametrize(
    ("change", "words"), [(lambda a: np.clip(a, -200, 300), "clipped to a window"), (lambda a: a * 3, "another scale")]
)
def test_one_ct_clipped_or_with_a_wrong_slope(tmp_path, change, words):
    scans = ct()
    scans[1].image = change(scans[1].image)
    only(scan_data(nnunet(tmp_path, scans)), "image-hounsfield", "warning", "case_1", words)


def test_ct_that_is_clipped_throughout(tmp_path):
    scans = ct()
    for scan in scans:
        scan.image = np.clip(scan.image, -200, 300)
    quiet(scan_data(nnunet(tmp_path, scans)), "image-hounsfield")
