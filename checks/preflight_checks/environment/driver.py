"""The NVIDIA driver, and whether torch gets a GPU from it."""

import re
from collections.abc import Iterator

from preflight import Environment, Finding, Severity, Skip, Trial, environment_check
from preflight_checks.analysis.phrases import counted
from preflight_checks.environment import state
from preflight_checks.environment.builds import fitting_cuda, has_old_gpu
from preflight_checks.environment.settings import address_space_causes
from preflight_checks.environment.state import advice, dotted, ending, release, with_proof

_STUB, _NO_DEVICE, _INVALID_DEVICE = 34, 100, 101
_NVML_NOT_LOADED, _NVML_MISMATCH = 9, 18
_START_ERRORS = {
    802: (
        "the system is not yet initialised",
        "Install nvidia-fabricmanager in the driver's version and start it; machines with NVSwitch need it.",
    ),
    803: (
        "libcuda and the kernel module are of different versions",
        "Reboot if the driver was updated. Otherwise take the stale libcuda off the library path or out of the image.",
    ),
    804: (
        "a forward-compatibility libcuda is loaded on a GPU that does not support it",
        "Update the host's driver, use an image with an older CUDA, or take cuda/compat off the library path.",
    ),
}
# The oldest driver for each CUDA release, on Linux and on Windows.
_OLDEST_DRIVERS = {
    (10, 2): ("440.33", "441.22"),
    (11,): ("450.80.02", "452.39"),
    (12,): ("525.60.13", "527.41"),
    (13,): ("580", "580"),
}
_ONE_DRIVER_A_MAJOR = (11,)
"""From this CUDA on, one driver serves a whole major release."""
_FIRST_WITHOUT_VOLTA = (12, 8)
_KERNEL_LOG = (
    "Look at nvidia-smi and dmesg. Reloading nvidia_uvm or a reboot often helps. "
    "Only if nvidia-smi fails too, reinstall the driver."
)
_ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_ALLOCATOR_ERROR = re.compile(r"ConfigTokenizer|[Aa]llocator|Unrecognized key|expandable_segments|max_split_size_mb")


@environment_check("cuda-driver")
def driver(env: Environment) -> Iterator[Finding]:
    """The NVIDIA driver starts, and is new enough for this build of torch.

    When it does not, torch only says that no GPU is available, and many trainers fall back to the CPU. A driver of
    the same major CUDA release is enough, and a kernel that ran outranks the version numbers. A machine without an
    NVIDIA GPU is skipped, and the verdict line says so.

    Fix: Follow the finding: update the driver, install a torch built for an older CUDA, reboot after a driver update,
    or start the fabric manager.
    """
    if state.uses_other_gpus(env):
        raise Skip("this torch is built for other GPUs", unchecked=None if env.devices else "the GPU")
    if fault := driver_fault(env):
        yield fault
    elif not env.devices:
        state.require_finished(env, "machine", "CUDA")
        if not _has_gpu(env):
            raise Skip("no GPU found", unchecked="CUDA")
        state.require_torch(env, unchecked="CUDA")
        if "devices" not in env.trials:
            state.require_finished(env, "stack", "CUDA")
        raise Skip("torch sees no GPU", unchecked="CUDA")


@environment_check("cuda-visible-devices")
def visible_devices(env: Environment) -> Iterator[Finding]:
    """CUDA_VISIBLE_DEVICES names GPUs that exist, and each only once.

    CUDA drops the first entry that it does not know and all that follow, without a message. A Slurm job or a
    container does not keep the numbers that the GPUs have on the host.

    Fix: Correct or unset it. Inside a job or a container, the GPUs are numbered from 0.
    """
    if "CUDA_VISIBLE_DEVICES" not in env.variables:
        raise Skip("CUDA_VISIBLE_DEVICES is not set")
    if state.uses_other_gpus(env) or not (_has_gpu(env) or _may_hide_gpus(env)):
        raise Skip("no NVIDIA GPU found")
    if fault := _visibility_fault(env):
        yield fault
    elif not env.devices:
        raise Skip("torch sees no GPU")


@environment_check("torch-build")
def torch_build(env: Environment) -> Iterator[Finding]:
    """On a machine with an NVIDIA GPU, torch is a CUDA build.

    A CPU-only build stops training with "Torch not compiled with CUDA enabled", or leaves the GPU idle.

    Fix: Reinstall torch from one of PyTorch's CUDA builds.
    """
    state.require_torch(env)
    if not _has_gpu(env) or state.uses_other_gpus(env):
        raise Skip("no NVIDIA GPU found")
    if fault := _build_fault(env):
        yield fault


