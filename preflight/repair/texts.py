"""A manifest or a list as something to edit. What is not edited keeps its form: encoding, indent and line ends."""

import copy
import csv
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from preflight.model.text import encoding_of

_BOM = "\ufeff"
_STRUCTURED = (".json", ".yaml", ".yml")
_TABLES = (".csv", ".tsv")


class CannotEdit(Exception):
    """Why a document cannot be changed without loss."""


class Row:
    """A line of a list, or a row of a table, with its text as it was written."""

    def __init__(self, text: str, cells: list[str]) -> None:
        self.text, self.cells = text, [cell.strip() for cell in cells]

    def replace(self, old: str, new: str) -> None:
        self.text = re.sub(rf"(?<![^\s,;\"']){re.escape(old)}(?![^\s,;\"'])", lambda _: new, self.text)
        self.cells = [new if cell == old else cell for cell in self.cells]


class Text:
    """JSON and YAML are edited as `content`, and anything else as `rows`."""

    def __init__(self, name: str, file: Path) -> None:
        self.name, self.is_table = name, name.lower().endswith(_TABLES)
        self.is_structured = name.lower().endswith(_STRUCTURED)
        data = file.read_bytes() if file.is_file() else b""
        self.encoding = encoding_of(data) or "utf_8"
        text = data.decode(self.encoding, errors="surrogateescape")
        self.has_mark, self._text = text.startswith(_BOM), text.removeprefix(_BOM)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._content: Any = None
        self._as_parsed: Any = None
        self.rows = [] if self.is_structured else self._rows()

    @property
    def content(self) -> Any:
        if self._content is None:
            self._content = self._parse()
            self._as_parsed = copy.deepcopy(self._content)
        return self._content

    def mentions(self, text: str) -> bool:
        return text in self._text or json.dumps(text)[1:-1] in self._text

    def encode(self) -> bytes:
        text = self._dump() if self.is_structured else "".join(row.text for row in self.rows)
        return (_BOM * self.has_mark + text).encode(self.encoding, errors="surrogateescape")

    def append(self, row: Row) -> None:
        if self.rows and not self.rows[-1].text.endswith(("\n", "\r")):
            self.rows[-1].text += self._newline
        self.rows.append(Row(row.text.rstrip("\r\n") + self._newline, row.cells))

    def tidy(self) -> None:
        kept, self.rows = [row for row in self.rows if row.text.strip()], []
        for row in kept:
            self.append(Row(row.text.strip(), row.cells))

    def map_entries(self, change: Callable[[str], str]) -> None:
        """Every text that is a value, or a cell."""

        def walk(node: Any) -> None:
            for place, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
                if isinstance(value, str):
                    node[place] = change(value)
                elif isinstance(value, dict | list):
                    walk(value)

        if self.is_structured and isinstance(self.content, dict | list):
            walk(self.content)
        for row in self.rows:
            for cell in dict.fromkeys(row.cells):
                if cell and cell in row.cells and (new := change(cell)) != cell:
                    row.replace(cell, new)

    def _rows(self) -> list[Row]:
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", self._text)
        if not self.is_table:  # a name may hold spaces, or be followed by its label
            return [Row(line, _fields(line.strip())) for line in lines]
        table = csv.reader(lines, delimiter=max(",;\t", key=self._text.count), skipinitialspace=True)
        rows, start = [], 0
        try:
            for cells in table:
                rows.append(Row("".join(lines[start : table.line_num]), cells))
                start = table.line_num
        except csv.Error as error:
            raise CannotEdit(f"{self.name} is no table: {error}") from None
        return rows

    def _parse(self) -> Any:
        import yaml

        def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            if len(found := dict(pairs)) < len(pairs):
                raise CannotEdit(f"{self.name} has a key twice, and saving it would lose one")
            return found

        try:
            is_json = self.name.lower().endswith(".json")
            return json.loads(self._text, object_pairs_hook=once_each) if is_json else yaml.safe_load(self._text)
        except (ValueError, RecursionError, yaml.YAMLError):
            raise CannotEdit(f"{self.name} cannot be parsed") from None

    def _dump(self) -> str:
        import yaml

        old = self._text
        if repr(self._content) == repr(self._as_parsed):  # the order of keys counts
            return old
        if self.name.lower().endswith(".json"):
            indent = re.search(r"\n([ \t]*)\S", old)
            text = json.dumps(self._content, indent=indent and indent[1], ensure_ascii=old.isascii())
        else:
            text = yaml.safe_dump(self._content, sort_keys=False, allow_unicode=True).rstrip()
        return text.replace("\n", self._newline) + old[len(old.rstrip()) :]


def _fields(line: str) -> list[str]:
    fields = [field for field in re.split(r"[\s,;\"']+", line) if field]
    return [] if line.startswith("#") else fields if fields == [line] else [*fields, line]
