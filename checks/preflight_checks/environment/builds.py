"""Which build of torch suits the GPUs of a machine."""

from preflight import Environment
from preflight_checks.environment import state

_TURING = (7, 5)
"""The oldest GPUs for which CUDA 13, PyTorch's builds for CUDA 12.8, and cuDNN 9.11 have code."""
_MAXWELL, _BLACKWELL = (5, 0), (10, 0)
_FIRST_WITHOUT_VOLTA = 13


def _capabilities(env: Environment) -> list[tuple[int, int]]:
    """NVML knows them also where torch cannot start."""
    found = [device.capability for device in env.devices] or [gpu.capability for gpu in state.visible_gpus(env)]
    return [capability for capability in found if capability]


def has_old_gpu(env: Environment) -> bool:
    return min(_capabilities(env), default=_TURING) < _TURING


def fitting_cuda(env: Environment) -> str:
    """The CUDA release to ask for, in words that follow "built for"."""
    known, driver = _capabilities(env), env.driver.cuda[0] if env.driver.cuda else None
    if known and min(known) < _MAXWELL:
        return "CUDA 10.2"
    if driver and driver < _FIRST_WITHOUT_VOLTA - 1:
        return f"CUDA {driver}"
    if has_old_gpu(env):
        return "CUDA 12.6"
    if known and max(known) >= _BLACKWELL:
        return "CUDA 13" if driver and driver >= _FIRST_WITHOUT_VOLTA else "CUDA 12.8"
    if not driver:
        return "a CUDA release that the driver supports"
    return f"CUDA {driver}" if known else f"CUDA {driver} (CUDA 12.6 for a V100, a GTX 10 or an older GPU)"