@environment_check("gpu-required")
def gpu_required(env: Environment) -> Iterator[Finding]:
    """Under --require-gpu, torch is installed and sees a GPU.

    Without the flag, a machine with no GPU passes, so that data can be checked on a login node or in CI.

    Fix: Ask for a GPU (docker run --gpus all, sbatch --gpus 1), install the driver, or name the training interpreter
    with --python.
    """
    if not env.require_gpu:
        raise Skip("--require-gpu was not given")
    if env.devices:
        return
    faults = {
        "cuda-driver": driver_fault(env),
        "torch-build": _build_fault(env),
        "cuda-visible-devices": _visibility_fault(env),
    }
    causes = [check for check, fault in faults.items() if fault and fault.severity is None]
    fix = None
    if "stack" in env.unfinished and "devices" not in env.trials and not causes:
        why, fix = "time ran out before torch had found one", "Raise --env-timeout."
    elif env.torch is None and "torch" in env.trials:
        why, fix = f"torch does not import in {env.python}", "Run `preflight env --select torch-import` for the reason."
        causes.append("torch-import")
    elif env.torch is None:
        why = f"torch is not installed in {env.python}"
        fix = "Install torch there, or name the interpreter that will train with --python."
    elif state.hides_gpus(env):
        why, fix = "CUDA_VISIBLE_DEVICES hides every GPU", "Unset it, or name a GPU."
    elif causes:
        why, fix = "torch cannot use any", f"Run `preflight env --select {causes[0]}` for the reason."
    else:
        why = "no NVIDIA driver was found" if not (env.driver.library or env.torch.hip) else "the driver finds none"
        why += f", although the machine has {counted(env.driver.cards, 'NVIDIA card')}" if env.driver.cards else ""
    yield Finding(f"a GPU is required, but {why}", fix=fix, explained_by=causes)


def driver_fault(env: Environment) -> Finding | None:
    if state.uses_other_gpus(env):
        return None
    if not state.kernel_ran(env) and (fault := _start_fault(env)):
        return fault
    if env.nvml and env.nvml.status == _NVML_MISMATCH:
        fix = "Reboot: the driver was updated while its kernel module stayed loaded."
        return Finding("NVML reports a driver/library version mismatch (error 18)", fix=fix)
    if "nvml" in env.trials and env.trials["nvml"].outcome == "hung":
        return Finding(f"asking NVML about the GPUs {ending(env.trials['nvml'])}", fix=_KERNEL_LOG)
    return None


def _start_fault(env: Environment) -> Finding | None:
    found, status = env.driver, env.driver.status
    if status in _START_ERRORS:
        meaning, fix = _START_ERRORS[status]
        module = f", kernel module {found.kernel_module}" if found.kernel_module else ""
        return Finding(
            f"the NVIDIA driver fails with error {status}: {meaning} ({found.library}{module})",
            fix=with_proof(fix, env.trials.get("driver")),
        )
    if found.load_error:
        fix = "Take other copies of libcuda off LD_LIBRARY_PATH. If it still fails, reinstall the driver."
        return Finding(f"the NVIDIA driver's library does not load: {found.load_error}", fix=fix)
    if not found.library or status in (_STUB, _NO_DEVICE):
        return _unreachable_gpu(env)
    if too_old := _too_old(env):
        return too_old
    failed = [env.trials[step] for step in ("driver", "devices") if step in env.trials and not env.trials[step].passed]
    trial = failed[0] if failed else Trial("failed")
    fix, causes = advice(trial, _KERNEL_LOG), address_space_causes(env)
    if status:
        causes += ["cuda-visible-devices"] if status == _INVALID_DEVICE else []
        message = f"the NVIDIA driver fails to start with error {status} ({found.library})"
        return Finding(message, fix=fix, explained_by=causes)
    if env.cuda_error and not state.hides_gpus(env):
        message = f"the driver starts, but torch cannot use it: {env.cuda_error}"
        return allocator_fault(env, env.cuda_error, trial) or Finding(message, fix=fix, explained_by=causes)
    if failed:
        return Finding(f"starting CUDA with the driver {found.library} {ending(trial)}", fix=fix, explained_by=causes)
    return None


def allocator_fault(env: Environment, error: str, trial: Trial) -> Finding | None:
    """torch does not say which variable it failed to read."""
    names = [name for name in _ALLOCATOR_VARIABLES if name in env.variables]
    unset = {name for attempt in trial.attempts if attempt.cured for name in attempt.variables}
    blamed = [name for name in names if name in unset] or (names if _ALLOCATOR_ERROR.search(error) else [])
    if not blamed:
        return None
    settings = " or ".join(f"{name}={env.variables[name]!r}" for name in blamed)
    fix = "Correct it. The form is expandable_segments:True,max_split_size_mb:128, with True and False spelled so."
    return Finding(f"torch does not accept {settings}: {error}", fix=with_proof(fix, trial))


