"""HDF5 and .npz files that hold images and labels under keys: a case a file, many to a file, or stacked."""

import dataclasses
import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, GapKind, Part, Roles, data_files
from preflight.layouts.common.names import key_role
from preflight.model.dataset import Dataset, Reader, Split
from preflight.model.dataset_settings import several
from preflight.model.file import EMPTY_GROUP, DataFile
from preflight.model.lists import grouped, majority, thinned
from preflight.model.plugin import Folder, layout
from preflight.model.volume import Volume

_READERS = {"hdf5": Reader("h5py", "h5py"), "npz": Reader("numpy.load", "numpy"), "matlab": None}
_TITLES = {"hdf5": "HDF5", "npz": "NumPy .npz", "matlab": "MATLAB"}
_SAMPLE = 64
_OTHER_FILES_PER_CASE = 4
"""With this many files in other formats for each case, the containers are not the dataset."""
_SHARE_OF_A_SPELLING = 1 / 3
_USUAL_SHARE = 0.5


@dataclasses.dataclass(frozen=True)
class _Unit:
    """The arrays of one case, by slot. One that exists but could not be read is None."""

    id: str
    path: str
    name: str
    keys: dict[str, str]
    volumes: dict[str, Volume | None]

    def parts(self, slots: Sequence[str]) -> list[Part]:
        return [Part(self.path, s if len(slots) > 1 else None, self.keys[s]) for s in slots if s in self.keys]


@layout("keys", priority=50)
def keyed(folder: Folder) -> Dataset | None:
    folder = _without_root(folder)
    settings, paths = folder.settings, data_files(folder)
    containers = [path for path in paths if folder.files[path].format in _READERS]
    units = _units(folder, containers)
    slots = _choose_slots(folder, units)
    asked = settings.layout == "keys" or settings.image_key or settings.label_key
    paired = sum(bool(unit.keys.keys() & slots.images and unit.keys.keys() & slots.labels) for unit in units)
    if not containers or not (asked or _OTHER_FILES_PER_CASE * paired > len(paths) - len(containers)):
        return None
    formats = list(dict.fromkeys(folder.files[path].format for path in containers))
    draft = Draft(folder, _READERS[formats[0]])
    classified = _is_classification(units, slots)
    _add_cases(draft, units, slots, classified)
    _note_absent_helpers(draft, units, slots)
    _add_splits(draft, units)
    _note_odd_names(draft, containers)
    for role, found in (("image", slots.images), ("label", slots.labels), ("helper", slots.helpers)):
        if found:
            draft.inferred.append(f"{role} key{'s' * (len(found) > 1)}: {', '.join(found)}")
    if not asked and (slots.helpers or not slots.certain):
        draft.inferred.append("to change this: --image-key and --label-key")
    kind = "classification" if classified else looks.label_kind(draft.cases)
    title = " and ".join(_TITLES[format] for format in formats)
    return draft.to_dataset("keys", f"{title} with keys", certain=slots.certain, label_kind=kind, unlabelled=classified)


def _without_root(folder: Folder) -> Folder:
    """h5py takes "/label" for "label"."""
    settings = folder.settings
    images = tuple(key.lstrip("/") for key in several(settings.image_key))
    label = settings.label_key and settings.label_key.lstrip("/")
    return dataclasses.replace(folder, settings=replace(settings, image_key=images, label_key=label))


def _units(folder: Folder, paths: Sequence[str]) -> list[_Unit]:
    given = {*several(folder.settings.image_key), folder.settings.label_key}
    units = []
    for path, id in names.unique_ids(paths).items():
        file = folder.files[path]
        volumes: dict[str, Volume | None] = {problem.key: None for problem in file.problems if problem.key}
        volumes.update((volume.key or "", volume) for volume in file.volumes)
        cases = _cases_in(tuple(volumes)) if given.isdisjoint(volumes) else {"": {key: key for key in volumes}}
        if "" not in cases:
            cases = {**cases, **{name: {} for name in _empty_cases(file, cases)}}
        for name, keys in cases.items():
            unit_id = (name if len(paths) == 1 else f"{id}/{name}") if name else id
            units.append(_Unit(unit_id, path, name, keys, {slot: volumes[key] for slot, key in keys.items()}))
    return units


def _empty_cases(file: DataFile, cases: Collection[str]) -> list[str]:
    """The groups that are named like the other cases and hold nothing, as a writer that stopped leaves them."""
    empty = [key.removesuffix("/") for key, note in file.notes.items() if note == EMPTY_GROUP]
    usual = set(map(names.outline, cases)) if empty else set()
    return [name for name in empty if name not in cases and names.outline(name) in usual]


