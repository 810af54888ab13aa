"""A .mat file of any version. Every version gives the same keys and shapes for the same variables."""

import re
from collections.abc import Iterator
from pathlib import Path

from preflight.formats.matlab import before_hdf5
from preflight.formats.refusals import HEAD_BYTES
from preflight.model.plugin import Item, Note, Unreadable

_TEXT_MATRIX = re.compile(rb"\s*/NumWaves|/ContrastName|[-+.\deE\s]{8,}\Z")
"""FSL gives the same ending to its transforms and designs."""
_VERSION_7_3 = (b"\0\2IM", b"\2\0MI")


def read(path: Path) -> Iterator[Item]:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if _TEXT_MATRIX.match(head):
        yield Note("content", "a matrix as text")
    elif head.startswith((b"# Created by Octave", b"Octave-1-")):
        raise Unreadable("unsupported", "it is in Octave's own format, which scipy cannot load; save it with -v7")
    elif head[124:128] in _VERSION_7_3 or head.startswith(b"\x89HDF"):
        from preflight.formats.matlab import in_hdf5

        yield from in_hdf5.read(path)
    else:
        yield from before_hdf5.read(path, head)
