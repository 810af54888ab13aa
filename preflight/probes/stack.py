"""Everything that needs torch, in the order that lets one import serve all of it."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, Iterator

from . import cuda_libraries
from .channel import emit
from .steps import Request, Step, StepFailure, describe, run_steps


def run(request: Request) -> None:
    run_steps(request, _steps(request) if find_spec("torch") else (), setup="torch")


def _steps(request: Request) -> Iterator[Step]:
    yield "torch", _import_torch
    import torch

    from . import convolution, delivery, gpu_memory

    if torch.version.cuda and torch.backends.cudnn.is_available():
        yield "cudnn", cuda_libraries.compare_cudnn
    if find_spec("numpy"):
        yield "numpy", _round_trip
    yield "workers", partial(delivery.deliver_tensors, request)
    if request["done"].get("workers", True):  # before CUDA, which can use up the address space of a process
        yield "fork", partial(delivery.repeat_threaded_work, request)
    known = request["known"]
    devices = list(known.get("devices", []))
    yield "devices", partial(_find_devices, devices, request.get("driver_starts", False))
    for device in [device["id"] for device in devices] or ["cpu"]:
        yield f"convolution {device}", partial(convolution.try_device, device, request)
    # A GPU that is broken, full or closed says nothing about a compiler or an extension.
    working = [device for device in devices if torch.version.cuda and device["id"] in known.get("working", ())]
    for device in [device["id"] for device in working if "memory_free" in device]:
        yield f"memory {device}", partial(gpu_memory.test_device, device)
    gpu = _roomiest(working)
    if gpu and find_spec("nndet"):
        yield "nndetection", partial(_run_nndetection_kernel, gpu)
    if find_spec("torchvision"):
        yield "torchvision", _run_torchvision_kernel
    if gpu and request["compile"] and hasattr(torch, "compile"):
        yield "compile", partial(compile_kernel, gpu)


def _roomiest(devices: list[dict[str, Any]]) -> str | None:
    return str(max(devices, key=lambda device: device.get("memory_free", 0))["id"]) if devices else None


def _import_torch() -> None:
    import torch

    architectures = ""
    with suppress(AttributeError):  # unlike get_arch_list, this needs no GPU
        architectures = torch._C._cuda_getArchFlags() or ""
    build = {"version": str(torch.__version__), "path": torch.__path__[0], "architectures": architectures.split()}
    emit(torch={**build, "cuda": torch.version.cuda, "hip": getattr(torch.version, "hip", None)})
    cuda_libraries.report_mapped()


def _round_trip() -> None:
    import torch

    if torch.from_numpy(torch.arange(3).numpy() * 2).tolist() != [0, 2, 4]:
        raise StepFailure("a tensor changed on its way to NumPy and back")


def _find_devices(devices: list[dict[str, Any]], driver_starts: bool) -> None:
    import torch

    if torch.version.cuda or getattr(torch.version, "hip", None):
        try:
            torch.cuda.init()
        except Exception as error:
            emit(cuda_error=describe(error))
            if driver_starts and torch.version.cuda:
                raise
        else:
            devices.extend(_cuda_device(index) for index in range(torch.cuda.device_count()))
    elif sys.platform == "darwin" and hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
        devices.append({"id": "mps", "name": "Apple GPU"})
    emit(devices=devices)


def _cuda_device(index: int) -> dict[str, Any]:
    import torch

    found = torch.cuda.get_device_properties(index)
    device = {"id": f"cuda:{index}", "name": found.name, "memory": found.total_memory}
    if torch.version.cuda:
        device["capability"] = found.major, found.minor
        device["uuid"] = f"GPU-{found.uuid}" if hasattr(found, "uuid") else None
    if not getattr(found, "is_integrated", False):  # one that shares the host's memory counts the page cache as used
        with suppress(Exception):  # a GPU that refuses a context is for its convolution to report
            device["memory_free"] = torch.cuda.mem_get_info(index)[0]
    return device


def _run_torchvision_kernel() -> None:
    import torch
    import torchvision

    torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), 0.5)


def _run_nndetection_kernel(device: str) -> None:
    import torch
    from nndet._C import nms

    torch.cuda.set_device(device)
    nms(torch.tensor([[0.0, 0, 1, 1, 0, 1]], device=device), torch.ones(1, device=device), 0.5).cpu()


def compile_kernel(device: str) -> None:
    import torch

    def activation(values: Any) -> Any:
        return torch.nn.functional.leaky_relu(values * 2 + 1)

    if device.startswith("cuda"):
        torch.cuda.set_device(device)  # Triton builds for the current device
    values = torch.randn(64, 64, device=device)
    if not torch.allclose(torch.compile(activation)(values), activation(values), atol=1e-3):
        raise StepFailure("the compiled function gives other values than the plain one")
