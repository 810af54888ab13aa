"""Tiny datasets in any arrangement, and what the checks on arrangement make of them."""

import functools
import json
import zlib
from pathlib import Path

import h5py
import nibabel
import numpy as np
from PIL import Image

from preflight.model.dataset_settings import DatasetSettings
from tests.support.running import _registry, scan_data

SHAPE = (12, 10, 8)
FLAT = (24, 20)
NNUNET = {
    "channel_names": {"0": "MR"},
    "labels": {"background": 0, "organ": 1, "tumour": 2},
    "numTraining": 5,
    "file_ending": ".nii.gz",
}
IDS = [f"case_{number}" for number in range(5)]


def image(seed="", shape=SHAPE):
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(1, 250, shape).astype(np.uint8)


def label(shape=SHAPE, values=(1, 2)):
    array = np.zeros(shape, np.uint8)
    for row, value in enumerate(values, 1):
        array[row, 2:8] = value
    return array


def save(path, array=None, **arrays):
    """Write by the extension: one array, or arrays by key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    name = path.name.lower()
    if name.endswith((".nii", ".nii.gz")):
        nibabel.save(nibabel.Nifti1Image(array, np.eye(4), dtype=array.dtype), path)
    elif name.endswith(".npy"):
        np.save(path, array)
    elif name.endswith(".npz"):
        np.savez(path, **arrays)
    elif name.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file.update(arrays or {"data": array})
    elif array.ndim == 3:
        import tifffile

        tifffile.imwrite(path, array, photometric="minisblack")
    else:
        Image.fromarray(array).save(path)
    return path


def build(root, images=(), labels=(), *, ids=range(4), shape=None):
    """A file for each pattern and id; a pattern is formatted with the id."""
    for patterns, is_label in ((images, False), (labels, True)):
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            own = shape or (FLAT if pattern.lower().endswith((".png", ".jpg", ".tif", ".bmp")) else SHAPE)
            for name in dict.fromkeys(pattern.format(id) for id in ids):
                save(root / name, label(own) if is_label else image(name, own))
    return root


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2), encoding="utf-8")
    return path


def nnunet(parent, *, name="Dataset007_Tiny", ids=IDS, channels=1, ending=".nii.gz", shape=None, **entries):
    """An entry of None is left out of dataset.json."""
    images = [f"imagesTr/{{}}_{channel:04d}{ending}" for channel in range(channels)]
    root = build(Path(parent) / name, images, f"labelsTr/{{}}{ending}", ids=ids, shape=shape)
    names = {str(channel): f"MR{channel}" for channel in range(channels)}
    entries = {**NNUNET, "channel_names": names, "numTraining": len(ids), "file_ending": ending, **entries}
    write(root / "dataset.json", {key: value for key, value in entries.items() if value is not None})
    return root


def folds(ids=IDS, count=5):
    return [{"train": [id for id in ids if id not in ids[k::count]], "val": ids[k::count]} for k in range(count)]


def keyed(root, names, shape=SHAPE, keys=("image", "label")):
    for name in names:
        save(root / name, **dict(zip(keys, (image(name, shape), label(shape)), strict=False)))
    return root


@functools.cache
def _own_checks():
    checks = _registry().checks.values()
    return tuple(check.id for check in checks if check.function.__module__.startswith("preflight_checks.layout."))


class Scan:
    """A scan with the checks on arrangement alone, since these arrays are no anatomy."""

    def __init__(self, path, exclude=(), also=(), **settings):
        select = (*_own_checks(), *also)
        outcome = scan_data(path, select=select, exclude=exclude, dataset=DatasetSettings(**settings))
        self.dataset, self.report = outcome.dataset, outcome.report
        self.alarms = sorted({(f.check, str(f.severity)) for f in self.report.findings if f.severity != "info"})

    def only(self, check, severity="error"):
        """The one finding of the one check that gave an alarm, or that check's one note."""
        assert self.alarms == ([] if severity == "info" else [(check, severity)]), self.report.findings
        [finding] = [f for f in self.report.findings if f.check == check and f.severity == severity]
        return finding

    def status(self, check):
        return next(result.status for result in self.report.checks if result.id == check)

    def paths(self, index=0):
        case = self.dataset.cases[index]
        return [volume.path for volume in case.images], [volume.path for volume in case.labels]
