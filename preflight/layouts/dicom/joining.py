"""Find the series that each label belongs to."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from preflight.layouts.common import looks, names
from preflight.model.dicom import Dicom
from preflight.model.file import DataFile
from preflight.model.volume import Volume

_SAME_CENTRE_VOXELS = 1.0
_MOST_WORDS_OF_A_NAME = 12


def by_reference(labels: Mapping[str, Dicom], images: Mapping[str, Dicom]) -> dict[str, str]:
    """By the images or the series that a label names, or else by its frame of reference."""
    holders: dict[str, list[str]] = defaultdict(list)
    for path, facts in images.items() if labels else ():
        for digest in {facts.series, *facts.instances, "" if facts.accessory else facts.frame} - {""}:
            holders[digest].append(path)
    joined = {}
    for path, label in labels.items():
        votes = Counter(holder for digest in (*label.instances, *label.referenced_series) for holder in holders[digest])
        candidates = list(votes) or [
            holder for holder in holders[label.frame] if images[holder].patient == label.patient
        ]
        ranks = {
            c: (images[c].patient == label.patient, votes[c], _nearness(path, c), len(images[c].instances))
            for c in candidates
        }
        if ranks:
            joined[path] = max(ranks, key=ranks.__getitem__)
    return joined


def nearest(path: str, candidates: Iterable[str]) -> str | None:
    return max(candidates, key=lambda candidate: _nearness(path, candidate), default=None)


class Neighbourhood:
    """Pairs labels of other formats with series: by folder, then by name, then by grid."""

    def __init__(self, series: Collection[str], files: Mapping[str, DataFile]) -> None:
        self._files = files
        self._below: dict[str, list[str]] = defaultdict(list)
        self._named: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for path in series:
            for folder in _folders_above(path):
                self._below[folder].append(path)
                self._named[names.identity(names.base(folder))].add(path)

    def series_of(self, label: str) -> str | None:
        home = next((folder for folder in _folders_above(label) if folder in self._below), "")
        near = self._below.get(home, [])
        if len(near) > 1:
            near = self._named_in(names.identity(label[len(home) :].removesuffix(names.ending(label))), near) or near
        if len(near) > 1:
            volume = self._files[label].volume()
            near = [path for path in near if _covers_the_same(volume, self._files[path].volume())]
        return near[0] if len(near) == 1 else None

    def _named_in(self, words: Sequence[str], near: Sequence[str]) -> list[str]:
        """Those with the most folder names among the words."""
        scores: Counter[str] = Counter()
        for start in range(len(words)):
            for end in range(start + 1, min(len(words), start + _MOST_WORDS_OF_A_NAME) + 1):
                scores.update(dict.fromkeys(self._named.get(tuple(words[start:end]), ()), end - start))
        best = max(scores[path] for path in near)
        return [path for path in near if scores[path] == best]


def is_label(file: DataFile) -> bool:
    """Of a file in another format, such as NIfTI."""
    named = names.names_label(file.path)
    if (volume := looks.only_volume(file)) is None:
        return named and not file.readable
    if len(volume.spatial_shape) < 3 or names.is_output(file.path):
        return False
    return looks.is_label(volume, named=named)


def _covers_the_same(label: Volume | None, image: Volume | None) -> bool:
    """In whatever orientation each is stored."""
    if not (label and image) or sorted(label.spatial_shape) != sorted(image.spatial_shape):
        return False
    if not (label.geometry and image.geometry):
        return True
    one = label.geometry.position([(length - 1) / 2 for length in label.spatial_shape])
    other = image.geometry.position([(length - 1) / 2 for length in image.spatial_shape])
    return all(abs(a - b) < _SAME_CENTRE_VOXELS * min(image.geometry.spacing) for a, b in zip(one, other, strict=True))


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = names.parent(path)
        yield path


def _nearness(path: str, other: str) -> int:
    return len(posixpath.commonprefix([path.split("/"), other.split("/")]))
