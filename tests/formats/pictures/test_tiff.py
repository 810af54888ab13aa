import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK
import tifffile
from hypothesis import given, strategies as st
from PIL import Image

from preflight.formats.pictures import tiff_pages
from tests.support.damage import flips, problem, read_with_peak, verdicts
from tests.support.oracles import kinds, random_array, seeded, streamed
from tests.support.running import read_file

STACK = random_array(0, (5, 6, 7), "u1")
GREY = {"photometric": "minisblack"}
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}


def by_pillow(path, pages=STACK, **options):
    first, *rest = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=rest, **options)


def set_tag(path, name, value, page=0):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages[page].tags[name].overwrite(value)


def assert_read_as_by_tifffile(path):
    file, expected = read_file(path), tifffile.imread(path)
    assert file.problems == ()
    np.testing.assert_array_equal(streamed(path)[None], expected)
    assert file.volume().dtype == expected.dtype.name
    return file.volume()


@seeded(120)
@given(
    form=st.sampled_from(
        [
            ((21, 35), GREY),
            ((5, 21, 35), GREY),
            ((2, 5, 21, 35), GREY),
            ((21, 35, 3), {"photometric": "rgb"}),
            ((2, 3, 21, 35), PLANAR),
            ((5, 21, 35), {**GREY, "volumetric": True}),
        ]
    ),
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"]),
    byteorder=st.sampled_from("<>"),
    compression=st.sampled_from([None, None, "zlib", "lzw", "packbits", "zstd"]),
    segments=st.sampled_from([{}, {"rowsperstrip": 4}, {"tile": (16, 16)}]),
    container=st.sampled_from([{}, {"bigtiff": True}, {"metadata": None}]),
    in_bands=st.booleans(),
)
def test_values_equal_tifffiles(tmp_path_factory, form, dtype, byteorder, compression, segments, container, in_bands):
    shape, options = form
    options = {"predictor": compression == "zlib" and dtype != "i8", **options, **segments, **container}
    path = tmp_path_factory.getbasetemp() / "any.tif"
    tifffile.imwrite(path, random_array(0, shape, dtype), byteorder=byteorder, compression=compression, **options)

    with pytest.MonkeyPatch.context() as patch:
        if in_bands:
            patch.setattr(tiff_pages, "_WHOLE_PAGE_BYTES", 0)
        volume = assert_read_as_by_tifffile(path)

    assert volume.big_endian == (byteorder == ">" and dtype[1] != "1")


