"""Read manifests and lists: as leniently as possible, with a Flaw for all that a stricter reader would refuse."""

import re
from collections import Counter
from collections.abc import Iterable
from json import JSONDecodeError, dumps, loads
from pathlib import Path
from typing import Any

import msgspec

from preflight.layouts.common import disk
from preflight.model.manifest import Flaw, FlawKind
from preflight.model.own_files import HEAD_BYTES, is_own_file
from preflight.model.text import UNMARKED, encoding_of

MOST_BYTES = 64 << 20
MOST_LEVELS = 64
_MOST_YAML_BYTES = 1 << 20
_BOM = "\ufeff"


def file_names(folder: Path) -> list[str]:
    """Sorted; none where the folder cannot be listed."""
    try:
        return disk.names_in(folder)
    except OSError:
        return []


def is_saved_report(path: Path) -> bool:
    """Whether a file is a report or a baseline that preflight saved."""
    try:
        return is_own_file(disk.first_bytes(path, HEAD_BYTES))
    except OSError:
        return False


def is_plain_json(path: Path) -> bool:
    """Whether a file is valid JSON, which is much quicker to tell than to parse."""
    try:
        msgspec.json.decode(disk.first_bytes(path, MOST_BYTES), type=msgspec.Raw)
    except (OSError, msgspec.DecodeError, RecursionError):
        return False
    return True


