"""Each fault in a file's bytes, beside another in the same file or the same case."""

import gzip
import os
import subprocess
import sys

import h5py
import numpy as np
from msgspec.structs import replace

from preflight import Problem
from tests.support.arranging import build, keyed
from tests.support.planted import data, facts, plants
from tests.support.running import scan_data

IMAGE, LABEL = "images/c0.nii.gz", "labels/c0.nii.gz"


def pairs(root):
    return build(root, "images/c{}.nii.gz", "labels/c{}.nii.gz", ids=range(2))


def decoded(change):
    return lambda stored: gzip.compress(change(gzip.decompress(stored)))


def beside_an_empty_label(check, change):
    @plants(check, beside="file-empty")
    def _(root):
        (pairs(root) / IMAGE).write_bytes(change((root / IMAGE).read_bytes()))
        (root / LABEL).write_bytes(b"")
        return data(root)


beside_an_empty_label("file-corrupt", lambda b: b[:-6] + bytes([b[-6] ^ 1]) + b[-5:])
beside_an_empty_label("file-pointer", lambda b: b"version https://git-lfs.github.com/spec/v1\n")
beside_an_empty_label("file-wrong-content", lambda b: b"<html>Quota exceeded</html>")
beside_an_empty_label("file-unsupported", decoded(lambda b: b[:70] + b"\0\6" + b[72:]))
beside_an_empty_label("file-too-large", decoded(lambda b: b[:42] + b"\xff\x7f" * 3 + b[48:]))


@plants("file-truncated", beside="file-compression")
@plants("file-compression", beside="file-truncated")
def cut_and_not_gzipped(root):
    (pairs(root) / IMAGE).write_bytes(gzip.decompress((root / IMAGE).read_bytes())[:-100])
    return data(root)


@plants("file-trailing-data", beside="file-compression")
def padded_and_not_gzipped(root):
    (pairs(root) / IMAGE).write_bytes(gzip.decompress((root / IMAGE).read_bytes()) + bytes(2000))
    return data(root)


@plants("file-empty", beside="file-link")
@plants("file-link", beside="file-empty")
def empty_and_dangling(root):
    (pairs(root) / IMAGE).write_bytes(b"")
    (root / LABEL).unlink()
    (root / LABEL).symlink_to("gone.nii.gz")
    return data(root)


@plants("file-not-regular", beside="pair-label-missing")
def a_pipe_without_a_label(root):
    os.mkfifo(pairs(root) / "images/c2.nii.gz")
    return data(root)


@plants("file-missing-data", beside="hdf5-unwritten")
@plants("hdf5-unwritten", beside="file-missing-data")
def a_lost_link_and_unwritten_chunks(root):
    with h5py.File(keyed(root, ["a.h5", "b.h5"]) / "c.h5", "w") as file:
        file["label"] = h5py.ExternalLink("gone.h5", "/label")
        file.create_dataset("image", (12, 10, 8), np.uint8, chunks=(4, 10, 8))[:4] = 1
    return data(root)


@plants("hdf5-left-open", beside="file-empty")
def a_crashed_writer(root):
    writer = "import h5py, os; f = h5py.File('a.h5', 'w', libver='latest'); f['image'] = [1]; f.flush(); os._exit(0)"
    subprocess.run([sys.executable, "-c", writer], cwd=root, check=True)
    (root / "b.h5").touch()
    return data(root)


def after_a_damaged_key(check, kind):
    """Faults of the moment are planted as facts. tests/reading provokes the real ones."""

    @plants(check, beside="file-corrupt")
    def _(root):
        dataset = scan_data(keyed(root, ["a.h5"]), select=[check]).dataset
        problems = (Problem("corrupt", "damaged", "image"), Problem(kind, "the reading stopped"))
        return facts(dataset=replace(dataset, files={"a.h5": replace(dataset.files["a.h5"], problems=problems)}))


after_a_damaged_key("file-unreadable", "io-error")
after_a_damaged_key("file-changed", "changed")
after_a_damaged_key("file-reader-failed", "timeout")
