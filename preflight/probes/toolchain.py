"""Look for a compiler and the driver's library as Triton does, and for nvcc as torch's extension builder does."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sysconfig
from typing import Any

from .channel import SCRATCH


def facts() -> dict[str, Any]:
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return {
        "compiler": compiler,
        "compiler_error": compiler and _build_stub(compiler),
        "links_libcuda": _finds_libcuda(),
        "nvcc": _nvcc_release(),
    }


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
