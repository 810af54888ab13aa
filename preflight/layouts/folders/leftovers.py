"""Decide what it means that an image or a label found no partner, by comparing it with its neighbours."""

import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft
from preflight.layouts.folders import evidence
from preflight.layouts.folders.groups import FileGroup, slot_counts
from preflight.layouts.folders.matching import Match
from preflight.layouts.folders.roles import place_of, role_folder
from preflight.layouts.folders.targets import PICTURE_OF_A_VOLUME
from preflight.model.lists import grouped
from preflight.model.manifest import LeftOut, Stray

_RARE_SHARE = 0.25
_NEARLY_ALL = 0.8
_SPELT_ALIKE = 0.8
_MOST_COMPARED = 40_000


class Leftovers:
    """`groups` are the cases that these files make. Their gaps are recorded later, once every case has its id."""

    def __init__(
        self,
        draft: Draft,
        paired: Sequence[FileGroup],
        images: Sequence[str],
        labels: Sequence[str],
        match: Match,
        home_of: Callable[[str], str] | None,
        *,
        certain: bool,
    ) -> None:
        """`home_of` gives a file's case folder, where the pairs were made by those."""
        self._draft, self._match, self._certain = draft, match, certain
        self._by_folder, self._home = home_of is not None, home_of or names.parent
        self._paired = [group for group in paired if group.labels]
        self._neighbours: dict[str, list[FileGroup]] = defaultdict(list)
        for group in self._paired:
            for place in {place_of(path) for path in (*group.images.values(), *group.labels.values())}:
                self._neighbours[place].append(group)
        # Where each image has a file for each structure that it shows, one without any may be right.
        slots = slot_counts(group.labels for group in self._paired)
        self._structures_vary = len(slots) > 1 and max(slots.values()) < _NEARLY_ALL * len(self._paired)
        self._names_differ = self._by_folder and len({next(iter(g.images)) for g in self._paired}) > 1
        taken = {path for group in paired for path in group.paths}
        self._outlines = {_outline(path) for path in taken}
        taken.update(item.path for item in draft.strays)
        taken.update(item.path for item in draft.left_out)
        self._orphans = self._group_labels([path for path in labels if path not in taken])
        left = self._without_extras([path for path in images if path not in taken], paired)
        self._unlabelled = self._group_images(self._without_results(left))
        self._adopt_misnamed_files()
        self.groups = [*self._unlabelled, *self._orphans]
        for group in (group for group in paired if not group.labels):
            group.test = self._is_held_out(group.first) and _is_part_of_the_set(names.parent(group.first))
            self._unlabelled.append(group)

    def record_gaps(self) -> None:
        lacking = Counter(self._place(group.first) for group in self._unlabelled)
        without_any = set() if self._by_folder else self._folders_without_labels()
        for group in self._unlabelled:
            if not group.test:
                place = self._place(group.first)
                beside = self._paired if self._by_folder else self._neighbours.get(place, ())
                usual = len(beside) >= lacking[place] and not self._structures_vary
                usual &= names.parent(group.first) not in without_any
                self._lack_label(group, certain=usual and self._is_like_the_others(group.first))
        # Many orphans beside many unlabelled images are likelier a naming rule that was not understood.
        understood = len(self._paired) >= len(self._orphans) or not lacking
        for group in self._orphans:
            expected = self._image_for(group.first)
            self._draft.lack("image", group.id, expected, group.first, certain=self._certain and understood)
        for groups in grouped(self._paired, lambda group: place_of(group.first)).values():
            self._note_odd_names(groups)

    def _folders_without_labels(self) -> set[str]:
        """Those that hold a series, where they are as many as the labelled ones: one stack of two was drawn on."""
        labelled = {names.parent(group.first) for group in self._paired}
        counts = Counter(names.parent(group.first) for group in self._unlabelled if not group.test)
        bare = {folder for folder, count in counts.items() if count > 1 and folder not in labelled}
        return bare if len(bare) >= len(labelled) else set()

    @functools.cached_property
    def _examples(self) -> dict[tuple[str, str], tuple[str, str]]:
        """A mask and its image, for each folder and each way in which the names of masks end."""
        return {
            (place, _affix(group, label)): (label, group.first)
            for group in reversed(self._paired)
            for label in reversed(group.masks)
            for place in (names.base(names.parent(label)), place_of(label))
        }

    def _place(self, path: str) -> str:
        return place_of(self._home(path) if self._by_folder else path)

    def _group_labels(self, labels: Sequence[str]) -> list[FileGroup]:
        """One case for the masks of one missing image."""
        groups: dict[str, FileGroup] = {}
        for path in labels:
            key = self._image_for(path) or (names.parent(path) if self._by_folder else path)
            group = groups.setdefault(key, FileGroup("", complete=False))
            group.labels[names.base(path) if group.labels else ""] = path
        return list(groups.values())

    def _without_extras(self, images: Sequence[str], paired: Sequence[FileGroup]) -> list[str]:
        """Take out what belongs to a case that has its image: a copy, or a picture that shows it."""
        owners = {path for group in paired for path in group.images.values()} if images else set()
        homes = set(map(self._home, owners))
        by_name = {names.identity(names.stem(path)): path for path in owners}
        every = (path for group in (*self._orphans, *paired) for path in group.labels.values()) if images else ()
        known = {names.identity(names.stem(path)): path for path in every} | by_name
        series, rest = Counter(map(_outline, images)), []
        for path in images:
            owner = _named_after(path, by_name)
            is_odd = _outline(path) not in self._outlines and series[_outline(path)] <= _RARE_SHARE * len(paired)
            if self._by_folder and self._home(path) in homes:
                self._set_aside(path, "another image in the folder of a case")
            elif owner and is_odd and names.parent(owner) == names.parent(path) and not self._is_channel(path):
                self._draft.strays.append(Stray(path=path, kind="ambiguous", proper=owner))
            elif owner and self._is_picture_of(path, owner):
                self._set_aside(path, PICTURE_OF_A_VOLUME)
            elif (source := _named_after(path, known)) and self._is_made_from(path, source):
                self._set_aside(path, "named after a case, but in another folder, format and shape")
            else:
                rest.append(path)
        return rest

    def _is_made_from(self, path: str, source: str) -> bool:
        """Such as features or a resampled copy. A name with a split in its path may be a case of that split."""
        files = self._draft.folder.files
        if place_of(path) in self._neighbours or _is_part_of_the_set(names.parent(path)):
            return False
        both = evidence.volumes((path, source), files)
        return files[path].format != files[source].format and len(both) == 2 and not evidence.same_shape(*both)

    def _without_results(self, images: Sequence[str]) -> list[str]:
        """Take out what a model wrote beside unlabelled images: their names plus a word that no labelled case has."""
        usual = {(names.parent(path), names.stem(path)) for path in images if _outline(path) in self._outlines}
        rest = []
        for path in images:
            source = names.parent(path), names.cut_suffix(names.stem(path))[0]
            if source in usual and _outline(path) not in self._outlines and not self._is_channel(path):
                self._set_aside(path, "named after an unlabelled image beside it, as a prediction is")
            else:
                rest.append(path)
        return rest

    def _is_channel(self, path: str) -> bool:
        return bool(self._match.cut) and any(self._match.channel(path) in group.images for group in self._paired[:1])

    def _is_picture_of(self, path: str, owner: str) -> bool:
        both = evidence.volumes((path, owner), self._draft.folder.files)
        return len(both) == 2 and evidence.is_picture_of(*both)

    def _set_aside(self, path: str, reason: str) -> None:
        self._draft.left_out.append(LeftOut(path=path, reason=reason, kind="aside"))

    def _group_images(self, images: Sequence[str]) -> list[FileGroup]:
        """The cases among unpaired images. A series of which none has a label, such as *_4d, is no case."""
        series = Counter(map(_outline, images))
        slots = {slot for group in self._paired for slot in group.images}
        above = {self._place(group.first) for group in self._paired} if self._by_folder else set()
        groups: dict[tuple[str, str], FileGroup] = {}
        for path in images:
            folder, among_pairs = names.parent(path), place_of(path) in self._neighbours or self._place(path) in above
            if not among_pairs and not _is_part_of_the_set(folder):
                self._draft.left_out.append(LeftOut(path=path, reason="an image for which no mask was found"))
                continue
            if among_pairs and not self._is_like_the_others(path) and self._is_series(path, series):
                self._set_aside(path, "a series beside the pairs, of which none has a label")
                continue
            if self._by_folder:
                key, slot = (self._home(path), ""), self._match.channel(path)
            elif self._match.cut and self._match.channel(path) in slots:
                key, slot = (folder, self._match.case(path)), self._match.channel(path)
            elif names.base(folder) in slots:
                key, slot = (names.parent(folder), names.stem(path)), names.base(folder)
            else:
                key, slot = (folder, names.base(path)), ""
            test = not among_pairs and self._is_held_out(path)
            groups.setdefault(key, FileGroup("", test=test, complete=test)).images[slot] = path
        return list(groups.values())

    def _is_series(self, path: str, series: Counter[str]) -> bool:
        """Several files of one name pattern, unless as many masks have lost their image."""
        return series[_outline(path)] > max(1, len(self._orphans))

    def _is_held_out(self, image: str) -> bool:
        folder = names.parent(image)
        trains = names.folder_split(folder) in ("train", "val") and not names.says_unlabelled(folder)
        return place_of(image) not in self._neighbours and not trains

    def _adopt_misnamed_files(self) -> None:
        """Join an unlabelled image and an orphan where each is the other's only candidate: one mistake, one finding."""
        bare = [group for group in self._unlabelled if not group.test]
        if not bare or not self._orphans:
            return
        used = {_numbers_of(group.first) for group in self._paired}
        orphans = grouped(self._orphans, lambda group: _numbers_of(group.first)[:2])
        images = grouped(bare, lambda group: _numbers_of(group.first)[:2])
        for key in [key for key in images if len(images[key]) * len(orphans[key]) <= _MOST_COMPARED]:
            near = [(a, b) for a in images[key] for b in orphans[key] if self._is_meant(a.first, b.first, used)]
            choices = Counter(id(group) for both in near for group in both)
            for group, orphan in near:
                if choices[id(group)] == choices[id(orphan)] == 1:
                    group.labels, orphan.labels = orphan.labels, {}
        self._orphans = [group for group in self._orphans if group.labels]

    def _is_meant(self, image: str, label: str, used: set[tuple[object, ...]]) -> bool:
        """Two names that both follow the rule of the others belong to two cases, however alike they are."""
        if _outline(image) in self._outlines and _outline(label) in self._outlines:
            return False
        fewer, more = sorted((_numbers_of(image), _numbers_of(label)), key=len)
        if fewer != more[: len(fewer)]:
            return False
        if len(fewer) > 1 and fewer not in used:
            return True
        one, other = ("".join(names.identity(names.stem(path))) for path in (image, label))
        both = evidence.volumes((image, label), self._draft.folder.files)
        fits = len(both) < 2 or evidence.same_shape(*both)
        return fits and difflib.SequenceMatcher(None, one, other).ratio() >= _SPELT_ALIKE

    def _is_like_the_others(self, image: str) -> bool:
        """Whether an image is named like those with a label, as far as they follow one pattern at all."""
        return self._by_folder or role_folder(names.parent(image))[1] == "image" or _outline(image) in self._outlines

    def _image_for(self, label: str) -> str:
        """Where its image should be, going by a pair whose mask ends alike. Empty where that is not known."""
        if not self._paired or self._match.way == "grid" or self._names_differ:
            return ""
        stem, places = names.stem(label), (names.base(names.parent(label)), place_of(label))
        keys = ((place, stem[start:]) for start in range(1, len(stem) + 1) for place in places)
        first = self._paired[0]
        alike = (self._examples[key] for key in keys if key in self._examples)
        known, image = next(alike, (first.masks[0], first.first))
        return self._draft.if_free(names.analogous(known, image, label))

    def _lack_label(self, group: FileGroup, *, certain: bool) -> None:
        example = next(iter(self._neighbours.get(place_of(group.first)) or self._paired), None)
        near, sure = next(iter(group.labels.values()), None), self._certain and certain
        group.complete = False
        if near and _outline(near) in self._outlines and (expected := self._image_for(near)):
            self._draft.lack("image", group.id, expected, group.first, nearest=group.first, certain=sure)
            return
        expected = ""
        if example and self._match.way != "grid" and not self._structures_vary:
            label = next(iter(example.labels.values()))
            expected = self._draft.if_free(names.analogous(example.first, label, group.first))
        if expected or not near:
            self._draft.lack("label", group.id, expected, group.first, nearest=near, certain=sure)

    def _note_odd_names(self, groups: Sequence[FileGroup]) -> None:
        """A label that is named against the rule of all the others is lost to a loader that relies on the rule."""
        singles = [(group, group.labels[""]) for group in groups if "" in group.labels]
        rules = [names.stem(label).replace(names.base(group.id), "/") for group, label in singles]
        counts = Counter(rules)
        rule, count = next(iter(counts.most_common(1)), ("", 0))
        if "/" not in rule or not names.is_rule(count, len(rules)):
            return
        for (group, label), own in zip(singles, rules, strict=True):
            # Masks may be named after what they show, and one finding may be rare.
            is_finding = counts[own] > 1 and names.identity(own) and names.identity(rule)
            name = rule.replace("/", names.base(group.id)) + names.ending(label)
            if (
                own != rule
                and not is_finding
                and (expected := self._draft.if_free(names.join(names.parent(label), name)))
            ):
                self._draft.lack("label", group.id, expected, group.first, nearest=label, certain=False)


def _outline(path: str) -> str:
    return names.outline(names.stem(path))


def _named_after(path: str, by_name: Mapping[tuple[str, ...], str]) -> str | None:
    """The file with whose name this one's starts."""
    stem = names.stem(path)
    starts = (names.identity(stem[:end]) for end in range(len(stem), 0, -1) if not stem[end : end + 1].isalnum())
    return next((by_name[start] for start in starts if start and start in by_name), None)


def _affix(group: FileGroup, mask: str) -> str:
    """What the name of a mask adds at the end of its image's; empty if it is made otherwise."""
    stem, image = names.stem(mask), names.stem(group.first)
    return stem.removeprefix(image) if stem.startswith(image) else ""


def _numbers_of(path: str) -> tuple[object, ...]:
    """Its split, then its numbers."""
    return names.folder_split(names.parent(path)), *names.numbers(names.join(names.parent(path), names.stem(path)))


def _is_part_of_the_set(folder: str) -> bool:
    return not names.is_output(folder) and (bool(names.folder_split(folder)) or names.says_unlabelled(folder))
