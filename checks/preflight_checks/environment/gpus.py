"""The state of the visible GPUs."""

from collections.abc import Iterator

from preflight import Environment, Finding, Gpu, Severity, Skip, environment_check
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.roles import or_skip
from preflight_checks.environment import state
from preflight_checks.environment.settings import address_space_causes
from preflight_checks.environment.state import GIB, advice, ending, named, size

_PROHIBITED, _EXCLUSIVE = 2, 3
_SMALL_PROCESS = GIB
"""A browser, a remote desktop or the MPS server holds a CUDA context of some 500 MiB, and a training holds more."""
_OTHER_GPU = "choose another GPU with CUDA_VISIBLE_DEVICES"
_SLOWDOWNS = {
    "heat": ("it is too hot", "Have its fans, the air flow and the room's temperature checked"),
    "power brake": ("the power supply has turned on its power brake", "Have the power supply and its cables checked"),
    "hardware": (
        "its hardware protects it from heat or from a weak power supply",
        "Have its cooling and power checked",
    ),
}
"""The cause and the fix. The last comes with either of the others."""


@environment_check("gpu-health")
def gpu_health(env: Environment) -> Iterator[Finding]:
    """No visible GPU has uncorrected ECC errors, or has fallen off the bus.

    Bad GPU memory ends a training at a random moment. Errors from before the driver was last loaded do not count,
    since the memory that had them is out of use.

    Fix: Ask the administrator to reset or replace it, and meanwhile choose another GPU with CUDA_VISIBLE_DEVICES.
    """
    for gpu in _visible(env):
        if gpu.lost:
            yield Finding(f"{_called(gpu)} has fallen off the bus")
        elif gpu.uncorrected_errors:
            yield Finding(f"{_called(gpu)} has {counted(gpu.uncorrected_errors, 'uncorrected ECC error')}")
        elif gpu.repair_failed:
            yield Finding(f"{_called(gpu)} has bad memory that it could not take out of use")
        elif gpu.repair_pending:
            yield Finding(f"{_called(gpu)} has bad memory in use until it is reset", severity=Severity.WARNING)


@environment_check("gpu-compute-mode")
def gpu_compute_mode(env: Environment) -> Iterator[Finding]:
    """The compute mode of each visible GPU admits another process.

    A GPU in exclusive mode that is in use fails with "busy or unavailable". While another visible GPU is free, this is
    a warning.

    Fix: Choose a free GPU, or have the mode changed with `nvidia-smi -c DEFAULT`.
    """
    for gpu in (gpu for gpu in _visible(env) if refuses_processes(env, gpu)):
        mode = "prohibited" if gpu.compute_mode == _PROHIBITED else f"exclusive, and {_users(gpu)} has it"
        yield Finding(
            f"the compute mode of {_called(gpu)} is {mode}",
            fix=f"Have the mode changed with `nvidia-smi -i {gpu.index} -c DEFAULT`, or {_OTHER_GPU}.",
            severity=Severity.WARNING if some_gpu_is_open(env) else None,
        )


@environment_check("gpu-shared", severity=Severity.WARNING)
def gpu_shared(env: Environment) -> Iterator[Finding]:
    """No other process computes on a visible GPU.

    Trainings that share a GPU take each other's memory, and have been seen to fail after hundreds of epochs with
    "unspecified launch failure". A process under 1 GiB, such as a desktop, does not count. A container may hide others.

    Fix: Run one training on each GPU, or test the sharing with --soak and --gpu-jobs.
    """
    for gpu in _visible(env):
        if _is_shared(gpu):
            free = f", leaving {size(gpu.memory_free)} free" if gpu.memory_free is not None else ""
            fix = f"Wait, or {_OTHER_GPU}. To test sharing it, run `preflight env --soak 600 --gpu-jobs 3`."
            cause = "gpu-compute-mode" if refuses_processes(env, gpu) else None
            yield Finding(f"{_called(gpu)} is in use by {_users(gpu)}{free}", fix=fix, explained_by=cause)


@environment_check("gpu-memory", severity=Severity.WARNING)
def gpu_memory(env: Environment, *, min_free_share: float = 0.5) -> Iterator[Finding]:
    """Each visible GPU has most of its memory free, and the test convolutions fit.

    Running out of memory is no fault of the GPU or of cuDNN, so it is reported here and not as a failed convolution.
    It is an error where not even a small convolution fits, or one given with --conv-shape.

    Fix: End what holds the memory (see nvidia-smi), or choose another GPU with CUDA_VISIBLE_DEVICES. Else lower the
    batch size.
    """
    if not env.devices:
        raise Skip("torch sees no GPU")
    shared = [gpu for gpu in state.visible_gpus(env) if _is_shared(gpu)]
    runs = {run.device: run.results for run in env.convolutions}
    for device in env.devices:
        unfit = [result for result in runs.get(device.id, ()) if result.outcome == "out-of-memory"]
        free, total = device.memory_free, device.memory
        room = f"{size(free)} of {size(total)} free" if free is not None and total else "too little memory"
        if unfit and not state.kernel_ran(env, device.id):
            severity = Severity.WARNING if state.kernel_ran(env) else Severity.ERROR
            yield Finding(
                f"{named(device)} has {room}: no convolution fits",
                severity=severity,
                explained_by=address_space_causes(env),
            )
        elif unfit:
            asked = next((result for result in unfit if result.source == "user"), None)
            message = f"the convolution {(asked or unfit[0]).shape} runs out of memory on {named(device)}, with {room}"
            yield Finding(message, severity=Severity.ERROR if asked else None)
        elif free is not None and total and free < min_free_share * total:
            cause = "gpu-shared" if any(device.uuid in (gpu.uuid, None) for gpu in shared) else None
            yield Finding(f"{named(device)} has only {room}", explained_by=cause)


