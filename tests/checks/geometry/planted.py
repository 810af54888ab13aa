import numpy as np

from tests.checks.geometry.test_headers import OFFSET, PIXDIM_Z, sheared
from tests.support.content import ct, nnunet, pair_of, patch_header, restored, set_forms
from tests.support.phantoms import affine
from tests.support.planted import data, plants

ELSEWHERE = (-40, -120, -90)
UNITS, METRE = 123, 1


def label_at(folder, matrix, cases=2, depth=None):
    scans = ct(cases)
    scans[1].label, scans[1].label_matrix = scans[1].label[..., :depth], matrix
    return nnunet(folder, scans)


@plants("geometry-misaligned", beside="geometry-spacing")
@plants("geometry-spacing", beside="geometry-misaligned")
def shifted_and_scaled(folder):
    return data(label_at(folder, affine((7.28, 7.28, 9), ELSEWHERE)))


@plants("geometry-misaligned", beside="shape-mismatch")
@plants("geometry-spacing", beside="shape-mismatch")
def shifted_scaled_and_cut(folder):
    return data(label_at(folder, affine((7.28, 7.28, 9), ELSEWHERE), depth=-1))


@plants("geometry-lost", beside="shape-mismatch")
def default_header_and_cut(folder):
    return data(label_at(folder, np.eye(4), depth=-1))


@plants("geometry-axis-order", beside="geometry-misaligned")
def flipped_and_shifted(folder):
    scans = ct(2)
    scans[1].label, scans[1].label_matrix = restored(
        scans[1].label, affine(origin=ELSEWHERE), [[0, -1], [1, 1], [2, 1]]
    )
    return data(nnunet(folder, scans))


@plants("spacing-invalid", beside="geometry-misaligned")
@plants("geometry-misaligned", beside="spacing-invalid")
def shifted_with_zero_spacing(folder):
    root = label_at(folder, affine(origin=ELSEWHERE))
    patch_header(pair_of(root, 1)[1:], "<f", PIXDIM_Z, 0)
    return data(root)


@plants("reader-refused", beside="geometry-sheared")
@plants("geometry-sheared", beside="reader-refused")
def sheared_and_so_refused(folder):
    root = nnunet(folder, ct(2))
    set_forms(pair_of(root, 1), qform=None, sform=sheared())
    return data(root)


@plants("geometry-qform-sform", beside="geometry-misaligned")
@plants("geometry-qform-sform", beside="geometry-pixdim")
@plants("geometry-pixdim", beside="geometry-qform-sform")
def forms_apart_in_place_and_scale(folder):
    root = nnunet(folder, ct(2))
    set_forms(pair_of(root, 1)[1:], qform=affine(origin=ELSEWHERE), sform=affine((1, 1, 1)), sform_code=2)
    return data(root)


@plants("geometry-readers", beside="spacing-units")
def no_forms_and_in_metres(folder):
    root = nnunet(folder, ct(3))
    set_forms(pair_of(root, 1), qform=None, sform=None)
    patch_header(pair_of(root, 1), "B", UNITS, METRE)
    return data(root)


def image_at(folder, matrix):
    scans = ct()
    scans[1].matrix, scans[1].label_matrix = matrix, affine()
    return nnunet(folder, scans)


@plants("geometry-orientation", beside="geometry-misaligned")
def image_turned_away_from_its_label(folder):
    return data(image_at(folder, affine((-7, -7, 9))))


@plants("spacing-placeholder", beside="geometry-lost")
def image_with_a_default_header(folder):
    return data(image_at(folder, np.eye(4)))


@plants("spacing-outlier", beside="geometry-spacing")
def image_with_a_wrong_spacing(folder):
    return data(image_at(folder, affine((7, 7, 45))))


@plants("spacing-units", beside="geometry-spacing")
def image_in_metres(folder):
    root = nnunet(folder, ct(3))
    patch_header(pair_of(root, 1)[:1], "B", UNITS, METRE)
    return data(root)


@plants("nifti-header", beside="shape-mismatch")
def cut_label_with_an_offset_of_zero(folder):
    root = label_at(folder, None, depth=-1)
    patch_header(pair_of(root, 1)[1:], "<f", OFFSET, 0)
    return data(root)
