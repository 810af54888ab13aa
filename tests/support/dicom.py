"""Build DICOM series and labels. Arrays are [slice, row, column]; positions are in LPS."""

import copy
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid

from preflight.formats import BUILT_IN_FORMATS
from preflight.model.plugin import Stream
from preflight.reading.examine import contents
from tests.support.phantoms import phantom

SHIPPED = Path(pydicom.__file__).parent / "data" / "test_files"
SPACING = (7.0, 6.0, 9.0)
ORIGIN = (-100.0, -80.0, 40.0)
AXIAL = (1, 0, 0, 0, 1, 0)


def tags(**values):
    found = Dataset()
    for keyword, value in values.items():
        setattr(found, keyword, value)
    return found


def texts(numbers):
    return [f"{number:.8g}" for number in np.ravel(numbers)]


def ct(seed=0, slices=slice(6, 16)):
    return phantom(seed)[0].T[slices].astype(np.int16)


def series(volume=None, patient="P0", name="a", orientation=AXIAL, spacing=SPACING, **more):
    """Those of one patient share a study and a frame of reference."""
    volume = ct() if volume is None else volume
    normal = np.cross(orientation[:3], orientation[3:])
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "PatientID": patient,
        **dict.fromkeys(("PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"), ""),
        **dict.fromkeys(("StudyDate", "StudyTime"), ""),
        "StudyInstanceUID": uid_of(patient, "study"),
        "FrameOfReferenceUID": uid_of(patient, "frame"),
        "SeriesInstanceUID": uid_of(patient, name),
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": texts(orientation),
        "PixelSpacing": texts(spacing[1::-1]),
        "SliceThickness": spacing[2],
    }
    slices = []
    for index, plane in enumerate(volume):
        one = tags(**{**shared, **more})
        one.file_meta = FileMetaDataset(tags(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
        one.set_pixel_data(plane, "MONOCHROME2", 8 * plane.itemsize, generate_instance_uid=False)
        one.SOPInstanceUID, one.InstanceNumber = uid_of(patient, name, index), index + 1
        one.ImagePositionPatient = texts(ORIGIN + index * spacing[2] * normal)
        slices.append(one)
    return slices


def uid_of(*parts):
    return uid.generate_uid(entropy_srcs=[repr(parts)])


def moved(one, by):
    one.ImagePositionPatient = texts(np.add(one.ImagePositionPatient, by))


def twin(one, **changes):
    """The slice again, as another instance."""
    other = copy.deepcopy(one)
    other.update(tags(SOPInstanceUID=uid_of(one.SOPInstanceUID, changes), **changes))
    return other


def box(left, top, right, bottom):
    """The outline of the pixels [top:bottom, left:right], as columns and rows."""
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5


def rtstruct(slices, structures=None, name="rs"):
    """`structures` gives for each name a list of (slice, outline)."""
    first = slices[0]
    structures = structures or {"Liver": [(index, box(12, 12, 22, 20)) for index in range(2, 7)]}
    steps = np.reshape(first.ImageOrientationPatient, (2, 3)).astype(float) * np.c_[first.PixelSpacing][::-1]

    def contour(index, outline):
        points = np.array(slices[index].ImagePositionPatient, float) + outline @ steps
        return tags(ContourGeometricType="CLOSED_PLANAR", ContourData=texts(points))

    images = [tags(ReferencedSOPInstanceUID=one.SOPInstanceUID) for one in slices]
    named = tags(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=images)
    frame = tags(
        FrameOfReferenceUID=first.FrameOfReferenceUID,
        RTReferencedStudySequence=[tags(RTReferencedSeriesSequence=[named])],
    )
    numbered = list(enumerate(structures.items(), 3))
    return other_object(
        first,
        uid.RTStructureSetStorage,
        "RTSTRUCT",
        name,
        ReferencedFrameOfReferenceSequence=[frame],
        StructureSetROISequence=[tags(ROINumber=number, ROIName=name) for number, (name, _) in numbered],
        ROIContourSequence=[
            tags(ReferencedROINumber=number, ContourSequence=[contour(*drawn) for drawn in outlines])
            for number, (_, outlines) in reversed(numbered)
        ],
    )


def other_object(image, sop_class, modality, name="", **more):
    found = tags(SOPClassUID=sop_class, Modality=modality, PatientID=image.PatientID, **more)
    found.StudyInstanceUID = image.StudyInstanceUID
    found.SOPInstanceUID = found.SeriesInstanceUID = uid_of(image.SeriesInstanceUID, modality, name)
    found.file_meta = FileMetaDataset(tags(TransferSyntaxUID=uid.ImplicitVRLittleEndian))
    return found


def seg(slices, masks, kind="BINARY"):
    """Written by highdicom, from an array [slice, row, column, segment]."""
    import highdicom

    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    described = [
        highdicom.seg.SegmentDescription(number + 1, f"part {number + 1}", tissue, tissue, "MANUAL")
        for number in range(masks.shape[3])
    ]
    names = dict.fromkeys(("manufacturer", "manufacturer_model_name", "software_versions", "device_serial_number"), "1")
    return highdicom.seg.Segmentation(
        slices, masks, kind, described, uid.generate_uid(), 2, uid.generate_uid(), 1, **names
    )


def enhanced(slices):
    """One multi-frame file, with the frames in the order given."""
    whole = twin(slices[0], SOPClassUID=uid.EnhancedCTImageStorage)
    whole.set_pixel_data(np.array([one.pixel_array for one in slices]), "MONOCHROME2", 16)
    whole.SharedFunctionalGroupsSequence = [
        tags(
            PlaneOrientationSequence=[tags(ImageOrientationPatient=whole.ImageOrientationPatient)],
            PixelMeasuresSequence=[tags(PixelSpacing=whole.PixelSpacing)],
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        tags(
            PlanePositionSequence=[tags(ImagePositionPatient=one.ImagePositionPatient)],
            PixelValueTransformationSequence=[tags(RescaleSlope=one.get("RescaleSlope", 1), RescaleIntercept=0)],
        )
        for one in slices
    ]
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing
    return whole


def xray(pixels, patient="P0", name="x", **more):
    (one,) = series(pixels[None], patient, name, SOPClassUID=uid.ComputedRadiographyImageStorage, Modality="CR")
    del one.ImagePositionPatient, one.ImageOrientationPatient, one.FrameOfReferenceUID
    one.update(tags(**more))
    return one


def save(folder, *objects, name="IM{:03}"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, one in enumerate(objects):
        one.save_as(folder / name.format(number), enforce_file_format=True)
    return folder


def study(root, patients=3, change=lambda slices, label: None):
    """`change` edits the series and structure set of P1 before they are saved."""
    for number in range(patients):
        slices = series(ct(number), f"id{number}")
        label = rtstruct(slices, {"Liver": [(k, box(12, 12 + number, 22, 20 + number)) for k in range(2, 7)]})
        if number == 1:
            change(slices, label)
        save(root / f"P{number}" / "CT", *slices)
        save(root / f"P{number}", label, name="RS.dcm")
    return root


def voxels(dataset, volume):
    """As the reader gives them."""
    root, file = Path(dataset.root), dataset.files[volume.path]
    format = next(format for format in BUILT_IN_FORMATS if format.name == file.format)
    items = contents(root / file.path, format, [root / member for member in file.members])
    stream = next(item for item in items if isinstance(item, Stream) and item.header.key == volume.key)
    flat = np.concatenate([np.ravel(slab) for slab in stream.slabs])
    return flat.reshape(volume.shape[::-1] if volume.first_axis_fastest else volume.shape)
