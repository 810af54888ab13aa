"""Apply the user's dataset settings to what a layout found, and add the patients and splits that it left open."""

import textwrap
from typing import Any

from msgspec.structs import replace

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.plugin import Folder
from preflight.scanning.patients import with_patients
from preflight.scanning.splits import find_splits

_MOST_SOURCES_SHOWN = 200
"""In characters."""


def with_settings(dataset: Dataset, folder: Folder) -> Dataset:
    settings = folder.settings
    dataset = replace(dataset, cases=with_patients(dataset.cases, settings.patient), **_stated(settings))
    # A known trainer takes its splits from its own files, which the layout has read.
    if settings.splits or not (dataset.splits or dataset.trainer):
        return _with_splits(dataset, folder)
    return dataset


def _stated(settings: DatasetSettings) -> dict[str, Any]:
    """The fields of Dataset that the user has set."""
    classes = settings.class_names
    fields = {
        "classes": classes,
        "classes_source": classes and "the classes setting",
        "label_kind": None if settings.label_kind == "none" else settings.label_kind,
        "unlabelled": settings.label_kind in ("none", "classification"),
        "patients_known": bool(settings.patient),
        "expected_shape": tuple(size if isinstance(size, int) else None for size in settings.shape or ()),
        "expected_rank": settings.rank,
        "expected_dtype": settings.dtype,
        "patch_size": settings.patch_size,
    }
    return {name: value for name, value in fields.items() if value}


def _with_splits(dataset: Dataset, folder: Folder) -> Dataset:
    found = find_splits(folder, dataset)
    lacking = {gap.case for gap in dataset.gaps if gap.is_label and not gap.nearest}
    tests = (split.cases for split in found.splits if split.role == "test")
    # A test set may have no labels, but one that has some is meant to have all.
    excused = {id for ids in tests if lacking.issuperset(ids) for id in ids} | found.unlabelled
    paths = dict.fromkeys(document.path for document in found.documents)
    sources = ", ".join(dict.fromkeys(split.source for split in found.splits))
    inferred = [f"splits: {textwrap.shorten(sources, _MOST_SOURCES_SHOWN, placeholder=' ...')}"] if sources else []
    return replace(
        dataset,
        splits=tuple(found.splits),
        gaps=(*(gap for gap in dataset.gaps if not (gap.is_label and gap.case in excused)), *found.gaps),
        strays=tuple(stray for stray in dataset.strays if stray.path not in paths),
        flaws=(*dataset.flaws, *(flaw for document in found.documents for flaw in document.flaws)),
        documents=tuple(dict.fromkeys((*dataset.documents, *paths))),
        inferred=(*dataset.inferred, *inferred),
    )
