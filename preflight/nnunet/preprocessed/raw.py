"""Find the raw dataset behind a preprocessed folder, and list its cases without reading them."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from preflight.layouts.common.documents import Document, file_names
from preflight.nnunet.preprocessed import roots

_CHANNEL_SUFFIX = len("_0000")


@dataclass(frozen=True)
class Raw:
    folder: Path
    entries: dict[str, Any]
    """Of its dataset.json."""
    cases: dict[str, list[str]]
    """The images of each case and then its label, relative to `folder` unless dataset.json says otherwise."""


def find_raw(preprocessed: Path) -> Raw | None:
    """Beside the folder above, where nnU-Net's guide puts it; else under nnUNet_raw."""
    parents = [preprocessed.parent.parent / roots.RAW, roots.root(roots.RAW)]
    if roots.root(roots.PREPROCESSED) == preprocessed.parent:
        parents.reverse()
    for folder in (parent / preprocessed.name for parent in parents if parent):
        entries = Document(folder, "dataset.json").mapping() if folder != preprocessed else None
        if entries and (cases := _listed(entries) if "dataset" in entries else _named(folder, entries)):
            return Raw(folder, entries, cases)
    return None


def _listed(entries: dict[str, Any]) -> dict[str, list[str]]:
    try:
        return {
            id: [Path(os.path.expandvars(path)).as_posix() for path in (*case["images"], case["label"])]
            for id, case in entries["dataset"].items()
        }
    except (AttributeError, KeyError, TypeError):
        return {}


def _named(folder: Path, entries: dict[str, Any]) -> dict[str, list[str]]:
    ending = str(entries.get("file_ending"))
    images = defaultdict(list)
    for name in file_names(folder / "imagesTr"):
        if name.endswith(ending) and not name.startswith("."):
            images[name.removesuffix(ending)[:-_CHANNEL_SUFFIX]].append(f"imagesTr/{name}")
    return {id: [*paths, f"labelsTr/{id}{ending}"] for id, paths in images.items()}
