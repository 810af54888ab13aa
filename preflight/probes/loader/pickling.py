"""Find the part of a loader that cannot be pickled, and so cannot reach a spawned worker."""

from __future__ import annotations

import pickle
from typing import Any

from . import witness
from .source import Source

_PARTS = {"dataset": "dataset", "collate": "collate_fn", "worker_init": "worker_init_fn"}
_MOST_CHILDREN = 200


class _Trial(pickle.Pickler):
    """Writes nowhere, and passes over arrays, which are large, and what multiprocessing hands over by itself."""

    def __init__(self) -> None:
        super().__init__(self)

    def write(self, data: bytes) -> int:
        return len(data)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        array = kind.__name__ in ("Tensor", "MetaTensor", "ndarray", "memmap") and value.dtype != object
        inherited = kind.__module__.startswith(("multiprocessing.", "ctypes")) and hasattr(value, "_wrapper")
        if array or inherited or kind.__module__ in ("multiprocessing.synchronize", "multiprocessing.queues"):
            return int, ()
        return NotImplemented


def refusal(source: Source) -> str | None:
    """As in "dataset.file (TypeError: h5py objects cannot be pickled)"; None where everything can be pickled."""
    for attribute, name in _PARTS.items():
        value = getattr(source, attribute)
        error = _error(value)
        if error:
            return f"{name}{_culprit(value, depth=5)} ({error})"
    return None


def _error(value: Any) -> str | None:
    try:
        _Trial().dump(value)
    except Exception as error:
        return witness.describe(error)
    return None


def _culprit(value: Any, depth: int) -> str:
    if isinstance(value, dict):
        children = [(f"[{key!r}]", child) for key, child in value.items()]
    elif isinstance(value, (list, tuple)):
        children = [(f"[{position}]", child) for position, child in enumerate(value)]
    else:
        children = [(f".{name}", child) for name, child in getattr(value, "__dict__", {}).items() if name != "_id"]
    for name, child in children[:_MOST_CHILDREN] if depth else ():
        if _error(child):
            return name + _culprit(child, depth - 1)
    return ""
