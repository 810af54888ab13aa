"""What several checks ask about the facts, and how their messages spell the answers."""

import re
from collections.abc import Iterable, Mapping

from preflight import Dataset, Device, Environment, Gpu, Skip, Trial
from preflight_checks.analysis.trainers import trainer_of

MIB, GIB = 2**20, 2**30


def require_torch(env: Environment, *, unchecked: str | None = None) -> None:
    if env.torch is None:
        raise Skip("torch does not import" if "torch" in env.trials else "torch is not installed", unchecked=unchecked)


def require_cuda_build(env: Environment) -> None:
    require_torch(env)
    if env.torch and not env.torch.cuda:
        raise Skip("this torch is no CUDA build")


def require_cuda_device(env: Environment) -> None:
    require_cuda_build(env)
    if not env.devices:
        raise Skip("torch sees no GPU")


def trial_of(env: Environment, step: str, reason: str) -> Trial:
    """A step that needs torch; `reason` says why it would not have run."""
    require_torch(env)
    if step not in env.trials:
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
    if matched := [gpu for gpu in gpus if gpu.uuid in uuids]:
        return matched
    if "CUDA_VISIBLE_DEVICES" not in env.variables:
        return list(gpus)
    entries = env.variables["CUDA_VISIBLE_DEVICES"].split(",")
    return [gpu for gpu in gpus if any(_names_gpu(entry, gpu) for entry in entries)]


def _names_gpu(entry: str, gpu: Gpu) -> bool:
    """An entry of CUDA_VISIBLE_DEVICES is an index or the start of a UUID."""
    entry = entry.strip()
    return entry == str(gpu.index) or (entry.startswith("GPU-") and (gpu.uuid or "").startswith(entry))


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


def hint(trial: Trial, hints: Mapping[str, str], otherwise: str) -> str:
    """The first of `hints` whose pattern matches the signal that ended the trial, or a library's error text."""
    said = f"{trial.signal or ''} {trial.detail}"
    return next((text for pattern, text in hints.items() if re.search(pattern, said)), otherwise)
