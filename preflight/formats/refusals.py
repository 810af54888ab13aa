"""Refuse a file, for a damaged header or a size far above real data, and say what it really holds."""

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from preflight.model.file import Problem
from preflight.model.plugin import Unreadable
from preflight.model.units import size_text

MAX_DECODED_BYTES = 1 << 40
"""Of one array."""
MAX_PIECE_BYTES = 2 << 30
"""Of what can only be decoded whole: an HDF5 chunk, a picture, a TIFF strip."""
MAX_PADDING_BYTES = 4 << 30
"""Of what is decoded but holds no data: bytes around the voxels, HDF5 storage that was never written."""
MAX_ARRAYS = 200_000
"""In one container."""
MAX_NESTING = 64
HEAD_BYTES = 1024
APPLE_DOUBLE = b"\x00\x05\x16\x07"

_SIGNATURES = (
    (0, b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
    (0, b"\x89PNG", "a PNG picture"),
    (0, b"\xff\xd8\xff", "a JPEG picture"),
    (0, b"GIF8", "a GIF picture"),
    (0, b"II*\0", "a TIFF picture"),
    (0, b"MM\0*", "a TIFF picture"),
    (0, b"NRRD000", "an NRRD file"),
    (0, b"ObjectType", "a MetaImage file"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"PK\x03\x04", "a zip archive"),
    (0, b"BZh", "a bzip2 archive"),
    (0, b"\xfd7zXZ", "an xz archive"),
    (0, b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (0, b"MATLAB", "a MATLAB file"),
    (0, b"%PDF", "a PDF document"),
    (0, b"\x1f\x8b", "a gzip archive"),
    (4, b"n+2\0", "a NIfTI-2 file"),
    (128, b"DICM", "a DICOM file"),
    (257, b"ustar", "a tar archive"),
    (344, b"n+1\0", "a NIfTI file"),
)


def check_decoded_size(shape: Sequence[int], itemsize: int, limit: int = MAX_DECODED_BYTES) -> None:
    if (size := math.prod(shape) * itemsize) > limit:
        claim = " x ".join(map(str, shape))
        raise Unreadable(
            "too-large", f"the header claims {claim} values, {size_text(size)}; the limit is {size_text(limit)}"
        )


def check_count(count: int, noun: str) -> None:
    if count > MAX_ARRAYS:
        raise Unreadable("too-large", f"it has over {MAX_ARRAYS:,} {noun}; that is the limit")


def cut_in_header(size: int) -> Unreadable:
    return Unreadable("truncated", f"truncated after {size_text(size)}, within the header")


def damaged(reason: str) -> Unreadable:
    return Unreadable("corrupt", f"the header is damaged: {reason}")


def read_through(path: Path, on_block: Callable[[], None] = lambda: None) -> None:
    """Raise the system's own error, if the storage cannot deliver every byte."""
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 20):
            on_block()


def explain(problem: Problem, head: bytes) -> Problem:
    """A more specific problem, where the first bytes give one."""
    if head.startswith(b"version https://git-lfs"):
        return Problem("pointer", "it is a Git LFS pointer, not the data", variant="git-lfs")
    if head.startswith(b"/annex/objects/") or b".git/annex/objects/" in head[:80]:
        return Problem("pointer", "it is a git-annex pointer, not the data", variant="git-annex")
    if head.startswith(APPLE_DOUBLE):
        return Problem("sidecar", "it is a macOS AppleDouble file, not data")
    if problem.kind != "wrong-content":
        return problem
    if head.startswith(b"\x0e\x03\x13\x01"):
        return Problem("unsupported", "it is HDF4, which h5py cannot open")
    if head and not any(head):
        return Problem("corrupt", f"damaged: its first {len(head):,} bytes are zeros, as after an interrupted copy")
    content = _content(head)
    if head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            if inner := _content(zlib.decompressobj(31).decompress(head, HEAD_BYTES)):
                content = f"{inner}, gzipped"
    if content == "a gzip archive, gzipped":
        return Problem(problem.kind, f"{problem.detail}: it is gzipped twice", variant="gzipped-twice")
    return Problem(problem.kind, f"{problem.detail}: it is {content}") if content else problem


def _content(head: bytes) -> str | None:
    for offset, signature, name in _SIGNATURES:
        if head.startswith(signature, offset):
            return name
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        return "a web page, as a failed download leaves"
    return "text" if head and head.isascii() and b"".join(head.split()).decode().isprintable() else None
