"""Copied to a sitecustomize.py: the real torch computes on the CPU, and says that it has one small CUDA device.

That takes the probes down their GPU path. PRETEND_FAULT spoils the convolution.
"""

import os
import sys
from types import SimpleNamespace


def pretend():
    import torch

    properties = SimpleNamespace(name="Pretend GPU", major=8, minor=6, total_memory=2**24, uuid="0")
    torch.version.cuda = torch.version.cuda or "12.8"
    torch.cuda.init = torch.cuda.empty_cache = torch.cuda.set_device = lambda *_: None
    torch.cuda.device_count = lambda: 1
    torch.cuda.get_device_properties = lambda _: properties
    torch.cuda.get_device_capability = lambda _: (8, 6)
    torch.cuda.mem_get_info = lambda _: (2**24, 2**24)
    randn, conv3d = torch.randn, torch.nn.functional.conv3d
    torch.randn = lambda *shape, device=None: randn(*shape)

    def convolve(input, weight, *rest):
        cudnn = torch.backends.cudnn
        if os.environ.get("PRETEND_FAULT") == "benchmark" and cudnn.benchmark and cudnn.enabled:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
        if input.shape[0] == 7:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        if input.shape[0] == 5:
            raise RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":830')
        with torch.autocast("cpu", enabled=False):  # half precision is slow on most CPUs
            return conv3d(input, weight, *rest)

    def refuse(_):
        raise RuntimeError("CUDA error: out of memory")

    torch.nn.functional.conv3d = convolve
    if os.environ.get("PRETEND_FAULT") == "full":
        torch.cuda.set_device = refuse


if "stack" in sys.argv:
    pretend()
