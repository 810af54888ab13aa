"""The cells of a CSV, TSV or .xlsx file, as text and with the line of each row."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from preflight.layouts.common import names
from preflight.layouts.common.documents import MOST_BYTES, Document

ENDINGS = (".csv", ".tsv", ".xlsx")

_SEPARATORS = "\t;|, "
"""Of two that fit equally well the first is taken, since commas and spaces also occur inside cells."""
_LINES_TO_SAMPLE = 100
_MOST_OPEN_QUOTES = 20
_EXCEL_ROWS = 1 << 20
_MOST_CELLS = 8 << 20


class Row(NamedTuple):
    line: int
    cells: Sequence[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Sheet(NamedTuple):
    name: str
    """Empty unless the file has several."""
    rows: list[Row]
    """Those that are not empty."""


def is_table(path: str) -> bool:
    """~$ starts the lock file of a workbook that is open."""
    return path.lower().endswith(ENDINGS) and not names.base(path).startswith("~$")


def read_sheets(document: Document, *, strict: bool) -> list[Sheet]:
    """With `strict`, a fault in the table is an error."""
    if document.path.lower().endswith(".xlsx"):
        return _workbook(document, strict)
    lines = [f"{line}\n" for line in document.lines()]
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))  # a run-length mask is one long cell
    sample = list(islice(filter(str.strip, lines), _LINES_TO_SAMPLE))
    separator = max(_SEPARATORS, key=lambda separator: _fit(sample, separator))
    return [Sheet("", _tidy(_records(document, lines, separator, strict)))]


def _fit(lines: Sequence[str], separator: str) -> float:
    """The number of lines that have the usual number of cells."""
    rows = [next(csv.reader([line.strip(" \n")], delimiter=separator)) for line in lines]
    if separator == " ":  # names hold spaces too, so it must stand after a file or before a split
        rows = [r if any(map(names.ending, r[:-1])) or (r and r[-1] in names.SPLIT_WORDS) else [] for r in rows]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() <= len(rows):
        return 0.5 if separator == "," else 0
    return max(widths.values())


def _records(document: Document, lines: list[str], separator: str, strict: bool) -> Iterator[Row]:
    """An open quote would swallow the rows below it, so its line is read without quotes and reading goes on."""
    start, faults, lines = 0, 0, [*lines, "\n"]
    while start < len(lines) and faults < _MOST_OPEN_QUOTES:
        reader, offset = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True), start
        for cells in reader:
            end = offset + reader.line_num
            if end > start + 1 and (end == len(lines) or _swallows_rows(lines[start:end], separator)):
                detail = f"line {start + 1} opens a quote that is not closed, so the rows below it become one cell"
                remedy = 'Close the quote or remove it. Inside a quoted cell, write it twice ("").'
                document.flaw("syntax", detail, remedy, line=start + 1, binding=strict)
                yield _unquoted(start, lines, separator)
                start, faults = start + 1, faults + 1
                break
            yield Row(start + 1, cells)
            start = end
    yield from (_unquoted(index, lines, separator) for index in range(start, len(lines)))


def _unquoted(index: int, lines: Sequence[str], separator: str) -> Row:
    return Row(index + 1, lines[index].replace('"', "").split(separator))


def _swallows_rows(lines: Sequence[str], separator: str) -> bool:
    """Whether the lines of one record are rows of their own, and no text with line breaks."""
    try:
        [cells] = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    except (csv.Error, ValueError):
        return True
    starts = {names.outline(line.partition(separator)[0]) for line in lines}
    return len(starts) == 1 and all(line.count(separator) >= len(cells) - 1 for line in lines)


def _workbook(document: Document, strict: bool) -> list[Sheet]:
    import openpyxl

    if (data := document.data()) is None:
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")) > MOST_BYTES:
                raise ValueError(f"it unpacks to more than the limit of {MOST_BYTES >> 20} MB")
        with warnings.catch_warnings(record=True):  # of styles and extensions, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = []
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # many programs write them wrongly
                sheets.append(Sheet(sheet.title, _tidy(_sheet_rows(sheet.iter_rows(values_only=True)))))
    except Exception as error:  # the library passes on whatever its parsers raise
        remedy = "Save it again as .xlsx without a password, or as CSV."
        document.flaw("unreadable", f"cannot be read as an Excel workbook: {error}", remedy, binding=strict)
        return []
    sheets = [sheet for sheet in sheets if sheet.rows]
    return sheets if len(sheets) > 1 else [Sheet("", sheet.rows) for sheet in sheets]


def _sheet_rows(rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    cells = 0
    for line, values in enumerate(islice(rows, _EXCEL_ROWS), 1):
        if (cells := cells + len(values)) > _MOST_CELLS:
            raise ValueError(f"it has more than the limit of {_MOST_CELLS:,} cells in a sheet")
        yield Row(line, ["" if value is None else str(value) for value in values])


def _tidy(rows: Iterable[Row]) -> list[Row]:
    return [Row(row.line, cells) for row in rows if any(cells := [cell.strip() for cell in row.cells])]


def plain_number(cell: str) -> str:
    """A whole number without the leading zeros and decimals that spreadsheets drop and add; other text as it is."""
    found = re.fullmatch(r"(-?)0*([0-9]{1,40})(?:[.,]0{1,2}|\.0+(?:e\+00)?)?", cell) if len(cell) < 64 else None
    return found[1] + found[2] if found else cell
