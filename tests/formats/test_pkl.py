import os
import pickle
from collections import OrderedDict

import numpy as np
import pytest

from preflight.formats.pkl import plain_data
from tests.support.running import read_file

CONTENT = {"spacing": [1.0, 2.0], "nested": {"inner": np.zeros((40, 4))}, 3: {1, 2}}


def pickled(tmp_path, content):
    (tmp_path / "case.pkl").write_bytes(content)
    return read_file(tmp_path / "case.pkl")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_outer_keys_and_the_imports_are_noted(tmp_path, protocol):
    file = pickled(tmp_path, pickle.dumps(CONTENT, protocol))
    assert (file.problems, file.notes["keys"]) == ((), "spacing nested")
    assert "numpy.dtype" in file.notes["imports"].split()


def test_nothing_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    assert pickled(tmp_path, pickle.dumps(Trap())).notes["imports"].endswith(".mkdir")
    assert not (tmp_path / "sprung").exists()


def test_every_cut_is_found(tmp_path):
    whole = pickle.dumps(CONTENT)
    assert {pickled(tmp_path, whole[:end]).problems[0].kind for end in range(2, len(whole), 23)} == {"truncated"}


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"<html>", "wrong-content"),
        (b"\x80\x04}\xff.", "corrupt"),
        (b"\x80\x04h\x07.", "corrupt"),
        (b"\x80\x04\x8e" + (1 << 50).to_bytes(8, "little") + b"x.", "truncated"),
    ],
)
def test_what_would_not_load(tmp_path, content, kind):
    assert [problem.kind for problem in pickled(tmp_path, content).problems] == [kind]


@pytest.mark.parametrize("compress", [0, 3])
def test_joblibs_files_are_no_damaged_pickles(tmp_path, compress):
    pytest.importorskip("joblib").dump(CONTENT, tmp_path / "model.pkl", compress=compress)
    assert read_file(tmp_path / "model.pkl").problems == ()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_the_folds_of_nnunet_v1_are_read_as_plain_data(protocol):
    ids = np.array(["a_1", "ä_22", "c"])
    folds = [OrderedDict(train=ids[:2], val=ids[2:].astype(object)), {"train": list(ids[1:]), "val": ("a_1",)}]
    expected = [{"train": ["a_1", "ä_22"], "val": ["c"]}, {"train": ["ä_22", "c"], "val": ["a_1"]}]
    assert plain_data(pickle.dumps(folds, protocol)) == expected


def test_plain_data_makes_no_call(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert plain_data(pickle.dumps([Maker()])) == [None]
    assert not (tmp_path / "made").exists()
