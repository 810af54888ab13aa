"""nnU-Net's three folders, and the datasets in them."""

import os
from pathlib import Path

from preflight.layouts.common.documents import file_names

RAW, PREPROCESSED, RESULTS = VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")


def root(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(os.path.abspath(value)) if value else None


def folders_with_id(number: int, variables: tuple[str, ...] = VARIABLES) -> list[Path]:
    """As nnU-Net looks an id up: by prefix, so that 100 also finds Dataset1000_Name."""
    prefix = f"Dataset{number:03d}"
    parents = filter(None, map(root, variables))
    found = (parent / name for parent in parents for name in file_names(parent) if name.startswith(prefix))
    return list(filter(os.path.isdir, found))
