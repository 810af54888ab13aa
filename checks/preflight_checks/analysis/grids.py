"""Every way in which the grid of a label or channel differs from its image's, and which of them explains another."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Geometry, Severity, Skip, Volume, repairs
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.roles import is_bare, library, reorients, volumes_of

SHAPE = "shape-mismatch"
AXIS_ORDER = "geometry-axis-order"
LOST = "geometry-lost"
SPACING = "geometry-spacing"
POSITION = "geometry-misaligned"
GRID_CHECKS = (SHAPE, AXIS_ORDER, LOST, SPACING, POSITION)
"""One of these reports each case of `off_grid`."""

HALF_A_VOXEL = 0.5
FEW_CHANNELS = 4
_NEGLIGIBLE_VOXELS = 0.01
_MOST_CHANNELS = 32
_ROUNDING = 1e-6
_PARALLEL = 1 - 1e-9
"""The cosine of two axes that differ by rounding alone."""
_ATOL, _RTOL = 1e-8, 1e-5
"""The tolerances of numpy.allclose, with which nnU-Net compares spacings."""
_HEADER_CHECKS = ("spacing-invalid", "geometry-sheared", "reader-refused")


class Difference(NamedTuple):
    check: str
    volume: Volume
    reference: Volume
    voxels: float = math.inf
    """How far a corner moves."""
    explained_by: tuple[str, ...] = ()
    at_most: Severity = Severity.ERROR
    """A mere effect of another difference is a note, so that a waiver of the cause is enough."""

    def under(self, *checks: str, at_most: Severity = Severity.ERROR) -> "Difference":
        return self._replace(explained_by=(*self.explained_by, *checks), at_most=_milder(self.at_most, at_most))

    def finding(
        self,
        message: str,
        fix: str | None = None,
        severity: Severity = Severity.ERROR,
        repair: repairs.Repair | None = None,
    ) -> Finding:
        about, severity = (self.volume, self.reference), _milder(severity, self.at_most)
        return Finding(message, *about, fix=fix, severity=severity, explained_by=self.explained_by, repair=repair)


def _milder(one: Severity, other: Severity) -> Severity:
    return one if one.rank > other.rank else other


def differing(check: str) -> Callable[[Dataset], list[Case]]:
    """Chooses the cases in which that check has something to judge."""

    def choose(dataset: Dataset) -> list[Case]:
        pairs = (volumes for case in dataset.cases if len(volumes := volumes_of(case)) > 1)
        if not any(check == SHAPE or (volumes[0].geometry and volumes[1].geometry) for volumes in pairs):
            raise Skip(f"no case has two {'arrays' if check == SHAPE else 'headers with geometry'} to compare")
        return [case for case, _ in _all_differences(dataset).values() if differences(case, dataset, check)]

    return choose


def differences(case: Case, dataset: Dataset, check: str) -> list[Difference]:
    _, every = _all_differences(dataset).get(id(case), (case, []))
    return [found for found in every if found.check == check]


@once_per_dataset
def off_grid(dataset: Dataset) -> set[str]:
    """The cases whose images and labels cannot be laid over one another, index by index."""
    return {
        case.id
        for case, every in _all_differences(dataset).values()
        for found in every
        if found.voxels > HALF_A_VOXEL and found.at_most is not Severity.INFO
        if not any(found.volume is helper for helper in case.helpers)
    }


def grid_faults(case: Case, dataset: Dataset) -> tuple[str, ...]:
    """The checks that may explain a finding, where the headers put an image and its label in different places."""
    return GRID_CHECKS if case.id in off_grid(dataset) else ()


@once_per_dataset
def _all_differences(dataset: Dataset) -> dict[int, tuple[Case, list[Difference]]]:
    return {id(case): (case, found) for case in dataset.cases if (found := _within(case, dataset))}


def _within(case: Case, dataset: Dataset) -> list[Difference]:
    volumes = volumes_of(case)
    if len(volumes) < 2:
        return []
    reference = volumes[0]
    if len(case.images) + len(case.labels) > 2 and _same_grid(volumes[1], volumes[2]):
        reference = reference if _same_grid(reference, volumes[1]) else volumes[1]  # the first image is the odd one
    return [found for one in volumes if not _same_grid(one, reference) for found in _compare(one, reference, dataset)]


def _same_grid(one: Volume, other: Volume) -> bool:
    return one.shape == other.shape and one.geometry == other.geometry


def _compare(volume: Volume, reference: Volume, dataset: Dataset) -> list[Difference]:
    own, wanted = volume.geometry, reference.geometry
    if own is None or wanted is None:
        return [] if shapes_agree(volume, reference) else [Difference(SHAPE, volume, reference)]
    found = _compare_grids(volume, own, reference, wanted, reorients(dataset))
    invalid, reader = invalid_spacing(volume) or invalid_spacing(reference), library(dataset)
    if not invalid and not (reader and any(one.reading(reader).refusal for one in (volume, reference) if one.readings)):
        return found
    # A broken header differs in many ways. Only these are faults of their own.
    moved = HALF_A_VOXEL < origin_shift(wanted, own) < math.inf
    own_faults = {POSITION: moved, LOST: moved, SPACING: not invalid, AXIS_ORDER: not invalid}
    return [
        one.under(*_HEADER_CHECKS, at_most=_cap(own_faults[one.check] and one.voxels > HALF_A_VOXEL))
        if one.check != SHAPE
        else one
        for one in found
    ]


def _cap(is_own_fault: bool) -> Severity:
    return Severity.ERROR if is_own_fault else Severity.INFO


def _compare_grids(
    volume: Volume, own: Geometry, reference: Volume, wanted: Geometry, reorienting: bool
) -> list[Difference]:
    shape, wanted_shape = padded(volume.spatial_shape), padded(reference.spatial_shape)
    same_shape = shapes_agree(volume, reference)
    order = None
    if own.orientation != wanted.orientation:
        order = Difference(AXIS_ORDER, volume, reference)
        turned_shape, turned = own.reoriented(shape, wanted.orientation)
        if turned_shape == wanted_shape and wanted.corner_shift(turned, wanted_shape) <= HALF_A_VOXEL:
            return [order]
        # Turning a flipped array brings its origin closer to the image's. With a wrong header it does not.
        is_flipped = origin_shift(wanted, turned) <= origin_shift(wanted, own)
        order = order.under(SHAPE, SPACING, POSITION, at_most=_cap(is_flipped))
        if reorienting:
            same_shape = turned_shape == wanted_shape
        if reorienting or not same_shape:
            shape, own = turned_shape, turned
    if same_shape:
        found = _compare_headers(volume, own, reference, wanted)
    else:
        found = [one.under(SHAPE) for one in _compare_in_world(volume, own, shape, reference, wanted)]
    if order and (not same_shape or any(one.voxels > HALF_A_VOXEL for one in found)):
        found.append(order)
    found = _under_lost_header(volume, reference, found, same_shape)
    return found if same_shape else [Difference(SHAPE, volume, reference), *found]


def _compare_headers(volume: Volume, own: Geometry, reference: Volume, wanted: Geometry) -> list[Difference]:
    """The spacing and the position, each measured without the other. The larger explains the smaller."""
    shape = reference.spatial_shape
    sizes = list(zip(own.spacing, wanted.spacing, shape, strict=False))
    drift = _drift(sizes)
    scale = wanted.spacing[0] / (own.spacing[0] or 1) if differs_in_unit(volume, reference) else 1
    x, y, z = (value * scale for value in own.origin)
    moved = wanted.corner_shift(Geometry(wanted.spacing, (x, y, z), own.axes), shape)
    if drift <= HALF_A_VOXEL < (together := wanted.corner_shift(own, shape)):
        moved = together
    spacing, position = Difference(SPACING, volume, reference, drift), Difference(POSITION, volume, reference, moved)
    if drift <= HALF_A_VOXEL and all(abs(size - right) <= _ATOL + _RTOL * right for size, right, _ in sizes):
        return [position] if moved > _NEGLIGIBLE_VOXELS else []
    if moved <= _NEGLIGIBLE_VOXELS:
        return [spacing]
    return [spacing.under(POSITION), position] if moved > drift else [spacing, position.under(SPACING)]


def _compare_in_world(
    volume: Volume, own: Geometry, shape: Sequence[int], reference: Volume, wanted: Geometry
) -> Iterator[Difference]:
    """For arrays of two shapes. Resampling changes the spacing and cropping the origin, which is no second fault."""
    wanted_shape = padded(reference.spatial_shape)
    axes = list(zip(own.spacing, wanted.spacing, reference.spatial_shape, strict=False))
    if (drift := _drift(axes)) > HALF_A_VOXEL:
        not_resampled = [
            (size, right, length)
            for (size, right, length), own_length in zip(axes, shape, strict=False)
            if _ratio(own_length, length) ** 2 < _ratio(size, right)
        ]
        yield Difference(SPACING, volume, reference, drift, at_most=_cap(_drift(not_resampled) > HALF_A_VOXEL))
    if (moved := wanted.corner_shift(Geometry(wanted.spacing, own.origin, own.axes), wanted_shape)) > HALF_A_VOXEL:
        nested = _lies_within(own, shape, wanted, wanted_shape) or _lies_within(wanted, wanted_shape, own, shape)
        yield Difference(POSITION, volume, reference, moved, at_most=_cap(not nested))


def _under_lost_header(
    volume: Volume, reference: Volume, found: list[Difference], same_shape: bool
) -> list[Difference]:
    serious = {one.check for one in found if one.voxels > HALF_A_VOXEL}
    blank, other = sorted((volume, reference), key=_blankness, reverse=True)
    if not serious or _blankness(blank) == _blankness(other):
        return found
    lost = Difference(LOST, blank, other, explained_by=() if same_shape else (SHAPE,))
    if not has_unit_spacing(blank) and SPACING in serious:  # somebody chose that spacing
        return found if POSITION not in serious else [*found, lost.under(SPACING, POSITION, at_most=Severity.INFO)]
    if not same_shape and all(one.at_most is Severity.INFO for one in found):  # the other was cut out of it
        return found
    # An image may truly lie at the origin, and then it is the label that has moved.
    caps = {POSITION: Severity.WARNING} if blank is reference else {}
    return [lost, *(one.under(LOST, at_most=caps.get(one.check, Severity.INFO)) for one in found)]


def _drift(axes: Sequence[tuple[float, float, int]]) -> float:
    """In voxels over a whole axis, given its spacing, the wanted spacing and its length."""
    return max((abs(size - right) * length / (right or 1) for size, right, length in axes), default=0.0)


def _ratio(one: float, other: float) -> float:
    return max(one, other) / (min(one, other) or 1)


def _lies_within(inner: Geometry, inner_shape: Sequence[int], outer: Geometry, outer_shape: Sequence[int]) -> bool:
    slack = max(*inner.spacing, *outer.spacing)  # resampling moves the border by up to a voxel
    for corner in product(*((0, length - 1) for length in inner_shape)):
        gap = [a - b for a, b in zip(inner.position(corner), outer.origin, strict=True)]
        for axis, size, length in zip(outer.axes, outer.spacing, outer_shape, strict=True):
            if not -slack <= sum(a * b for a, b in zip(gap, axis, strict=True)) <= size * (length - 1) + slack:
                return False
    return True


def origin_shift(grid: Geometry, other: Geometry) -> float:
    """In the grid's largest voxels. It needs no valid spacing or direction."""
    return math.dist(grid.origin, other.origin) / max((size for size in grid.spacing if size > 0), default=1)


