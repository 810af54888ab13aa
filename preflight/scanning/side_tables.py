"""Tables beside the data, whose rows name cases: their splits, patients and classes."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from preflight.layouts.common import names
from preflight.layouts.common.columns import (
    Columns,
    columns_of,
    merged,
    named_columns,
    no_such_column,
    repeats_by_design,
    unmatched_columns,
)
from preflight.layouts.common.documents import Document
from preflight.layouts.common.sheets import Row, is_table, plain_number, read_sheets
from preflight.layouts.common.tables import Table, is_missing, note_rows, table_of
from preflight.layouts.manifests.paths import is_data_path
from preflight.model.dataset import Case, Category, Dataset
from preflight.model.lists import majority
from preflight.model.manifest import LeftOut, Unmatched
from preflight.model.plugin import Folder
from preflight.scanning.split_lists import CaseIndex, Entries, is_list_name, named_by_file

_MOST_TABLES = 16
_MOST_DEPTH = 2
_MANIFESTS = ("datalist", "decathlon", "nnunet-v1")
"""These layouts look for the named columns themselves."""
_FEWEST_ENTRIES = 3


def likely_tables(paths: Sequence[str]) -> list[str]:
    """Those near the top, but for the results of a run."""
    tables = [path for path in paths if is_table(path) and path.count("/") <= _MOST_DEPTH]
    kept = [
        p for p in tables if not names.is_hidden(p) and (names.OUTPUT_WORDS | {"submission"}).isdisjoint(names.words(p))
    ]
    return sorted(kept, key=lambda path: path.count("/"))[:_MOST_TABLES]


class SideTables:
    def __init__(self, dataset: Dataset, folder: Folder, index: CaseIndex) -> None:
        self._dataset, self._settings, self._index = dataset, folder.settings, index
        self._by_folder = dataset.layout == "class-folders"
        has_labels = any(case.labels or case.class_labels or case.category for case in dataset.cases)
        expects_labels = dataset.trainer or any(gap.is_label for gap in dataset.gaps) or self._by_folder
        self._classified = not (
            has_labels or expects_labels or self._settings.label_kind not in (None, "classification")
        )
        self._lost: list[LeftOut] = []
        self._seen: list[Table] = []
        self._used: list[Columns] = []

    def lists(self, document: Document, *, insisted: bool) -> list[Entries]:
        """The lists in a table. It has none, and is not used, where it tells nothing of these cases."""
        is_list, lists = insisted or is_list_name(document.path), []
        for sheet in read_sheets(document, strict=insisted):
            table = table_of(document, sheet, self._names_case)
            if table := table or (table_of(document, sheet, _is_id) if is_list and not sheet.name else None):
                lists += self._take(table, insisted, is_list)
        return lists

    def _names_case(self, cell: str) -> bool:
        """A table that counts the files of each folder names no case."""
        is_folder = self._index.is_folder(cell) and (
            self._by_folder or cell.lower() in names.SPLIT_WORDS or names.folder_role(cell)
        )
        return not is_folder and bool(self._index.find_cell(cell))

    def _take(self, table: Table, insisted: bool, is_list: bool) -> list[Entries]:
        paths = [
            c for c in range(table.width) if majority([is_data_path(cell) for cell in table.values(c, sampled=True)])
        ]
        columns = columns_of(
            table, self._settings, taken={table.key, *paths}, classified=self._classified, listed=False
        )
        groups, known = columns.groups(), {cell for cell in table.values(table.key) if self._names_case(cell)}
        whole = _as_a_whole(table)
        if known:
            self._seen.append(table)
        tells = groups or columns.classes or columns.patient is not None or (is_list and whole.role != "other")
        if not tells or not (is_list or len(known) >= min(_FEWEST_ENTRIES, len(self._dataset.cases))):
            return []
        if known:
            self._used.append(columns)
        table.note_long_rows()
        nameless = [row for row in table.rows if is_missing(row.cell(table.key))]
        faults = [(row.line, f"{table.lack(row, table.key)}; a case is expected") for row in nameless]
        note_rows(table.document, faults, "Write the case, or remove the row.", binding=insisted)
        self._lost += [
            LeftOut(path=table.document.path, line=row.line, reason="it names no case", kind="reported")
            for row in nameless
        ]
        repeats = repeats_by_design(table)

        def entries(name: str, role: names.SplitRole, fold: str, rows: Sequence[Row]) -> Entries:
            named = [row for row in rows if not is_missing(row.cell(table.key))]
            cells = [row.cell(table.key) for row in named]
            lines = {row.cell(table.key): row.line for row in named}
            return Entries(name, role, list(lines) if repeats else cells, fold, whole.labelled, lines)

        found = [entries(*group) for group in groups]
        role = whole.role if is_list and not groups else "other"
        return [*found, entries(whole.name, role, whole.fold, table.rows)]

    def applied(self, dataset: Dataset) -> Dataset:
        """The dataset with what the tables that were read say of its cases."""
        patients: dict[str, str] = {}
        categories: dict[str, Category] = {}
        for columns in self._used:
            own: dict[str, list[Category]] = defaultdict(list)
            roles = {row.line: group.role for group in columns.groups() if not group.fold for row in group.rows}
            usual = _as_a_whole(columns.table).role
            for row in columns.table.rows:
                patient, category = columns.patient_of(row), columns.category_of(row)
                ids = self._index.find_cell(row.cell(columns.table.key)) if patient or category else ()
                for id in self._index.within(ids, roles.get(row.line, usual)):
                    patients.update({id: patient} if patient and id not in patients else {})
                    own[id] += [category] if category else []
            categories = {id: merged(found) for id, found in own.items() if found} | categories
        patients = {} if self._settings.patient else patients

        def filled(case: Case) -> Case:
            category = categories.get(case.id) or case.category or (_of_folder(case) if self._by_folder else None)
            return replace(case, patient=patients.get(case.id, case.patient), category=category)

        classified = bool(categories) and not any(case.labels for case in dataset.cases) and not dataset.trainer
        unmatched = () if dataset.layout in _MANIFESTS else self._unmatched()
        found = named_columns(self._seen, self._settings)
        return replace(
            dataset,
            cases=tuple(map(filled, dataset.cases)) if patients or categories or self._by_folder else dataset.cases,
            patients_known=dataset.patients_known or bool(patients),
            label_kind="classification" if classified else dataset.label_kind,
            unlabelled=dataset.unlabelled or classified,
            inferred=(*dataset.inferred, *(note for columns in self._used for note in columns.inferred())),
            left_out=(
                *dataset.left_out,
                *self._lost,
                *(item for columns in self._used for item in columns.table.left_out()),
            ),
            unmatched=(*(item for item in dataset.unmatched if item.value not in found), *unmatched),
        )

    def _unmatched(self) -> list[Unmatched]:
        headers, found = [table.header for table in self._seen], named_columns(self._seen, self._settings)
        unmatched = list(unmatched_columns(self._settings, headers, found))
        key = self._settings.label_key
        if key and self._classified and self._used and all(table.find(key) is None for table in self._seen):
            unmatched.append(no_such_column("--label-key", key, headers))
        return unmatched


def _as_a_whole(table: Table) -> Entries:
    """What the name of its sheet or file says."""
    return named_by_file(table.sheet if names.split_in(table.sheet) else table.document.path, ())


def _of_folder(case: Case) -> Category | None:
    home = names.parent(case.files[0]) if case.files else ""
    is_class = home and names.base(home).lower() not in names.SPLIT_WORDS
    return Category(names=(plain_number(names.base(home)),), source=home) if is_class else None


def _is_id(cell: str) -> bool:
    """For a list of which no case exists. Headers have no numbers or end in "ID", and titles are sentences."""
    return bool(names.numbers(cell)) and " " not in cell and names.words(cell)[-1] not in ("id", "ids", "name")
