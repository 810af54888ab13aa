"""The state of each GPU. This probe runs in preflight's own interpreter, which has the NVML bindings."""

from __future__ import annotations

from typing import Any

import pynvml

from .channel import emit
from .steps import Request, run_steps


def run(request: Request) -> None:
    run_steps(request, [("nvml", _read_gpus)])


def _read_gpus() -> None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            emit(nvml={"status": error.value})
        return
    gpus = [_gpu(index) for index in range(_ask("nvmlDeviceGetCount") or 0)]
    emit(nvml={"driver_version": _ask("nvmlSystemGetDriverVersion"), "gpus": gpus})


def _gpu(index: int) -> dict[str, Any]:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        return {"index": index, "lost": error.value == pynvml.NVML_ERROR_GPU_IS_LOST}
    memory = _ask("nvmlDeviceGetMemoryInfo", handle)
    _, _, remap_pending, remap_failed = _ask("nvmlDeviceGetRemappedRows", handle) or (0, 0, 0, 0)
    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, pynvml.NVML_VOLATILE_ECC
    running = _ask("nvmlDeviceGetComputeRunningProcesses", handle) or []
    return {
        "index": index,
        "name": _ask("nvmlDeviceGetName", handle) or "",
        "uuid": _ask("nvmlDeviceGetUUID", handle),
        "memory": memory and memory.total,
        "memory_free": memory and memory.free,
        "compute_mode": _ask("nvmlDeviceGetComputeMode", handle),
        "mig": bool((_ask("nvmlDeviceGetMigMode", handle) or [0])[0]),
        "processes": [{"pid": process.pid, "memory": process.usedGpuMemory} for process in running],
        "uncorrected_errors": _ask("nvmlDeviceGetTotalEccErrors", handle, *uncorrected),
        "repair_pending": bool(remap_pending or _ask("nvmlDeviceGetRetiredPagesPendingStatus", handle)),
        "repair_failed": bool(remap_failed),
    }


def _ask(function: str, *arguments: object) -> Any:
    """None for a reading that the GPU, the driver or the bindings do not offer, as is normal for ECC on GeForce."""
    try:
        answer = getattr(pynvml, function)(*arguments)
    except (pynvml.NVMLError, AttributeError, UnicodeError):  # under WSL, some drivers give garbage for the name
        return None
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer
