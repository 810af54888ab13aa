"""The test convolution, and its repetition under load."""

import re
from collections.abc import Iterator

from preflight import Convolution, Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.builds import fitting_cuda
from preflight_checks.environment.driver import driver_fault
from preflight_checks.environment.gpus import refuses_processes, some_gpu_is_open
from preflight_checks.environment.libraries import architecture_fault, cudnn_fault
from preflight_checks.environment.settings import address_space_causes
from preflight_checks.environment.state import advice, ending, hint, named

_HINTS = {
    "busy or unavailable": "Choose a free GPU with CUDA_VISIBLE_DEVICES.",
    "ECC": "Use another GPU, and tell the administrator.",
    "libcudnn": "Take other copies of cuDNN off LD_LIBRARY_PATH, or reinstall torch with its own.",
}


@environment_check("torch-convolution")
def convolution(env: Environment) -> Iterator[Finding]:
    """2D and 3D convolutions give the right output and gradients on each visible GPU, or else on the CPU.

    Every version can fit and a kernel still crash or compute nonsense. The test runs in fp32 and under autocast, and
    every value is compared with a reference. A GPU also gets one of training size with cudnn.benchmark, and
    --conv-shape adds your own. After a failure, preflight tries what might help and says what did.

    Fix: Apply the remedy that the finding names, or install another release of torch and cuDNN.
    """
    state.require_torch(env, unchecked="the test convolution")
    failed = [run for run in env.convolutions if not (run.trial.passed or _too_slow(env, run) or _had_no_room(run))]
    yield from (_failure(env, run) for run in failed)
    for run in env.convolutions:
        undone = [each for each in run.results if each.source == "user" and each.outcome != "right"]
        if _too_slow(env, run):
            raise Skip(f"too slow on {_place(env, run)}", unchecked=f"the convolutions from {run.failed_shape} on")
        if undone and run.trial.passed:
            reason = "out of memory" if undone[0].outcome == "out-of-memory" else "not supported"
            raise Skip(f"{reason} on {run.device}", unchecked=f"the convolution {undone[0].shape}")
    if len(env.convolutions) < max(1, len(env.devices)):
        state.require_finished(env, "stack", "the test convolution")
    if not failed and not any(state.kernel_ran(env, run.device) for run in env.convolutions):
        raise Skip("none could run", unchecked="the test convolution")


@environment_check("torch-soak")
def soak(env: Environment) -> Iterator[Finding]:
    """Under --soak, a convolution that several processes repeat on each GPU gives the same result every time.

    Faults of heat, power or sharing show only under lasting load. A quiet soak cannot rule out one that takes days.

    Fix: Run one training on each GPU. If the soak also fails with --gpu-jobs 1, have the GPU examined.
    """
    if env.soak is None:
        state.require_finished(env, "soak", "the soak test")
        raise Skip("--soak was not given, or no device passed the test convolution")
    if not env.soak.trial.passed:
        alone = env.soak.jobs <= max(1, len(env.devices))
        fix = "Have the hardware examined." if alone else "Try --gpu-jobs 1; if that passes, run one job on each GPU."
        yield Finding(f"the soak test {ending(env.soak.trial)}", fix=fix)
    elif env.soak.out_of_memory:
        message = f"not all {env.soak.jobs} jobs of the soak test fit in memory"
        yield Finding(message, fix="Lower --gpu-jobs, or give a smaller --conv-shape.", severity=Severity.WARNING)


def _too_slow(env: Environment, run: Convolution) -> bool:
    """A user's shape can be of any size, and ROCm can need many minutes to choose its kernels."""
    may_be_slow = run.device == "cpu" or run.failed_source == "user" or state.uses_other_gpus(env)
    return may_be_slow and run.trial.outcome == "hung" and bool(run.results)


def _had_no_room(run: Convolution) -> bool:
    """gpu-memory and limit-address-space report that."""
    return bool(run.results) and all(result.outcome == "out-of-memory" for result in run.results)


def _place(env: Environment, run: Convolution) -> str:
    return next((named(device) for device in env.devices if device.id == run.device), "the CPU")


def _failure(env: Environment, run: Convolution) -> Finding:
    shape = f" {run.failed_shape}" if run.failed_shape else ""
    causes = _causes(env, run)
    # A closed GPU is only a warning while another is free.
    avoidable = causes == ["gpu-compute-mode"] and some_gpu_is_open(env)
    return Finding(
        f"the convolution{shape} on {_place(env, run)} {ending(run.trial)}",
        fix=advice(run.trial, _suggestion(env, run)),
        severity=Severity.WARNING if avoidable else None,
        explained_by=causes,
    )


def _suggestion(env: Environment, run: Convolution) -> str:
    """By the device and the precision that failed."""
    on_gpu = run.device.startswith("cuda") and not state.uses_other_gpus(env)
    other_torch = "another release of torch" + (f", built for {fitting_cuda(env)}" if on_gpu else "")
    if re.search("no kernel image|unsupported toolchain", run.trial.detail):
        if "cuda-architecture" in _causes(env, run):
            return f"Install a torch built for {fitting_cuda(env)}."
        return f"Unset CUDA_FORCE_PTX_JIT if it is set: it hides torch's code for this GPU. Else install {other_torch}."
    precision = (run.failed_shape or "").rpartition("dtype=")[2]
    # Only a small shape has also run in fp32, and passed.
    if precision in ("fp16", "bf16") and (run.failed_source or "small") == "small":
        known = " GTX 16xx cards give NaN in fp16 with some." if "GTX 16" in _place(env, run) else ""
        usual = f"It fails in {precision} and not in fp32: train in fp32, or install {other_torch}.{known}"
    elif on_gpu:
        usual = f"Try another GPU. If that passes, have this one examined; if not, install {other_torch}."
    else:
        usual = f"Install {other_torch}."
    return hint(run.trial, _HINTS, usual)


def _causes(env: Environment, run: Convolution) -> list[str]:
    """The checks that find a reason for the failure on this very device, and not on another GPU or node."""
    if causes := address_space_causes(env, run.trial):
        return causes
    device = next((device for device in env.devices if device.id == run.device), None)
    if device is None:  # torch asks the driver for its devices even in a backward pass on the CPU
        return ["cuda-driver"] if run.trial.outcome != "failed" and driver_fault(env) else []
    faults = {"cuda-architecture": architecture_fault(env, device), "cudnn-version": cudnn_fault(env)}
    causes = [check for check, fault in faults.items() if fault and fault.severity is None]
    gpus = [gpu for gpu in state.visible_gpus(env) if device.uuid in (gpu.uuid, None)]
    if "busy or unavailable" in run.trial.detail and any(refuses_processes(env, gpu) for gpu in gpus):
        causes.append("gpu-compute-mode")
    if "ECC" in run.trial.detail and any(gpu.uncorrected_errors for gpu in gpus):
        causes.append("gpu-health")
    return causes
