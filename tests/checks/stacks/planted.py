import numpy as np

from tests.support.phantoms import save_nifti
from tests.support.planted import data, plants
from tests.support.stacks import samples, split_npz, tissue


@plants("slice-order", beside="slice-blank")
@plants("slice-blank", beside="slice-order")
def series_twice_with_a_blank_slice(folder):
    image = np.concatenate([tissue(), tissue()], 2)
    image[..., 9] = 0
    return data(save_nifti(folder / "scan.nii", image))


@plants("stack-blank", beside="stack-label")
@plants("stack-label", beside="stack-class-absent")
@plants("stack-class-absent", beside="duplicate-row")
@plants("duplicate-row", beside="stack-blank")
def stack_with_four_faults(folder):
    images, _, classes = samples()
    images[7], images[50], classes[3], classes[40:] = 0, images[2], -1, 0
    return data(split_npz(folder, images, classes), classes=3)
