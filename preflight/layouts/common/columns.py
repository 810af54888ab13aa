"""Find a table's columns of patients, splits and classes, or take those that the user names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from preflight.layouts.common import names
from preflight.layouts.common.names import SplitRole
from preflight.layouts.common.sheets import Row, plain_number
from preflight.layouts.common.tables import Table, counts_rows, described, is_missing
from preflight.model.dataset import Category
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import did_you_mean
from preflight.model.lists import grouped, majority, shown
from preflight.model.manifest import Unmatched

MOST_FOLDS = 16

_PATIENT = re.compile(
    r"(patient|paciente|paziente|subject|subj|participant|person)(en)?(id|uid|no|nr|number|code|name)?|pid|mrn"
)
_SPLIT = re.compile(r"(data)?(split|set|subset|partition)")
_FOLD = re.compile(r"(k|cv|val|strat)?fold(id|index|number)?|split|partition")
_CLASS = [
    re.compile(rf"({words})(e?s)?(id|idx|index|name|labels?)?")
    for words in ("label|class|target|y|gt|groundtruth", "category|diagnosis|dx|finding|grade|pathology")
]
_TRUTH_VALUES = frozenset({"0", "1", "yes", "no", "y", "n", "true", "false"})
_MOST_TITLES_SHOWN = 12
_FEWEST_ROWS_A_CLASS = 2
_RARE = 0.2


class Group(NamedTuple):
    """The rows of one split."""

    name: str
    role: SplitRole
    fold: str
    rows: Sequence[Row]


@dataclass(frozen=True)
class Columns:
    table: Table
    patient: int | None
    splits: Sequence[int]
    """Several where each is one fold."""
    classes: Sequence[int]
    """Several where each is one class, with 0 or 1."""
    certain: bool
    """The classes are those that training takes."""

    def patient_of(self, row: Row) -> str | None:
        cell = "" if self.patient is None else row.cell(self.patient)
        return None if is_missing(cell) else plain_number(cell)

    def category_of(self, row: Row) -> Category | None:
        if not self.classes:
            return None
        cells = [plain_number(row.cell(column)) for column in self.classes]
        missing = next((described(cell) for cell in cells if is_missing(cell)), None)
        if len(cells) > 1:
            found = [
                self.table.title(c) or str(c + 1) for c, cell in zip(self.classes, cells, strict=True) if cell == "1"
            ]
        else:
            found = [] if missing else [_decimal(name.strip()) for name in cells[0].split("|")]
        source = self.table.document.path
        return Category(names=tuple(found), source=source, line=row.line, missing=missing, certain=self.certain)

    def groups(self) -> list[Group]:
        """A row whose cell names no split is in none."""
        groups: list[Group] = []
        for number, column in enumerate(self.splits):
            parts = _parts(self.table.rows, column)
            roles = {value: role_of(value) for value in parts}
            if not any(roles.values()):
                groups += _folds(parts)
                continue
            largest = max(parts, key=lambda value: len(parts[value]))
            if "train" not in roles.values():  # in a language that has only "val" or "test" in common with English
                roles[largest] = roles[largest] or "train"
            fold, of = (str(number), f" of {self.table.called(column)}") if len(self.splits) > 1 else ("", "")
            groups += [Group(f'"{value}"{of}', roles[value] or "other", fold, parts[value]) for value in parts]
        return groups

    def inferred(self) -> list[str]:
        found = {"patient": [] if self.patient is None else [self.patient], "split": self.splits, "class": self.classes}
        return [self.table.choice(role, columns, f"--{role}-column") for role, columns in found.items() if columns]


def columns_of(
    table: Table, settings: DatasetSettings, *, taken: Collection[int], classified: bool, listed: bool
) -> Columns:
    """`taken` are the columns of paths or ids. `listed` says that the table is the one which training reads."""
    titles = {column: "".join(names.words(table.title(column))) for column in range(table.width)}
    free = [column for column in titles if column not in taken]
    patients = _named(table, settings.patient_column)
    if patients is None:
        patients = [c for c in titles if is_patient_title(titles[c]) and _tells_patients(table.values(c))]
    splits = _named(table, settings.split_column)
    if splits is None:
        splits = [column for column in free if _names_splits(table.values(column), titles[column])]
        splits = splits or [c for c in free if _FOLD.fullmatch(titles[c]) and _are_folds(table.values(c))][:1]
    classes = _named(table, settings.class_column or (settings.label_key if classified else None))
    certain = classes is not None
    if classes is None and classified:
        rest = [c for c in free if c not in (*patients, *splits) and table.values(c, sampled=True)]
        classes = [column for pattern in _CLASS for column in rest if pattern.fullmatch(titles[column])][:1]
        certain = listed and (bool(classes) or not table.header)
        classes = classes or _classes_by_cells(table, rest)
    return Columns(table, next(iter(patients), None), splits, classes or (), certain)


def is_patient_title(title: str) -> bool:
    return bool(_PATIENT.fullmatch("".join(names.words(title))))


def role_of(cell: str) -> SplitRole | None:
    """The split that a cell names, in any form of the word."""
    found = [word for word in names.words(cell) if not word.isdigit()] if len(cell) < 32 else []
    if len(found) > 2:
        return None
    if len(found) == 1 and re.fullmatch("(un)?labell?ed", found[0]):
        return "train"
    stems = (re.match(r"train|valid|test|$", re.sub("^eval.*", "valid", word)) for word in found if word[:5] != "testi")
    return names.split_role([*found, *(stem[0] for stem in stems if stem)])


def unmatched_columns(
    settings: DatasetSettings, headers: Sequence[Sequence[str]], used: Collection[str]
) -> Iterator[Unmatched]:
    """`used` are the names that were found."""
    wanted = {"patient": settings.patient_column, "split": settings.split_column, "class": settings.class_column}
    for role, name in wanted.items():
        if name is not None and name not in used:
            yield no_such_column(f"--{role}-column", name, headers)


def named_columns(tables: Iterable[Table], settings: DatasetSettings) -> set[str]:
    wanted = [name for name in (settings.patient_column, settings.split_column, settings.class_column) if name]
    return {name for table in tables for name in wanted if any(map(table.values, _named(table, name) or ()))}


def no_such_column(flag: str, name: str, headers: Sequence[Sequence[str]]) -> Unmatched:
    titles = list(dict.fromkeys(title for header in headers for title in header if title))
    if not headers:
        fix = "Put the table in the dataset's folder, or give it with --splits."
        return Unmatched(flag=flag, value=name, detail="names a column, and no table names these cases", fix=fix)
    there = f"there are {shown(titles, _MOST_TITLES_SHOWN)}" if titles else "the table has no header"
    detail = "is a column without a value that fits" if name in titles else f"names no column; {there}"
    fix = f"Give the column's header, or its number from 1.{'' if name in titles else did_you_mean(name, titles)}"
    return Unmatched(flag=flag, value=name, detail=detail, fix=fix)


def repeats_by_design(table: Table) -> bool:
    """Whether many cases have several different rows, such as one for each finding or box."""
    rows = Counter(cells[table.key] for cells in {tuple(row.cells) for row in table.rows} if len(cells) > table.key)
    return sum(count > 1 for count in rows.values()) > max(1, _RARE * len(rows))


def merged(categories: Sequence[Category]) -> Category:
    """The classes of an image that several rows name."""
    first = next((category for category in categories if category.missing), categories[0])
    found = tuple(dict.fromkeys(name for category in categories for name in category.names))
    lines = tuple(dict.fromkeys(c.line for c in categories if c.line)) if len({c.names for c in categories}) > 1 else ()
    return replace(first, names=found, disagreeing=lines)


def _named(table: Table, name: str | None) -> list[int] | None:
    return None if name is None else [column for column in [table.find(name)] if column is not None]


def _decimal(cell: str) -> str:
    return cell.replace(",", ".") if re.fullmatch(r"-?[0-9]+,[0-9]+", cell) else cell


def _tells_patients(cells: Sequence[str]) -> bool:
    """Not "anonymous" throughout, and not whether the person is a patient."""
    values = {cell.lower() for cell in cells}
    return len(values) > 1 and not values <= _TRUTH_VALUES


def _names_splits(cells: Sequence[str], title: str) -> bool:
    counts = Counter(cells)
    if len(counts) > 4 * MOST_FOLDS or 2 * sum(any(map(str.isdigit, cell)) for cell in counts) > max(len(cells), 4):
        return False  # ids such as train_001
    roles: dict[SplitRole | None, int] = defaultdict(int)
    for cell, count in counts.items():
        roles[role_of(cell)] += count
    unknown = roles.pop(None, 0)
    if _SPLIT.fullmatch(title):
        return bool(roles)
    return 2 * unknown < len(cells) and (len(roles) > 1 or majority([c.lower().startswith("train") for c in cells]))


def _are_folds(cells: Sequence[str]) -> bool:
    return 1 < len({plain_number(cell) for cell in cells} - {"-1"}) <= MOST_FOLDS


def _parts(rows: Sequence[Row], column: int) -> dict[str, list[Row]]:
    def value(row: Row) -> str:
        return plain_number(unicodedata.normalize("NFKC", row.cell(column)).lower().strip(". "))

    return {name: own for name, own in grouped(rows, value).items() if not is_missing(name)}


def _folds(parts: dict[str, list[Row]]) -> Iterator[Group]:
    """Each value is held out in turn. -1 is always trained on."""
    for value in sorted(set(parts) - {"-1"})[:MOST_FOLDS] if len(parts) > 1 else ():
        rest = [row for other, rows in parts.items() if other != value for row in rows]
        yield Group(f"training of fold {value}", "train", value, rest)
        yield Group(f"fold {value}", "val", value, parts[value])


def _classes_by_cells(table: Table, rest: Sequence[int]) -> list[int]:
    """The only column that is left, where its values repeat; or all that are left, where they hold 0 and 1."""
    values = {column: [plain_number(cell) for cell in table.values(column)] for column in rest}
    values = {
        column: cells for column, cells in values.items() if not (len(cells) > 2 and counts_rows(cells) and not column)
    }
    if len(values) == 1:
        [(column, cells)] = values.items()
        return [column] if 1 < len(set(cells)) <= len(cells) / _FEWEST_ROWS_A_CLASS else []
    return list(values) if all({"0", "1"}.issuperset(cells) for cells in values.values()) else []
