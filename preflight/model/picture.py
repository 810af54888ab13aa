"""Slices of a case, drawn by a worker for the HTML report."""

from typing import Literal

from preflight.model.fact import Fact


class Look(Fact, kw_only=True):
    """What a picture is to show, and how large."""

    pixels: int
    """Of its longest side."""
    most_bytes: int
    channel: int | None = None
    """Of an image that has several in one file."""
    plane: tuple[int, int] | None = None
    """An axis and an index along it, through which a view must pass."""
    seeks: Literal["not-finite", "highest", "lowest"] | None = None
    """A voxel of the image, through which all views must pass."""
    tissue: tuple[float, float] | None = None
    """The usual intensities under the dataset's labels, which the window of a CT must hold."""
    reorients: bool = False
    """The trainer's reader pairs a label with its image by their headers."""


class View(Fact, kw_only=True):
    """One slice. Its layers are stretched to `width` by `height`."""

    caption: str
    width: int
    height: int
    sides: str = ""
    """The anatomical directions of the left, right, top and bottom edges, where the file has a geometry."""
    image: bytes
    """WebP."""
    overlay: bytes = b""
    """Transparent outside the label; empty where nothing is labelled."""
    by_header: bytes | None = None
    """The overlay with the label where its header puts it, if that is somewhere else."""
    marker: tuple[float, float] | None = None
    """A faulty voxel, in per cent from the left and from the top."""


class Picture(Fact, kw_only=True):
    views: tuple[View, ...]
    """The label lies on the image as training will pair them."""
    tile: int = 0
    """The view that stands for the case on the contact sheet."""
    legend: dict[str, str] = {}
    """The colour of each class in view, by name."""
    source: str = ""
    """The volume and channel that are shown."""
    window: tuple[float, float] | None = None
    """The intensities that are black and white."""
    notes: tuple[str, ...] = ()


class CasePictures(Fact, kw_only=True):
    own: tuple[Picture, ...] = ()
    """One, or one for each channel and slice that holds a fault."""
    repaired: dict[str, Picture] = {}
    """With the label as the repair of each check would leave it."""
    typical: tuple[str, int] | None = None
    """The key in `Pictures.typical` of the case to compare it with."""
    failures: tuple[str, ...] = ()
    """What could not be drawn, and why."""


class Pictures(Fact, kw_only=True):
    cases: dict[str, CasePictures] = {}
    """By id, those that matter most first."""
    typical: dict[tuple[str, int], Picture] = {}
    """By case id and channel."""
