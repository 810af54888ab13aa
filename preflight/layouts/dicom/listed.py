"""Series that a manifest names by their folders, and those that are trained on slice by slice."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from preflight.layouts.common import disk, looks, names
from preflight.layouts.common.documents import MOST_BYTES
from preflight.model.file import DataFile
from preflight.model.lists import majority
from preflight.model.plugin import Folder


def listed_series(folder: Folder, paths: Collection[str]) -> dict[str, str]:
    """The series in each listed folder; of several, the largest. A series whose own files are listed is taken apart."""
    homes = {path for path in paths if path not in folder.files and disk.is_folder(folder.root / path)}
    inside = (names.join(home, name) for home in homes for name in disk.files_in(folder.root / home))
    folder.read(path for path in inside if not folder.excluded(path))
    series = sorted(_series(folder.files), key=lambda file: len(file.members))
    listed = set(paths) if series else set()
    if by_slice := [file.path for file in series if len(listed.intersection(file.members)) > 1]:
        folder.separate(by_slice)
    sources = {path: file.path for file in series for member in file.members for path in (member, names.parent(member))}
    return {path: sources[path] for path in paths if path in sources and path not in folder.files}


def trained_by_slice(root: Path, listed: Iterable[str], files: Mapping[str, DataFile]) -> list[str]:
    """The series of which most slices have a flat mask of the same name, or a row in a table such as train.csv."""
    series = [file for file in _series(files) if file.members[1:]]
    if not series or any(file.dicom and file.dicom.kind == "label" for file in files.values()):
        return []
    others = {path: looks.only_volume(file) for path, file in files.items() if not file.dicom}
    flat = {path: volume for path, volume in others.items() if volume and len(volume.spatial_shape) == 2}
    masks = {names.identity(names.stem(path)) for path, volume in flat.items() if looks.looks_like_label(volume)}
    cells: set[str] = set()
    for path in listed:
        if (
            "/" not in path
            and path.lower().endswith((".csv", ".tsv"))
            and (names.folder_split(path) or names.names_label(path))
        ):
            with suppress(OSError):
                cells.update(
                    re.findall(r"[\w.-]*[A-Za-z][\w.-]*", disk.first_bytes(root / path, MOST_BYTES).decode("latin-1"))
                )

    def is_own_case(path: str) -> bool:
        return names.identity(names.stem(path)) in masks or names.base(path) in cells or names.stem(path) in cells

    return [file.path for file in series if (masks or cells) and majority(list(map(is_own_case, file.members)))]


def _series(files: Mapping[str, DataFile]) -> list[DataFile]:
    return [file for file in files.values() if file.dicom and file.dicom.kind == "series"]
