"""Storage that fails is never taken for a damaged file, whichever read it is that fails."""

import json
import os
import pickle
import subprocess
import sys

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image

from tests.support.faults import shim
from tests.support.running import json_report
from tests.support.survival import errors

VALUES = np.random.default_rng(0).integers(0, 250, (5, 100, 90)).astype(np.uint8)

FAIL_EACH_READ = """
import ctypes, json, os, sys
from pathlib import Path
from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
from preflight.reading.examine import Examination

reads, results = ctypes.c_int.in_dll(ctypes.CDLL(None), "reads"), {}

def failing(path, number):
    reads.value, os.environ["BAD_DISK_READ"] = 0, str(number)
    return Examination(path, format_of(path.name, by_extension(BUILT_IN_FORMATS))).run()

os.environ["BAD_DISK_PATH"] = os.getcwd()
for name in sys.argv[1:]:
    path = Path(name).absolute()
    whole, count = failing(path, 10**9), reads.value
    assert not whole.problems, whole
    files = [failing(path, number) for number in range(1, count + 1)]
    results[name] = sorted({str({problem.kind for problem in file.problems}) for file in files if file != whole})
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def bad_disk(tmp_path_factory):
    return str(shim("bad_disk", tmp_path_factory.mktemp("shim")))


def every_format(root):
    np.save(root / "a.npy", VALUES)
    np.savez(root / "plain.npz", image=VALUES)
    np.savez_compressed(root / "packed.npz", image=VALUES, small=VALUES[0, :9])
    (root / "a.pkl").write_bytes(pickle.dumps({"spacing": [1, 2]}))
    nibabel.save(nibabel.Nifti1Image(VALUES, np.eye(4)), root / "a.nii.gz")
    nibabel.save(nibabel.Nifti1Image(VALUES[0], np.eye(4)), root / "flat.nii")
    for name in ("a.hdr", "a.nrrd", "a.nhdr", "a.mha", "b.mhd", "a.gipl", "a.tif"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VALUES), root / name, name.endswith(("nrrd", "mha")))
    Image.fromarray(VALUES[0]).save(root / "a.png")
    Image.fromarray(VALUES[0]).save(root / "lzw.tif", compression="tiff_lzw")
    with h5py.File(root / "a.h5", "w") as file:
        file.create_dataset("image", data=VALUES, chunks=(2, 100, 90), compression="gzip")
    with h5py.File(root / "links.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("a.h5", "/image")
    with h5py.File(root / "virtual.h5", "w") as file:
        layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
        layout[...] = h5py.VirtualSource("a.h5", "image", VALUES.shape)
        file.create_virtual_dataset("image", layout)
    pytest.importorskip("blosc2").asarray(VALUES, urlpath=str(root / "a.b2nd"))
    return sorted(path.name for path in root.iterdir() if path.suffix not in (".img", ".raw"))


@pytest.mark.parametrize("mode", [{}, {"BAD_DISK_STAYS": "1"}], ids=["once", "for good"])
def test_a_failed_read_gives_an_io_error_or_the_true_facts(tmp_path, bad_disk, mode):
    names = every_format(tmp_path)
    env = {**os.environ, "LD_PRELOAD": bad_disk, **mode}
    run = subprocess.run([sys.executable, "-c", FAIL_EACH_READ, *names], cwd=tmp_path, env=env, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    assert json.loads(run.stdout) == {name: ["{'io-error'}"] for name in names}


def test_it_is_not_cached(tmp_path, bad_disk):
    root = tmp_path / "data"
    root.mkdir()
    np.savez(root / "a.npz", image=VALUES)
    cached = {"PREFLIGHT_CACHE_DIR": str(tmp_path / "cache")}
    failing = {"LD_PRELOAD": bad_disk, "BAD_DISK_PATH": str(root), "BAD_DISK_READ": "2", "BAD_DISK_STAYS": "1"}
    assert errors(json_report("scan", root, "--no-env", env=cached | failing)) == [("file-unreadable", "a.npz")]
    assert errors(json_report("scan", root, "--no-env", env=cached)) == []
