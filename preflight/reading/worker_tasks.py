"""What a worker does: read a source, with the checks that asked for its voxels, or draw a case."""

import functools
import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from preflight.formats import BUILT_IN_FORMATS
from preflight.formats.raw import in_slabs
from preflight.measure.volume import measure
from preflight.model.errors import describe
from preflight.model.finding import Finding, Severity, Skip
from preflight.model.picture import Picture
from preflight.model.plugin import Format, Item, Stream, Unreadable
from preflight.model.repairable import plain_repairs
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.processes import worker
from preflight.processes.clock import running_time
from preflight.reading.examine import Examination, contents
from preflight.reading.task import PictureRequest, ReadRequest, ReadResult, VoxelResult

if TYPE_CHECKING:
    from preflight.model.check import Check
    from preflight.plugins.registry import Registry

MOST_SECONDS = 4 * 3600
MOST_VOXELS = 1 << 31
_MOST_REPAIRED_VOXELS = 300_000_000
_FORMATS = {format.name: format for format in BUILT_IN_FORMATS}
_RANDOM_ACCESS = ("hdf5", "npz")
"""Their arrays can be passed over unread, which matters where one file holds every case."""


def read(payload: Any) -> ReadResult:
    request = msgspec.convert(payload, ReadRequest)
    voxel_results: list[VoxelResult] = []
    deadline = running_time() + MOST_SECONDS

    def on_progress(fraction: float) -> None:
        worker.tick(fraction)
        if running_time() > deadline:
            raise Unreadable("timeout", f"reading it took over {MOST_SECONDS // 3600} hours; that is the limit")

    examination = Examination(*source_of(request), on_progress)
    if request.plugins and request.plugins.voxel_checks:
        from preflight.plugins.options import options_by_id

        registry = _registry(request.plugins.sources)
        chosen = options_by_id(request.plugins.voxel_checks, registry)
        checks = [(registry.checks[id], options) for id, options in chosen.items()]
        examination.measure = functools.partial(_measure_and_judge, request.name, checks, voxel_results)
    file = examination.run()
    companions = tuple((os.fsencode(path), then) for path, then in examination.companions.items())
    return ReadResult(file, companions, tuple(voxel_results))


def draw(payload: Any) -> Picture:
    from preflight.measure import drawing
    from preflight.measure.drawing.labels import Labels
    from preflight.measure.drawing.sampling import Drawable

    request = msgspec.convert(payload, PictureRequest)
    image = Drawable(request.image[1], functools.partial(_slabs, *request.image)) if request.image else None
    sources = []
    with np.errstate(all="ignore"):
        for source, volume in request.labels:
            if own := [one for one in request.repairs if (one.path, one.key) == (volume.path, volume.key)]:
                sources.append(Drawable(*_repaired(source, volume, own, request.partners)))
            else:
                sources.append(Drawable(volume, functools.partial(_slabs, source, volume)))
        return drawing.draw(image, Labels(sources, request.classes, request.structures), request.look)


def _repaired(
    request: ReadRequest, volume: Volume, repairs: Sequence[Any], partners: Mapping[str, Volume]
) -> tuple[Volume, Callable[[], Generator[NDArray[Any], None, None]]]:
    """A label and its slabs as `preflight fix` would leave them. Unlike drawing, this holds it in memory."""
    from preflight.rewriting import files, transforms
    from preflight.rewriting.voxels import Refused

    if math.prod(volume.shape) > _MOST_REPAIRED_VOXELS:
        raise ValueError(f"the label has over {_MOST_REPAIRED_VOXELS:,} voxels")
    path, format, members = source_of(request)
    try:
        voxels = files.load(files.Source(path, format, volume, members), worker.tick)
        for repair in repairs:
            voxels = transforms.repaired(voxels, repair, partners)
    except Refused as refusal:
        raise ValueError(f"preflight fix would refuse it: {refusal}") from None
    flat = voxels.values().ravel("F" if volume.first_axis_fastest else "C")
    slabs = functools.partial(in_slabs, flat)
    return measure(Stream(replace(voxels.header, dtype=flat.dtype.name), slabs())), slabs


def _slabs(request: ReadRequest, volume: Volume) -> Generator[NDArray[Any], None, None]:
    path, format, members = source_of(request)
    if not all(file.is_file() for file in members or [path]):
        raise FileNotFoundError(f"{volume.path} is gone")
    items: Iterator[Item]
    if format.name == "hdf5":
        from preflight.formats.hdf5.reader import read as read_hdf5

        items = read_hdf5(path, volume.key)
    else:
        items = contents(path, format, members)
    for item in items:
        if not isinstance(item, Stream):
            continue
        if item.header.key != volume.key:
            if format.name not in _RANDOM_ACCESS:
                deque(item.slabs, maxlen=0)
        elif math.prod(item.header.shape) == math.prod(volume.shape):
            for slab in item.slabs:
                worker.tick()
                yield np.ravel(slab)
            return
    raise ValueError(f"{volume.where} has changed since it was scanned")


def source_of(request: ReadRequest) -> tuple[Path, Format, list[Path]]:
    path, *members = (Path(os.fsdecode(path)) for path in (request.path, *request.members))
    formats = _registry(request.plugins.sources).formats if request.plugins and request.plugins.sources else _FORMATS
    return path, formats[request.format], members


@functools.cache
def _registry(plugins: tuple[str, ...]) -> "Registry":
    from preflight.plugins.registry import Registry

    registry = Registry()
    for plugin in plugins:
        registry.load(plugin)
    for plugin, reason in registry.failures.items():
        raise ImportError(f"the plugin {plugin} did not load in a worker: {reason}")
    return registry


def _measure_and_judge(
    name: str,
    checks: Sequence[tuple["Check", Mapping[str, Any]]],
    results: list[VoxelResult],
    stream: Stream,
    on_block: Callable[[int], None],
) -> Volume:
    """Measure as usual while keeping the voxels, so that the file is still read once."""
    header = stream.header
    size = math.prod(header.shape)
    if size > MOST_VOXELS:
        reason = f"an array has over {MOST_VOXELS:,} voxels"
        results += [VoxelResult(check.id, header.key, [], (reason, check.id, True)) for check, _ in checks]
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


def _judge(check: "Check", options: Mapping[str, Any], volume: Volume, voxels: NDArray[Any]) -> VoxelResult:
    findings = []
    try:
        for finding in check.function(volume, voxels, **options) or ():
            if not isinstance(finding, Finding):
                raise TypeError(f"a check must yield Finding objects, not {type(finding).__name__}")
            severity = Severity(finding.severity) if finding.severity else None
            message, fix = encodable(str(finding.message)), None if finding.fix is None else encodable(str(finding.fix))
            at = finding.at.plain() if finding.at else None
            causes = tuple(map(str, finding.explained_by))
            findings.append((message, fix, severity, at, causes, plain_repairs(finding.repairs)))
    except Skip as skip:
        return VoxelResult(check.id, volume.key, findings, skip=(str(skip.reason), skip.unchecked, skip.applies))
    except (Exception, SystemExit) as error:
        return VoxelResult(check.id, volume.key, findings, crash=encodable(f"{describe(error)} ({volume.where})"))
    return VoxelResult(check.id, volume.key, findings)
