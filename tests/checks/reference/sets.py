"""Two small datasets, and the one scanned against the other."""

from tests.support.phantoms import affine, phantom, save_nifti
from tests.support.running import scan_data


def pairs(root, numbers, change=lambda image, label: (image, label), matrix=None, name="case_{:03d}"):
    for number in numbers:
        for folder, array in zip(("images", "labels"), change(*phantom(number)), strict=True):
            save_nifti(root / folder / f"{name.format(number)}.nii.gz", array, affine() if matrix is None else matrix)
    return root


def compared(new, other, **settings):
    return scan_data(new, against=other, **settings).report
