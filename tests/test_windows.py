"""What differs on Windows. docs/limits.md tells how to run these under Wine."""

import json
import subprocess
import sys

import psutil
import pytest
import SimpleITK

from tests.support.faults import run_probe
from tests.support.fixing import contents
from tests.support.phantoms import hdf5_dataset, nnunet_dataset
from tests.support.running import findings, run_cli, scan_data
from tests.support.survival import MOODY, moody_folder, started, visits, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("folder", ["Müller", "数据"])
def test_a_path_that_is_not_ascii_fails_exactly_where_simpleitk_does(tmp_path, folder, ending):
    root = nnunet_dataset(tmp_path / "plain", cases=2)
    for path in list(root.rglob("*.nii.gz")) if ending != ".nii.gz" else ():
        SimpleITK.WriteImage(SimpleITK.ReadImage(str(path)), str(path).replace(".nii.gz", ending))
        path.unlink()
    manifest = root / "dataset.json"  # left to itself, nnU-Net falls back to nibabel for NIfTI
    changes = {"file_ending": ending, "overwrite_image_reader_writer": "SimpleITKIO"}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    root = root.parent.rename(tmp_path / folder) / root.name
    try:
        opens = bool(SimpleITK.ReadImage(str(next(root.rglob(f"*{ending}")))).GetSize())
    except RuntimeError:
        opens = False
    outcome = scan_data(root)
    errors = {finding.check for finding in outcome.report.findings if finding.severity == "error"}
    assert errors == (set() if opens else {"reader-refused"})
    assert all("not ASCII" in finding.message for finding in findings(outcome, "reader-refused"))


def test_a_dataset_is_converted_below_a_folder_that_is_not_ascii(tmp_path):
    (tmp_path / "source").mkdir()
    destination = tmp_path / "Müller" / "Dataset001_Out"
    assert run_cli("fix", hdf5_dataset(tmp_path / "source"), destination, "--to", "nnunet").returncode == 0
    assert "labelsTr/case_001.nii.gz" in contents(destination)


def test_a_writer_that_keeps_its_file_open_is_found_with_that_file(tmp_path):
    held = hdf5_dataset(tmp_path, cases=2) / "case_001.h5"
    code = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", code, held], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        steps = run_probe("locks", files=list(map(str, held.parent.iterdir())), hdf5=True)
    assert [(found["files"], found["locks"]) for found in steps["writers"].facts["writers"]] == [([str(held)], True)]


def test_a_stuck_worker_does_not_outlive_a_killed_scan(tmp_path):
    log = tmp_path / "visits"
    root = moody_folder(tmp_path, a="hang")
    with started("scan", root, "--no-env", "--plugin", MOODY, env={"MOODY_LOG": str(log)}) as process:
        [(_, pid)] = wait_until(lambda: visits(log))
        process.kill()
        assert wait_until(lambda: not psutil.pid_exists(int(pid)), 20)
