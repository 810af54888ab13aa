"""Tell a table's rows of cases from its title, header, units and notes, by what the cells name."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from preflight.layouts.common import names
from preflight.layouts.common.documents import Document
from preflight.layouts.common.sheets import Row, Sheet, plain_number
from preflight.model.lists import majority, shown, thinned
from preflight.model.manifest import LeftOut

_NO_VALUE = frozenset({"", "nan", "na", "n/a", "#n/a", "<na>", "null", "#ref!", "#value!", "#name?", "-", "?"})
_SUMMARY = re.compile(r"#+ ?[a-z].*|(grand |sub)?(totals?|sum|mean|average)\b\D*", re.IGNORECASE)
_ROWS_TO_SAMPLE = 200
_MOST_ROWS_NAMED = 20
_MOST_COLUMNS_SHOWN = 8
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9]0*(e[-+]?[0-9]+)?", re.IGNORECASE)
_ROWS_TO_TELL_MEASURES = 10
_MOST_COLUMNS_SEARCHED = 100
_MOST_COLUMNS_SEARCHED_WHOLE = 8
_NEARLY_ALL = 0.9


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds what programs and people write for no value."""
    return cell.lower() in _NO_VALUE


def is_no_path(cell: str) -> bool:
    """Python's None is no path, though it may be a class."""
    return is_missing(cell) or cell == "None"


def described(cell: str) -> str:
    return f'"{cell}"' if cell else "an empty cell"


