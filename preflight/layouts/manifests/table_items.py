"""The items of a table of paths. Its image and label columns are found by the files that their cells name."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from preflight.layouts.common import disk, looks, names
from preflight.layouts.common.columns import Columns, columns_of
from preflight.layouts.common.documents import Document
from preflight.layouts.common.draft import data_files
from preflight.layouts.common.sheets import Row, is_table, read_sheets
from preflight.layouts.common.tables import Table, is_no_path, note_rows, table_of
from preflight.layouts.manifests.items import Item
from preflight.layouts.manifests.paths import SAMPLE, Locator, is_data_path
from preflight.model.dataset_settings import several
from preflight.model.lists import majority, shown, thinned
from preflight.model.manifest import LeftOut
from preflight.model.plugin import Folder

_HEAD_BYTES = 1 << 16
_MOST_TABLES = 8
_MOST_FILES = 0.75


@dataclass(frozen=True, eq=False)
class PathTable:
    columns: Columns
    starts: dict[int, str]
    """For each column of paths, the folder from which they start."""
    images: list[int]
    labels: list[int]
    """The training target first."""
    certain: bool

    @property
    def table(self) -> Table:
        return self.columns.table

    @property
    def section(self) -> str | None:
        """The name of the sheet or the file, where that says which split it holds."""
        found = (self.table.sheet, names.stem(self.table.document.path))
        return next((name for name in found if names.split_in(name)), None)

    def inferred(self) -> list[str]:
        table = self.table
        notes = [
            table.choice("image", self.images, "--image-key"),
            table.choice("label", self.labels[:1], "--label-key"),
        ]
        used = [column for column in (*self.images, *self.labels) if self.starts[column]]
        notes += [f"the paths in column {table.called(column)} start from {self.starts[column]}/" for column in used]
        unused = [table.called(column) for column in self.starts if column not in (*self.images, *self.labels)]
        notes.append(f"columns of paths that are not used: {shown(unused, 8)}" if unused else "")
        return [*filter(None, notes), *self.columns.inferred()]


def chosen_tables(folder: Folder, named: Document | None, locator: Locator) -> list[PathTable]:
    """Those of the file that was named. In a folder, those at its top that pair most of its images with labels."""
    if folder.target:
        return _path_tables(folder, named, locator) if named else []
    paths = [path for path in folder.names if "/" not in path and is_table(path) and not names.is_hidden(path)]
    documents = (
        Document(folder.root, path, binding=False) for path in paths[:_MOST_TABLES] if _may_list_files(folder, path)
    )
    found = [listed for document in documents for listed in _path_tables(folder, document, locator)]
    asked = folder.settings.layout == "datalist"
    paired = sorted((listed for listed in found if listed.labels or asked), key=lambda listed: -len(listed.table.rows))
    roles = [names.split_in(listed.section or "") for listed in found]
    parts = [listed for listed, role in zip(found, roles, strict=True) if role in ("train", "val", "test")]
    are_parts = any(listed in paired for listed in parts) and all(
        roles.count(role) < 2 for role in ("train", "val", "test")
    )
    files = set(data_files(folder)) if paired else set()
    for tables in ([parts] if are_parts else []) + [paired[:1]] * (len(paired) == 1 or asked):
        own = {
            locator.peek(start, cell)
            for listed in tables
            for c, start in listed.starts.items()
            for cell in listed.table.values(c)
        }
        if asked or (files and len(own & files) >= _MOST_FILES * len(files)):
            return tables
    return []


def _may_list_files(folder: Folder, path: str) -> bool:
    """A look at its start spares parsing a large table of measurements."""
    with suppress(OSError):
        head = disk.first_bytes(folder.root / path, _HEAD_BYTES).replace(b"\0", b"").decode("latin-1")
        return path.lower().endswith(".xlsx") or any(map(is_data_path, re.findall(r"(?:\.\w+)+", head)))
    return False


def _path_tables(folder: Folder, document: Document, locator: Locator) -> list[PathTable]:
    """One for each sheet that lists images."""
    tables = [table_of(document, sheet, _is_path(folder)) for sheet in read_sheets(document, strict=True)]
    return [found for table in tables if table and (found := _with_roles(folder, table, locator)).images]


def _is_path(folder: Folder) -> Callable[[str], bool]:
    def is_path(cell: str) -> bool:
        if is_data_path(cell) or cell in folder.files:
            return True
        # A folder of DICOM, or a plugin's format.
        is_nested = "/" in cell.strip("/") and "://" not in cell
        return is_nested and disk.exists(folder.root / (folder.settings.base_dir or "") / cell)

    return is_path


def _with_roles(folder: Folder, table: Table, locator: Locator) -> PathTable:
    settings, is_path = folder.settings, _is_path(folder)
    cells = {column: table.values(column, sampled=True) for column in range(table.width)}
    cells = {c: own for c, own in cells.items() if c == table.key or majority([is_path(cell) for cell in own])}
    found = {column: locator.start(own, table.title(column)) for column, own in cells.items()}
    starts = {column: locator.default if start is None else start for column, start in found.items()}
    samples = {
        column: [locator.peek(starts[column], cell) for cell in thinned(own, SAMPLE)] for column, own in cells.items()
    }
    folder.read(path for paths in samples.values() for path in paths)
    # Other tables of paths, such as of reports, hold no image; and a column of bare names may repeat one of paths.
    usable = [c for c in cells if _holds_images(folder, samples[c]) and not _repeats(c, samples, found)] or [table.key]
    images = [c for name in several(settings.image_key) if (c := table.find(name)) in cells]
    labels = [c for name in several(settings.label_key or ()) if (c := table.find(name)) in cells]
    free = [column for column in usable if column not in (*images, *labels)]
    titled = {role: [c for c in free if names.key_role(table.title(c)) == role] for role in ("image", "label", None)}
    masks = [column for column in (*titled[None], *titled["image"]) if _look_like_masks(folder, samples[column])]
    label_is_named = settings.label_key and table.find(settings.label_key) is not None
    if not label_is_named:
        labels = sorted(titled["label"], key=lambda c: (names.label_rank(table.title(c)), len(table.title(c))))
        labels += [c for c in masks if c in titled[None] or not labels] if images or set(free) - set(masks) else []
        labels = labels or _named_like_masks(titled[None], samples)
        labels = labels if images or set(free) - set(labels) else []
    rest = [column for column in free if column not in labels and names.key_role(table.title(column)) != "helper"]
    there = [
        column
        for column in rest
        if found[column] is not None or (column in titled["image"] and "/" in cells[column][0])
    ]
    if there and not labels and not label_is_named:  # masks that were not downloaded
        labels = [
            column for column in rest if column not in there and column in titled[None] and "/" in cells[column][0]
        ][:1]
    candidates = [column for column in there or rest if column not in titled["label"]] or there or rest
    certain = bool(images) or len(candidates) == 1 or set(candidates) <= set(titled["image"]) or bool(labels)
    columns = columns_of(table, settings, taken=cells, classified=not labels, listed=True)
    if not labels and not columns.classes:  # a column of labels in which nothing was written
        empty = (column for column in range(table.width) if not table.values(column))
        labels = [column for column in empty if names.key_role(table.title(column)) == "label"][:1]
        starts.update(dict.fromkeys(labels, locator.default))
    return PathTable(columns, starts, images or candidates, labels, certain)


def _holds_images(folder: Folder, paths: Sequence[str]) -> bool:
    return any(path in folder.files or is_data_path(path) or disk.is_folder(folder.root / path) for path in paths)


def _repeats(column: int, samples: dict[int, list[str]], found: dict[int, str | None]) -> bool:
    return any(samples[other] == samples[column] for other in samples if other < column and found[other] is not None)


def _look_like_masks(folder: Folder, paths: Sequence[str]) -> bool:
    return looks.mostly_labels(looks.only_volume(folder.files[path]) for path in paths if path in folder.files)


def _named_like_masks(columns: Sequence[int], samples: dict[int, list[str]]) -> list[int]:
    """For masks whose values do not show it, such as JPEG files, or that are missing."""
    said = {
        c: sum(word in names.LABEL_WORDS for path in paths for word in names.words(path)) / max(len(paths), 1)
        for c, paths in samples.items()
    }
    return [column for column in columns if said[column] > min(said.values()) + 0.5]


def table_items(listed: PathTable, locator: Locator) -> tuple[list[Item], list[LeftOut]]:
    """The items, and the rows that give none."""
    table, columns = listed.table, listed.columns
    groups = {row.line: group for group in columns.groups() if not group.fold for row in group.rows}
    section = next((group.name for group in groups.values() if group.role == "train"), listed.section or "training")
    role = names.split_in(section) or "other"
    items, lost = [], []
    table.note_long_rows()

    def paths(row: Row, own: Sequence[int]) -> list[str]:
        cells = [(column, row.cell(column)) for column in own if not is_no_path(row.cell(column))]
        return [
            locator.resolve(listed.starts[c], cell, table.document, table.place(row), row.line) for c, cell in cells
        ]

    for row in table.rows:
        labels, group = paths(row, listed.labels[:1]), groups.get(row.line)
        if absent := [column for column in listed.images if is_no_path(row.cell(column))]:
            partner = f" for {labels[0]}" if labels else ""
            lost.append((row.line, f"{table.lack(row, absent[0])}; the path of an image is expected{partner}"))
            continue
        item = Item(
            source=table.document.path,
            section=group.name if group else section,
            role=group.role if group else role,
            place=table.place(row),
            line=row.line,
            images=paths(row, listed.images),
            labels=labels,
            helpers=paths(row, listed.labels[1:]),
            no_label=table.lack(row, listed.labels[0]) if listed.labels and not labels else None,
            category=columns.category_of(row),
            patient=columns.patient_of(row),
        )
        items.append(item)
    note_rows(table.document, lost, "Write the path, or remove the row.", binding=True)
    dropped = [LeftOut(path=table.document.path, line=n, reason="it names no image", kind="reported") for n, _ in lost]
    return items, [*dropped, *table.left_out()]
