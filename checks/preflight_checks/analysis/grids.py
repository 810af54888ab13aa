"""How the grid of a label or channel differs from its image's. Each volume gets one diagnosis, the most specific."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from preflight import Case, Dataset, Geometry, Skip, Volume
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.roles import is_bare, library, reorients, volumes_of

Kind = Literal["shape", "axis-order", "lost", "spacing", "position"]

NEGLIGIBLE_VOXELS = 0.01
HALF_A_VOXEL = 0.5
_MOST_CHANNELS = 32
FEW_CHANNELS = 4
_WORLD_AXIS = {"R": 0, "L": 0, "A": 1, "P": 1, "S": 2, "I": 2}


class Difference(NamedTuple):
    kind: Kind
    case: Case
    volume: Volume
    reference: Volume
    voxels: float = math.inf
    """How far a corner moves."""


def of_kind(dataset: Dataset, kind: Kind) -> list[Difference]:
    pairs = (volumes_of(case) for case in dataset.cases)
    if kind == "shape" and not any(len(volumes) > 1 for volumes in pairs):
        raise Skip("no case has two arrays to compare")
    if kind != "shape" and not any(
        len(volumes) > 1 and volumes[0].geometry and volumes[1].geometry for volumes in pairs
    ):
        raise Skip("no case has two headers with geometry to compare")
    return [difference for difference in differences(dataset) if difference.kind == kind]


@once_per_dataset
def differences(dataset: Dataset) -> list[Difference]:
    reader, reorienting = library(dataset), reorients(dataset)
    return [difference for case in dataset.cases for difference in _within(case, reader, reorienting)]


@once_per_dataset
def off_grid(dataset: Dataset) -> set[str]:
    """The cases whose images and labels cannot be laid over one another, index by index."""
    serious = (found for found in differences(dataset) if found.voxels > HALF_A_VOXEL)
    return {found.case.id for found in serious if not any(found.volume is helper for helper in found.case.helpers)}


def _within(case: Case, reader: str | None, reorienting: bool) -> Iterator[Difference]:
    volumes = volumes_of(case)
    if len(volumes) < 2:
        return
    reference = volumes[0]
    if len(volumes) > 2 and _stands_alone(volumes[: len(case.images) + len(case.labels)]):
        reference = volumes[1]
    for volume in volumes:
        if volume is reference or _same_grid(volume, reference):
            continue
        if found := _compare(case, volume, reference, reader, reorienting):
            yield found


def _same_grid(one: Volume, other: Volume) -> bool:
    return one.shape == other.shape and one.geometry == other.geometry


def _stands_alone(volumes: Sequence[Volume]) -> bool:
    return len(volumes) > 2 and _same_grid(volumes[1], volumes[2]) and not _same_grid(volumes[0], volumes[1])


def _compare(case: Case, volume: Volume, reference: Volume, reader: str | None, reorienting: bool) -> Difference | None:
    own, wanted = volume.geometry, reference.geometry
    if own is None or wanted is None or _is_unusable(volume, reader) or _is_unusable(reference, reader):
        return None if shapes_agree(volume, reference) else Difference("shape", case, volume, reference)
    shape = padded(reference.spatial_shape)
    reordered = own.orientation != wanted.orientation
    if reordered:
        turned_shape, turned = reorient(volume, own, wanted.orientation)
        if turned_shape == shape and wanted.corner_shift(turned, shape) <= HALF_A_VOXEL:
            return Difference("axis-order", case, volume, reference)
        if reorienting:
            return _compare_headers(case, volume, reference, turned_shape == shape, turned, wanted)
    return _compare_headers(case, volume, reference, shapes_agree(volume, reference), own, wanted)


def _compare_headers(
    case: Case, volume: Volume, reference: Volume, same_shape: bool, own: Geometry, wanted: Geometry
) -> Difference | None:
    if not same_shape:
        return Difference("shape", case, volume, reference)
    shape = reference.spatial_shape
    shift = wanted.corner_shift(own, shape)
    sizes = list(zip(own.spacing, wanted.spacing, shape, strict=False))
    drift = max(abs(size - right) * length / (right or 1) for size, right, length in sizes)
    if max(shift, drift) > HALF_A_VOXEL:
        for blank, other in ((volume, reference), (reference, volume)):
            if _blankness(blank) > _blankness(other) and (drift <= HALF_A_VOXEL or has_unit_spacing(blank)):
                return Difference("lost", case, blank, other)
    if drift > HALF_A_VOXEL:
        return Difference("spacing", case, volume, reference, drift)
    # The tolerance is that of numpy.allclose, with which nnU-Net compares spacings.
    rounded = any(abs(size - right) > 1e-8 + 1e-5 * right for size, right, _ in sizes)
    if rounded and shift <= HALF_A_VOXEL:
        return Difference("spacing", case, volume, reference, drift)
    return Difference("position", case, volume, reference, shift) if shift > NEGLIGIBLE_VOXELS else None


def _is_unusable(volume: Volume, reader: str | None) -> bool:
    """Such a header has a finding of its own."""
    return bool(invalid_spacing(volume) or (reader and volume.readings and volume.reading(reader).refusal))


def invalid_spacing(volume: Volume) -> tuple[float, ...] | None:
    """The spacing as it is stored, if it is zero or no number along an axis of several voxels."""
    stored = volume.nifti.pixdim if volume.nifti else volume.spacing
    if stored and any(
        n > 1 and not 0 < abs(size) < math.inf for size, n in zip(stored, volume.spatial_shape, strict=False)
    ):
        return stored
    return None


def has_no_position(volume: Volume, origin_within: float = 1e-6) -> bool:
    """Whether the origin and direction are those that a library writes when it is given none."""
    if volume.nifti and not volume.nifti.qform_code and not volume.nifti.sform_code:
        return True
    grid = volume.geometry
    if grid is None or not all(abs(value) <= origin_within for value in grid.origin):
        return False
    return all(abs(axis[n]) > 1 - 1e-9 for n, axis in enumerate(grid.axes))


def has_unit_spacing(volume: Volume) -> bool:
    return all(abs(size - 1) < 1e-6 for size in volume.spacing or ())


def _blankness(volume: Volume) -> int:
    return 1 + has_unit_spacing(volume) if has_no_position(volume) else 0


def padded(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


def axis_order(stored: str, wanted: str) -> list[tuple[int, bool]]:
    """For each axis of the wanted orientation: the stored axis that runs along it, and whether it runs backwards."""
    along = {_WORLD_AXIS[letter]: axis for axis, letter in enumerate(stored)}
    return [(along[_WORLD_AXIS[letter]], stored[along[_WORLD_AXIS[letter]]] != letter) for letter in wanted]


def reorient(volume: Volume, grid: Geometry, orientation: str) -> tuple[tuple[int, ...], Geometry]:
    """The shape and grid that the same voxels would have if they were stored in another orientation."""
    shape, order = padded(volume.spatial_shape), axis_order(grid.orientation, orientation)
    backwards = dict(order)
    origin = grid.position([shape[axis] - 1 if backwards[axis] else 0 for axis in range(3)])
    steps = [(axis, -grid.spacing[axis] if reverse else grid.spacing[axis]) for axis, reverse in order]
    rows = [[*(grid.axes[axis][world] * step for axis, step in steps), origin[world]] for world in range(3)]
    return tuple(shape[axis] for axis, _ in order), Geometry.from_affine(rows)


def shapes_agree(one: Volume, other: Volume) -> bool:
    """Whether the spatial shapes are equal under any sensible reading of the axes."""
    first, second = _squeezed(one.spatial_shape), _squeezed(other.spatial_shape)
    if not is_bare(one) and not is_bare(other) and one.first_axis_fastest == other.first_axis_fastest:
        return padded(one.spatial_shape) == padded(other.spatial_shape)
    if one.first_axis_fastest != other.first_axis_fastest and first == second[::-1]:
        return one.geometry is not None or other.geometry is not None or first == second
    return any(
        shape == other_shape and min(channels, other_channels) <= FEW_CHANNELS
        for shape, channels in spatial_readings(one)
        for other_shape, other_channels in spatial_readings(other)
    ) or (first == second and len(first) > 2)


def spatial_readings(volume: Volume) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each spatial shape that the array may have, with the number of channels that goes with it."""
    yield _squeezed(volume.spatial_shape), volume.channel_count
    if is_bare(volume):
        shape = _squeezed(volume.shape)
        yield shape, 1
        for axis, length in enumerate(shape if len(shape) > 2 else ()):
            if length <= _MOST_CHANNELS:
                yield shape[:axis] + shape[axis + 1 :], length


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
