"""What a scan is compared with: a dataset that the user trusts, or a JSON report that was saved from one."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from preflight.measure.profile import profile_of
from preflight.model.dataset import Case, CaseChange, Dataset, Reference
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import UsageError
from preflight.model.geometry import Geometry
from preflight.model.own_files import HEAD_BYTES, is_own_file
from preflight.model.profile import ArrayProfile, CaseProfile, Profile
from preflight.model.stats import ClassStats, Grid, Stats
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.scanning.arranging import DatasetReader

_HEADER = ("shape", "dtype", "spacing", "origin", "axes")
_NO_SAMPLES = Grid((), b"", b"")


class _SavedReport(msgspec.Struct):
    schema_version: int
    command: str
    profile: Profile | None = None


def read_reference(target: Path, gate: Gate, reading: ReadOptions, settings: DatasetSettings) -> Profile | None:
    """None for a report that was saved without a profile. `settings` describe the other dataset, where they fit it."""
    if os.path.isfile(target):
        try:
            with target.open("rb") as stream:
                if is_own_file(head := stream.read(HEAD_BYTES)):
                    return _saved(target, head + stream.read())
        except OSError as error:
            raise UsageError(f"--against: cannot read {target}: {error.strerror}") from None
    for tried in (replace(settings, splits=(), layout=None), DatasetSettings(patient=settings.patient)):
        with DatasetReader(target, Gate(gate.registry), reading, tried) as reader:
            dataset = reader.dataset()
        if any(case.images or case.labels for case in dataset.cases):
            return profile_of(dataset)
    raise UsageError(f"--against takes a dataset or a JSON report of one, and no case was found in {target}")


def _saved(target: Path, content: bytes) -> Profile | None:
    import json  # unlike msgspec, it reads the UTF-16 that PowerShell saves

    try:
        report = msgspec.convert(json.loads(content), _SavedReport, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"--against takes the JSON report of a scan, and {target} is not one: {error}") from None
    if report.command not in ("scan", "fix") and report.profile is None:
        raise UsageError(f"--against takes the report of a scan, and {target} is one of `preflight {report.command}`")
    return report.profile


def with_reference(dataset: Dataset, target: Path, theirs: Profile | None) -> Dataset:
    name = os.path.basename(os.path.abspath(target))
    name = encodable(str(target) if name == dataset.name else name)
    if theirs is None:
        return replace(dataset, reference=Reference(name=name))
    ours = profile_of(dataset)
    now = {case.id: case for case in ours.cases}
    kept = sum(case.id in now and not _digests(case).isdisjoint(_digests(now[case.id])) for case in theirs.cases)
    is_earlier = ours.folder == theirs.folder or 2 * kept >= max(len(theirs.cases), 1)
    reference = Reference(
        name=name,
        profile=theirs,
        cases=tuple(map(_case, theirs.cases)),
        patients={case.id: case.patient for case in ours.cases if case.patient},
        changes=tuple(_changes(theirs, ours)) if is_earlier else None,
    )
    return replace(dataset, reference=reference)


def _digests(case: CaseProfile) -> set[str]:
    """Blank arrays are equal by chance."""
    return {array.digest for array in (*case.images, *case.labels) if array.minimum != array.maximum}


def _changes(before: Profile, after: Profile) -> Iterator[CaseChange]:
    then, now = ({case.id: case for case in profile.cases} for profile in (before, after))
    gone = {frozenset(_digests(case)): id for id, case in then.items() if id not in now and _digests(case)}
    renamed = set()
    for id, case in now.items():
        if id in then:
            yield from _differences(then[id], case)
        elif earlier := gone.pop(frozenset(_digests(case)), None):
            renamed.add(earlier)
            yield CaseChange("renamed", id, detail=earlier)
        else:
            yield CaseChange("added", id)
    yield from (CaseChange("removed", id) for id in then if id not in now and id not in renamed)


def _differences(before: CaseProfile, after: CaseProfile) -> Iterator[CaseChange]:
    for role, then, now in (("image", before.images, after.images), ("label", before.labels, after.labels)):
        if len(then) != len(now):
            yield CaseChange("files", after.id, detail=f"{len(then)} to {len(now)} readable {role}s")
            continue
        for old, new in zip(then, now, strict=True):
            if old.digest != new.digest:
                yield CaseChange("voxels", after.id, new.path)
            if fields := [name for name in _HEADER if getattr(old, name) != getattr(new, name)]:
                yield CaseChange("header", after.id, new.path, ", ".join(fields))


def _case(case: CaseProfile) -> Case:
    images, labels = (tuple(map(_volume, arrays)) for arrays in (case.images, case.labels))
    return Case(id=case.id, images=images, labels=labels, patient=case.patient, scan=case.scan)


def _volume(array: ArrayProfile) -> Volume:
    classes = tuple(ClassStats(found.value, found.voxels, found.box, found.centroid) for found in array.classes)
    figures = math.prod(array.shape), array.minimum, array.maximum, 0, 0, not array.percentiles, array.digest
    has_grid = array.spacing and array.origin and array.axes
    return Volume(
        path=array.path,
        key=array.key,
        name=array.name,
        shape=array.shape,
        dtype=array.dtype,
        first_axis_fastest=array.first_axis_fastest,
        channel_axis=array.channel_axis,
        geometry=msgspec.convert((array.spacing, array.origin, array.axes), Geometry) if has_grid else None,
        measured=Stats(*figures, array.percentiles, _NO_SAMPLES, None, None if array.percentiles else classes),
        signature=array.signature,
    )
