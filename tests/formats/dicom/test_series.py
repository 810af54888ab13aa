"""Values and geometry are those that pydicom, highdicom and SimpleITK give, and a bad file costs one finding."""

import random
import shutil
import subprocess
import sys

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from tests.support import dicom
from tests.support.dicom import SHIPPED, ct, moved, save, series, study, twin, voxels
from tests.support.phantoms import nnunet_dataset
from tests.support.running import alarms, findings, scan_data

SAGITTAL, OBLIQUE = (0, 1, 0, 0, 0, -1), (0.8, 0.6, 0, -0.48, 0.64, 0.6)


def only_image(folder):
    outcome = scan_data(folder)
    (case,) = outcome.dataset.cases
    return outcome, case.images[0], voxels(outcome.dataset, case.images[0])


def loud(outcome):
    return [(f.check, f.files[0]) for f in outcome.report.findings if f.severity != "info"]


@pytest.mark.parametrize("orientation", [dicom.AXIAL, SAGITTAL, OBLIQUE])
def test_values_and_geometry_are_simpleitks(tmp_path, orientation):
    slices = series(ct() + 1024, orientation=orientation, RescaleSlope=1, RescaleIntercept=-1024)
    random.Random(0).shuffle(slices)
    outcome, image, values = only_image(save(tmp_path, *slices))
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert np.array_equal(values, sitk.GetArrayFromImage(theirs)) and np.array_equal(values, ct())
    for index in ((0, 0, 0), (30, 20, 9)):
        lps = np.multiply(image.geometry.position(index), (-1, -1, 1))
        assert np.allclose(lps, theirs.TransformIndexToPhysicalPoint(index), atol=1e-3)
    assert not alarms(outcome)


def test_frames_are_sorted_and_rescaled_as_highdicom_does(tmp_path):
    slices = series()
    for index, one in enumerate(slices):
        one.RescaleSlope = 0.5 + index / 8
    expected = highdicom.get_volume_from_series(slices)
    outcome, image, values = only_image(save(tmp_path / "one", dicom.enhanced(slices[::2] + slices[1::2])))
    assert np.array_equal(values, expected.array[::-1]) and image.spacing == expected.spacing[::-1]
    assert sorted(f.severity for f in findings(outcome, "dicom-multi-frame")) == ["error", "warning"]
    outcome, _, values = only_image(save(tmp_path / "many", *slices))
    assert np.array_equal(values, expected.array[::-1]) and not findings(outcome, "dicom-rescale")


@pytest.mark.parametrize(
    "name",
    [
        *("MR_small_bigendian", "MR_small_implicit", "MR_small_jp2klossless", "MR_small_jpeg_ls_lossless"),
        *("MR_small_RLE", "MR_small_padded", "image_dfl", "SC_rgb_rle_2frame", "SC_rgb_small_odd_big_endian"),
        *("SC_rgb_jpeg_dcmtk", "SC_ybr_full_422_uncompressed", "examples_ybr_color", "examples_palette"),
    ],
)
def test_every_encoding_gives_pydicoms_pixels(name):
    outcome = scan_data(SHIPPED / f"{name}.dcm")
    values = voxels(outcome.dataset, outcome.dataset.files[f"{name}.dcm"].volume())
    assert np.array_equal(values.squeeze(), pydicom.dcmread(SHIPPED / f"{name}.dcm").pixel_array)


def test_files_are_known_without_an_ending_or_a_preamble(tmp_path):
    for number, one in enumerate(series()):
        path = tmp_path / ("1.2.840.{}", "IM{}", "{}.DCM", "slice{}.img")[number % 4].format(number)
        if number % 3:
            one.save_as(path, enforce_file_format=True)
        else:
            del one.file_meta
            one.save_as(path, implicit_vr=number % 2 == 0)
    (tmp_path / "README").write_text("notes")
    outcome, _, values = only_image(tmp_path)
    assert np.array_equal(values, ct()) and outcome.dataset.unread == ("README",)


def _scout(one):
    return twin(one, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], ImageOrientationPatient=list(SAGITTAL))


def _tagged(**values):
    return lambda slices: [one.update(dicom.tags(**values)) for one in slices]


