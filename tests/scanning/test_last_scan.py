"""A second scan judges nothing again, and never gives another result than a scan without the cache."""

import ast
import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

import preflight
import preflight_checks
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.settings import Settings, Waiver
from preflight.plugins.registry import discover
from preflight.policy.gate import Gate
from preflight.reading import cache
from preflight.reading.reader import ReadOptions
from preflight.scanning import pipeline
from preflight.scanning.arranging import DatasetReader
from tests.support.phantoms import affine, hdf5_dataset, nnunet_dataset, phantom, rewrite, save_nifti


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Scan with the cache, hold the result against a scan without it, and tell whether the layouts ran."""
    monkeypatch.setenv("PREFLIGHT_CACHE_DIR", str(tmp_path / "cache"))
    built_in, arrange, arranged = discover(), DatasetReader._arrange, []
    monkeypatch.setattr(DatasetReader, "_arrange", lambda *arguments: arranged.append(1) or arrange(*arguments))

    def run(root, registry=built_in, **settings):
        def outcome(cache):
            arranged.clear()
            return pipeline.scan(root, Gate(registry, Settings(**settings)), ReadOptions(workers=0, cache=cache))

        fresh, cached = outcome(False), outcome(True)
        assert cached.dataset == fresh.dataset
        assert msgspec.structs.replace(cached.report, seconds=fresh.report.seconds) == fresh.report
        run.report = cached.report
        return "judged" if arranged else "recalled"

    return run


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_pair(folder, name, seed):
    for role, array in zip(("image", "label"), phantom(seed, (20, 20, 16)), strict=True):
        save_nifti(folder / name / f"{role}.nii.gz", array, affine((2, 2, 2)))


@pytest.mark.parametrize("make", [nnunet_dataset, hdf5_dataset])
def test_an_unchanged_dataset_is_not_judged_again(tmp_path, scan, make):
    root = make(tmp_path)
    assert [scan(root), scan(root), scan(root)] == ["judged", "recalled", "recalled"]


CHANGES = {
    "voxels": lambda root: rewrite(next(root.glob("labelsTr/*")), lambda label: (label * 9).astype(np.uint8)),
    "a file less": lambda root: next(root.glob("labelsTr/*")).unlink(),
    "a file more": lambda root: (root / "imagesTr" / "notes.zip").write_text("x"),
    "the manifest": lambda root: edit_json(root / "dataset.json", numTraining=99),
    "a broken link": lambda root: (root / "imagesTs").symlink_to("nowhere"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_dataset(tmp_path, scan, change):
    root = nnunet_dataset(tmp_path)
    scan(root)
    CHANGES[change](root)
    assert [scan(root), scan(root)] == ["judged", "recalled"]


def test_an_empty_folder_is_a_change(tmp_path, scan):
    for seed in range(3):
        save_pair(tmp_path / "data", f"case_{seed}", seed)
    scan(tmp_path / "data")
    (tmp_path / "data" / "case_3").mkdir()
    assert scan(tmp_path / "data") == "judged"
    assert any("case_3" in str(finding) for finding in scan.report.findings)


def test_files_and_variables_outside_the_folder(tmp_path, scan, monkeypatch):
    root, store = nnunet_dataset(tmp_path), tmp_path / "store"
    for folder in ("imagesTr", "labelsTr"):
        shutil.rmtree(root / folder)
    for seed in range(2):
        save_pair(store, str(seed), seed)
    cases = {f"c{n}": {"images": [f"$STORE/{n}/image.nii.gz"], "label": f"$STORE/{n}/label.nii.gz"} for n in range(3)}
    edit_json(root / "dataset.json", dataset=cases, numTraining=3)
    monkeypatch.setenv("STORE", str(store))
    assert [scan(root), scan(root)] == ["judged", "recalled"]
    save_pair(store, "2", 2)
    assert [scan(root), scan(root)] == ["judged", "recalled"]
    (store / "0" / "label.nii.gz").write_bytes(b"")
    assert [scan(root), scan(root)] == ["judged", "recalled"]
    monkeypatch.setenv("STORE", str(tmp_path))
    assert scan(root) == "judged"


def test_a_split_file_in_the_working_folder(tmp_path, scan, monkeypatch):
    for seed in range(3):
        save_pair(tmp_path / "data", f"case_{seed}", seed)
    settings = {"dataset": DatasetSettings(splits=("train.txt",))}
    for place in ("here", "there"):
        (tmp_path / place).mkdir()
        monkeypatch.chdir(tmp_path / place)
        for text in ("case_0\ncase_1\n", "case_0\ncase_7\n"):
            Path("train.txt").write_text(text)
            assert [scan(tmp_path / "data", **settings) for _ in range(2)] == ["judged", "recalled"]


def test_settings_that_checks_see_and_the_policy_that_follows_them(tmp_path, scan):
    root = nnunet_dataset(tmp_path)
    CHANGES["voxels"](root)
    scan(root)
    failing = {finding.check for finding in scan.report.findings if finding.severity == "error"}
    assert failing
    assert scan(root, waivers=tuple(Waiver(check=id, reason="known") for id in failing)) == "recalled"
    assert scan.report.waived
    assert scan(root, strict=True) == "recalled"
    option = next(
        (check.id, name)
        for check in discover().checks.values()
        for name, value in check.options.items()
        if type(value) is float
    )
    for settings in (
        {"ignore": tuple(failing)},
        {"exclude": ("*_001*",)},
        {"dataset": DatasetSettings(rank=2)},
        {"options": {option[0]: {option[1].replace("_", "-"): 0.5}}},
    ):
        scan(root)
        assert [scan(root, **settings), scan(root, **settings)] == ["judged", "recalled"]


def test_changed_code_and_a_damaged_record(tmp_path, scan, monkeypatch):
    root = nnunet_dataset(tmp_path)
    scan(root)
    (record,) = (tmp_path / "cache").rglob("last.scan")
    record.write_bytes(record.read_bytes()[:-9])
    assert [scan(root), scan(root)] == ["judged", "recalled"]
    stamps_in = cache._stamps_in
    monkeypatch.setattr(cache, "_stamps_in", lambda name: stamps_in(name)[name == "preflight_checks" :])
    assert scan(root) == "judged"


def test_a_plugin_may_look_at_anything(tmp_path, scan):
    root, plugin, flag = nnunet_dataset(tmp_path), tmp_path / "own.py", tmp_path / "flag"
    plugin.write_text(
        "import os, preflight\n"
        "@preflight.dataset_check('own-flag')\n"
        "def flag(dataset):\n"
        "    'The flag is down.\\n\\nIt marks work in progress.\\n\\nFix: Take it down.'\n"
        f"    if os.path.exists({str(flag)!r}):\n"
        "        yield preflight.Finding('the flag is up')\n"
    )
    scan(root, discover([plugin]))
    flag.touch()
    assert scan(root, discover([plugin])) == "judged"
    assert "own-flag" in {finding.check for finding in scan.report.findings}


def test_a_name_that_cannot_be_stored(tmp_path, scan):
    root = nnunet_dataset(tmp_path)
    (root / "caf\udce9.txt").write_text("x")
    assert [scan(root), scan(root)] == ["judged", "judged"]


_OF_THE_WORLD = {
    *("exists", "lexists", "isdir", "isfile", "islink", "is_dir", "is_file", "is_symlink", "stat", "lstat", "getsize"),
    *("listdir", "scandir", "walk", "glob", "rglob", "iterdir", "read_text", "read_bytes", "readlink", "realpath"),
    *("abspath", "getcwd", "cwd", "expandvars", "expanduser", "environ", "getenv", "today", "now"),
}


def test_layouts_and_checks_look_at_the_disk_only_where_it_is_noted():
    core = Path(preflight.__file__).parent
    outside_layouts = {"arranging.py", "options.py", "reference.py", "run_check.py", "last_scan.py"}
    paths = [path for path in (core / "scanning").glob("*.py") if path.name not in outside_layouts]
    paths += [path for path in (core / "layouts").rglob("*.py") if path.name != "disk.py"]
    paths += [core / "nnunet/preprocessed/__init__.py", *Path(preflight_checks.__file__).parent.rglob("*.py")]
    unnoted = []
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call | ast.Subscript):
                text = ast.unparse(node.func if isinstance(node, ast.Call) else node.value)
                owner, _, name = text.rpartition(".")
                if text == "open" or "os.environ" in text or (owner not in ("", "disk") and name in _OF_THE_WORLD):
                    unnoted.append(f"{path.name}:{node.lineno} {text}")
    assert not unnoted, "ask through preflight.layouts.common.disk, or a second scan gives a stale verdict"
