"""What each step of the probes is asked and allowed, and the remedies to try when it fails."""

import errno
import re
from dataclasses import dataclass

from preflight.model.errors import UsageError
from preflight.model.gpu import ConvShape
from preflight.processes.remedy import Remedy, set_variable

PRECISIONS = ("fp32", "fp16", "bf16")
_EXAMPLE = "4x128x64x48x48,out=128,kernel=3,stride=1x2x2,padding=1,dtype=fp16"


@dataclass(frozen=True)
class StepRules:
    title: str = "the machine"
    """What it checks, for the line of progress."""
    deadline: float = 120
    """Seconds without a record."""
    wait: float | None = None
    """The deadline once the step has said that it only waits."""
    idle_limit: float | None = None
    """From then on, seconds in which none of its processes does anything. A slow machine is busy, and a hang is not."""
    fatal: str | None = None
    """A pattern for printed lines after which it would wait for ever."""
    remedies: tuple[Remedy, ...] = ()
    """Their `when` is matched with the step's name, outcome and detail."""
    variables: str = ""
    """A pattern for the variables that may be the cause. It is first tried without those that the user has set."""
    no_remedy_for: str | None = None
    """A pattern for failures that none of `remedies` can help with."""
    try_all: bool = False
    """Run it again unchanged, so that luck is not taken for a fix. Then try every remedy instead of stopping at one."""
    essential: bool = False
    """No later step can run without it."""


_LIBRARY_PATHS = (set_variable("LD_PRELOAD", None), set_variable("LD_LIBRARY_PATH", None))
_SEARCH_PATHS = (*_LIBRARY_PATHS, set_variable("PYTHONPATH", None))
_LOCKING = "HDF5_USE_FILE_LOCKING"
_WORKERS_FATAL = r"AF_UNIX path too long|unable to (allocate shared memory|write to file)|Too many open files"
_SETTINGS = r"(CUDA|CUDNN|CUBLAS|NCCL|PYTORCH|TORCH[A-Z]*|TRITON|DNNL|ONEDNN|MKL|KMP|ATEN)_\w+|NVIDIA_TF32_OVERRIDE"
_IMPORT = 300
"""From a cold network file system, loading a large library takes minutes."""

_RULES = {
    "driver": StepRules(
        "the NVIDIA driver", 180, variables=r"CUDA_\w+", remedies=_LIBRARY_PATHS, no_remedy_for=" hung "
    ),
    "toolchain": StepRules("the C compiler"),
    "nvml": StepRules("the state of the GPUs", 180),
    "torch": StepRules(
        "torch", _IMPORT, variables=_SETTINGS, remedies=_SEARCH_PATHS, no_remedy_for=" hung ", essential=True
    ),
    "h5py": StepRules("h5py", _IMPORT, remedies=_SEARCH_PATHS, no_remedy_for=" hung "),
    "cudnn": StepRules("cuDNN", _IMPORT, remedies=_SEARCH_PATHS),
    "numpy": StepRules("NumPy"),
    "devices": StepRules(
        "the start of CUDA", 180, variables=_SETTINGS, remedies=_LIBRARY_PATHS, no_remedy_for=" hung "
    ),
    "memory": StepRules("the memory of"),
    "nndetection": StepRules("nnDetection's extension", _IMPORT),
    "torchvision": StepRules("torchvision", _IMPORT, variables=_SETTINGS),
    "compile": StepRules("torch.compile", _IMPORT, variables=f"{_SETTINGS}|CC|CXX"),
    "soak": StepRules("the soak test", _IMPORT),
    "writers": StepRules("for HDF5 writers", 60),
    "locks": StepRules(
        "file locks on",
        deadline=60,
        remedies=(
            Remedy(f"{_LOCKING}=BEST_EFFORT", {_LOCKING: "BEST_EFFORT"}, given={"errno": errno.ENOSYS}),
            set_variable(_LOCKING, "FALSE"),
        ),
    ),
    "workers": StepRules(
        "DataLoader workers",
        wait=_IMPORT,
        idle_limit=15,
        fatal=_WORKERS_FATAL,
        remedies=(
            set_variable("TMPDIR", "/tmp", when="AF_UNIX"),
            Remedy(
                'torch.multiprocessing.set_sharing_strategy("file_system")',
                request={"sharing": "file_system"},
                when="open files|ancdata",
            ),
            set_variable("OMP_NUM_THREADS", "1", when=" hung |[Tt]hread"),
            Remedy('multiprocessing_context="spawn"', request={"start_method": "spawn"}, when=" hung "),
        ),
    ),
    "fork": StepRules(
        "workers after threaded work",
        wait=180,
        idle_limit=10,
        fatal=_WORKERS_FATAL,
        remedies=(
            set_variable("OMP_NUM_THREADS", "1"),
            Remedy("cv2.setNumThreads(0)", request={"opencv_threads": 0}, given={"library": "OpenCV"}),
            Remedy('multiprocessing_context="spawn"', request={"start_method": "spawn"}),
        ),
    ),
    "convolution": StepRules(
        "the convolution on",
        deadline=180,
        variables=_SETTINGS,
        try_all=True,
        no_remedy_for=" hung |no kernel image|unsupported toolchain|busy or unavailable|ECC|SM < 7.5|incompatibility",
        remedies=(
            set_variable("CUDA_LAUNCH_BLOCKING", "1", when="^convolution cuda"),
            Remedy("torch.backends.cudnn.benchmark = False", request={"benchmark": False}, when="^convolution cuda"),
            Remedy("torch.backends.cudnn.enabled = False", request={"cudnn": False}, when="^convolution cuda"),
            Remedy("torch.backends.mkldnn.enabled = False", request={"mkldnn": False}, when="^convolution cpu"),
            *_LIBRARY_PATHS,
        ),
    ),
    "all-reduce": StepRules(
        "the all-reduce", _IMPORT, wait=90, variables=r"NCCL_\w+", remedies=(set_variable("NCCL_P2P_DISABLE", "1"),)
    ),
}


