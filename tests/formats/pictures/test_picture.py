import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, PngImagePlugin

from tests.support.damage import flips, problem, truncations
from tests.support.oracles import random_array, seeded, streamed
from tests.support.running import read_file

FORMS = [
    *((".png", mode, {}) for mode in ("1", "L", "P", "LA", "RGB", "RGBA", "I;16")),
    *((".bmp", mode, {}) for mode in ("1", "L", "P", "RGB")),
    *((".jpg", mode, {}) for mode in ("L", "RGB", "CMYK")),
    (".png", "P", {"bits": 4}),
    (".jpeg", "RGB", {"progressive": True}),
    (".jpg", "RGB", {"comment": b"a thumbnail ends with \xff\xd9", "restart_marker_blocks": 1}),
    (".gif", "P", {"comment": b"ends with ;"}),
    (".gif", "L", {"optimize": False, "interlace": True}),
    (".pbm", "1", {}),
    (".pgm", "L", {}),
    (".ppm", "RGB", {}),
]


def picture(mode, height=7, width=9):
    if mode == "I;16":
        return Image.fromarray(random_array(0, (height, width), "u2"))
    if mode == "P":
        indexed = Image.fromarray(random_array(0, (height, width), "u1") % 4).convert("P")
        indexed.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
        return indexed
    return Image.fromarray(random_array(0, (height, width, 4), "u1")).convert(mode)


def png(path, pixels, width=4, height=3, depth=8, colour=0, interlaced=0):
    chunks = (b"IHDR" + struct.pack(">IIBBxxB", width, height, depth, colour, interlaced), b"IDAT" + pixels, b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def assert_read_as_by_pillow(path):
    file = read_file(path)
    assert file.problems == ()
    with Image.open(path) as opened:
        expected = np.asarray(opened)
    np.testing.assert_array_equal(streamed(path)[None], expected)
    volume = file.volume()
    assert (volume.dtype, volume.stats.maximum) == (expected.dtype.name, expected.max())
    return volume


@seeded(120)
@given(form=st.sampled_from(FORMS), height=st.integers(1, 40), width=st.integers(1, 40))
def test_values_equal_pillows(tmp_path_factory, form, height, width):
    ending, mode, options = form
    picture(mode, height, width).save(path := tmp_path_factory.getbasetemp() / f"any{ending}", **options)

    volume = assert_read_as_by_pillow(path)

    assert volume.spatial_shape == (height, width)
    assert volume.colour == {"1": None, "L": None, "I;16": None, "P": "palette"}.get(mode, mode)


def test_a_large_picture_comes_in_bands(tmp_path):
    picture("RGB", 700, 600).save(path := tmp_path / "a.bmp")
    assert_read_as_by_pillow(path)


@pytest.mark.parametrize(("ending", "mode", "options"), [FORMS[n] for n in (2, 4, 7, 10, 11, 15, 16, 17, 19, 20, 21)])
def test_no_truncation_passes(tmp_path, ending, mode, options):
    picture(mode).save(path := tmp_path / f"a{ending}", **options)
    assert truncations(path) == {"truncated"}


def test_no_changed_byte_of_a_png_passes(tmp_path):
    picture("P").save(path := tmp_path / "a.png")
    assert flips(path, range(4, path.stat().st_size)) == {"corrupt"}


@pytest.mark.parametrize("ending", [".png", ".jpg", ".gif"])
def test_an_end_of_zeros_does_not_pass(tmp_path, ending):
    """As a download leaves a file whose space it had reserved."""
    picture("RGB", 40, 40).save(path := tmp_path / f"a{ending}")
    path.write_bytes(path.read_bytes()[:-200] + bytes(200))
    assert not read_file(path).readable


@pytest.mark.parametrize("ending", [".png", ".jpg", ".bmp", ".gif", ".ppm"])
def test_bytes_after_the_picture_are_no_fault(tmp_path, ending):
    picture("RGB").save(path := tmp_path / f"a{ending}")
    path.write_bytes(path.read_bytes() + b"a camera's notes")
    assert_read_as_by_pillow(path)


def test_interlaced_and_deep_pngs(tmp_path):
    passes = b"\0\1" + b"\0\2" + b"\0\3\4" + b"\0\5\6" * 2 + b"\0\7\7\7\7"
    assert_read_as_by_pillow(png(tmp_path / "a.png", zlib.compress(passes), interlaced=1))
    assert problem(png(tmp_path / "a.png", zlib.compress(passes[:-1]), interlaced=1))[0] == "truncated"
    assert_read_as_by_pillow(png(tmp_path / "a.png", zlib.compress((b"\0" + bytes(range(24))) * 3), depth=16, colour=2))


@pytest.mark.parametrize(
    ("pixels", "changes", "kind", "words"),
    [
        (zlib.compress(bytes(10)), {}, "truncated", "after 2 of 3 rows"),
        (zlib.compress(bytes(15))[:-4], {}, "truncated", "before the checksum"),
        (zlib.compress(bytes(15))[:-1] + b"\7", {}, "corrupt", "checksum"),
        (zlib.compress(b"\x09" * 15), {}, "corrupt", "Pillow cannot decode"),
        (zlib.compress(bytes(15)), {"width": 0}, "corrupt", "Pillow cannot decode"),
        (zlib.compress(bytes(15)), {"width": 40_000, "height": 40_000}, "truncated", "0 of 40,000 rows"),
        (zlib.compress(bytes(15)), {"width": 2**31, "height": 2**31}, "too-large", "the limit is"),
    ],
    ids=range(7),
)
def test_pngs_whose_chunks_are_valid(tmp_path, pixels, changes, kind, words):
    found, detail = problem(png(tmp_path / "a.png", pixels, **changes))
    assert found == kind
    assert words in detail


def test_a_png_copied_as_text(tmp_path):
    picture("L").save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    assert "text mode" in problem(path)[1]


def test_a_lying_jpeg_or_bmp_is_refused_before_it_is_decoded(tmp_path):
    picture("L").save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(struct.pack(">BHH", 8, 7, 9), struct.pack(">BHH", 8, 30000, 30000)))
    assert "cannot hold 30000 x 30000 pixels" in problem(path)[1]
    picture("L").save(path := tmp_path / "a.bmp")
    path.write_bytes(path.read_bytes().replace(struct.pack("<ii", 9, 7), struct.pack("<ii", 30000, -30000)))
    assert problem(path)[0] == "truncated"


