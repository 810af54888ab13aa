"""Verify the checkpoints that a training would load, without unpickling them."""

import os
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Literal

from preflight.formats.pkl import outline
from preflight.model.nnunet.commands import Checkpoint, Run
from preflight.model.plugin import Unreadable
from preflight.nnunet.arguments import TrainCall
from preflight.nnunet.folders import free_space
from preflight.nnunet.preprocessed.plans import changed_settings

_FINAL, _BEST = "checkpoint_final.pth", "checkpoint_best.pth"
_RESUME_ORDER = (_FINAL, "checkpoint_latest.pth", _BEST)

_LEGACY_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
"""What torch.save began with before it wrote zip files."""
_LARGEST_PICKLE = 64 << 20
_MOST_NEIGHBOURS = 8


def inspect_run(call: TrainCall, folder: Path, plans: Path) -> Run:
    existing = tuple(name for name in _RESUME_ORDER if os.path.isfile(folder / name))
    mode = _mode(call)
    paths = {
        "fresh": [],
        "continue": [folder / name for name in existing[:1]],
        "validate": [folder / _FINAL, *([folder / _BEST] if call.with_best else [])],
        "pretrained": [Path(os.path.abspath(call.pretrained or ""))],
    }[mode]
    loaded = tuple(map(verify, paths))
    unusable = next((Path(found.path) for found in loaded if found.damage or found.size is None), None)
    resumes = mode in ("continue", "validate") and bool(existing)
    return Run(
        folder=str(folder),
        mode=mode,
        saves=not call.unsaved and not call.validate,
        existing=existing,
        loaded=loaded,
        sound=_valid_neighbours(unusable) if unusable else (),
        replanned=changed_settings(folder.parent / "plans.json", plans, call.configuration) if resumes else (),
        free_disk=free_space(folder),
    )


def verify(path: Path) -> Checkpoint:
    if not os.path.isfile(path):
        return Checkpoint(path=str(path))
    found = partial(Checkpoint, path=str(path), size=path.stat().st_size)
    try:
        verified, keys = _read(path)
    except Unreadable as fault:
        return found(damage=fault.detail)
    except OSError as error:
        return found(damage=f"cannot be read: {error.strerror or error}")
    return found(verified=verified, keys=keys)


def _mode(call: TrainCall) -> Literal["fresh", "continue", "validate", "pretrained"]:
    if call.resume or call.validate:
        return "continue" if call.resume else "validate"
    return "fresh" if call.pretrained is None else "pretrained"


def _valid_neighbours(path: Path) -> tuple[str, ...]:
    """The newest first."""
    others = [other for other in path.parent.glob("*.pth") if other != path and other.is_file()]
    others.sort(key=lambda other: -other.stat().st_mtime)
    return tuple(found.path for found in map(verify, others[:_MOST_NEIGHBOURS]) if found.verified)


def _read(path: Path) -> tuple[bool, tuple[str, ...] | None]:
    with path.open("rb") as stream:
        head = stream.read(32)
    if _LEGACY_MAGIC in head:
        return False, None
    if not head.startswith(b"PK"):
        raise Unreadable("wrong-content", "not a torch checkpoint" if head else "empty (0 bytes)")
    if not zipfile.is_zipfile(path):
        raise Unreadable("truncated", f"truncated after {path.stat().st_size:,} bytes: the zip directory is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise Unreadable("corrupt", f"damaged: {error}") from None


def _read_archive(archive: zipfile.ZipFile) -> tuple[bool, tuple[str, ...] | None]:
    entries = archive.infolist()
    pickled = next((entry for entry in entries if entry.filename.endswith("/data.pkl")), None)
    if pickled is None:
        raise Unreadable("wrong-content", "a zip file, but not a torch checkpoint")
    if not any(entry.CRC for entry in entries):  # torch can be told to leave the checksums out
        return False, None
    if damaged := archive.testzip():
        raise Unreadable("corrupt", f"damaged: the CRC of {damaged.partition('/')[2]} does not match")
    found = outline(archive.read(pickled)) if pickled.file_size <= _LARGEST_PICKLE else None
    return True, tuple(found.keys) if found and found.keys is not None else None
