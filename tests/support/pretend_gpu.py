"""Copied to a sitecustomize.py: the real torch computes on the CPU, and says that it has one small CUDA device.

That takes the probes down their GPU path. PRETEND_FAULT spoils the convolution.
"""

import mmap
import os
import sys
from types import SimpleNamespace


def on_the_cpu(make):
    return lambda *shape, device=None, **options: make(*shape, **options)


def pretend():
    import torch

    properties = SimpleNamespace(name="Pretend GPU", major=8, minor=6, total_memory=2**24, uuid="0")
    torch.version.cuda = torch.version.cuda or "12.8"
    torch.cuda.init = torch.cuda.empty_cache = torch.cuda.set_device = lambda *_: None
    torch.cuda.device_count = lambda: 1
    torch.cuda.get_device_properties = lambda _: properties
    torch.cuda.get_device_capability = lambda _: (8, 6)
    torch.cuda.mem_get_info = lambda _: (2**24, 2**24)
    conv3d = torch.nn.functional.conv3d
    for name in ("randn", "arange", "zeros", "empty"):
        setattr(torch, name, on_the_cpu(getattr(torch, name)))

    def convolve(input, weight, *rest):
        cudnn = torch.backends.cudnn
        if os.environ.get("PRETEND_FAULT") == "benchmark" and cudnn.benchmark and cudnn.enabled:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
        if os.environ.get("CUDA_FORCE_PTX_JIT") == "1":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        if input.shape[0] == 7:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        if input.shape[0] == 5:
            raise RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":830')
        with torch.autocast("cpu", enabled=False):  # half precision is slow on most CPUs
            return conv3d(input, weight, *rest)

    def refuse(_):
        raise RuntimeError("CUDA error: out of memory")

    def reserve_addresses(_):
        try:
            mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, prot=0).close()
        except OSError:
            refuse(_)

    torch.nn.functional.conv3d = convolve
    if os.environ.get("PRETEND_FAULT") == "addresses":
        torch.cuda.set_device = reserve_addresses
    if os.environ.get("PRETEND_FAULT") == "full":
        torch.cuda.set_device = refuse


if "stack" in sys.argv:
    pretend()
