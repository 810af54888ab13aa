"""What a worker is asked to rewrite."""

from msgspec.structs import replace

from preflight.model.fact import Fact
from preflight.model.repairs import AnyRepair
from preflight.model.text import encodable
from preflight.model.volume import Volume

REWRITE_TASK = "preflight.repair.worker_tasks:rewrite"


class Rewrite(Fact, kw_only=True):
    """All that one round does to one file. The worker only reads that file, and writes new ones."""

    path: bytes
    format: str
    repairs: tuple[AnyRepair, ...]
    headers: tuple[Volume, ...]
    """Of the arrays that change."""
    partners: dict[str, Volume]
    outputs: tuple[bytes, ...]
    """One, or one for each channel."""


class Rewritten(Fact):
    refusal: str | None = None
    key: str | None = None
    """The array that was refused."""
    disk_error: str | None = None


def header_of(volume: Volume) -> Volume:
    """Without what was measured, and with a path that can be sent to a worker."""
    path = encodable(volume.path)
    return replace(volume, path=path, name=None, measured=None, channels=(), rows=None, slices=(), signature=b"")
