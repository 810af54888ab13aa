"""Find the images that each mask belongs to: by name, else by the folder or the grid that they share."""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from preflight.layouts.common import looks, names
from preflight.layouts.folders import evidence
from preflight.layouts.folders.roles import role_folder
from preflight.model.file import DataFile
from preflight.model.lists import grouped, majority

_MOST_CHANNELS = 8
_MOST_PIECES = 24
_MOST_NUMBERS = 4
_PROBE = 256
_FEWEST_BY_SHAPE = 4
_CHANNEL = re.compile(r"[^\W_0-9]+|[a-zA-Z]{1,2}[0-9][a-zA-Z]*")
_PIECE = re.compile(r"[^\W_]+")

Links = dict[str, list[str]]
"""The images of each mask."""
Reduce = Callable[[str], Hashable]
Name = tuple[str, ...]
Form = Callable[[str], Name]


Cut = Callable[[str], tuple[str, str]]
"""Parts an image's name into its case and its channel."""


@dataclass(frozen=True)
class Match:
    """How the masks of one family found their images."""

    images: Links
    way: Literal["name", "folder", "numbers", "grid"] = "name"
    """By "folder", an image's own name does not tell its case."""
    cut: Cut | None = None

    @property
    def guessed(self) -> bool:
        return self.way in ("numbers", "grid")

    def channel(self, image: str) -> str:
        if self.way == "folder":
            return _slot(image)
        return self.cut(names.stem(image))[1].lower() if self.cut else ""

    def case(self, image: str) -> str:
        return self.cut(names.stem(image))[0] if self.cut else names.stem(image)


def _slot(image: str) -> str:
    """A file's name without what tells its case."""
    stem, folders = names.stem(image), image.split("/")[:-1]
    own = next((name for name in folders if name in stem and name != stem and not name.isdigit()), "")
    return re.sub(r"[0-9]{2,}", "", stem.replace(own, "")).strip("-_. ").lower()


def _cut_suffixes(stem: str) -> tuple[str, str]:
    """All of the t1_ce of case1_t1_ce."""
    case = names.cut_suffix(stem)[0]
    while (cut := names.cut_suffix(case))[1] and _CHANNEL.fullmatch(cut[1]) and names.numbers(cut[0]):
        case = cut[0]
    return case, stem[len(case) :].lstrip("-_. ")


def _cut_prefix(stem: str) -> tuple[str, str]:
    first, *rest = re.split(r"[-_. ]+", stem, maxsplit=1)
    return (rest[0], first) if rest and _CHANNEL.fullmatch(first) else (stem, "")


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


def _without_suffixes(stem: str) -> Name:
    return names.identity(_cut_suffixes(stem)[0])


def _without_prefix(stem: str) -> Name:
    return names.identity(_cut_prefix(stem)[0])


def _numbered(folder: str) -> Hashable:
    """Equal for 01/ and 01_GT/SEG/."""
    return names.folder_split(folder), names.numbers(folder) or folder


def _side_by_side(folder: str) -> Hashable:
    """Equal for p1/frames/ and p1/mask-2/."""
    home, role = role_folder(folder)
    return names.folder_split(folder), names.parent(home if role else folder), folder[len(home) :] if role else ""


def _without_split(stem: str) -> Name:
    return tuple(word for word in names.identity(stem) if word not in names.SPLIT_WORDS)


_WHOLE: Form = names.identity
_CUTS: dict[Form, Cut] = {_without_suffix: names.cut_suffix, _without_suffixes: _cut_suffixes}
_LABEL_FORMS: tuple[Form | None, ...] = (_WHOLE, lambda stem: names.identity(_before_label_word(stem)), None)
"""None stands for any run of the name's pieces."""
# From the closest agreement of two folders to none at all.
_PLACES: tuple[Reduce, ...] = (
    lambda folder: tuple(names.SPLIT_WORDS.get(word, word) for word in names.identity(folder)),
    lambda folder: (names.folder_split(folder), names.identity(names.base(folder))),
    _numbered,
    _side_by_side,
    names.folder_split,
    lambda folder: None,
)


