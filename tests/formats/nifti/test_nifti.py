import gzip
import struct
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, strategies as st

from preflight.formats.itk.readings import itk_reading
from preflight.formats.nifti.readings import nibabel_reading
from tests.support.oracles import kinds, random_array, seeded, streamed
from tests.support.phantoms import affine, phantom, save_nifti
from tests.support.running import read_file

DTYPES = ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def patch(path, offset, code, *values):
    zipped = path.name.endswith(".gz")
    raw = bytearray(gzip.decompress(path.read_bytes()) if zipped else path.read_bytes())
    struct.pack_into(code, raw, offset, *values)
    path.write_bytes(gzip.compress(raw) if zipped else raw)


@pytest.fixture
def scan(tmp_path):
    return save_nifti(tmp_path / "scan.nii.gz", phantom(0)[0])


@seeded(150)
@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    dtype=st.sampled_from(DTYPES),
    order=st.sampled_from("<>"),
    scaling=st.sampled_from([(0, 0), (1, 0), (1, -1024), (0.25, 3.5), (-2, 0), (float("nan"), 7)]),
    second=st.booleans(),
    ending=st.sampled_from([".nii", ".nii.gz"]),
    extension=st.booleans(),
)
def test_voxels_equal_nibabels(tmp_path_factory, shape, dtype, order, scaling, second, ending, extension):
    path = tmp_path_factory.getbasetemp() / f"any{ending}"
    kind = nibabel.Nifti2Image if second else nibabel.Nifti1Image
    image = kind(random_array(0, shape, dtype), affine(), kind.header_class(endianness=order), dtype=dtype)
    if extension:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 700))
    nibabel.save(image, path)
    patch(path, 176 if second else 112, order + ("2d" if second else "2f"), *scaling)

    np.testing.assert_allclose(streamed(path)[None], nibabel.load(path, mmap=False).get_fdata(), rtol=1e-12)
    file = read_file(path)
    assert kinds(file) == []
    assert file.volume().big_endian == (order == ">" and dtype[1] != "1")


@seeded(300)
@given(
    angles=st.tuples(*[st.sampled_from([0, 0, np.pi, np.pi / 2, -np.pi / 2, 0.1, 2.9, np.pi - 1e-3, 1e-4])] * 3),
    spacing=st.tuples(*[st.sampled_from([0.3, 0.976562, 1, 5])] * 3),
    mirrored=st.booleans(),
    codes=st.tuples(st.integers(0, 4), st.integers(0, 4)),
    units=st.sampled_from(["mm", "mm", "unknown", "meter"]),
    quirk=st.sampled_from([None, None, None, "qform", "shear", "pixdim", "4d"]),
)
def test_geometry_equals_both_libraries(tmp_path_factory, angles, spacing, mirrored, codes, units, quirk):
    """Also where the libraries were not asked."""
    path = tmp_path_factory.getbasetemp() / "placed.nii.gz"
    rotation = nibabel.eulerangles.euler2mat(*angles) * spacing * (1, 1, -1 if mirrored else 1)
    matrix = nibabel.affines.from_matvec(rotation, (-91.5, 30.25, 400))
    image = nibabel.Nifti1Image(np.zeros((200, 3, 2, 2)[: 4 if quirk == "4d" else 3], np.int16), matrix)
    image.header.set_xyzt_units(units)
    image.set_qform(np.diag([-1, 1, 1, 1]) @ matrix if quirk == "qform" else matrix, codes[0])
    bend = {"shear": np.eye(4) + np.eye(4, k=1) * 0.01, "pixdim": np.diag([2, 1, 1, 1])}.get(quirk, np.eye(4))
    image.header.set_sform(matrix @ bend, codes[1])
    nibabel.save(nibabel.Nifti1Image(image.dataobj, None, image.header), path)

    volume = read_file(path).volume()
    for truth in (nibabel_reading(path), itk_reading(path)):
        recorded = volume.reading(truth.library)
        assert recorded.refusal == truth.refusal
        assert truth.refusal or recorded.geometry.corner_shift(truth.geometry, (200, 3, 2)) < 0.01


def test_an_ordinary_header_needs_neither_library(scan):
    volume = read_file(scan).volume()
    assert volume.readings == ()
    assert volume.spacing == (7, 7, 9)
    assert volume.geometry.orientation == "RAS"


def test_itk_geometry_is_turned_to_ras(tmp_path):
    image = SimpleITK.Image(4, 5, 6, SimpleITK.sitkUInt8)
    image.SetOrigin((10, 20, 30))
    SimpleITK.WriteImage(image, str(tmp_path / "itk.nii"))
    geometry = itk_reading(tmp_path / "itk.nii").geometry
    assert (geometry.origin, geometry.orientation) == ((-10, -20, 30), "LPS")


@pytest.mark.parametrize("ending", [".nii", ".nii.gz"])
def test_no_truncation_passes(tmp_path, ending):
    path = save_nifti(tmp_path / f"small{ending}", random_array(1, (5, 4, 3), "i2"))
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        file = read_file(path)
        assert (kinds(file), file.volumes) == (["truncated"], ()), length


