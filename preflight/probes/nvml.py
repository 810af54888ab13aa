"""The state of each GPU. This probe runs in preflight's own interpreter, which has the NVML bindings."""

from __future__ import annotations

import os
import time
from collections import Counter
from typing import Any

import pynvml

from .channel import emit
from .steps import Request, run_steps

_IDLE = 0x1
_SLOWDOWNS = {0x8: "hardware", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
"""Bits of the reasons for a lower clock. The power limit is left out, since a healthy GPU under load runs at it."""
_SAMPLE_SECONDS = 0.1
_FEWEST_SAMPLES = 3
"""A change of clock can show as a hardware slowdown for a moment."""


def run(request: Request) -> None:
    if request.get("watch"):
        _watch()
    else:
        run_steps(request, [("nvml", _read_gpus)])


def _watch() -> None:
    """Follow the GPUs while other probes load them, until preflight ends this process. An idle link may be narrower."""
    pynvml.nvmlInit()
    handles = {index: _ask("nvmlDeviceGetHandleByIndex", index) for index in range(_ask("nvmlDeviceGetCount") or 0)}
    counts: dict[int, Counter[str]] = {index: Counter() for index, handle in handles.items() if handle is not None}
    seen: dict[int, dict[str, Any]] = {}
    parent = os.getppid()
    while os.getppid() == parent:
        for index, count in counts.items():
            handle = handles[index]
            reasons = _ask("nvmlDeviceGetCurrentClocksEventReasons", handle)
            reasons = _ask("nvmlDeviceGetCurrentClocksThrottleReasons", handle) if reasons is None else reasons
            if reasons and not reasons & _IDLE:
                count.update({name for bit, name in _SLOWDOWNS.items() if reasons & bit})
            slowdowns = sorted(name for name in count if count[name] >= _FEWEST_SAMPLES)
            widths = _ask("nvmlDeviceGetCurrPcieLinkWidth", handle), seen.get(index, {}).get("link_width")
            now: dict[str, Any] = {"slowdowns": None if reasons is None and not slowdowns else slowdowns}
            now["link_width"] = max(filter(None, widths), default=None)
            if now != seen.get(index):
                seen[index] = now
                emit(**{str(index): now})
        time.sleep(_SAMPLE_SECONDS)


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
    mig = bool((_ask("nvmlDeviceGetMigMode", handle) or [0])[0])
    return {
        "index": index,
        "name": _ask("nvmlDeviceGetName", handle) or "",
        "uuid": _ask("nvmlDeviceGetUUID", handle),
        "memory": memory and memory.total,
        "memory_free": memory and memory.free,
        "compute_mode": _ask("nvmlDeviceGetComputeMode", handle),
        "capability": _ask("nvmlDeviceGetCudaComputeCapability", handle),
        "full_link_width": _ask("nvmlDeviceGetMaxPcieLinkWidth", handle),
        "mig": mig,
        "mig_uuids": _mig_uuids(handle) if mig else [],
        "processes": [{"pid": process.pid, "memory": process.usedGpuMemory} for process in running],
        "uncorrected_errors": _ask("nvmlDeviceGetTotalEccErrors", handle, *uncorrected),
        "repair_pending": bool(remap_pending or _ask("nvmlDeviceGetRetiredPagesPendingStatus", handle)),
        "repair_failed": bool(remap_failed),
    }


def _mig_uuids(handle: object) -> list[str]:
    places = range(_ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0)
    slices = (_ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, place) for place in places)
    return list(filter(None, (_ask("nvmlDeviceGetUUID", each) for each in slices if each is not None)))


def _ask(function: str, *arguments: object) -> Any:
    """None for a reading that the GPU, the driver or the bindings do not offer, as is normal for ECC on GeForce."""
    try:
        answer = getattr(pynvml, function)(*arguments)
    except (pynvml.NVMLError, AttributeError, UnicodeError):  # under WSL, some drivers give garbage for the name
        return None
    return answer.decode(errors="replace") if isinstance(answer, bytes) else answer
