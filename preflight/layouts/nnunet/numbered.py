"""The naming rule of nnU-Net and nnDetection: <case>_0000 in an image folder, <case> in a label folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft, Part
from preflight.model.manifest import Stray, StrayKind

_CHANNEL = re.compile(r"(.+)_([0-9]{4})")
_MISWRITTEN_CHANNEL = re.compile(r"(.+)[-_.]([0-9]{1,5})")


@dataclass
class Numbered:
    """The files of one case."""

    images: dict[int, str] = field(default_factory=dict)
    label: str | None = None


@dataclass(frozen=True)
class NumberedFolders:
    draft: Draft
    images: str
    labels: str | None
    """None for the input of a prediction."""
    ending: str
    channels: Sequence[str]
    test: bool = False

    def gather(self) -> dict[str, Numbered]:
        """The files of each case. A misnamed file is recorded as a stray and still joins the case that it is for."""
        images, labels = self._by_stem(self.images), self._by_stem(self.labels)
        cases: dict[str, Numbered] = defaultdict(Numbered)
        known = {stem: (stem, 0) for stem in self._whole_ids(images, labels)} | self._named_channels(images, labels)
        for stem, path in images.items():
            id, channel = known.get(stem) or _case_and_channel(stem, images, labels)
            self._note_name(path, names.join(self.images, f"{id}_{channel:04d}"))
            cases[id].images.setdefault(channel, path)
        for stem, path in labels.items():
            found = _CHANNEL.fullmatch(stem)
            id = found[1] if stem not in cases and found and found[1] in cases and found[1] not in labels else stem
            self._note_name(path, f"{self.labels}/{id}")
            cases[id].label = path
        return dict(sorted(cases.items()))

    def add(self, cases: dict[str, Numbered]) -> None:
        """Add the cases and their gaps to the draft."""
        spare = {names.identity(id): files.label for id, files in cases.items() if not files.images}
        renamed = {
            id: label
            for id, files in cases.items()
            if files.images and not files.label and (label := spare.pop(names.identity(id), None))
        }
        claimed, taken = set(renamed.values()), {case.id for case in self.draft.cases}
        expected = self._expected_channels(cases)
        for id, files in cases.items():
            if files.label in claimed or (self.test and not files.images):
                continue
            complete = self._record_gaps(id, files, expected, renamed.get(id))
            label = files.label or renamed.get(id)
            parts = [Part(path, self._channel_name(number)) for number, path in sorted(files.images.items())]
            name = f"{names.base(self.images)}/{id}" if id in taken else id
            self.draft.add(name, parts, [Part(label)] if label else [], complete=complete, test=self.test)

    def _by_stem(self, folder: str | None) -> dict[str, str]:
        found: dict[str, str] = {}
        inside = [path for path in self.draft.folder.names if names.parent(path) == folder]
        for path in sorted(inside, key=lambda path: not path.endswith(self.ending)):
            fits = path.endswith(self.ending)
            stem = names.base(path).removesuffix(self.ending) if fits else names.stem(path)
            if names.is_hidden(path):
                if fits and folder == self.images and not self.test:
                    self.draft.strays.append(Stray(path=path, kind="hidden"))
            elif path in self.draft.folder.files:
                self.draft.fill(found, stem, path, matters=False)
        return found

    def _whole_ids(self, images: Collection[str], labels: Collection[str]) -> set[str]:
        """The stems such as word_0017, whose four digits are the case's number and no channel."""
        twins = [found for stem in images if stem in labels and (found := _CHANNEL.fullmatch(stem))]
        counting = {found[1] for found in twins if int(found[2]) >= max(len(self.channels), 1)}
        return {found[0] for found in twins if found[1] in counting and found[1] not in labels}

    def _named_channels(self, images: Collection[str], labels: Collection[str]) -> dict[str, tuple[str, int]]:
        """The case and channel of stems such as case_1_flair, which name their channel instead of numbering it."""
        odd = [stem for stem in images if stem not in labels and not _CHANNEL.fullmatch(stem)]
        labelled = set(map(names.identity, labels)) if odd else set()
        suffixes: dict[str, dict[str, str]] = defaultdict(dict)
        for stem in odd:
            id, suffix = names.cut_suffix(stem)
            if suffix and names.identity(id) in labelled:
                suffixes[id][stem] = suffix.lower()
        declared, found = [name.lower() for name in self.channels], {}
        for id, own in suffixes.items():
            free = [n for n in range(max(len(declared), len(own))) if f"{id}_{n:04d}" not in images]
            for stem in sorted(own, key=lambda stem: own[stem] not in declared)[: len(free)]:
                number = next((n for n in free if declared[n : n + 1] == [own[stem]]), free[0])
                free.remove(number)
                found[stem] = id, number
        return found

    def _note_name(self, path: str, proper_stem: str) -> None:
        proper = proper_stem + self.ending
        if path != proper:
            kind: StrayKind = "channel-suffix" if path.endswith(self.ending) else "ending"
            self.draft.strays.append(Stray(path=path, kind=kind, proper=proper, matters=not self.test))

    def _expected_channels(self, cases: dict[str, Numbered]) -> tuple[int, ...]:
        usual = Counter(tuple(sorted(files.images)) for files in cases.values() if files.images).most_common(1)
        numbers = usual[0][0] if usual else ()
        if not self.channels or self._packs_channels(cases):
            return numbers
        return tuple(range(len(self.channels)))

    def _packs_channels(self, cases: dict[str, Numbered]) -> bool:
        """Whether most cases hold several channels in one file, as RGB pictures do."""
        volumes = [self.draft.volume(Part(path)) for files in cases.values() for path in files.images.values()]
        return 2 * sum(volume.channel_count > 1 for volume in volumes if volume) >= max(len(cases), 1)

    def _channel_name(self, number: int) -> str | None:
        return self.channels[number] if number < len(self.channels) else None

    def _record_gaps(self, id: str, files: Numbered, expected: Sequence[int], near: str | None) -> bool:
        """Says whether the case has all its files."""
        if not files.images:
            self.draft.lack("image", id, f"{self.images}/{id}_0000{self.ending}", files.label or "")
            return False
        first = files.images[min(files.images)]
        extra = (path for number, path in sorted(files.images.items()) if number not in expected)
        found = tuple(f"{number:04d}" for number in sorted(files.images))
        missing = [
            names.join(self.images, f"{id}_{number:04d}{self.ending}")
            for number in expected
            if number not in files.images
        ]
        for path in missing:
            self.draft.lack("channel", id, path, first, nearest=next(extra, None), found=found, certain=not self.test)
        if self.labels and not files.label and not self.test:
            self.draft.lack("label", id, f"{self.labels}/{id}{self.ending}", first, nearest=near)
            return False
        return not missing


def _case_and_channel(stem: str, images: Collection[str], labels: Collection[str]) -> tuple[str, int]:
    if found := _CHANNEL.fullmatch(stem):
        # A renaming script that ran twice leaves case_0001_0000.
        twice = None if found[1] in labels or found[1] in images else _CHANNEL.fullmatch(found[1])
        found = twice if twice and twice[1] in labels else found
        return found[1], int(found[2])
    found = _MISWRITTEN_CHANNEL.fullmatch(stem)
    return (found[1], int(found[2])) if found and stem not in labels and found[1] in labels else (stem, 0)


def usual_ending(paths: Collection[str], declared: object) -> str:
    """The declared ending if any file has it, else the one that most have."""
    if isinstance(declared, str) and declared.startswith(".") and any(_ends_in(p, declared) for p in paths):
        return declared
    return next((ending for ending, _ in Counter(map(names.ending, paths)).most_common(1)), ".nii.gz")


def _ends_in(path: str, ending: str) -> bool:
    return path.endswith(ending) and len(ending) >= len(names.ending(path).removeprefix(".seg"))
