"""Each fault of a label, beside a second one in the same label."""

import numpy as np

from tests.checks.labels.test_placement import exchange, export_segments
from tests.support.content import ct, hdf5, mr, nnunet, paired, planes
from tests.support.phantoms import LABELS
from tests.support.planted import data, plants


def with_voxel(label, value):
    label = label.astype(np.float32)
    label[0, 0, 0] = value
    return label


def beside_a_fraction(check, count=8):
    """Register a change of one scan, whose label also gets one voxel of 0.5."""

    def register(change):
        @plants(check, beside="label-not-integer")
        def plant(folder):
            scans = ct(count)
            change(scans[1])
            scans[1].label = with_voxel(scans[1].label, 0.5)
            return data(nnunet(folder, scans))

    return register


@beside_a_fraction("label-undeclared")
def undeclared(scan):
    scan.label[2:8, 2:8, 2:8] = 7


@beside_a_fraction("label-mirrored")
def mirrored(scan):
    scan.label = scan.label[::-1]


@beside_a_fraction("label-swapped")
def swapped(scan):
    scan.label = exchange(scan.label)


@beside_a_fraction("label-misfit")
def shifted(scan):
    scan.label = np.roll(scan.label, (-18, -14), (0, 1))


@beside_a_fraction("label-on-blank")
def cut_off(scan):
    scan.image[..., 14:] = 0


@beside_a_fraction("label-inverted")
def inverted(scan):
    scan.label = (scan.label == 0).astype(np.uint8)


@beside_a_fraction("label-gaps", 10)
def gaps(scan):
    scan.label[..., 12:15][scan.label[..., 12:15] == 1] = 0


@plants("label-size", beside="label-swapped")
def swapped_among_many(folder):
    scans = ct(10)
    scans[1].label = exchange(scans[1].label)
    return data(nnunet(folder, scans))


@plants("label-mirrored", beside="label-undeclared")
@plants("label-misfit", beside="label-mirrored")
def mirrored_and_undeclared(folder):
    scans = ct(8)
    scans[1].label = with_voxel(scans[1].label[::-1], 7)
    return data(nnunet(folder, scans))


@plants("label-mirrored", beside="geometry-misaligned")
def mirrored_and_misaligned(folder):
    scans = ct(8)
    scans[1].label, scans[1].label_matrix = scans[1].label[::-1], scans[1].matrix.copy()
    scans[1].label_matrix[0, 3] += 100
    return data(nnunet(folder, scans))


@plants("label-on-blank", beside="image-nonfinite")
def on_padding_beside_a_nan(folder):
    scans = ct(8)
    scans[1].image[24:36, 14:24] = -1100
    scans[1].image = with_voxel(scans[1].image, np.nan)
    return data(nnunet(folder, scans))


@plants("label-not-integer", beside="label-channels")
@plants("label-undeclared", beside="label-channels")
def layers_with_wrong_values(folder):
    scans = ct()
    scans[1].label = np.stack([with_voxel(scans[1].label, 0.5), with_voxel(scans[1].label, 7)], -1)
    return data(nnunet(folder, scans))


@plants("label-is-image", beside="image-is-label")
def image_and_label_exchanged(folder):
    scans = ct()
    scans[1].image, scans[1].label = scans[1].label, scans[1].image
    return data(nnunet(folder, scans))


@plants("label-probability", beside="label-not-integer")
def per_cent_and_a_nan(folder):
    scans = mr()
    for scan in scans:
        scan.label = scan.label / np.float32(2.5)
    scans[1].label = with_voxel(scans[1].label * 100, np.nan)
    return data(hdf5(folder, scans), label_kind="soft")


@plants("label-blurred", beside="shape-mismatch")
def jpeg_of_another_shape(folder):
    scans = planes()
    for scan in scans:
        scan.label = np.uint8(255) * (scan.label > 0)
    scans[1].label = scans[1].label[:-8]
    return data(paired(folder, scans, ".png", ".jpg"))


@plants("label-stray", beside="label-not-integer")
def stray(folder):
    scans = mr()
    scans[1].label[20, 20, 10] = 255
    scans[1].label = with_voxel(scans[1].label, 0.5)
    return data(hdf5(folder, scans))


@plants("label-interpolated", beside="label-undeclared")
def shells(folder):
    scans = ct()
    for scan in scans:
        scan.label[scan.label > 0] = 2
        scan.label[8:14, 14:20, 4:10] = 1
    scans[1].label = with_voxel((scans[1].label + np.roll(scans[1].label, 1, 0)) // 2, 7)
    return data(nnunet(folder, scans))


@plants("label-all-empty", beside="label-not-integer")
@plants("label-empty", beside="label-all-empty")
@plants("label-class-absent", beside="label-all-empty")
def nothing_but_a_nan(folder):
    scans = ct()
    for scan in scans:
        scan.label[:] = 0
    scans[1].label = with_voxel(scans[1].label, np.nan)
    return data(nnunet(folder, scans))


@plants("label-ignored", beside="label-not-integer")
def mostly_ignored(folder):
    scans = ct(2)
    for scan in scans:
        scan.label[:22] = 3
        scan.label = with_voxel(scan.label, 0.5)
    return data(nnunet(folder, scans, labels={**LABELS, "ignore": 3}))


@plants("label-segment-names", beside="label-swapped")
@plants("label-swapped", beside="label-segment-names")
def renumbered(folder):
    scans = ct(8)
    scans[1].label = exchange(scans[1].label)
    root = nnunet(folder, scans, ending=".nrrd")
    export_segments(root / "labelsTr/case_1.nrrd", ("Tumour", "Organ"))
    return data(root)


@beside_a_fraction("label-class-missing", 10)
def merged(scan):
    scan.label[scan.label == 1] = 2
