"""The build of torch, the NVIDIA driver, the GPUs, and the test convolution on them."""

from typing import Literal

from preflight.model.fact import Fact
from preflight.model.trial import Trial


class TorchBuild(Fact, kw_only=True):
    version: str
    path: str = ""
    cuda: str | None = None
    """The CUDA release that it was built with, such as "13.0"."""
    hip: str | None = None
    architectures: tuple[str, ...] = ()
    """Such as "sm_86" for machine code and "compute_90" for PTX."""


class Cudnn(Fact, kw_only=True):
    compiled: tuple[int, ...]
    loaded: tuple[int, ...]
    path: str | None = None
    """The library that answers for the version."""
    refusals: dict[str, int] = {}
    """The status of each part that failed cuDNN's own check of versions."""


class Library(Fact, omit_defaults=True):
    """A CUDA library that is mapped into the process."""

    path: str
    origin: str
    """ "the environment", "the system", or the variable that brought it in."""
    shadows: str | None = None
    """The copy that came with torch, where this is another."""


class Driver(Fact, kw_only=True):
    """What libcuda says when it is asked directly."""

    library: str | None = None
    """None where there is none to load."""
    load_error: str | None = None
    """Why a library that is there does not load."""
    cuda: tuple[int, int] | None = None
    """The newest CUDA release that it supports."""
    status: int = 0
    """What cuInit returned."""
    kernel_module: str | None = None
    """Its version."""
    cards: int = 0
    """The NVIDIA GPUs on the PCI bus, which show without a driver too."""


class Device(Fact, kw_only=True):
    """A GPU that torch can see."""

    id: str
    """ "cuda:0" or "mps"."""
    name: str = ""
    uuid: str | None = None
    capability: tuple[int, int] | None = None
    memory: int | None = None
    memory_free: int | None = None


class GpuProcess(Fact):
    pid: int
    memory: int | None = None


class Gpu(Fact, kw_only=True):
    """A GPU as NVML lists it, whatever CUDA_VISIBLE_DEVICES says. None is a reading that it does not offer."""

    index: int
    name: str = ""
    uuid: str | None = None
    memory: int | None = None
    memory_free: int | None = None
    compute_mode: int | None = None
    """0 is shared, 2 prohibited, and 3 one process at a time."""
    capability: tuple[int, int] | None = None
    mig: bool = False
    mig_uuids: tuple[str, ...] = ()
    """Of its slices."""
    processes: tuple[GpuProcess, ...] = ()
    uncorrected_errors: int | None = None
    """ECC errors since the driver was loaded."""
    repair_pending: bool = False
    """Bad memory is taken out of use at the next reset."""
    repair_failed: bool = False
    lost: bool = False
    """It has fallen off the bus."""
    slowdowns: tuple[str, ...] | None = None
    """What lowered its clock while the probes ran: "heat", "power brake" or "hardware"."""
    link_width: int | None = None
    """The most PCIe lanes that it used while the probes ran."""
    full_link_width: int | None = None


class Nvml(Fact, kw_only=True):
    status: int = 0
    """What nvmlInit returned."""
    driver_version: str | None = None
    gpus: tuple[Gpu, ...] = ()


class ConvShape(Fact, kw_only=True):
    input: tuple[int, ...]
    """Batch, channels, and two or three spatial axes."""
    out: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dtype: str | None = None
    """None is each precision that the device has."""


class ConvResult(Fact, kw_only=True, omit_defaults=True):
    shape: str
    """In the syntax of --conv-shape."""
    outcome: Literal["right", "wrong", "out-of-memory", "unsupported"]
    source: Literal["small", "training", "user"] = "small"
    errors: dict[str, float | None] = {}
    """How far the output and each gradient are from the reference, as a share of it; None for NaN or Inf."""
    backend: str | None = None


class Convolution(Fact, kw_only=True):
    """The convolutions of one device."""

    device: str
    trial: Trial
    results: tuple[ConvResult, ...] = ()
    failed_shape: str | None = None
    failed_source: str | None = None
    """As the `source` of a result."""


class MemoryTest(Fact, kw_only=True):
    """Patterns, written over the free memory of one GPU and read back."""

    device: str
    trial: Trial
    bytes: int = 0


class Soak(Fact, kw_only=True):
    """One convolution, repeated by several processes at once."""

    trial: Trial
    jobs: int = 0
    rounds: int = 0
    out_of_memory: bool = False