def _unreachable_gpu(env: Environment) -> Finding | None:
    """Driver libraries without a GPU are normal on a login node."""
    found, gpus = env.driver, counted(len(state.installed_gpus(env)), "GPU")
    if env.nvml and env.nvml.status == _NVML_NOT_LOADED and found.cards:
        fix = "Run `sudo modprobe nvidia`. After a kernel update, rebuild the module and reboot."
        return Finding("the NVIDIA driver is installed, but its kernel module is not loaded", fix=fix)
    if not state.installed_gpus(env):
        return None
    if not found.library:
        fix = "Install the driver's libcuda. In a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility."
        return Finding(f"NVML lists {gpus}, but the driver's libcuda cannot be found", fix=fix)
    if found.status == _STUB:
        fix = "Take the toolkit's stubs folder off LD_LIBRARY_PATH."
        return Finding(f"{found.library} is the toolkit's stub and not the driver (error 34)", fix=fix)
    if "CUDA_VISIBLE_DEVICES" in env.variables:
        return None
    return Finding(f"NVML lists {gpus}, but the CUDA driver finds none (error 100)", fix=_KERNEL_LOG)


def _too_old(env: Environment) -> Finding | None:
    if not (env.torch and env.torch.cuda):
        return None
    built = release(env.torch.cuda)
    needed = built[:1] if built >= _ONE_DRIVER_A_MAJOR else built[:2]
    oldest = _OLDEST_DRIVERS.get(needed, ("", ""))[env.platform == "win32"]
    version = (env.nvml and env.nvml.driver_version) or env.driver.kernel_module or ""
    if env.driver.cuda:  # what the library says itself, which allows for forward compatibility
        if env.driver.cuda >= needed:
            return None
        have = f"{version} supports CUDA up to {dotted(env.driver.cuda)}".lstrip()
    elif version and release(version) < release(oldest):
        have = f"is {version}"
    else:
        return None
    update = f"Update the driver to {oldest} or later" if oldest else "Update the driver"
    fix = f"{update}, or install a torch built for {fitting_cuda(env)}."
    if has_old_gpu(env) and built >= _FIRST_WITHOUT_VOLTA:
        fix = f"Install a torch built for {fitting_cuda(env)}. With any driver, this one has no code for so old a GPU."
    return Finding(
        f"the NVIDIA driver {have}, too old for torch {env.torch.version}, which is built for CUDA {env.torch.cuda}",
        fix=fix,
    )


def _has_gpu(env: Environment) -> bool:
    return bool(env.devices or state.installed_gpus(env) or (env.driver.library and not env.driver.status))


def _may_hide_gpus(env: Environment) -> bool:
    """Without NVML, a driver that finds no device is all there is to go by."""
    return env.nvml is None and env.driver.status in (_NO_DEVICE, _INVALID_DEVICE)


def _build_fault(env: Environment) -> Finding | None:
    if env.torch is None or env.torch.cuda or state.uses_other_gpus(env) or not _has_gpu(env):
        return None
    return Finding(
        f"torch {env.torch.version} is a CPU-only build, on a machine with an NVIDIA GPU",
        fix=f"Reinstall torch from PyTorch's build for {fitting_cuda(env)}.",
        severity=Severity.WARNING if state.hides_gpus(env) else None,
    )


def _visibility_fault(env: Environment) -> Finding | None:
    value, gpus = env.variables.get("CUDA_VISIBLE_DEVICES"), state.installed_gpus(env)
    if value is None or not (gpus or _may_hide_gpus(env)):
        return None
    setting = f"CUDA_VISIBLE_DEVICES={value!r}"
    if state.hides_gpus(env):
        return Finding(f"{setting} hides every GPU", fix="Unset it to train on a GPU.", severity=Severity.WARNING)
    there = f"the GPUs here are {', '.join(str(gpu.index) for gpu in gpus)}" if gpus else "the driver finds none by it"
    if env.driver.status == _NO_DEVICE:
        return Finding(f"{setting} leaves no GPU visible; {there}")
    if env.driver.status == _INVALID_DEVICE:
        entries = [entry.strip() for entry in value.split(",")]
        once = ",".join(dict.fromkeys(entries))
        fix = f"Name each GPU once: {once!r}." if len(set(entries)) < len(entries) else "Name each GPU once."
        message = f"{setting} names a GPU twice, so the driver does not start (error 101)"
        return Finding(message, fix=with_proof(fix, env.trials.get("driver")))
    named = sum(bool(entry.strip()) and not entry.strip().startswith("MIG-") for entry in value.split(","))
    if 0 < len(env.devices) < named:
        message = f"{setting} names {named} GPUs, but torch sees {len(env.devices)}; {there}"
        return Finding(message, severity=Severity.WARNING)
    return None
