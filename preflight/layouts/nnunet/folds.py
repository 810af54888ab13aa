"""nnU-Net's splits_final.json: a list of folds, each with the ids to train and to validate on."""

import re
from collections import Counter
from collections.abc import Collection

from preflight.layouts.common import names
from preflight.layouts.common.documents import Document, kind_of
from preflight.model.dataset import Split
from preflight.model.manifest import Gap

_FORM = 'Write it as [{"train": ["case_1", ...], "val": ["case_2", ...]}, ...].'


def read_folds(document: Document, ids: Collection[str]) -> tuple[list[Split], list[Gap]]:
    """The splits, and the entries that are not among `ids`. What is wrong with the file goes to `document.flaws`."""
    folds = document.json()
    if not isinstance(folds, list) or not folds:
        if folds is not None or not document.flaws:
            found = "no fold" if folds == [] else kind_of(folds)
            document.flaw("structure", f"holds {found}; a list of folds is expected", _FORM)
        return [], []
    known = set(ids)
    splits: list[Split] = []
    unknown: dict[str, str | None] = {}
    for number, fold in enumerate(folds):
        for role in ("train", "val"):
            entries = fold.get(role) if isinstance(fold, dict) else None
            if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
                document.flaw("structure", f'fold {number} has no "{role}" that is a list of ids in quotes', _FORM)
                return [], []
            unknown.update((entry, _meant(entry, known)) for entry in entries if entry not in known)
            counts = Counter(unknown.get(entry) or entry for entry in entries)
            split = Split(
                name=f"{role} of fold {number}",
                source=document.path,
                role=role,
                fold=str(number),
                cases=tuple(id for id in counts if id in known),
                repeated=tuple(id for id, count in counts.items() if count > 1),
            )
            splits.append(split)
    return splits, [
        Gap(kind="entry", case=meant or entry, expected=entry, beside=document.path, nearest=meant, listed=True)
        for entry, meant in unknown.items()
    ]


def _meant(entry: str, known: Collection[str]) -> str | None:
    """The id within an entry that carries a folder, an ending or a channel number."""
    bare = names.stem(entry.strip().replace("\\", "/"))
    return next((id for id in (entry.strip(), bare, re.sub(r"_[0-9]{4}$", "", bare)) if id in known), None)
