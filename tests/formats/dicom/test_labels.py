"""RTSTRUCT and SEG on the grid of their series."""

import numpy as np
import pytest
from skimage.measure import points_in_poly

from tests.support import dicom
from tests.support.dicom import box, ct, rtstruct, save, series, voxels
from tests.support.running import alarms, findings, scan_data

SHAPE = ct().shape


def masks(folder, *objects, **settings):
    outcome = scan_data(save(folder, *objects), **settings)
    (case,) = outcome.dataset.cases
    return outcome, {label.key: voxels(outcome.dataset, label) for label in case.labels}


@pytest.mark.parametrize("orientation", [dicom.AXIAL, (0.8, 0.6, 0, -0.48, 0.64, 0.6)])
def test_a_voxel_is_inside_when_its_centre_is(tmp_path, orientation):
    slices, chance = series(orientation=orientation), np.random.default_rng(0)
    outlines = [(index, chance.uniform(-8, 55, (9, 2))) for index in range(len(slices))]
    centres = np.indices(SHAPE[1:])[::-1].reshape(2, -1).T
    expected = [points_in_poly(centres, outline).reshape(SHAPE[1:]) for _, outline in outlines]
    assert np.array_equal(masks(tmp_path, *slices, rtstruct(slices, {"a": outlines}))[1]["a"], expected)


def test_nested_contours_are_holes_and_a_double_is_filled_once(tmp_path):
    slices, outer = series(), box(4, 4, 24, 24)
    rings = [(3, box(10, 10, 12, 12)), (3, outer), (3, box(8, 8, 16, 16)), (4, outer), (4, outer[::-1])]
    outcome, found = masks(tmp_path, *slices, rtstruct(slices, {"ring": rings}))
    assert found["ring"].sum(axis=(1, 2))[2:6].tolist() == [0, 400 - 64 + 4, 400, 0]
    (finding,) = findings(outcome, "dicom-contours")
    assert "twice" in finding.message and finding.location.slice == 4


def test_points_and_a_missing_reference_sequence_are_normal(tmp_path):
    slices = series()
    label = rtstruct(slices, {"Liver": [(3, box(12, 12, 22, 20))], "Iso": [(3, np.array([(5.0, 5.0)]))]})
    label.ROIContourSequence[0].ContourSequence[0].ContourGeometricType = "POINT"
    del label.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    outcome, found = masks(tmp_path, *slices, label)
    assert (list(found), found["Liver"].sum(), alarms(outcome)) == (["Liver"], 80, set())


def test_a_label_of_a_sibling_series_is_placed_by_position(tmp_path):
    finer = series(np.repeat(ct(), 3, axis=0), name="b", spacing=(7, 6, 3))
    outcome, found = masks(tmp_path, *finer, rtstruct(series()))
    assert np.flatnonzero(found["Liver"].any(axis=(1, 2))).tolist() == list(range(5, 20))
    assert [finding.severity for finding in findings(outcome, "dicom-label-reference")] == ["info"]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segments_are_those_that_highdicom_wrote(tmp_path, kind):
    slices, drawn = series(ct()[:, :35, :33]), np.zeros((10, 35, 33, 2), bool)
    drawn[2:5, 10:20, 12:25, 0], drawn[6:7, 22:30, 5:9, 1] = True, True
    outcome, found = masks(tmp_path, *slices, dicom.seg(slices, drawn, kind))
    assert np.array_equal(np.stack([found["part 1"], found["part 2"]], -1), drawn) and len(found) == 2
    assert not alarms(outcome)


def test_a_cropped_and_flipped_seg_lands_in_its_place(tmp_path):
    slices, drawn = series(), np.zeros((10, 20, 16, 1), bool)
    drawn[2:5, 3:9, 2:7] = True
    cropped = series(ct()[:, :20, :16], orientation=(-1, 0, 0, 0, -1, 0))
    for one in cropped:
        dicom.moved(one, (25 * 7, 30 * 6, 0))
    expected = np.zeros(SHAPE, bool)
    expected[:, 11:31, 10:26] = drawn[:, ::-1, ::-1, 0]
    assert np.array_equal(masks(tmp_path, *slices, dicom.seg(cropped, drawn))[1]["part 1"], expected)


def test_the_seg_of_an_x_ray(tmp_path):
    picture, drawn = dicom.xray(ct()[4], PatientOrientation=["L", "F"]), ct()[4:5, ..., None] > 0
    assert np.array_equal(masks(tmp_path, picture, dicom.seg([picture], drawn))[1]["part 1"], drawn[0, ..., 0])


def test_shared_voxels_are_counted(tmp_path):
    slices, drawn = series(), np.zeros((*SHAPE, 2), bool)
    drawn[2:5, 10:20, 10:20, 0], drawn[4:6, 18:25, 15:25, 1] = True, True
    (finding,) = findings(masks(tmp_path, *slices, dicom.seg(slices, drawn))[0], "dicom-structures-overlap")
    assert "'part 1' and 'part 2' share 10" in finding.message
