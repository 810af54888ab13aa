"""HDF5 in the training interpreter, and file locks on the dataset's mounts."""

from preflight.model.fact import Fact
from preflight.model.trial import Trial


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
