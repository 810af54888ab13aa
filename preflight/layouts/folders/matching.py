"""Find the images that each mask belongs to: by name, else by the folder or the grid that they share."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from preflight.layouts.common import looks, names
from preflight.layouts.common.lists import grouped, majority
from preflight.layouts.folders import evidence
from preflight.layouts.folders.roles import role_folder
from preflight.model.file import DataFile

_MOST_CHANNELS = 8
_MOST_PIECES = 24
_PROBE = 256
_FEWEST_BY_SHAPE = 4
_PIECE = re.compile(r"[^\W_]+")

Links = dict[str, list[str]]
"""The images of each mask."""
Reduce = Callable[[str], Hashable]
Name = tuple[str, ...]
Form = Callable[[str], Name]


@dataclass(frozen=True)
class Match:
    """How the masks of one family found their images."""

    images: Links
    way: Literal["name", "suffix", "image-folder", "neighbour", "numbers", "grid"] = "name"
    """With "suffix" the images carry a channel's name that the mask lacks; with "image-folder" they lie in a folder
    that is named after the mask; a "neighbour" only shares the case's folder."""

    @property
    def guessed(self) -> bool:
        return self.way in ("numbers", "grid")


def family_of(label: str, image_stems: Collection[str]) -> str:
    """What the masks that follow one naming rule share: their folder's name without its split, and a word."""
    home, role = role_folder(names.parent(label))
    kind = [word for word in names.words(names.base(home)) if word not in names.SPLIT_WORDS] if role == "label" else []
    stem = names.stem(label)
    said = [word for word in names.words(stem) if word in names.LABEL_WORDS and stem not in image_stems]
    return " ".join([*(word for word in kind if not word.isdigit()), *said[-1:]])


def _before_label_word(stem: str) -> str:
    start = next((p.start() for p in _PIECE.finditer(stem) if p.start() and names.names_label(p[0])), len(stem))
    return stem[:start].rstrip("-_. ")


def _without_suffix(stem: str) -> Name:
    return names.identity(names.cut_suffix(stem)[0])


def _without_split(stem: str) -> Name:
    return tuple(word for word in names.identity(stem) if word not in names.SPLIT_WORDS)


_WHOLE: Form = names.identity
_LABEL_FORMS: tuple[Form | None, ...] = (_WHOLE, lambda stem: names.identity(_before_label_word(stem)), None)
"""None stands for any run of the name's pieces."""
# From the closest agreement of two folders to none at all.
_PLACES: tuple[Reduce, ...] = (
    lambda folder: tuple(names.SPLIT_WORDS.get(word, word) for word in names.identity(folder)),
    lambda folder: (names.folder_split(folder), names.identity(names.base(folder))),
    names.folder_split,
    lambda folder: None,
)


