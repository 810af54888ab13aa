"""Decide which of an image's masks are trained on: one label, or one for each structure. The rest are helpers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft
from preflight.layouts.folders import evidence
from preflight.layouts.folders.groups import FileGroup, Role
from preflight.layouts.folders.roles import place_of
from preflight.model.lists import grouped, majority
from preflight.model.manifest import Stray
from preflight.model.volume import Volume

PICTURE_OF_A_VOLUME = "a picture that is named after a case's volume"

_RARE_SHARE = 0.25
_NEW_SHARE = 2 / 3
_NEARLY_ALL = 0.8
_FEWEST_STRUCTURES = 3
_FEWEST_ELSEWHERE = 3
_SAMPLE = 12
_PIECE = re.compile(r"[^\W_]+")

Link = tuple[str, FileGroup]
"""A mask, and the case of its image."""


@dataclass
class _Kind:
    """The masks whose paths add the same words to those of their images."""

    role: str
    """The words among these that say "label"; empty where only the values do."""
    name: str
    """The other words, such as a structure or a rater."""
    links: list[Link] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.role} {self.name}".strip() or "unnamed"

    @property
    def cases(self) -> set[int]:
        return {id(group) for _, group in self.links}


def assign_masks(draft: Draft, links: Sequence[Link], named: Collection[str]) -> None:
    """Put each mask among its group's labels or helpers."""
    _Chooser(draft, _kinds(links, named)).assign()
    groups = [group for _, group in links]
    if all(len(group.labels) <= 1 for group in groups):
        for group in groups:
            group.labels = {"": group.labels.popitem()[1]} if group.labels else {}


class _Chooser:
    def __init__(self, draft: Draft, kinds: Sequence[_Kind]) -> None:
        self._draft, self._kinds = draft, kinds
        peers = grouped(kinds, lambda kind: kind.role)
        self._covered = {role: len(set().union(*(kind.cases for kind in same))) for role, same in peers.items()}
        self._varied = {role for role, same in peers.items() if self._are_varied(same)}
        self._spellings = Counter((kind.role, names.outline(kind.name)) for kind in kinds for _ in kind.links)
        self._first_target: dict[str, _Kind] = {}
        self._places: set[str] = set()
        self._labelled_places: set[str] = set()

    def assign(self) -> None:
        fields = [kind for kind in self._kinds if self._is_field(kind)]
        drawn = [kind for kind in self._kinds if not any(kind is other for other in fields)]
        most = max((self._covered[kind.role] for kind in drawn), default=0)
        for kind in sorted(drawn, key=lambda kind: self._rank(kind, most)):
            rival = self._first_target.get(kind.role)
            if self._is_new(kind) or (rival and self._is_structure(kind, rival)):
                self._take(kind)
            elif rival and self._is_stray(kind):
                twins = [(path, twin) for path, group in kind.links for twin in [*group.labels.values()][:1]]
                self._draft.strays += [Stray(path=path, kind="ambiguous", proper=twin) for path, twin in twins]
            elif self._shows_volumes(kind):
                self._draft.set_aside((path for path, _ in kind.links), PICTURE_OF_A_VOLUME)
            else:
                self._keep_as_helper(kind)
        for kind in fields:
            self._keep_as_helper(kind)

    def _take(self, kind: _Kind) -> None:
        self._first_target.setdefault(kind.role, kind)
        for path, group in kind.links:
            self._draft.fill(group.labels, kind.name or kind.role, path)
            self._places.add(place_of(path))
            self._labelled_places.add(place_of(group.first))

    def _keep_as_helper(self, kind: _Kind) -> None:
        for path, group in kind.links:
            self._draft.fill(group.helpers, kind.title, path, matters=False)

    def _rank(self, kind: _Kind, most: int) -> tuple[object, ...]:
        """First what covers a fair share of the images, fits them, is named like a target and tells classes apart."""
        flat, covered = self._shows_volumes(kind), self._covered[kind.role]
        called = names.label_rank(kind.role) if kind.role else 2
        rare = len(kind.links) < _RARE_SHARE * covered
        in_colour = self._mostly(kind, lambda mask: mask.channel_count > 1)
        fewer = 2 * covered < most
        binary = self._mostly(kind, evidence.is_binary)
        # A file that the first rater lacks does not put the second one in front.
        count = covered if len(kind.links) >= (1 - _RARE_SHARE) * covered else len(kind.links)
        return flat, fewer, called, rare, in_colour, binary, -count, kind.name, kind.role

    def _shows_volumes(self, kind: _Kind) -> bool:
        return self._mostly_beside(kind, "image", evidence.is_picture_of)

    def _is_field(self, kind: _Kind) -> bool:
        """A field of view, where something else is drawn in a fair share of the images."""
        if len(self._kinds) == 1 or kind.role in self._varied or (kind.role and not names.label_rank(kind.role)):
            return False
        others = (other for other in self._kinds if len(other.links) >= _RARE_SHARE * len(kind.links))
        return self._mostly(kind, evidence.is_field) and not all(self._mostly(k, evidence.is_field) for k in others)

    def _is_new(self, kind: _Kind) -> bool:
        """Its images have no label yet. A lone mask in another folder does not make up for a missing label."""
        bare = sum(not group.labels for _, group in kind.links)
        elsewhere = self._places and self._places.isdisjoint(place_of(path) for path, _ in kind.links)
        if elsewhere and bare < _FEWEST_ELSEWHERE:
            bare *= self._labelled_places.isdisjoint(place_of(group.first) for _, group in kind.links)
        return bare > _NEW_SHARE * len(kind.links)

    def _are_varied(self, peers: Sequence[_Kind]) -> bool:
        """Each image has the masks of the structures that it shows, and none is in nearly all."""
        most = max(len(kind.cases) for kind in peers)
        named = [kind for kind in peers if kind.name]
        return len(named) >= _FEWEST_STRUCTURES and most < _NEARLY_ALL * self._covered[peers[0].role]

    def _is_structure(self, kind: _Kind, rival: _Kind) -> bool:
        if kind.role in self._varied and kind.name:
            return True
        if not (kind.name and rival.name):
            return False
        if self._mostly(kind, evidence.is_binary) and not self._mostly(rival, evidence.is_binary):
            return False
        # Two files with equal values are no two raters, and are a fault for the checks to find.
        return not self._mostly_beside(
            kind, "label", lambda a, b: evidence.same_drawing(a, b) and a.stats.digest != b.stats.digest
        )

    def _is_stray(self, kind: _Kind) -> bool:
        """A few files that are another version of the label, or one whose name follows no rule."""
        if len(kind.links) >= _RARE_SHARE * self._covered[kind.role] or not all(g.labels for _, g in kind.links):
            return False
        lone = self._spellings[kind.role, names.outline(kind.name)] == 1
        return lone or self._mostly_beside(kind, "label", evidence.same_drawing)

    def _mostly(self, kind: _Kind, test: Callable[[Volume], bool]) -> bool:
        masks = evidence.volumes((path for path, _ in evidence.sample(kind.links, _SAMPLE)), self._draft.folder.files)
        return majority([test(mask) for mask in masks if not mask.stats.constant])

    def _mostly_beside(self, kind: _Kind, role: Role, test: Callable[[Volume, Volume], bool]) -> bool:
        """Compare each mask with the first image or label of its case."""
        votes = []
        for path, group in evidence.sample(kind.links, _SAMPLE):
            both = evidence.volumes((path, *[*group.slots(role).values()][:1]), self._draft.folder.files)
            votes += [test(*both)] if len(both) == 2 and not both[0].stats.constant else []
        return majority(votes)


