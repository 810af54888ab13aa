"""Each fault of an image, beside a second one in the same case."""

import numpy as np

from tests.support.content import ct, hdf5, mr, nnunet
from tests.support.planted import data, plants


@plants("image-constant", beside="image-nonfinite")
@plants("image-nonfinite", beside="image-constant")
def blank_but_for_a_nan(folder):
    scans = mr(3)
    scans[1].image[:] = 0
    scans[1].image[0, 0, 0] = np.nan
    return data(hdf5(folder, scans))


@plants("image-extreme", beside="image-nonfinite")
def fill_value_and_inf(folder):
    scans = mr(3)
    scans[1].image[0, 0, :2] = -3.4e38, np.inf
    return data(hdf5(folder, scans))


@plants("image-constant", beside="image-is-label")
def a_few_whole_numbers(folder):
    scans = mr(3)
    scans[1].image[:] = 0
    scans[1].image[0, 0, 0] = 5
    return data(hdf5(folder, scans))


@plants("image-is-label", beside="label-is-image")
def image_and_label_exchanged(folder):
    scans = ct(3)
    scans[1].image, scans[1].label = scans[1].label, scans[1].image
    return data(nnunet(folder, scans))


@plants("image-hounsfield", beside="channel-swapped")
@plants("image-modality", beside="channel-swapped")
@plants("image-scale", beside="channel-swapped")
@plants("channel-swapped", beside="image-hounsfield")
def pet_and_ct_exchanged(folder):
    scans, random = ct(8), np.random.default_rng(0)
    for scan in scans:
        scan.channels.append(((1 + 4 * scan.label) * random.gamma(9, 0.1, scan.label.shape)).astype(np.float32))
    scans[1].channels.reverse()
    return data(nnunet(folder, scans, ("CT", "PET")))


@plants("image-scale", beside="image-hounsfield")
def one_normalised_scan(folder):
    scans = ct()
    scans[1].image = scans[1].image / np.float32(1000)
    return data(nnunet(folder, scans))


@plants("channel-normalisation", beside="image-hounsfield")
def one_normalised_scan_under_another_name(folder):
    scans = ct()
    scans[1].image = scans[1].image / np.float32(1000)
    return data(nnunet(folder, scans, ("CTA",)))


@plants("channel-repeated", beside="image-nonfinite")
def repeated_with_a_nan(folder):
    scans = mr(3, channels=2)
    scans[1].image[0, 0, 0] = np.nan
    scans[1].channels[1] = scans[1].image
    return data(nnunet(folder, scans, ("T1", "T2")))
