"""Make the repairs of manifests and lists."""

import posixpath
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from preflight.layouts.common import names
from preflight.layouts.common.documents import whole_number
from preflight.model import repairs
from preflight.model.dataset import Dataset, Split
from preflight.repair.texts import CannotEdit, Row, Text
from preflight.scanning.split_lists import CaseIndex

_ID_KEYS = ("id", "case", "case_id", "name")


class Documents:
    """The documents of one dataset, edited in memory."""

    def __init__(self, dataset: Dataset, locate: Callable[[str], Path]) -> None:
        self._dataset, self._locate = dataset, locate
        self._opened: dict[str, Text] = {}

    def __getitem__(self, name: str) -> Text:
        if name not in self._opened:
            self._opened[name] = Text(name, self._locate(name))
        return self._opened[name]

    @cached_property
    def _index(self) -> CaseIndex:
        return CaseIndex(self._dataset.cases)

    def repair(self, repair: repairs.DocumentRepair) -> list[str]:
        """Returns the documents that it may have changed."""
        if isinstance(repair, repairs.MoveCases):
            return self._move(set(repair.cases), repair.beside)
        text = self[repair.path]
        match repair:
            case repairs.Reencode():
                text.encoding, text.has_mark = "utf_8", False
                if repair.tidy:
                    text.tidy()
            case repairs.SetEntries():
                _set_entries(_object_of(text), repair.entries)
            case repairs.RenumberClasses():
                _renumber(_object_of(text), dict(repair.mapping))
            case repairs.ReplaceEntry(new=None):
                for items in _lists(text):
                    items[:] = [item for item in items if not any(_is_entry(e, repair.old) for e in _entries(item))]
            case repairs.ReplaceEntry(new=str(new)):
                text.map_entries(lambda entry: _replaced(entry, repair.old, new))
            case repairs.Unlist():
                for split in self._dataset.splits:
                    if (split.source, split.name) == (repair.path, repair.split):
                        self._take(split, set(repair.cases), repeats=repair.repeats)
        return [repair.path]

    def rename(self, moves: Mapping[str, str]) -> list[str]:
        """Follow files that have new names. nnU-Net v1 lists names that no file has."""
        by_name: dict[str, list[str]] = {}
        for old in moves if self._dataset.layout != "nnunet-v1" else ():
            by_name.setdefault(names.base(old), []).append(old)

        def follow(entry: str) -> str:
            old = next((old for old in by_name.get(names.base(entry), ()) if _is_entry(entry, old)), None)
            return entry if old is None else _replaced(entry, old, moves[old])

        return self._in_every_document(lambda text: text.map_entries(follow)) if by_name else []

    def relocate(self, old: Path, new: Path) -> list[str]:
        """Absolute paths into one folder lead into another."""
        starts = {f"{old.as_posix()}/", f"{old.resolve().as_posix()}/"}

        def follow(entry: str) -> str:
            start = next((start for start in starts if entry.replace("\\", "/").startswith(start)), None)
            return entry if start is None else f"{new.as_posix()}/{entry[len(start) :]}"

        return self._in_every_document(lambda text: text.map_entries(follow) if text.mentions(old.name) else None)

    def drop(self, ids: Collection[str]) -> list[str]:
        """Take cases out of every list, and correct the counts."""

        def edit(text: Text) -> None:
            for items in _lists(text):
                items[:] = [item for item, own in self._with_cases(items, text) if not (own and set(own) <= set(ids))]
            content = text.content if text.is_structured else None
            if isinstance(content, dict):
                for id in ids if isinstance(content.get("dataset"), dict) else ():
                    content["dataset"].pop(id, None)
                for key, listed, test in (("numTraining", "training", False), ("numTest", "test", True)):
                    gone = sum(case.id in ids and case.test == test for case in self._dataset.cases)
                    left = sum(case.test == test for case in self._dataset.cases) - gone
                    if self._dataset.excludes_files and isinstance(content.get(key), int):
                        left = content[key] - gone
                    if key in content and gone:
                        is_listed = isinstance(content.get(listed), list) and self._dataset.layout != "nnunet"
                        content[key] = len(content[listed]) if is_listed else left

        return self._in_every_document(edit)

    def _in_every_document(self, edit: Callable[[Text], None]) -> list[str]:
        """One that cannot be parsed stays as it is, and the next scan reports it."""
        edited = []
        for name in self._dataset.documents:
            try:
                edit(self[name])
                edited.append(name)
            except CannotEdit:
                continue
        return edited

    def _with_cases(self, items: Sequence[Any], text: Text) -> Iterator[tuple[Any, Sequence[str]]]:
        """A table names its cases in one column; a number in another may be an id by chance."""
        find: Callable[[str], Sequence[str]] = self._index.find_cell if text.is_table else self._index.find
        if text.is_table:
            hits = Counter(n for n, _ in {(n, c) for row in items for n, c in enumerate(row.cells) if c and find(c)})
            column = min(hits, key=lambda n: (-hits[n], n), default=0)
            return ((row, find(row.cells[column]) if any(row.cells[column : column + 1]) else ()) for row in items)
        return ((item, next(filter(None, map(find, _entries(item))), ())) for item in items)

    def _lists_of(self, split: Split) -> list[list[Any]]:
        text = self[split.source]
        if not text.is_structured:
            return [text.rows]
        content = text.content
        if isinstance(content, list) and (fold := whole_number(split.name.rpartition(" ")[2])) is not None:
            content = content[fold]
        if not isinstance(content, dict):
            return [content]
        lists = {key: items for key, items in content.items() if isinstance(items, list)}
        named = [items for key, items in lists.items() if split.name in (key, f'"{key}"')]
        return named or [items for key, items in lists.items() if _role(key) == split.role]

    def _take(self, split: Split, ids: Collection[str], *, repeats: bool = False) -> list[Any]:
        """Remove the items of these cases from a split. With `repeats`, `ids` may also be entries as written."""
        text, taken, seen = self[split.source], [], set()
        shared = text.is_table and any(o.source == split.source and o.role != split.role for o in self._dataset.splits)
        for items in self._lists_of(split):
            kept = []
            for item, own in self._with_cases(items, text):
                named = own and (all(id in ids for id in own) or any(entry in ids for entry in _entries(item)))
                inside = not shared or any(
                    _role(cell) == split.role for cell in item.cells if len(names.words(cell)) == 1
                )
                if named and inside and (not repeats or tuple(own) in seen):
                    taken.append(item)
                else:
                    kept.append(item)
                    seen.add(tuple(own) if inside else ())
            items[:] = kept
        return taken

    def _move(self, ids: set[str], beside: str) -> list[str]:
        splits = [s for s in self._dataset.splits if s.role != "other" and s.source in self._dataset.documents]
        for home in (split for split in splits if beside in split.cases):
            for split in splits:
                if split.fold == home.fold and split.role != home.role and not ids.isdisjoint(split.cases):
                    self._move_between(split, home, ids, beside)
        return list(dict.fromkeys(split.source for split in splits))

    def _move_between(self, split: Split, home: Split, ids: set[str], beside: str) -> None:
        text, target = self[split.source], self[home.source]
        if text is target and self._copy_assignment(text, ids, beside):
            return
        if (text.is_structured, text.is_table) != (target.is_structured, target.is_table):
            raise CannotEdit(f"{text.name} and {target.name} are lists of two kinds")
        if not (lists := self._lists_of(home)):
            raise CannotEdit(f"{home.name} is no list in {target.name}")
        listed = {tuple(own) for _, own in self._with_cases(lists[0], target)}
        for item, own in list(self._with_cases(self._take(split, ids), text)):
            if tuple(own) not in listed:
                target.append(item) if isinstance(item, Row) else lists[0].append(item)

    def _copy_assignment(self, text: Text, ids: set[str], beside: str) -> bool:
        """Where each item states its own split or fold, the cases get that of `beside`."""
        for items in _lists(text):
            pairs = [(item, own) for item, own in self._with_cases(items, text) if own]
            model = next((item for item, own in pairs if beside in own), None)
            moved = [item for item, own in pairs if ids.issuperset(own)]
            if isinstance(model, dict) and "fold" in model and moved:
                for item in moved:
                    item["fold"] = model["fold"]
                return True
            if isinstance(model, Row) and text.is_table:
                column = next((n for n, c in enumerate(model.cells) if len(names.words(c)) == 1 and _role(c)), None)
                if column is None:
                    raise CannotEdit(f"no column of {text.name} names a split")
                for row in moved:
                    row.replace(row.cells[column], model.cells[column])
                return True
        return False


