"""What NRRD, MetaImage and GIPL have in common: SimpleITK writes and reads them."""

import struct

import numpy as np
import pytest
import SimpleITK
from hypothesis import given, strategies as st

from tests.support.damage import flips, problem, read_with_peak, truncations
from tests.support.itk_files import RAW, assert_read_as_by_simpleitk, metaimage, nrrd
from tests.support.oracles import kinds, random_array, seeded
from tests.support.running import read_file

DTYPES = ["u1", "i1", "i2", "u2", "f4", "f8", "i4", "u4", "i8", "u8"]


def write(path, array=None, compressed=False):
    array = random_array(0, (3, 4, 5), "i2") if array is None else array
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array), str(path), compressed)
    return path


@seeded(120)
@given(
    ending=st.sampled_from([".nrrd", ".nhdr", ".mha", ".mhd", ".gipl"]),
    shape=st.lists(st.integers(2, 7), min_size=2, max_size=4),
    dtype=st.sampled_from(DTYPES),
    compressed=st.booleans(),
    vector=st.booleans(),
    angle=st.sampled_from([0, 0.3, np.pi]),
)
def test_files_are_read_as_simpleitk_reads_them(tmp_path_factory, ending, shape, dtype, compressed, vector, angle):
    if ending == ".gipl":
        dtype, vector, shape = DTYPES[DTYPES.index(dtype) % 6], False, [*shape, 2][: max(3, len(shape))]
    image = SimpleITK.GetImageFromArray(random_array(1, shape, dtype), isVector=vector and len(shape) > 2)
    rank = image.GetDimension()
    rotation = np.eye(rank)
    rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    image.SetDirection(rotation.ravel())
    image.SetSpacing((0.5, 0.75, 3, 2)[:rank])
    image.SetOrigin((-10, 20, 5, 0)[:rank])
    path = tmp_path_factory.getbasetemp() / f"any{ending}"
    SimpleITK.WriteImage(image, str(path), compressed)

    file = assert_read_as_by_simpleitk(path)

    assert file.volume().channel_count == (shape[0] if rank == 4 else image.GetNumberOfComponentsPerPixel())
    assert len(file.companions) == (ending in (".nhdr", ".mhd"))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".gipl"])
