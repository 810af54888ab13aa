"""Sort the keys of one HDF5 or .npz file into cases."""

import functools
from collections import defaultdict

from preflight.layouts.common import names
from preflight.layouts.common.names import key_role


@functools.lru_cache(maxsize=256)
def cases_in(keys: tuple[str, ...]) -> dict[str, dict[str, str]]:
    """For each case in a file, the key under each slot. A file that is one case gives it the name "".

    A slot is what the cases have in common: "image" for case_1/image, image/case_1, image_1 and train_image alike.
    """
    for divide in (_by_group, _by_role_word):
        cases: dict[str, dict[str, str]] = defaultdict(dict)
        for key in keys:
            case, slot = divide(key)
            cases[case][slot] = key
        if _are_cases(cases):
            return dict(cases)
    return {"": {key: key for key in keys}}


def _by_group(key: str) -> tuple[str, str]:
    """The group that holds the key, or that holds its group of labels."""
    parts = key.split("/")
    cut = len(parts) - 2 if len(parts) > 2 and _is_bare_role(parts[-2]) and not names.numbers(parts[-1]) else -1
    return "/".join(parts[:cut]), "/".join(parts[cut:])


def _by_role_word(key: str) -> tuple[str, str]:
    parts = key.split("/")
    for index, part in enumerate(parts):
        if _is_bare_role(part) and len(parts) > 1 and key_role(part) == key_role(key):
            return "/".join(parts[:index] + parts[index + 1 :]), part
    found = names.words(key)
    return "_".join(w for w in found if w not in names.KEY_WORDS), "_".join(w for w in found if w in names.KEY_WORDS)


def _is_bare_role(part: str) -> bool:
    return key_role(part) is not None and not names.numbers(part)


def _are_cases(cases: dict[str, dict[str, str]]) -> bool:
    """Whether the parts look like several cases: some pair up, or one slot comes back under numbers or splits."""
    roles = [{key_role(slot) for slot in slots} for slots in cases.values()]
    paired = sum("label" in found and bool(found & {"image", None}) for found in roles)
    if paired > 1:
        return True
    counted = sum(bool(names.numbers(case) or names.split_role(names.words(case))) for case in cases)
    if paired == 1:
        return counted > 1
    alike = len({frozenset(slots) for slots in cases.values()}) == 1 and all(len(slots) > 1 for slots in cases.values())
    return alike and len(cases) > 1 and not any(_is_bare_role(names.base(case)) for case in cases)
