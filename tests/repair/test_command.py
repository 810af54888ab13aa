"""What `preflight fix` promises about the source, the copy and its record."""

import errno
import gzip
import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import h5py
import nibabel
import numpy as np
import pytest
from PIL import Image

from preflight.model.errors import UsageError
from preflight.model.settings import Waiver
from preflight.repair.command import RECORD
from preflight.repair.copy import link
from tests.support.fixing import contents, edit_json, fix, meaning
from tests.support.phantoms import LABELS, hdf5_dataset, nnunet_dataset, phantom, rewrite
from tests.support.running import json_report, run_cli

IMAGE, LABEL = "imagesTr/case_003_0000.nii.gz", "labelsTr/case_003.nii.gz"
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals, limits or symbolic links")


@pytest.fixture
def root(tmp_path):
    return nnunet_dataset(tmp_path)


def store_backwards(path):
    nibabel.save(nibabel.load(path).as_reoriented(np.array([[0, -1], [1, 1], [2, 1]])), path)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-200])


def listed(root, start):
    items = [
        {"image": f"{start}imagesTr/case_00{n}_0000.nii.gz", "label": f"{start}labelsTr/case_00{n}.nii.gz"}
        for n in range(6)
    ]
    (root / "dataset.json").unlink()
    return json.dumps({"numTraining": 6, "training": items})


def test_a_scan_gives_the_command_and_the_plan_writes_nothing(root, tmp_path):
    store_backwards(root / LABEL)
    rewrite(root / "labelsTr/case_001.nii.gz", geometry=lambda _: np.eye(4))
    before = contents(tmp_path)
    *_, offer, more, _ = run_cli("scan", root, "--no-env", "--patient", "(case_.*)").stdout.splitlines()
    assert more.endswith("--accept geometry-lost")
    plan = run_cli("fix", root).stdout
    assert f"repair  geometry-axis-order\n  {LABEL}  Reorient it to RAS" in plan and "judged  geometry-lost" in plan
    assert contents(tmp_path) == before
    count, _, command = offer.partition(": preflight ")
    assert count.startswith("1 finding") and "--patient" in command
    report = json_report(*shlex.split(command), "--accept", "geometry-lost")
    assert (report["command"], report["verdict"], len(report["changes"])) == ("fix", "pass", 2)


def test_a_hidden_fault_is_repaired_too_and_a_second_fix_changes_nothing(root):
    good = meaning(root)
    store_backwards(root / LABEL)
    (root / LABEL).write_bytes(gzip.compress((root / LABEL).read_bytes()))
    (root / "imagesTs").mkdir()
    (root / ".notes").mkdir(), (root / ".notes/todo").write_text("keep")
    report, copy = fix(root)
    assert meaning(copy) == good | {".notes/todo": b"keep"} and (copy / "imagesTs").is_dir()
    first, second = json.loads((copy / RECORD).read_text())["changes"]
    assert [first["check"], second["check"], report.verdict] == ["file-wrong-content", "geometry-axis-order", "pass"]
    digests = [hashlib.sha256((folder / LABEL).read_bytes()).hexdigest() for folder in (root, copy)]
    assert [first["before"], second["after"]] == digests and first["after"] == second["before"]
    report, again = fix(copy)
    assert not report.changes and contents(again) == contents(copy)
    assert (again / RECORD).read_bytes() == (copy / RECORD).read_bytes()


@pytest.mark.parametrize(
    "policy",
    [
        {"waivers": (Waiver(check="geometry", path=(LABEL,), reason="meant"),)},
        {"ignore": ("geometry",)},
        {"exclude": ("*003*",)},
    ],
)
def test_what_the_policy_accepts_is_not_repaired(root, policy):
    store_backwards(root / LABEL)
    assert contents(fix(root, **policy)[1]) == contents(root)


def test_a_map_is_made_once_and_the_names_follow(root):
    rewrite(root / LABEL, lambda label: label * np.float32(0.9999))
    said = []
    report, copy = fix(root, mapping={1: 2, 2: 3, 9: 1}, said=said)
    assert np.array_equal(nibabel.load(copy / LABEL).dataobj, np.array([0, 2, 3])[phantom(3)[1]])
    assert json.loads((copy / "dataset.json").read_text())["labels"] == {"background": 0, "organ": 2, "tumour": 3}
    assert said == ["--map: no label holds the value 9"]
    report, copy = fix(root, mapping={2: 1}, to="merged")
    assert not report.findings
    assert json.loads((copy / "dataset.json").read_text())["labels"] == {"background": 0, "organ": 1}
    assert (
        json.loads((fix(root, mapping={2: 1, 1: 2}, to="swapped")[1] / "dataset.json").read_text())["labels"] == LABELS
    )


