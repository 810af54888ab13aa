"""What the probes found in the training interpreter, on one machine or on each node of a cluster."""

from collections.abc import Mapping

from preflight.model.fact import Fact
from preflight.model.gpu import Convolution, Cudnn, Device, Driver, Library, MemoryTest, Nvml, Soak, TorchBuild
from preflight.model.trial import Trial


class Limits(Fact, kw_only=True):
    """As the training interpreter meets them. None is no limit, or none that can be read. Sizes are in bytes."""

    host_cpus: int = 1
    """What os.cpu_count() says, which ignores every limit."""
    cpus: float = 1
    """The least of the host's count, the affinity, the cgroup quota and Slurm's allocation."""
    cpus_set_by: str = "the machine"
    memory: int | None = None
    """The least of the host's RAM, the cgroup limit and Slurm's allocation."""
    memory_set_by: str = "the machine"
    memory_available: int | None = None
    """What is not in use now, within that limit."""
    address_space: int | None = None
    """What `ulimit -v` allows."""
    shm_size: int | None = None
    shm_free: int | None = None
    tasks_left: int | None = None
    """How many more processes and threads may start."""
    tasks_set_by: str = ""
    open_files: int | None = None
    open_files_hard: int | None = None
    tmpdir: str = ""
    """The folder that Python really uses, which is not TMPDIR where that cannot be written to."""
    tmpdir_free: int | None = None
    socket_error: str | None = None
    """Why multiprocessing cannot open a socket in that folder."""


class Toolchain(Fact, kw_only=True):
    """What torch.compile and CUDA extensions are built with."""

    compiler: str | None = None
    compiler_error: str | None = None
    """Why it cannot build a stub that includes Python.h."""
    links_libcuda: bool = True
    """Triton can find the driver's library."""
    nvcc: str | None = None
    """Its release, such as "12.4"."""


class Hdf5Library(Fact, kw_only=True):
    version: tuple[int, ...]
    """HDF5's own, not h5py's."""
    filters: dict[int, bool] = {}
    """The filters that it can decode, each with whether that takes `import hdf5plugin`."""


class Mount(Fact, kw_only=True):
    """A file system that holds files of the dataset, and how locking them from several processes went."""

    path: str
    type: str = ""
    holds_hdf5: bool = True
    """False where another file had to stand in."""
    opens: int = 0
    failures: dict[int, int] = {}
    """The number of opens that could not lock, by errno."""
    conflicts: int = 0
    """The number of opens that met a writer's lock."""
    trial: Trial = Trial("passed")


class Writer(Fact, kw_only=True):
    """A process that has files of the dataset open for writing."""

    pid: int | None = None
    """None where it cannot be seen from here."""
    command: str = ""
    files: tuple[str, ...]
    locks: bool = True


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
    damaged_cudnn: dict[str, str] = {}
    """The files of torch's own cuDNN that cannot load, each with the reason, such as "missing" or "empty"."""
    unwritable_caches: dict[str, str] = {}
    """The folders of torch.compile that cannot be written to, by the variable that moves each."""
    devices: tuple[Device, ...] = ()
    """The GPUs that torch can see."""
    cuda_error: str | None = None
    """What a CUDA or ROCm build of torch says when it cannot start."""
    convolutions: tuple[Convolution, ...] = ()
    memory_tests: tuple[MemoryTest, ...] = ()
    soak: Soak | None = None
    all_reduce_seconds: float | None = None
    """For 32 MiB across all GPUs."""
    hdf5: Hdf5Library | None = None
    """None where h5py is absent or does not import."""
    mounts: tuple[Mount, ...] = ()
    writers: tuple[Writer, ...] = ()
    trials: dict[str, Trial] = {}
    """How each step ended, by its name. A step that does not apply is left out."""
    nnunet_would_compile: bool | None = None
    """What the installed nnU-Net says itself. Before release 2.4 it compiles only when asked."""
    unfinished: dict[str, str] = {}
    """The probes that the time limit stopped, each with the step that it was in. That is "" where it never began."""

    @property
    def nnunet_compiles(self) -> bool:
        """Whether nnU-Net would call torch.compile on a CUDA device here."""
        return nnunet_compiles(self.variables, self.platform, self.nnunet_would_compile)


class Node(Fact, kw_only=True):
    name: str
    blind: str | None = None
    """Why it cannot see the dataset."""
    environment: Environment | None = None
    failure: str | None = None
    """Why its probes gave no facts."""


class Cluster(Fact):
    """The machines behind a Dask scheduler."""

    nodes: tuple[Node, ...]


def nnunet_compiles(variables: Mapping[str, str], platform: str, answer: bool | None) -> bool:
    """Whether nnU-Net would call torch.compile on a CUDA device."""
    as_the_newest = variables.get("nnUNet_compile", "1").lower() in ("true", "1", "t")
    return platform == "linux" and (as_the_newest if answer is None else answer)
