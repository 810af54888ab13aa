"""What several checks ask about the facts, and how their messages spell the answers."""

import re
from collections.abc import Iterable, Mapping

from preflight import Dataset, Device, Environment, Gpu, Skip, Trial
from preflight_checks.analysis.trainers import trainer_of

MIB, GIB = 2**20, 2**30
_NO_MEMORY = (
    "out of memory|failed to map segment|(cannot|Cannot|can't) allocate memory|MemoryError|bad_alloc|ALLOC_FAILED"
)


def require_finished(env: Environment, probe: str, unchecked: str) -> None:
    """Where a fact is absent because time ran out, and not because there is nothing to find."""
    if probe in env.unfinished:
        step = next(filter(None, env.unfinished.values()), None)
        raise Skip(f"--env-timeout ran out{f' at the step {step!r}' if step else ''}", unchecked=unchecked)


def require_torch(env: Environment, *, unchecked: str | None = None) -> None:
    if env.torch is None:
        require_finished(env, "stack", unchecked or "torch")
        raise Skip("torch does not import" if "torch" in env.trials else "torch is not installed", unchecked=unchecked)


def require_cuda_build(env: Environment) -> None:
    require_torch(env)
    if env.torch and not env.torch.cuda:
        raise Skip("this torch is no CUDA build")


def require_cuda_device(env: Environment) -> None:
    require_cuda_build(env)
    if not env.devices:
        if "devices" not in env.trials:
            require_finished(env, "stack", "CUDA")
        raise Skip("torch sees no GPU")


def trial_of(env: Environment, step: str, reason: str) -> Trial:
    """A step that needs torch; `reason` says why it would not have run."""
    require_torch(env)
    if step not in env.trials:
        require_finished(env, "all_reduce" if step == "all-reduce" else "stack", step)
        raise Skip(reason)
    return env.trials[step]


def uses_other_gpus(env: Environment) -> bool:
    """ROCm and Apple's MPS, where nothing that NVIDIA's software says matters."""
    return bool(env.torch and env.torch.hip) or any(device.id == "mps" for device in env.devices)


def kernel_ran(env: Environment, device: str = "cuda") -> bool:
    """On this device, or on any CUDA device. That outranks every table of versions."""
    runs = (run for run in env.convolutions if device in (run.device, run.device.partition(":")[0]))
    return any(result.outcome == "right" for run in runs for result in run.results)


def hides_gpus(env: Environment) -> bool:
    """CUDA_VISIBLE_DEVICES has one of the values that ask for no GPU."""
    return env.variables.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")


def installed_gpus(env: Environment) -> tuple[Gpu, ...]:
    return env.nvml.gpus if env.nvml else ()


def visible_gpus(env: Environment) -> list[Gpu]:
    """NVML lists every GPU, also those of other jobs."""
    gpus = installed_gpus(env)
    uuids = {device.uuid for device in env.devices if device.uuid}
    if matched := [
        gpu for gpu in gpus if uuids & {gpu.uuid, *(uuid.replace("MIG-", "GPU-") for uuid in gpu.mig_uuids)}
    ]:
        return matched
    if "CUDA_VISIBLE_DEVICES" not in env.variables:
        return list(gpus)
    entries = env.variables["CUDA_VISIBLE_DEVICES"].split(",")
    return [gpu for gpu in gpus if any(_names_gpu(entry, gpu) for entry in entries)]


def _names_gpu(entry: str, gpu: Gpu) -> bool:
    """An entry of CUDA_VISIBLE_DEVICES is an index, or the start of the UUID of a GPU or of a MIG slice."""
    entry = entry.strip()
    if entry.startswith("MIG-GPU-"):  # before driver 470: MIG-GPU-uuid/1/0
        entry = entry.removeprefix("MIG-").partition("/")[0]
    if entry.startswith("MIG-"):  # where NVML does not list the slices, it may be on any GPU that has some
        return any(uuid.startswith(entry) for uuid in gpu.mig_uuids) if gpu.mig_uuids else gpu.mig
    return entry == str(gpu.index) or (entry.startswith("GPU-") and (gpu.uuid or "").startswith(entry))


def cured_by_higher_limit(trial: Trial) -> bool:
    return any("ulimit -v" in cure for cure in trial.cures)


def lacked_addresses(trial: Trial) -> bool:
    """It failed in a way that `ulimit -v` can cause."""
    return cured_by_higher_limit(trial) or (not trial.passed and bool(re.search(_NO_MEMORY, trial.detail)))


def trains_with_nnunet(env: Environment, dataset: Dataset | None) -> bool:
    return trainer_of(dataset).compiles if dataset else "nnunetv2" in env.packages


def release(text: str) -> tuple[int, ...]:
    """The leading numbers of a version, for comparing: as floats, 440.100 would come before 440.33."""
    leading = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, leading.group().split("."))) if leading else ()


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def size(amount: float) -> str:
    """In the binary units that Docker, Slurm and nvidia-smi use."""
    return f"{amount / GIB:.1f} GiB" if amount >= GIB else f"{amount / MIB:.0f} MiB"


def named(device: Device) -> str:
    return f"{device.id} ({device.name})" if device.name else device.id


def ending(trial: Trial) -> str:
    """ "failed: ...", "crashed: ..." or "hung: ..."."""
    return f"{trial.outcome}: {trial.detail}"


def advice(trial: Trial, suggestion: str) -> str:
    """The remedy that was proved, or else the suggestion and what was tried without success."""
    if trial.cures:
        return f"Run with {' or with '.join(trial.cures)}; preflight tried that, and it worked."
    if trial.intermittent:
        return f"It passed when run again unchanged, so the fault comes and goes. {suggestion}"
    if trial.attempts:
        return f"{suggestion} It still failed with {', and with '.join(each.remedy for each in trial.attempts)}."
    return suggestion


def with_proof(fix: str, trial: Trial | None) -> str:
    """A fix that follows from the facts, and then the remedy that was proved, if any."""
    return f"{fix} {advice(trial, '')}" if trial and trial.cures else fix


def hint(trial: Trial, hints: Mapping[str, str], otherwise: str) -> str:
    """The first of `hints` whose pattern matches the signal that ended the trial, or a library's error text."""
    said = f"{trial.signal or ''} {trial.detail}"
    return next((text for pattern, text in hints.items() if re.search(pattern, said)), otherwise)
