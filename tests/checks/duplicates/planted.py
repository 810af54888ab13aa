import numpy as np

from tests.support.content import ct, nnunet
from tests.support.planted import data, plants


@plants("duplicate-scan", beside="duplicate-near")
@plants("duplicate-near", beside="duplicate-scan")
def exact_and_rescaled_copy(folder):
    scans = ct(3)
    scans[1].image, scans[2].image = scans[0].image, (scans[0].image * 1.01).astype(np.float32)
    return data(nnunet(folder, scans))


@plants("duplicate-label", beside="label-undeclared")
@plants("duplicate-label", beside="shape-mismatch")
def faulty_label_beside_an_image_of_another_shape(folder):
    scans = ct()
    scans[1].label[2:8, 2:8, 2:8] = 7
    scans[4].image, scans[4].label = scans[4].image[1:], scans[1].label
    return data(nnunet(folder, scans))
