import nibabel
import numpy as np
import pytest

from preflight.measure import figures
from tests.support import arranging
from tests.support.arranging import Scan, image, label, save


def pair(root, name, shape, spacing=1.0, values=(1, 2)):
    arrays = {"images": image(name, shape), "labels": label(shape, values)}
    for folder, array in arrays.items():
        (root / folder).mkdir(exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(array, np.diag([1, 1, spacing, 1])), root / folder / f"{name}.nii")
    return arrays


def test_the_figures_are_numpys_over_the_trainable_cases(tmp_path):
    shapes = [(12 + n, 10, 8 + 3 * n) for n in range(8)]
    made = [pair(tmp_path, f"c{n}", shapes[n], 1 if n < 4 else 5, (1, 2) if n % 4 else (1,)) for n in range(8)]
    save(tmp_path / "labels/orphan.nii", label((60, 60, 60), (1, 2, 3)))
    save(tmp_path / "images/lonely.nii", np.full((50, 50, 50), 255, np.uint8))
    [cohort] = figures.cohorts(Scan(tmp_path).dataset)
    assert (cohort.name, len(cohort.cases), cohort.axes) == ("3D", 8, ["x", "y", "z"])
    assert np.array_equal(cohort.sizes(), np.percentile(shapes, [0, 50, 100], axis=0).T)
    assert cohort.spacings() == [(1, 1, 1), (1, 1, 1), (1, 3, 5)]
    images, labels = (np.concatenate([one[kind].ravel() for one in made]) for kind in ("images", "labels"))
    assert [channel.range for channel in cohort.channels()] == [(images.min(), images.max())]
    assert [(c.name, c.cases, c.voxels, c.share) for c in cohort.classes()] == [
        (str(value), cases, np.sum(labels == value), pytest.approx(100 * np.mean(labels == value)))
        for value, cases in ((1, 8), (2, 6))
    ]


def test_volumes_are_not_pooled_with_their_own_slices(tmp_path):
    arranging.keyed(tmp_path, [f"volumes/patient00{n}.h5" for n in range(3)], (4, 24, 20))
    arranging.keyed(tmp_path, [f"slices/patient00{n}_slice_{k}.h5" for n in range(3) for k in range(4)], (24, 20))
    found = figures.cohorts(Scan(tmp_path).dataset)
    assert [(c.name, len(c.cases), c.axes, [size.median for size in c.sizes()]) for c in found] == [
        ("3D", 3, ["z", "y", "x"], [4, 24, 20]),
        ("2D", 12, ["y", "x"], [24, 20]),
    ]


def test_declared_classes_channels_and_folds_keep_their_names(tmp_path):
    root = arranging.nnunet(tmp_path, channels=2, labels={"background": 0, "organ": 1, "tumour": 2, "cyst": 3})
    arranging.write(root / "splits_final.json", arranging.folds())
    dataset = Scan(root).dataset
    [cohort] = figures.cohorts(dataset)
    assert [channel.name for channel in cohort.channels()] == ["MR0", "MR1"]
    assert [(c.name, c.cases) for c in cohort.classes()] == [("1: organ", 5), ("2: tumour", 5), ("3: cyst", 0)]
    assert [(s.role, len(s.cases), s.patients) for s in figures.splits(dataset)] == [("train", 4, 4), ("val", 1, 1)] * 5


def test_each_channel_inside_one_file_has_its_range(tmp_path):
    for n in range(3):
        save(tmp_path / f"images/{n}.npy", np.stack([image(n, (24, 20)) % 10 + 100 * k for k in range(3)], axis=-1))
        save(tmp_path / f"labels/{n}.npy", label((24, 20)))
    [cohort] = figures.cohorts(Scan(tmp_path).dataset)
    assert [(c.name, c.range) for c in cohort.channels()] == [
        (f"channel {k}", (100 * k, 100 * k + 9)) for k in range(3)
    ]
