"""A header in one file and the voxels in another: Analyze 7.5, or a NIfTI pair."""

from collections.abc import Iterator
from pathlib import Path

from preflight.formats.nifti import checked_header, open_source, voxels
from preflight.formats.nifti_readings import located
from preflight.formats.raw import Plain, surplus
from preflight.model.file import Problem
from preflight.model.plugin import Companion, Stream, Unreadable


def read(path: Path) -> Iterator[Stream | Problem | Companion]:
    candidates = _data_files(path)
    data = next((candidate for candidate in candidates if candidate.exists()), None)
    yield from map(Companion, [data] if data else candidates)
    with path.open("rb") as file:
        header_source = open_source(file)
        header = checked_header(header_source)
        header_source.finish()
    if data is None or not data.is_file():
        raise Unreadable("missing-data", f"its data file {(data or candidates[0]).name} is missing")
    left_over: list[int] = []
    with data.open("rb") as file:
        # Raw voxels can start with gzip's magic by chance, so here the name decides.
        source = open_source(file) if data.suffix.lower() == ".gz" else Plain(file)
        yield Stream(located(path, header, named_plainly=False), voxels(source, header, header.offset, left_over))
    yield from surplus(left_over)


def _data_files(header: Path) -> list[Path]:
    at = header.name.lower().rindex(".hdr")
    stem, ending = header.name[:at], header.name[at:]
    endings = (".IMG", ".IMG.GZ") if ending.isupper() else (".img", ".img.gz")
    return [header.with_name(stem + name) for name in (endings[::-1] if len(ending) > 4 else endings)]
