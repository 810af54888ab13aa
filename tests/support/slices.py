"""A plugin whose volumes are stored as one .slice file a slice, each of which names its series and position."""

import os

import numpy as np

from preflight import Stream, Unreadable, Volume
from preflight.model.file import SOURCE
from preflight.model.plugin import Format, Note


def save_slice(path, series, position, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez(file, series=series, position=position, pixels=pixels)


def series_folder(parent):
    """The series a and b of 22 slices each, mixed in three folders, and not in the order of their names."""
    from tests.support.phantoms import phantom  # not in a worker, which loads this file by its path

    for seed, series in enumerate("ab"):
        for position, pixels in enumerate(phantom(seed)[0].T):
            save_slice(parent / "data" / str(position % 3) / f"{series}{position}.slice", series, position, pixels)
    return parent / "data"


def _field(path, name):
    try:
        with np.load(path) as file:
            return file[name]
    except ValueError:
        raise Unreadable("corrupt", "damaged: it is no slice") from None


def _read(path):
    yield Note(SOURCE, str(_field(path, "series")))


def _read_together(paths):
    if log := os.environ.get("SLICES_LOG"):
        with open(log, "a") as visits:
            print(_field(paths[0], "series"), os.getpid(), file=visits)
    ordered = sorted(paths, key=lambda path: _field(path, "position"))
    first = _field(ordered[0], "pixels")
    header = Volume(shape=(len(paths), *first.shape), dtype=first.dtype.name)
    yield Stream(header, (_field(path, "pixels") for path in ordered))


slices = Format("slices", (".slice",), _read, _read_together)
