"""The cuDNN and CUDA libraries that torch really loads, and the wheels that they come from."""

import posixpath
import re
from collections.abc import Iterator

from preflight import Environment, Finding, Severity, Skip, environment_check
from preflight_checks.environment import state
from preflight_checks.environment.wording import advice, dotted, ending

_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH")


@environment_check("cudnn-version")
def cudnn_version(env: Environment) -> Iterator[Finding]:
    """The cuDNN that is loaded fits the one that torch was compiled against, and its parts belong together.

    torch needs the same major version and an equal or later minor. cuDNN is a small front library with parts that
    load later, and a mixed set passes torch's own check and fails in a convolution, sometimes only in backward.
    What counts is what is mapped into the process, not what lies on the path.

    Fix: take the other copy off LD_PRELOAD, LD_LIBRARY_PATH or PYTHONPATH, or reinstall torch with its own cuDNN.
    """
    state.require_cuda_build(env)
    if fault := cudnn_fault(env):
        yield fault
    elif env.cudnn is None:
        raise Skip("this torch is built without cuDNN")


@environment_check("cuda-libraries", severity=Severity.WARNING)
def cuda_libraries(env: Environment) -> Iterator[Finding]:
    """torch uses the CUDA libraries that came with it.

    Another cuBLAS, NCCL or cuDNN that is loaded in their place may lack symbols or kernels that torch needs later on.
    Once a kernel has run on them, this is only a note.

    Fix: take the other copy off LD_PRELOAD, LD_LIBRARY_PATH or PYTHONPATH, unless it is there on purpose.
    """
    state.require_cuda_build(env)
    if not env.libraries:
        raise Skip("the mapped libraries cannot be listed here")
    explained = cudnn_fault(env) is not None
    for library in env.libraries:
        if library.shadows and not (explained and _is_cudnn(library.path)):
            yield Finding(
                f"{library.path}, from {library.origin}, is loaded instead of torch's own {library.shadows}",
                fix=_removal(library.path, library.origin),
                severity=Severity.INFO if state.kernel_ran(env) else None,
            )


@environment_check("cuda-wheels", severity=Severity.WARNING)
def cuda_wheels(env: Environment) -> Iterator[Finding]:
    """No two NVIDIA wheels write to the same files.

    The cuDNN and NCCL wheels for CUDA 11, 12 and 13 share one folder, so the last one installed wins, and removing
    either breaks the other. That can work by luck.

    Fix: uninstall both, then reinstall the one that torch requires.
    """
    if not any(name.startswith("nvidia-") for name in env.packages):
        raise Skip("no NVIDIA wheel is installed")
    if env.torch is None and "torch" in env.trials and clashing_wheels(env):
        raise Skip("torch-import names the clash")
    for wheels in clashing_wheels(env):
        yield Finding(f"{' and '.join(wheels)} overwrite each other's files", fix=wheel_repair(wheels))


def clashing_wheels(env: Environment) -> list[list[str]]:
    families: dict[str, list[str]] = {}
    for name in sorted(env.packages):
        if match := re.fullmatch(r"nvidia-(cudnn|nccl|cusparselt|nvshmem)-cu\d+", name):
            families.setdefault(match[1], []).append(name)
    return [wheels for wheels in families.values() if len(wheels) > 1]


def wheel_repair(wheels: list[str]) -> str:
    return f"Run `pip uninstall {' '.join(wheels)}`, then install torch again, which brings back the one that it needs."


def cudnn_fault(env: Environment) -> Finding | None:
    cudnn, trial = env.cudnn, env.trials.get("cudnn")
    parts = [library for library in env.libraries if _is_cudnn(library.path)]
    works = state.kernel_ran(env) and all(run.trial.passed for run in env.convolutions)
    severity = Severity.WARNING if works else None
    if cudnn and (cudnn.loaded[0] != cudnn.compiled[0] or cudnn.loaded[1] < cudnn.compiled[1]):
        culprit = next((library for library in env.libraries if library.path == cudnn.path), None)
        message = f"torch was compiled against cuDNN {dotted(cudnn.compiled)}, but {dotted(cudnn.loaded)} is loaded"
        if env.variables.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") != "1":
            severity = None  # torch raises as soon as it is asked for the version, however well the kernels run
    elif len({posixpath.dirname(part.path) for part in parts}) > 1:
        culprit = max(parts, key=lambda part: part.origin != "the environment")
        other = next(part for part in parts if posixpath.dirname(part.path) != posixpath.dirname(culprit.path))
        message = f"two installations of cuDNN are mixed: beside {other.path}, a part is loaded"
    elif cudnn and cudnn.refusals:
        culprit = None
        refusals = ", ".join(f"{part} with status {status}" for part, status in cudnn.refusals.items())
        message = f"parts of cuDNN {dotted(cudnn.loaded)} fail its own check of versions: {refusals}"
    elif trial and not trial.passed:
        culprit, message = None, f"asking cuDNN for its version {ending(trial)}"
    else:
        return None
    fix = _removal(culprit.path, culprit.origin) if culprit else "Reinstall torch together with its cuDNN."
    if trial and trial.attempts:
        fix = f"{fix} {advice(trial, '').strip()}"
    where = f" from {culprit.path}, which comes from {culprit.origin}" if culprit else ""
    return Finding(message + where, fix=fix, severity=severity)


def _is_cudnn(path: str) -> bool:
    return posixpath.basename(path).startswith("libcudnn")


def _removal(path: str, origin: str) -> str:
    if origin in _VARIABLES:
        return f"Take the entry that leads to {path} out of {origin}."
    if origin == "the environment":
        return "Reinstall torch together with the NVIDIA libraries that it requires."
    return "Remove the system's copy, or install a torch whose wheels hold the whole library."
