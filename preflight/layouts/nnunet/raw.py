"""nnU-Net v2's raw folder."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from preflight.layouts.common import disk, names
from preflight.layouts.common.declaration import declared_channels, declared_classes, read_declaration
from preflight.layouts.common.documents import Document, file_names
from preflight.layouts.common.draft import Draft, Part, data_files, normalised
from preflight.layouts.nnunet.folds import read_folds
from preflight.layouts.nnunet.numbered import NumberedFolders, usual_ending
from preflight.layouts.nnunet.readers import choose_reader, with_misfits
from preflight.model.dataset import Case, Dataset
from preflight.model.plugin import Folder, layout

_MOST_CHANNELS = 8
"""For a folder that only its file names show to be nnU-Net's."""


@layout("nnunet", priority=80)
def nnunet(folder: Folder) -> Dataset | None:
    document = Document(folder.root, "dataset.json")
    declaration = read_declaration(document) if "dataset.json" in folder.names else None
    entries = declaration.entries if declaration else {}
    if folder.settings.layout != "nnunet" and not _fits(folder, entries):
        return None
    if "dataset.json" not in folder.names:
        declaration = read_declaration(document)
    draft = Draft(folder)
    draft.keep(document)
    channels = declared_channels(declaration)
    images = [path for path in data_files(folder) if names.parent(path) == "imagesTr"]
    ending = usual_ending(images, entries.get("file_ending"))
    if "dataset" in entries:
        _add_listed(draft, document, entries, channels)
    else:
        training = NumberedFolders(draft, "imagesTr", "labelsTr", ending, channels)
        cases = training.gather()
        first = next((files.images[min(files.images)] for files in cases.values() if files.images), "")
        draft.reader = choose_reader(entries, ending, folder.files.get(first))
        training.add(cases)
    _add_folds(draft, ending)
    held_out = NumberedFolders(draft, "imagesTs", "labelsTs", ending, channels, test=True)
    held_out.add(held_out.gather())
    if draft.reader:
        trained = (volume for case in draft.cases if not case.test for volume in (*case.images, *case.labels))
        draft.reader = with_misfits(draft.reader, trained)
    if draft.reader and draft.reader.library == "tifffile":
        draft.cases = [_with_spacings(draft, case) for case in draft.cases]
    excludes = any(folder.excluded(f"imagesTr/{name}") for name in file_names(folder.root / "imagesTr"))
    fields = {**declared_classes(declaration), "excludes_files": excludes}
    return draft.to_dataset(
        "nnunet", "nnU-Net v2", trainer="nnunet", declaration=declaration, channels=channels, **fields
    )


def _fits(folder: Folder, entries: dict[str, Any]) -> bool:
    if "channel_names" in entries or "file_ending" in entries:
        # A Decathlon file that was brought up to date keeps its list, which nnU-Net v2 passes over.
        return True
    if not any(path.startswith("imagesTr/") for path in folder.names):
        return False
    named_so = re.match(r"Dataset[0-9]", folder.root.name) is not None
    return named_so or ("dataset.json" in folder.names and "training" not in entries and _mostly_numbered(folder))


def _mostly_numbered(folder: Folder) -> bool:
    stems = [names.stem(path) for path in data_files(folder) if names.parent(path) == "imagesTr"]
    return _MOST_CHANNELS * sum(stem.endswith("_0000") for stem in stems) >= len(stems)


def _add_listed(draft: Draft, document: Document, entries: dict[str, Any], channels: Sequence[str]) -> None:
    """The cases under "dataset", which replaces the folders and their naming rule."""
    folder, listed = draft.folder, entries["dataset"]
    form = 'Write each case as "case_1": {"images": ["a.nii.gz"], "label": "b.nii.gz"}, or remove "dataset".'
    if not isinstance(listed, dict):
        document.flaw("structure", '"dataset" is no object of cases, and nnU-Net takes it for one', form)
        return
    cases: dict[str, list[str]] = {}
    for id, case in listed.items():
        images, label = (case.get("images"), case.get("label")) if isinstance(case, dict) else (None, None)
        if isinstance(images, list) and images and all(isinstance(path, str) for path in (*images, label)):
            cases[id] = [normalised(folder, "", disk.with_variables(str(path))) for path in (*images, label)]
        else:
            document.flaw("structure", f'the case {id} under "dataset" lacks a list of "images" or a "label"', form)
    folder.read([path for paths in cases.values() for path in paths])
    first = next((paths[0] for paths in cases.values()), "")
    draft.reader = choose_reader(entries, str(entries.get("file_ending", names.ending(first))), folder.files.get(first))
    short = []
    for id, (*images, label) in cases.items():
        for path in (*images, label):
            if path not in folder.files:
                draft.lack("label" if path == label else "image", id, path, document.path, listed=True)
        parts = [Part(path, channels[n] if n < len(channels) else None) for n, path in enumerate(images)]
        draft.add(id, parts, [Part(label)])
        case = draft.cases[-1]
        if case.complete and len(images) < len(channels) and all(v.channel_count == 1 for v in case.images):
            short.append(id)
    if short:
        detail = f'the case {short[0]} under "dataset" lists {len(cases[short[0]]) - 1} of the {len(channels)} channels'
        more = f", and {len(short) - 1:,} more cases have a channel missing" * (len(short) > 1)
        document.flaw("structure", detail + more, 'List a file for each of "channel_names", or declare fewer.')


def _add_folds(draft: Draft, ending: str) -> None:
    if "splits_final.json" in draft.folder.names:
        draft.splits, gaps = read_folds(draft.open("splits_final.json"), [case.id for case in draft.cases])
        draft.gaps += [gap for gap in gaps if not draft.folder.excluded(f"imagesTr/{gap.case}_0000{ending}")]


def _with_spacings(draft: Draft, case: Case) -> Case:
    """Tiff3DIO takes the spacing from <case>.json, once beside the images and once beside the label."""
    spacings: dict[str, tuple[float, ...] | None] = {}
    for volume, suffix in (*((image, "_[0-9]{4}$") for image in case.images[:1]), *((v, "$") for v in case.labels)):
        path = names.join(names.parent(volume.path), re.sub(suffix, "", names.stem(volume.path)) + ".json")
        spacings[volume.path] = None
        if disk.has_entry(draft.folder.root / path):
            spacings[volume.path] = _spacing(draft.open(path))
            if spacings[volume.path] is None:
                return case
    return replace(case, sidecar_spacings=spacings)


def _spacing(document: Document) -> tuple[float, ...] | None:
    content = document.mapping()
    sizes = content.get("spacing") if content else None
    if isinstance(sizes, list) and len(sizes) == 3 and all(type(n) in (int, float) and 0 < n < 1e30 for n in sizes):
        return tuple(map(float, sizes))
    if content is not None:
        document.flaw("structure", '"spacing" is not three positive numbers', 'Write {"spacing": [z, y, x]}.')
    return None
