"""A dataset's facts into the profile that a report saves."""

import hashlib
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from preflight.model.dataset import Case, Dataset
from preflight.model.profile import ArrayProfile, CaseProfile, ClassProfile, Profile
from preflight.model.text import encodable
from preflight.model.volume import Volume

_MOST_CHANNELS = 4
_MOST_CLASSES = 256


def profile_of(dataset: Dataset, *, to_save: bool = False) -> Profile:
    """A short PatientID can be guessed from its digest, so one that is `to_save` has no DICOM patients."""
    firsts = {case.id: dataset.files.get(case.files[0]) for case in dataset.cases if case.files}
    tagged = {id: file.dicom.patient for id, file in firsts.items() if file and file.dicom}

    def patient(case: Case) -> str | None:
        if case.id in tagged and (case.patient is None or case.patient in tagged):  # else the user has named them
            return None if to_save else tagged[case.id] or None
        return case.patient and encodable(case.patient)

    return Profile(
        folder=hashlib.sha256(os.fsencode(os.path.join(dataset.root, dataset.name))).hexdigest()[:16],
        channels=tuple(map(encodable, dataset.channels)),
        classes={value: encodable(name) for value, name in (dataset.classes or {}).items()},
        patients_known=dataset.patients_known,
        cases=tuple(_case(case, patient(case)) for case in dataset.cases),
    )


def _case(case: Case, patient: str | None) -> CaseProfile:
    images = (
        _array(image, percentiles=_rounded(image.stats.percentiles), signature=image.signature) for image in case.images
    )
    return CaseProfile(
        id=encodable(case.id),
        patient=patient,
        scan=case.scan and encodable(case.scan),
        images=tuple(images),
        labels=tuple(_array(label, classes=_classes(label, case)) for label in case.labels),
    )


def _array(volume: Volume, **fields: Any) -> ArrayProfile:
    grid = volume.geometry
    if grid and math.isfinite(sum(map(sum, (grid.spacing, grid.origin, *grid.axes)))):
        fields.update(
            spacing=_rounded(grid.spacing), origin=_rounded(grid.origin), axes=tuple(map(_rounded, grid.axes))
        )
    minimum, maximum = _rounded((volume.stats.minimum, volume.stats.maximum))
    return ArrayProfile(
        path=encodable(volume.path),
        key=volume.key and encodable(volume.key),
        name=volume.name and encodable(volume.name),
        digest=volume.stats.digest,
        shape=volume.shape,
        dtype=volume.dtype,
        first_axis_fastest=volume.first_axis_fastest,
        channel_axis=volume.channel_axis,
        minimum=minimum,
        maximum=maximum,
        **fields,
    )


def _rounded(numbers: Iterable[float]) -> tuple[float, ...]:
    return tuple(float(f"{number:.6g}") if math.isfinite(number) else 0.0 for number in numbers)


def _classes(label: Volume, case: Case) -> tuple[ClassProfile, ...]:
    entries = [entry for entry in label.stats.classes or () if entry.value]
    if not entries or len(entries) > _MOST_CLASSES:
        return ()
    values, ranks = label.stats.grid.values().ravel(), _ranks(case, label)
    found = []
    for entry in entries:
        under = ranks[:, values == entry.value] if ranks is not None else np.zeros((0, 0))
        figures = zip(under.mean(1).tolist(), under.std(1).tolist(), strict=True) if under.size else ()
        found.append(
            ClassProfile(
                value=entry.value,
                voxels=entry.count,
                box=entry.box,
                centroid=tuple(round(position, 1) for position in entry.centroid),
                samples=under.shape[1],
                brightness=tuple((round(mean, 3), round(deviation, 3)) for mean, deviation in figures),
            )
        )
    return tuple(found)


def _ranks(case: Case, label: Volume) -> "np.ndarray[Any, Any] | None":
    """By channel and sample. Equal values share the middle of their ranks."""
    images = [image for image in case.images if image.spatial_shape == label.spatial_shape]
    channels = [channel for image in images for channel in image.channels or (image.stats,)][:_MOST_CHANNELS]
    if not channels or any(channel.grid.shape != label.stats.grid.shape for channel in channels):
        return None
    rows = []
    for channel in channels:
        codes = channel.grid.ranks().ravel()
        counts = np.bincount(codes)
        rows.append(((counts.cumsum() - counts / 2) / codes.size).take(codes))
    return np.array(rows)