@pytest.mark.parametrize(
    ("change", "check", "words"),
    [
        (lambda s: s.pop(4), "dicom-slice-missing", "1 slice is missing"),
        (lambda s: s.pop(), "dicom-label-reference", "10 slices, and its series has 9"),
        (lambda s: moved(s[9], (0, 0, 3)), "dicom-slice-gaps", "9 mm (8), 12 mm (1)"),
        (lambda s: moved(s[8], (9, 0, 0)), "dicom-slice-gaps", "9 mm to the side"),
        (lambda s: s.append(s[3]), "dicom-slice-repeated", "the same image"),
        (lambda s: s.extend([twin(one) for one in s]), "dicom-slice-repeated", "9 more of 10"),
        (lambda s: s.append(twin(s[3], PixelData=s[4].PixelData)), "dicom-slice-repeated", "other pixels"),
        (lambda s: s.append(_scout(s[0])), "dicom-slice-odd", "a localiser"),
        (lambda s: setattr(s[5], "PixelSpacing", [5, 5]), "dicom-slice-odd", "PixelSpacing 5x5 mm against 6x7"),
        (lambda s: delattr(s[5], "ImagePositionPatient"), "dicom-slice-odd", "no valid ImagePositionPatient"),
        (_tagged(ImageOrientationPatient=[0] * 6), "dicom-geometry-missing", "ImageOrientationPatient"),
        (_tagged(SpacingBetweenSlices=-9), "dicom-negative-spacing", "-9 mm"),
        (_tagged(PhotometricInterpretation="MONOCHROME1"), "dicom-monochrome1", "mixed with MONOCHROME2 in 2"),
        (_tagged(FrameOfReferenceUID="1.2.3"), "dicom-label-reference", "frame of reference"),
        (_tagged(PatientID="other"), "dicom-label-reference", "PatientID"),
    ],
)
def test_one_fault_gives_one_finding(tmp_path, change, check, words):
    outcome = scan_data(study(tmp_path, change=lambda slices, _: change(slices)))
    (finding,) = [finding for finding in outcome.report.findings if finding.severity != "info"]
    assert (finding.check, finding.case) == (check, "P1") and words in finding.message


def test_a_tilt_stays_in_the_geometry(tmp_path):
    slices = series()
    for index, one in enumerate(slices):
        moved(one, (0, 3 * index, 0))
    outcome, image, _ = only_image(save(tmp_path, *slices))
    assert "18.4 degrees" in findings(outcome, "dicom-tilt")[0].message
    assert np.allclose(np.multiply(image.geometry.position((0, 0, 9)), (-1, -1, 1)), slices[9].ImagePositionPatient)


@pytest.mark.parametrize(("tag", "severity"), [("EchoTime", "error"), ("DiffusionBValue", "info")])
def test_repeated_positions_make_a_fourth_axis(tmp_path, tag, severity):
    first, second = series(**{tag: 1}), series(ct(1), **{tag: 2})
    outcome, _, values = only_image(save(tmp_path, *first, *(twin(one, InstanceNumber=99) for one in second)))
    (finding,) = findings(outcome, "dicom-slice-repeated")
    assert finding.severity == severity and tag in finding.message and np.array_equal(values, [ct(), ct(1)])


def test_padding_that_is_declared_unsigned(tmp_path):
    stored = np.clip(ct() + 1024, 0, None)
    stored[:, :4] = -2000
    for name, volume in (("signed", stored), ("unsigned", stored.view(np.uint16))):
        outcome = scan_data(save(tmp_path / name, *series(volume, RescaleSlope=1, RescaleIntercept=-1024)))
        assert ["62512" in f.message for f in findings(outcome, "dicom-pixel-range")] == [True] * (name == "unsigned")


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (lambda data: data[:-100], "file-truncated"),
        (lambda data: data[:500], "file-truncated"),
        (lambda data: b"", "file-empty"),
        (lambda data: b"\x01" * 900, "file-wrong-content"),
    ],
)
def test_one_bad_file_costs_one_finding(tmp_path, damage, check):
    path = study(tmp_path) / "P1/CT/IM004"
    path.write_bytes(damage(path.read_bytes()))
    assert loud(scan_data(tmp_path)) == [(check, "P1/CT/IM004")]


def test_each_slice_that_does_not_decode_is_named(tmp_path):
    def change(slices, _):
        for one in slices:
            one.compress(uid.JPEGLSLossless, generate_instance_uid=False)
        for one in slices[3], slices[7]:
            one.PixelData = one.PixelData.replace(b"\xff\xd8", b"\0\0", 1)

    outcome = scan_data(study(tmp_path, change=change))
    assert loud(outcome) == [("file-corrupt", "P1/CT/IM003"), ("file-corrupt", "P1/CT/IM007")]
    assert {finding.case for finding in findings(outcome, "file-corrupt")} == {"P1"}


def test_damaged_bytes_never_break_the_reader(tmp_path):
    slices = series(ct(slices=slice(8, 11)))
    label = dicom.rtstruct(slices, {"Liver": [(1, dicom.box(3, 3, 9, 9))]})
    paths = sorted(save(tmp_path, *slices, label, dicom.seg(slices, ct(slices=slice(8, 11))[..., None] > 0)).iterdir())
    chance = random.Random(0)
    for path in chance.choices(paths, k=25):
        whole = path.read_bytes()
        data = bytearray(whole)
        for place in chance.sample(range(132, min(len(data), 900 if path in paths[:3] else 3000)), 2):
            data[place] = chance.choice(b"\0\xff19e-\\")
        path.write_bytes(data)
        files = scan_data(tmp_path).dataset.files.values()
        assert not [problem for file in files for problem in file.problems if problem.kind == "internal"]
        path.write_bytes(whole)


def test_a_scan_of_nifti_does_not_import_pydicom(tmp_path):
    root = nnunet_dataset(tmp_path, cases=2)
    shutil.copy(root / "dataset.json", root / "LICENSE")
    code = "import sys, tests.support.running as r; r.scan_data(sys.argv[1]); print('pydicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, root], capture_output=True, text=True).stdout == "False\n"
