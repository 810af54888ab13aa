"""Manifests that list every file: MONAI datalists, the Decathlon, nnU-Net v1, and tables of paths."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from preflight.layouts.common import looks, names
from preflight.layouts.common.declaration import declaration_of, declared_channels, declared_classes
from preflight.layouts.common.documents import Document
from preflight.layouts.common.draft import Draft, Part, data_files, normalised, top_json_files
from preflight.layouts.common.foreign import format_name
from preflight.layouts.common.lists import grouped
from preflight.layouts.manifests.items import Item, json_items, table_items
from preflight.model.dataset import Dataset, Reader, Split
from preflight.model.manifest import Declaration, Stray
from preflight.model.plugin import Folder, layout
from preflight.model.text import composed

_MOST_FOLDS = 16
_SAMPLE = 16
_TITLES = {"datalist": "MONAI datalist", "decathlon": "Medical Segmentation Decathlon", "nnunet-v1": "nnU-Net v1"}


@layout("datalist", priority=70)
def datalist(folder: Folder) -> Dataset | None:
    for path in _candidates(folder):
        is_json = path.lower().endswith(".json")
        document = Document(folder.root, path, binding=is_json)
        content = document.json() if is_json else None
        items = json_items(document, content) if is_json else table_items(document)
        if items:
            return _arrange(folder, document, items, declaration_of(path, content if isinstance(content, dict) else {}))
        if folder.settings.layout and "image" in document.quoted:  # say why the layout that was asked for does not fit
            return _arrange(folder, document, [], declaration_of(path, {}))
    return None


@layout("decathlon", priority=69)
def decathlon(folder: Folder) -> Dataset | None:
    """So that each name that a report gives can be asked for."""
    return datalist.arrange(folder) if folder.settings.layout == "decathlon" else None


@layout("nnunet-v1", priority=69)
def nnunet_v1(folder: Folder) -> Dataset | None:
    return datalist.arrange(folder) if folder.settings.layout == "nnunet-v1" else None


def _candidates(folder: Folder) -> list[str]:
    """The manifest that was named, else those at the top."""
    if folder.target:
        return [folder.target] if folder.target.lower().endswith((".json", ".csv", ".tsv")) else []
    return top_json_files(folder)


def _arrange(folder: Folder, document: Document, written: Sequence[Item], declaration: Declaration) -> Dataset:
    draft, channels = Draft(folder), declared_channels(declaration)
    start = _start(draft, written)
    items = [_resolved(folder, start, item) for item in written]
    id = "decathlon" if "modality" in declaration.entries and document.path == "dataset.json" else "datalist"
    if id == "decathlon" and _omits_channels(folder, items):
        id, items = "nnunet-v1", [replace(item, images=_numbered(item.images[0], channels)) for item in items]
    folder.read([path for item in items for path in (*item.images, *item.labels, *item.helpers)])
    draft.reader = _reader(folder, id, items)
    cases = _Cases(draft, document.path, channels, numbered=id == "nnunet-v1")
    ids = cases.add(items, declares_labels=id != "datalist" and len(declaration.labels) > 1)
    _add_splits(draft, document.path, items, ids)
    draft.keep(document)
    _note_unlisted(draft, matters=id != "datalist")
    classified = any(item.classified for item in items) and not any(item.labels for item in items)
    fields: dict[str, Any] = {} if classified else declared_classes(declaration)
    return draft.to_dataset(
        id,
        _TITLES[id] if document.path.lower().endswith(".json") else "table of files",
        trainer={"nnunet-v1": "nnunet-v1", "datalist": "monai"}.get(id) if declaration.entries else None,
        declaration=declaration,
        channels=channels,
        label_kind="classification" if classified else "classes" if fields else looks.label_kind(draft.cases),
        unlabelled=classified,
        **fields,
    )


def _start(draft: Draft, items: Sequence[Item]) -> str:
    """The folder from which the paths start: the manifest's own, or the one above where only that holds the files."""
    folder = draft.folder
    if given := folder.settings.base_dir:
        return os.path.abspath(given if os.path.isdir(given) else folder.root / given).replace(os.sep, "/")
    sample = [item.images[0] for item in items[:: len(items) // _SAMPLE + 1]]
    for start in ("", ".."):
        if any(os.path.lexists(folder.root / normalised(folder, start, path)) for path in sample):
            draft.inferred += ["the paths start from the folder above the manifest"] if start else []
            return start
    return ""


def _resolved(folder: Folder, start: str, item: Item) -> Item:
    images, labels, helpers = (
        [normalised(folder, start, path) for path in paths] for paths in (item.images, item.labels, item.helpers)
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

    def __init__(self, draft: Draft, source: str, channels: Sequence[str], *, numbered: bool) -> None:
        self._draft = draft
        self._source = source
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
        labelled = Counter((item.section, bool(item.labels or item.classified)) for item in first.values())
        supervised = any(item.labels for item in items)
        for path, item in first.items():
            wanted = labelled[item.section, True] or (supervised if item.role == "val" else declares_labels)
            lacks_label = wanted and not (item.labels or item.classified or item.role == "test")
            if lacks_label:
                usual = labelled[item.section, True] >= labelled[item.section, False]
                self._draft.lack("label", ids[path], "", path, certain=usual)
            self._add(ids[path], item, complete=not lacks_label)
        return ids

    def _add(self, id: str, item: Item, *, complete: bool) -> None:
        test, one_each = item.role == "test", len(item.images) == len(self._channels)
        images = [self._found(id, "image", path, certain=not test) for path in item.images]
        labels = [self._found(id, "label", path, certain=not test) for path in item.labels]
        self._draft.add(
            id,
            [Part(path, self._channels[number] if one_each else None) for number, path in enumerate(images)],
            [Part(path, names.stem(path) if len(labels) > 1 else None) for path in labels],
            [Part(self._found(id, "label", path, certain=False)) for path in item.helpers],
            complete=complete,
            test=test,
        )

    def _found(self, id: str, kind: Literal["image", "label"], path: str, *, certain: bool) -> str:
        """The file that stands for a listed path. Where that is not the path itself, a gap says so."""
        folder = self._draft.folder
        if path in folder.files or folder.excluded(path):
            return path
        if os.path.exists(folder.root / path):
            self._draft.foreign[format_name(folder.root / path)].append(path)
            return path
        bare = names.join(names.parent(path), names.stem(path).removesuffix("_0000") + names.ending(path))
        if self._numbered and kind == "image" and bare in folder.files:
            self._draft.strays.append(Stray(path=bare, kind="channel-suffix", proper=path, matters=certain))
            return bare
        near = self._on_disk.get(_loosely(path))
        self._draft.lack(kind, id, path, self._source, nearest=near, listed=True, certain=certain)
        return near or path


def _loosely(path: str) -> str:
    """A path without what people get wrong in it: letter case, accents, the ending, spaces and backslashes."""
    path = composed(path).strip().replace("\\", "/").removeprefix("./").lower()
    return path.removesuffix(names.ending(path))


def _add_splits(draft: Draft, source: str, items: Sequence[Item], ids: dict[str, str]) -> None:
    sections = grouped(items, lambda item: item.section)

    def add(name: str, role: names.SplitRole, members: Sequence[Item], fold: str = "") -> None:
        counts = Counter(ids[item.images[0]] for item in members)
        repeated = tuple(id for id, count in counts.items() if count > 1)
        split = Split(name=name, source=source, role=role, fold=fold, cases=tuple(counts), repeated=repeated)
        draft.splits.append(split)

    folds = sorted({item.fold for item in items if item.role == "train" and item.fold is not None and item.fold >= 0})
    for fold in folds if 1 < len(folds) <= _MOST_FOLDS else [None]:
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
    draft.leave_out(paths)
