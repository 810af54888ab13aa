"""Turn the names of structures into classes."""

import fnmatch
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from preflight.layouts.common import names
from preflight.model.dataset_settings import DatasetSettings, several
from preflight.model.errors import UsageError, did_you_mean
from preflight.model.lists import grouped, shown
from preflight.model.manifest import Unmatched
from preflight.model.volume import STRUCTURE, Volume

_SIDES = {"l": "left", "lt": "left", "left": "left", "r": "right", "rt": "right", "right": "right"}
_MOST_SHOWN = 12


class Classes:
    """`of` holds the class of each structure that has one, and `names` the classes in the order of their values."""

    def __init__(self, label_files: Sequence[Sequence[Volume]], settings: DatasetSettings) -> None:
        self._counts = Counter(name for masks in label_files for name in {mask.metadata[STRUCTURE] for mask in masks})
        self.unmatched: list[Unmatched] = []
        self.of: dict[str, str] = {}
        self.names: list[str] = []
        wanted = _wanted(settings)
        self.chosen = bool(wanted)
        if wanted:
            self._choose(wanted, "--structures" if settings.structures else "--classes")
        else:
            self._merge(label_files)

    def summary(self) -> str:
        members = grouped(self._counts, lambda name: self.of.get(name, ""))
        spelt = {name: ", ".join(f"{one} in {self._counts[one]:,}" for one in members[name]) for name in self.names}
        parts = [spelt[name] if members[name] == [name] else f"{name} ({spelt[name]})" for name in self.names]
        return f"classes, from the structures: {shown(parts, _MOST_SHOWN)}"

    def _merge(self, label_files: Sequence[Sequence[Volume]]) -> None:
        """Spellings of one name make one class, unless a file has both. Large structures come first, to lie below."""
        apart: set[str] = set()
        for masks in label_files:
            spellings = Counter(map(_plain, {mask.metadata[STRUCTURE] for mask in masks}))
            apart.update(plain for plain, count in spellings.items() if count > 1)
        commonest = sorted(self._counts, key=lambda name: (-self._counts[name], name))
        for group in grouped(commonest, lambda name: name if _plain(name) in apart else _plain(name)).values():
            self.of.update(dict.fromkeys(group, group[0]))
        by_class = grouped((mask for masks in label_files for mask in masks), lambda m: self.of[m.metadata[STRUCTURE]])
        sizes = {name: sum(map(_voxels, masks)) / len(masks) for name, masks in by_class.items()}
        self.names = sorted(sizes, key=lambda name: (-sizes[name], name))

    def _choose(self, wanted: Mapping[str, Sequence[str]], flag: str) -> None:
        patterns = [(name, pattern) for name, listed in wanted.items() for pattern in listed]
        for name, pattern in sorted(patterns, key=lambda pair: "*" in pair[1]):  # a full name beats a wildcard
            found = [structure for structure in self._counts if _matches(structure, pattern)]
            free = [structure for structure in found if structure not in self.of]
            if {"left", "right"} <= {_SIDES.get(word) for one in free for word in names.words(one)} and free[1:]:
                raise UsageError(f"{flag} {pattern!r} would merge left and right ({shown(free, 4)}); name each of them")
            self.of.update(dict.fromkeys(free, name))
            if not found:
                detail = f"is the name of no structure; there are {shown(sorted(self._counts), _MOST_SHOWN)}"
                fix = f"Correct it or leave it out.{did_you_mean(pattern, self._counts)}"
                partly = any(_matches(one, other) for one in self._counts for other in wanted[name])
                self.unmatched.append(Unmatched(flag=flag, value=pattern, detail=detail, fix=fix, partly=partly))
        self.names = [name for name in wanted if name in self.of.values()]


def _wanted(settings: DatasetSettings) -> dict[str, list[str]]:
    given = settings.structures
    if isinstance(given, dict):
        return {name: list(several(patterns)) for name, patterns in given.items()}
    if not given and isinstance(settings.classes, dict):
        return {name: [name] for name, value in settings.classes.items() if value}
    wanted: dict[str, list[str]] = {}
    for text in several(given):
        current = None
        for piece in text.split(","):
            name, is_new, pattern = (part.strip() for part in piece.rpartition("="))
            current = name if is_new else current
            if not pattern or current == "":
                raise UsageError(f"--structures cannot be {text!r}; it takes CLASS=NAME,NAME, such as 'tumour=GTV*'")
            wanted.setdefault(current or pattern, []).append(pattern)
    return wanted


def _plain(name: str) -> str:
    """Without case and punctuation, but for what lies between digits: PTV 5.4 is not PTV 54."""
    return re.sub(r"(?<!\d)(?:[^\w*+]|_)+|(?:[^\w*+]|_)+(?!\d)", "", name.casefold()) or name


def _matches(structure: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(_plain(structure), _plain(pattern))


def _voxels(mask: Volume) -> int:
    return sum(entry.count for entry in mask.stats.classes or () if entry.value)
