"""Whether the files of torch's cuDNN are whole. This needs no import of torch, which a damaged one can crash."""

from __future__ import annotations

import os
import struct
import sys
from importlib.util import find_spec

from . import procfs

_PARTS = {
    8: ("ops_infer", "ops_train", "cnn_infer", "cnn_train"),
    9: ("graph", "ops", "cnn", "heuristic", "engines_precompiled", "engines_runtime_compiled"),
}
"""What a convolution loads, by cuDNN's major version."""
_ELF_64 = b"\x7fELF\x02\x01"
_SECTION_TABLE = struct.Struct("<40xQ10xHH")
"""From the header: where the table starts, the size of an entry and their number. It ends the file."""


def damaged() -> dict[str, str]:
    """What is wrong with each file that cannot be loaded. cuDNN goes on without it, or takes the system's."""
    spec = find_spec("torch")
    if not (spec and spec.origin):
        return {}
    torch = os.path.dirname(spec.origin)
    for folder in (f"{os.path.dirname(torch)}/nvidia/cudnn/lib", f"{torch}/lib", f"{sys.prefix}/lib"):
        majors = [major for major in _PARTS if f"libcudnn.so.{major}" in procfs.names_in(folder)]
        if majors:
            names = ["libcudnn", *(f"libcudnn_{part}" for part in _PARTS[max(majors)])]
            paths = [os.path.join(os.path.realpath(folder), f"{name}.so.{max(majors)}") for name in names]
            return {path: fault for path, fault in zip(paths, map(_fault, paths)) if fault}
    return {}


def _fault(path: str) -> str | None:
    try:
        with open(path, "rb") as stream:
            header = stream.read(_SECTION_TABLE.size)
    except FileNotFoundError:
        return "missing"
    except OSError:
        return "unreadable"
    if not header:
        return "empty"
    if len(header) < _SECTION_TABLE.size or not header.startswith(_ELF_64):
        return "not a library"
    start, entry_size, entries = _SECTION_TABLE.unpack(header)
    return "cut short" if start + entry_size * entries > os.path.getsize(path) else None
