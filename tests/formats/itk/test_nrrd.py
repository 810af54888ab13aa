import bz2
import gzip

import numpy as np
import pytest
import SimpleITK
from hypothesis import given, strategies as st

from preflight.formats.itk import decoded
from tests.support.damage import flips, problem, truncations
from tests.support.itk_files import RAW, VALUES, assert_read_as_by_simpleitk, nrrd
from tests.support.oracles import random_array, seeded, streamed
from tests.support.running import read_file

TYPES = {
    "signed char": "i1", "uchar": "u1", "short int": "i2", "uint16_t": "u2", "int": "i4", "unsigned int": "u4",
    "long long": "i8", "uint64": "u8", "float": "f4", "double": "f8",
}  # fmt: skip
ENCODERS = {
    "raw": lambda values: values.tobytes(),
    "gz": lambda values: gzip.compress(values.tobytes()),
    "gzip": lambda values: gzip.compress(values.tobytes()[:5]) + gzip.compress(values.tobytes()[5:]),
    "hex": lambda values: values.tobytes().hex("\n", 35).encode(),
    "ASCII": lambda values: " ".join(map(repr, values.tolist())).encode(),
    "text": lambda values: ",\r\n".join(map(repr, values.tolist())).encode() + b"\n",
}


@seeded(100)
@given(
    name=st.sampled_from(list(TYPES)),
    endian=st.sampled_from(["little", "big"]),
    encoding=st.sampled_from(list(ENCODERS)),
    detached=st.booleans(),
    skipped_lines=st.integers(0, 2),
)
def test_every_encoding(tmp_path_factory, name, endian, encoding, detached, skipped_lines):
    folder = tmp_path_factory.getbasetemp()
    values = random_array(0, 24, {"little": "<", "big": ">"}[endian] + TYPES[name])
    data = b"not data\n" * skipped_lines + ENCODERS[encoding](values)
    fields = {"type": name, "endian": endian, "encoding": encoding, "line_skip": skipped_lines}
    if detached:
        (folder / "some data").write_bytes(data)
        path = nrrd(folder / "any.nhdr", b"", last="", data_file="some data", **fields)
    else:
        path = nrrd(folder / "any.nrrd", data, **fields)

    volume = assert_read_as_by_simpleitk(path).volume()

    assert volume.big_endian == (endian == "big" and values.itemsize > 1 and encoding not in ("ASCII", "text"))


