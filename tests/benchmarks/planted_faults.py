"""Measure the statistical checks on a valid dataset of NIfTI or HDF5 files.

    python -m tests.benchmarks.planted_faults DATASET [--plantings N]

Recall: a fault is planted in one case at a time, in a temporary copy of its array, and the checks run on the whole
dataset. False alarms: the checks run on the untouched dataset, and on random sets of ten of its cases.
"""

import argparse
import itertools
import random
import tempfile
from collections import Counter
from pathlib import Path

import h5py
import nibabel
import numpy as np
from msgspec.structs import replace

from preflight import Severity
from preflight.plugins.registry import discover
from preflight.policy.explanation import split_explained
from preflight.policy.gate import Gate
from preflight.policy.judge import Judge
from preflight.reading.reader import ReadOptions
from preflight.scanning import pipeline
from tests.support.running import read_file

REGISTRY = discover()
STATISTICAL = [
    "label-mirrored", "label-swapped", "label-misfit", "label-on-blank", "label-interpolated", "label-gaps",
    "label-size", "label-stray", "label-empty", "image-scale", "image-hounsfield", "channel-swapped", "duplicate-near",
    "spacing-outlier", "spacing-placeholder",
]  # fmt: skip
SMALL_SETS = 200


def read(path):
    return pipeline.measure(Path(path), Gate(REGISTRY), ReadOptions(workers=0, cache=False)).dataset


def shown(check_ids, dataset):
    """The findings of these checks, but for those that another of them explains."""
    judge = Judge(dataset, ())
    judgements = [judge.run(REGISTRY.check(check_id), {}) for check_id in check_ids]
    assert not any(judgement.crash for judgement in judgements), [judgement.crash for judgement in judgements]
    return split_explained([finding for one in judgements for finding in one.findings], judge.membership)[0]


def voxels(dataset, volume):
    path = Path(dataset.root, volume.path)
    if volume.key is None:
        return np.asarray(nibabel.load(path).dataobj)
    with h5py.File(path) as file:
        return file[volume.key][()]


def holding(volume, array):
    """The volume with its own header and the facts of other voxels."""
    with tempfile.TemporaryDirectory() as folder:
        if volume.key is None:
            nibabel.save(nibabel.Nifti1Image(array, np.eye(4), dtype=array.dtype), path := Path(folder, "a.nii"))
        else:
            with h5py.File(path := Path(folder, "a.h5"), "w") as file:
                file["array"] = array
        return replace(volume, measured=read_file(path).volumes[0].measured)


def in_label(change):
    def plant(dataset, case):
        return replace(case, labels=(holding(case.label, change(voxels(dataset, case.label))),))

    return plant


def exchanged(first, second):
    return lambda label: np.where(label == first, second, np.where(label == second, first, label)).astype(label.dtype)


def blurred_and_rounded(label):
    """What a linear shift by about half a voxel along each axis, and rounding, leave."""
    label = label.astype(np.float32)
    for axis in range(label.ndim):
        label = 0.55 * label + 0.45 * np.roll(label, 1, axis)
    return np.rint(label).astype(np.uint8)


def rescaled(dataset, case):
    return replace(case, images=(holding(case.images[0], voxels(dataset, case.images[0]) * np.float32(100)),))


def copied_to_8_bits(dataset, case):
    image = voxels(dataset, case.images[0]).astype(np.float32)
    copy = np.rint((image - image.min()) / np.ptp(image) * 254 + 1).astype(np.uint8)
    images = (replace(holding(case.images[0], copy), path="copy"),)
    return replace(case, id="copy", scan=None, patient=None, images=images, files=("copy",))


def faults(cases):
    """Each fault's name, the checks that may report it, and how to plant it."""
    for axis in range(len(cases[0].label.shape)):
        yield f"label mirrored along axis {axis}", ["label-mirrored"], in_label(lambda a, axis=axis: np.flip(a, axis))
    counts = Counter(entry.value for case in cases for entry in case.label.stats.classes if entry.value)
    for pair in itertools.combinations(sorted(value for value, _ in counts.most_common(3)), 2):
        name = f"classes {pair[0]:g} and {pair[1]:g} swapped"
        yield name, ["label-swapped", "label-mirrored"], in_label(exchanged(*pair))
    yield "label interpolated and rounded", ["label-interpolated"], in_label(blurred_and_rounded)
    yield "image 100 times brighter", ["image-scale"], rescaled
    yield "image copied to 8 bits", ["duplicate-near"], copied_to_8_bits


def recall(dataset, cases, check_ids, plant, least=Severity.WARNING):
    """By the check that reported it, the number of plantings that gave a finding about the planted case."""
    found = Counter()
    for case in cases:
        faulty = plant(dataset, case)
        planted = replace(dataset, cases=(*(other for other in dataset.cases if other.id != faulty.id), faulty))
        own = {faulty.images[0].path, faulty.label.path}
        loud = (finding for finding in shown(check_ids, planted) if finding.severity in (least, Severity.WARNING))
        found.update([finding.check for finding in loud if own.intersection(finding.files)][:1])
    return found


def false_alarms(dataset):
    return Counter((finding.check, str(finding.severity)) for finding in shown(STATISTICAL, dataset))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--plantings", type=int, default=1000, help="at most this many cases for each fault")
    options = parser.parse_args()
    dataset, chance = read(options.dataset), random.Random(0)
    print(f"findings in the untouched dataset: {dict(false_alarms(dataset))}")
    for rank in (3, 2):
        cases = [c for c in dataset.cases if c.images and c.label and len(c.label.shape) == rank]
        cases = [case for case in cases if case.label.stats.maximum > 0]
        if len(cases) > 10:
            sets = (replace(dataset, cases=tuple(chance.sample(cases, 10))) for _ in range(SMALL_SETS))
            alarms = Counter(kind for small in sets for kind in false_alarms(small))
            print(f"of {SMALL_SETS} sets of ten {rank}D cases, those with a finding: {dict(alarms)}")
        chosen = chance.sample(cases, min(len(cases), options.plantings))
        for name, check_ids, plant in faults(cases) if cases else ():
            found = recall(dataset, chosen, check_ids, plant, Severity.WARNING if rank == 3 else Severity.INFO)
            print(f"{rank}D  {name}: {found.total()} of {len(chosen)}  {dict(found)}", flush=True)


if __name__ == "__main__":
    main()
