"""The task that a worker runs for each picture."""

import functools
import math
import os
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from preflight.measure import drawing
from preflight.measure.drawing.labels import Labels
from preflight.measure.drawing.sampling import Source
from preflight.model.picture import Picture, PictureRequest, StoredVolume
from preflight.model.plugin import Format, Stream
from preflight.plugins.registry import Registry
from preflight.processes import worker

_RANDOM_ACCESS = ("hdf5", "npz")
"""Their arrays can be passed over unread, which matters where one file holds every case."""


def draw(payload: Any) -> Picture:
    request = msgspec.convert(payload, PictureRequest)
    formats = _formats(request.plugins)

    def source(stored: StoredVolume) -> Source:
        return Source(stored.volume, lambda: _slabs(stored, formats[stored.format]))

    image = source(request.image) if request.image else None
    labels = Labels([source(label) for label in request.labels], request.classes, request.are_masks)
    with np.errstate(all="ignore"):
        return drawing.draw(image, labels, request.pixels, thumbnail=request.thumbnail, reorients=request.reorients)


def _slabs(stored: StoredVolume, format: Format) -> Generator[NDArray[Any], None, None]:
    path = Path(os.fsdecode(stored.path))
    if not path.is_file():
        raise FileNotFoundError(f"{stored.volume.path} is gone")
    for item in format.read(path):
        if not isinstance(item, Stream):
            continue
        if item.header.key != stored.volume.key:
            if format.name not in _RANDOM_ACCESS:
                deque(item.slabs, maxlen=0)
        elif math.prod(item.header.shape) == math.prod(stored.volume.shape):
            for slab in item.slabs:
                worker.tick()
                yield np.ravel(slab)
            return
    raise ValueError(f"{stored.volume.where} has changed since it was scanned")


@functools.cache
def _formats(plugins: tuple[str, ...]) -> dict[str, Format]:
    registry = Registry()
    for plugin in plugins:
        registry.load(plugin)
    return registry.formats
