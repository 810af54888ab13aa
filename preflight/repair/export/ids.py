"""Ids that nnU-Net allows, as close to the source's as they can be."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from preflight.repair.export.samples import Sample

_FORBIDDEN = re.compile(r'[\x00-\x1f/\\:*?"<>|\ud800-\udfff]|^[. ]')
_RESERVED_END = re.compile(r"_(?=seg$)")
_LONGEST_BYTES = 200


def ids_for(samples: Sequence[Sample]) -> dict[str, list[str]]:
    """By the id in the source: one, or one for each sample of a stack. Folders that all share are left out."""
    ids = [sample.case.id for sample in samples]
    shared = len(
        list(takewhile(lambda parts: len(set(parts)) == 1, zip(*(id.split("/")[:-1] for id in ids), strict=False)))
    )
    names = [id.split("/", shared)[-1] for id in ids]
    given: dict[str, list[str]] = {}
    taken: set[str] = set()
    # Those that need no change choose first.
    for sample, name in sorted(zip(samples, names, strict=True), key=lambda pair: _allowed(pair[1]) != pair[1]):
        rows = sample.shape[0]
        own = [f"{name}_row{n:0{len(str(rows - 1))}}" for n in range(rows)] if sample.stacked else [name]
        given[sample.case.id] = [_unused(_allowed(one), taken) for one in own]
    return given


def _allowed(name: str) -> str:
    if sys.platform == "win32":  # where SimpleITK opens only names in ASCII
        name = unicodedata.normalize("NFKD", name).encode("ascii", errors="ignore").decode()
    name = _RESERVED_END.sub("-", _FORBIDDEN.sub("_", name))
    return name.encode()[-_LONGEST_BYTES:].decode(errors="ignore") or "case"


def _unused(name: str, taken: set[str]) -> str:
    """Also on a disk where letter case does not count."""
    free, number = name, 1
    while free.casefold() in taken:
        number += 1
        free = f"{name}-{number}"
    taken.add(free.casefold())
    return free
