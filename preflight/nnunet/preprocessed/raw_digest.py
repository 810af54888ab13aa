"""The digest of the raw data that a fingerprint was made from, which preflight keeps beside it."""

import hashlib
import os
from pathlib import Path

import msgspec

from preflight.layouts.common.documents import MOST_BYTES, first_bytes
from preflight.model.dataset import Dataset
from preflight.model.file import DataFile
from preflight.nnunet.preprocessed.fingerprint import FINGERPRINT

RAW_DIGEST = "preflight_raw_digest.json"
_VERSION = 1


class Entry(msgspec.Struct, frozen=True, array_like=True):
    case: str
    size: int
    modified: int
    grid: str
    """The shape, the spacing and the orientation, as a person would read them."""
    values: str


class RawDigest(msgspec.Struct, frozen=True):
    reader: str | None
    files: dict[str, Entry]
    sidecars: dict[str, tuple[float, ...] | None] = {}
    """The spacing that a TIFF file's sidecar gives."""
    fingerprint: str = ""
    """The hash of the fingerprint that it belongs to."""
    version: int = _VERSION


def digest_of(dataset: Dataset) -> RawDigest:
    training = [case for case in dataset.cases if not case.test]
    return RawDigest(
        dataset.reader.name if dataset.reader else None,
        {path: entry_of(case.id, dataset.files[path], Path(dataset.root)) for case in training for path in case.files},
        {path: spacing for case in training for path, spacing in case.sidecar_spacings.items()},
    )


def entry_of(case: str, file: DataFile, root: Path) -> Entry:
    grid = values = ""
    if volume := file.volume():
        values, grid = volume.stats.digest, f"shape {' x '.join(map(str, volume.shape))}"
        if volume.geometry:
            spacing = " x ".join(f"{size:.6g}" for size in volume.as_read_by("SimpleITK").spacing or ())
            grid += f", spacing {spacing}, {volume.geometry.orientation}"
    return Entry(case, file.size, modified(root / file.path), grid, values)


def difference(before: Entry, now: Entry) -> str | None:
    if before.grid != now.grid:
        return f"changed from {before.grid} to {now.grid or 'something unreadable'}"
    return "its voxel values have changed" if before.values != now.values else None


def status_of(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def modified(path: Path) -> int:
    """In nanoseconds; 0 for what is not there."""
    return status.st_mtime_ns if (status := status_of(path)) else 0


def load_digest(folder: Path) -> RawDigest | None:
    """None where there is none, or where nnU-Net has since made a fingerprint without preflight."""
    try:
        digest = msgspec.json.decode(first_bytes(folder / RAW_DIGEST, MOST_BYTES), type=RawDigest)
        current = digest.version == _VERSION and digest.fingerprint == _fingerprint_hash(folder)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return None
    return digest if current and modified(folder / FINGERPRINT) <= modified(folder / RAW_DIGEST) else None


def save_digest(digest: RawDigest, folder: Path) -> None:
    """Bind it to the fingerprint that is there now. Raises OSError."""
    bound = msgspec.structs.replace(digest, fingerprint=_fingerprint_hash(folder))
    (folder / RAW_DIGEST).write_bytes(msgspec.json.encode(bound))
    if modified(folder / RAW_DIGEST) < (made := modified(folder / FINGERPRINT)):  # clocks differ across a cluster
        os.utime(folder / RAW_DIGEST, ns=(made, made))


def _fingerprint_hash(folder: Path) -> str:
    return hashlib.sha256(first_bytes(folder / FINGERPRINT, MOST_BYTES)).hexdigest()
