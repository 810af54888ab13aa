import os
import pickle

import numpy as np
import pytest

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
