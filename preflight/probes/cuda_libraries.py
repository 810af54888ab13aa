"""Which cuDNN and CUDA libraries torch really has loaded, and how they got there."""

from __future__ import annotations

import ctypes
import glob
import os
import re
import sys
from contextlib import suppress
from typing import Any

from . import procfs
from .channel import emit
from .steps import StepFailure

_CUDA_LIBRARY = re.compile(r"lib(cudnn\w*|cublas(Lt)?|cudart|cufft|cusparse|cusolver|nvJitLink|nvrtc|nccl)[-.]")
_CUDNN_PARTS = ("Graph", "Ops", "Cnn", "Adv")


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def compare_cudnn() -> None:
    """By the numbers themselves, since torch's own check raises on its first call only."""
    import torch

    compiled, loaded = torch._C._cudnn.getCompileVersion(), torch._C._cudnn.getRuntimeVersion()
    front = next((path for path in procfs.mapped_files() if re.search(r"/libcudnn[-.][^/]*$", path)), None)
    path = _overriding_cudnn() or front
    facts = {"compiled": compiled, "loaded": loaded, "path": path}
    emit(cudnn=facts)
    refusals = _ask_cudnn_parts(front) if front else {}
    emit(cudnn={**facts, "refusals": refusals})
    report_mapped(path)
    if loaded[0] != compiled[0] or loaded[1] < compiled[1] or refusals:
        raise StepFailure("the loaded cuDNN does not fit")


def report_mapped(also: str | None = None) -> None:
    import torch

    packages = os.path.dirname(os.path.dirname(torch.__file__))
    patterns = ("nvidia/*/lib/lib*.so*", "torch/lib/lib*.so*")
    bundled = [os.path.realpath(p) for each in patterns for p in glob.glob(f"{glob.escape(packages)}/{each}")]
    paths = [path for path in procfs.mapped_files() if _CUDA_LIBRARY.match(os.path.basename(path)) or path == also]
    emit(libraries={path: _describe(path, bundled) for path in paths})


def _describe(path: str, bundled: list[str]) -> dict[str, Any]:
    if path in bundled:
        return {"path": path, "origin": "the environment"}
    shadowed = next((own for own in bundled if _soname(own) == _soname(path)), None)
    return {"path": path, "origin": _origin(path), "shadows": shadowed}


def _soname(path: str) -> list[str]:
    """The name and the major version: libraries that differ in it are loaded side by side."""
    return os.path.basename(path).split(".")[:3]


def _origin(path: str) -> str:
    for entry in _entries("LD_PRELOAD", "[: ]"):
        if os.path.realpath(entry) == path or os.path.basename(path).startswith(entry):
            return "LD_PRELOAD"
    if os.path.dirname(path) in map(os.path.realpath, _entries("LD_LIBRARY_PATH")):
        return "LD_LIBRARY_PATH"
    if any(procfs.is_within(path, os.path.realpath(entry)) for entry in _entries("PYTHONPATH")):
        return "PYTHONPATH"
    prefix = os.path.realpath(sys.prefix)
    return "the environment" if prefix != "/usr" and procfs.is_within(path, prefix) else "the system"


def _entries(variable: str, separator: str = ":") -> list[str]:
    return [entry for entry in re.split(separator, os.environ.get(variable, "")) if entry]


def _overriding_cudnn() -> str | None:
    """A library in the global scope wins over torch's own, whatever its file is called."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            everything, info = ctypes.CDLL(None), _SymbolInfo()
            if everything.dladdr(ctypes.cast(everything.cudnnGetProperty, ctypes.c_void_p), ctypes.byref(info)):
                return os.path.realpath(os.fsdecode(info.file))
    return None


def _ask_cudnn_parts(front: str) -> dict[str, int]:
    """Through the front library: loading a part by its name could create a mix that torch would not have had."""
    library = ctypes.CDLL(front)
    checks = {part.lower(): getattr(library, f"cudnn{part}VersionCheck", None) for part in _CUDNN_PARTS}
    statuses = {part: check() for part, check in checks.items() if check}
    return {part: status for part, status in statuses.items() if status}
