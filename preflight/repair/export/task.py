"""What a worker is asked to write."""

from preflight.model.fact import Fact
from preflight.model.geometry import Geometry
from preflight.model.volume import Volume
from preflight.reading.task import ReadRequest

WRITE_TASK = "preflight.repair.export.worker_tasks:write"
COLOURS_TASK = "preflight.repair.export.worker_tasks:colours"
MOST_COLOURS = 64
RGB = (0, 1, 2)


class Part(Fact, kw_only=True):
    """An array of the source, and how it comes onto the grid of its case."""

    source: ReadRequest
    header: Volume
    channel_axis: int | None = None
    orientation: str | None = None
    """The one to store it in, where that is not its own."""
    transposed: bool = False
    as_rgb: bool = False
    """Through its palette, or from another colour space."""


class Output(Fact, kw_only=True):
    paths: tuple[bytes, ...]
    """One, or one for each sample of a stack."""
    geometry: Geometry | None
    """None for a picture."""


class ImageFile(Fact, kw_only=True):
    output: Output
    channels: tuple[int, ...]
    """One, or three for a picture in colour."""


class Mask(Fact, kw_only=True):
    """What one array adds to the label map."""

    part: Part
    values: dict[int, int] = {}
    """For a map of classes: the class of each value or colour."""
    layers: tuple[int, ...] = ()
    """Otherwise the class of each layer. 0 leaves it out."""


class Job(Fact, kw_only=True):
    """One case. Files that need no change are not in it."""

    shape: tuple[int, ...]
    stacked: bool
    bare: bool
    """Its image has no header, so its axes are in NumPy's order."""
    images: tuple[tuple[Part, tuple[ImageFile, ...]], ...]
    masks: tuple[Mask, ...]
    label: Output | None
    order: tuple[int, ...]
    """Every class. Where two overlap, the later one wins."""


class Written(Fact):
    refusal: str | None = None
    overlap: tuple[int, int, int] | None = None
    """Two classes that overlap, and the number of voxels that any class lost."""
    disk_error: str | None = None
