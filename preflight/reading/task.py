"""What passes between the scan and a worker."""

from collections.abc import Iterator
from typing import Any

from preflight.model.fact import Fact
from preflight.model.file import DataFile
from preflight.model.finding import Finding, Location, Severity
from preflight.model.picture import Look
from preflight.model.repairs import AnyRepair
from preflight.model.volume import Volume
from preflight.reading.listing import Stamp

READ_TASK = "preflight.reading.worker_tasks:read"
DRAW_TASK = "preflight.reading.worker_tasks:draw"


class Plugins(Fact, array_like=True):
    sources: tuple[str, ...]
    voxel_checks: dict[str, dict[str, Any]]
    """The options of each."""


class ReadRequest(Fact, array_like=True):
    path: bytes
    format: str
    members: tuple[bytes, ...] = ()
    """The files of a source that has several."""
    name: str = ""
    plugins: Plugins | None = None


class VoxelResult(Fact, array_like=True):
    """What one voxel check made of one volume."""

    check: str
    key: str | None
    found: list[tuple[str, str | None, Severity | None, Location | None, tuple[str, ...], tuple[AnyRepair, ...]]]
    skip: tuple[str, str | None, bool] | None = None
    crash: str | None = None

    def findings_about(self, subject: Volume | str) -> Iterator[Finding]:
        for message, fix, severity, at, causes, repairs in self.found:
            yield Finding(message, subject, fix=fix, severity=severity, at=at, explained_by=causes, repair=repairs)


class ReadResult(Fact, array_like=True):
    file: DataFile
    companions: tuple[tuple[bytes, Stamp | None], ...] = ()
    """The other files that it depends on, as they were before they were read."""
    voxel_results: tuple[VoxelResult, ...] = ()


StoredVolume = tuple[ReadRequest, Volume]
"""Where a worker finds a volume to draw, and that volume."""


class PictureRequest(Fact, kw_only=True):
    """What a worker is asked to draw."""

    image: StoredVolume | None
    labels: tuple[StoredVolume, ...]
    structures: tuple[int, ...]
    """Where each label is one structure, and not a map of classes, their numbers."""
    classes: dict[int, str]
    look: Look
    repairs: tuple[AnyRepair, ...] = ()
    """To make to the labels first, in memory."""
    partners: dict[str, Volume] = {}
    """The headers that those refer to."""
