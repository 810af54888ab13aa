"""Slices of a case, drawn by a worker for the HTML report."""

from preflight.model.fact import Fact


class View(Fact, kw_only=True):
    """One slice. Both layers are stretched to `width` by `height`, which are in true proportions."""

    caption: str
    width: int
    height: int
    sides: str = ""
    """The anatomical directions of the left, right, top and bottom edges, where the file has a geometry."""
    image: bytes
    """PNG or JPEG."""
    overlay: bytes = b""
    """A PNG that is transparent outside the label; empty where nothing is labelled."""


class Picture(Fact, kw_only=True):
    views: tuple[View, ...]
    """The label lies on the image as training will pair them."""
    by_header: tuple[View, ...] = ()
    """The same slices with the label where its header puts it, if that is somewhere else."""
    legend: dict[str, str] = {}
    """The colour of each class in view, by name."""
    source: str = ""
    """The volume that is shown."""
    to_scale: bool = True
    """False where the file has no usable spacing, so that voxels are drawn as cubes."""


class Pictures(Fact, kw_only=True):
    """By case id."""

    flagged: dict[str, Picture] = {}
    sheet: dict[str, Picture] = {}
    """One small slice each of cases spread evenly over the dataset."""
    failures: dict[str, str] = {}
    """Why a flagged case could not be drawn."""