class Matcher:
    """Tries ever looser ways to compare names, and keeps the first under which most masks of a family find an image.

    One way serves a whole family, so that a mask whose image is missing does not settle for a look-alike.
    """

    def __init__(self, images: Sequence[str], files: Mapping[str, DataFile]) -> None:
        self._images, self._files = images, files
        # These must not refer to self: a cycle would keep the indices in memory.
        called = functools.cache(lambda form: [form(names.stem(path)) for path in images])
        self._index = functools.cache(lambda place, form: _index(images, called(form), place))
        self._outlines = functools.cache(lambda form: set(map(_blanked, called(form))))
        self._known = functools.cache(lambda form: set(called(form)))

    def match(self, labels: Sequence[str]) -> Match:
        named, place = self._best_by_name(labels)
        # Where most images have found their mask, the names are understood and the other images are missing.
        found = {image for images in named.images.values() for image in images}
        if 2 * len(named.images) < len(labels) and 2 * len(found) <= len(self._images):
            return next((match for match in self._other_ways(labels) if 2 * len(match.images) >= len(labels)), named)
        if place is not _PLACES[0] and len(named.images) < len(labels):
            # A name in another case's folder is weaker evidence than an image in the mask's own.
            beside = self._neighbours(labels)
            if len({images[0] for images in beside.values()}) > len(found):
                return Match(beside, "folder")
        return named

    def _best_by_name(self, labels: Sequence[str]) -> tuple[Match, Reduce]:
        probe, best, most = evidence.sample(labels, _PROBE), None, 0
        for way in itertools.product(_LABEL_FORMS, (_WHOLE, _without_split, *_CUTS), _PLACES):
            if (count := len(self._by_name(probe, *way))) > most:
                best, most = way, count
            if 2 * count >= len(probe):
                break
        if not best:
            return Match({}), _PLACES[0]
        form, image_form, place = best
        if form and image_form is _without_suffix and len(self._by_name(probe, form, _without_suffixes, place)) >= most:
            image_form = _without_suffixes
        links = self._by_name(labels, form, image_form, place)
        links |= self._by_name([label for label in labels if label not in links], None, image_form, place)
        return Match(links, cut=_CUTS.get(image_form)), place

    def _other_ways(self, labels: Sequence[str]) -> Iterator[Match]:
        by_stem = self._index(_PLACES[-1], _WHOLE)
        found = {label: by_stem.get((None, _WHOLE(names.base(names.parent(label)))), []) for label in labels}
        yield Match(_single(found))
        yield Match(self._in_folders_of_their_name(labels), "folder")
        channels = self._by_name(labels, _WHOLE, _without_prefix, names.folder_split)
        if majority([len({_cut_prefix(names.stem(path))[1] for path in own}) > 1 for own in channels.values()]):
            yield Match(channels, "numbers", _cut_prefix)
        yield Match(self._neighbours(labels), "folder")
        tries = (self._by_name(labels, names.numbers, names.numbers, at) for at in (_numbered, names.folder_split))
        alike = max(map(_single, tries), key=len)
        by_numbers = Match(alike | self._by_spare_number(labels, alike), "numbers")
        if majority([self._fits(own[0], label) for label, own in evidence.sample([*by_numbers.images.items()])]):
            yield by_numbers
        yield Match(self._on_one_grid(labels), "grid")
        yield by_numbers

    def _by_spare_number(self, labels: Sequence[str], linked: Links) -> Links:
        """Images whose names hold one more number at one place, such as a date. Each must fit its mask alone."""
        taken = {images[0] for images in linked.values()}
        free = [path for path in self._images if path not in taken]
        masks = grouped((label for label in labels if label not in linked), _split_and_numbers)

        def without(place: int) -> Links:
            images = grouped(free, lambda path: _split_and_numbers(path, place))
            found = _single({mask: images.get(key, []) for key, own in masks.items() if key[1] for mask in own})
            return {mask: own for mask, own in found.items() if self._fits(own[0], mask)}

        best = max(map(without, range(_MOST_NUMBERS)), key=len) if masks else {}
        return best if len(best) > 1 and 2 * len(best) > sum(map(len, masks.values())) else {}

    def _by_name(self, labels: Sequence[str], form: Form | None, image_form: Form, place: Reduce) -> Links:
        known, place_of = self._known(image_form), functools.cache(place)
        links = {}
        for label in labels:
            at, stem = place_of(names.parent(label)), names.stem(label)
            for name in (form(stem),) if form else self._runs(stem, image_form):
                if image_form is _without_split:
                    name = tuple(word for word in name if word not in names.SPLIT_WORDS)
                # An index is only built once a name is known to occur.
                images = self._index(place, image_form).get((at, name), ()) if name in known else ()
                if 0 < len(images) <= _MOST_CHANNELS:
                    links[label] = _likeliest(list(images), label, channels=image_form in (*_CUTS, _without_prefix))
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
        links = {}
        for folder, masks in grouped(labels, names.parent).items():
            images = self._images_near(folder)
            if len(images) > _MOST_CHANNELS or _is_series(images):
                continue
            images = [i for i in images if not evidence.mask_share(evidence.volumes([i], self._files))]
            for label in masks:
                fitting = [image for image in images if self._fits(image, label)]
                alike = [image for image in images if self._is_flat(image) == self._is_flat(label)] or images
                if len(alike) == 1 or (fitting and len(images) < len(self._images)):
                    links[label] = fitting or alike
        # Further images on the mask's grid are channels only where most cases have them under the same names.
        cases = {images[0]: images for images in links.values()}
        counts = Counter(slot for images in cases.values() for slot in set(map(_slot, images)))
        usual = {slot for slot, count in counts.items() if count > 1 and 2 * count > len(cases)}
        return {
            label: [*{_slot(image): image for image in own if _slot(image) in usual}.values()] or own[:1]
            for label, own in links.items()
        }

    def _images_near(self, folder: str) -> list[str]:
        """Those in the mask's folder or its counterpart, and all below the nearest folder above that has any."""
        own = self._beside.get(_PLACES[0](folder), [])
        home = folder if own else next((up for up in (folder, names.parent(folder)) if up in self._below), None)
        return sorted({*own, *self._below.get(home, ())} if home else own)

    @functools.cached_property
    def _beside(self) -> dict[Hashable, list[str]]:
        return grouped(self._images, lambda path: _PLACES[0](names.parent(path)))

    @functools.cached_property
    def _below(self) -> dict[str, list[str]]:
        """The images one folder further down."""
        return grouped(self._images, lambda path: names.parent(names.parent(path)))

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


