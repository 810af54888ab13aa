"""What passes between the scan and a worker for one file."""

from typing import Any

import msgspec

from preflight.model.file import DataFile
from preflight.model.finding import Severity
from preflight.reading.listing import Stamp

TASK = "preflight.reading.visit:visit"


class Plugins(msgspec.Struct, frozen=True, array_like=True):
    sources: tuple[str, ...]
    voxel_checks: dict[str, dict[str, Any]]
    """The options of each."""


class Request(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    format: str
    name: str = ""
    plugins: Plugins | None = None


class VoxelResult(msgspec.Struct, frozen=True, array_like=True):
    """What one voxel check made of one volume."""

    check: str
    key: str | None
    findings: list[tuple[str, str, Severity | None]]
    """Message, fix and severity."""
    skip: tuple[str, str | None] | None = None
    crash: str | None = None


class Visit(msgspec.Struct, frozen=True, array_like=True, gc=False):
    file: DataFile
    companions: tuple[tuple[bytes, Stamp | None], ...] = ()
    """The other files that it depends on, as they were before they were read."""
    voxel_results: tuple[VoxelResult, ...] = ()
