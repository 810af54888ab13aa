"""nnU-Net's dataset_fingerprint.json, and the digest of its raw data that preflight keeps beside it."""

import hashlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from preflight.layouts.common import disk
from preflight.layouts.common.documents import MOST_BYTES
from preflight.model.dataset import Case, Dataset, Reader
from preflight.model.file import DataFile
from preflight.model.lists import grouped
from preflight.model.nnunet.preprocessed import Change, Configuration
from preflight.nnunet.preprocessed.plans import Intensities, convert, load_json
from preflight.nnunet.resampling import Extent, Shape, extent_of, new_shape

FINGERPRINT = "dataset_fingerprint.json"

_Axes = list[tuple[int, float]]
RAW_DIGEST = "preflight_raw_digest.json"
_VERSION = 1


class Fingerprint(msgspec.Struct, frozen=True):
    spacings: list[tuple[float, float, float]]
    shapes_after_crop: list[tuple[int, int, int]]
    foreground_intensity_properties_per_channel: Intensities = {}

    def __len__(self) -> int:
        return len(self.spacings)


def read_fingerprint(folder: Path) -> Fingerprint:
    """Raises ValueError."""
    found: Fingerprint = convert(load_json(folder / FINGERPRINT), Fingerprint)
    if len(found.shapes_after_crop) != len(found) or not all(0 < s < math.inf for row in found.spacings for s in row):
        raise ValueError("is not as nnU-Net writes it: expected a spacing above 0 and a shape for each case")
    return found


def planned_shapes(fingerprint: Fingerprint, configuration: Configuration) -> set[Shape]:
    """The shapes that preprocessing gives the cases."""
    shapes = set()
    for spacing, shape in zip(fingerprint.spacings, fingerprint.shapes_after_crop, strict=True):
        old = [spacing[axis] for axis in configuration.transpose]
        new = (old[0], *configuration.spacing)[-3:]
        shapes.add(new_shape([shape[axis] for axis in configuration.transpose], old, new))
    return shapes


def unexplained(
    fingerprint: Fingerprint, ids: Sequence[str], cases: Mapping[str, Case], reader: Reader | None
) -> Iterator[Change]:
    """Those of `cases` whose spacing and shape the fingerprint does not hold. `ids` are all that the dataset has."""
    entries = dict(enumerate(map(_axes, fingerprint.shapes_after_crop, fingerprint.spacings)))
    moved: list[tuple[Case, Extent]] = []
    # The order is that of the sorted ids, unless dataset.json lists the cases in another.
    for position, id in enumerate(sorted(ids)):
        case = cases.get(id)
        if case and (extent := _comparable_extent(case, reader)):
            if position in entries and _agree(entries[position], extent, case):
                del entries[position]
            else:
                moved.append((case, extent))
    spare = grouped(entries.values(), _lengths)
    for case, extent in moved:
        alike = spare[_lengths(_axes(extent.cropped, extent.spacing))]
        match = next((index for index, axes in enumerate(alike) if _agree(axes, extent, case)), None)
        if match is None:
            yield Change("certain", case.images[0].path, _describe(extent, case, bool(alike)), case.id)
        else:
            del alike[match]


def _comparable_extent(case: Case, reader: Reader | None) -> Extent | None:
    """SimpleITK reads NaN and Inf as 0, which can move the crop."""
    if not case.complete or any(image.stats.nan or image.stats.infinite for image in case.images):
        return None
    return extent_of(case, reader)


def _axes(shape: Sequence[int], spacing: Sequence[float]) -> _Axes:
    """In no particular order, since a reader of the user's own may choose any."""
    return sorted((length, size) for length, size in zip(shape, spacing, strict=True) if length > 1)


def _lengths(axes: _Axes) -> Shape:
    return tuple(length for length, _ in axes)


def _agree(recorded: _Axes, extent: Extent, case: Case) -> bool:
    found = _axes(extent.cropped, extent.spacing)
    if _lengths(recorded) != _lengths(found):
        return False
    if case.images[0].geometry is None and not any(case.sidecar_spacings.values()):
        return True
    return all(math.isclose(a, b, rel_tol=1e-4) for (_, a), (_, b) in zip(recorded, found, strict=True))


def _describe(extent: Extent, case: Case, shape_is_known: bool) -> str:
    rank = len(case.images[0].spatial_shape)
    if shape_is_known:
        spacing = " x ".join(f"{size:.4g}" for size in extent.spacing[::-1][:rank])
        return f"its spacing is now {spacing}, which is not what the fingerprint holds"
    shape = " x ".join(map(str, extent.cropped[::-1][:rank]))
    return f"its shape after cropping is now {shape}, which is not what the fingerprint holds"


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
        digest = msgspec.json.decode(disk.first_bytes(folder / RAW_DIGEST, MOST_BYTES), type=RawDigest)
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
    return hashlib.sha256(disk.first_bytes(folder / FINGERPRINT, MOST_BYTES)).hexdigest()
