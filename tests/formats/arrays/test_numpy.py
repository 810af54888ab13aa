import io
import pickle
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given, strategies as st

from tests.support.damage import flips, problem, read_with_peak, truncations, verdicts
from tests.support.oracles import kinds, random_array, seeded, streamed
from tests.support.running import read_file

DTYPES = ["?", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
SAVERS = [np.savez, np.savez_compressed]


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def claiming(shape, descr="<f4"):
    return npy(f"{{'descr': {descr!r}, 'fortran_order': False, 'shape': {shape}}}", bytes(64))


def zipped(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


class Trap:
    """Leaves a file behind if it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@seeded(120)
@given(
    shape=st.lists(st.sampled_from([0, 1, 2, 5, 5, 9, 40]), max_size=4).filter(lambda shape: np.prod(shape) < 1e5),
    dtype=st.sampled_from(DTYPES),
    endian=st.sampled_from("<>"),
    order=st.sampled_from("CF"),
    form=st.sampled_from([(1, 0), (2, 0), (3, 0), *SAVERS]),
)
def test_values_equal_numpys(tmp_path_factory, shape, dtype, endian, order, form):
    array = np.asarray(random_array(0, shape, "u1") // 3, endian + dtype, order=order)
    if callable(form):
        form(path := tmp_path_factory.getbasetemp() / "any.npz", first=np.ones(3), image=array)
    else:
        with (path := tmp_path_factory.getbasetemp() / "any.npy").open("wb") as file:
            np.lib.format.write_array(file, array, form)
    key = "image" if callable(form) else None

    file = read_file(path)

    assert file.problems == ()
    np.testing.assert_array_equal(streamed(path)[key], array)
    volume = file.volume(key)
    assert (volume.shape, volume.dtype) == (array.shape, array.dtype.name)
    assert volume.big_endian == (endian == ">" and array.itemsize > 1)


@pytest.mark.parametrize("array", [np.ones((3, 4), "i2"), np.array(["ab", "c"]), np.zeros(3, "i2,f4")])
def test_no_truncation_of_an_npy_passes(tmp_path, array):
    np.save(path := tmp_path / "a.npy", array)
    assert truncations(path) == {"truncated"}


@pytest.mark.parametrize("save", SAVERS)
def test_no_truncation_of_an_npz_passes(tmp_path, save):
    save(path := tmp_path / "a.npz", image=np.ones((3, 4)), label=np.ones((3, 4), "u1"))
    assert truncations(path) == {"truncated"}


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize("shape", [(6, 6), (200, 200)])
def test_a_changed_byte_is_damage_to_its_key_alone(tmp_path, save, shape):
    save(path := tmp_path / "a.npz", image=random_array(0, shape, "i2"), label=np.ones(shape, "u1"))
    with zipfile.ZipFile(path) as archive:
        end = archive.getinfo("label.npy").header_offset

    assert flips(path, [*range(60, 190, 3), *range(190, end - 1, end // 20)]) <= {"corrupt", "truncated"}
    file = read_file(path)
    assert [found.key for found in file.problems] == ["image"]
    assert [volume.key for volume in file.volumes] == ["label"]


def test_no_change_to_the_archives_own_bytes_passes_where_numpy_fails(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", image=np.ones((3, 4)))
    whole = path.read_bytes()
    fatal = []
    for at in range(4, len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]
        try:
            dict(np.load(io.BytesIO(changed)))
        except Exception:
            fatal.append(changed)

    assert len(fatal) > 100
    assert set(verdicts(path, fatal)) <= {"corrupt", "truncated", "unsupported"}


def test_objects_are_never_unpickled(tmp_path):
    objects = np.array([Trap(tmp_path / "sprung")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", image=np.ones((2, 2)), meta=objects)
    (tmp_path / "b.npy").write_bytes(pickle.dumps(objects))

    assert problem(tmp_path / "a.npy") == ("unsupported", "it holds pickled Python objects, which are never loaded")
    assert "it is a pickle" in problem(tmp_path / "b.npy")[1]
    archive = read_file(tmp_path / "a.npz")
    assert (archive.problems, archive.notes) == ((), {"meta": "pickled Python objects of shape (1,)"})
    assert not (tmp_path / "sprung").exists()


def test_truncated_objects_are_damage(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array({"spacing": [1.0, 2.0]}))
    whole = path.read_bytes()
    assert set(verdicts(path, (whole[:length] for length in range(1, len(whole))))) == {"truncated"}


def test_members_without_voxels_are_noted_and_verified(tmp_path):
    np.savez(path := tmp_path / "a.npz", name="liver")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("about.txt", "some words")

    assert read_file(path).notes == {"name": "text of shape ()", "about.txt": "a member that is no array"}
    assert flips(path, [path.read_bytes().index(b"words"), path.read_bytes().index(b"v\0\0\0e")]) == {"corrupt"}


def test_the_array_beside_it_tells_the_channel_axis(tmp_path):
    np.savez(path := tmp_path / "a.npz", image=np.ones((5, 20, 20)), label=np.ones((20, 20)))
    assert [volume.channel_axis for volume in read_file(path).volumes] == [0, None]


def test_many_keys(tmp_path):
    np.savez(path := tmp_path / "a.npz", **{f"case{n}": np.full((2, 2), n) for n in range(70)})
    assert [(v.key, v.stats.maximum) for v in read_file(path).volumes] == [(f"case{n}", n) for n in range(70)]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (claiming((5000, 5000, 5000)), "truncated"),
        (claiming((10**6, 10**6, 10**6)), "too-large"),
        (claiming((0, 10**18)), "too-large"),
        (claiming((5,), "S2000000000"), "truncated"),
        (claiming((-1, 4)), "corrupt"),
        (claiming((4,), "nothing"), "corrupt"),
        (claiming((4,)), "trailing-data"),
        (npy("(" * 5000), "corrupt"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "too-large"),
        (b"\x93NUMPY\x09\0\0\0", "corrupt"),
        (b"1, 2, 3\n", "wrong-content"),
    ],
    ids=range(11),
)
def test_a_lying_header_costs_no_memory(tmp_path, content, kind):
    (tmp_path / "a.npy").write_bytes(content)
    for path in (tmp_path / "a.npy", zipped(tmp_path / "a.npz", {"image.npy": content})):
        file, peak = read_with_peak(path)
        assert kinds(file) == [kind]
        assert peak < 16 << 20


@pytest.mark.parametrize("save", SAVERS)
def test_a_large_array_is_streamed(tmp_path, save):
    save(path := tmp_path / "a.npz", image=np.ones((64, 512, 512), "i2"))
    file, peak = read_with_peak(path)
    assert file.volume().stats.voxels == 64 * 512 * 512
    assert peak < 16 << 20


def test_other_compression_is_not_damage(tmp_path):
    path = zipped(tmp_path / "a.npz", {"image.npy": claiming((16,))}, zipfile.ZIP_LZMA)
    assert problem(path) == ("unsupported", "it is compressed with LZMA; NumPy writes none or Deflate")


def test_each_under_the_others_name(tmp_path):
    (tmp_path / "a.npz").write_bytes(claiming((16,)))
    assert problem(tmp_path / "a.npz") == ("wrong-content", "it is not a zip archive: it is a NumPy array")
    assert "it is a zip archive" in problem(zipped(tmp_path / "a.npy", {"image.npy": claiming((16,))}))[1]
