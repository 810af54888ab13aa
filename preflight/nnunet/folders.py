"""Find a dataset by its nnU-Net id or name, and look at the folders that a command will read and write."""

import os
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from preflight.layouts.common.documents import Document, file_names
from preflight.model.errors import UsageError
from preflight.model.nnunet.commands import NnunetSetup
from preflight.model.nnunet.preprocessed import Installed
from preflight.reading.storage import Storage

RAW, PREPROCESSED, RESULTS = VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")
_OTHER_VARIABLES = ("nnUNet_n_proc_DA", "nnUNet_def_n_proc", "nnUNet_compile", "nnUNet_extTrainer")
_QUOTES = "\"'"
_CHANNEL_SUFFIX = len("_0000")

_own_folders: dict[str, str] = {}
"""Those that the installed nnU-Net has in place of what its variables say, as U-Mamba has."""


def resolve_dataset(target: Path, storage: Storage | None = None) -> Path:
    """The path itself where it exists, else the folder under nnUNet_raw with that id or name."""
    text, storage = str(target), storage or Storage()
    if storage.exists(target):
        return target
    if text != target.name or not (text.isdecimal() or text.startswith("Dataset")):
        raise UsageError(f"{target} does not exist")
    if (raw := root(RAW)) is None:
        raise UsageError(f"{target} does not exist, and {RAW} is not set to look it up as an nnU-Net dataset")
    storage.exists(raw)  # a dead mount is no absent dataset
    return _dataset_folder(text, RAW)


def _dataset_folder(dataset: str, variable: str) -> Path:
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


def follow(installed: Installed | None) -> None:
    """From here on, `root` gives the folders of this installation."""
    folders = installed.folders if installed and installed.folders else {}
    _own_folders.clear()
    _own_folders.update({name: path for name, path in folders.items() if path != os.environ.get(name)})


def inspect_setup(
    dataset: str, source: str, destination: str | None, installed: Installed | None
) -> tuple[NnunetSetup, Path | None]:
    """The facts, and the dataset's folder under `source`; None where nnU-Net could not get that far.

    Without a `destination`, the command writes outside nnU-Net's folders.
    """
    follow(installed)
    written = {name: os.environ.get(name, "") for name in (*VARIABLES, *_OTHER_VARIABLES)}
    quoted = (name for name, text in written.items() if text != text.strip(_QUOTES))
    roots = {variable: root(variable) for variable in VARIABLES}
    same_id = folders_with_id(int(dataset)) if dataset.isdecimal() else []
    clash = len({folder.name for folder in same_id}) > 1
    setup = NnunetSetup(
        variables={variable: str(folder) if folder else None for variable, folder in roots.items()},
        source=source,
        destination=destination or "",
        not_folders=tuple(variable for variable, folder in roots.items() if folder and not os.path.isdir(folder)),
        quoted={name: written[name] for name in quoted if name not in _own_folders},
        ignored={name: written[name] for name in _own_folders},
        namesakes=tuple(map(str, same_id)) if clash else (),
    )
    parent = roots[destination or source]
    if clash or parent is None or roots[source] is None or source in setup.not_folders:
        return setup, None
    folder = _dataset_folder(dataset, source)
    return writing_to(setup, parent / folder.name) if destination else setup, folder


def writing_to(setup: NnunetSetup, folder: Path) -> NnunetSetup:
    existing = _nearest_existing(folder)
    return msgspec.structs.replace(setup, output=str(existing), write_error=_write_error(existing))


def free_space(folder: Path) -> int | None:
    try:
        return shutil.disk_usage(_nearest_existing(folder)).free
    except OSError:
        return None


def space_taken(folder: Path) -> int:
    try:
        return sum(entry.lstat().st_size for entry in folder.iterdir())
    except OSError:
        return 0


def _nearest_existing(folder: Path) -> Path:
    return next(filter(os.path.lexists, (folder, *folder.parents)), folder)


def _write_error(folder: Path) -> str | None:
    """Only a write tells: permission bits know nothing of quotas, or of what an NFS server decides."""
    if os.path.isdir(folder) and not os.access(folder, os.W_OK):
        return "Permission denied or read-only file system"
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
            trial.write(b"0")
            os.fsync(trial.fileno())
    except OSError as error:
        return error.strerror or str(error)
    return None


def root(variable: str) -> Path | None:
    value = _own_folders.get(variable) or os.environ.get(variable)
    return Path(os.path.abspath(value)) if value else None


def folders_with_id(number: int, variables: tuple[str, ...] = VARIABLES) -> list[Path]:
    """As nnU-Net looks an id up: by prefix, so that 100 also finds Dataset1000_Name."""
    prefix = f"Dataset{number:03d}"
    parents = filter(None, map(root, variables))
    found = (parent / name for parent in parents for name in file_names(parent) if name.startswith(prefix))
    return list(filter(os.path.isdir, found))


@dataclass(frozen=True)
class Raw:
    folder: Path
    entries: dict[str, Any]
    """Of its dataset.json."""
    cases: dict[str, list[str]]
    """The images of each case and then its label, relative to `folder` unless dataset.json says otherwise."""


def find_raw(preprocessed: Path) -> Raw | None:
    """Beside the folder above, where nnU-Net's guide puts it; else under nnUNet_raw."""
    parents = [preprocessed.parent.parent / RAW, root(RAW)]
    if root(PREPROCESSED) == preprocessed.parent:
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
