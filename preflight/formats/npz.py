"""NumPy's .npz: a zip archive of .npy files."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from preflight.formats import npy
from preflight.formats.limits import MAX_ARRAYS
from preflight.formats.zip_member import Member, reporting_damage
from preflight.model.file import Problem
from preflight.model.plugin import Note, Stream, Unreadable
from preflight.model.units import size_text

_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_OPEN_AT_ONCE = 32


def read(path: Path) -> Iterator[Stream | Problem | Note]:
    with path.open("rb") as file, _open(file) as archive:
        # Of two members with one name, NumPy loads the later.
        entries = list({entry.filename: entry for entry in archive.infolist()}.values())
        if len(entries) > MAX_ARRAYS:
            raise Unreadable("too-large", f"it has over {MAX_ARRAYS:,} keys; that is the limit")
        for start in range(0, len(entries), _OPEN_AT_ONCE):
            yield from _arrays(archive, file, entries[start : start + _OPEN_AT_ONCE])


def _open(file: io.BufferedReader) -> zipfile.ZipFile:
    start = file.read(4)
    if not any(signature.startswith(start) for signature in _SIGNATURES):
        raise Unreadable("wrong-content", "it is not a zip archive")
    with reporting_damage():
        if not zipfile.is_zipfile(file):
            size = size_text(file.seek(0, io.SEEK_END))
            raise Unreadable("truncated", f"truncated after {size}: the index that ends a zip archive is missing")
        return zipfile.ZipFile(file)


def _arrays(
    archive: zipfile.ZipFile, file: io.BufferedReader, entries: list[zipfile.ZipInfo]
) -> Iterator[Stream | Problem | Note]:
    """All headers come first, since the shapes beside an array tell which of its axes holds channels."""
    arrays = []
    for entry in entries:
        key = entry.filename.removesuffix(".npy")
        try:
            member = Member(archive, file, entry)
            if header := _header(member, entry):
                arrays.append((key, member, header))
            else:
                yield Note(key, "a member that is no array")
        except Unreadable as refusal:
            yield Problem(refusal.kind, refusal.detail, key)
    shapes = {header.shape for _, _, header in arrays}
    for key, member, header in arrays:
        try:
            yield from npy.array(member, header, key, shapes)
        except Unreadable as refusal:
            yield Problem(refusal.kind, refusal.detail, key)


def _header(member: Member, entry: zipfile.ZipInfo) -> npy.Header | None:
    try:
        return npy.read_header(member)
    except Unreadable as refusal:
        member.finish()  # a failed checksum is the better explanation, where there is one
        if entry.filename.endswith(".npy") or (entry.file_size and refusal.kind != "wrong-content"):
            raise
        return None