def rules_for(step: str) -> StepRules:
    """A step is named by its kind and then, where there are several, its subject: "convolution cuda:0"."""
    return _RULES.get(step.partition(" ")[0], StepRules())


def title_of(step: str) -> str:
    return f"{rules_for(step).title} {step.partition(' ')[2]}".rstrip()


def parse_conv_shape(text: str) -> ConvShape:
    """Read the value of --conv-shape."""
    try:
        return _parse(text)
    except ValueError as error:
        raise UsageError(f"--conv-shape {text}: {error}. A full example is {_EXAMPLE}") from None


def _parse(text: str) -> ConvShape:
    first, *rest = text.lower().replace(" ", "").split(",")
    given = {name: value for name, _, value in (item.partition("=") for item in rest)}
    shape = _sizes("the input", first, (4, 5))
    axes = len(shape) - 2

    def per_axis(name: str, default: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
        sizes = _sizes(name, given.pop(name), (1, axes), least) if name in given else default
        return sizes * (axes // len(sizes))

    kernel, stride = per_axis("kernel", (3,)), per_axis("stride", (1,))
    padding = per_axis("padding", tuple((size - 1) // 2 for size in kernel), least=0)
    (out,) = _sizes("out", given.pop("out", str(shape[1])), (1,))
    dtype = given.pop("dtype", None)
    if given:
        raise ValueError(f"there is no setting {next(iter(given))!r}")
    if dtype not in (None, *PRECISIONS):
        raise ValueError(f"dtype is one of {', '.join(PRECISIONS)}")
    if any(size + 2 * pad < width for size, pad, width in zip(shape[2:], padding, kernel, strict=True)):
        raise ValueError("the kernel is larger than the padded input")
    return ConvShape(input=shape, out=out, kernel=kernel, stride=stride, padding=padding, dtype=dtype)


def _sizes(name: str, text: str, counts: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
    sizes = tuple(map(int, text.split("x"))) if re.fullmatch(r"[0-9]{1,9}(x[0-9]{1,9})*", text) else ()
    if len(sizes) not in counts or min(sizes) < least:
        wanted = "one whole number" if counts == (1,) else f"{counts[0]} or {counts[1]} whole numbers joined by x, each"
        raise ValueError(f"{name} takes {wanted} from {least} up")
    return sizes