def test_no_truncation_passes(tmp_path, ending, compressed):
    assert truncations(write(tmp_path / f"a{ending}", compressed=compressed)) == {"truncated"}


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
def test_no_truncation_of_a_data_file_passes(tmp_path, ending, compressed):
    header = write(tmp_path / f"a{ending}", compressed=compressed)
    (data,) = read_file(header).companions

    assert truncations(tmp_path / data, read=header) == {"truncated"}
    assert f"in its data file {data}: truncated" in problem(header)[1]


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_no_changed_byte_of_compressed_voxels_passes(tmp_path, ending):
    path = write(tmp_path / f"a{ending}", compressed=True)
    size = path.stat().st_size
    assert flips(path, range(size - 100, size)) <= {"corrupt", "truncated"}


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
def test_a_missing_data_file_is_named_and_watched(tmp_path, ending):
    header = write(tmp_path / f"a{ending}")
    (tmp_path / "a.raw").unlink()

    assert problem(header) == ("missing-data", "its data file a.raw is missing")
    assert read_file(header).companions == ("a.raw",)
    (tmp_path / "a.raw").mkdir()
    assert problem(header)[0] == "missing-data"


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".gipl"])
def test_surplus_bytes_are_counted(tmp_path, ending):
    path = write(tmp_path / f"a{ending}")
    path.write_bytes(path.read_bytes() + bytes(40))

    assert problem(path) == ("trailing-data", "it holds 40 bytes more than the header declares")
    assert read_file(path).volume().shape == (5, 4, 3)


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".gipl"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "pointer"),
        (b'<!DOCTYPE html>\n<html lang="en">Not found</html>\n', "wrong-content"),
    ],
)
def test_other_content_is_named(tmp_path, ending, content, kind):
    (path := tmp_path / f"a{ending}").write_bytes(content)
    assert problem(path)[0] == kind


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".gipl"])
def test_an_upper_case_ending_changes_only_what_simpleitk_says(tmp_path, ending):
    lower = read_file(path := write(tmp_path / f"a{ending}")).volume()
    upper = read_file(path := path.rename(tmp_path / f"b{ending.upper()}")).volume()

    assert (upper.geometry, upper.stats) == (lower.geometry, lower.stats)
    try:
        SimpleITK.ReadImage(str(path))
    except RuntimeError:
        assert "lower case" in upper.reading("SimpleITK").refusal
    else:
        assert upper.readings == ()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda at: nrrd(at / "a.nrrd", dimension=1, sizes=24), "2 to 5 dimensions"),
        (lambda at: nrrd(at / "a.nrrd", space="LPS", space_directions="(1,0,0) (0,0,0) (0,0,1)"), "spacing of 0"),
        (lambda at: nrrd(at / "a.nrrd", space="LPS", space_directions="(1,0,0) (1,0,0) (0,0,1)"), "determinant"),
        (lambda at: nrrd(at / "a.nrrd", spacings="1 0 1"), "spacing (0) invalid"),
        (lambda at: nrrd(at / "a.nrrd", no_such_field=1), "no such field"),
        (lambda at: metaimage(at / "a.mha", NDims=6, DimSize="4 3 2 1 1 1"), "2 to 5 dimensions"),
        (lambda at: metaimage(at / "a.mha", ElementSpacing="1 0 1"), "spacing of 0"),
        (lambda at: metaimage(at / "a.mha", TransformMatrix="1 0 0 1 0 0 0 0 1"), "determinant"),
        (lambda at: gipl(at / "a.gipl", 32, (4, 3, 1, 1)), "32-bit"),
    ],
)
def test_simpleitks_refusals_are_recorded_and_the_voxels_read_all_the_same(tmp_path, make, words):
    path = make(tmp_path)
    with pytest.raises(RuntimeError):
        SimpleITK.ReadImage(str(path))

    file = read_file(path)

    assert file.problems == ()
    assert words in file.volume().reading("SimpleITK").refusal
    assert str(tmp_path) not in file.volume().reading("SimpleITK").refusal


def test_negative_spacing_turns_the_axis_round(tmp_path):
    assert_read_as_by_simpleitk(metaimage(tmp_path / "a.mha", ElementSpacing="1 -2 1"))
    assert_read_as_by_simpleitk(nrrd(tmp_path / "a.nrrd", spacings="1 -2 nan"))


@pytest.mark.parametrize(("sizes", "kind"), [("8000 8000 8000", "truncated"), ("9999999 9999999 999", "too-large")])
def test_a_lying_header_costs_no_memory(tmp_path, sizes, kind):
    for path in (nrrd(tmp_path / "a.nrrd", sizes=sizes), metaimage(tmp_path / "a.mha", DimSize=sizes)):
        file, peak = read_with_peak(path)
        assert kinds(file) == [kind]
        assert peak < 8 << 20


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_a_large_volume_is_streamed(tmp_path, ending):
    file, peak = read_with_peak(write(tmp_path / f"a{ending}", np.ones((64, 512, 512), "i2"), compressed=True))
    assert file.volume().stats.voxels == 64 * 512 * 512
    assert peak < 16 << 20


def gipl(path, code, sizes):
    spacing = struct.pack(">4f", 1, 1, 1, 1)
    path.write_bytes(struct.pack(">5H", *sizes, code) + spacing + bytes(226) + b"\xef\xff\xe9\xb0" + RAW)
    return path


@pytest.mark.parametrize("sizes", [(6, 4, 0, 0), (6, 4, 1, 1), (6, 1, 4, 0), (2, 2, 2, 3)])
def test_gipls_unused_axes(tmp_path, sizes):
    assert_read_as_by_simpleitk(gipl(tmp_path / "a.gipl", 15, sizes))


@pytest.mark.parametrize(
    ("code", "sizes", "kind"),
    [(192, (3, 2, 1, 1), "unsupported"), (99, (6, 4, 1, 1), "corrupt"), (15, (6, 0, 4, 1), "corrupt")],
)
def test_gipls_that_cannot_be_read(tmp_path, code, sizes, kind):
    assert problem(gipl(tmp_path / "a.gipl", code, sizes))[0] == kind
