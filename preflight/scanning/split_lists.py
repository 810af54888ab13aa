"""Splits that list files, tables or the names of folders declare."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from preflight.layouts.common import names
from preflight.layouts.common.documents import Document
from preflight.layouts.common.names import SplitRole
from preflight.layouts.common.sheets import ENDINGS, plain_number
from preflight.model.dataset import Case
from preflight.model.plugin import Unreadable
from preflight.model.text import composed

V1_FOLDS = "splits_final.pkl"

_ENDINGS = (".list", ".lst", ".txt", ".json", *ENDINGS)
_LIST_WORDS = frozenset({"all", "labeled", "labelled", "split", "splits", "meta", "metadata", "participants"})
_LABELLED_WORDS = frozenset({"label", "labeled", "labelled"})
_TWO_PATHS = re.compile(r"([^\s,;]{1,999}\.[a-zA-Z]\w{0,7})[\s,;]+([^\s,;]{1,999}\.[a-zA-Z]\w{0,7})")


@dataclass(frozen=True)
class Entries:
    """One list of a document, before its entries are looked up."""

    name: str
    role: SplitRole
    entries: Sequence[str]
    fold: str = ""
    labelled: bool | None = None
    """Whether its cases have labels, where its name says so."""
    lines: Mapping[str, int] | None = None
    """For a table, the line of each entry."""


class CaseIndex:
    """Finds the cases that an entry means: by id, by the end of a path, or by their scan, patient or folder."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._ids: dict[str, list[str]] = {}
        self._paths: dict[str, list[str]] = defaultdict(list)
        self._groups: dict[str, list[str]] = defaultdict(list)
        self._cases = {case.id: case for case in cases}
        self._scans = {case.scan for case in self._cases.values() if case.scan}
        self._volumes = self._scans.intersection(self._cases)
        self._numbers: dict[str, list[str]] = defaultdict(list)
        self._folders = {names.base(names.parent(case.files[0])) for case in self._cases.values() if case.files}
        for case in self._cases.values():
            self._ids[case.id] = [case.id]
            for name in {names.base(case.id), *(tail for path in case.files for tail in _tails(path))}:
                self._paths[composed(name)].append(case.id)
            for group in {case.scan, case.patient, names.base(names.parent(case.files[0])) if case.files else None}:
                if group:
                    self._groups[group].append(case.id)
        for name in {*self._ids, *self._paths, *self._groups}:
            if name.isdigit():
                self._numbers[plain_number(name)].append(name)

    def find_cell(self, cell: str) -> Sequence[str]:
        """A spreadsheet writes the id 007 as 7 or 7.0."""
        spellings = self._numbers.get(plain_number(cell), ())
        return self.find(spellings[0] if len(spellings) == 1 else cell)

    def within(self, ids: Sequence[str], role: SplitRole) -> Sequence[str]:
        """Where train/ and test/ each have a 1.png, a training list means the first."""
        if len(ids) < 2 or len({names.base(id) for id in ids}) > 1:
            return ids
        return [id for id in ids if names.folder_split(names.parent(id)) == role] or ids

    def is_folder(self, name: str) -> bool:
        return name in self._folders and name not in self._ids

    def find(self, entry: str) -> Sequence[str]:
        if found := self._ids.get(entry):
            return found
        path = composed(entry).replace("\\", "/").rstrip("/")
        for tail in (path, *_tails(path)):
            found = self._ids.get(tail) or self._paths.get(tail) or self._groups.get(tail)
            # With its folders cut off, a name that several cases share says nothing.
            if found and (len(found) == 1 or "/" in tail or "/" not in path or tail in self._groups):
                return found
        return ()

    def lost_volumes(self, listed: Entries) -> list[str]:
        """The entries of which only slices are left, in a list that is read as whole volumes."""
        if not self._volumes or listed.role == "other":
            return []
        scans = {entry: scan for entry in listed.entries if (scan := names.stem(entry)) in self._scans}
        if listed.role == "train" and self._volumes.isdisjoint(scans.values()):
            return []
        return [entry for entry, scan in scans.items() if scan not in self._volumes]

    def miswritten(self, meant: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Where most entries are the paths of files, those with a wrong folder or ending, with the file meant."""
        paths = {entry: ids[0] for entry, ids in meant.items() if len(ids) == 1 and entry not in self._ids}
        files = {entry: self._cases[id].files for entry, id in paths.items() if names.ending(entry)}
        odd = {entry: own for entry, own in files.items() if own and not _is_path_of(entry, own)}
        wrong = {entry: own[-1 if names.names_label(entry) else 0] for entry, own in odd.items()}
        return wrong if 2 * len(wrong) <= len(files) else {}


def _is_path_of(entry: str, files: Sequence[str]) -> bool:
    tail = "/" + posixpath.normpath(composed(entry).replace("\\", "/")).lower()
    return any((path := f"/{composed(file).lower()}").endswith(tail) or tail.endswith(path) for file in files)


def _tails(path: str) -> list[str]:
    """The path without its extension, and then without one leading folder after another."""
    parts = names.join(names.parent(path), names.stem(path)).split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def is_list_name(path: str) -> bool:
    if names.base(path) == V1_FOLDS:
        return True
    if not path.lower().endswith(_ENDINGS) or names.is_hidden(path):
        return False
    found = names.words(names.stem(path))
    return bool(names.split_role(found)) or not (_LIST_WORDS | names.UNLABELLED_WORDS).isdisjoint(found)


def read_lists(document: Document, index: CaseIndex) -> list[Entries]:
    """The lists in a text file, or in JSON or a pickle of the form {"train": [...], "val": [...]}."""
    if document.path.lower().endswith((".json", ".pkl")):
        return _json_lists(document, index)
    lines = document.lines()
    _note_untidiness(document, lines)
    kept = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    return [named_by_file(document.path, [entry for line in kept for entry in _entries_in(line, index)])]


def _entries_in(line: str, index: CaseIndex) -> list[str]:
    """The case that a line names, and the path of its label where that follows."""
    pair = _TWO_PATHS.fullmatch(line)
    if pair and names.names_label(pair[2]):
        return [pair[1], pair[2]]
    return [line if index.find(line) else _first_field(line)]


def _first_field(line: str) -> str:
    """The image of a line that goes on with its label or class."""
    return re.split(r"[,;\t]|(?<=[0-9a-zA-Z]) +(?=\S+$)", line, maxsplit=1)[0].strip("\"' ") or line


def named_by_file(path: str, entries: Sequence[str]) -> Entries:
    found = names.words(names.stem(path))
    unlabelled = names.says_unlabelled(names.stem(path))
    role = names.split_role(found) or ("train" if unlabelled or {"labeled", "labelled"} & set(found) else "other")
    labelled = False if unlabelled else None if _LABELLED_WORDS.isdisjoint(found) else True
    return Entries(names.base(path), role, entries, "-".join(w for w in found if w.isdigit()), labelled)


def _note_untidiness(document: Document, lines: Sequence[str]) -> None:
    blank = [number for number, line in enumerate(lines, 1) if not line.strip()]
    padded = [number for number, line in enumerate(lines, 1) if line.strip() not in ("", line)]
    for numbers, what in ((blank if lines != [""] else [], "is blank"), (padded, "has stray spaces")):
        if numbers:
            more = f" (as do {len(numbers) - 1:,} more)" if len(numbers) > 1 else ""
            detail = f"line {numbers[0]} {what}{more}; a loader that only strips the newline would not find that file"
            document.flaw("untidy", detail, "Keep one name a line, with no blank line and no space around it.")


def _json_lists(document: Document, index: CaseIndex) -> list[Entries]:
    content = _pickled(document) if document.path.lower().endswith(".pkl") else document.json()
    if (whole := _json_entries(content, index)) is not None:
        return [named_by_file(document.path, whole)]
    lists = []
    for number, fold in enumerate(content if isinstance(content, list) else [content]):
        for key, value in fold.items() if isinstance(fold, dict) else ():
            role = names.split_in(key)
            if role and (entries := _json_entries(value, index)) is not None:
                name, fold_id = (f"{key} of fold {number}", str(number)) if fold is not content else (key, "")
                lists.append(Entries(name, role, entries, fold_id))
    return lists


def _pickled(document: Document) -> object:
    """Nothing in it is run."""
    from preflight.formats.pkl import plain_data

    try:
        return None if (data := document.data()) is None else plain_data(data)
    except Unreadable as error:
        document.flaw("unreadable", f"cannot be read: {error.detail}", "Write it again.")
        return None


def _json_entries(value: object, index: CaseIndex) -> list[str] | None:
    """A null or a number among names is an entry too, and must not hide the list."""
    if not isinstance(value, list) or any(isinstance(entry, list | dict) for entry in value):
        return None
    entries = [entry if isinstance(entry, str) else json.dumps(entry, default=str) for entry in value]
    # Numbers alone may be places in a list that is not known.
    return entries if any(isinstance(entry, str) for entry in value) or all(map(index.find, entries)) else None
