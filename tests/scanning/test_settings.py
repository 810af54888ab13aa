"""The user's dataset settings apply after any layout."""

import pytest

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.settings import Settings
from preflight.plugins.registry import discover
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning.arranging import DatasetReader
from tests.support.arranging import build, write
from tests.support.running import json_report

PLUGIN = """
from preflight import Case, Dataset, layout

@layout("acme")
def arrange(folder):
    pairs = [(path, path.replace(".a.", ".b.")) for path in folder.files if ".a." in path]
    cases = tuple(
        Case(id=a.split(".")[0], images=folder.files[a].volumes, labels=folder.files[b].volumes, files=(a, b))
        for a, b in pairs
    )
    own = {"expected_rank": 3, "classes": {0: "background", 1: "a", 2: "b"}, "documents": ("test.txt",)}
    return Dataset(root=str(folder.root), name="acme", layout="acme", title="ACME", cases=cases, **own)
"""


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "acme.py", PLUGIN)
    write(tmp_path / "lists" / "train.txt", "ann-x\nbob-x\n")
    write(tmp_path / "lists" / "val.txt", "ann-y\n")
    write(tmp_path / "data" / "test.txt", "in the plugin's own form\n")
    return build(tmp_path / "data", "{}.a.nii.gz", "{}.b.nii.gz", ids=["ann-x", "ann-y", "bob-x"])


def arranged(root, **settings):
    gate = Gate(discover([root.parent / "acme.py"]), Settings(dataset=DatasetSettings(**settings)))
    with DatasetReader(root, gate, ReadOptions(workers=0, cache=False)) as reader:
        return reader.dataset()


def test_what_a_plugin_states_stays_without_settings(root):
    dataset = arranged(root)
    assert (dataset.layout, dataset.expected_rank, len(dataset.classes)) == ("acme", 3, 3)
    assert (dataset.splits, dataset.gaps, dataset.patients_known, dataset.unlabelled) == ((), (), False, False)


def test_every_setting_reaches_a_plugin_s_dataset(root):
    dataset = arranged(
        root,
        shape=(5, "*"),
        rank=2,
        dtype="int16",
        patch_size=(4, 4),
        classes=2,
        label_kind="classification",
        patient="^[a-z]+",
        splits=(str(root.parent / "lists" / "train.txt"),),
    )
    assert (dataset.expected_shape, dataset.expected_rank, dataset.expected_dtype) == ((5, None), 2, "int16")
    assert (dataset.patch_size, list(dataset.classes)) == ((4, 4), [0, 1])
    assert (dataset.label_kind, dataset.unlabelled) == ("classification", True)
    assert ([case.patient for case in dataset.cases], dataset.patients_known) == (["ann", "ann", "bob"], True)
    assert [(split.role, split.cases) for split in dataset.splits] == [("train", ("ann-x", "bob-x"))]


def test_the_flags_give_findings_under_a_plugin_s_layout(root):
    flags = ["--shape", "9,9,9", "--dtype", "int16", "--classes", "2", "--patient", "^[a-z]+"]
    lists = ["--splits", "lists/train.txt", "--splits", "lists/val.txt"]
    report = json_report("scan", root, "--no-env", "--plugin", "acme.py", *flags, *lists, cwd=root.parent)
    errors = {finding["check"] for finding in report["findings"] if finding["severity"] == "error"}
    assert errors == {"shape-expected", "dtype-expected", "label-undeclared", "split-patient"}
