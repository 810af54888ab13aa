"""Ask the NVIDIA driver directly, since torch only says that no GPU is available."""

from __future__ import annotations

import ctypes
import re
import sys
from typing import Any

from . import procfs
from .channel import emit

_NAME = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_PCI = "/sys/bus/pci/devices"


def is_present() -> bool:
    return _loads(_NAME)


def ask() -> None:
    module = re.search(r"NVRM version:.*?\s(\d+\.\d+[.\d]*)\s", procfs.read("/proc/driver/nvidia/version"))
    facts: dict[str, Any] = {"kernel_module": module and module.group(1), "cards": _cards()}
    # On Windows, NVML may lie where only its bindings look.
    emit(driver=facts, has_nvml=_loads("libnvidia-ml.so.1") or (sys.platform == "win32" and is_present()))
    try:
        library = ctypes.CDLL(_NAME)
    except OSError as error:
        absent = sys.platform != "linux" or str(error).startswith(f"{_NAME}: cannot open shared object file")
        emit(driver={**facts, "load_error": None if absent else str(error)})
        return
    facts["library"] = next((path for path in procfs.mapped_files() if "/libcuda.so" in path), _NAME)
    emit(driver=facts)
    version = ctypes.c_int(0)
    if library.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value:
        facts["cuda"] = version.value // 1000, version.value % 1000 // 10
    emit(driver={**facts, "status": library.cuInit(0)})


def _loads(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def _cards() -> int:
    nvidia = [slot for slot in procfs.names_in(_PCI) if procfs.read(f"{_PCI}/{slot}/vendor").strip() == "0x10de"]
    return sum(procfs.read(f"{_PCI}/{slot}/class").startswith("0x03") for slot in nvidia)