def _role(name: object) -> str | None:
    return names.split_in(str(name))


def _object_of(text: Text) -> dict[Any, Any]:
    if not text.is_structured or not isinstance(text.content, dict):
        raise CannotEdit(f"{text.name} holds no object")
    return text.content


def _set_entries(content: dict[Any, Any], entries: Mapping[str, Any]) -> None:
    for key, value in entries.items():
        if value is None:
            content.pop(key, None)
        else:
            content[key] = value


def _lists(text: Text) -> Iterator[list[Any]]:
    """Those that may list cases: the rows, a list at the top, and the lists of splits, within folds too."""
    if not text.is_structured:
        yield text.rows
        return
    top = text.content
    if isinstance(top, list):
        yield top
    for part in top if isinstance(top, list) else [top]:
        if isinstance(part, dict):
            yield from (items for key, items in part.items() if isinstance(items, list) and _role(key))


def _entries(item: object) -> list[str]:
    """The texts by which an item may name its case."""
    if isinstance(item, Row):
        return item.cells[-1:] + item.cells[:-1] if item.cells[-1:] == [item.text.strip()] else item.cells
    if not isinstance(item, dict):
        return [item] if isinstance(item, str) else []
    values = (
        (key, v) for key, held in item.items() if not _role(key) for v in (held if isinstance(held, list) else [held])
    )
    return [v for key, v in values if isinstance(v, str) and (key in _ID_KEYS or "/" in v or names.ending(v))]


