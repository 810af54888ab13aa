"""What the probes found in the training interpreter."""

from preflight.model.convolution import Convolution, Soak
from preflight.model.fact import Fact
from preflight.model.gpu import Cudnn, Device, Driver, Library, Nvml, TorchBuild
from preflight.model.locking import Hdf5Library, Mount, Writer
from preflight.model.machine import Limits, Toolchain, nnunet_compiles
from preflight.model.trial import Trial


class Environment(Fact, kw_only=True):
    """One machine, as the interpreter that will train sees it."""

    host: str = ""
    python: str
    python_version: tuple[int, ...] = ()
    platform: str = "linux"
    """As in sys.platform."""
    system: str = ""
    require_gpu: bool = False
    debugger: str | None = None
    variables: dict[str, str] = {}
    """The environment variables that bear on training, where they are set."""
    packages: dict[str, str] = {}
    """The versions of the distributions that bear on training, by their names in lower case with hyphens."""
    limits: Limits = Limits()
    toolchain: Toolchain = Toolchain()
    driver: Driver = Driver()
    nvml: Nvml | None = None
    """None where its library is absent."""
    torch: TorchBuild | None = None
    """None where torch is absent or does not import."""
    cudnn: Cudnn | None = None
    libraries: tuple[Library, ...] = ()
    devices: tuple[Device, ...] = ()
    """The GPUs that torch can see."""
    cuda_error: str | None = None
    """What a CUDA or ROCm build of torch says when it cannot start."""
    convolutions: tuple[Convolution, ...] = ()
    soak: Soak | None = None
    all_reduce_seconds: float | None = None
    """For 32 MiB across all GPUs."""
    hdf5: Hdf5Library | None = None
    """None where h5py is absent or does not import."""
    mounts: tuple[Mount, ...] = ()
    writers: tuple[Writer, ...] = ()
    trials: dict[str, Trial] = {}
    """How each step ended, by its name. A step that does not apply is left out."""

    @property
    def nnunet_compiles(self) -> bool:
        """Whether nnU-Net would call torch.compile on a CUDA device here."""
        return nnunet_compiles(self.variables, self.platform)