def _split_and_numbers(path: str, without: int | None = None) -> tuple[str | None, Name]:
    numbers = tuple(number for place, number in enumerate(names.numbers(names.stem(path))) if place != without)
    return names.folder_split(names.parent(path)), numbers


def _is_series(paths: Sequence[str]) -> bool:
    """Two names that differ in a number may be t1 and t2."""
    return any(count > 2 for count in Counter(names.outline(path) for path in paths).values())


def _is_number(word: str) -> bool:
    return not word or word.isdigit()  # 0 has lost its zeros


def _blanked(name: Name) -> Name:
    return tuple("#" if _is_number(word) else word for word in name)


def _index(paths: Sequence[str], called: Sequence[Name], place: Reduce) -> dict[Hashable, list[str]]:
    places = {folder: place(folder) for folder in set(map(names.parent, paths))}
    index: dict[Hashable, list[str]] = defaultdict(list)
    for path, name in zip(paths, called, strict=True):
        if name or place is _PLACES[0]:
            index[places[names.parent(path)], name].append(path)
    return index


def _likeliest(images: list[str], label: str, *, channels: bool) -> list[str]:
    if len(images) > 1:
        stem = names.stem(label)
        within = [] if channels else [path for path in images if names.stem(path) in stem]
        images = [path for path in images if names.stem(path) == stem and not channels] or within or images
    return [path for path in images if role_folder(names.parent(path))[1] == "image"] or images
