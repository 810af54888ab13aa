"""The facts that need no torch: the interpreter, its limits, the driver and the compilers."""

from __future__ import annotations

import os
import platform
import re
import sys
from importlib.util import find_spec
from typing import Iterator

from . import cuda_system, cudnn_files, limits, nnunet_install, procfs
from .channel import emit
from .steps import Request, Step, run_steps

# Named one by one: the report is pasted into public bug reports, and other variables may hold secrets.
_VARIABLES = re.compile(
    r"HDF5_(USE_FILE_LOCKING|PLUGIN_PATH)|LD_(PRELOAD|LIBRARY_PATH)|PYTHONPATH|TMPDIR|CC|CUDA_(HOME|LAUNCH_BLOCKING)"
    r"|(CUDA|NVIDIA|HIP|ROCR)_VISIBLE_DEVICES|(OMP|MKL|OPENBLAS)_NUM_THREADS|NCCL_P2P_DISABLE|TRITON_LIBCUDA_PATH"
    r"|PYTORCH_(SKIP_CUDNN_COMPATIBILITY_CHECK|CUDA_ALLOC_CONF)|nnUNet_(compile|n_proc_DA)"
    r"|PYTORCH_ALLOC_CONF|CUDA_(FORCE|DISABLE)_PTX_JIT|(TRITON|TORCHINDUCTOR)_CACHE_DIR"
    r"|SLURM_(JOB_ID|CPUS_PER_TASK|CPUS_ON_NODE|MEM_PER_NODE|MEM_PER_CPU)"
)
_PACKAGES = re.compile(
    r"torch(vision|io)?|(pytorch-)?triton.*|nvidia-.*|numpy|h5py|hdf5plugin|opencv-.*|nnunet(v2)?|nndet|monai"
    r"|batchgenerators(v2)?|simpleitk|nibabel|itk(-io)?|pynrrd|pillow(-simd)?|tifffile"
    r"|pydicom|(python-)?gdcm|pylibjpeg.*|pyjpegls"
)


def run(request: Request) -> None:
    run_steps(request, _steps(request))


def _steps(request: Request) -> Iterator[Step]:
    yield "interpreter", _interpreter
    yield "limits", lambda: emit(limits=limits.read_all())
    yield "files", lambda: emit(damaged_cudnn=cudnn_files.damaged(), unwritable_caches=cuda_system.unwritable_caches())
    yield "driver", lambda: cuda_system.ask_driver(must_start="retry" in request)
    if sys.platform == "linux" and cuda_system.has_driver():
        yield "toolchain", lambda: emit(toolchain=cuda_system.toolchain())


def _interpreter() -> None:
    names = [*os.environ, "nnUNet_compile", "nnUNet_n_proc_DA"]  # Windows lists them in upper case
    emit(
        host=platform.node(),
        python_version=sys.version_info[:3],
        platform=sys.platform,
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        variables={name: os.environ[name] for name in names if _VARIABLES.fullmatch(name) and name in os.environ},
        packages=_packages(),
        nnunet_would_compile=nnunet_install.would_compile(),
    )


def _packages() -> dict[str, str]:
    """From the names of the metadata folders, which is far quicker than opening each."""
    found: dict[str, str] = {}
    for folder in sys.path:
        for entry in sorted(procfs.names_in(folder)):
            match = re.fullmatch(r"([^-]+)-([^-]+)(-py.*)?\.(dist|egg)-info", entry)
            name = match.group(1).lower().replace("_", "-") if match else ""
            if match and _PACKAGES.fullmatch(name):
                found.setdefault(name, match.group(2))
    for name in ("nndet", "nnunetv2", "triton"):  # often installed from a checkout, or under another name
        if name not in found and find_spec(name):
            found[name] = ""
    return found
