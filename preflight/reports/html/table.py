"""The data behind the case table, which the page's script sorts, filters and shows a page at a time."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypedDict

from preflight.measure.figures import ClassKey, voxels_by_class
from preflight.model.dataset import Case, Dataset
from preflight.model.text import encodable
from preflight.reports.escaping import clipped, plain
from preflight.reports.groups import CaseRow
from preflight.reports.html.addresses import Addresses
from preflight.reports.html.overview import Overview
from preflight.reports.wording import figure

_FINDINGS_A_CASE = 12
_FILES_NAMED, _FEWEST_FILES_NAMED = 60_000, 4
"""Over all cases, and of each."""
_CLASSES_NAMED = 8
_COLUMNS = ("Split", "Patient", "Series", "Shape", "Spacing", "Type", "Min intensity", "Max intensity", "Classes")

Cell = str | tuple[str, float]
"""Text, or text with the number by which it sorts."""


class Note(NamedTuple):
    """What a finding says of one case."""

    address: str
    """Empty for a finding that the page does not list."""
    severity: str
    check: str
    message: str


class Row(NamedTuple):
    id: str
    name: str
    """The id as it is shown, where that differs."""
    verdict: str
    checks: list[str]
    cells: list[Cell]
    splits: list[int]
    files: list[str]
    more_files: int
    notes: list[Note]
    voxels: dict[int, int]
    """By the index of a class."""
    millilitres: float
    """Of one voxel; 0 where that is not known."""
    readable: bool


class Contents(TypedDict):
    columns: list[str]
    """Those in which some case has something to show."""
    rows: list[Row]
    checks: list[str]
    splits: list[str]
    classes: list[str]


def contents(
    dataset: Dataset, rows: Sequence[CaseRow], overview: Overview, addresses: Addresses, listed: Collection[int]
) -> Contents:
    """`listed` holds the `id()` of each finding that is on the page."""
    trained = {split.name for split in dataset.splits if split.fold and split.role == "train"}
    cells = [[plain(_splits(row.splits, trained)), *_cells(row, dataset)] for row in rows]
    used = [index for index in range(len(_COLUMNS)) if any(line[index] for line in cells)]
    splits = {name: n for n, name in enumerate(dict.fromkeys(name for row in rows for name in row.splits))}
    classes = {found.key: n for n, found in enumerate(overview.classes)} if overview.has_voxels else {}
    most_files = max(_FEWEST_FILES_NAMED, _FILES_NAMED // len(rows))

    def data(row: CaseRow, line: list[Cell]) -> Row:
        case, name = row.case, plain(row.case.id)
        members = (name for path in case.files if path in dataset.files for name in dataset.files[path].members)
        files = list(dict.fromkeys([*case.files, *members]))
        notes = [
            Note(
                addresses.finding(f) * (id(f) in listed), f.severity.value, f.check, plain(clipped(row.message(f), 400))
            )
            for f in row.findings[:_FINDINGS_A_CASE]
        ]
        return Row(
            id=encodable(case.id),
            name="" if name == encodable(case.id) else name,
            verdict=row.verdict,
            checks=row.checks,
            cells=[line[index] for index in used],
            splits=[splits[split] for split in row.splits],
            files=[plain(path) for path in files[:most_files]],
            more_files=len(files[most_files:]),
            notes=notes,
            voxels=_voxels(case, classes),
            millilitres=_millilitres(case),
            readable=row.volume is not None,
        )

    return Contents(
        columns=[_COLUMNS[index] for index in used],
        rows=[data(row, line) for row, line in zip(rows, cells, strict=True)],
        checks=sorted({check for row in rows for check in row.checks}),
        splits=[plain(name) for name in splits],
        classes=[plain(found.name) for found in overview.classes if classes],
    )


def _cells(row: CaseRow, dataset: Dataset) -> list[Cell]:
    case, volume = row.case, row.volume
    dicom = file.dicom if volume and (file := dataset.files.get(volume.path)) else None
    low = min((image.stats.minimum for image in case.images), default=None)
    high = max((image.stats.maximum for image in case.images), default=None)
    return [
        plain(case.patient or "") if case.patient != case.id else "",
        plain(f"{dicom.modality} {dicom.description}".strip()) if dicom else "",
        (row.shape, math.prod(volume.shape)) if volume else "",
        (row.spacing, _finite(math.prod(volume.spacing))) if volume and volume.spacing else "",
        plain(volume.dtype) if volume else "",
        "" if low is None else (figure(low), _finite(low)),
        "" if high is None else (figure(high), _finite(high)),
        plain(_classes(case)),
    ]


def _splits(names: Sequence[str], trained: Collection[str]) -> str:
    """Cross-validation trains on a case in all folds but one, which is the one to name."""
    trains = [name for name in names if name in trained]
    if not trains[1:]:
        return ", ".join(names)
    return ", ".join([*(name for name in names if name not in trains), f"train in {len(trains)} folds"])


def _classes(case: Case) -> str:
    keys = list(voxels_by_class(case))
    names = [key if isinstance(key, str) else f"{key:g}" for key in keys]
    few = len(keys) <= (_CLASSES_NAMED // 2 if case.labels[1:] else _CLASSES_NAMED)
    return ", ".join(names) if few or not case.labels else f"{len(keys):,} in all"


def _voxels(case: Case, classes: Mapping[ClassKey, int]) -> dict[int, int]:
    """A labelled case has an entry for the first class even where it is absent, which tells it from one without."""
    if not (case.labels and classes):
        return {}
    return {0: 0} | {classes[key]: count for key, count in voxels_by_class(case).items() if key in classes}


def _millilitres(case: Case) -> float:
    label = case.labels[0] if case.labels else None
    spacing = label and (case.sidecar_spacings.get(label.path) or label.spacing)
    return _finite(math.prod(spacing) / 1000) if spacing and len(spacing) == 3 else 0


def _finite(value: float) -> float:
    return float(f"{value:.7g}") if abs(value) < 1e300 else 0
