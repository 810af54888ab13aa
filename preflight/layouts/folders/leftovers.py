"""Decide what it means that an image or a label found no partner, by comparing it with its neighbours."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft, GapKind
from preflight.layouts.folders.groups import FileGroup
from preflight.layouts.folders.matching import role_folder
from preflight.model.manifest import LeftOut


def place_of(path: str) -> str:
    """The folder whose files are expected to be all paired, or none."""
    home, role = role_folder(names.parent(path))
    return names.outline(home if role else names.parent(path))


class Leftovers:
    """`groups` are the cases that these files make. Their gaps are recorded later, once every case has its id."""

    def __init__(
        self,
        draft: Draft,
        paired: Sequence[FileGroup],
        images: Sequence[str],
        labels: Sequence[str],
        *,
        certain: bool,
        by_suffix: bool,
    ) -> None:
        self._draft = draft
        self._certain = certain
        self._by_suffix = by_suffix
        self._paired = [group for group in paired if group.labels]
        self._neighbours: dict[str, list[FileGroup]] = defaultdict(list)
        for group in self._paired:
            for place in {place_of(path) for path in (*group.images.values(), *group.labels.values())}:
                self._neighbours[place].append(group)
        taken = {path for group in paired for path in (*group.images.values(), *group.labels.values())}
        taken.update(stray.path for stray in draft.strays)
        self._outlines = {names.outline(names.stem(path)) for path in taken}
        self._orphans = [FileGroup("", labels={"": path}, complete=False) for path in labels if path not in taken]
        self._unlabelled = self._group_images([path for path in images if path not in taken])
        self._adopt_misnamed_labels()
        self.groups = [*self._unlabelled, *self._orphans]
        self._unlabelled += [group for group in paired if not group.labels]

    def record_gaps(self) -> None:
        lacking = Counter(place_of(group.first) for group in self._unlabelled)
        for group in self._unlabelled:
            place = place_of(group.first)
            if not group.test:
                usual = len(self._neighbours.get(place, ())) >= lacking[place]
                self._lack(group, certain=usual and self._is_like_the_others(group.first))
        # Many orphans beside many unlabelled images are likelier a naming rule that was not understood.
        understood = len(self._paired) >= len(self._orphans) or not lacking
        for group in self._orphans:
            self._lack(group, certain=understood)
        self._note_odd_names()

    def _group_images(self, images: Sequence[str]) -> list[FileGroup]:
        """The cases among unpaired images. A series of which none has a label, such as *_4d, is no case."""
        series = Counter(names.outline(names.stem(path)) for path in images)
        slots = {slot for group in self._paired for slot in group.images}
        groups: dict[tuple[str, str], FileGroup] = {}
        for path in images:
            folder, (stem, slot) = names.parent(path), names.cut_suffix(names.stem(path))
            among_pairs = place_of(path) in self._neighbours
            outline = names.outline(names.stem(path))
            if among_pairs and role_folder(folder)[1] != "image" and outline not in self._outlines:
                if series[outline] > 1:
                    reason = "a series beside the pairs, of which none has a label"
                    self._draft.left_out.append(LeftOut(path=path, reason=reason, kind="aside"))
                    continue
            elif not among_pairs and not _is_part_of_the_set(folder):
                continue
            if self._by_suffix and slot.lower() in slots:
                key, slot = (folder, stem), slot.lower()
            elif names.base(folder) in slots:
                key, slot = (names.parent(folder), names.stem(path)), names.base(folder)
            else:
                key, slot = (folder, names.base(path)), ""
            test = not among_pairs and (
                names.folder_split(folder) not in ("train", "val") or names.says_unlabelled(folder)
            )
            groups.setdefault(key, FileGroup("", test=test, complete=test)).images[slot] = path
        return list(groups.values())

    def _adopt_misnamed_labels(self) -> None:
        """Give an unlabelled image the orphan with the same numbers: one mistake, one finding."""
        orphans = {_numbers_of(group.first): group for group in self._orphans}
        for group in self._unlabelled:
            numbered = not group.test and names.numbers(group.first)
            if numbered and (orphan := orphans.pop(_numbers_of(group.first), None)):
                group.labels, orphan.labels = orphan.labels, {}
        self._orphans = [group for group in self._orphans if group.labels]

    def _is_like_the_others(self, image: str) -> bool:
        """Whether an image is named like those with a label, as far as they follow one pattern at all."""
        return role_folder(names.parent(image))[1] == "image" or names.outline(names.stem(image)) in self._outlines

    def _lack(self, group: FileGroup, *, certain: bool) -> None:
        example = next(iter(self._neighbours.get(place_of(group.first)) or self._paired), None)
        label = next(iter(example.labels.values())) if example else ""
        kind: GapKind = "label" if group.images else "image"
        expected = ""
        if example:
            known, wanted = (example.first, label) if group.images else (label, example.first)
            expected = names.analogous(known, wanted, group.first)
        near = next(iter(group.labels.values()), None) if group.images else None
        self._draft.lack(kind, group.id, expected, group.first, nearest=near, certain=self._certain and certain)
        group.complete = False

    def _note_odd_names(self) -> None:
        """A label that is named against the rule of all the others is lost to a loader that relies on the rule."""
        singles = [(group, group.labels[""]) for group in self._paired if "" in group.labels]
        rules = [names.stem(label).replace(names.stem(group.first), "/") for group, label in singles]
        rule, count = next(iter(Counter(rules).most_common(1)), ("", 0))
        if "/" not in rule or not names.is_rule(count, len(rules)):
            return
        for (group, label), own in zip(singles, rules, strict=True):
            if own != rule:
                name = rule.replace("/", names.stem(group.first)) + names.ending(label)
                expected = names.join(names.parent(label), name)
                self._draft.lack("label", group.id, expected, group.first, nearest=label, certain=False)


def _numbers_of(path: str) -> tuple[object, ...]:
    return names.folder_split(names.parent(path)), names.numbers(names.join(names.parent(path), names.stem(path)))


def _is_part_of_the_set(folder: str) -> bool:
    if not names.OUTPUT_WORDS.isdisjoint(names.words(folder)):
        return False
    return bool(names.folder_split(folder)) or names.says_unlabelled(folder)