def _kinds(links: Sequence[Link], named: Collection[str]) -> list[_Kind]:
    kinds: dict[tuple[str, tuple[str, ...]], list[Link]] = {}
    for path, group in links:
        added = _added_pieces(path, group.first)
        said = " ".join(word for piece in added for word in names.words(piece) if word in names.LABEL_WORDS)
        own = tuple(piece.lower() for piece in added if not set(names.identity(piece)).issubset(names.SPLIT_WORDS))
        kinds.setdefault(((said or "label") if path in named else "", own), []).append((path, group))
    peers = grouped(kinds, lambda key: key[0])
    shared = {role: set.intersection(*(set(own) for _, own in keys)) for role, keys in peers.items()}
    return [
        _Kind(role, "_".join(p for p in own if p not in shared[role] or len(peers[role]) == 1), found)
        for (role, own), found in kinds.items()
    ]


def _added_pieces(mask: str, image: str) -> list[str]:
    stem, image_stem = names.stem(mask), names.stem(image)
    ours, theirs = mask.split("/")[:-1], [*image.split("/")[:-1], image_stem]
    # A short number, as in rater-1/, agrees with one in the image's own name by chance.
    known = {piece for piece in names.pieces(image_stem) if len(piece) > 2}
    known.update(piece for name in theirs[:-1] if name not in ours for piece in names.pieces(name))
    added = [p for name in ours if name not in theirs for p in _PIECE.findall(name) if p.lower() not in known]
    if stem.startswith(image_stem) or stem.endswith(image_stem):
        rest = stem.removeprefix(image_stem) if stem.startswith(image_stem) else stem.removesuffix(image_stem)
        return [*added, *_PIECE.findall(rest)]
    # Each word of the image's name accounts for one word of the mask's, so that 01_manual1 keeps its last piece.
    left = Counter(names.identity(f"{names.base(names.parent(image))} {image_stem}"))
    for piece in _PIECE.findall(stem):
        own = Counter(names.identity(piece))
        added += [piece] if own - left else [word for word in names.words(piece) if word in names.LABEL_WORDS]
        left -= own
    return added
