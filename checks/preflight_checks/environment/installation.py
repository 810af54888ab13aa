"""torch itself, and the packages that must be built for it."""

from collections.abc import Iterator

from preflight import Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.builds import fitting_cuda, has_old_gpu
from preflight_checks.environment.compilers import cache_causes
from preflight_checks.environment.driver import allocator_fault
from preflight_checks.environment.libraries import wheel_fix_for_import
from preflight_checks.environment.settings import address_space_causes
from preflight_checks.environment.state import advice, dotted, ending, hint, release

_IMPORT_HINTS = {
    "nvJitLink": "An older CUDA toolkit shadows torch's libraries: take it off LD_LIBRARY_PATH, or update torch.",
    "undefined symbol: nccl": "Another NCCL replaced torch's: uninstall every nvidia-nccl wheel, then reinstall torch.",
    "WinError 1455": "Enlarge the Windows page file.",
    "failed to map segment|Cannot allocate memory|MemoryError": "Raise the limit on memory (ulimit -v).",
    "SIGKILL": "Give the job more memory: importing torch alone takes about 500 MiB.",
    "SIGILL": "Install a torch built for this CPU.",
    "Thread creation failed|pthread_create|start new thread": "Raise the limit on processes (ulimit -u, --pids-limit).",
}
_TORCH_FOR_NUMPY_2 = (2, 3)
_CUDNN_MISCOMPUTES, _CUDNN_FIXED = (9, 10, 2), (9, 15)
_CUDNN_AVOIDED = (9, 8)
"""From this release until the fixed one, torch 2.9.1 does not use it for half-precision 3D convolutions."""
_V100 = (7, 0)


@environment_check("torch-import")
def torch_import(env: Environment) -> Iterator[Finding]:
    """torch imports in the training interpreter.

    An import that fails on a missing symbol usually means that another copy of a CUDA library was found first.
    preflight tries again without each search path that is set. Where torch is not installed, its checks are skipped.

    Fix: Follow the finding, or reinstall torch in a fresh environment.
    """
    if "stack" in env.trials:  # it ended outside any step, so what it left untested is unknown
        raise RuntimeError(f"the probe {ending(env.trials['stack'])}")
    trial = env.trials.get("torch")
    if trial is None:
        state.require_finished(env, "stack", "torch")
        raise Skip("torch is not installed")
    if not trial.passed and (fault := allocator_fault(env, trial.detail, trial)):
        yield fault
    elif not trial.passed:
        causes = address_space_causes(env, trial)
        causes += ["cudnn-version"] if env.damaged_cudnn and ("cudnn" in trial.detail or trial.signal) else []
        suggestion = wheel_fix_for_import(env) or hint(trial, _IMPORT_HINTS, "Reinstall torch in a fresh environment.")
        yield Finding(f"`import torch` {ending(trial)}", fix=advice(trial, suggestion), explained_by=causes)


@environment_check("torch-numpy")
def torch_numpy(env: Environment) -> Iterator[Finding]:
    """Tensors convert to NumPy arrays and back.

    A torch before 2.3 imports beside NumPy 2 with only a warning, and then fails at the first array.

    Fix: Run `pip install "numpy<2"`, or update torch to 2.3 or later.
    """
    trial = state.trial_of(env, "numpy", "NumPy is not installed")
    if env.torch and not trial.passed:
        versions = f"torch {env.torch.version} and NumPy {env.packages.get('numpy', '')}".rstrip()
        fix = "Reinstall NumPy." if release(env.torch.version) >= _TORCH_FOR_NUMPY_2 else None
        yield Finding(f"passing an array between {versions} {ending(trial)}", fix=fix)


@environment_check("torch-torchvision")
def torch_torchvision(env: Environment) -> Iterator[Finding]:
    """torchvision, where it is installed, imports and runs its compiled code.

    One that was built for another torch fails with "operator torchvision::nms does not exist", also in programs that
    import it only through another package.

    Fix: Reinstall torch and torchvision in one command, from the same build, or uninstall torchvision.
    """
    trial = state.trial_of(env, "torchvision", "torchvision is not installed")
    if env.torch and not trial.passed:
        version = f"torchvision {env.packages.get('torchvision', '')}".rstrip()
        causes = ["torch-numpy"] if "numpy" in env.trials and not env.trials["numpy"].passed else []
        causes += cache_causes(env, trial) + address_space_causes(env, trial)
        fix = advice(trial, "") if trial.cures else None
        yield Finding(f"{version} beside torch {env.torch.version} {ending(trial)}", fix=fix, explained_by=causes)


@environment_check("torch-release", severity=Severity.WARNING)
def torch_release(env: Environment) -> Iterator[Finding]:
    """This torch and its cuDNN have no known fault in 3D convolutions.

    torch 2.9 keeps cuDNN from half-precision 3D convolutions, which makes them about four times as slow. Some cuDNN
    releases give wrong values on shapes that no quick test reaches. Without a GPU these are only notes.

    Fix: Install another release of torch; test your own largest layer with --conv-shape.
    """
    state.require_cuda_build(env)
    version = env.torch.version if env.torch else ""
    torch, cudnn = release(version)[:3], env.cudnn.loaded if env.cudnn else ()
    backends = {
        result.backend
        for run in env.convolutions
        for result in run.results
        if run.device.startswith("cuda") and result.source == "training" and result.backend
    }
    update = f"Install a newer torch, built for {fitting_cuda(env)}."
    by_version = torch == (2, 9, 0) or (torch == (2, 9, 1) and _CUDNN_AVOIDED <= cudnn < _CUDNN_FIXED)
    if cudnn and (backends - {"Cudnn"} or (by_version and not backends)):
        message = f"torch {version} runs half-precision 3D convolutions without cuDNN"
        message += ", about four times as slowly and in far more memory"
        build = f", built for {fitting_cuda(env)}" if has_old_gpu(env) else ""
        yield Finding(
            message, fix=f"Install torch 2.10 or later{build}.", severity=None if env.devices else Severity.INFO
        )
    elif _CUDNN_MISCOMPUTES <= cudnn < _CUDNN_FIXED and not has_old_gpu(env):  # which has no bf16
        message = f"cuDNN {dotted(cudnn)} is known to give wrong 3D convolutions in bf16 on very large inputs"
        fix = "Test your largest layer with --conv-shape, or install a torch with cuDNN 9.15 or later."
        cause = "cudnn-version" if env.cudnn and cudnn < env.cudnn.compiled else None
        yield Finding(message, fix=fix, severity=Severity.INFO, explained_by=cause)
    elif cudnn == (7, 6, 5) and any(device.capability == _V100 for device in env.devices):
        yield Finding("cuDNN 7.6.5 gives wrong fp16 3D convolutions for some kernels on a V100", fix=update)
    elif cudnn == (8, 0, 5):
        message = "with cuDNN 8.0.5, mixed precision does not speed up 3D convolutions"
        yield Finding(message, fix=update, severity=Severity.INFO)
