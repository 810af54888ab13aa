"""What each step of the probes is allowed, and the remedies to try when it fails."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Remedy:
    words: str
    env: Mapping[str, str | None] = field(default_factory=dict)
    request: Mapping[str, object] = field(default_factory=dict)
    when: str = ""
    """A pattern for the step's name, outcome and failure."""

    def applies(self, failure: str) -> bool:
        changes = bool(self.request) or any(os.environ.get(name) != value for name, value in self.env.items())
        return changes and re.search(self.when, failure) is not None


@dataclass(frozen=True)
class Rules:
    deadline: float = 600
    """Seconds without a word. It is long, because an import from a cold network file system takes minutes."""
    wait: float | None = None
    """The deadline once the step has said that it only waits."""
    patience: float | None = None
    """From then on, seconds in which none of its processes does anything. A slow machine is busy, and a hang is not."""
    fatal: str | None = None
    """A pattern for printed lines after which it would wait for ever."""
    remedies: tuple[Remedy, ...] = ()
    hopeless: str | None = None
    """A pattern for failures that no remedy bears on."""
    thorough: bool = False
    """Run it again unchanged, lest luck be taken for a cure, and then try every remedy instead of stopping at one."""
    essential: bool = False
    """No later step can run without it."""


def _setting(name: str, value: str, when: str = "") -> Remedy:
    return Remedy(f"{name}={value}", {name: value}, when=when)


_LIBRARY_PATHS = tuple(Remedy(f"{name} unset", {name: None}) for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"))
_SEARCH_PATHS = (*_LIBRARY_PATHS, Remedy("PYTHONPATH unset", {"PYTHONPATH": None}))
_WORKERS_FATAL = r"AF_UNIX path too long|unable to (allocate shared memory|write to file)|Too many open files"

_RULES = {
    "driver": Rules(deadline=180),
    "nvml": Rules(deadline=180),
    "torch": Rules(remedies=_SEARCH_PATHS, hopeless=" hung ", essential=True),
    "h5py": Rules(remedies=_SEARCH_PATHS, hopeless=" hung "),
    "cudnn": Rules(remedies=_SEARCH_PATHS),
    "devices": Rules(deadline=300),
    "writers": Rules(deadline=60),
    "locks": Rules(
        deadline=60,
        remedies=(
            _setting("HDF5_USE_FILE_LOCKING", "BEST_EFFORT", when=r"errno 38$"),
            _setting("HDF5_USE_FILE_LOCKING", "FALSE"),
        ),
    ),
    "workers": Rules(
        patience=15,
        fatal=_WORKERS_FATAL,
        remedies=(
            _setting("TMPDIR", "/tmp", when="AF_UNIX"),
            Remedy(
                'torch.multiprocessing.set_sharing_strategy("file_system")',
                request={"sharing": "file_system"},
                when="open files|ancdata",
            ),
            _setting("OMP_NUM_THREADS", "1", when=" hung |[Tt]hread"),
            Remedy('multiprocessing_context="spawn"', request={"start_method": "spawn"}, when=" hung "),
        ),
    ),
    "fork": Rules(
        wait=180,
        patience=10,
        fatal=_WORKERS_FATAL,
        remedies=(
            _setting("OMP_NUM_THREADS", "1"),
            Remedy("cv2.setNumThreads(0)", request={"opencv_threads": 0}, when="OpenCV"),
            Remedy('multiprocessing_context="spawn"', request={"start_method": "spawn"}),
        ),
    ),
    "convolution": Rules(
        deadline=300,
        thorough=True,
        hopeless=" hung |no kernel image|unsupported toolchain|busy or unavailable|ECC|SM < 7.5|incompatibility",
        remedies=(
            _setting("CUDA_LAUNCH_BLOCKING", "1", when="^convolution cuda"),
            Remedy("torch.backends.cudnn.benchmark = False", request={"benchmark": False}, when="^convolution cuda"),
            Remedy("torch.backends.cudnn.enabled = False", request={"cudnn": False}, when="^convolution cuda"),
            Remedy("torch.backends.mkldnn.enabled = False", request={"mkldnn": False}, when="^convolution cpu"),
            *_LIBRARY_PATHS,
        ),
    ),
    "all-reduce": Rules(wait=90, remedies=(_setting("NCCL_P2P_DISABLE", "1"),)),
}


def rules_for(step: str) -> Rules:
    """A step is named by its kind and then, where there are several, its subject: "convolution cuda:0"."""
    return _RULES.get(step.partition(" ")[0], Rules())
