"""What a worker does for `preflight fix`."""

import errno
import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from isal import igzip

from preflight.formats import BUILT_IN_FORMATS
from preflight.formats.gzip_stream import GZIP_MAGIC
from preflight.model import repairs
from preflight.model.lists import grouped
from preflight.model.volume import Volume
from preflight.processes.worker import tick
from preflight.repair.task import Rewrite, Rewritten
from preflight.rewriting import containers, files
from preflight.rewriting.transforms import repaired, with_channels
from preflight.rewriting.voxels import Refused, Voxels

_FORMATS = {format.name: format for format in BUILT_IN_FORMATS}
_WITH_GEOMETRY = (".nii", ".gz", ".hdr", ".nrrd", ".nhdr", ".mha", ".mhd", ".gipl")
_MOST_GZIP_LAYERS = 4
_BLOCK_BYTES = 1 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def rewrite(payload: Any) -> Rewritten:
    job = msgspec.convert(payload, Rewrite)
    path, *outputs = (Path(os.fsdecode(path)) for path in (job.path, *job.outputs))
    by_key = grouped((r for r in job.repairs if isinstance(r, repairs.ArrayRepair)), lambda repair: repair.key)
    key = None

    def changed(header: Volume) -> Voxels:
        nonlocal key
        key, voxels = header.key, files.load(files.Source(path, _FORMATS[job.format], header), tick)
        for repair in by_key[key] or by_key[None]:  # a file's only array needs no key
            voxels = repaired(voxels, repair, job.partners)
        return voxels

    try:
        if any(isinstance(repair, repairs.Recompress) for repair in job.repairs):
            _recompress(path, outputs[0])
        elif job.format in files.CONTAINERS:
            if outputs[1:] or outputs[0].suffix.lower() != path.suffix.lower():
                raise Refused("its arrays cannot be converted to another format")
            write = containers.write_hdf5 if job.format == "hdf5" else containers.write_npz
            write(path, outputs[0], {str(h.key): partial(changed, h) for h in job.headers}, _moves(job), tick)
        else:
            _save(changed(job.headers[0]), files.Source(path, _FORMATS[job.format], job.headers[0]), outputs)
    except Refused as refusal:
        return Rewritten(str(refusal), key)
    except Exception as error:
        if text := disk_error(error, outputs[0].parent):
            return Rewritten(disk_error=text)
        raise
    return Rewritten()


def disk_error(error: Exception, folder: Path) -> str | None:
    """The system's words, where the error came of a full disk. ITK and HDF5 say it in their own."""
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return os.strerror(error.errno)
    return os.strerror(errno.ENOSPC) if shutil.disk_usage(folder).free < _BLOCK_BYTES else None


def _moves(job: Rewrite) -> dict[str, str | None]:
    moves: dict[str, str | None] = {}
    for repair in job.repairs:
        if isinstance(repair, repairs.Exchange):
            moves |= {str(repair.key): repair.other_key, str(repair.other_key): repair.key}
        elif isinstance(repair, repairs.RenameKey | repairs.Remove):
            moves[str(repair.key)] = getattr(repair, "to", None)
    return moves


def _recompress(path: Path, output: Path) -> None:
    from preflight.rewriting.nifti import compressed

    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        for _ in range(_MOST_GZIP_LAYERS):
            if stream.peek(2).startswith(GZIP_MAGIC):
                stream = stack.enter_context(igzip.IGzipFile(fileobj=stream, mode="rb"))
        target = stack.enter_context(output.open("wb"))
        if output.suffix.lower() == ".gz":
            target = stack.enter_context(compressed(target))
        while block := stream.read(_BLOCK_BYTES):
            target.write(block)
            tick()


def _save(voxels: Voxels, source: files.Source, outputs: list[Path]) -> None:
    if source.header.geometry is None and outputs[0].suffix.lower() in _WITH_GEOMETRY:
        raise Refused("it has no spacing, and nothing says which of its axes is which")
    if outputs[1:] and len(outputs) != voxels.header.channel_count:
        raise Refused(f"it does not have {len(outputs)} channels")
    for channel, output in enumerate(outputs):
        files.save(with_channels(voxels, (channel,)) if outputs[1:] else voxels, output, source, tick)