def _is_entry(entry: str, path: str) -> bool:
    """A manifest may write a path with ./ or more folders in front."""
    return entry == path or (f"/{posixpath.normpath(entry)}".endswith(f"/{path}") and ("/" in path or "/" not in entry))


def _replaced(entry: str, old: str, new: str) -> str:
    if not _is_entry(entry, old):
        return entry
    return entry.removesuffix(old) + new if entry.endswith(old) else new


def _renumber(content: dict[Any, Any], mapping: Mapping[int, int]) -> None:
    """A class that is merged into one that stays loses its name."""
    labels = content.get("labels")
    if not isinstance(labels, dict):
        raise CannotEdit('its "labels" are no object')

    def new(value: Any) -> Any:
        if isinstance(value, list):
            return list(dict.fromkeys(map(new, value)))
        number = whole_number(value)
        return value if number is None or number not in mapping else type(value)(mapping[number])

    inverted = all(whole_number(key) is not None for key in labels) and any(
        whole_number(name) is None and isinstance(name, str) for name in labels.values()
    )
    pairs = [(name, value) for value, name in labels.items()] if inverted else list(labels.items())
    taken = [str(value) for _, value in pairs if new(value) == value]
    kept = []
    for name, value in pairs:
        if new(value) == value or isinstance(value, list) or str(new(value)) not in taken:
            kept.append((name, new(value)))
            taken.append(str(new(value)))
    content["labels"] = {value: name for name, value in kept} if inverted else dict(kept)
    if isinstance(order := content.get("regions_class_order"), list):
        content["regions_class_order"] = [new(value) for value in order]
