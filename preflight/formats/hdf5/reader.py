"""HDF5: every dataset that a link leads to.

h5py's low-level interface is used throughout, since its objects would cost more than inflating a slice does.
"""

import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from h5py import h5d, h5f, h5g, h5l, h5o, h5p

from preflight.formats.hdf5.dataset import HDF5_ERRORS, damage, external_file, read_dataset
from preflight.formats.raw import guess_channel_axis
from preflight.formats.refusals import MAX_NESTING, check_count
from preflight.model.file import EMPTY_GROUP, Problem
from preflight.model.plugin import Companion, Item, Note, Unreadable
from preflight.model.units import size_text

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SUPERBLOCK_BYTES = 96
_OPEN_AT_ONCE = 64


_ACCESS = h5p.create(h5p.FILE_ACCESS)
_ACCESS.set_cache(0, 1, 0, 0.0)  # no chunk is asked for twice, and a cache would be set up for every dataset


def read(path: Path, key: str | None = None) -> Iterator[Item]:
    """With a key, the other arrays may be left out, so that one of thousands costs no walk over them all."""
    file = open_file(path)
    try:
        if key and "\\" not in key:  # else it may stand for bytes that are no UTF-8
            member = h5d.open(file, key.encode())
            yield from read_dataset(member, key, member.shape, None, path)
        else:
            yield from _Walk(path).group(h5g.open(file, b"/"), "", ())
    except HDF5_ERRORS as error:
        raise damage(error, "its structure") from None
    finally:
        file.close()


def open_file(path: Path) -> Any:
    try:
        return h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _ACCESS)
    except HDF5_ERRORS as error:
        raise _refusal(error, path) from None


def _refusal(error: Exception, path: Path) -> Unreadable:
    text = str(error)
    if sizes := re.search(r"truncated file: eof = (\d+).*base_addr = (\d+).*stored_eof = (\d+)", text):
        found, base, expected = map(int, sizes.groups())
        return Unreadable("truncated", f"truncated after {size_text(found + base)} of {size_text(expected)}")
    if "already open for write" in text or "SWMR" in text:
        return Unreadable("left-open", "its consistency flag says that a writer has not closed it")
    with path.open("rb") as file:  # raises the plain error where the system refused
        head = file.read(_SUPERBLOCK_BYTES + 1)
    if len(head) <= _SUPERBLOCK_BYTES and SIGNATURE.startswith(head[:8]):
        return Unreadable("truncated", f"truncated after {len(head)} bytes, within the superblock")
    refusal = damage(error, "its superblock")
    if "signature not found" in text and refusal.kind != "io-error":
        return Unreadable("wrong-content", "it has no HDF5 signature")
    return refusal


class _Walk:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._links = 0

    def group(self, group: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[Item]:
        if len(above) > MAX_NESTING:
            raise Unreadable("too-large", f"its groups nest over {MAX_NESTING} deep; that is the limit")
        names: list[bytes] = []
        group.links.iterate(names.append)
        if prefix and not names:
            yield Note(prefix, EMPTY_GROUP)
        self._links += len(names)
        check_count(self._links, "keys")
        # The shapes beside an array tell which of its axes holds channels. Few are held open, since each costs memory.
        for start in range(0, len(names), _OPEN_AT_ONCE):
            members = []
            for name in names[start : start + _OPEN_AT_ONCE]:
                key = prefix + name.decode(errors="backslashreplace")
                member = yield from self._follow(group, name, key)
                members.append((key, member, member.shape if isinstance(member, h5d.DatasetID) else None))
            shapes = {shape for _, _, shape in members if shape}
            for key, member, shape in members:
                if shape is not None:
                    yield from read_dataset(member, key, shape, guess_channel_axis(shape, shapes), self._path)
                elif isinstance(member, h5g.GroupID) and member not in (*above, group):
                    yield from self.group(member, f"{key}/", (*above, group))

    def _follow(self, group: Any, name: bytes, key: str) -> Generator[Item, None, Any]:
        kind = group.links.get_info(name).type
        target = None
        if kind == h5l.TYPE_EXTERNAL:
            other, inner = map(os.fsdecode, group.links.get_val(name))
            target = f"an external link to {inner} in {other}"
            elsewhere = external_file(self._path, other)
            yield Companion(elsewhere)
            if not elsewhere.is_file():
                yield Problem("missing-data", f"it is {target}, and that file is missing", key)
                return None
        elif kind == h5l.TYPE_SOFT:
            target = f"a soft link to {os.fsdecode(group.links.get_val(name))}"
        try:
            return h5o.open(group, name)
        except HDF5_ERRORS as error:
            refusal = damage(error, "its header")
            if target and refusal.kind != "io-error":
                yield Problem("missing-data", f"it is {target}, which is missing or cannot be opened", key)
            else:
                yield Problem(refusal.kind, refusal.detail, key)
            return None