def test_valid_pictures_that_pillow_refuses_are_not_damaged(tmp_path):
    picture("L").save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes().replace(struct.pack(">BHH", 8, 7, 9), struct.pack(">BHH", 12, 7, 9)))
    assert problem(path)[0] == "unsupported"
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "x" * (2 << 20), zip=True)
    picture("L").save(path := tmp_path / "a.png", pnginfo=text)
    assert problem(path)[0] == "unsupported"


def test_the_content_decides_the_decoder(tmp_path):
    picture("L").save(path := tmp_path / "a.png", "JPEG")
    assert_read_as_by_pillow(path)
    assert read_file(path).notes == {"content": "JPEG"}
    picture("L").save(path := tmp_path / "b.PNG")
    assert read_file(path).notes == {}
    path.write_text("<html>Not found</html>")
    assert "a web page" in problem(path)[1]


def test_a_cut_in_a_later_frame_of_a_gif_is_found(tmp_path):
    picture("P").save(path := tmp_path / "a.gif", save_all=True, append_images=[picture("P").rotate(180)])
    assert_read_as_by_pillow(path)
    assert truncations(path) == {"truncated"}


@pytest.mark.parametrize(
    "content",
    [
        b"P1\n3 2\n010\n1 1 0",
        b"P2 # by hand\r\n2\n# 9 9\n2 255\n10 200\n3 4",
        b"P3 1 1 255 1 2 3",
        b"P5 2 1 65535\n\1\2\3\4",
    ],
)
def test_netpbm_as_text_with_comments_and_in_16_bits(tmp_path, content):
    (path := tmp_path / "a.pnm").write_bytes(content)
    assert_read_as_by_pillow(path)
    assert truncations(path) == {"truncated"}


@pytest.mark.parametrize(
    ("content", "kind"),
    [(b"P5 two 1 255\n12", "corrupt"), (b"P2 2 1 255\n1 x", "corrupt"), (b"P5 90000 90000 255\n1", "truncated")],
)
def test_netpbm_that_is_wrong(tmp_path, content, kind):
    (path := tmp_path / "a.pgm").write_bytes(content)
    assert problem(path)[0] == kind
