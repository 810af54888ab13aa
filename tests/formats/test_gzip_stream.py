import gzip
import io
import os

import pytest

from preflight.formats import gzip_stream
from preflight.formats.gzip_stream import Inflated
from preflight.formats.refusals import MAX_PADDING_BYTES
from tests.support.phantoms import phantom, save_nifti
from tests.support.running import read_file


@pytest.mark.parametrize(("first", "cut"), [(b"", False), (b"text", False), (b"", True)])
def test_padding_past_the_limit_is_refused_unread(tmp_path, first, cut):
    path = tmp_path / "a.nii.gz"
    save_nifti(path, phantom(0)[0])
    voxels = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(voxels[: -100 if cut else None]) + first)
    os.truncate(path, MAX_PADDING_BYTES + (64 << 20))
    assert [problem.kind for problem in read_file(path).problems] == ["too-large"]


def test_a_stream_that_is_itself_longer_than_the_limit_is_read(monkeypatch):
    monkeypatch.setattr(gzip_stream, "MAX_PADDING_BYTES", 1 << 18)
    monkeypatch.setattr(gzip_stream, "_IDLE_BYTES", 1 << 18)
    data = os.urandom(4 << 20)
    stream = Inflated(io.BytesIO(gzip.compress(data, 1) + bytes(100)))
    assert b"".join(stream.read(1 << 20) for _ in range(4)) == data
    assert stream.finish() == 0
