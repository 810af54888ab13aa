"""The names of an image and its label agree."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from preflight import Dataset, Finding, Severity, Skip, dataset_check

_WORD = re.compile(r"[0-9]+|[^\W_0-9]+")
_ROLE = re.compile(r"image|label|mask|seg")


@dataset_check("pair-names", severity=Severity.WARNING)
def names_agree(dataset: Dataset) -> Iterator[Finding]:
    """No case of a manifest has the label that is named after another case's image.

    A datalist that is made by zipping two unsorted folder listings pairs images with the wrong labels, and where all
    have one shape nothing else notices. For folders that preflight paired itself, a note says if sorting the two
    listings would pair them otherwise.

    Fix: Build the pairs from the case's id, never from the order of two lists.
    """
    pairs = [(case.id, case.images[0].path, case.label.path) for case in dataset.cases if case.images and case.label]
    pairs = [(id, image, label) for id, image, label in pairs if image != label]
    if len(pairs) < 2:
        raise Skip("fewer than two pairs of files")
    if dataset.layout in ("pairs", "patterns"):
        yield from _sorted_otherwise(pairs)
    elif dataset.layout in ("datalist", "decathlon", "nnunet"):
        yield from _crossed(pairs)


def _sorted_otherwise(pairs: Sequence[tuple[str, str, str]]) -> Iterator[Finding]:
    label_of = {image: label for _, image, label in pairs}
    zipped = zip(sorted(label_of), sorted(label_of.values()), strict=True)
    if wrong := [(image, label) for image, label in zipped if label_of[image] != label]:
        yield Finding(
            f"zipping the sorted file lists would pair it with {wrong[0][1]} instead of {label_of[wrong[0][0]]}, "
            f"and get {len(wrong):,} of {len(pairs):,} pairs wrong",
            wrong[0][0],
            fix="Make sure that the loader pairs by name, or pad the numbers with zeros.",
            severity=Severity.INFO,
        )


def _crossed(pairs: Sequence[tuple[str, str, str]]) -> Iterator[Finding]:
    images, labels = _varying([image for _, image, _ in pairs]), _varying([label for _, _, label in pairs])
    repeats = Counter(images)
    image_of = {mark: image for mark, (_, image, _) in zip(images, pairs, strict=True) if repeats[mark] == 1}
    # Names that come from two unrelated numberings say nothing.
    if 5 * sum(mark in image_of for mark in labels) < 4 * len(labels):
        return
    for (id, image, label), own, mark in zip(pairs, images, labels, strict=True):
        if mark != own and mark in image_of:
            message = f"is listed with the label {label}, which is named after {image_of[mark]}"
            yield Finding(message, image, label, fix="Pair each image with the label of the same id.", case=id)


def _varying(paths: Sequence[str]) -> list[tuple[str, ...]]:
    """The words and numbers of each path that not all paths have and that name no role."""
    words = [_WORD.findall(path.lower()) for path in paths]
    shared = set(words[0]).intersection(*words)
    return [tuple(w.lstrip("0") for w in found if w not in shared and not _ROLE.match(w)) for found in words]
