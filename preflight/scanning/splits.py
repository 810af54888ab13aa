"""Find a dataset's splits, and settle which of them must not share a case."""

import functools
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from preflight.layouts.common import disk, names
from preflight.layouts.common.documents import Document, is_saved_report
from preflight.layouts.common.sheets import is_table
from preflight.model.dataset import Case, Dataset, Split
from preflight.model.dataset_settings import several
from preflight.model.errors import UsageError
from preflight.model.lists import grouped
from preflight.model.manifest import Gap, LeftOut, Unmatched
from preflight.model.plugin import Folder
from preflight.scanning.side_tables import SideTables, likely_tables
from preflight.scanning.split_lists import V1_FOLDS, CaseIndex, Entries, is_list_name, read_lists

_MOST_HOMES = 8
_MOST_CHARACTERS_SHOWN = 200
_PLAIN = frozenset({"train", "val", "test"})


@dataclass
class _Found:
    splits: list[Split] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)
    labelled: dict[bool | None, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The cases, by whether the name of their list says that they have labels."""


def with_splits(dataset: Dataset, folder: Folder) -> Dataset:
    """From the files that the user names, else from lists and tables in the dataset, else from folders such as train/.

    Those tables also give patients and classes.
    """
    settings = folder.settings
    # A known trainer takes its splits from its own files, which the layout has read.
    has_folds = dataset.trainer == "nnunet-v1" and V1_FOLDS in folder.names
    settled = not (settings.splits or has_folds) and bool(dataset.splits or dataset.trainer)
    paths = _candidates(dataset, folder, settled)
    found, index = _Found(), CaseIndex(dataset.cases if paths else ())
    tables, excluded = SideTables(dataset, folder, index), _exclusion(folder)
    for path, insisted in paths.items():
        document = Document(folder.root, path, binding=False)
        lists = tables.lists(document, insisted=insisted) if is_table(path) else read_lists(document, index)
        _take(
            found,
            document,
            lists,
            index,
            excluded,
            insisted=insisted,
            as_splits=insisted or not (settled or settings.splits),
        )
    return _with_found(tables.applied(dataset), found, settled)


def _with_found(dataset: Dataset, found: _Found, settled: bool) -> Dataset:
    in_use = set(filter(is_list_name, _only_lists(found.splits)))
    unknown = [replace(gap, certain=True) if gap.beside in in_use else gap for gap in found.gaps]
    listed = any(split.role != "other" for split in found.splits)
    splits = [] if settled else _in_folds(found.splits) + ([] if listed else _by_folder(dataset.cases))
    lacking = {gap.case for gap in dataset.gaps if gap.is_label and not gap.nearest}
    # A test set may have no labels, but one that has some is meant to have all.
    excused = {id for split in splits if split.role == "test" and lacking.issuperset(split.cases) for id in split.cases}
    excused |= found.labelled[False] - found.labelled[True]
    paths = dict.fromkeys(document.path for document in found.documents)
    sources = ", ".join(dict.fromkeys(split.source for split in splits))
    inferred = [f"splits: {textwrap.shorten(sources, _MOST_CHARACTERS_SHOWN, placeholder=' ...')}"] if sources else []
    return replace(
        dataset,
        splits=dataset.splits if settled else tuple(splits),
        left_out=(*dataset.left_out, *found.left_out),
        unmatched=(*dataset.unmatched, *found.unmatched),
        gaps=(*(gap for gap in dataset.gaps if not (gap.is_label and gap.case in excused)), *unknown),
        strays=tuple(stray for stray in dataset.strays if stray.path not in paths),
        flaws=(*dataset.flaws, *(flaw for document in found.documents for flaw in document.flaws)),
        documents=tuple(dict.fromkeys((*dataset.documents, *paths))),
        inferred=(*dataset.inferred, *inferred),
    )


def _candidates(dataset: Dataset, folder: Folder, settled: bool) -> dict[str, bool]:
    """The files to read, and whether the user named each."""
    settings, read = folder.settings, set(dataset.documents)
    given = [_located(folder, path) for path in several(settings.splits)]
    owners = Counter(home for case in dataset.cases for home in set(map(names.parent, case.files)))
    # A file in the folder of one case tells of that case.
    shared = [
        path for path in folder.names if path not in read and (owners[names.parent(path)] != 1 or "/" not in path)
    ]
    lists = [] if given or settled else [V1_FOLDS] if dataset.trainer else list(filter(is_list_name, shared))
    tables = likely_tables(shared) if settings.patient_column or settings.class_column or not dataset.trainer else []
    found = [path for path in (*lists, *tables) if not is_saved_report(folder.root / path)]
    return {path: path in given for path in (*given, *found)} if dataset.cases else {}


def _exclusion(folder: Folder) -> Callable[[str], bool]:
    """Tells whether the user excluded the file that an entry would mean."""

    @functools.cache
    def homes() -> list[tuple[str, str]]:
        counts = Counter((names.parent(path), names.ending(path)) for path in folder.files)
        return [home for home, _ in counts.most_common(_MOST_HOMES)]

    return lambda entry: (
        folder.excluded(entry)
        or any(folder.excluded(names.join(home, names.stem(entry) + ending)) for home, ending in homes())
    )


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
        if disk.has_entry(candidate):
            return disk.absolute(candidate).removeprefix(f"{folder.root.as_posix()}/")
    raise UsageError(f"the split file {path} exists neither in the dataset nor in the working folder")


def _take(
    found: _Found,
    document: Document,
    lists: Sequence[Entries],
    index: CaseIndex,
    excluded: Callable[[str], bool],
    *,
    insisted: bool,
    as_splits: bool,
) -> None:
    find = index.find_cell if is_table(document.path) else index.find
    meant = {entry: find(entry) for listed in lists for entry in listed.entries}
    hits = sum(map(bool, meant.values()))
    names_cases = hits or any(map(index.find, document.quoted))
    named_so = document.path.lower().endswith(".list") or names.stem(document.path) in _PLAIN
    # A train.txt that names no case may be a log or belong to another dataset.
    if not (insisted or names_cases or (named_so and as_splits)):
        return
    found.documents.append(document)
    has_roles = any(listed.role != "other" for listed in lists)
    if insisted and not (meant and has_roles):
        found.unmatched += _useless(document, bool(meant))
    # The rest of a table is no split, but its entries must exist too.
    for listed in lists if as_splits and (meant or not insisted) else ():
        if listed.role != "other" or listed.lines is None:
            split = _split(document.path, listed, meant, index)
            found.splits.append(split)
            found.labelled[listed.labelled].update(split.cases)
    unknown: dict[str, str | None] = {entry: None for entry, ids in meant.items() if not ids}
    unknown.update((entry, None) for listed in lists for entry in index.lost_volumes(listed))
    unknown.update((entry, path) for entry, path in index.miswritten(meant).items() if entry not in unknown)
    certain = insisted or (2 * hits >= len(meant) and has_roles and as_splits and is_list_name(document.path))
    lines = {entry: line for listed in lists for entry, line in (listed.lines or {}).items()}
    for entry, near in unknown.items():
        if not excluded(entry):
            line, path = lines.get(entry), document.path
            found.gaps.append(
                Gap(
                    kind="entry",
                    case=entry,
                    expected=entry,
                    beside=path,
                    nearest=near,
                    listed=True,
                    line=line,
                    certain=certain,
                )
            )
            if line and not meant[entry]:
                found.left_out.append(LeftOut(path=path, line=line, reason="it names no case", kind="reported"))


def _useless(document: Document, has_entries: bool) -> list[Unmatched]:
    """Why a file that the user named gives no split. A union such as all.list is not meant to."""
    if has_entries and is_list_name(document.path) and not is_table(document.path):
        return []
    if has_entries:
        detail = "does not say which cases are for training, validation or testing"
        fix = "Name the file like train.txt or val.txt, or name its column with --split-column."
    elif flaws := [flaw for flaw in document.flaws if flaw.kind in ("syntax", "structure", "unreadable", "absent")]:
        detail, fix = flaws[0].detail, flaws[0].remedy
    else:
        detail = "holds no list of cases" if not is_table(document.path) else "has no rows of cases with a split"
        fix = "Give one case a line in a file such as train.txt, or a table with a column of splits (--split-column)."
    return [Unmatched(flag="--splits", value=document.path, detail=detail, fix=fix, partly=has_entries)]


def _split(source: str, listed: Entries, meant: dict[str, Sequence[str]], index: CaseIndex) -> Split:
    counts = Counter(listed.entries)
    return Split(
        name=listed.name,
        source=source,
        role=listed.role,
        fold=listed.fold,
        cases=tuple(dict.fromkeys(id for entry in counts for id in index.within(meant[entry], listed.role))),
        repeated=tuple(entry for entry, count in counts.items() if count > 1),
    )


def _in_folds(splits: Sequence[Split]) -> list[Split]:
    """Lists that share a folder and a number are one fold. A fold that lacks a role takes it from the next folder up.

    A number counts only where lists of two roles carry it: the 8 of train_8_label.list is a size. A file that
    holds both sides is a split of its own.
    """
    own_roles = {source: {split.role for split in own} for source, own in grouped(splits, lambda s: s.source).items()}
    whole = {source for source, held in own_roles.items() if "train" in held and len(held - {"other"}) > 1}
    homes = {source: source if source in whole and len(own_roles) > 1 else names.parent(source) for source in own_roles}
    roles = defaultdict(set)
    for split in splits:
        roles[homes[split.source], split.fold].add(split.role)
    folds: dict[tuple[str, str], list[Split]] = defaultdict(list)
    for split in splits:
        place = homes[split.source]
        place = names.parent(place) if names.base(place).lower() in names.SPLIT_WORDS else place
        number = split.fold if len(roles[homes[split.source], split.fold] - {"other"}) > 1 else ""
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
        home = names.parent(case.files[0]) if case.files else ""
        is_own = names.base(home) == names.base(case.id) and names.numbers(names.base(home))  # such as test_04/
        if place := split_of(names.parent(home) if is_own else home):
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
        if role := names.split_in(parts[end - 1]):
            fold = re.search(r"fold[-_ ]?([0-9]+)", folder, re.IGNORECASE)
            return "/".join(parts[:end]), role, fold[1] if fold else ""
    return None
