import codecs
import gzip
import zlib

import numpy as np
import pytest
import SimpleITK

from tests.support.damage import problem
from tests.support.itk_files import RAW, VALUES, assert_read_as_by_simpleitk, metaimage
from tests.support.running import read_file

DEFLATED = zlib.compress(RAW)


@pytest.mark.parametrize(
    "changes",
    [
        {"ElementByteOrderMSB": True},
        {"BinaryDataByteOrderMSB": 1},
        {"BinaryDataByteOrderMSB": False, "ElementByteOrderMSB": True},
        {"ObjectType": None, "DimSize": "4.0 3.0 2.0", "file": "Local"},
        {"NDims": 2, "DimSize": "4 3", "ElementType": "MET_LONG"},
        {"NDims": 2, "DimSize": "4 3", "ElementType": "MET_SHORT_ARRAY", "ElementNumberOfChannels": 2},
        {"BinaryData": False, "data": " ".join(map(str, VALUES)).encode() + b"\n"},
        {"HeaderSize": -1, "data": b"other" + RAW},
        {"CompressedData": True, "CompressedDataSize": len(gzip.compress(RAW)), "data": gzip.compress(RAW)},
        {"CompressedData": True, "CompressedDataSize": len(DEFLATED), "data": DEFLATED + bytes(9)},
    ],
)
def test_variants(tmp_path, changes):
    assert_read_as_by_simpleitk(metaimage(tmp_path / "a.mha", **changes))


def test_a_header_saved_on_windows(tmp_path):
    (tmp_path / "größe 1.raw").write_bytes(RAW)
    path = metaimage(tmp_path / "a.mhd", b"", "größe 1.raw")
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert assert_read_as_by_simpleitk(path).companions == ("größe 1.raw",)


@pytest.mark.parametrize(
    ("stored", "content", "changes"),
    [
        ("a.raw", b"other" + RAW, {"HeaderSize": 5}),
        ("a.raw", b"other" + RAW, {"HeaderSize": -1}),
        ("a.raw", DEFLATED, {"CompressedData": True}),
        ("a.raw.gz", gzip.compress(RAW, mtime=0), {}),
    ],
)
def test_detached_data(tmp_path, stored, content, changes):
    (tmp_path / stored).write_bytes(content)
    file = assert_read_as_by_simpleitk(metaimage(tmp_path / "a.mhd", b"", "a.raw", **changes))
    assert set(file.companions) == {"a.raw", stored}


@pytest.mark.parametrize("names", ["LIST", "LIST 2D", "s%d.raw", "s%d.raw 1", "s%d.raw 1 3", "s%d.raw 1 9 1"])
def test_a_file_for_each_slice(tmp_path, names):
    (tmp_path / "s1.raw").write_bytes(RAW[:24])
    (tmp_path / "s2.raw").write_bytes(RAW[24:])
    path = metaimage(tmp_path / "a.mhd", b"s1.raw\ns2.raw\n" if "LIST" in names else b"", names)
    assert assert_read_as_by_simpleitk(path).companions == ("s1.raw", "s2.raw")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"CompressedData": True, "data": DEFLATED}, "lacks CompressedDataSize"),
        ({"CompressedData": True, "CompressedDataSize": 20, "data": DEFLATED}, "CompressedDataSize is 20"),
        ({"HeaderSize": 4}, "HeaderSize is 4"),
        ({"file": "LIST", "data": b"s1.raw\n"}, "DimSize needs 2"),
    ],
)
def test_what_simpleitk_misreads_in_silence_is_damage(tmp_path, changes, words):
    (tmp_path / "s1.raw").write_bytes(RAW[:24])
    path = metaimage(tmp_path / "a.mha", **changes)
    image = SimpleITK.ReadImage(str(path))
    assert image.GetSize() == (4, 3, 2)
    if "HeaderSize" in changes:  # in the other cases it returns memory that it never wrote to
        assert not np.array_equal(SimpleITK.GetArrayFromImage(image).ravel(), VALUES)

    kind, detail = problem(path)

    assert kind == "corrupt"
    assert words in detail


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"DimSize": None}, "corrupt", "lacks the field 'DimSize'"),
        ({"NDims": 5000}, "corrupt", "allows 1 to 10"),
        ({"ElementType": "MET_HALF"}, "corrupt", "not a MetaImage type"),
        ({"ElementNumberOfChannels": 0}, "corrupt", "expected 1 or more"),
        ({"CompressedData": True, "CompressedDataSize": 999, "data": DEFLATED}, "corrupt", "is 999"),
        ({"file": "s%n.raw 1 2 1"}, "corrupt", "exactly one %d"),
        ({"file": "s%d.raw 1 2 0"}, "corrupt", "steps of 0"),
        ({"file": "a\0b"}, "corrupt", "cannot exist"),
        ({"DimSize": "1 1 200001", "file": "LIST", "data": b"a\n" * 200_001}, "too-large", "data files"),
        ({"ElementType": "MET_STRING"}, "unsupported", "not numbers"),
    ],
)
def test_impossible_headers(tmp_path, changes, kind, words):
    found, detail = problem(metaimage(tmp_path / "a.mha", **changes))
    assert found == kind
    assert words in detail


def test_a_fourth_axis_counts_as_channels(tmp_path):
    volume = read_file(metaimage(tmp_path / "a.mha", NDims=5, DimSize="2 2 1 3 2")).volume()
    assert (volume.spatial_shape, volume.channel_count) == ((2, 2, 1), 6)
