import numpy as np

from tests.support.content import ct, hdf5, mr, nnunet
from tests.support.planted import data, plants


@plants("shape-mismatch", beside="geometry-lost")
def cut_label_with_a_default_header(folder):
    scans = ct(2)
    scans[1].label, scans[1].label_matrix = scans[1].label[1:], np.eye(4)
    return data(nnunet(folder, scans))


@plants("shape-expected", beside="shape-mismatch")
@plants("shape-thin", beside="shape-mismatch")
@plants("shape-below-patch", beside="shape-mismatch")
def one_slice_of_the_image(folder):
    scans = ct(3)
    scans[1].image = scans[1].image[..., 14:15]
    return data(nnunet(folder, scans), shape=(44, 36, 22), patch_size=(8, 8, 8))


@plants("shape-axis-order", beside="shape-mismatch")
def image_transposed_without_its_label(folder):
    scans = mr()
    scans[1].image = scans[1].image.T
    return data(hdf5(folder, scans))


@plants("channel-count", beside="label-channels")
@plants("label-channels", beside="channel-count")
def image_and_label_in_4d(folder):
    scans = ct(2)
    scans[1].image, scans[1].label = (np.stack([array, array], -1) for array in (scans[1].image, scans[1].label))
    return data(nnunet(folder, scans))


@plants("dtype-byte-order", beside="dtype-awkward")
@plants("dtype-awkward", beside="dtype-byte-order")
@plants("dtype-mixed", beside="dtype-expected")
@plants("dtype-expected", beside="dtype-awkward")
def big_endian_uint16(folder):
    scans = mr(3)
    scans[1].image = scans[1].image.astype(">u2")
    return data(hdf5(folder, scans), dtype="float32")
