"""Run convolutions on one device, and compare them with the reference."""

from __future__ import annotations

import gc
import math
import re
from typing import Any, Iterator

import torch

from . import cuda_libraries, limits, reference
from .channel import emit
from .conv_case import DTYPES, TRAINING_SIZE, ConvCase, convolve, cubic, make_operands, precisions
from .steps import Request, StepFailure

_OUT_OF_MEMORY = re.compile(
    r"out of memory|ALLOC_FAILED|ALLOCATION_FAILED|can't allocate memory|not enough memory"
    r"|NVML_SUCCESS == .*CUDACachingAllocator"  # on a MIG slice, torch fails while it words its own message
)
_STARVED = re.compile(r"unable to find|NOT_INITIALIZED|INTERNAL_ERROR", re.IGNORECASE)
_UNSUPPORTED = re.compile(r"not (currently )?(supported|implemented)|does not support|unsupported", re.IGNORECASE)
_LITTLE_MEMORY = 256 * 2**20


def try_device(device: str, request: Request) -> None:
    torch.backends.cudnn.enabled = request.get("cudnn", True)
    torch.backends.mkldnn.enabled = request.get("mkldnn", True)
    threads, computed = torch.get_num_threads(), False
    try:
        for case in _cases(device, request):
            # On a busy machine, threads spend seconds waiting for one another over work of milliseconds.
            torch.set_num_threads(threads if device == "cpu" and case.source == "user" else 1)
            torch.backends.cudnn.benchmark = case.source != "small" and request.get("benchmark", True)
            torch.backends.cudnn.deterministic = case.deterministic
            outcome = _test_or_shrink(case, device)
            computed |= outcome == "right"
            if outcome == "out-of-memory" and not computed:  # nothing larger will fit either
                break
    finally:
        torch.set_num_threads(threads)
        cuda_libraries.report_mapped()  # cuDNN loads its engines at the first convolution
    if computed:
        request["known"]["working"] = [*request["known"].get("working", ()), device]
        emit(working=request["known"]["working"])
    elif "retry" in request or limits.address_space():  # the later steps get a process in which CUDA has taken none
        emit(out_of_memory=True)
        raise StepFailure("out of memory")
    if computed and device.startswith("cuda"):
        gc.collect()  # torch.compile forks, and a child would abort if it were the one to free a CUDA tensor
        torch.cuda.empty_cache()


def free_memory(device: str) -> float:
    if not device.startswith("cuda"):
        return float(limits.memory().get("memory_available", "inf"))
    try:
        torch.cuda.empty_cache()
        return float(torch.cuda.mem_get_info(torch.device(device).index)[0])
    except (AttributeError, RuntimeError):  # an old torch, or a GPU whose fault the convolution will name
        return float("inf")


def is_out_of_memory(error: Exception, device: str) -> bool:
    """cuDNN, left without room for its handle or a workspace, has several ways of not saying so."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
        return True
    return bool(_STARVED.search(str(error))) and free_memory(device) < _LITTLE_MEMORY


def describe_error(case: ConvCase, differences: dict[str, reference.Difference], device: str) -> str | None:
    for name, found in differences.items():
        tolerance = case.tolerance(name, device)
        if math.isinf(found.error):
            return f"the {name} holds NaN or Inf"
        if found.typical > tolerance:
            return f"the {name} is off by {found.typical:.1%}, where rounding explains at most {tolerance:.1%}"
        if found.error > tolerance:
            return (
                f"some values of the {name} are off by up to {found.worst:.2f} standard deviations, "
                f"where rounding explains at most {tolerance * reference.WORST_TO_TYPICAL:.2f}"
            )
    return None


def _cases(device: str, request: Request) -> Iterator[ConvCase]:
    dtypes = precisions(device)
    for dtype in dtypes:
        yield cubic((2, 16, 8, 12, 12), 32, dtype)
        yield cubic((2, 1, 9, 16, 16), 8, dtype, stride=2)
        yield cubic((2, 16, 24, 20), 32, dtype)
    large = [TRAINING_SIZE.within(free_memory(device))] if device.startswith("cuda") else []
    for shape in request["shapes"]:
        large += [
            ConvCase(**{**shape, "dtype": d}, source="user") for d in ([shape["dtype"]] if shape["dtype"] else dtypes)
        ]
    for case in large:
        if case.dtype not in dtypes:
            emit(result={"shape": str(case), "source": case.source, "outcome": "unsupported"})
            continue
        yield case
        if device.startswith("cuda") and torch.version.cuda:  # cuDNN then chooses among other kernels
            yield case._replace(deterministic=True)


def _test_or_shrink(case: ConvCase, device: str) -> str:
    emit(shape=str(case), source=case.source)
    result = _test(case, device)
    smaller = case.halved() if result["outcome"] == "out-of-memory" and case.source == "training" else None
    if smaller:
        return _test_or_shrink(smaller, device)
    fault = result.pop("fault", None)
    emit(result={"shape": str(case), "source": case.source, **result})
    if fault:
        raise StepFailure(fault)
    return str(result["outcome"])


def _test(case: ConvCase, device: str) -> dict[str, Any]:
    on_cuda = device.startswith("cuda")
    if not on_cuda and case.bytes > free_memory(device):  # the kernel would kill a process rather than refuse
        return {"outcome": "out-of-memory"}
    try:
        if on_cuda:
            torch.cuda.set_device(device)  # on a full GPU, even this runs out of memory
        operands = make_operands(case, device)
        differences = reference.differences(convolve(case, operands), operands)
    except reference.WrongProducts as error:
        return {"outcome": "wrong", "fault": str(error)}
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error, device):
            return {"outcome": "out-of-memory"}
        if _is_unsupported(error, case, device):
            return {"outcome": "unsupported"}
        raise
    fault = describe_error(case, differences, device)
    errors = {name: None if math.isinf(d.error) else float(f"{d.error:.2g}") for name, d in differences.items()}
    return {
        "outcome": "wrong" if fault else "right",
        "fault": fault,
        "errors": errors,
        "backend": _backend(case, operands),
    }


def _is_unsupported(error: Exception, case: ConvCase, device: str) -> bool:
    if device.startswith("cuda"):  # cuDNN's own NOT_SUPPORTED is a fault, unlike a kernel that an old torch lacks
        return "not implemented for 'BFloat16'" in str(error)
    return (device, case.dtype) != ("cpu", "fp32") and bool(_UNSUPPORTED.search(str(error)))


def _backend(case: ConvCase, operands: reference.Operands) -> str | None:
    """Shows a torch that keeps cuDNN from half-precision 3D convolutions. The call is private, and may go."""
    axes = len(case.kernel)
    try:
        input, weight = (tensor.to(DTYPES[case.dtype]) for tensor in operands[:2])
        geometry = list(case.stride), list(case.padding), [1] * axes, False, [0] * axes, 1
        return str(torch._C._select_conv_backend(input, weight, None, *geometry).name)
    except (AttributeError, TypeError, RuntimeError):
        return None
