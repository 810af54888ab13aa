import sys

import numpy as np
import pytest

from preflight.formats.arrays import b2nd
from tests.support.running import read_file

blosc2 = pytest.importorskip("blosc2")

ARRAY = np.random.default_rng(0).integers(0, 50, (2, 20, 30, 40)).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    blosc2.asarray(ARRAY, urlpath=str(tmp_path / "case.b2nd"), chunks=(1, 16, 16, 16), blocks=(1, 8, 8, 8))
    return tmp_path / "case.b2nd"


@pytest.mark.parametrize("band", [100, 5000, 50_000, 1 << 25])
def test_values_come_in_storage_order_whatever_the_band(path, monkeypatch, band):
    monkeypatch.setattr(b2nd, "_BAND_BYTES", band)
    [stream] = b2nd.read(path)
    assert (stream.header.shape, stream.header.channel_axis) == (ARRAY.shape, 0)
    assert np.array_equal(np.concatenate(list(stream.slabs)), ARRAY.ravel())


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        (lambda content: content[:10], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:200] + b"\xff" * 400 + content[600:], "corrupt"),
        (lambda content: b"\x93NUMPY" + content, "wrong-content"),
    ],
)
def test_damage(path, damage, kind):
    path.write_bytes(damage(path.read_bytes()))
    assert [problem.kind for problem in read_file(path).problems] == [kind]


def test_without_blosc2_it_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "blosc2", None)
    [problem] = read_file(path).problems
    assert (problem.kind, "pip install blosc2" in problem.detail) == ("unsupported", True)
