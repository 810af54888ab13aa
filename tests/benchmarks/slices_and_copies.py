"""Recall and false alarms on real scans: python -m tests.benchmarks.slices_and_copies FOLDER ...

Each folder holds 3D images, as NIfTI or under the HDF5 key "image". Every scan is its own patient.
"""

import sys
from pathlib import Path

import h5py
import nibabel
import numpy as np
from msgspec.structs import replace
from scipy.ndimage import zoom

from preflight import Case, Dataset, Stream, Volume
from preflight.measure.volume import measure
from preflight_checks.duplicates.scans import no_near_copies
from preflight_checks.stacks.slices import in_order, no_gaps

RANDOM = np.random.default_rng(0)
COPIED = 30


def blank(scan, share):
    scan = scan.copy()
    scan[len(scan) // 2, : round(share * scan.shape[1])] = 0
    return scan


def sides(scan, change):
    """For each axis that is not a few thick slices."""
    return tuple(change(length) if length > 20 else slice(None) for length in scan.shape)


SLICE_FAULTS = {
    "as stored": lambda scan: scan,
    "shuffled": lambda scan: scan[RANDOM.permutation(len(scan))],
    "in name order": lambda scan: scan[sorted(range(len(scan)), key=lambda n: str(n + 1))] if len(scan) > 9 else None,
    "stacked twice": lambda scan: np.concatenate([scan, scan]),
    "a slice blank": lambda scan: blank(scan, 1),
    "a quarter of a slice blank": lambda scan: blank(scan, 0.25),
}
COPIES = {
    "resampled to 0.8": lambda scan: zoom(scan, [0.8 if length > 20 else 1 for length in scan.shape], order=1),
    "cropped by a voxel at one end": lambda scan: scan[sides(scan, lambda length: slice(1, None))],
    "cropped by a voxel at both ends": lambda scan: scan[sides(scan, lambda length: slice(1, -1))],
    "cropped by 5% at one end": lambda scan: scan[sides(scan, lambda length: slice(round(length / 20), None))],
}


def load(path):
    if path.suffix != ".h5":
        return np.asarray(nibabel.load(path).dataobj, np.float32).T
    with h5py.File(path) as file:
        return file["image"][()].astype(np.float32)


def case_of(id, scan):
    volume = measure(Stream(Volume(shape=scan.shape, dtype=scan.dtype.name), [scan]))
    return Case(id=id, images=(replace(volume, path=f"{id}.nii", rows=None),))


def dataset_of(cases):
    return Dataset(root="", name="", layout="", title="", cases=tuple(cases))


def near_copies(cases):
    found = no_near_copies(dataset_of(cases))
    return [{image.path for image in finding.about} for finding in found if not finding.explained_by]


def report(folder):
    scans = [load(path) for path in sorted(Path(folder).iterdir()) if path.name.endswith((".nii.gz", ".h5"))]
    print(f"{folder}: {len(scans)} scans")
    for name, change in SLICE_FAULTS.items():
        cases = [case_of("scan", changed) for changed in map(change, scans) if changed is not None]
        flagged = sum(any([*in_order(case, dataset_of([])), *no_gaps(case, dataset_of([]))]) for case in cases)
        print(f"  {name}: {flagged} of {len(cases)} flagged")
    cases = [case_of(f"scan {index}", scan) for index, scan in enumerate(scans)]
    print(f"  near copies as stored: {near_copies(cases)}")
    chosen = np.linspace(0, len(scans) - 1, min(COPIED, len(scans)), dtype=int)
    for name, change in COPIES.items():
        found = near_copies(cases + [case_of(f"copy {index}", change(scans[index])) for index in chosen])
        others = [pair for pair in found if len({path.split()[1] for path in pair}) > 1]
        print(f"  {name}: {len(found) - len(others)} of {len(chosen)} found; other pairs: {others}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        report(argument)
