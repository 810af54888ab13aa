import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, strategies as st

from preflight.formats.hdf5 import dataset as hdf5_dataset
from tests.support.oracles import kinds, random_array, seeded, streamed
from tests.support.running import read_file

STORAGE = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"compression": "gzip", "fletcher32": True},
    {"compression": "lzf"},
    dict(hdf5plugin.Zstd()),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "case.h5"


def write(path, libver=None, **arrays):
    with h5py.File(path, "w", libver=libver) as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, chunks=tuple(min(n, 4) for n in array.shape), compression="gzip")
    return path


@seeded(250)
@given(
    axes=st.lists(st.tuples(st.integers(1, 11), st.integers(1, 6)), min_size=1, max_size=4),
    dtype=st.sampled_from(["u1", "i1", "<i2", ">i2", "<u4", ">i8", "<f2", "<f4", ">f4", "<f8"]),
    storage=st.sampled_from(STORAGE + STORAGE[1:3] * 2),
    chunked=st.booleans(),
    libver=st.sampled_from(["earliest", "latest"]),
    userblock=st.sampled_from([0, 512]),
    band=st.sampled_from([64, 512, 1 << 27]),
)
def test_values_equal_h5pys(tmp_path_factory, axes, dtype, storage, chunked, libver, userblock, band):
    path = tmp_path_factory.getbasetemp() / "any.h5"
    shape, chunks = zip(*axes, strict=True)
    layout = {"chunks": chunks, "maxshape": (None,) * len(shape)} if chunked else {}
    with h5py.File(path, "w", libver=libver, userblock_size=userblock) as file:
        expected = file.create_dataset("a/b", data=random_array(0, shape, dtype), **layout, **storage)[()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hdf5_dataset, "_BAND_BYTES", band)  # small bands take the passes that a huge layer does
        np.testing.assert_array_equal(streamed(path)["a/b"], expected)


def test_repeated_chunks_keep_their_places(path):
    label = np.kron([[0, 0, 1], [1, 0, 0], [2, 2, 2]], np.ones((4, 4), "u1"))[:11, :10]
    np.testing.assert_array_equal(streamed(write(path, label=label))["label"], label)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_no_truncation_passes(path, libver):
    whole = write(path, libver, image=random_array(0, (6, 5), "i2")).read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        assert kinds(read_file(path)) == ["truncated"], length


def test_a_bad_chunk_costs_only_its_key(path):
    write(path, image=random_array(0, (8, 8, 8), "f4"), label=np.ones((8, 8, 8), "u1"))
    with h5py.File(path) as file:
        chunk = file["image"].id.get_chunk_info(3)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"damage")
    file = read_file(path)
    assert [(problem.kind, problem.key) for problem in file.problems] == [("corrupt", "image")]
    assert [volume.key for volume in file.volumes] == ["label"]


def test_a_chunk_that_skipped_its_filter_is_valid(path):
    voxels = random_array(0, (4, 4), "i2")
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("image", (4, 4), "i2", chunks=(4, 4), compression="gzip")
        dataset.id.write_direct_chunk((0, 0), voxels.tobytes(), filter_mask=1)
    np.testing.assert_array_equal(streamed(path)["image"], voxels)


def test_unwritten_storage_reads_as_the_fill_value(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("half", (8, 4), "i2", chunks=(2, 4), compression="gzip", fillvalue=7)[:2] = 1
        file.create_dataset("none", (3, 3), "u1")
    file = read_file(path)
    assert kinds(file) == ["unwritten", "unwritten"]
    assert "3 of its 4 chunks" in file.problems[0].detail
    assert [(entry.value, entry.count) for entry in file.volume("half").stats.classes] == [(1, 8), (7, 24)]


@pytest.mark.parametrize("shape", [(10**5,) * 3, (4000,) * 3])
def test_a_huge_hollow_dataset_is_refused(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", shape, "f4", chunks=(8, 8, 8))
    assert kinds(read_file(path)) == ["too-large"]


def test_an_unknown_filter_is_no_damage(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            "image", (4,), "u1", chunks=(4,), compression=307 + 40000, allow_unknown_filter=True
        )
        dataset.id.write_direct_chunk((0,), b"abcd")
    assert kinds(read_file(path)) == ["unsupported"]


def test_links(path):
    write(path.with_name("other.h5"), raw=np.ones((4, 4), "u1"))
    with h5py.File(path, "w") as file:
        file["outside"] = h5py.ExternalLink("other.h5", "/raw")
        file["gone"] = h5py.ExternalLink("gone.h5", "/raw")
        file["no_key"] = h5py.ExternalLink("other.h5", "/absent")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["circle"] = h5py.SoftLink("/circle")
        file.create_group("group")["up"] = file["/"]
    file = read_file(path)
    assert [volume.key for volume in file.volumes] == ["outside"]
    assert {p.key: p.kind for p in file.problems} == dict.fromkeys(
        ["gone", "no_key", "dangling", "circle"], "missing-data"
    )
    assert set(file.companions) == {"other.h5", "gone.h5"}


def test_a_virtual_dataset_needs_its_sources(path):
    source = write(path.with_name("source.h5"), raw=np.full((4, 4), 3, "u1"))
    layout = h5py.VirtualLayout((1, 4, 4), "u1")
    layout[0] = h5py.VirtualSource("source.h5", "raw", (4, 4))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("image", layout)
    assert read_file(path).volume().stats.minimum == 3
    source.unlink()
    assert kinds(read_file(path)) == ["missing-data"]


def test_deep_nesting_is_refused(path):
    with h5py.File(path, "w") as file:
        file["/".join("g" * 80)] = np.ones(3)
    assert kinds(read_file(path)) == ["too-large"]


def test_what_is_no_image(path):
    with h5py.File(path, "w") as file:
        file.update(name="text", grade=2, nothing=np.zeros((0, 3)), null=h5py.Empty("f"), flags=np.array([True, False]))
        file["records"] = np.zeros(3, [("a", "i2"), ("b", "f4")])
        file["kspace"] = np.full((2, 2), 3 + 4j)
    file = read_file(path)
    assert (kinds(file), set(file.notes)) == ([], {"name", "records"})
    assert {volume.key: volume.stats.maximum for volume in file.volumes} == {
        "grade": 2,
        "nothing": 0,
        "flags": 1,
        "kspace": 5,
    }


@pytest.mark.parametrize(("shape", "axis"), [((2, 20, 24), 0), ((20, 24, 2), 2), ((20, 2, 24), 1), ((20, 24), None)])
def test_the_label_beside_an_image_shows_its_channel_axis(path, shape, axis):
    write(path, image=np.ones(shape, "f4"), label=np.ones((20, 24), "u1"))
    assert read_file(path).volume("image").channel_axis == axis


def test_public_variants_all_read(shared_data):
    files = {path.name: read_file(path) for path in (shared_data / "formats" / "hdf5").iterdir()}
    assert files
    assert {name: file.problems for name, file in files.items() if not file.readable} == {}
