"""Find the label files in a folder, and the images that each belongs to, from their names."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from preflight.layouts.common import looks, names
from preflight.layouts.common.lists import grouped
from preflight.model.file import DataFile
from preflight.model.volume import Volume

_MOST_CHANNELS = 8
_SAMPLE = 32
_FAIR_SHARE = 0.25
_PIECE = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Match:
    """The images of each label of one family."""

    images: dict[str, list[str]]
    by_suffix: bool = False
    """The images carry a channel's name that the label lacks."""
    by_folder: bool = False
    """The labels lie in a folder that is named after their image, and are named after their structure."""
    guessed: bool = False


@functools.lru_cache(maxsize=4096)
def role_folder(folder: str) -> tuple[str, str | None]:
    """The innermost folder whose name tells a role, and that role."""
    while folder and not names.folder_role(names.base(folder)):
        folder = names.parent(folder)
    return folder, names.folder_role(names.base(folder))


def labels_among(paths: Sequence[str], files: Mapping[str, DataFile]) -> tuple[list[str], bool]:
    """The label files, and whether names rather than values alone say so."""
    groups = grouped(paths, lambda path: (names.parent(path), names.names_label(names.stem(path))))

    def sample(group: Sequence[str]) -> list[Volume | None]:
        return [looks.only_volume(files[path]) for path in group[:_SAMPLE]]

    labels = []
    for (folder, named), group in groups.items():
        home, role = role_folder(folder)
        mixed = (folder, not named) in groups
        if role == "label":
            is_label = named or not ((mixed or home != folder) and looks.mostly_intensities(sample(group)))
        else:
            # Compressed masks look like intensities too, so a fair share of a folder counts by its names.
            is_series = mixed and len(group) >= _FAIR_SHARE * len(groups[folder, False]) and len(group) > 2
            is_label = named and (is_series or role != "image" or not looks.mostly_intensities(sample(group)))
        labels += group if is_label else []
    if labels:
        return labels, True
    guessed = [path for group in groups.values() if looks.mostly_labels(sample(group)) for path in group]
    return guessed if len(guessed) < len(paths) else [], False


def family_of(label: str, image_stems: Collection[str]) -> str:
    """What the labels of one kind share: the name of their folder, without its split, and their affix."""
    home, role = role_folder(names.parent(label))
    kind = [word for word in names.words(names.base(home)) if word not in names.SPLIT_WORDS] if role == "label" else []
    before, affix = _around_label_word("" if names.stem(label) in image_stems else names.stem(label))
    affix = names.outline(affix) if names.numbers(before) else next(iter(names.words(affix)), "")
    return " ".join([*(word for word in kind if not word.isdigit()), affix]).strip()


def _around_label_word(stem: str) -> tuple[str, str]:
    start = next((piece.start() for piece in _PIECE.finditer(stem) if names.names_label(piece[0])), len(stem))
    return stem[:start].rstrip("-_. "), stem[start:].lower()


def structure_of(label: str) -> str:
    """The liver of case_1_liver_mask."""
    before, affix = _around_label_word(names.stem(label))
    return names.cut_suffix(before)[1] or affix or names.base(names.parent(label))


def _before_label_word(stem: str) -> str:
    return _around_label_word(stem)[0] or stem


Reduce = Callable[[str], Hashable]
_WHOLE: Reduce = names.identity
_IMAGE_FORMS: tuple[Reduce, ...] = (_WHOLE, lambda stem: names.identity(names.cut_suffix(stem)[0]))
_LABEL_FORMS: tuple[Reduce, ...] = (
    _WHOLE,
    lambda stem: names.identity(_before_label_word(stem)),
    lambda stem: names.identity(names.cut_suffix(_before_label_word(stem))[0]),
)
# From the closest agreement of two folders to none at all.
_PLACES: tuple[Reduce, ...] = (
    lambda folder: tuple(names.SPLIT_WORDS.get(word, word) for word in names.identity(folder)),
    lambda folder: (names.folder_split(folder), names.identity(names.base(folder))),
    names.folder_split,
    lambda folder: None,
)


class Matcher:
    """Tries ever looser ways to compare names, and keeps the first under which most labels of a family find an image.

    One way serves a whole family, so that a label whose image is missing does not settle for a look-alike.
    """

    def __init__(self, images: Sequence[str]) -> None:
        self._images = [path for path in images if names.OUTPUT_WORDS.isdisjoint(names.words(names.parent(path)))]
        self._image_index = functools.cache(functools.partial(_index, self._images))

    def match(self, labels: Sequence[str]) -> Match:
        best = Match({})
        for label_form in _LABEL_FORMS:
            for image_form in _IMAGE_FORMS:
                for place in _PLACES:
                    match = Match(self._pair(labels, place, label_form, image_form), image_form is not _WHOLE)
                    if 2 * len(match.images) >= len(labels):
                        return match
                    best = max(best, match, key=lambda found: len(found.images))
        by_folder = self._pair_folders(labels)
        if 2 * len(by_folder) >= len(labels):
            return Match(by_folder, by_folder=True)
        numbered = self._pair(labels, names.folder_split, names.numbers, names.numbers)
        single = {label: images for label, images in numbered.items() if len(images) == 1}
        return Match(single, guessed=True) if 2 * len(single) >= len(labels) else best

    def _pair_folders(self, labels: Sequence[str]) -> dict[str, list[str]]:
        index = self._image_index(_PLACES[-1], _WHOLE)
        found = {label: index.get((None, _WHOLE(names.base(names.parent(label)))), []) for label in labels}
        return {label: images for label, images in found.items() if len(images) == 1}

    def _pair(self, labels: Sequence[str], place: Reduce, form: Reduce, image_form: Reduce) -> dict[str, list[str]]:
        index = self._image_index(place, image_form)
        return {
            label: _likeliest(index[key], label)
            for key, group in _index(labels, place, form).items()
            if 0 < len(index.get(key, ())) <= _MOST_CHANNELS
            for label in group
        }


def _index(paths: Sequence[str], place: Reduce, form: Reduce) -> dict[Hashable, list[str]]:
    places = {folder: place(folder) for folder in set(map(names.parent, paths))}
    index: dict[Hashable, list[str]] = defaultdict(list)
    for path in paths:
        name = form(names.stem(path))
        if name or place is _PLACES[0]:
            index[places[names.parent(path)], name].append(path)
    return index


def _likeliest(images: list[str], label: str) -> list[str]:
    images = [path for path in images if names.stem(path) == names.stem(label)] or images
    return [path for path in images if role_folder(names.parent(path))[1] == "image"] or images
