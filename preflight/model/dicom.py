"""What the tags of DICOM files say. UIDs and patient ids are held as digests, and no identifying value is held."""

from typing import Literal

from preflight.model.fact import Fact

FaultKind = Literal[
    "missing-slice",
    "uneven-gaps",
    "duplicate-slice",
    "phases",  # every position occurs several times
    "time-series",  # likewise, in a kind of scan that is meant to repeat
    "odd-slice",  # of another orientation, size or pixel spacing than the rest
    "no-geometry",
    "tilt",
    "negative-spacing",
    "name-order",
    "number-order",
    "frame-order",
    "frame-rescale",
    "rescale",  # the values do not fit the type of the first slice
    "bit-depth",
    "wrong-reference",  # a label of another patient or frame of reference, or one that does not fit the grid
    "absent-reference",  # a label that names slices which are not there
    "by-position",  # a label that shares only a series UID or a frame of reference with its series
    "beyond",  # a label that lies where its series has no voxel
    "empty-structure",
    "contours",
]


class DicomFault(Fact, array_like=True):
    kind: FaultKind
    detail: str
    members: tuple[int, ...] = ()
    """The files at fault, as indices into `DataFile.members`."""
    slice: int | None = None


class Dicom(Fact, kw_only=True, omit_defaults=True):
    """A series, a single picture, a label, or an object without training data."""

    kind: Literal["series", "picture", "label", "other"]
    title: str
    """What to call it: "RT Structure Set", "localiser"."""
    modality: str = ""
    description: str = ""
    """The SeriesDescription, without the patient's name and id."""
    accessory: bool = False
    """A localiser or a screen capture."""
    patient: str = ""
    study: str = ""
    frame: str = ""
    """The frame of reference."""
    series: str = ""
    instances: tuple[str, ...] = ()
    """The images that it holds; for a label, those that it refers to."""
    referenced_series: tuple[str, ...] = ()
    frames: int = 0
    """Of an enhanced multi-frame file."""
    photometric: tuple[str, ...] = ()
    compression: tuple[str, ...] = ()
    """The UIDs of the transfer syntaxes that need a decoder."""
    identifying: tuple[str, ...] = ()
    """The keywords of the tags that name or date a person."""
    overlaps: tuple[tuple[str, str, int], ...] = ()
    """Of a label: two structures and the voxels that they share, most first."""
    shared_voxels: int = 0
    """Those that lie in more than one structure."""
    faults: tuple[DicomFault, ...] = ()
