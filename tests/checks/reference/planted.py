"""A batch that differs from the trusted dataset in every way at once."""

import numpy as np

from tests.checks.reference.sets import compared, pairs
from tests.support.phantoms import affine
from tests.support.planted import plants


def against(new, other):
    return lambda *select: compared(new, other, select=select)


@plants("reference-overlap", beside="reference-patients")
@plants("reference-patients", beside="reference-overlap")
def one_patient_in_both(folder):
    old = pairs(folder / "old", range(6), name="patient{}_frame1")
    return against(pairs(folder / "new", (5, 7, 8), name="patient{}_frame2"), old)


@plants("drift-geometry", beside="drift-classes")
@plants("drift-classes", beside="drift-intensity")
@plants("drift-intensity", beside="drift-channels")
@plants("drift-channels", beside="drift-geometry")
def another_site(folder):
    def change(image, label):
        return np.stack([image * 30.0] * 2, -1).astype("f4"), label * 3

    return against(
        pairs(folder / "new", range(10, 13), change, affine((1.0, 1.0, 1.0))), pairs(folder / "old", range(6))
    )


@plants("reference-changes", beside="drift-classes")
def a_case_with_new_classes_was_added(folder):
    now = pairs(pairs(folder / "now", range(6)), [9], lambda image, label: (image, label * 3))
    return against(now, pairs(folder / "then", range(6)))