@pytest.mark.parametrize(
    "flags", [["--map", "4"], ["--map", "4=1", "--map", "4=2"], ["--accept", "mirored"], ["--link"]]
)
def test_a_wrong_flag_is_a_wrong_call(root, flags):
    run = run_cli("fix", root, *flags)
    assert run.returncode == 2 and flags[0] in run.stderr


def test_a_dropped_case_leaves_the_manifest(root):
    (root / "list.json").write_text(listed(root, "./"))
    truncate(root / IMAGE)
    (root / "labelsTr/case_001.nii.gz").unlink()
    report, copy = fix(root / "list.json", drop=True)
    manifest = json.loads((copy / "list.json").read_text())
    assert (report.verdict, manifest["numTraining"], len(manifest["training"]), len(contents(copy))) == (
        "pass",
        4,
        4,
        9,
    )


def test_a_dropped_case_leaves_a_table_whose_other_bytes_stay(tmp_path):
    root = hdf5_dataset(tmp_path)
    rows = [f'case_00{n};{"val" if n > 3 else "train"};"Zürich;\r\n{n}"\r\n' for n in range(6)]
    (root / "splits.csv").write_bytes("".join(["id;split;site\r\n", *rows]).encode())
    truncate(root / "case_003.h5")
    report, copy = fix(root, drop=True)
    assert report.verdict == "pass"
    assert (copy / "splits.csv").read_bytes() == "".join(["id;split;site\r\n", *rows[:3], *rows[4:]]).encode()


def test_a_dropped_case_leaves_a_file_that_holds_every_case(tmp_path):
    (root := tmp_path / "data").mkdir()
    with h5py.File(root / "all.h5", "w") as file:
        for index in range(6):
            image, label = phantom(index)
            file[f"case_{index}/image"], file[f"case_{index}/label"] = image, label[: 30 if index == 2 else None]
    report, copy = fix(root, drop=True)
    with h5py.File(copy / "all.h5") as file:
        assert (report.verdict, list(file)) == ("pass", [f"case_{n}" for n in (0, 1, 3, 4, 5)])


