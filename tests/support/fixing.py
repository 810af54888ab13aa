"""Run `preflight fix` in this process, and compare folders."""

import json
from pathlib import Path

import h5py
import nibabel
import numpy as np
import SimpleITK
import tifffile
from PIL import Image

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.settings import Settings
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.repair import command
from preflight.repair.planning import Wishes
from preflight.repair.scanner import Scanner
from tests.support.running import _registry


def contents(root):
    files = (path for path in Path(root).rglob("*") if path.is_file() and path.name != command.RECORD)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def fix(target, *accept, to="out", mapping=None, drop=False, link=False, said=None, registry=None, **settings):
    """The report on the copy, and the copy. `settings` are keys of the config, or of its [dataset] table."""
    root = target if target.is_dir() else target.parent
    before, copy = contents(root), root.parent / to / root.name
    policy = {name: settings.pop(name) for name in list(settings) if name in Settings.__struct_fields__}
    gate, say = Gate(registry or _registry(), Settings(**policy)), ([] if said is None else said).append
    with Scanner(gate, ReadOptions(workers=0, cache=False), DatasetSettings(**settings), target) as scanner:
        outcome = command.fix(target, copy, scanner, Wishes(frozenset(accept), mapping or {}, drop), say, link=link)
    assert contents(root) == before, "the source was changed"
    assert not [check for check in outcome.report.checks if check.status == "crashed"]
    return outcome.report, copy


def meaning(root, names=None):
    """What a reader gets from each file, so that two ways of compressing compare equal."""
    return {name: _meaning(Path(root, name)) for name in (contents(root) if names is None else names)}


def _meaning(path):
    if path.name.endswith((".nii", ".nii.gz", ".nrrd", ".mha")):
        image = SimpleITK.ReadImage(str(path))
        array = SimpleITK.GetArrayFromImage(image)
        if ".nii" in path.name:
            other = nibabel.load(path)
            assert np.array_equal(np.asarray(other.dataobj).T, array), f"the libraries disagree on {path.name}"
            assert np.allclose(other.affine[:3, 3] * (-1, -1, 1), image.GetOrigin()[:3], atol=1e-3)
        return _values(array), np.round([*image.GetSpacing(), *image.GetOrigin(), *image.GetDirection()], 3).tolist()
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            keys = []
            file.visit(keys.append)
            return {key: isinstance(file[key], h5py.Dataset) and _values(file[key][()]) for key in keys}
    if path.suffix == ".npz":
        with np.load(path) as file:
            return {key: _values(file[key]) for key in file}
    readers = {".png": Image.open, ".tif": tifffile.imread, ".npy": np.load}
    if path.suffix in readers:
        return _values(np.asarray(readers[path.suffix](path)))
    return json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes()


def _values(array):
    return array.shape, array.dtype.isnative, hash(np.ascontiguousarray(array, float).tobytes())


def edit_json(path, change=None, **entries):
    content = json.loads(path.read_text())
    path.write_text(json.dumps(change(content) if change else content | entries, indent=2))