@environment_check("gpu-memory-test")
def gpu_memory_test(env: Environment) -> Iterator[Finding]:
    """Each GPU's free memory gives back the patterns that are written to it.

    Without ECC, bad memory gives no error, only NaN or a loss that drifts. Two patterns are written over 90% of what
    is free. On a GPU that another job uses, at most 1 GiB is tested, so that the job does not run out of memory.

    Fix: Undo any overclocking, and have the GPU examined. Meanwhile choose another with CUDA_VISIBLE_DEVICES.
    """
    state.require_cuda_device(env)
    names = {device.id: named(device) for device in env.devices}
    for test in env.memory_tests:
        if not test.trial.passed:
            amount = f"{size(test.bytes)} of " if test.bytes else ""
            yield Finding(f"the test of {amount}the memory of {names[test.device]} {ending(test.trial)}")
    if len(env.memory_tests) < len(env.devices):
        state.require_finished(env, "stack", "GPU memory")
    if all(test.trial.passed and not test.bytes for test in env.memory_tests):
        raise Skip("no GPU that works has free memory of its own")


@environment_check("gpu-throttling", severity=Severity.WARNING)
def gpu_throttling(env: Environment) -> Iterator[Finding]:
    """No GPU lowers its clock for heat or for its power supply while it computes.

    Such a GPU trains at half speed or less, and may later fall off the bus. Running at the power limit is normal and
    does not count. The test convolution is short, so heat that builds up shows only under --soak.

    Fix: Have its cooling and its power supply checked.
    """
    watched = [gpu for gpu in _loaded(env) if gpu.slowdowns is not None]
    for gpu in or_skip(watched, "NVML does not say why clocks are lowered"):
        if found := next((texts for name, texts in _SLOWDOWNS.items() if name in (gpu.slowdowns or ())), None):
            yield Finding(
                f"{_called(gpu)} was slowed down during the test: {found[0]}", fix=f"{found[1]}, or {_OTHER_GPU}."
            )


@environment_check("gpu-pcie-link", severity=Severity.WARNING)
def gpu_pcie_link(env: Environment) -> Iterator[Finding]:
    """Each GPU uses all the lanes of its PCIe link while it computes.

    Batches reach a GPU more slowly through a card that is badly seated, or a narrow slot or riser. Half the lanes is
    only a note, since many boards share them between two slots.

    Fix: Have the card seated again, or moved to a slot with all its lanes.
    """
    links = [
        (gpu, gpu.link_width, gpu.full_link_width) for gpu in _loaded(env) if gpu.link_width and gpu.full_link_width
    ]
    for gpu, width, full in or_skip(links, "NVML does not give the width of the link"):
        if width < full:
            severity = Severity.INFO if 2 * width >= full else None
            yield Finding(f"{_called(gpu)} uses {width} of its {full} PCIe lanes", severity=severity)


@environment_check("gpu-all-reduce", severity=Severity.WARNING)
def gpu_all_reduce(env: Environment) -> Iterator[Finding]:
    """With several GPUs, an all-reduce across them ends in time with the right sum.

    Where peer-to-peer transfers are broken, usually by ACS or the IOMMU, distributed training starts and then hangs
    with the GPUs at full load. Training on one GPU is not affected, hence a warning.

    Fix: Set NCCL_P2P_DISABLE=1, at some cost in speed, or have ACS turned off.
    """
    trial = state.trial_of(env, "all-reduce", "fewer than two whole GPUs work")
    if not trial.passed:
        fix = advice(trial, "Run with NCCL_DEBUG=INFO to see why, and have ACS and the IOMMU checked.")
        yield Finding(f"an all-reduce across the GPUs {ending(trial)}; distributed training would too", fix=fix)


def refuses_processes(env: Environment, gpu: Gpu) -> bool:
    # Under NVIDIA's multi-process service, an exclusive GPU is held by the server and still takes work.
    devices = [device for device in env.devices if device.uuid in (gpu.uuid, None)]  # an old torch gives no UUID
    served = bool(devices) and all(state.kernel_ran(env, device.id) for device in devices)
    return not served and (gpu.compute_mode == _PROHIBITED or (gpu.compute_mode == _EXCLUSIVE and bool(gpu.processes)))


def some_gpu_is_open(env: Environment) -> bool:
    return not all(refuses_processes(env, gpu) for gpu in state.visible_gpus(env))


def _visible(env: Environment) -> list[Gpu]:
    return or_skip([] if state.uses_other_gpus(env) else state.visible_gpus(env), "NVML lists no visible GPU")


def _loaded(env: Environment) -> list[Gpu]:
    """Those on which a kernel ran. An idle GPU saves power in ways that look like faults."""
    uuids = {device.uuid for device in env.devices if state.kernel_ran(env, device.id)}
    used = [gpu for gpu in _visible(env) if uuids & {gpu.uuid, None} or (uuids and gpu.mig)]
    return or_skip(used, "no kernel ran on a GPU")


def _is_shared(gpu: Gpu) -> bool:
    return not gpu.mig and any((process.memory or 0) > _SMALL_PROCESS for process in gpu.processes)


def _called(gpu: Gpu) -> str:
    return f"GPU {gpu.index} ({gpu.name})" if gpu.name else f"GPU {gpu.index}"


def _users(gpu: Gpu) -> str:
    return listed([f"pid {p.pid} ({size(p.memory)})" if p.memory else f"pid {p.pid}" for p in gpu.processes], 4)
