import numpy as np
from pydicom import uid

from tests.support import dicom
from tests.support.dicom import box, ct, moved, rtstruct, save, series, twin
from tests.support.machines import machine
from tests.support.planted import data, facts, plants
from tests.support.running import scan_data


@plants("dicom-slice-missing", beside="dicom-slice-repeated")
@plants("dicom-slice-repeated", beside="dicom-slice-odd")
@plants("dicom-slice-odd", beside="dicom-slice-repeated")
@plants("dicom-negative-spacing", beside="dicom-slice-missing")
@plants("dicom-slice-order", beside="dicom-slice-missing")
def slices_lost_and_added(folder):
    slices = series(SpacingBetweenSlices=-9)
    return data(save(folder, *slices[5:], *slices[:4], twin(slices[1]), twin(slices[2], PixelSpacing=[1, 1])))


@plants("dicom-slice-gaps", beside="dicom-tilt")
@plants("dicom-tilt", beside="dicom-slice-gaps")
def tilted_and_uneven(folder):
    slices = series()
    for index, one in enumerate(slices):
        further = 4 * max(0, index - 5)
        moved(one, (0, (9 * index + further) / 4, further))
    return data(save(folder, *slices))


@plants("dicom-geometry-missing", beside="dicom-series-mixed")
@plants("dicom-series-mixed", beside="dicom-series-choice")
@plants("dicom-series-choice", beside="dicom-identifying")
@plants("dicom-identifying", beside="dicom-monochrome1")
@plants("dicom-monochrome1", beside="dicom-geometry-missing")
def two_series_in_a_folder(folder):
    other = series(ct(1), name="b", Modality="MR", PixelSpacing=None, PatientName="Quux^Zed")
    for one in other:
        one.PhotometricInterpretation = "MONOCHROME1"
    return data(save(folder, *series(), *other))


@plants("dicom-rescale", beside="dicom-multi-frame")
@plants("dicom-multi-frame", beside="dicom-pixel-range")
@plants("dicom-pixel-range", beside="dicom-rescale")
def frames_out_of_order_with_wrong_values(folder):
    slices = series()
    slices[3].RescaleSlope = 0.3
    whole = dicom.enhanced(slices[::2] + slices[1::2])
    whole.BitsStored = 8
    return data(save(folder, whole))


@plants("dicom-label-reference", beside="dicom-structure-empty")
@plants("dicom-structure-empty", beside="dicom-contours")
@plants("dicom-contours", beside="dicom-structures-overlap")
@plants("dicom-structures-overlap", beside="dicom-structure-names")
@plants("dicom-structure-names", beside="dicom-label-reference")
def untidy_structures(folder):
    slices, square = series(ct(5), "id5"), box(12, 12, 22, 20)
    label = rtstruct(slices, {"LIVER": [(2, square), (4, square)], "Lesion": [(2, box(13, 13, 15, 15))], "Gut": []})
    save(folder / "P5", *slices[:-1], label)
    return data(dicom.study(folder, 2))


@plants("dicom-decoder", beside="dicom-identifying")
def compressed_without_a_decoder(folder):
    one = dicom.xray(ct()[0].astype(np.uint16), PatientName="Quux^Zed")
    one.compress(uid.JPEGLSLossless)
    return facts(machine(packages={"pydicom": "3.0.1", "pillow": "11"}), dataset=scan_data(save(folder, one)).dataset)
