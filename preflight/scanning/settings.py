"""Apply the user's dataset settings to what a layout found, and add the patients and splits that it left open."""

from typing import Any

from msgspec.structs import replace

from preflight.layouts.dicom.patients import with_tagged_patients
from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.plugin import Folder
from preflight.scanning.annotations import with_annotations
from preflight.scanning.patients import with_patients
from preflight.scanning.scribbles import with_not_drawn
from preflight.scanning.splits import with_splits


def with_settings(dataset: Dataset, folder: Folder) -> Dataset:
    settings = folder.settings
    dataset = dataset if settings.patient else with_tagged_patients(dataset, folder.files)
    dataset = replace(dataset, cases=with_patients(dataset.cases, settings.patient), **_stated(settings))
    dataset = with_annotations(with_splits(with_not_drawn(dataset), folder), folder)
    if dataset.label_kind == "classification" and settings.classes:
        return replace(dataset, classes=settings.image_classes)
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