@dataclass(frozen=True)
class Table:
    document: Document
    sheet: str
    header: Sequence[str]
    """Empty where there is none."""
    rows: Sequence[Row]
    notes: Sequence[Row]
    """The rows below the first case that are no cases."""
    key: int
    """The column that names the cases best."""
    width: int

    def title(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def called(self, column: int) -> str:
        return f'"{self.title(column)}"' if self.title(column) else str(column + 1)

    def choice(self, role: str, columns: Sequence[int], flag: str) -> str:
        """For the report; empty without columns."""
        which = shown([self.called(column) for column in columns], _MOST_COLUMNS_SHOWN)
        return which and f"{role} column of {self.document.path}: {which} ({flag} names another)"

    def place(self, row: Row) -> str:
        return f'row {row.line} of the sheet "{self.sheet}"' if self.sheet else f"line {row.line}"

    def lack(self, row: Row, column: int) -> str:
        """Says what a row has in place of a value."""
        if column >= len(row.cells):
            return f"{self.place(row)} is short: it ends before column {self.called(column)}"
        return f"{self.place(row)} has {described(row.cell(column))} in column {self.called(column)}"

    def find(self, name: str) -> int | None:
        """The column with this header, or with this number from 1."""
        for spelling in (str, lambda text: names.words(text) or text):
            for column, title in enumerate(self.header):
                if spelling(title) == spelling(name):
                    return column
        return int(name) - 1 if re.fullmatch(r"[0-9]{1,6}", name) and 1 <= int(name) <= self.width else None

    def values(self, column: int, *, sampled: bool = False) -> list[str]:
        """Those that are not missing."""
        rows = thinned(self.rows, _ROWS_TO_SAMPLE) if sampled else self.rows
        return [cell for row in rows if not is_missing(cell := row.cell(column))]

    def note_long_rows(self) -> None:
        """A separator inside a cell shifts the cells after it into other columns."""
        widths = Counter(len(row.cells) for row in self.rows)
        usual = max(len(self.header), widths.most_common(1)[0][0])
        long = [row for row in self.rows if any(row.cells[usual:])]
        faults = [
            (row.line, f"{self.place(row)} has {len(row.cells)} cells; expected {usual}, as in the other rows")
            for row in long
        ]
        if not self.document.path.lower().endswith(".xlsx"):
            note_rows(self.document, faults, "Put quotes around a cell that holds the separator.", binding=False)

    def left_out(self) -> Iterator[LeftOut]:
        for row in self.notes:
            reason, fix = "a note, a total or the header again", "Make sure that the loader skips such rows."
            yield LeftOut(path=self.document.path, line=row.line, reason=reason, kind="aside", fix=fix)


def note_rows(document: Document, faults: Sequence[tuple[int | None, str]], remedy: str, *, binding: bool) -> None:
    """A flaw for each of the first few rows, given by line and detail. The last one counts the rest."""
    for number, (line, detail) in enumerate(faults[:_MOST_ROWS_NAMED], 1):
        more = f". Likewise {len(faults) - number:,} more" if number == _MOST_ROWS_NAMED < len(faults) else ""
        document.flaw("structure", detail + more, remedy, line=line, binding=binding)


def table_of(document: Document, sheet: Sheet, is_entry: Callable[[str], object]) -> Table | None:
    """`is_entry` tells whether a cell names a case or a file. None where no cell does."""
    key = _key_column(sheet.rows, is_entry)
    if key is None:
        return None
    known = [row for row in sheet.rows if (cell := row.cell(key)) and is_entry(cell)]
    fits, lines = _likeness(known, key), {row.line for row in known}
    first = sheet.rows.index(known[0])
    first -= len(list(takewhile(fits, reversed(sheet.rows[:first]))))
    width = Counter(map(_filled, known)).most_common(1)[0][0]
    header = _header(sheet.rows[:first])
    rows: list[Row] = []
    notes: list[Row] = []
    for row in sheet.rows[first:]:
        # Among the cases, a row is a case unless it is plainly something else.
        full = _filled(row) >= (min(width, 2) if row.line < known[-1].line else width)
        apart = row.cells == header or any(
            _SUMMARY.fullmatch(c) and not is_missing(c) for c in (row.cells[0], row.cell(key))
        )
        (rows if row.line in lines or (not apart and (full or fits(row))) else notes).append(row)
    return Table(document, sheet.name, header, rows, notes, key, max(len(header), *(len(row.cells) for row in known)))


def _key_column(rows: Sequence[Row], is_entry: Callable[[str], object]) -> int | None:
    """Numbers name cases by chance, so text wins a tie, and a count of the rows gives way to any column of ids."""
    sample = thinned(rows, _ROWS_TO_SAMPLE)
    few = thinned(sample, _ROWS_TO_TELL_MEASURES)
    width = max((len(row.cells) for row in sample), default=0)
    columns = [
        c for c in range(width) if not c or not majority([bool(_FRACTION.fullmatch(row.cell(c)[:40])) for row in few])
    ]
    cells = {(c, cell) for c in columns[:_MOST_COLUMNS_SEARCHED] for row in sample if (cell := row.cell(c))}
    found = [(column, cell) for column, cell in cells if is_entry(cell)]
    seen = Counter(column for column, _ in found)
    # Where only a few of the files were downloaded, the sample may miss them all.
    if len(sample) < len(rows) and 2 * max(seen.values(), default=0) < len(sample):
        columns = [*columns[:_MOST_COLUMNS_SEARCHED_WHOLE], *(column for column, _ in seen.most_common(1))]
        cells = {(column, cell) for column in columns for row in rows if (cell := row.cell(column))}
        found = [(column, cell) for column, cell in cells if is_entry(cell)]
    if not found:
        return None
    hits, sizes = Counter(column for column, _ in found), Counter(column for column, _ in cells)
    worded = {column for column, cell in found if not cell.isdigit() or (len(cell) > 1 and cell[0] == "0")}
    rivals = [c for c in hits if c and 2 * hits[c] > hits[0] and sizes[c] >= _NEARLY_ALL * sizes[0]]
    if rivals and 0 not in worded and counts_rows([row.cells[0] for row in rows if row.cells[0].isdigit()]):
        del hits[0]
    return max(hits, key=lambda column: (hits[column], column in worded, sizes[column], -column))


def counts_rows(cells: Sequence[str]) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _likeness(known: Sequence[Row], key: int) -> Callable[[Row], bool]:
    """A test of whether a row looks like these, although it names nothing that exists."""
    sample = thinned(known, _ROWS_TO_SAMPLE)
    forms = {(column, _form(cell)) for row in sample for column, cell in enumerate(row.cells) if cell}

    def fits(row: Row) -> bool:
        if len(row.cells) > 1 and all(cell == str(column) for column, cell in enumerate(row.cells)):
            return False  # the header that pandas gives to columns without names
        like = {column for column, cell in enumerate(row.cells) if cell and (column, _form(cell)) in forms}
        absent = [cell for cell in row.cells if cell and is_missing(cell) and cell not in "-?"]
        return key in like or 2 * (len(like) + len(absent)) > _filled(row)

    return fits


def _form(cell: str) -> str:
    if len(cell) > 8 and re.fullmatch(r"[0-9a-f-]+", cell):
        return "0"
    return names.ending(cell).lower() or re.sub(r"[0-9]+", "0", plain_number(cell))


def _header(above: Sequence[Row]) -> Sequence[str]:
    """A title has fewer cells than the header, and the units come after it."""
    above = [row for row in above if not re.fullmatch(r"sep=.?", row.cells[0])]
    widest = max(map(_filled, above), default=0)
    if widest > 1:
        return next(row.cells for row in above if _filled(row) == widest)
    return above[-1].cells if above else ()
