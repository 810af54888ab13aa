"""What torch.compile and nnDetection's CUDA extension need."""

import re
from collections.abc import Iterator

from preflight import Dataset, Environment, Finding, Severity, Skip, Trial, environment_check
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.environment import state
from preflight_checks.environment.settings import address_space_causes
from preflight_checks.environment.state import advice, dotted, ending, named, release

_FIRST_TORCH_THAT_COMPILES = (2,)
_TRITON_CAPABILITY = (7, 0)


@environment_check("torch-compile")
def torch_compile(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """torch.compile can build kernels for the GPU.

    It needs Triton, a C compiler, Python's headers, a findable libcuda and compute capability 7.0, but no nvcc.
    nnU-Net compiles by default, so for it a lack is an error and a small function is really compiled. For other
    trainers it is a note.

    Fix: Install what is missing, or set nnUNet_compile=f.
    """
    state.require_cuda_device(env)
    if not env.torch or release(env.torch.version) < _FIRST_TORCH_THAT_COMPILES or env.platform != "linux":
        raise Skip("there is no torch.compile for the GPU here")
    nnunet = state.trains_with_nnunet(env, dataset)
    if nnunet and not env.nnunet_compiles:
        raise Skip("nnU-Net does not compile here")
    trial = env.trials.get("compile")
    if trial and trial.passed:
        return
    lack = _lack(env)
    if not trial and not lack:
        _require_test(env, "torch.compile")
    causes: list[str] = []
    if trial and not lack:
        causes = [*_gpu_faults(env), *cache_causes(env, trial)]
        fix = "Fix the other error first" if causes else "Reinstall torch with the Triton that it requires"
        causes += address_space_causes(env, trial)
        lack = f"a small test {ending(trial)}", fix
    proved = advice(trial, "") if trial and trial.cures else None
    if lack and nnunet:
        message = f"nnU-Net calls torch.compile by default, and {lack[0]}"
        yield Finding(message, fix=proved or f"{lack[1]}, or set nnUNet_compile=f.", explained_by=causes)
    elif lack:
        message, fix = f"torch.compile would not work: {lack[0]}", f"{lack[1]}, if your training compiles."
        yield Finding(message, fix=proved or fix, severity=Severity.INFO, explained_by=causes)


@environment_check("torch-compile-cache")
def compile_cache(env: Environment) -> Iterator[Finding]:
    """The folders in which torch.compile keeps its kernels can be written to.

    torch makes one as soon as its compiler is imported, as torchvision and the optimisers do, so a training that never
    compiles can fail too. It is an error where a probe failed on the folder, and otherwise a warning.

    Fix: Set TORCHINDUCTOR_CACHE_DIR and TRITON_CACHE_DIR to folders that you can write to.
    """
    state.require_torch(env)
    if env.torch and release(env.torch.version) < _FIRST_TORCH_THAT_COMPILES:
        raise Skip("this torch has no torch.compile")
    # Triton builds for GPUs only.
    folders = {name: path for name, path in env.unwritable_caches.items() if env.devices or "TRITON" not in name}
    if folders:
        failed = {step: trial for step, trial in env.trials.items() if cache_causes(env, trial)}
        places = " and ".join(f"{path} ({name})" for name, path in folders.items())
        effect = f", which failed the test of {' and '.join(failed)}" if failed else ""
        proved = max(failed.values(), key=lambda trial: bool(trial.cures), default=None)
        yield Finding(
            f"torch's compiler cannot write to its cache {places}{effect}",
            fix=state.with_proof(f"Set {' and '.join(folders)} to a folder that you can write to.", proved),
            severity=None if failed else Severity.WARNING,
        )


def cache_causes(env: Environment, trial: Trial) -> list[str]:
    """The error names the cache, or the folder above it that could not be made."""
    quoted = re.search(r"\[Errno \d+\].*: '(.+)'", trial.detail)
    paths = env.unwritable_caches.values()
    is_named = quoted and any(path.startswith(quoted[1]) or quoted[1].startswith(path) for path in paths)
    return ["torch-compile-cache"] if is_named else []


def _require_test(env: Environment, what: str) -> None:
    state.require_finished(env, "stack", what)
    if _gpu_faults(env):
        raise Skip("no GPU passed the test convolution")


def _gpu_faults(env: Environment) -> tuple[str, ...]:
    """The check that reports a broken or a full GPU, on which any other kernel fails too."""
    runs = [run for run in env.convolutions if run.device.startswith("cuda")]
    if any(not run.trial.passed for run in runs):
        return ("torch-convolution",)
    return ("gpu-memory",) if runs and not state.kernel_ran(env) else ()


def _lack(env: Environment) -> tuple[str, str] | None:
    tools = env.toolchain
    for device in env.devices:
        if device.capability and device.capability < _TRITON_CAPABILITY:
            has = f"{named(device)} has {dotted(device.capability)}"
            return f"Triton needs compute capability 7.0, but {has}", "Use a newer GPU"
    if "triton" not in env.packages:
        return "Triton is not installed", "Install the Triton that this torch requires"
    if not tools.compiler:
        return "there is no C compiler", "Install gcc or name a compiler in CC"
    if tools.compiler_error:
        repair = "Install Python's headers (python3-dev)" if "Python.h" in tools.compiler_error else "Repair it"
        return f"the compiler {tools.compiler} cannot build a Python extension: {tools.compiler_error}", repair
    if not tools.links_libcuda:
        return "Triton cannot find libcuda.so.1", "Run ldconfig or name its folder in TRITON_LIBCUDA_PATH"
    return None


@environment_check("cuda-extension")
def cuda_extension(env: Environment, dataset: Dataset | None) -> Iterator[Finding]:
    """nnDetection's CUDA extension runs, or can be built.

    It is compiled at installation, and without nvcc it is silently built for the CPU alone. nvcc must be of torch's
    major CUDA release. Nothing else in training needs nvcc.

    Fix: Install the CUDA toolkit that matches torch, point CUDA_HOME at it, and reinstall nnDetection.
    """
    if not (trainer_of(dataset).detects if dataset else "nndet" in env.packages):
        raise Skip("the trainer is not nnDetection")
    state.require_cuda_device(env)
    trial, nvcc = env.trials.get("nndetection"), env.toolchain.nvcc
    built = (env.torch and env.torch.cuda) or ""
    fix = f"Install the CUDA {built} toolkit, point CUDA_HOME at it, and reinstall nnDetection with FORCE_CUDA=1."
    toolkit = f"nvcc is {nvcc} and torch is built for CUDA {built}" if nvcc else "there is no nvcc"
    if not trial and "nndet" in env.packages:
        _require_test(env, "nnDetection's extension")
    if trial:
        if not trial.passed:
            yield Finding(f"nnDetection's extension {ending(trial)}; {toolkit}", fix=fix, explained_by=_gpu_faults(env))
    elif not nvcc or release(nvcc)[:1] != release(built)[:1]:
        yield Finding(f"nnDetection's extension cannot be built: {toolkit}", fix=fix)
    elif release(nvcc)[:2] != release(built)[:2]:
        yield Finding(f"nnDetection's extension may not build: {toolkit}", fix=fix, severity=Severity.WARNING)
