"""Tell the masks of a folder from its images. Files that are named alike vote with their values, and names help."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from preflight.layouts.common import names
from preflight.layouts.folders import evidence
from preflight.model.file import DataFile
from preflight.model.lists import grouped, majority

_CLEAR_VOTE = 0.75
_FAIR_SHARE = 0.2
_MORE_THAN_CHANCE = 0.1
"""A few nearly blank slices among many images look like masks too."""


class Sorted(NamedTuple):
    images: list[str]
    named: list[str]
    """The masks that a name calls so."""
    unnamed: list[str]


@functools.lru_cache(maxsize=4096)
def role_folder(folder: str) -> tuple[str, str | None]:
    """The innermost folder whose name tells a role, and that role."""
    while folder and not names.folder_role(names.base(folder)):
        folder = names.parent(folder)
    return folder, names.folder_role(names.base(folder))


def place_of(path: str) -> str:
    """The folder whose files are expected to be all paired, or none."""
    return _place(names.parent(path))


@functools.lru_cache(maxsize=4096)
def _place(folder: str) -> str:
    home, role = role_folder(folder)
    return names.outline(home if role else folder)


def is_output(path: str) -> bool:
    """In a folder of predictions or previews, or with such a word after its id."""
    return names.is_output(names.parent(path)) or names.is_output(names.cut_suffix(names.stem(path))[1])


def without_outputs(paths: Sequence[str]) -> list[str]:
    """A folder such as Vis_Human/images/ stays, where its files are named after no others."""
    outputs = set(filter(is_output, paths))
    stems = {names.stem(path) for path in paths if path not in outputs} if outputs else set()

    def stays(group: Sequence[str]) -> bool:
        home, role = role_folder(names.parent(group[0]))
        has_role = role and names.is_output(names.parent(home)) and not names.is_output(names.base(home))
        return bool(has_role) and not majority([names.stem(path) in stems for path in group])

    outputs.difference_update(*filter(stays, grouped(sorted(outputs), names.parent).values()))
    return [path for path in paths if path not in outputs]


def sort_roles(paths: Sequence[str], files: Mapping[str, DataFile]) -> Sorted:
    series = [_by_affix(group) for group in grouped(paths, _series_of).values()]
    every = [alike for groups in series for alike in groups]
    shares = {alike[0]: _share(alike, files) for alike in every}
    named = _masks_by_name(every, shares)
    taken, unnamed = set(named), []
    for groups in series:
        rest = [alike for alike in groups if alike[0] not in taken]
        found = _masks_by_value(rest, shares, files)
        if not named or (len(found) >= _MORE_THAN_CHANCE * sum(map(len, rest)) and not _called_images(found)):
            unnamed += found
    if len(named) + len(unnamed) == len(paths):
        unnamed = []
    taken.update(unnamed)
    return Sorted(sorted(set(paths) - taken), sorted(named), sorted(unnamed))


def _masks_by_name(groups: Sequence[Sequence[str]], shares: Mapping[str, float | None]) -> list[str]:
    """A name is only doubted where the values are those of images."""
    sizes = Counter(names.parent(path) for alike in groups for path in alike)
    masks = [alike for alike in groups if (shares[alike[0]] or 0) >= _CLEAR_VOTE]
    mask_folders = {names.parent(path) for alike in masks for path in alike}
    plain = [alike for alike in groups if not _says_label(alike[0])]

    def key(path: str) -> tuple[str, tuple[str, ...]]:
        return names.parent(path), names.identity(names.stem(path))

    @functools.cache
    def keys(of_masks: bool) -> set[tuple[str, tuple[str, ...]]]:
        return {key(path) for alike in (masks if of_masks else plain) for path in alike}

    def is_named(alike: Sequence[str]) -> bool:
        folder, share = names.parent(alike[0]), shares[alike[0]]
        home, role = role_folder(folder)
        if share is None or 2 * share >= 1:
            return role == "label" or _says_label(alike[0])
        in_label_folder = role == "label" and home == folder
        if not _says_label(alike[0]):
            fair = sum(names.parent(path) == folder for path in alike) >= _FAIR_SHARE * sizes[folder]
            return in_label_folder and not (folder in mask_folders and fair)
        # The word may be part of an id, unless it is all that sets the file apart from one beside it.
        if majority([key(path) in keys(False) for path in evidence.sample(alike)]):
            return True
        return in_label_folder and not majority([key(path) in keys(True) for path in evidence.sample(alike)])

    return [path for alike in groups if is_named(alike) for path in alike]


def _says_label(path: str) -> bool:
    return names.names_label(names.stem(path)) or names.ending(path).lower().startswith(".seg.")


def _series_of(path: str) -> tuple[str, str, bool]:
    return names.outline(names.parent(path)), names.ending(path).lower(), _says_label(path)


def _by_affix(paths: Sequence[str]) -> list[list[str]]:
    """Split by the first and the last piece of a name, where several files share that."""
    pieces = {path: names.pieces(names.outline(names.stem(path))) or [""] for path in paths}
    counts = Counter(end for found in pieces.values() for end in ((0, found[0]), (1, found[-1])))

    def ends(path: str) -> tuple[str | None, ...]:
        both = pieces[path][0], pieces[path][-1]
        return tuple(piece if counts[side, piece] > 1 else None for side, piece in enumerate(both))

    return list(grouped(paths, ends).values())


def _share(alike: Sequence[str], files: Mapping[str, DataFile]) -> float | None:
    return evidence.mask_share(evidence.volumes(evidence.sample(alike), files))


def _masks_by_value(
    groups: Sequence[Sequence[str]], shares: Mapping[str, float | None], files: Mapping[str, DataFile]
) -> list[str]:
    masks: list[str] = []
    blank: list[str] = []
    for alike in groups:
        share = shares[alike[0]]
        if share is not None and 1 - _CLEAR_VOTE < share < _CLEAR_VOTE:
            # Files that only differ in a number have one role, though some look like masks, as drawn digits do.
            series = grouped(alike, lambda path: (names.parent(path), names.outline(names.stem(path)))).values()
            masks += [path for same in series if _share(same, files) in (None, 1) for path in same]
        elif share is None:
            blank += alike
        elif share >= _CLEAR_VOTE:
            masks += alike
    return [*masks, *blank] if masks else []


def _called_images(paths: Sequence[str]) -> bool:
    """A mask that lies among the images of a labelled set is one of their channels."""
    folders = [name for name in paths[0].split("/")[:-1] if name.lower() not in names.SPLIT_WORDS] if paths else []
    return bool(folders) and names.folder_role(folders[-1]) == "image"
