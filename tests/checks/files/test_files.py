import gzip
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PIL import Image

from tests.support.phantoms import hdf5_dataset, nnunet_dataset, phantom, save_nifti
from tests.support.running import alarms, findings, scan_data

IMAGE = "imagesTr/case_002_0000.nii.gz"


def replace_with(make):
    def change(path):
        path.unlink()
        make(path)

    return change


def content(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def decoded(change):
    return content(lambda stored: gzip.compress(change(gzip.decompress(stored))))


FAULTS = [
    ("file-truncated", content(lambda b: b[: len(b) // 2]), "of 22 slices; SimpleITK would read the rest as zeros"),
    ("file-truncated", content(lambda b: b[:-3]), "before the checksum"),
    ("file-corrupt", content(lambda b: b[:-6] + bytes([b[-6] ^ 1]) + b[-5:]), "CRC"),
    ("file-corrupt", content(lambda b: bytes(len(b))), "zeros"),
    ("file-empty", content(lambda b: b""), "0 bytes"),
    ("file-trailing-data", decoded(lambda b: b + bytes(2000)), "2.0 kB"),
    ("file-pointer", content(lambda b: b"version https://git-lfs.github.com/spec/v1\nsize 5\n"), "git lfs pull"),
    ("file-pointer", replace_with(lambda p: p.symlink_to("../.git/annex/objects/x")), "git annex get ."),
    ("file-wrong-content", content(lambda b: b"<!DOCTYPE html><title>Quota exceeded</title>"), "web page"),
    ("file-wrong-content", content(lambda b: gzip.compress(b)), "gzipped twice"),
    ("file-wrong-content", content(lambda b: b"\0\5\x16\7" + bytes(80)), "AppleDouble"),
    ("file-compression", content(gzip.decompress), "SimpleITK reads it"),
    ("file-unsupported", decoded(lambda b: b[:70] + b"\0\6" + b[72:]), "128-bit float"),
    ("file-too-large", decoded(lambda b: b[:42] + b"\xff\x7f" * 3 + b[48:]), "the limit is"),
    ("file-link", replace_with(lambda p: p.symlink_to("/absent/mount/scan.nii.gz")), "does not exist"),
    ("file-link", replace_with(lambda p: p.symlink_to(p.name)), "back to itself"),
    ("file-not-regular", replace_with(lambda p: os.mkfifo(p)), "named pipe"),
]


@pytest.mark.parametrize(("check", "damage", "words"), FAULTS)
def test_one_damaged_file_gives_one_finding(tmp_path, check, damage, words):
    root = nnunet_dataset(tmp_path)
    damage(root / IMAGE)
    outcome = scan_data(root)
    (finding,) = findings(outcome, check)
    assert (finding.files, finding.case) == ((IMAGE,), "case_002")
    assert words in finding.message + finding.fix
    assert alarms(outcome) == {check}


def test_valid_files_pass_every_check_on_bytes(tmp_path):
    results = {result.id: result.status for result in scan_data(hdf5_dataset(tmp_path)).report.checks}
    ours = {status for id, status in results.items() if id.startswith(("file-", "hdf5-left-open", "hdf5-unwritten"))}
    assert "passed" in ours
    assert {results[check] for check, _, _ in FAULTS} | {results["hdf5-left-open"], results["hdf5-unwritten"]} == {
        "passed"
    }
    assert {results[f"file-{name}"] for name in ("missing-data", "unreadable", "changed", "reader-failed")} == {
        "passed"
    }


def test_only_a_cut_in_the_voxels_is_said_to_read_as_zeros(tmp_path):
    content(lambda b: b[:-3])(save_nifti(tmp_path / "a.nii.gz", phantom(0)[0]))
    assert "zeros" not in findings(scan_data(tmp_path), "file-truncated")[0].message


@pytest.mark.parametrize("name", ["it's -a.nii.gz", "plain $x.nii"])
def test_the_command_for_a_wrong_compression_works(tmp_path, name):
    other = save_nifti(tmp_path / ("a.nii" if name.endswith(".gz") else "a.nii.gz"), phantom(0)[0])
    other.rename(tmp_path / name)
    (finding,) = findings(scan_data(tmp_path), "file-compression")
    assert finding.severity == "error"
    subprocess.run(finding.fix.partition("run: ")[2], shell=True, cwd=tmp_path, check=True)
    assert findings(scan_data(tmp_path), "file-compression") == []


@pytest.mark.parametrize(("content", "severity"), [("JPEG", "warning"), ("BMP", "info")])
def test_a_picture_under_the_extension_of_another(tmp_path, content, severity):
    Image.linear_gradient("L").save(tmp_path / "a.png", content)
    assert [finding.severity for finding in findings(scan_data(tmp_path), "file-wrong-content")] == [severity]


def test_a_loop_of_folders_is_a_warning_and_files_are_read_once(tmp_path):
    root = hdf5_dataset(tmp_path)
    (root / "again").symlink_to(".")
    (root / "up").symlink_to("..")
    outcome = scan_data(root)
    assert [(f.files, f.severity) for f in findings(outcome, "file-link")] == [
        (("again",), "warning"),
        (("up",), "warning"),
    ]
    assert outcome.report.summary.files == 6


def test_a_missing_external_file(tmp_path):
    root = hdf5_dataset(tmp_path)
    with h5py.File(root / "case_001.h5", "r+") as file:
        del file["image"]
        file["image"] = h5py.ExternalLink("elsewhere.h5", "/image")
    outcome = scan_data(root)
    assert "elsewhere.h5" in findings(outcome, "file-missing-data")[0].message
    assert alarms(outcome) == {"file-missing-data"}


def test_the_flag_of_a_crashed_writer(tmp_path):
    writer = "import h5py, os; f = h5py.File('a.h5', 'w', libver='latest'); f['image'] = [1]; f.flush(); os._exit(0)"
    subprocess.run([sys.executable, "-c", writer], cwd=tmp_path, check=True)
    assert "h5clear -s ./a.h5" in findings(scan_data(tmp_path), "hdf5-left-open")[0].fix


@pytest.mark.parametrize(
    ("key", "cases", "severity"), [("image", 1, "error"), ("label", 1, "warning"), ("label", 6, "info")]
)
def test_unwritten_chunks(tmp_path, key, cases, severity):
    root = hdf5_dataset(tmp_path)
    for path in sorted(root.iterdir())[:cases]:
        with h5py.File(path, "r+") as file:
            array = np.array(file.pop(key))
            file.create_dataset(key, array.shape, array.dtype, chunks=(4, 16, 16))[4:] = array[4:]
    assert [finding.severity for finding in findings(scan_data(root), "hdf5-unwritten")] == [severity] * cases