@pytest.mark.parametrize("encoding", ["hex", "ASCII", "text"])
def test_numbers_may_straddle_blocks(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(decoded, "_BLOCK_BYTES", 3)
    assert_read_as_by_simpleitk(nrrd(tmp_path / "a.nrrd", ENCODERS[encoding](VALUES), encoding=encoding))


@pytest.mark.parametrize("skip", [5, -1])
@pytest.mark.parametrize(("encoding", "encode"), [("raw", bytes), ("gzip", gzip.compress)])
def test_byte_skip(tmp_path, skip, encoding, encode):
    assert_read_as_by_simpleitk(nrrd(tmp_path / "a.nrrd", encode(b"other" + RAW), encoding=encoding, byteskip=skip))


def test_skipping_to_the_end_never_takes_the_header_for_voxels(tmp_path):
    assert problem(nrrd(tmp_path / "a.nrrd", RAW[:30], byte_skip=-1)) == ("truncated", "truncated after 1 of 2 slices")


def test_bzip2_is_verified_although_simpleitk_lacks_it(tmp_path):
    path = nrrd(tmp_path / "a.nrrd", bz2.compress(RAW), encoding="bzip2")
    with pytest.raises(RuntimeError):
        SimpleITK.ReadImage(str(path))

    np.testing.assert_array_equal(streamed(path)[None].ravel("F"), VALUES)
    assert read_file(path).volume().reading("SimpleITK").refusal == "it cannot decode bzip2"
    whole = path.read_bytes()
    assert flips(path, range(len(whole) - 20, len(whole) - 1)) <= {"corrupt", "truncated"}
    path.write_bytes(whole)
    assert truncations(path) == {"truncated"}


@pytest.mark.parametrize("names", ["s%02d.raw 3 1 -2", "LIST\ns03.raw\ns01.raw", "LIST 3\ns03.raw\ns01.raw"])
def test_a_file_for_each_slice(tmp_path, names):
    (tmp_path / "s03.raw").write_bytes(RAW[:24])
    (tmp_path / "s01.raw").write_bytes(RAW[24:])
    path = nrrd(tmp_path / "a.nhdr", b"", last="", data_file=names)

    assert assert_read_as_by_simpleitk(path).companions == ("s03.raw", "s01.raw")
    (tmp_path / "s03.raw").write_bytes(RAW[:20])
    assert problem(path) == ("truncated", "in its data file s03.raw: truncated after 20 bytes of 24 bytes of values")
    (tmp_path / "s03.raw").unlink()
    (tmp_path / "s01.raw").unlink()
    assert problem(path) == ("missing-data", "2 of its 2 data files are missing, first s03.raw")
    assert read_file(path).companions == ("s03.raw", "s01.raw")


@pytest.mark.parametrize(
    ("kinds", "axis", "colour"),
    [("list domain domain", 0, None), ("space RGB-color space", 1, "RGB"), ("domain domain vector", 2, None)],
)
def test_kinds_name_the_channel_axis(tmp_path, kinds, axis, colour):
    volume = assert_read_as_by_simpleitk(nrrd(tmp_path / "a.nrrd", kinds=kinds)).volume()
    assert (volume.channel_axis, volume.colour, volume.metadata) == (axis, colour, {"kinds": kinds})


def test_a_slicer_segmentation(tmp_path):
    table = {"Segment0_Name": "Leber: größer", "Segment0_LabelValue": "1", "Segment0_Layer": "0"}
    pairs = "".join(f"{key}:={value}\n" for key, value in (table | {"Segment0_Color": "1 0 0"}).items())
    fields = {"space": "RAS", "space_directions": "none (2,0,0) (0,2,0) (0,0,5)", "space_units": '"mm" "mm" "mm"'}
    kinds = "list domain domain domain"
    path = nrrd(tmp_path / "a.seg.nrrd", last=f"{pairs}\n", dimension=4, sizes="2 2 3 2", kinds=kinds, **fields)

    volume = assert_read_as_by_simpleitk(path).volume()

    assert (volume.spatial_shape, volume.channel_count, volume.geometry.orientation) == ((2, 3, 2), 2, "RAS")
    assert volume.metadata == {"kinds": kinds, "space units": '"mm" "mm" "mm"', **table}


def test_windows_line_breaks(tmp_path):
    path = nrrd(tmp_path / "a.nrrd", b"")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + RAW)
    assert_read_as_by_simpleitk(path)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"sizes": "4 3"}, "corrupt", "expected 3 positive lengths"),
        ({"sizes": "4 0 2"}, "corrupt", "expected 3 positive lengths"),
        ({"sizes": "4 x 2"}, "corrupt", "expected whole numbers"),
        ({"dimension": 99}, "corrupt", "allows 1 to 16"),
        ({"endian": None}, "corrupt", "lacks the field 'endian'"),
        ({"endian": "middle"}, "corrupt", "expected 'little' or 'big'"),
        ({"type": "half"}, "corrupt", "not an NRRD type"),
        ({"encoding": "zip"}, "corrupt", "expected one of raw"),
        ({"encoding": "gzip"}, "corrupt", "cannot be decoded"),
        ({"encoding": "text"}, "corrupt", "not all numbers"),
        ({"encoding": "hex"}, "corrupt", "hexadecimal"),
        ({"byte_skip": -5}, "corrupt", "expected -1 or more"),
        ({"data_file": "s%s.raw 0 1 1"}, "corrupt", "exactly one %d"),
        ({"data_file": "s%d.raw 0 1 0"}, "corrupt", "steps of 0"),
        ({"data_file": "s%d.raw 0 4 1"}, "corrupt", "5 data files; its sizes need 2"),
        ({"data_file": "s%d.raw 0 99999999999 1"}, "too-large", "data files"),
        ({"content": "x" * (17 << 20)}, "too-large", "header is longer"),
        ({"type": "block"}, "unsupported", "opaque"),
        ({"encoding": "zrl"}, "unsupported", "Teem"),
    ],
)
def test_impossible_headers(tmp_path, changes, kind, words):
    found, detail = problem(nrrd(tmp_path / "a.nrrd", **changes))
    assert found == kind
    assert words in detail


def test_public_variants(shared_data):
    paths = [path for path in (shared_data / "formats" / "nrrd").iterdir() if path.suffix in (".nrrd", ".nhdr")]
    refused = 0
    for path in paths:
        file = read_file(path)
        try:
            expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path)))
        except RuntimeError:
            refused += 1
            assert file.volume().readings if file.readable else file.problems[0].kind == "corrupt"
        else:
            assert file.readable
            assert file.volume().readings == ()
            np.testing.assert_array_equal(streamed(path)[None].T, expected)
    assert (refused, len(paths)) == (5, 14)
