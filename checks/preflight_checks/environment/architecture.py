"""Whether the build holds code that each GPU can run."""

import re
from collections.abc import Iterator

from preflight import Device, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.wording import dotted, named, release

_JETSON = {53, 62, 72, 87, 101, 110}
_JETSON_UNIFIED = {72, 87}
"""From CUDA 13.2 on, these run the code of their desktop siblings."""


@environment_check("cuda-architecture")
def architecture(env: Environment) -> Iterator[Finding]:
    """torch and its cuDNN are built for the architecture of every visible GPU.

    torch.cuda.is_available() is true on a GPU that the build does not support, and the first kernel then fails with
    "no kernel image is available". Machine code for sm_XY serves the same major with an equal or higher minor. PTX
    serves every later GPU, if the driver is as new as the toolkit that wrote it.

    Fix: install a build for the GPU: CUDA 12.8 or later for Blackwell, CUDA 12.6 for Maxwell, Pascal and Volta.
    """
    state.require_cuda_device(env)
    faults = [fault for device in env.devices if (fault := architecture_fault(env, device))]
    if not faults and env.torch and not env.torch.architectures and not state.kernel_ran(env):
        raise Skip("this torch does not list its architectures")
    yield from faults


def architecture_fault(env: Environment, device: Device) -> Finding | None:
    if not (env.torch and env.torch.cuda and device.capability):
        return None
    gpu = f"{named(device)} has compute capability {dotted(device.capability)}"
    ran = state.kernel_ran(env, device.id)
    chip, built = device.capability[0] * 10 + device.capability[1], release(env.torch.cuda)
    serving = {name.partition("_")[0] for name in env.torch.architectures if _serves(name, chip, built)}
    if env.torch.architectures and not serving and not ran:
        wanted = "CUDA 12.8 or later" if chip >= 100 else "CUDA 12.6 or earlier" if chip < 75 else f"sm_{chip}"
        message = f"{gpu}, but torch {env.torch.version} has code only for {' '.join(env.torch.architectures)}"
        return Finding(message, fix=f"Install a torch built for {wanted}, or hide this GPU with CUDA_VISIBLE_DEVICES.")
    if serving == {"compute"} and env.driver.cuda and env.driver.cuda < built[:2] and not ran:
        message = f"{gpu}, for which torch has only PTX from CUDA {env.torch.cuda}"
        fix = f"Update the driver, or install a torch with machine code for sm_{chip}."
        return Finding(f"{message}; a driver for CUDA {dotted(env.driver.cuda)} cannot compile that", fix=fix)
    if env.cudnn and env.cudnn.loaded >= (9, 11) and chip < 75:
        return Finding(
            f"{gpu}, but cuDNN {dotted(env.cudnn.loaded)} needs 7.5 or more",
            fix="Install a torch that comes with cuDNN 9.10 or earlier, or hide this GPU with CUDA_VISIBLE_DEVICES.",
            severity=Severity.WARNING if ran else None,
        )
    return None


def _serves(name: str, chip: int, cuda: tuple[int, ...]) -> bool:
    match = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name)
    if not match:
        return False
    kind, code, suffix = match[1], int(match[2]), match[3]
    if code == chip or {code, chip} == {101, 110}:  # one chip, renamed
        return True
    if suffix == "a":
        return False
    if kind == "compute" and not suffix:
        return chip > code
    apart = _JETSON - _JETSON_UNIFIED if cuda >= (13, 2) else _JETSON
    return chip // 10 == code // 10 and chip > code and chip not in apart and code not in _JETSON