def test_a_dropped_picture_leaves_the_table_of_classes(tmp_path):
    (root := tmp_path / "data").joinpath("images").mkdir(parents=True)
    for index in range(8):
        Image.fromarray((phantom(index)[0][..., 14] // 8 + 140).astype("u1")).save(root / f"images/{index}.png")
    rows = ["id,label\n", *(f"{index},{index % 2}\n" for index in range(8))]
    (root / "labels.csv").write_text("".join(rows))
    truncate(root / "images/1.png")
    report, copy = fix(root, drop=True)
    assert (report.verdict, (copy / "labels.csv").read_text()) == ("pass", "".join(rows[:2] + rows[3:]))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf_8_is_repaired_and_recorded(root):
    name = os.fsdecode(b"caf\xe9")
    (root / IMAGE).rename(root / f"imagesTr/{name}.nii.gz")
    rewrite((root / LABEL).rename(root / f"labelsTr/{name}.nii.gz"), lambda label: label * np.float32(0.9999))
    report, copy = fix(root)
    assert (copy / f"imagesTr/{name}_0000.nii.gz").exists()
    assert {change.check for change in report.changes} == {"name-channel-suffix", "label-not-integer"}


def test_a_single_file_is_copied_alone(root):
    (root / IMAGE).write_bytes(gzip.decompress((root / IMAGE).read_bytes()))
    assert run_cli("fix", "case_003_0000.nii.gz", "../../one", cwd=root / "imagesTr").returncode == 0
    assert list(contents(root.parent / "one")) == ["case_003_0000.nii.gz"]


def test_a_refused_array_does_not_hold_up_the_others_of_its_file(tmp_path):
    (root := tmp_path / "data").mkdir()
    with h5py.File(root / "all.h5", "w") as file:
        for index in range(4):
            image, label = phantom(index)
            file[f"case_{index}/image"], file[f"case_{index}/label"] = image + (0.5 if index == 2 else 0.0), label
    said = []
    with h5py.File(fix(root, "dtype-expected", dtype="int16", said=said)[1] / "all.h5") as file:
        assert [case["image"].dtype.name for case in file.values()] == ["int16", "int16", "float64", "int16"]
    assert said == ["dtype-expected was not repaired: all.h5: its values do not fit into int16"]


def test_not_every_case_is_dropped(root):
    edit_json(root / "dataset.json", labels={"background": 0, "organ": 1})
    said = []
    assert contents(fix(root, drop=True, said=said)[1]) == contents(root) and "every training case" in said[0]


@POSIX
def test_links_stand_for_unchanged_data_only(root):
    store_backwards(root / LABEL)
    (root / LABEL).write_bytes(gzip.decompress((root / LABEL).read_bytes()))
    rewrite(root / "labelsTr/case_001.nii.gz", geometry=lambda _: np.eye(4))
    report, copy = fix(root, "geometry-lost", link=True)
    own = {name for name in contents(copy) if not (copy / name).samefile(root / name)}
    assert (report.verdict, own) == ("pass", {LABEL, "labelsTr/case_001.nii.gz", "dataset.json"})


def test_where_no_link_can_be_made_the_file_is_copied(root, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "another drive")

    monkeypatch.setattr(os, "symlink", refuse)
    monkeypatch.setattr(os, "link", refuse)
    report, copy = fix(root, link=True)
    assert (report.verdict, contents(copy)) == ("pass", contents(root))
    assert not (copy / LABEL).samefile(root / LABEL)


def test_a_link_does_not_pass_over_a_name_that_is_taken(root):
    before = contents(root)
    with pytest.raises(FileExistsError):
        link(root / LABEL, root / "dataset.json")
    assert contents(root) == before


def test_absolute_paths_lead_into_the_copy(root):
    (root / "list.json").write_text(listed(root, f"{root.as_posix()}/"))
    store_backwards(root / LABEL)
    report, copy = fix(root / "list.json")
    assert report.verdict == "pass"
    assert json.loads((copy / "list.json").read_text())["training"][3]["label"] == (copy / LABEL).as_posix()


def test_the_copy_starts_where_the_manifest_reaches(root, tmp_path):
    (root / "lists").mkdir()
    (root / "lists/list.json").write_text(listed(root, "../"))
    store_backwards(root / LABEL)
    before = contents(root)
    assert run_cli("fix", root / "lists/list.json", tmp_path / "copy").returncode == 0
    assert contents(root) == before and contents(tmp_path / "copy").keys() == before.keys()


@POSIX
def test_the_destination_is_new_or_empty_and_outside(root, tmp_path):
    (tmp_path / "in" / root.name).mkdir(parents=True)
    assert fix(root, to="in")[0].verdict == "pass"
    assert sorted(os.listdir(tmp_path / "in" / root.name)) == ["dataset.json", "imagesTr", "labelsTr", RECORD]
    (root / "labelsTr").rename(tmp_path / "elsewhere")
    (root / "labelsTr").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "alias").symlink_to(root)
    (tmp_path / "file").touch()
    for to, words in (("in", "not empty"), ("alias", "lies in"), ("elsewhere", "lies in"), ("file", "is a file")):
        with pytest.raises(UsageError, match=words):
            fix(root, to=to)


def test_too_little_space_is_found_first(root, tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(root)._replace(free=1_100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(UsageError, match="not enough free space"):
        fix(root)
    assert os.listdir(tmp_path) == [root.name]


@POSIX
def test_a_failed_write_leaves_nothing(root, tmp_path):
    import resource

    (root / IMAGE).write_bytes(gzip.decompress((root / IMAGE).read_bytes()))
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))  # noqa: E731
    run = run_cli("fix", root, tmp_path / "out/copy", "--no-cache", preexec_fn=limit)
    assert (run.returncode, os.listdir(tmp_path)) == (3, [root.name]) and f"could not write {IMAGE}" in run.stderr


@POSIX
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_fix_leaves_nothing_that_looks_finished(root, tmp_path, name):
    (tmp_path / "wait.py").write_text(
        "import pathlib, time, preflight\n"
        "@preflight.dataset_check('x-wait')\n"
        "def wait(dataset):\n"
        "    if 'unfinished' in dataset.root:\n"
        "        pathlib.Path(__file__).with_name('waiting').touch(), time.sleep(100)\n"
    )
    command = [sys.executable, "-m", "preflight", "fix", root, tmp_path / "out/copy", "--plugin", tmp_path / "wait.py"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and not (tmp_path / "waiting").exists():
            time.sleep(0.05)
        process.send_signal(getattr(signal, name))
    left = [path.name[:21] for path in tmp_path.glob("out/*")]
    assert (process.returncode, left) == ((130, []) if name == "SIGINT" else (-9, [".preflight-unfinished"]))


def test_plugins_give_repairs_and_cannot_reach_outside(root, tmp_path):
    (tmp_path / "site.py").write_text(
        "from preflight import Finding, dataset_check, file_check, repairs\n"
        "@file_check('x-floor', voxels=True)\n"
        "def floor(volume, voxels):\n"
        "    if voxels.min() < -1000:\n"
        "        yield Finding('below air', repair=repairs.Rescale(limits=(-1000, 4000), level='safe'))\n"
        "@dataset_check('x-away', severity='warning')\n"
        "def away(dataset):\n"
        "    yield Finding('move it', 'dataset.json', repair=repairs.Rename('../../../away.json', level='safe'))\n"
    )
    run = run_cli("fix", root, tmp_path / "out" / root.name, "--plugin", tmp_path / "site.py")
    assert run.returncode == 0 and "x-away was not repaired: ../../../away.json lies outside" in run.stderr
    assert np.array_equal(nibabel.load(tmp_path / "out" / root.name / IMAGE).dataobj, phantom(3)[0].clip(-1000))