def test_no_changed_byte_alters_the_voxels_in_silence(tmp_path):
    path = save_nifti(tmp_path / "small.nii.gz", random_array(1, (5, 4, 3), "i2"))
    whole, valid = path.read_bytes(), read_file(path)
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :])
        file = read_file(path)
        assert "internal" not in kinds(file)
        assert not file.readable or file == valid, position


def test_a_cut_is_placed_by_slice(tmp_path):
    path = save_nifti(tmp_path / "large.nii", random_array(0, (300, 300, 20), "i2"))
    path.write_bytes(path.read_bytes()[: 352 + 300 * 300 * 2 * 11 + 5])
    assert read_file(path).problems[0].detail == "truncated after 11 of 20 slices"


@pytest.mark.parametrize("tail", [b"", bytes(700)])
def test_several_members_and_zero_padding_are_valid(scan, tail):
    valid = read_file(scan).volumes
    raw = gzip.decompress(scan.read_bytes())
    scan.write_bytes(b"".join(gzip.compress(raw[at : at + 333]) for at in range(0, len(raw), 333)) + tail)
    assert (read_file(scan).volumes, kinds(read_file(scan))) == (valid, [])


def test_an_isal_without_its_private_reader_reads_the_same(scan, monkeypatch):
    expected = read_file(scan)
    monkeypatch.delattr("isal.isal_zlib._GzipReader")
    assert read_file(scan) == expected
    scan.write_bytes(scan.read_bytes()[:-3])
    assert kinds(read_file(scan)) == ["truncated"]


def test_a_long_gzip_header_is_valid(scan):
    raw = gzip.decompress(scan.read_bytes())
    with scan.open("wb") as file, gzip.GzipFile("n" * 5000, "wb", fileobj=file) as stream:
        stream.write(raw)
    assert kinds(read_file(scan)) == []


def test_garbage_after_the_stream_leaves_the_voxels_readable(scan):
    valid = read_file(scan).volumes
    scan.write_bytes(scan.read_bytes() + b"appended")
    assert (read_file(scan).volumes, kinds(read_file(scan))) == (valid, ["trailing-data"])


@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ((40, "<h", 9), "corrupt"),
        ((44, "<h", -3), "corrupt"),
        ((70, "<h", 77), "corrupt"),
        ((70, "<h", 1536), "unsupported"),
        ((108, "<f", float("nan")), "corrupt"),
        ((108, "<f", 1e30), "corrupt"),
        ((344, "4s", b"xxxx"), "corrupt"),
        ((42, "<3h", 30000, 30000, 30000), "too-large"),
        ((42, "<3h", 5000, 5000, 5000), "truncated"),
    ],
)
def test_an_impossible_header_is_refused(scan, field, kind):
    patch(scan, *field)
    assert kinds(read_file(scan)) == [kind]


def test_slope_and_zero_spacing_are_recorded_as_stored(scan):
    patch(scan, 88, "<f", 0)
    patch(scan, 112, "<2f", 0.5, 2)
    header = read_file(scan).volume().nifti
    assert (header.pixdim, header.slope, header.intercept) == ((7, 7, 0), 0.5, 2)


def test_a_negative_pixdim_is_placed_as_simpleitk_reads_it(scan):
    patch(scan, 88, "<f", -9)
    image, geometry = SimpleITK.ReadImage(str(scan)), read_file(scan).volume().reading("SimpleITK").geometry
    x, y, z = image.TransformIndexToPhysicalPoint((3, 4, 5))
    assert (geometry.spacing, geometry.position((3, 4, 5))) == (image.GetSpacing(), pytest.approx((-x, -y, z)))


def test_colour_voxels_are_channels(tmp_path):
    rgb = np.zeros((4, 5, 6), [(name, "u1") for name in "RGB"])
    rgb["G"] = 9
    volume = read_file(save_nifti(tmp_path / "rgb.nii.gz", rgb)).volume()
    assert (volume.spatial_shape, [channel.maximum for channel in volume.channels]) == ((4, 5, 6), [0, 9, 0])


@pytest.mark.parametrize("name", ["anatomical.nii", "example4d.nii.gz", "example_nifti2.nii.gz", "functional.nii"])
def test_nibabels_own_variants(name):
    path = Path(nibabel.__file__).parent / "tests" / "data" / name
    np.testing.assert_allclose(streamed(path)[None], nibabel.load(path).get_fdata())


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Nifti1Pair])
@pytest.mark.parametrize("zipped", ["", ".gz"])
def test_pairs_of_header_and_data(tmp_path, kind, zipped):
    header, data, voxels = tmp_path / f"a.hdr{zipped}", tmp_path / f"a.img{zipped}", phantom(0)[0]
    nibabel.save(kind(voxels, affine()), data)
    np.testing.assert_array_equal(streamed(header)[None], voxels)
    assert (read_file(header).companions, read_file(header).volume().spacing) == ((data.name,), (7, 7, 9))
    data.write_bytes(data.read_bytes()[:-9])
    assert kinds(read_file(header)) == ["truncated"]
    data.unlink()
    assert kinds(read_file(header)) == ["missing-data"]


def test_public_maps_hold_what_simpleitk_hides(shared_data):
    assert read_file(shared_data / "single" / "mtr.nii.gz").volume().stats.infinite == 633
    assert read_file(shared_data / "single" / "fmri_tsnr.nii.gz").volume().stats.nan == 408
