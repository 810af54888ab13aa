"""Manifests that list every file: MONAI datalists, the Decathlon, nnU-Net v1, and tables of paths."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from preflight.layouts.common import disk, looks, names
from preflight.layouts.common.columns import (
    MOST_FOLDS,
    Group,
    merged,
    named_columns,
    no_such_column,
    repeats_by_design,
    unmatched_columns,
)
from preflight.layouts.common.declaration import declaration_of, declared_channels, declared_classes
from preflight.layouts.common.documents import Document
from preflight.layouts.common.draft import Draft, Part, data_files, top_json_files
from preflight.layouts.common.foreign import format_name
from preflight.layouts.common.sheets import is_table
from preflight.layouts.common.tables import note_rows
from preflight.layouts.dicom.listed import listed_series
from preflight.layouts.manifests.items import Item, json_items, json_sections
from preflight.layouts.manifests.paths import Locator
from preflight.layouts.manifests.table_items import PathTable, chosen_tables, table_items
from preflight.model.dataset import Dataset, Reader, Split
from preflight.model.dataset_settings import several
from preflight.model.lists import grouped, majority
from preflight.model.manifest import Stray
from preflight.model.plugin import Folder, layout
from preflight.model.text import composed

_TITLES = {"datalist": "MONAI datalist", "decathlon": "Medical Segmentation Decathlon", "nnunet-v1": "nnU-Net v1"}


@layout("datalist", priority=70)
def datalist(folder: Folder) -> Dataset | None:
    named = [folder.target] if folder.target and folder.target.lower().endswith(".json") else []
    for path in named if folder.target else top_json_files(folder):
        if dataset := _from_json(folder, Document(folder.root, path)):
            return dataset
    return _from_tables(folder)


@layout("decathlon", priority=69)
def decathlon(folder: Folder) -> Dataset | None:
    """So that each name that a report gives can be asked for."""
    return datalist.arrange(folder) if folder.settings.layout == "decathlon" else None


@layout("nnunet-v1", priority=69)
def nnunet_v1(folder: Folder) -> Dataset | None:
    return datalist.arrange(folder) if folder.settings.layout == "nnunet-v1" else None


def _from_json(folder: Folder, document: Document) -> Dataset | None:
    content, draft, locator = document.json(), Draft(folder), Locator(folder)
    written, draft.left_out = json_items(document, content, folder.settings)
    # Without items, say why the layout that was asked for does not fit.
    if not written and not (folder.settings.layout and "image" in document.quoted):
        return None
    declaration = declaration_of(document.path, content if isinstance(content, dict) else {})
    start = locator.start([item.images[0] for item in written]) or locator.default
    draft.inferred += ["the paths start from the folder above the manifest"] if start == ".." else []
    items = [_resolved(locator, start, document, item) for item in written]
    locator.report()
    # Other projects have copied some of the Decathlon's keys, for pictures and loaders of their own.
    resembles = "modality" in declaration.entries
    volumes = not resembles or majority([".nii" in names.ending(item.images[0]).lower() for item in items])
    channels = declared_channels(declaration) if volumes else ()
    id = "decathlon" if resembles and volumes and document.path == "dataset.json" else "datalist"
    if id == "decathlon" and _omits_channels(folder, items):
        id, items = "nnunet-v1", [replace(item, images=_numbered(item.images[0], channels)) for item in items]
    declares_labels = id != "datalist" and len(declaration.labels) > 1
    ids = _add_cases(draft, [document], items, id, channels, declares_labels=declares_labels)
    _add_splits(draft, items, ids)
    entries = (entry for section in json_sections(content).values() for entry in section if isinstance(entry, dict))
    keys = list(dict.fromkeys(key for entry in entries for key in entry))
    _note_unmatched(draft, [keys], set(keys))
    fields = _label_fields(draft, items)
    if not fields["unlabelled"] and (declared := declared_classes(declaration)):
        fields.update(declared, label_kind="classes")
    return draft.to_dataset(
        id,
        _TITLES[id] if volumes else "datalist",
        trainer={"nnunet-v1": "nnunet-v1", "datalist": "monai"}.get(id) if declaration.entries and volumes else None,
        declaration=declaration,
        channels=channels,
        **fields,
    )


def _from_tables(folder: Folder) -> Dataset | None:
    draft, locator = Draft(folder), Locator(folder)
    named = Document(folder.root, folder.target, binding=False) if folder.target and is_table(folder.target) else None
    tables = chosen_tables(folder, named, locator)
    if not tables:
        if not named:
            return None
        if all(flaw.kind == "encoding" for flaw in named.flaws):
            remedy = "Write a row of paths for each case. For a table of ids, scan the dataset's folder."
            named.flaw("structure", "has no row with the path of an image file", remedy, binding=True)
        draft.keep(named)
        return draft.to_dataset("datalist", "table of files")
    own = [table_items(listed, locator) for listed in tables]
    items = [item for found, _ in own for item in found]
    draft.left_out += [row for _, rows in own for row in rows]
    locator.report()
    ids = _add_cases(draft, dict.fromkeys(listed.table.document for listed in tables), items, "datalist", ())
    for listed, (found, _) in zip(tables, own, strict=True):
        _add_table_splits(draft, listed, found, ids)
        draft.inferred += [note for note in listed.inferred() if note not in draft.inferred]
    settings, plain = folder.settings, [listed.table for listed in tables]
    used = named_columns(plain, settings)
    used.update(name for name in several(settings.image_key) if any(t.table.find(name) in t.images for t in tables))
    used.update(name for name in several(settings.label_key or ()) if any(t.find(name) is not None for t in plain))
    _note_unmatched(draft, [table.header for table in plain], used)
    return draft.to_dataset(
        "datalist",
        "table of files",
        declaration=declaration_of(draft.documents[0], {}),
        certain=all(listed.certain for listed in tables),
        **_label_fields(draft, items),
    )


def _add_cases(
    draft: Draft,
    documents: Iterable[Document],
    items: Sequence[Item],
    id: str,
    channels: Sequence[str],
    *,
    declares_labels: bool = False,
) -> dict[str, str]:
    """The id of the case for each first image."""
    paths = [path for item in items for path in (*item.images, *item.labels, *item.helpers)]
    draft.folder.read(paths)
    series = listed_series(draft.folder, paths)
    draft.reader = _reader(draft.folder, id, items)
    cases = _Cases(draft, channels, series, numbered=id == "nnunet-v1")
    ids = cases.add(items, declares_labels=declares_labels)
    for document in map(draft.keep, documents):
        for usual in (True, False):
            own = [item for item, is_usual in cases.unfilled if item.source == document.path and is_usual == usual]
            faults = [
                (item.line, f"{item.no_label}; the path of a label is expected for {item.images[0]}") for item in own
            ]
            note_rows(document, faults, "Write the path, or remove the entry.", binding=usual)
    _note_unlisted(draft, matters=id != "datalist")
    return ids


def _label_fields(draft: Draft, items: Sequence[Item]) -> dict[str, Any]:
    classified = any(item.category for item in items) and not any(item.labels for item in items)
    return {
        "label_kind": "classification" if classified else looks.label_kind(draft.cases),
        "unlabelled": classified,
        "patients_known": any(item.patient for item in items),
    }


def _note_unmatched(draft: Draft, headers: Sequence[Sequence[str]], used: set[str]) -> None:
    settings = draft.folder.settings
    draft.unmatched += unmatched_columns(settings, headers, used)
    for flag, wanted in (("--image-key", settings.image_key), ("--label-key", settings.label_key or ())):
        draft.unmatched += [no_such_column(flag, name, headers) for name in several(wanted) if name not in used]


def _resolved(locator: Locator, start: str, document: Document, item: Item) -> Item:
    images, labels, helpers = (
        [locator.resolve(start, path, document, item.place, None) for path in paths]
        for paths in (item.images, item.labels, item.helpers)
    )
    return replace(item, images=images, labels=labels, helpers=helpers)


def _numbered(path: str, channels: Sequence[str]) -> list[str]:
    ending = names.ending(path)
    return [f"{path.removesuffix(ending)}_{number:04d}{ending}" for number in range(len(channels) or 1)]


def _omits_channels(folder: Folder, items: Sequence[Item]) -> bool:
    """nnU-Net v1 lists its images without the _0000 that the files carry."""
    numbered = sum(_numbered(item.images[0], ())[0] in folder.files for item in items)
    return numbered > sum(item.images[0] in folder.files for item in items)


def _reader(folder: Folder, id: str, items: Sequence[Item]) -> Reader | None:
    if id == "nnunet-v1":
        return Reader("SimpleITK", "SimpleITK")
    formats = {file.format for item in items if (file := folder.files.get(item.images[0]))}
    return Reader("NibabelReader", "nibabel") if formats == {"nifti"} else None


class _Cases:
    """Makes one case of each image, however often it is listed."""

    def __init__(self, draft: Draft, channels: Sequence[str], series: dict[str, str], *, numbered: bool) -> None:
        self._series = series
        self._draft = draft
        self.unfilled: list[tuple[Item, bool]] = []
        """The items with something else in place of a label's path, and whether most beside them have one."""
        self._channels = channels
        self._numbered = numbered
        self._on_disk = {_loosely(path): path for path in data_files(draft.folder)}

    def add(self, items: Sequence[Item], *, declares_labels: bool) -> dict[str, str]:
        """The id of the case for each first image."""
        first: dict[str, Item] = {}
        for item in sorted(items, key=lambda item: item.role == "test"):
            kept = first.setdefault(item.images[0], item)
            if item.labels and kept.labels and item.labels != kept.labels:
                self._draft.strays.append(Stray(path=item.labels[0], kind="ambiguous", proper=kept.labels[0]))
        ids = names.unique_ids(first)
        if all(id.endswith("_0000") for id in ids.values()):
            ids = {path: id.removesuffix("_0000") for path, id in ids.items()}
        labelled = Counter((item.section, bool(item.labels or item.category)) for item in first.values())
        supervised = any(item.labels for item in items)
        categories = grouped(items, lambda item: item.images[0]) if any(item.category for item in items) else {}
        for path, item in first.items():
            wanted = labelled[item.section, True] or (supervised if item.role == "val" else declares_labels)
            wanted = wanted or bool(item.no_label and item.role == "train" and not names.says_unlabelled(item.section))
            lacks_label = wanted and not (item.labels or (item.category and not supervised) or item.role == "test")
            if lacks_label:
                usual = labelled[item.section, True] >= labelled[item.section, False]
                if item.no_label:
                    self.unfilled.append((item, usual))
                else:
                    self._draft.lack("label", ids[path], "", path, certain=usual)
            if found := [other.category for other in categories.get(path, ()) if other.category]:
                item = replace(item, category=merged(found))
            self._add(ids[path], item, complete=not lacks_label)
        return ids

    def _add(self, id: str, item: Item, *, complete: bool) -> None:
        test, one_each = item.role == "test", len(item.images) == len(self._channels)
        images = [self._found(id, item, "image", path, certain=not test) for path in item.images]
        labels = [self._found(id, item, "label", path, certain=not test) for path in item.labels]
        self._draft.add(
            id,
            [Part(path, self._channels[number] if one_each else None) for number, path in enumerate(images)],
            [Part(path, names.stem(path) if len(labels) > 1 else None) for path in labels],
            [Part(self._found(id, item, "label", path, certain=False)) for path in item.helpers],
            complete=complete,
            test=test,
            category=item.category,
            patient=item.patient,
        )

    def _found(self, id: str, item: Item, kind: Literal["image", "label"], path: str, *, certain: bool) -> str:
        """The file that stands for a listed path. Where that is not the path itself, a gap says so."""
        folder = self._draft.folder
        if path in folder.files or path in self._series or folder.excluded(path):
            return self._series.get(path, path)
        if disk.exists(folder.root / path):
            self._draft.foreign[format_name(folder.root / path)].append(path)
            return path
        bare = names.join(names.parent(path), names.stem(path).removesuffix("_0000") + names.ending(path))
        if self._numbered and kind == "image" and bare in folder.files:
            self._draft.strays.append(Stray(path=bare, kind="channel-suffix", proper=path, matters=certain))
            return bare
        near = self._on_disk.get(_loosely(path))
        self._draft.lack(kind, id, path, item.source, nearest=near, listed=True, line=item.line, certain=certain)
        return near or path


