"""Find a dataset's splits, and settle which of them must not share a case."""

import functools
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from preflight.layouts.common import names
from preflight.layouts.common.documents import Document, is_saved_report
from preflight.model.dataset import Case, Dataset, Split
from preflight.model.dataset_settings import several
from preflight.model.errors import UsageError
from preflight.model.manifest import Gap
from preflight.model.plugin import Folder
from preflight.scanning.split_lists import CaseIndex, Entries, is_list_name, read_lists

_MOST_HOMES = 8
_MOST_CHARACTERS_SHOWN = 200
_PLAIN = frozenset({"train", "val", "test"})


@dataclass
class _Found:
    splits: list[Split] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    labelled: dict[bool | None, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The cases, by whether the name of their list says that they have labels."""


def with_splits(dataset: Dataset, folder: Folder) -> Dataset:
    """From the files that the user names, else from list files in the dataset, else from folders such as train/."""
    found = _read(dataset, folder)
    in_use = _only_lists(found.splits)
    unknown = [replace(gap, certain=True) if gap.beside in in_use else gap for gap in found.gaps]
    splits = _in_folds(found.splits) or _by_folder(dataset.cases)
    lacking = {gap.case for gap in dataset.gaps if gap.is_label and not gap.nearest}
    # A test set may have no labels, but one that has some is meant to have all.
    excused = {id for split in splits if split.role == "test" and lacking.issuperset(split.cases) for id in split.cases}
    excused |= found.labelled[False] - found.labelled[True]
    paths = dict.fromkeys(document.path for document in found.documents)
    sources = ", ".join(dict.fromkeys(split.source for split in splits))
    inferred = [f"splits: {textwrap.shorten(sources, _MOST_CHARACTERS_SHOWN, placeholder=' ...')}"] if sources else []
    return replace(
        dataset,
        splits=tuple(splits),
        gaps=(*(gap for gap in dataset.gaps if not (gap.is_label and gap.case in excused)), *unknown),
        strays=tuple(stray for stray in dataset.strays if stray.path not in paths),
        flaws=(*dataset.flaws, *(flaw for document in found.documents for flaw in document.flaws)),
        documents=tuple(dict.fromkeys((*dataset.documents, *paths))),
        inferred=(*dataset.inferred, *inferred),
    )


def _read(dataset: Dataset, folder: Folder) -> _Found:
    cases, read = dataset.cases, set(dataset.documents)
    given = [_located(folder, path) for path in several(folder.settings.splits)]
    likely = (path for path in folder.names if is_list_name(path) and path not in read)
    paths = given or [path for path in likely if not is_saved_report(folder.root / path)]
    found, index = _Found(), CaseIndex(cases if paths else ())
    for path in paths if cases else ():
        _take(found, Document(folder.root, path, binding=False), index, folder, insisted=bool(given))
    return found


def _only_lists(splits: Sequence[Split]) -> set[str]:
    """The training and validation lists that nothing could stand in for, in a folder of lists that name these cases."""
    working: dict[tuple[str, str], set[str]] = defaultdict(set)
    for split in splits:
        if split.cases and split.role != "other":
            working[names.parent(split.source), split.role].add(split.source)
    places = {place for place, _ in working}
    return {
        split.source
        for split in splits
        if split.role in ("train", "val")
        and (place := names.parent(split.source)) in places
        and working[place, split.role] <= {split.source}
    }


def _located(folder: Folder, path: str) -> str:
    for candidate in (folder.root / path, path):
        if os.path.lexists(candidate):
            return os.path.abspath(candidate).replace(os.sep, "/").removeprefix(f"{folder.root.as_posix()}/")
    raise UsageError(f"the split file {path} exists neither in the dataset nor in the working folder")


def _take(found: _Found, document: Document, index: CaseIndex, folder: Folder, *, insisted: bool) -> None:
    lists = read_lists(document, index)
    meant = {entry: index.find(entry) for listed in lists for entry in listed.entries}
    hits = sum(map(bool, meant.values()))
    names_cases = hits or any(map(index.find, document.quoted))
    named_so = document.path.lower().endswith(".list") or names.stem(document.path) in _PLAIN
    # A train.txt that names no case may be a log or belong to another dataset.
    if not (insisted or names_cases or named_so):
        return
    if insisted and not lists and not document.flaws:
        document.flaw("structure", "holds no list of cases", "Give one case a line, in a file such as train.txt.")
    found.documents.append(document)
    for listed in lists:
        split = _split(document.path, listed, meant)
        found.splits.append(split)
        found.labelled[listed.labelled].update(split.cases)
    unknown: dict[str, str | None] = {entry: None for entry, ids in meant.items() if not ids}
    unknown.update((entry, None) for listed in lists for entry in index.lost_volumes(listed))
    unknown.update((entry, path) for entry, path in index.miswritten(meant).items() if entry not in unknown)
    # Where the file of an entry would be, to tell whether the user excluded it.
    homes = list({(names.parent(path), names.ending(path)) for path in folder.files})[:_MOST_HOMES] if unknown else []
    certain = insisted or (2 * hits >= len(meant) and any(listed.role != "other" for listed in lists))
    found.gaps += [
        Gap(kind="entry", case=entry, expected=entry, beside=document.path, nearest=near, listed=True, certain=certain)
        for entry, near in unknown.items()
        if not folder.excluded(entry)
        and not any(folder.excluded(names.join(home, names.stem(entry) + ending)) for home, ending in homes)
    ]


def _split(source: str, listed: Entries, meant: dict[str, Sequence[str]]) -> Split:
    counts = Counter(listed.entries)
    return Split(
        name=listed.name,
        source=source,
        role=listed.role,
        fold=listed.fold,
        cases=tuple(dict.fromkeys(id for entry in counts for id in meant[entry])),
        repeated=tuple(entry for entry, count in counts.items() if count > 1),
    )


def _in_folds(splits: Sequence[Split]) -> list[Split]:
    """Lists that share a folder and a number are one fold. A fold that lacks a role takes it from the next folder up.

    A number counts only where lists of two roles carry it: the 8 of train_8_label.list is a size.
    """
    roles = defaultdict(set)
    for split in splits:
        roles[names.parent(split.source), split.fold].add(split.role)
    folds: dict[tuple[str, str], list[Split]] = defaultdict(list)
    for split in splits:
        place = names.parent(split.source)
        place = names.parent(place) if names.base(place).lower() in names.SPLIT_WORDS else place
        number = split.fold if len(roles[names.parent(split.source), split.fold] - {"other"}) > 1 else ""
        folds[place, number].append(split)
    arranged = []
    for (place, number), own in folds.items():
        members = list(own)
        for outer in _outwards(place) if any(split.role == "train" for split in members) else ():
            held = {split.role for split in members} | {"other"}
            members += [split for split in folds.get((outer, ""), ()) if split.role not in held]
        name = names.join(place, number).rstrip("/") if len(folds) > 1 else ""
        arranged += [replace(split, fold=name) for split in members]
    return arranged


def _outwards(place: str) -> list[str]:
    return [place, *_outwards(names.parent(place))] if place else [""]


def _by_folder(cases: Sequence[Case]) -> list[Split]:
    """The splits that folders name. Each fold_N folder keeps its own."""
    members: dict[tuple[str, names.SplitRole, str], list[str]] = defaultdict(list)
    split_of = functools.cache(_split_folder)
    for case in cases:
        if case.files and (place := split_of(names.parent(case.files[0]))):
            members[place].append(case.id)
    if len({role for _, role, _ in members}) < 2:
        return []
    return [
        Split(name=f"{source}/", source=source, role=role, fold=fold, cases=tuple(ids))
        for (source, role, fold), ids in members.items()
    ]


def _split_folder(folder: str) -> tuple[str, names.SplitRole, str] | None:
    parts = folder.split("/")
    for end in range(len(parts), 0, -1):
        if role := names.split_role(names.words(parts[end - 1])):
            fold = re.search(r"fold[-_ ]?([0-9]+)", folder, re.IGNORECASE)
            return "/".join(parts[:end]), role, fold[1] if fold else ""
    return None
