"""Variables and limits that were set for another purpose, and get in the way of CUDA."""

from collections.abc import Iterator

from preflight import Environment, Finding, Severity, Skip, Trial, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.state import GIB, ending, size

_DEBUGGING = {
    "CUDA_LAUNCH_BLOCKING": "makes the CPU wait for every kernel, which slows training",
    "CUDA_FORCE_PTX_JIT": "makes CUDA ignore machine code, so kernels take minutes to compile, or do not run",
}
_DRIVER_OUT_OF_MEMORY = 2
_ROOM_FOR_A_CONTEXT = 2 * GIB


@environment_check("cuda-variables", severity=Severity.WARNING)
def debugging_variables(env: Environment) -> Iterator[Finding]:
    """No variable for debugging CUDA is left on.

    CUDA_LAUNCH_BLOCKING=1 and CUDA_FORCE_PTX_JIT=1 help to find a fault, and then stay in a job script or a shell
    profile. Training runs more slowly, and gives no sign of why.

    Fix: Unset it, unless you are debugging.
    """
    state.require_cuda_device(env)
    cured_by = {
        name
        for run in env.convolutions
        for attempt in run.trial.attempts
        for name, value in attempt.variables.items()
        if attempt.cured and value is None
    }
    for name, effect in _DEBUGGING.items():
        if env.variables.get(name, "").strip() == "1":
            cause = "torch-convolution" if name in cured_by else None
            yield Finding(f"{name}=1 {effect}", fix=f"Unset {name}, unless you are debugging.", explained_by=cause)


@environment_check("limit-address-space")
def address_space(env: Environment) -> Iterator[Finding]:
    """`ulimit -v` leaves room for torch and CUDA.

    CUDA reserves far more addresses than it uses memory, and each tensor on the GPU takes as many again. Under a limit
    it says "out of memory" on an empty GPU. It is an error where a probe failed that way, and a warning where the limit
    is less than the memory of a GPU.

    Fix: Run `ulimit -v unlimited` before training. If that is refused, ask the scheduler for a limit on real memory
    instead (in Grid Engine, drop h_vmem; in Slurm, VSizeFactor sets it).
    """
    state.require_finished(env, "machine", "limits")
    if env.platform != "linux":
        raise Skip("the limit is enforced on Linux only")
    limit = env.limits.address_space
    if limit is None:
        return
    allowed = f"ulimit -v allows an address space of {size(limit)}"
    largest = max((device.memory or 0 for device in env.devices), default=0)
    if effect := _address_space_effect(env):
        trials = (*env.trials.values(), *(run.trial for run in env.convolutions))
        proved = next((trial for trial in trials if state.cured_by_higher_limit(trial)), None)
        yield Finding(f"{allowed}, and {effect}", fix=state.advice(proved, "") if proved else None)
    elif limit < largest:
        message = f"{allowed}, so training cannot use all {size(largest)} of the GPU"
        yield Finding(message, severity=Severity.WARNING)


def address_space_causes(env: Environment, trial: Trial | None = None) -> list[str]:
    """For the `explained_by` of a finding about memory that ran out, or about a `trial` that may have failed so."""
    is_possible = trial is None or state.lacked_addresses(trial)
    return ["limit-address-space"] if is_possible and _address_space_effect(env) else []


def _address_space_effect(env: Environment) -> str | None:
    """What failed for lack of addresses."""
    if env.limits.address_space is None:
        return None
    if env.driver.status == _DRIVER_OUT_OF_MEMORY:
        return "the NVIDIA driver runs out of memory as it starts"
    for step, trial in env.trials.items():
        if step in ("torch", "driver", "devices", "torchvision", "compile") and state.lacked_addresses(trial):
            return f"the test of {step} {ending(trial)}"
    gpus = state.visible_gpus(env)
    full = bool(gpus) and all(gpu.memory_free is not None and gpu.memory_free < _ROOM_FOR_A_CONTEXT for gpu in gpus)
    for run in env.convolutions:
        if state.lacked_addresses(run.trial) and (run.trial.cures or not full):
            return f"a convolution on {run.device} {ending(run.trial)}"
    return None
