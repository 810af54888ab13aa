"""The NVIDIA driver and the compilers, as found without torch."""

from __future__ import annotations

import ctypes
import getpass
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from typing import Any

from . import procfs
from .channel import SCRATCH, emit
from .steps import StepFailure

_LIBCUDA = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_PCI = "/sys/bus/pci/devices"
_NO_DEVICE = 100


def has_driver() -> bool:
    return _loads(_LIBCUDA)


def ask_driver(must_start: bool) -> None:
    """Directly, since torch only says that no GPU is available. A remedy that hides the GPUs must not pass."""
    status = _start_driver()
    if status not in ((0,) if must_start else (0, None, _NO_DEVICE)):
        raise StepFailure("there is no driver" if status is None else f"cuInit returned {status}")


def _start_driver() -> int | None:
    module = re.search(r"NVRM version:.*?\s(\d+\.\d+[.\d]*)\s", procfs.read("/proc/driver/nvidia/version"))
    facts: dict[str, Any] = {"kernel_module": module and module.group(1), "cards": _cards()}
    # On Windows, NVML may lie where only its bindings look.
    emit(driver=facts, has_nvml=_loads("libnvidia-ml.so.1") or (sys.platform == "win32" and has_driver()))
    try:
        library = ctypes.CDLL(_LIBCUDA)
    except OSError as error:
        absent = sys.platform != "linux" or str(error).startswith(f"{_LIBCUDA}: cannot open shared object file")
        emit(driver={**facts, "load_error": None if absent else str(error)})
        return None
    facts["library"] = next((path for path in procfs.mapped_files() if "/libcuda.so" in path), _LIBCUDA)
    emit(driver=facts)
    version = ctypes.c_int(0)
    if library.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value:
        facts["cuda"] = version.value // 1000, version.value % 1000 // 10
    status = int(library.cuInit(0))
    emit(driver={**facts, "status": status}, driver_starts=status == 0)
    return status


def _loads(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def _cards() -> int:
    nvidia = [slot for slot in procfs.names_in(_PCI) if procfs.read(f"{_PCI}/{slot}/vendor").strip() == "0x10de"]
    return sum(procfs.read(f"{_PCI}/{slot}/class").startswith("0x03") for slot in nvidia)


def toolchain() -> dict[str, Any]:
    """Look for a compiler and the driver's library as Triton does, and for nvcc as torch's extension builder does."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return {
        "compiler": compiler,
        "compiler_error": compiler and _build_stub(compiler),
        "links_libcuda": _finds_libcuda(),
        "nvcc": _nvcc_release(),
    }


def unwritable_caches() -> dict[str, str]:
    """The folders of torch.compile that cannot be written to, by the variable that moves each. None is created."""
    folders = {name: os.environ.get(name) for name in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
    with suppress(KeyError, OSError, ImportError):  # a user without a name
        usual = os.path.join(tempfile.gettempdir(), f"torchinductor_{getpass.getuser()}")
        folders["TORCHINDUCTOR_CACHE_DIR"] = folders["TORCHINDUCTOR_CACHE_DIR"] or usual
    return {name: folder for name, folder in folders.items() if folder and not _writable(folder)}


def _writable(folder: str) -> bool:
    folder = os.path.abspath(folder)
    while not os.path.lexists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    # Not with tempfile, which on Windows tries other names for ever in a folder that refuses it.
    trial = os.path.join(folder, os.path.basename(SCRATCH) + ".test")
    try:
        os.mkdir(trial)
        os.rmdir(trial)
    except OSError:
        return False
    return True


def _build_stub(compiler: str) -> str | None:
    source = os.path.join(SCRATCH, "stub.c")
    with open(source, "w", encoding="ascii") as stream:
        stream.write("#include <Python.h>\n")
    headers = sysconfig.get_paths("posix_prefix")["include"]
    status, output = _call(compiler, source, "-shared", "-fPIC", f"-I{headers}", "-o", f"{source}.so")
    if status == 0:
        return None
    lines = output.strip().splitlines() or [f"exit status {status}"]
    return next((line for line in lines if "error" in line), lines[-1]).replace(SCRATCH + os.sep, "")


def _finds_libcuda() -> bool:
    if os.environ.get("TRITON_LIBCUDA_PATH") or "libcuda.so.1" in _call("/sbin/ldconfig", "-p")[1]:
        return True
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return any(os.path.exists(os.path.join(folder, "libcuda.so.1")) for folder in folders)


def _nvcc_release() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = os.path.join(home, "bin", "nvcc") if home else shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    release = re.search(r"release (\d+\.\d+)", _call(nvcc, "--version")[1])
    return release.group(1) if release else None


def _call(*command: str) -> tuple[int, str]:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError as error:
        return 127, f"{command[0]}: {error.strerror}"
    return done.returncode, done.stdout.decode(errors="replace")