class Document:
    """One text file. Its readers return None where nothing could be made of it, and `flaws` then says why."""

    def __init__(self, root: Path, path: str, *, binding: bool = True) -> None:
        self.path = path
        self.flaws: list[Flaw] = []
        self.quoted: list[str] = []
        """Of JSON that cannot be parsed, the texts in quotes, which still show what the file is meant to be."""
        self._file = root / path
        self._binding = binding
        self._if_absent = "Write it, or copy it from the dataset's source."

    def flaw(self, kind: FlawKind, detail: str, remedy: str, *, line: int | None = None, binding: bool = False) -> None:
        """With `binding`, no loader could read past it, whichever reads the document."""
        binding = binding or self._binding
        self.flaws.append(Flaw(path=self.path, kind=kind, detail=detail, remedy=remedy, binding=binding, line=line))

    def data(self, most_bytes: int = MOST_BYTES) -> bytes | None:
        try:
            data = disk.first_bytes(self._file, most_bytes + 1)
        except (OSError, ValueError) as error:
            if not disk.has_entry(self._file):
                self.flaw("absent", "is missing", self._if_absent)
            else:
                why = "a broken link" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
                self.flaw("unreadable", f"cannot be read: {why or error}", "Put a readable, regular file in its place.")
            return None
        if len(data) > most_bytes:
            detail = f"is larger than the limit of {most_bytes >> 20} MB for such a document"
            self.flaw("unreadable", detail, "Split it, or take out what training does not read.")
            return None
        if is_own_file(data):
            detail = "is a report or a baseline that preflight saved, not a manifest or a list of cases"
            self.flaw("structure", detail, "Use the dataset's own file, and save the report under another name.")
            return None
        return data

    def text(self, most_bytes: int = MOST_BYTES, *, allows_bom: bool = False) -> str | None:
        return None if (data := self.data(most_bytes)) is None else self._decode(data, allows_bom)

    def lines(self) -> list[str]:
        return re.split(r"\r\n?|\n", (self.text() or "").replace("\0", "").removesuffix("\n").removesuffix("\r"))

    def json(self) -> Any:
        text = self.text()
        if text is None:
            return None
        repeated: dict[str, None] = {}

        def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            content = dict(pairs)
            if len(content) < len(pairs):
                repeated.update((key, None) for key, count in Counter(key for key, _ in pairs).items() if count > 1)
            return content

        try:
            content = loads(text, object_pairs_hook=to_dict)
        except JSONDecodeError as error:
            self._note_syntax(text, error)
        except RecursionError:
            self._too_deep()
        except ValueError:
            self.flaw("syntax", "holds a number with more digits than Python reads", "Correct the number.")
        else:
            self._note_repeats(repeated)
            return self._within_limits(content)
        return None

    def yaml(self) -> Any:
        import yaml

        text = self.text(_MOST_YAML_BYTES, allows_bom=True)
        note_repeats = self._note_repeats

        class Loader(yaml.SafeLoader):
            def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
                node = super().compose_mapping_node(anchor)
                keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
                note_repeats(key for key, count in keys.items() if count > 1 and key != "<<")
                return node

        try:
            return None if text is None else self._within_limits(yaml.load(text, Loader))
        except (yaml.YAMLError, ValueError, RecursionError, LookupError, AttributeError) as error:  # or a misused tag
            mark = getattr(error, "problem_mark", None)
            place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
            self.flaw("syntax", f"is not valid YAML{place}: {getattr(error, 'problem', error)}", "Correct the YAML.")
            return None

    def content(self) -> Any:
        return self.yaml() if self.path.lower().endswith((".yaml", ".yml")) else self.json()

    def mapping(self, *, if_absent: str | None = None) -> dict[str, Any] | None:
        """The content of a JSON or YAML file that must hold an object."""
        self._if_absent = if_absent or self._if_absent
        content = self.content()
        if isinstance(content, dict):
            return {str(key): value for key, value in content.items()}
        if content is not None or not self.flaws:
            self.flaw("structure", f"holds {kind_of(content)}; an object is expected", "Write its entries between {}.")
        return None

    def _decode(self, data: bytes, allows_bom: bool) -> str:
        encoding = encoding_of(data) or "utf_8"
        text, remedy = data.decode(encoding, errors="replace"), "Save it as UTF-8 without a BOM."
        if encoding.startswith(("utf_16", "utf_32")):
            mark = "without" if encoding in UNMARKED else "with"
            detail = f"is UTF-{encoding.split('_')[1]} {mark} a byte order mark (BOM); plain UTF-8 is expected"
            self.flaw("encoding", detail, remedy)
        elif text.startswith(_BOM) and not allows_bom:
            self.flaw("encoding", "starts with a byte order mark (BOM); plain UTF-8 is expected", remedy)
        elif place := _first_invalid_byte(data):
            self.flaw("encoding", f"has {place}; UTF-8 is expected", remedy)
        return text.removeprefix(_BOM)

    def _note_repeats(self, keys: Iterable[str]) -> None:
        for key in keys:
            detail = f"has the key {dumps(key, ensure_ascii=False)} twice in one object, and only the last counts"
            self.flaw("repeated-key", detail, "Rename or remove one of them.")

    def _note_syntax(self, text: str, error: JSONDecodeError) -> None:
        position, why, remedy = error.pos, error.msg.removesuffix(" at").lower(), "Correct the JSON at that place."
        before, here = text[:position].rstrip(), text[position : position + 1]
        if not text.strip():
            why, remedy = "the file is empty", "Write it, or copy it again from its source."
        elif text.startswith("version https://git-lfs"):
            why, remedy = "it is a Git LFS pointer", "Run `git lfs pull`."
        elif "trailing comma" in why or (before.endswith(",") and here in ("]", "}")):
            position = position if here == "," else len(before) - 1
            why, remedy = "a trailing comma", "Remove that comma."
        elif here == "`":
            why, remedy = "a Markdown code fence", "Remove the lines that start with ```."
        elif here in ("/", "#"):
            why, remedy = "a comment", "Remove the comment; JSON has none."
        elif here and here in "'\u201c\u201d":
            why, remedy = f"the quote {here}", 'Use straight double quotes (").'
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        self.flaw("syntax", f"is not valid JSON at line {line}, column {column}: {why}", remedy)
        if error.msg != "Extra data":  # an object a line is a log, not a broken manifest
            self.quoted = re.findall(r'"([^"\n]*)"', text)

    def _within_limits(self, content: Any) -> Any:
        level, values = [content], 0
        for _ in range(MOST_LEVELS):
            nested = [item for item in level if isinstance(item, dict | list)]
            # YAML's aliases can make a few lines unfold into billions of values.
            values += sum(map(len, nested))
            if not nested or values > MOST_BYTES // 8:
                break
            level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
        if nested:
            self._too_deep()
        return None if nested else content

    def _too_deep(self) -> None:
        detail = f"is past the limit of {MOST_LEVELS} levels of nesting and {MOST_BYTES // 8:,} values"
        self.flaw("unreadable", detail, "Check that it is the right file, and flatten it.")


def _first_invalid_byte(data: bytes) -> str | None:
    """Where a trainer that reads the file as UTF-8 would stop."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return f"the byte 0x{data[error.start]:02x} in line {line}"
    return None


def kind_of(value: object) -> str:
    """A JSON value's type, for a message."""
    kinds = {dict: "an object", list: "a list", str: "a text", bool: "a truth value", type(None): "null"}
    return kinds.get(type(value), "a number")


def whole_number(value: object) -> int | None:
    """What `int()` makes of a value, where that loses nothing."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", value) else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None
