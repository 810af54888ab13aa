"""Which cases are exported, and how the arrays of each come onto one grid."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from preflight.model.dataset import Case, Dataset
from preflight.model.geometry import Geometry
from preflight.model.volume import Volume

SAME_PLACE = 0.01
"""In voxels. A header that is so close to its image's is replaced by that."""
_NO_TRUE_GRID = ("missing-slice", "uneven-gaps", "tilt", "no-geometry")
_OTHER_UNITS = ("meter", "micron")


class Obstacle(Exception):
    """Why a case cannot be exported, and what would help. One that only awaits a decision is not `droppable`."""

    def __init__(self, message: str, fix: str, *, droppable: bool = True) -> None:
        super().__init__(message)
        self.message, self.fix, self.droppable = message, fix, droppable


class Placed(NamedTuple):
    """An array, read so that it lies on the grid of its case."""

    volume: Volume
    channel_axis: int | None
    geometry: Geometry | None
    orientation: str | None = None
    transposed: bool = False

    @property
    def channel_count(self) -> int:
        return 1 if self.channel_axis is None else self.volume.shape[self.channel_axis]


@dataclass(frozen=True)
class Sample:
    case: Case
    shape: tuple[int, ...]
    stacked: bool
    """Each index of the first axis becomes a case of its own."""
    images: tuple[Placed, ...]
    labels: tuple[Placed, ...]

    @property
    def rank(self) -> int:
        return len(self.shape) - self.stacked

    @property
    def bare(self) -> bool:
        return self.images[0].geometry is None


def sample_of(case: Case, dataset: Dataset, *, stacked: bool) -> Sample:
    _check_whole(case, dataset)
    if case.images[0].geometry:
        images, labels = ([_beside(case.images[0], volume) for volume in own] for own in (case.images, case.labels))
        _check_masks(labels)
        return Sample(case, case.images[0].spatial_shape, False, tuple(images), tuple(labels))
    image = case.images[0]
    for shape in (image.spatial_shape, *(s for label in case.labels[:1] for s in (label.spatial_shape, label.shape))):
        found = [placed for volume in (*case.images, *case.labels) if (placed := _bare_on(shape, volume))]
        if len(found) == len(case.images) + len(case.labels):
            stacked = stacked and len(_squeezed(shape[1:])) > 1
            grid = (*shape[:stacked], *_squeezed(shape[stacked:]))
            return Sample(case, grid, stacked, tuple(found[: len(case.images)]), tuple(found[len(case.images) :]))
    shapes = ", ".join(dict.fromkeys("x".join(map(str, volume.shape)) for volume in (*case.images, *case.labels)))
    raise Obstacle(f"its arrays do not lie on one grid: their shapes are {shapes}", "Give them one shape.")


def without_slices_of_volumes(samples: Sequence[Sample]) -> list[Sample]:
    """A dataset may hold each scan twice: whole, and slice by slice."""
    whole = {(sample.case.scan or sample.case.id, bool(sample.labels)) for sample in samples if sample.rank == 3}
    return [sample for sample in samples if sample.rank != 2 or (sample.case.scan, bool(sample.labels)) not in whole]


def usual_rank(samples: Iterable[Sample]) -> int:
    scans = {(sample.case.scan or sample.case.id, sample.rank) for sample in samples if sample.labels}
    counts = Counter(rank for _, rank in scans)
    return max((3, 2), key=lambda rank: counts[rank])


def with_rank(sample: Sample, rank: int) -> Sample:
    if sample.rank == rank:
        return sample
    if (sample.rank, rank) == (2, 3) and sample.bare and not sample.stacked:
        stored = sample.images[0].volume.spatial_shape
        if len(stored) == rank and _squeezed(stored) == sample.shape:  # a volume of one slice
            return replace(sample, shape=stored)
    message = f"its image has {sample.rank} axes of space, and the dataset is exported with {rank}"
    raise Obstacle(message, "nnU-Net takes 2D or 3D cases, not both. Leave one kind out with --exclude.")


def _check_whole(case: Case, dataset: Dataset) -> None:
    """Whatever the policy waives."""
    stored = [dataset.files[path] for path in case.files if path not in case.helper_files]
    unread = any(not file.readable for file in stored)
    if not case.images or (not case.complete and (case.labels or unread)):
        raise Obstacle("an image or a label of it is missing or cannot be read", "Supply the file.")
    for file in (dataset.files[image.path] for image in case.images):
        for fault in file.dicom.faults if file.dicom and file.dicom.kind == "series" else ():
            if fault.kind in _NO_TRUE_GRID:
                fix = "Export the series again from its source, or resample it yourself: preflight does not."
                raise Obstacle(f"its slices do not lie on a regular grid: {fault.detail}", fix)


def _check_masks(labels: Sequence[Placed]) -> None:
    """One label that lies elsewhere keeps its header, for the scan of the export to judge. Several become one."""
    grids = {(label.geometry, tuple(sorted(_squeezed(label.volume.spatial_shape)))) for label in labels}
    if len(grids) > 1:
        raise Obstacle("its masks lie on different grids", "Repair their headers, or resample them to the image.")


def _grid(volume: Volume) -> Geometry | None:
    """In millimetres, into which only SimpleITK converts."""
    if volume.nifti and volume.nifti.units in _OTHER_UNITS:
        return volume.reading("SimpleITK").geometry or volume.geometry
    return volume.geometry


def _beside(image: Volume, volume: Volume) -> Placed:
    grid, own, shape = _grid(image), _grid(volume), image.spatial_shape
    assert grid is not None
    if own is None:
        return _bare_beside(grid, shape, volume)
    if own.orientation != grid.orientation and len(volume.spatial_shape) == len(shape):
        turned_shape, turned = own.reoriented(volume.spatial_shape, grid.orientation)
        if turned_shape[: len(shape)] == shape and grid.corner_shift(turned, shape) <= SAME_PLACE:
            return Placed(volume, volume.channel_axis, grid, grid.orientation)
    is_same = volume.spatial_shape == shape and grid.corner_shift(own, shape) <= SAME_PLACE
    return Placed(volume, volume.channel_axis, grid if is_same else own)


def _bare_beside(grid: Geometry, shape: tuple[int, ...], volume: Volume) -> Placed:
    """A picture has its rows first. An array may have been saved in either order."""
    straight, backwards = _bare_on(shape, volume), _bare_on(shape[::-1], volume)
    is_picture = volume.path.lower().endswith((".png", ".bmp", ".gif", ".tif", ".tiff", ".jpg", ".jpeg"))
    if backwards and (is_picture or not straight):
        return backwards._replace(geometry=grid, transposed=True)
    if straight and not backwards:
        return straight._replace(geometry=grid)
    message = f"{volume.where} has no header, and its shape does not tell how it lies on the image"
    raise Obstacle(message, "Save it as NIfTI with the header of its image.")


def _bare_on(shape: tuple[int, ...], volume: Volume) -> Placed | None:
    """Which axis holds the channels of an array without a header shows only beside its partners."""
    if volume.geometry:
        fits = _squeezed(volume.spatial_shape[::-1]) == _squeezed(shape)
        is_straight = not fits and _squeezed(volume.spatial_shape) == _squeezed(shape)
        return Placed(volume, volume.channel_axis, None, transposed=fits) if fits or is_straight else None
    axes = (volume.channel_axis,) if volume.colour else (volume.channel_axis, None, len(volume.shape) - 1, 0, 1)
    for axis in axes:
        rest = [length for n, length in enumerate(volume.shape) if n != axis]
        if _squeezed(rest) == _squeezed(shape):
            return Placed(volume, axis, None)
    return None


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
