"""What the names of files, folders and keys say about their role."""

import functools
import re
import sys
from collections.abc import Iterable
from typing import Literal

SplitRole = Literal["train", "val", "test", "other"]


def _set(words: str) -> frozenset[str]:
    return frozenset(form for word in words.split() for form in (word, f"{word}s"))


_TARGET_WORDS = _set("label lbl lab seg segm segmentation gt gtruth groundtruth truth annotation anno annot manual")
LABEL_WORDS = _TARGET_WORDS | _set("mask msk")
IMAGE_WORDS = _set("image img im imaging volume vol scan input original")
ROLE_WORDS = LABEL_WORDS | IMAGE_WORDS | _set("ground raw data orig")
OUTPUT_WORDS = _set("pred prediction predicted output result overlay preview thumbnail figure plot vis")
UNLABELLED_WORDS = _set("unlabeled unlabelled unlabel")
_IMAGE_KEYS = IMAGE_WORDS | {"raw", "data", "ct", "mr", "mri", "pet", "flair", "adc", "dwi"}
_LABEL_KEYS = LABEL_WORDS | {"target", "targets", "ground"}
_HELPER_KEYS = OUTPUT_WORDS | {"weight", "weights", "padded", "scribble", "sdf", "dist", "affine", "spacing"}
KEY_WORDS = _IMAGE_KEYS | _LABEL_KEYS | _HELPER_KEYS | {"x", "y"}
SPLIT_WORDS: dict[str, SplitRole] = {
    **dict.fromkeys(("train", "training", "trainset", "tr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "va", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "ts", "holdout"), "test"),
    **dict.fromkeys(("trainval", "valtest"), "other"),
}

_FEWEST_FOR_A_RULE = 4
_SHARE_FOR_A_RULE = 0.8
_CACHED = 1 << 17
"""One layout after another takes the same names apart."""
# The TS of BraTS, KiTS or LiTS is part of the name, and no test set.
_WORD = re.compile(r"[0-9]+|[A-Z][a-z]{1,2}TS(?![a-z])|[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W_0-9A-Za-z]+")
# Random ids hold words such as "gt" by chance.
_HASH = re.compile(r"(?<![^\W_])(?=(?:[a-zA-Z]*[0-9]+[a-zA-Z]){2})([a-z0-9]{20,}|[A-Z0-9]{20,})")
_ENDING = re.compile(r"(\.npy(?=\.h5$)|\.seg(?=\.nrrd$))?\.[a-z][a-z0-9]{0,7}(\.gz)?$", re.IGNORECASE)
_LAST_PIECE = re.compile(r"(.*[^\W_]\)?)[-_. ]+([^\W_]*[^\W_0-9][^\W_]*|000[0-9])")
_BETWEEN_SEPARATORS = re.compile(r"(?:[^\W_]|#)+")
_DIGITS = re.compile(r"[0-9]+")
_PIECE = re.compile(r"[0-9]+|[^\W_0-9]+|.")


@functools.lru_cache(maxsize=_CACHED)
def words(text: str) -> tuple[str, ...]:
    """The words and numbers of a name, in lower case: "imagesTr/CT_01" has images, tr, ct and 01."""
    found = (_WORD.findall(part) if number % 2 == 0 else [part] for number, part in enumerate(_HASH.split(text)))
    return tuple(sys.intern(word.lower()) for part in found for word in part)


def pieces(text: str) -> list[str]:
    """The parts between separators, in lower case: "Eye_01L (2)" has eye, 01l and 2."""
    return _BETWEEN_SEPARATORS.findall(text.lower())


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def base(path: str) -> str:
    return path.rpartition("/")[2]


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


@functools.lru_cache(maxsize=_CACHED)
def ending(path: str) -> str:
    """The extension as written, with both parts of ".nii.gz"."""
    found = _ENDING.search(base(path), 1)
    return found[0] if found else ""


@functools.lru_cache(maxsize=_CACHED)
def stem(path: str) -> str:
    return base(path).removesuffix(ending(path))


def cut_suffix(stem: str) -> tuple[str, str]:
    """A name without its last piece, and that piece. A plain number stays, since it tells cases apart."""
    found = _LAST_PIECE.fullmatch(stem)
    return (found[1], found[2]) if found else (stem, "")


def is_hidden(path: str) -> bool:
    return base(path).startswith(".") or "__MACOSX/" in path


def numbers(text: str) -> tuple[str, ...]:
    """The numbers in a name, without leading zeros."""
    return tuple(digits.lstrip("0") for digits in _DIGITS.findall(text))


def outline(text: str) -> str:
    """A name with its numbers blanked, which the files of one series share."""
    return _DIGITS.sub("#", text)


@functools.lru_cache(maxsize=_CACHED)
def identity(text: str) -> tuple[str, ...]:
    """What is left of a name without its role, which an image and its label share."""
    return tuple(word.lstrip("0") for word in words(text) if word not in ROLE_WORDS)


def forget() -> None:
    """Free what was remembered of each name, once the layouts are done."""
    for remembering in (words, ending, stem, identity):
        remembering.cache_clear()


def names_label(text: str) -> bool:
    return not LABEL_WORDS.isdisjoint(words(text))


@functools.lru_cache(maxsize=4096)
def is_output(text: str) -> bool:
    return not OUTPUT_WORDS.isdisjoint(words(text))


def says_unlabelled(text: str) -> bool:
    return not UNLABELLED_WORDS.isdisjoint(words(text))


def label_rank(text: str) -> int:
    """Lower for the likelier training target: beside a "seg", a "mask" tends to outline the body or the brain."""
    found = words(text)
    return 2 if not OUTPUT_WORDS.isdisjoint(found) else int(_TARGET_WORDS.isdisjoint(found))


@functools.lru_cache(maxsize=4096)
def folder_role(name: str) -> Literal["image", "label"] | None:
    """What a folder of this name holds. "mask_images" are masks, but "segmentation_images" are images."""
    found = words(name)
    label_words = [word for word in found if word in LABEL_WORDS] or re.findall(r"^(?:label|mask)(?=[^el])", name)
    if label_words and not (found[-1] in IMAGE_WORDS and label_words[-1].startswith("seg")):
        return "label"
    return None if IMAGE_WORDS.isdisjoint(found) else "image"


@functools.lru_cache(maxsize=4096)
def key_role(key: str) -> Literal["image", "label", "helper"] | None:
    """The role that a key or a column names. In a nested key, the innermost part that names one decides."""
    for part in reversed(key.split("/")):
        found = set(words(part))
        bare = found.difference(SPLIT_WORDS)
        if found & _HELPER_KEYS:
            return "helper"
        if found & _LABEL_KEYS or bare == {"y"}:
            return "label"
        if found & _IMAGE_KEYS or bare == {"x"} or re.fullmatch(r"t[12](ce|[cnwf])?", part, re.IGNORECASE):
            return "image"
    return None


def split_role(found: Iterable[str]) -> SplitRole | None:
    """The split that some words name; "other" where they name several."""
    roles = {SPLIT_WORDS[word] for word in found if word in SPLIT_WORDS}
    return "other" if len(roles) > 1 else next(iter(roles), None)


def split_in(text: str) -> SplitRole | None:
    """The split that the words of a name give."""
    return split_role(words(text))


@functools.lru_cache(maxsize=4096)
def folder_split(folder: str) -> SplitRole | None:
    """The split of the innermost folder that names one."""
    return next(filter(None, map(split_in, reversed(folder.split("/")))), None)


def unique_ids(paths: Iterable[str]) -> dict[str, str]:
    """For each file the shortest id that tells them all apart: its stem, its folder, or its path."""
    paths = list(paths)
    for name in (stem, lambda path: base(parent(path)), lambda path: join(parent(path), stem(path))):
        ids = {path: name(path) for path in paths}
        if len(set(ids.values()) - {""}) == len(ids):
            return ids
    return {path: path for path in paths}


def analogous(example: str, partner: str, path: str) -> str:
    """The path that is to `path` what `partner` is to `example`."""
    name = _transferred(stem(example), stem(partner), stem(path))
    if stem(example) == stem(path):
        # Only the folder tells the case. A single digit in the name is likelier part of t1 or the like.
        name = _transferred(parent(example), name, parent(path), shortest=2)
    return join(_transferred(parent(example), parent(partner), parent(path)), name + ending(partner))


def _transferred(example: str, partner: str, text: str, shortest: int = 1) -> str:
    """`partner` with the change that turns `example` into `text`."""
    if len(example) >= shortest and example in partner:
        # A number that the partner pads further, as 00 in labels0000, is replaced as a whole.
        if text.isdigit() and example.isdigit() and (run := re.search(f"(?<![0-9])0*{example}(?![0-9])", partner)):
            padded = text if run[0] == example else text.zfill(len(run[0]))
            return partner[: run.start()] + padded + partner[run.end() :]
        return partner.replace(example, text, 1)
    old, new, parts = _PIECE.findall(example), _PIECE.findall(text), _PIECE.findall(partner)
    for end in (0, -1):
        while len(old) > 1 and len(new) > 1 and old[end] == new[end]:
            del old[end], new[end]
    for start in range(len(parts)) if len("".join(old)) >= shortest else ():
        if parts[start : start + len(old)] == old:
            return "".join([*parts[:start], *new, *parts[start + len(old) :]])
    return partner


def is_rule(count: int, total: int) -> bool:
    """Whether so many of the files are named in one way that a loader probably relies on it."""
    return count >= _FEWEST_FOR_A_RULE and count >= _SHARE_FOR_A_RULE * total
