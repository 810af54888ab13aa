import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from tests.support.content import mr
from tests.support.damage import flips, problem, truncations
from tests.support.oracles import random_array, streamed
from tests.support.running import findings, read_file, scan_data

IMAGE = random_array(0, (5, 7, 6), "i2")
MASK = random_array(1, (5, 7), "u1") % 2
FORMS = {"4": {"format": "4"}, "6": {}, "7": {"do_compression": True}}


def save(path, version, variables):
    if version != "7.3":
        scipy.io.savemat(path, variables, **FORMS[version])
        return path
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def put(group, name, value):
    if isinstance(value, dict):
        member = group.create_group(name)
        for field, inner in value.items():
            put(member, field, inner)
    elif isinstance(value, str):
        member = group.create_dataset(name, data=np.array([[ord(letter)] for letter in value], "u2"))
        member.attrs["MATLAB_class"] = np.bytes_("char")
    elif np.asarray(value).dtype == object:
        hidden = group.file.require_group("#refs#")
        cells = [[put(hidden, f"{name}{index}", cell).ref] for index, cell in enumerate(value)]
        member = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype)
        member.attrs["MATLAB_class"] = np.bytes_("cell")
    else:
        member = group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")
    return member


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_every_version_gives_matlabs_keys_shapes_and_values(tmp_path, version):
    raters = np.empty(2, object)
    raters[:] = [MASK, 1 - MASK]
    variables = {"scan": {"image": IMAGE, "grade": 2.0, "id": "P7"}, "raters": raters, "ages": np.arange(4)}
    path = save(tmp_path / "a.mat", version, variables)

    file, arrays = read_file(path), streamed(path)

    assert (file.problems, file.notes) == ((), {"scan/id": "text"})
    expected = {"scan/image": IMAGE, "scan/grade": 2.0, "raters/1": MASK, "raters/2": 1 - MASK, "ages": np.arange(4)}
    assert {volume.key: volume.shape for volume in file.volumes} == {k: np.shape(v) for k, v in expected.items()}
    for key, array in expected.items():
        np.testing.assert_array_equal(arrays[key], array)


@pytest.mark.parametrize("version", [*FORMS, "7.3"])
def test_no_truncation_passes(tmp_path, version):
    path = save(tmp_path / "a.mat", version, {"mask": MASK})
    np.testing.assert_array_equal(streamed(path)["mask"], MASK)
    assert truncations(path) == {"truncated"}


def test_no_changed_byte_of_a_compressed_variable_passes(tmp_path):
    path = save(tmp_path / "a.mat", "7", {"image": IMAGE[0]})
    assert flips(path, range(136, path.stat().st_size - 5)) == {"corrupt"}


def test_without_scipy_an_old_file_is_not_read_but_damage_is_found(tmp_path, monkeypatch):
    old, new = (save(tmp_path / f"{version}.mat", version, {"mask": MASK}) for version in ("7", "7.3"))
    monkeypatch.setitem(sys.modules, "scipy.io", None)
    assert problem(old) == ("unsupported", "a MATLAB file older than version 7.3 needs scipy, which is not installed")
    old.write_bytes(old.read_bytes()[:-1])
    assert problem(old)[0] == "truncated"
    assert read_file(new).volume().shape == MASK.shape


def test_files_that_matlab_wrote():
    """scipy's own test files come from many versions and both byte orders."""
    paths = list((Path(scipy.io.matlab.__file__).parent / "tests/data").glob("test*_[4-8].*.mat"))
    if not paths:
        pytest.skip("this scipy has no test files")
    assert {path.name: read_file(path).problems for path in paths if read_file(path).problems} == {}


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (b"1  0  0  -1.5e-02\n0  1  0  0\n", []),
        (b"# Created by Octave 6.1\n", ["unsupported"]),
        (b"<html>Not found</html>", ["wrong-content"]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["pointer"]),
        (bytes(2000), ["corrupt"]),
    ],
    ids=range(5),
)
def test_other_content_under_the_same_ending(tmp_path, content, found):
    (path := tmp_path / "a.mat").write_bytes(content)
    assert [problem.kind for problem in read_file(path).problems] == found


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_variables_are_paired_like_the_keys_of_hdf5(tmp_path, version):
    for index, scan in enumerate(mr(3)):
        save(tmp_path / f"{index}.mat", version, {"image": scan.image, "label": scan.label[: 40 if index else None]})
    assert len(findings(scan_data(tmp_path), "shape-mismatch")) == 2
