"""The CUDA code that torch runs: its architectures, the libraries that it really loads, and their wheels."""

import posixpath
import re
from collections.abc import Iterator

from preflight import Convolution, Device, Environment, Finding, Severity, Skip, environment_check, shell
from preflight_checks.analysis.robust import grouped
from preflight_checks.environment import state
from preflight_checks.environment.state import advice, dotted, ending, named, release

_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHONPATH")
_SHARES_A_FOLDER = re.compile(r"nvidia-(cudnn|nccl|cusparselt|nvshmem)-cu\d+")
_KERNELS = "libcudnn_engines_precompiled"
_TURING, _BLACKWELL = 75, 100
_CUDNN_NEEDS_TURING = (9, 11)
_THOR = {101, 110}
"""One chip, renamed."""
_JETSON = {53, 62, 72, 87, *_THOR}
_CUDA_UNIFIES_JETSON, _JETSON_UNIFIED = (13, 2), {72, 87}
"""From that release on, these run the code of their desktop siblings."""


@environment_check("cuda-architecture")
def architecture(env: Environment) -> Iterator[Finding]:
    """torch and its cuDNN are built for the architecture of every visible GPU.

    torch.cuda.is_available() is true on a GPU that the build does not support, and the first kernel then fails with
    "no kernel image is available". Machine code for sm_XY serves the same major with an equal or higher minor. PTX
    serves every later GPU, if the driver is as new as the toolkit that wrote it.

    Fix: Install a build for the GPU: CUDA 12.8 or later for Blackwell, CUDA 12.6 for Maxwell, Pascal and Volta.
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
        wanted = "CUDA 12.6 or earlier" if chip < _TURING else f"sm_{chip}"
        wanted = "CUDA 12.8 or later" if chip >= _BLACKWELL else wanted
        message = f"{gpu}, but torch {env.torch.version} has code only for {' '.join(env.torch.architectures)}"
        return Finding(message, fix=f"Install a torch built for {wanted}, or hide this GPU with CUDA_VISIBLE_DEVICES.")
    if serving == {"compute"} and env.driver.cuda and env.driver.cuda < built[:2] and not ran:
        message = f"{gpu}, for which torch has only PTX from CUDA {env.torch.cuda}"
        fix = f"Update the driver, or install a torch with machine code for sm_{chip}."
        return Finding(f"{message}; a driver for CUDA {dotted(env.driver.cuda)} cannot compile that", fix=fix)
    if env.cudnn and env.cudnn.loaded >= _CUDNN_NEEDS_TURING and chip < _TURING:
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
    if code == chip or {code, chip} == _THOR:
        return True
    if suffix == "a":
        return False
    if kind == "compute" and not suffix:
        return chip > code
    apart = _JETSON - _JETSON_UNIFIED if cuda >= _CUDA_UNIFIES_JETSON else _JETSON
    return chip // 10 == code // 10 and chip > code and chip not in apart and code not in _JETSON


@environment_check("cudnn-version")
def cudnn_version(env: Environment) -> Iterator[Finding]:
    """The cuDNN that is loaded fits the one that torch was compiled against, and its parts belong together.

    torch needs the same major version and an equal or later minor. cuDNN is a small front library with parts that
    load later, and a mixed set passes torch's own check and fails in a convolution, sometimes only in backward.
    What counts is what is mapped into the process, not what lies on the path. Where a part is missing or empty, cuDNN
    takes the system's, or goes on without it and can give wrong values with no error.

    Fix: Take the other copy off LD_PRELOAD, LD_LIBRARY_PATH or PYTHONPATH, or reinstall torch with its own cuDNN.
    """
    if not (env.damaged_cudnn and "torch" in env.trials and env.torch is None):  # which may be why it does not import
        state.require_cuda_build(env)
    if fault := cudnn_fault(env):
        yield fault
    elif env.cudnn is None:
        state.require_finished(env, "stack", "cuDNN")
        raise Skip("this torch is built without cuDNN")


@environment_check("cuda-libraries", severity=Severity.WARNING)
def cuda_libraries(env: Environment) -> Iterator[Finding]:
    """torch uses the CUDA libraries that came with it.

    Another cuBLAS, NCCL or cuDNN that is loaded in their place may lack symbols or kernels that torch needs later on.
    Once a kernel has run on them, this is only a note.

    Fix: Take the other copy off LD_PRELOAD, LD_LIBRARY_PATH or PYTHONPATH, unless it is there on purpose.
    """
    state.require_cuda_build(env)
    if not env.libraries:
        raise Skip("the mapped libraries cannot be listed here")
    cudnn_is_faulty = cudnn_fault(env) is not None
    for library in env.libraries:
        if library.shadows:
            yield Finding(
                f"{library.path}, from {library.origin}, is loaded instead of torch's own {library.shadows}",
                fix=_removal(library.path, library.origin),
                severity=Severity.INFO if state.kernel_ran(env) else None,
                explained_by="cudnn-version" if cudnn_is_faulty and _is_cudnn(library.path) else None,
            )


@environment_check("cuda-wheels", severity=Severity.WARNING)
def cuda_wheels(env: Environment) -> Iterator[Finding]:
    """No two NVIDIA wheels write to the same files.

    The cuDNN and NCCL wheels for CUDA 11, 12 and 13 share one folder, so the last one installed wins, and removing
    either breaks the other. That can work by luck.

    Fix: Uninstall both, then reinstall the one that torch requires.
    """
    if not any(name.startswith("nvidia-") for name in env.packages):
        raise Skip("no NVIDIA wheel is installed")
    for library, wheels in _clashing_wheels(env).items():
        cause = "torch-import" if _import_fails_in(env, library) else None
        message = f"{' and '.join(wheels)} overwrite each other's files"
        yield Finding(message, fix=_wheel_fix(wheels), explained_by=cause)


def wheel_fix_for_import(env: Environment) -> str | None:
    """Where `import torch` fails in a library that two wheels have written to."""
    clashes = _clashing_wheels(env).items()
    return next((_wheel_fix(wheels) for library, wheels in clashes if _import_fails_in(env, library)), None)


def _import_fails_in(env: Environment, library: str) -> bool:
    return "torch" in env.trials and library in env.trials["torch"].detail


def _clashing_wheels(env: Environment) -> dict[str, list[str]]:
    families = grouped(filter(_SHARES_A_FOLDER.fullmatch, sorted(env.packages)), lambda name: name.split("-")[1])
    return {library: wheels for library, wheels in families.items() if len(wheels) > 1}


def _wheel_fix(wheels: list[str]) -> str:
    return f"Run `pip uninstall {' '.join(wheels)}`, then install torch again, which brings back the one that it needs."


def cudnn_fault(env: Environment) -> Finding | None:
    cudnn, trial = env.cudnn, env.trials.get("cudnn")
    parts = [library for library in env.libraries if _is_cudnn(library.path)]
    works = state.kernel_ran(env) and all(run.trial.passed for run in env.convolutions)
    severity = Severity.WARNING if works else None
    if lost := _lost_parts(env):
        # One of NVIDIA's packages leaves out the precompiled kernels on purpose.
        on_purpose = set(env.damaged_cudnn.values()) == {"missing"} and not (trial and not trial.passed)
        return Finding(lost, fix=_reinstall_cudnn(env), severity=severity if on_purpose else None)
    if cudnn and (cudnn.loaded[0] != cudnn.compiled[0] or cudnn.loaded[1] < cudnn.compiled[1]):
        # The front library of cuDNN 9 passes the question on to its graph part.
        graph = (part for part in parts if part.shadows and "libcudnn_graph" in part.path)
        front = next((library for library in env.libraries if library.path == cudnn.path), None)
        culprit = front if front and front.origin != "the environment" else next(graph, front)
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
    fix = _removal(culprit.path, culprit.origin) if culprit else _reinstall_cudnn(env)
    where = f" from {culprit.path}, which comes from {culprit.origin}" if culprit else ""
    if culprit and culprit.shadows and culprit.origin == "the system":  # torch's own folder is searched first
        where, fix = f"{where}, because torch's own {culprit.shadows} did not load", _reinstall_cudnn(env)
    if trial and trial.attempts:
        fix = f"{fix} {advice(trial, '').strip()}"
    return Finding(message + where, fix=fix, severity=severity)


def _lost_parts(env: Environment) -> str | None:
    parts = [library for library in env.libraries if _is_cudnn(library.path)]
    in_use = {posixpath.dirname(part.path) for part in parts}
    damaged = {path: why for path, why in env.damaged_cudnn.items() if not parts or posixpath.dirname(path) in in_use}
    if damaged:
        message = f"torch's cuDNN is damaged: {', '.join(f'{path} is {why}' for path, why in damaged.items())}"
        other = next((part for part in parts if part.shadows), None)
        return f"{message}; parts are loaded from {posixpath.dirname(other.path)} instead" if other else message
    loaded = " ".join(part.path for part in parts)
    if "libcudnn_graph" in loaded and _KERNELS not in loaded and any(map(_fails_only_with_cudnn, env.convolutions)):
        return f"cuDNN's part {_KERNELS} never loaded, and the test convolution passes only without cuDNN"
    return None


def _fails_only_with_cudnn(run: Convolution) -> bool:
    """After a crash, the libraries that were loaded are not known."""
    return run.trial.outcome == "failed" and run.trial.cures == ("torch.backends.cudnn.enabled = False",)


def _reinstall_cudnn(env: Environment) -> str:
    wheels = [f"{name}=={version}" for name, version in env.packages.items() if name.startswith("nvidia-cudnn-cu")]
    if len(wheels) != 1:
        return "Reinstall torch together with its cuDNN."
    return f"Run `{shell.join([env.python, '-m', 'pip', 'install', '--force-reinstall', '--no-deps', *wheels])}`."


def _is_cudnn(path: str) -> bool:
    return posixpath.basename(path).startswith("libcudnn")


def _removal(path: str, origin: str) -> str:
    if origin in _VARIABLES:
        return f"Take the entry that leads to {path} out of {origin}."
    if origin == "the environment":
        return "Reinstall torch together with the NVIDIA libraries that it requires."
    return "Remove the system's copy, or install a torch whose wheels hold the whole library."
