"""What the JSON report keeps of each case, so that a later scan can be compared with it. It holds no voxel values.

Saved reports must open in every later release, so these fields only grow.
"""

import msgspec

Triple = tuple[float, float, float]


class _Saved(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    pass


class ClassProfile(_Saved, frozen=True, kw_only=True):
    value: float
    voxels: int
    box: tuple[tuple[int, int], ...] = ()
    centroid: tuple[float, ...] = ()
    samples: int = 0
    """How many positions `brightness` was taken at."""
    brightness: tuple[tuple[float, float], ...] = ()
    """For the first channels: the mean and the deviation of the image's ranks under the class, from 0 to 1."""


class ArrayProfile(_Saved, frozen=True, kw_only=True):
    """An image or a label."""

    path: str
    key: str | None = None
    name: str | None = None
    digest: str
    """Of the values, whatever the format, dtype or compression."""
    shape: tuple[int, ...]
    dtype: str
    first_axis_fastest: bool = False
    channel_axis: int | None = None
    spacing: Triple | None = None
    origin: Triple | None = None
    axes: tuple[Triple, Triple, Triple] | None = None
    minimum: float
    maximum: float
    percentiles: tuple[float, ...] = ()
    """Of an image: at 0.5, 5, 25, 50, 75, 95 and 99.5 per cent."""
    signature: bytes = b""
    """Of an image: its coarsest shapes, by which a near copy is known."""
    classes: tuple[ClassProfile, ...] = ()
    """Of a label, without the background."""


class CaseProfile(_Saved, frozen=True, kw_only=True):
    id: str
    patient: str | None = None
    scan: str | None = None
    images: tuple[ArrayProfile, ...] = ()
    labels: tuple[ArrayProfile, ...] = ()


class Profile(_Saved, frozen=True, kw_only=True):
    folder: str
    """A digest of the dataset's path, which tells a later scan of the same folder."""
    channels: tuple[str, ...] = ()
    classes: dict[int, str] = {}
    patients_known: bool = False
    cases: tuple[CaseProfile, ...] = ()