def _choose_slots(folder: Folder, units: Sequence[_Unit]) -> Roles:
    """The slots that most cases have, by their names where those tell, and else by their values."""
    counts = Counter(slot for unit in units for slot in unit.keys)
    spread = thinned(units, _SAMPLE)
    filled = sum(bool(unit.keys) for unit in units)
    common = [slot for slot, count in counts.items() if 2 * count >= filled]
    arrays = {slot: [v for unit in spread if (v := unit.volumes.get(slot)) and len(v.shape) > 1] for slot in common}
    nameless = [slot for slot in common if key_role(slot) is None and arrays[slot]]
    masks = [slot for slot in nameless if looks.mostly_labels(arrays[slot])]
    named = [slot for slot in counts if key_role(slot) == "label"]
    named.sort(key=lambda slot: (slot not in common, names.label_rank(slot), -counts[slot], len(slot)))
    labels = [folder.settings.label_key] if folder.settings.label_key else named[:1] or masks[:1]
    images = list(several(folder.settings.image_key))
    images = images or [slot for slot in common if key_role(slot) == "image" and slot not in labels]
    # Two spellings may share the files between them, but a rare key says nothing of the others.
    frequent = (slot for slot, count in counts.most_common() if count >= _SHARE_OF_A_SPELLING * filled)
    images = images or [slot for slot in frequent if key_role(slot) == "image"][:1]
    certain = bool(images and (folder.settings.label_key or named or not masks))
    images = images or [slot for slot in nameless if slot not in masks and slot not in labels]
    if not folder.settings.image_key:
        images = _on_the_grid(images, labels, spread)
    # Scribbles and the like are labels too, while padded copies lie on another grid.
    drawn = [slot for slot in common if key_role(slot) == "helper" and not names.is_output(slot) and labels]
    drawn = [slot for slot in drawn if looks.mostly_labels(arrays[slot]) and _fits(slot, labels[0], spread)]
    helpers = [slot for slot in (*named, *masks, *drawn) if arrays.get(slot) and slot not in (*labels, *images)]
    return Roles(images, labels, helpers, certain)


def _on_the_grid(images: list[str], labels: Sequence[str], units: Sequence[_Unit]) -> list[str]:
    """Of several image keys, those that are not thumbnails, other scales or tables."""
    if len(images) < 2 or not labels:
        return images
    return [slot for slot in images if _fits(slot, labels[0], units)] or images[:1]


def _fits(slot: str, label: str, units: Sequence[_Unit]) -> bool:
    pairs = [(unit.volumes.get(slot), unit.volumes.get(label)) for unit in units]
    return any(a and b and a.spatial_shape == b.spatial_shape for a, b in pairs)


def _is_classification(units: Sequence[_Unit], slots: Roles) -> bool:
    """Whether labels are a number or a row for each sample, rather than a map."""
    votes = []
    for unit in units[:_SAMPLE] if slots.images and slots.labels else ():
        image, label = unit.volumes.get(slots.images[0]), unit.volumes.get(slots.labels[0])
        if image and label:
            votes.append(looks.are_classes(label, image))
    return majority(votes)


def _add_cases(draft: Draft, units: Sequence[_Unit], slots: Roles, classified: bool) -> None:
    labelled: dict[str | None, list[bool]] = defaultdict(list)
    parts = list(map(_part_of, units))
    for unit, part in zip(units, parts, strict=True):
        labelled[part].append(any(key_role(slot) == "label" or slot in slots.labels for slot in unit.keys))
    share = {part: sum(flags) / len(flags) for part, flags in labelled.items()}
    # A folder that spells a key its own way throughout may have a loader of its own.
    spellings = {(names.parent(unit.path), slot) for unit in units for slot in unit.keys}
    crowded = {folder for folder, count in Counter(names.parent(unit.path) for unit in units).items() if count > 1}
    for unit, part in zip(units, parts, strict=True):
        home = names.parent(unit.path)
        needs_label = bool(share[part]) or part not in ("test", "unlabelled")
        missing = [slot for slot in (*slots.images, *(slots.labels if needs_label else ())) if slot not in unit.keys]
        if all(problem.key for problem in draft.folder.files[unit.path].problems) or unit.keys:
            for slot in missing:
                usual = slot in slots.images or share[part] >= _USUAL_SHARE
                apart = home in crowded and (home, slot) not in spellings and len(crowded) > 1
                _lack_key(draft, unit, slot, slots, usual=usual and not apart)
        images, labels, helpers = map(unit.parts, (slots.images, slots.labels, slots.helpers))
        fields: dict[str, Any] = {"class_labels": draft.volume(labels.pop())} if classified and labels else {}
        images = images or [Part(unit.path, key="")]
        draft.add(unit.id, images, labels, helpers, complete=not missing, test=not needs_label, **fields)


def _note_absent_helpers(draft: Draft, units: Sequence[_Unit], slots: Roles) -> None:
    """A second label that nearly all labelled cases in a folder have may be the one that the loader reads."""
    labelled = [unit for unit in units if unit.keys.keys() & slots.labels] if slots.helpers else []
    for group in grouped(labelled, lambda unit: (names.parent(unit.path), _part_of(unit))).values():
        for slot in slots.helpers:
            lacking = [unit for unit in group if slot not in unit.keys]
            for unit in lacking if names.is_rule(len(group) - len(lacking), len(group)) else ():
                _lack_key(draft, unit, slot, slots, usual=False)