WRITERS = {
    "plain": lambda path: tifffile.imwrite(path, STACK),
    "deflated": lambda path: tifffile.imwrite(path, STACK[:2], compression="zlib", rowsperstrip=2),
    "big": lambda path: tifffile.imwrite(path, STACK[:2], bigtiff=True, byteorder=">", metadata=None),
    "tiled": lambda path: tifffile.imwrite(path, STACK[0], tile=(16, 16)),
    "one description": lambda path: tifffile.imwrite(path, STACK, truncate=True),
    "imagej": lambda path: tifffile.imwrite(path, STACK, imagej=True, truncate=True),
    "ome": lambda path: tifffile.imwrite(path, STACK[:2], ome=True),
    "itk": lambda path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(STACK[:2]), str(path), True),
    "pillow": lambda path: by_pillow(path, STACK[:3], compression="tiff_lzw"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_truncation_passes(tmp_path, writer):
    WRITERS[writer](path := tmp_path / "a.tif")
    assert_read_as_by_tifffile(path)
    whole = path.read_bytes()
    # Two writers end with up to 16 bytes that nothing points to. And a stack of ImageJ that is cut at the very end of
    # its first slice is also a valid copy of that slice.
    end = len(whole) - (16 if writer in ("plain", "pillow") else 0)
    lengths = [n for n in range(1, end) if n < 12 or n > end - 40 or n % 3 == 0]
    cuts = (whole[:n] for n in lengths if (writer, n) != ("imagej", len(whole) - STACK[1:].nbytes))
    assert set(verdicts(path, cuts)) == {"truncated"}


def test_a_chain_that_ends_early_or_never(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        link = tiff.pages[2].offset + 2 + 12 * len(tiff.pages[2].tags)
    whole = path.read_bytes()

    path.write_bytes(whole[:link] + bytes(4) + whole[link + 4 :])
    assert problem(path) == ("truncated", "truncated after 3 of 5 slices")
    path.write_bytes(whole[:link] + struct.pack("<I", 8) + whole[link + 4 :])
    assert problem(path) == ("corrupt", "damaged: page 3 leads back to an earlier page")


def test_no_changed_byte_of_a_deflated_page_passes(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK, compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        (start,), (length,) = tiff.pages[3].dataoffsets, tiff.pages[3].databytecounts

    assert flips(path, range(start + 3, start + length)) == {"corrupt"}
    assert "page 4 of 5" in problem(path)[1]


@pytest.mark.parametrize(
    ("shape", "options", "axes", "channel_axis", "colour"),
    [
        ((20, 20), {}, "YX", None, None),
        ((5, 20, 20), {}, "QYX", None, None),
        ((20, 20, 3), {"photometric": "rgb"}, "YXS", 2, "RGB"),
        ((20, 20, 4), {"photometric": "rgb"}, "YXS", 2, "RGBA"),
        ((3, 20, 20), {**PLANAR, "metadata": None}, "SYX", 0, "RGB"),
        ((3, 20, 20), PLANAR, "SYX", None, None),
        ((20, 20), {"photometric": "palette", "colormap": np.ones((3, 256), "u2")}, "YX", None, "palette"),
        ((2, 6, 20, 20), {}, "QQYX", 0, None),
        ((6, 2, 20, 20), {"imagej": True}, "ZCYX", 1, None),
        ((2, 20, 20), {"imagej": True}, "CYX", 0, None),
        ((9, 20, 20), {"imagej": True}, "CYX", None, None),
        ((7, 6, 20, 20), {"ome": True, "metadata": {"axes": "TZYX"}}, "TZYX", 0, None),
    ],
)
def test_axes(tmp_path, shape, options, axes, channel_axis, colour):
    tifffile.imwrite(path := tmp_path / "a.tiff", random_array(0, shape, "u1"), **options)
    volume = assert_read_as_by_tifffile(path)
    assert (volume.metadata["axes"], volume.channel_axis, volume.colour) == (axes, channel_axis, colour)


def test_a_mask_of_single_bits(tmp_path):
    Image.fromarray(STACK[0] > 99).save(path := tmp_path / "a.tif")
    assert assert_read_as_by_tifffile(path).stats.maximum == 1


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_page_that_kept_its_stacks_description_is_valid(tmp_path, compression):
    description = "ImageJ=1.53\nimages=40\nslices=40\n"
    Image.fromarray(STACK[0]).save(path := tmp_path / "a.tif", description=description, compression=compression)
    file = read_file(path)
    assert (file.problems, file.volume().shape) == ((), (6, 7))


def test_pages_that_were_split_off_an_imagej_stack_are_valid(tmp_path):
    by_pillow(path := tmp_path / "a.tif", description="ImageJ=1.53\nimages=10\nchannels=2\nslices=5\n")
    np.testing.assert_array_equal(streamed(path)[None], STACK)


def test_one_file_of_an_ome_set_is_read_alone(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.ome.tif", STACK, metadata={"axes": "ZYX"})
    set_tag(path, "ImageDescription", tifffile.tiffcomment(path).replace('SizeT="1"', 'SizeT="900000000"'))
    np.testing.assert_array_equal(streamed(path)[None], STACK)


def test_further_series_are_verified_but_not_measured(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        writer.write(STACK[0], subifds=1, compression="zlib")
        writer.write(STACK[0, ::2, ::2], subfiletype=1, compression="zlib")
        writer.write(STACK[1, :5], compression="zlib")

    assert_read_as_by_tifffile(path)
    assert read_file(path).notes == {"series": "3 series or levels, of which the first is measured"}
    assert flips(path, [path.stat().st_size - 6]) == {"corrupt"}
    assert problem(path)[1].startswith("in series 3: damaged")


@pytest.mark.parametrize(
    ("options", "tag", "value", "kind"),
    [
        ({}, "ImageWidth", 2**30, "truncated"),
        ({"compression": "zlib"}, "ImageWidth", 2**31, "too-large"),
        ({"compression": "zlib"}, "ImageLength", 2**20, "corrupt"),
        ({"compression": "zlib"}, "ImageWidth", 0, "corrupt"),
        ({"compression": "zlib"}, "StripByteCounts", 0, "corrupt"),
        ({"tile": (16, 16)}, "ImageWidth", 2**30, "corrupt"),
        ({}, "Compression", 32909, "unsupported"),
        ({}, "BitsPerSample", 99, "unsupported"),
    ],
)
def test_impossible_pages_cost_no_memory(tmp_path, options, tag, value, kind):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0], metadata=None, **options)
    set_tag(path, tag, value)
    file, peak = read_with_peak(path)
    assert kinds(file) == [kind]
    assert peak < 16 << 20


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"compression": "zlib", "tile": (256, 256)}])
def test_a_large_page_is_streamed(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", np.ones((4096, 4096), "u2"), **options)
    file, peak = read_with_peak(path)
    assert file.volume().stats.voxels == 4096 * 4096
    assert peak < 16 << 20


WITHOUT_IMAGECODECS = """
import sys
from pathlib import Path
sys.modules["imagecodecs"] = None
from preflight.formats import BUILT_IN_FORMATS, by_extension, format_of
from preflight.reading.examine import Examination
for name in sys.argv[1:]:
    file = Examination(Path(name), format_of(name, by_extension(BUILT_IN_FORMATS))).run()
    print(file.problems[0].kind if file.problems else file.volume().stats.digest)
"""


def test_lzw_needs_no_imagecodecs(tmp_path):
    arrays = {dtype: (random_array(0, (5, 6, 7), dtype), {}) for dtype in ("u1", "i1", "u2", "i2", "i4", "u4", "f4")}
    arrays["big-endian"] = random_array(0, (6, 7), "u2"), {"byteorder": ">", "predictor": True}
    arrays["rgb"] = random_array(0, (6, 7, 3), "u1"), {}
    for name, (array, options) in arrays.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", array, compression="lzw", **options)
    paths = [tmp_path / f"{name}.tif" for name in arrays]
    tifffile.imwrite(deep := tmp_path / "deep.tif", random_array(0, (6, 7, 3), "u2"), compression="lzw")
    tifffile.imwrite(exotic := tmp_path / "exotic.tif", STACK, compression="jpeg2000")

    said = subprocess.check_output([sys.executable, "-c", WITHOUT_IMAGECODECS, *paths, deep, exotic], text=True)

    assert said.split() == [*(read_file(path).volume().stats.digest for path in paths), "unsupported", "unsupported"]