class Matcher:
    """Tries ever looser ways to compare names, and keeps the first under which most masks of a family find an image.

    One way serves a whole family, so that a mask whose image is missing does not settle for a look-alike.
    """

    def __init__(self, images: Sequence[str], files: Mapping[str, DataFile]) -> None:
        self._images, self._files = images, files
        self._index = functools.cache(functools.partial(_index, images))
        self._outlines = functools.cache(lambda form: {_blanked(form(names.stem(path))) for path in images})

    def match(self, labels: Sequence[str]) -> Match:
        probe, best, most = evidence.sample(labels, _PROBE), None, 0
        for way in itertools.product(_LABEL_FORMS, (_WHOLE, _without_split, _without_suffix), _PLACES):
            if (count := len(self._by_name(probe, *way))) > most:
                best, most = way, count
            if 2 * count >= len(probe):
                break
        named = Match({})
        if best:
            links = self._by_name(labels, *best)
            links |= self._by_name([label for label in labels if label not in links], None, *best[1:])
            named = Match(links, "suffix" if best[1] is _without_suffix else "name")
        # Where most images have found their mask, the names are understood and the other images are missing.
        found = {image for images in named.images.values() for image in images}
        if 2 * len(named.images) >= len(labels) or 2 * len(found) > len(self._images):
            return named
        return next((match for match in self._other_ways(labels) if 2 * len(match.images) >= len(labels)), named)

    def _other_ways(self, labels: Sequence[str]) -> Iterator[Match]:
        by_stem = self._index(_PLACES[-1], _WHOLE)
        found = {label: by_stem.get((None, _WHOLE(names.base(names.parent(label)))), []) for label in labels}
        yield Match(_single(found))
        yield Match(self._in_folders_of_their_name(labels), "image-folder")
        yield Match(self._neighbours(labels), "neighbour")
        numbered = _single(self._by_name(labels, names.numbers, names.numbers, names.folder_split))
        by_numbers = Match(numbered, "numbers")
        if majority([self._fits(images[0], label) for label, images in evidence.sample([*numbered.items()])]):
            yield by_numbers
        yield Match(self._on_one_grid(labels), "grid")
        yield by_numbers

    def _by_name(self, labels: Sequence[str], form: Form | None, image_form: Form, place: Reduce) -> Links:
        index, place = self._index(place, image_form), functools.cache(place)
        links = {}
        for label in labels:
            at, stem = place(names.parent(label)), names.stem(label)
            for name in (form(stem),) if form else self._runs(stem, image_form):
                if image_form is _without_split:
                    name = tuple(word for word in name if word not in names.SPLIT_WORDS)
                if 0 < len(images := index.get((at, name), ())) <= _MOST_CHANNELS:
                    links[label] = _likeliest(list(images), label, channels=image_form is _without_suffix)
                    break
        return links

    def _runs(self, stem: str, image_form: Form) -> Iterator[Name]:
        """The runs of pieces that may be an image's name, the longest first.

        None is offered where a longer one is named as images are: that image is missing, and c1 is not c1_2.
        """
        pieces = [names.identity(piece) for piece in _PIECE.findall(stem)[:_MOST_PIECES]]
        first_number = next((n for n, piece in enumerate(pieces) if any(map(_is_number, piece))), len(pieces))
        for length in range(len(pieces), 0, -1):
            starts = range(min(first_number, len(pieces) - length) + 1)
            runs = [run for start in starts if (run := sum(pieces[start : start + length], ()))]
            yield from runs
            if any(_blanked(run) in self._outlines(image_form) for run in runs):
                return

    def _in_folders_of_their_name(self, labels: Sequence[str]) -> Links:
        folders = grouped(self._images, lambda path: _WHOLE(names.base(names.parent(path))))
        found = {label: folders.get(_WHOLE(names.stem(label)), []) for label in labels if _WHOLE(names.stem(label))}
        return {label: images for label, images in found.items() if 0 < len(images) <= _MOST_CHANNELS}

    def _neighbours(self, labels: Sequence[str]) -> Links:
        """In a case's own folder no name needs to agree, as when 3D Slicer saves its Segmentation.seg.nrrd."""
        beside = grouped(self._images, lambda path: _PLACES[0](names.parent(path)))
        links = {}
        for place, masks in grouped(labels, lambda path: _PLACES[0](names.parent(path))).items():
            images = beside.get(place, [])
            if len({names.outline(names.stem(path)) for path in images}) == len(images) <= _MOST_CHANNELS:
                for label in masks:
                    fitting = [image for image in images if self._fits(image, label)]
                    alike = [image for image in images if self._is_flat(image) == self._is_flat(label)] or images
                    if len(alike) == 1 or (fitting and len(beside) > 1):
                        links[label] = (fitting or alike)[:1]
        return links

    def _on_one_grid(self, labels: Sequence[str]) -> Links:
        """Only where one image alone lies on a mask's grid. A shape without a position may agree by chance."""
        grids = grouped(evidence.volumes(self._images, self._files), evidence.grid_of)
        masks = [m for m in evidence.volumes(labels, self._files) if m.geometry or len(labels) >= _FEWEST_BY_SHAPE]
        links = _single({mask.path: [image.path for image in grids[evidence.grid_of(mask)]] for mask in masks})
        return links if len({images[0] for images in links.values()}) >= min(2, len(labels)) else {}

    def _fits(self, image: str, label: str) -> bool:
        both = evidence.volumes((image, label), self._files)
        return len(both) == 2 and evidence.same_shape(*both)

    def _is_flat(self, path: str) -> bool | None:
        return evidence.is_flat(volume) if (volume := looks.only_volume(self._files[path])) else None


def _single(links: Links) -> Links:
    return {label: images for label, images in links.items() if len(images) == 1}


def _is_number(word: str) -> bool:
    return not word or word.isdigit()  # 0 has lost its zeros


def _blanked(name: Name) -> Name:
    return tuple("#" if _is_number(word) else word for word in name)


def _index(paths: Sequence[str], place: Reduce, form: Form) -> dict[Hashable, list[str]]:
    places = {folder: place(folder) for folder in set(map(names.parent, paths))}
    index: dict[Hashable, list[str]] = defaultdict(list)
    for path in paths:
        name = form(names.stem(path))
        if name or place is _PLACES[0]:
            index[places[names.parent(path)], name].append(path)
    return index


def _likeliest(images: list[str], label: str, *, channels: bool) -> list[str]:
    if len(images) > 1:
        stem = names.stem(label)
        within = [] if channels else [path for path in images if names.stem(path) in stem]
        images = [path for path in images if names.stem(path) == stem and not channels] or within or images
    return [path for path in images if role_folder(names.parent(path))[1] == "image"] or images