def _note_odd_names(draft: Draft, paths: Sequence[str]) -> None:
    """Where each case has a folder with a file of one name, the loader opens no other."""
    name, count = Counter(map(names.base, paths)).most_common(1)[0]
    if not names.is_rule(count, len(paths)):
        return
    homes = {names.parent(path) for path in paths if names.base(path) == name}
    places = set(map(names.parent, homes))
    for case in draft.cases:
        home = names.parent(path := case.files[0])
        if home and home not in homes and names.parent(home) in places:
            draft.lack("image", case.id, names.join(home, name), path, nearest=path)


def _part_of(unit: _Unit) -> str | None:
    """The part of the dataset that a case's folder, file or key names."""
    folder = names.parent(unit.path)
    if names.says_unlabelled(folder):
        return "unlabelled"
    return names.folder_split(folder) or names.split_in(f"{names.stem(unit.path)} {unit.name}")


def _lack_key(draft: Draft, unit: _Unit, slot: str, slots: Roles, *, usual: bool) -> None:
    spare = [other for other in unit.keys if other not in (*slots.images, *slots.labels, *slots.helpers)]
    alike = [other for other in spare if key_role(other) == key_role(slot)] or [s for s in spare if not key_role(s)]
    if key_role(slot) == "helper":  # a role that scribbles share with spacings
        alike = difflib.get_close_matches(slot, spare)
    beside = next((known for known, key in unit.keys.items() if unit.name and known and known in key), None)
    plain = slot if unit.keys else names.join(unit.name, slot)
    key = slot.join(unit.keys[beside].rsplit(beside, 1)) if beside else plain
    kind: GapKind = "image-key" if slot in slots.images else "label-key"
    near, found = unit.keys[alike[0]] if len(alike) == 1 else None, tuple(unit.keys.values())
    draft.lack(kind, unit.id, key, unit.path, nearest=near, found=found, certain=slots.certain and usual)


def _add_splits(draft: Draft, units: Sequence[_Unit]) -> None:
    """The splits that keys name, as train_images and val_images do, or that whole files do, as train.h5 does."""
    members: dict[tuple[str, names.SplitRole], list[str]] = defaultdict(list)
    paths = {unit.path for unit in units}
    # A word within a file's name counts where the names differ in nothing else: brain_train.h5, brain_val.h5.
    rests = {tuple(word for word in names.words(path) if word not in names.SPLIT_WORDS) for path in paths}
    for unit in units:
        stem = names.stem(unit.path)
        file_role = names.split_in(stem) if len(rests) == 1 else names.SPLIT_WORDS.get(stem.lower())
        if role := file_role or names.split_in(unit.name):
            members[unit.path, role].append(unit.id)
    if len({role for _, role in members}) > 1:
        # Files that each hold every split are datasets of their own, such as one set at several sizes.
        roles_in = Counter(path for path, _ in members)
        draft.splits += [
            Split(name=role, source=path, role=role, fold=path if roles_in[path] > 1 else "", cases=tuple(ids))
            for (path, role), ids in members.items()
        ]


@functools.lru_cache(maxsize=256)
def _cases_in(keys: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """For each case in a file, the key under each slot. A file that is one case gives it the name "".

    A slot is what the cases have in common: "image" for case_1/image, image/case_1, image_1 and train_image alike.
    """
    for divide in (_by_group, _by_role_word):
        cases: dict[str, dict[str, str]] = defaultdict(dict)
        for key in keys:
            case, slot = divide(key)
            cases[case][slot] = key
        if _are_cases(cases):
            return dict(cases)
    return {"": {key: key for key in keys}}


def _by_group(key: str) -> tuple[str, str]:
    """The group that holds the key, or that holds its group of labels."""
    parts = key.split("/")
    cut = len(parts) - 2 if len(parts) > 2 and _is_bare_role(parts[-2]) and not names.numbers(parts[-1]) else -1
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def _by_role_word(key: str) -> tuple[str, str]:
    parts = key.split("/")
    for index, part in enumerate(parts):
        if _is_bare_role(part) and len(parts) > 1 and key_role(part) == key_role(key):
            return "/".join(parts[:index] + parts[index + 1 :]), part
    found = names.words(key)
    return "_".join(w for w in found if w not in names.KEY_WORDS), "_".join(w for w in found if w in names.KEY_WORDS)


def _is_bare_role(part: str) -> bool:
    return key_role(part) is not None and not names.numbers(part)


def _are_cases(cases: dict[str, dict[str, str]]) -> bool:
    """Whether the parts look like several cases: some pair up, or one slot comes back under numbers or splits."""
    roles = [{key_role(slot) for slot in slots} for slots in cases.values()]
    paired = sum("label" in found and bool(found & {"image", None}) for found in roles)
    if paired > 1:
        return True
    counted = sum(bool(names.numbers(case) or names.split_in(case)) for case in cases)
    if paired == 1:
        return counted > 1
    alike = len({frozenset(slots) for slots in cases.values()}) == 1 and all(len(slots) > 1 for slots in cases.values())
    return alike and len(cases) > 1 and not any(_is_bare_role(names.base(case)) for case in cases)
