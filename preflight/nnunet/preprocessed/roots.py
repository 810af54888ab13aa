"""nnU-Net's three folders, and the datasets in them."""

import os
from pathlib import Path

RAW, PREPROCESSED, RESULTS = VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")


def root(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(os.path.abspath(value)) if value else None


def folders_with_id(number: int, variables: tuple[str, ...] = VARIABLES) -> list[Path]:
    """As nnU-Net looks an id up: by prefix, so that 100 also finds Dataset1000_Name."""
    prefix = f"Dataset{number:03d}"
    return [folder for variable in variables for folder in _folders(root(variable)) if folder.name.startswith(prefix)]


def _folders(parent: Path | None) -> list[Path]:
    try:
        return sorted(filter(os.path.isdir, parent.iterdir())) if parent else []
    except OSError:
        return []
