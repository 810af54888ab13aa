"""Find a dataset by its nnU-Net id or name."""

import os
from pathlib import Path

from preflight.model.errors import UsageError
from preflight.nnunet.preprocessed.roots import RAW, folders_with_id, root


def resolve_dataset(target: Path) -> Path:
    """The path itself where it exists, else the folder under nnUNet_raw with that id or name."""
    text = str(target)
    if os.path.lexists(target):
        return target
    if text != target.name or not (text.isdecimal() or text.startswith("Dataset")):
        raise UsageError(f"{target} does not exist")
    if root(RAW) is None:
        raise UsageError(f"{target} does not exist, and {RAW} is not set to look it up as an nnU-Net dataset")
    return dataset_folder(text, RAW)


def dataset_folder(dataset: str, variable: str) -> Path:
    """The one folder with that id or name, under the folder that a variable names."""
    parent = root(variable) or Path()
    if dataset.isdecimal():
        found = folders_with_id(int(dataset), (variable,))
    else:
        found = [parent / dataset] if os.path.isdir(parent / dataset) else []
    if len(found) > 1:
        raise UsageError(f"{' and '.join(f.name for f in found)} share the id {dataset} in {parent}; give a name")
    if not found:
        wanted = f"Dataset{int(dataset):03d}_<name>" if dataset.isdecimal() else dataset
        raise UsageError(f"{wanted} does not exist in {parent} ({variable})")
    return found[0]