def _loosely(path: str) -> str:
    """A path without what people get wrong in it: letter case, accents, the ending, spaces and backslashes."""
    path = composed(path).strip().replace("\\", "/").removeprefix("./").lower()
    return path.removesuffix(names.ending(path))


def _split(name: str, role: names.SplitRole, fold: str, source: str, ids: Iterable[str]) -> Split:
    counts = Counter(ids)
    repeated = tuple(id for id, count in counts.items() if count > 1)
    return Split(name=name, source=source, role=role, fold=fold, cases=tuple(counts), repeated=repeated)


def _add_table_splits(draft: Draft, listed: PathTable, items: Sequence[Item], ids: dict[str, str]) -> None:
    by_line = {item.line: ids[item.images[0]] for item in items}
    whole = Group(f'"{items[0].section}"', items[0].role, "", listed.table.rows) if items else None
    once = repeats_by_design(listed.table)
    for name, role, fold, rows in listed.columns.groups() or ([whole] if whole else []):
        own = [by_line[row.line] for row in rows if row.line in by_line]
        draft.splits.append(
            _split(name, role, fold, listed.table.document.path, dict.fromkeys(own).keys() if once else own)
        )


def _add_splits(draft: Draft, items: Sequence[Item], ids: dict[str, str]) -> None:
    sections = grouped(items, lambda item: item.section)

    def add(name: str, role: names.SplitRole, members: Sequence[Item], fold: str = "") -> None:
        draft.splits.append(_split(name, role, fold, items[0].source, (ids[item.images[0]] for item in members)))

    folds = sorted({item.fold for item in items if item.role == "train" and item.fold is not None and item.fold >= 0})
    for fold in folds if 1 < len(folds) <= MOST_FOLDS else [None]:
        for section, members in sections.items():
            if fold is None or members[0].role != "train":
                add(f'"{section}"', members[0].role, members, "" if fold is None else str(fold))
            else:
                add(f"training of fold {fold}", "train", [item for item in members if item.fold != fold], str(fold))
                add(f"fold {fold}", "val", [item for item in members if item.fold == fold], str(fold))


def _note_unlisted(draft: Draft, *, matters: bool) -> None:
    training = {names.parent(path) for case in draft.cases if not case.test for path in case.files}
    paths = data_files(draft.folder)
    beside = (path for path in draft.unaccounted(paths) if names.parent(path) in training)
    draft.strays += [Stray(path=path, kind="unlisted", matters=matters) for path in beside]
