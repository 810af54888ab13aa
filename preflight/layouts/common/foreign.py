"""Name the files that hold data in a format that preflight does not read."""

import re
from collections import defaultdict
from pathlib import Path

from preflight.layouts.common import disk, names
from preflight.model.plugin import Folder

_ENDINGS = {
    "gzipped DICOM": ".dcm.gz",
    "MINC": ".mnc .mnc.gz",
    "MGH": ".mgh .mgz",
    "PAR/REC": ".par .rec",
    "AFNI": ".brik .brik.gz",
    "MRC": ".mrc",
    "VTK": ".vtk .vti",
    "WebP": ".webp",
    "gzipped Netpbm": ".pgm.gz .ppm.gz",
    "JPEG 2000": ".jp2",
    "whole-slide": ".svs .ndpi .mrxs .scn",
    "microscope vendor": ".czi .nd2 .lif .lsm",
    "PyTorch": ".pt .pth .safetensors",
    "TFRecord": ".tfrecord .tfrecords",
    "Parquet": ".parquet .arrow",
    "LMDB": ".mdb",
    "archive": ".zip .tar .tar.gz .tgz .7z .rar .bz2 .xz .zst",
}
_FORMAT_OF = {ending: name for name, endings in _ENDINGS.items() for ending in endings.split()}


def format_name(path: Path) -> str:
    """What to call a path that a manifest names and that preflight does not read."""
    ending = names.ending(path.name).lower()
    return "folder" if disk.is_folder(path) else _FORMAT_OF.get(ending, ending or "unknown")


def foreign_count(folder: Folder) -> int:
    return sum(map(len, foreign_files(folder).values()))


def foreign_files(folder: Folder) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for path in folder.names:
        if path in folder.files or names.is_hidden(path):
            continue
        ending = names.ending(path).lower()
        if name := _FORMAT_OF.get(ending) or ("Zarr" if re.search(r"\.(zarr|n5)/", path) else None):
            found[name].append(path)
    return found
