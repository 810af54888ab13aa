"""DICOM becomes NIfTI with exact values and geometry, or not at all."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK

from tests.support import dicom
from tests.support.exporting import export, refused

OBLIQUE = (0.96, 0.28, 0, -0.28 * 0.8, 0.96 * 0.8, 0.6)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "study"


def liver(number=0):
    mask = np.zeros(dicom.ct().shape, np.uint8)
    mask[2:7, 12 + number : 20 + number, 12:22] = 1
    return mask.T


def simpleitk_series(folder):
    return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def test_values_and_geometry_are_those_that_simpleitk_reads(root):
    for number in range(3):
        slices = dicom.series(dicom.ct(number), f"id{number}", orientation=OBLIQUE)
        dicom.save(root / f"P{number}", *slices, dicom.rtstruct(slices))
    out = export(root)
    ours, theirs = SimpleITK.ReadImage(str(out.root / "imagesTr/P1_0000.nii.gz")), simpleitk_series(root / "P1")
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(ours, part)() == pytest.approx(getattr(theirs, part)(), abs=1e-4)
    assert out.holds("P1", dicom.ct(1).T, liver())
    assert out.json()["labels"] == {"background": 0, "Liver": 1}
    assert out.json()["channel_names"] == {"0": "CT"}


def test_each_slice_has_its_own_rescale(root):
    def rescale(slices, label):
        for number, one in enumerate(slices):
            one.RescaleSlope, one.RescaleIntercept = f"1.0{number}1", "0"

    slopes = np.array([float(f"1.0{number}1") for number in range(10)])
    assert export(dicom.study(root, change=rescale)).holds("P1", dicom.ct(1).T * slopes, liver(1))


def tilt(slices, label):
    for number, one in enumerate(slices):
        dicom.moved(one, (0, 2 * number, 0))


@pytest.mark.parametrize(
    "change", [tilt, lambda slices, label: slices.pop(8), lambda slices, label: dicom.moved(slices[9], (0, 0, 4))]
)
def test_an_irregular_series_is_never_exported(root, change):
    dicom.study(root, change=change)
    assert {error.case for error in refused(root, ignore=("dicom",))} == {"P1"}
    assert export(root, drop=True).ids() == ["P0", "P2"]


def test_no_identifying_value_is_written(root):
    for number in range(3):
        slices = dicom.series(dicom.ct(number), f"Zzyzx{number}", PatientName="Zzyzx^A", PatientBirthDate="19570314")
        label = dicom.rtstruct(slices)
        dicom.save(root / f"P{number}", *slices[: 8 if number == 2 else 10], slices[9], name="Zzyzx{:03}")
        dicom.save(root / f"P{number}", label, name="RS.Zzyzx.dcm")
        (root / f"P{number}" / "Zzyzx010").unlink(missing_ok=True)
    out = export(root, drop=True)
    assert out.ids() == ["P0", "P1"]
    for path in filter(lambda path: path.is_file(), out.root.rglob("*")):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"Zzyzx" not in content + bytes(path.relative_to(out.root))
        assert b"19570314" not in content


def test_a_nifti_label_is_stored_like_its_series(root):
    for number in range(3):
        folder = dicom.save(root / f"P{number}" / "CT", *dicom.series(dicom.ct(number), f"id{number}"))
        label = SimpleITK.GetImageFromArray(liver(number).T)
        label.CopyInformation(simpleitk_series(folder))
        label = SimpleITK.DICOMOrient(label, "ASL")
        label.SetMetaData("ITK_FileNotes", "Zzyzx")
        SimpleITK.WriteImage(label, str(folder.parent / "mask.nii.gz"))
    out = export(root)
    assert out.holds("P2", dicom.ct(2).T, liver(2))
    assert b"Zzyzx" not in nibabel.load(out.root / "labelsTr/P2.nii.gz").header.binaryblock


def test_structures_that_overlap_take_the_order_that_is_given(root):
    structures = {"Liver": [(3, dicom.box(12, 12, 22, 20))], "Lesion": [(3, dicom.box(14, 14, 16, 16))]}
    for number in range(3):
        slices = dicom.series(dicom.ct(number), f"id{number}")
        dicom.save(root / f"P{number}", *slices, dicom.rtstruct(slices, structures))
    assert "Liver" in refused(root)[0].message
    label = export(root, structures="Liver,Lesion").label("P0")
    assert np.bincount(label.ravel())[1:].tolist() == [76, 4]


def test_a_second_series_is_resampled_only_when_that_is_accepted(root):
    for number in range(3):
        slices = dicom.series(dicom.ct(number), f"id{number}")
        coarse = np.abs(dicom.ct(number)[:, ::2, ::2] // 3 + 400)
        pet = dicom.series(coarse, f"id{number}", "b", spacing=(14.0, 12.0, 9.0), Modality="PT")
        dicom.save(root / f"P{number}", *slices, *pet, dicom.rtstruct(slices))
    assert {error.check for error in refused(root, series=("CT", "PT"))} == {"shape-mismatch"}
    out = export(root, "shape-mismatch", series=("CT", "PT"))
    assert out.json()["channel_names"] == {"0": "CT", "1": "PT"}
    id = out.ids()[2]
    assert np.array_equal(out.image(id, 1)[::2, ::2], coarse.T)
