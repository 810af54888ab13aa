"""Recognise the labels of a detection dataset, so that the report can say that they were not checked."""

import re
from contextlib import suppress

from msgspec.structs import replace

from preflight.layouts.common import disk, names
from preflight.model.dataset import Dataset
from preflight.model.lists import grouped, thinned
from preflight.model.plugin import Folder

_HEAD_BYTES = 1 << 20
_MOST_OPENED = 200
_SAMPLE = 8
_FORMATS = {
    ".xml": ("Pascal VOC", re.compile(rb"<annotation[\s>].*<(bndbox|size)>", re.DOTALL)),
    ".json": (
        "COCO",
        re.compile(
            rb'"(images|annotations)"\s*:\s*\[\s*\{.{0,9999}?"(file_name|image_id|segmentation)"\s*:', re.DOTALL
        ),
    ),
    ".txt": ("YOLO", re.compile(rb"\A[0-9]+( [01]\.[0-9e-]+){4}")),
}


def with_annotations(dataset: Dataset, folder: Folder) -> Dataset:
    """A few files speak for those of their folder that have the same ending."""
    if not dataset.cases or dataset.trainer or any(case.labels for case in dataset.cases):
        return dataset
    paths = (p for p in folder.names if names.ending(p).lower() in _FORMATS and not names.is_hidden(p))
    found: dict[str, tuple[str, ...]] = {}
    for (_, ending), own in list(grouped(paths, lambda p: (names.parent(p), names.ending(p).lower())).items())[
        :_MOST_OPENED
    ]:
        name, mark = _FORMATS[ending]
        sample = thinned(own, _SAMPLE)
        if marked := [path for path in sample if _has(folder, path, mark)]:
            found[name] = (*found.get(name, ()), *(marked if len(sample) == len(own) else own))
    if not found or any(gap.is_label for gap in dataset.gaps):
        return dataset
    documents = (*dataset.documents, *(path for own in found.values() for path in own))
    return replace(dataset, annotations=found, unlabelled=True, documents=tuple(dict.fromkeys(documents)))


def _has(folder: Folder, path: str, mark: re.Pattern[bytes]) -> bool:
    with suppress(OSError):
        return bool(mark.search(disk.first_bytes(folder.root / path, _HEAD_BYTES)))
    return False
