"""Ask this interpreter's nnU-Net for its folders, readers and defaults. Releases and forks differ in all three.

Nothing here imports torch, so what only the trainer and the planner know is read from their source.
"""

from __future__ import annotations

import ast
import importlib
import importlib.metadata
import importlib.util
import inspect
import os
import pkgutil
import sysconfig
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from .channel import emit

_FOLDERS = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")
_TRAINER = "training/nnUNetTrainer/nnUNetTrainer.py"
_PREDICTOR = "inference/predict_from_raw_data.py"
_PLANNER = "experiment_planning/experiment_planners/default_experiment_planner.py"


def run(request: dict[str, Any]) -> None:
    emit(
        package=_folder_of("nnunetv2"),
        scripts=sysconfig.get_path("scripts"),
        has_preflight=_folder_of("preflight_checks") is not None,
        reads_b2nd="blosc2" in _source("training/dataloading/nnunet_dataset.py"),
        planner_needs_workers="set_num_threads(get_allowed_n_proc_DA())" in _source(_PLANNER),
        compares_splits="_maybe_copy_splits_file" in _source(_PLANNER),
    )
    for question in (_folders, _workers, _checkpoints, *[_readers] * request["readers"]):
        with suppress(Exception):  # what a fork does not answer stays unknown
            emit(**question())


def would_compile() -> bool | None:
    """What the trainer's own method says for a CUDA device. None where it cannot be run by itself."""
    with suppress(Exception):
        nodes = ast.walk(ast.parse(_source(_TRAINER)))
        method = next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == "_do_i_compile")
        names: dict[str, Any] = {"os": os, "torch": SimpleNamespace(device=str)}
        exec(compile(ast.Module([method], []), _TRAINER, "exec"), names)
        return bool(names[method.name](SimpleNamespace(device="cuda", print_to_log_file=print)))
    return None


def _folders() -> dict[str, object]:
    from nnunetv2 import paths

    return {"folders": {name: os.fspath(getattr(paths, name)) for name in _FOLDERS if getattr(paths, name)}}


def _workers() -> dict[str, object]:
    from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA

    return {"workers": get_allowed_n_proc_DA()}


def _checkpoints() -> dict[str, object]:
    """From 2.6, torch loads only tensors unless it is told otherwise, and nnU-Net's checkpoints hold more."""
    major, minor = importlib.metadata.version("torch").split(".")[:2]
    is_told = "weights_only" in _source(_PREDICTOR) or os.environ.get("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    return {"loads_checkpoints": bool(is_told) or not _source(_PREDICTOR) or (int(major), int(minor)) < (2, 6)}


def _readers() -> dict[str, object]:
    """Each with the endings for which nnU-Net chooses it unasked."""
    from nnunetv2 import imageio
    from nnunetv2.imageio.reader_writer_registry import LIST_OF_IO_CLASSES

    readers: dict[str, list[str]] = {}
    for module in pkgutil.walk_packages(imageio.__path__, "nnunetv2.imageio."):
        for name, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if hasattr(kind, "supported_file_endings") and kind in LIST_OF_IO_CLASSES:
                readers[name] = list(kind.supported_file_endings)
            elif hasattr(kind, "read_images") and not inspect.isabstract(kind):
                readers[name] = []
    return {"readers": readers}


def _source(path: str) -> str:
    with suppress(OSError), open(os.path.join(_folder_of("nnunetv2") or "", path), encoding="utf-8") as stream:
        return stream.read()
    return ""


def _folder_of(package: str) -> str | None:
    spec = importlib.util.find_spec(package)
    # A leftover folder imports as a namespace package, which has no origin.
    return next(iter(spec.submodule_search_locations or ()), None) if spec and spec.origin else None