def differs_in_unit(volume: Volume, reference: Volume) -> bool:
    """Whether the two state the same numbers in two units, which scales spacing and origin alike."""
    own, wanted = volume.nifti, reference.nifti
    return bool(own and wanted and own.units != wanted.units and own.pixdim == wanted.pixdim)


def invalid_spacing(volume: Volume) -> tuple[float, ...] | None:
    """The spacing as it is stored, if it is zero or no number along an axis of several voxels."""
    stored = volume.nifti.pixdim if volume.nifti else volume.spacing
    axes = zip(stored or (), volume.spatial_shape, strict=False)
    return stored if any(length > 1 and not 0 < abs(size) < math.inf for size, length in axes) else None


def has_no_position(volume: Volume, origin_within: float = _ROUNDING) -> bool:
    """Whether the origin and direction are those that a library writes when it is given none."""
    if volume.nifti and not volume.nifti.qform_code and not volume.nifti.sform_code:
        return True
    grid = volume.geometry
    if grid is None or not all(abs(value) <= origin_within for value in grid.origin):
        return False
    return all(abs(axis[n]) > _PARALLEL for n, axis in enumerate(grid.axes))


def has_unit_spacing(volume: Volume) -> bool:
    return all(abs(size - 1) < _ROUNDING for size in volume.spacing or ())


def _blankness(volume: Volume) -> int:
    return 1 + has_unit_spacing(volume) if has_no_position(volume) else 0


def padded(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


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
