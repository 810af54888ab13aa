"""Run, in a worker, the checks that asked for a volume's voxels."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from preflight.measure.volume import measure
from preflight.model.check import Check
from preflight.model.errors import describe
from preflight.model.finding import Finding, Severity, Skip
from preflight.model.plugin import Stream
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.reading.task import VoxelResult

MOST_VOXELS = 1 << 31


def measure_and_judge(
    name: str,
    checks: Sequence[tuple[Check, Mapping[str, Any]]],
    results: list[VoxelResult],
    stream: Stream,
    on_block: Callable[[int], None],
) -> Volume:
    """Measure as usual while keeping the voxels, so that the file is still read once."""
    header = stream.header
    size = math.prod(header.shape)
    if size > MOST_VOXELS:
        reason = f"an array has over {MOST_VOXELS:,} voxels"
        results += [VoxelResult(check.id, header.key, [], (reason, check.id)) for check, _ in checks]
        return measure(stream, on_block)
    flat: NDArray[Any] = np.empty(0, header.dtype)
    filled = 0

    def keep(slab: NDArray[Any]) -> NDArray[Any]:
        nonlocal flat, filled
        if not filled:
            flat = np.empty(size, slab.dtype.newbyteorder("="))
        flat[filled : filled + slab.size] = slab.ravel()
        filled += slab.size
        return slab

    volume = measure(Stream(header, map(keep, stream.slabs)), on_block)
    flat.flags.writeable = False  # the next check must see what the file holds
    voxels = flat.reshape(header.shape, order="F" if header.first_axis_fastest else "C")
    results += [_judge(check, options, replace(volume, path=name), voxels) for check, options in checks]
    return volume


def _judge(check: Check, options: Mapping[str, Any], volume: Volume, voxels: NDArray[Any]) -> VoxelResult:
    findings = []
    try:
        for finding in check.function(volume, voxels, **options) or ():
            if not isinstance(finding, Finding):
                raise TypeError(f"a check must yield Finding objects, not {type(finding).__name__}")
            severity = Severity(finding.severity) if finding.severity else None
            findings.append((encodable(str(finding.message)), encodable(str(finding.fix)), severity))
    except Skip as skip:
        return VoxelResult(check.id, volume.key, findings, skip=(str(skip.reason), skip.unchecked))
    except (Exception, SystemExit) as error:
        return VoxelResult(check.id, volume.key, findings, crash=encodable(f"{describe(error)} ({volume.where})"))
    return VoxelResult(check.id, volume.key, findings)
