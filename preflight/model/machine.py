"""What a training job may use of the machine."""

from collections.abc import Mapping

from preflight.model.fact import Fact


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


def nnunet_compiles(variables: Mapping[str, str], platform: str) -> bool:
    """Whether nnU-Net would call torch.compile on a CUDA device."""
    return platform == "linux" and variables.get("nnUNet_compile", "1").lower() in ("true", "1", "t")
