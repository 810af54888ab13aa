"""Each scan's orientation and spacing fit the other scans'."""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Geometry, Severity, Skip, Volume, dataset_check, repairs
from preflight_checks.analysis.grids import (
    GRID_CHECKS,
    has_no_position,
    has_unit_spacing,
    invalid_spacing,
    off_grid,
)
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import by, counted, number
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread, commonest, grouped, median
from preflight_checks.analysis.roles import is_flat, or_skip, reorients, volumes_of
from preflight_checks.analysis.trainers import trainer_of

_MILLIMETRES = {"mm": 1.0, "meter": 1000.0, "m": 1000.0, "cm": 10.0, "micron": 1e-3, "um": 1e-3, "µm": 1e-3, "nm": 1e-6}
_WRONG_UNIT = 100
"""No two real scans differ this many times in voxel size."""
_ABOUT_A_THOUSAND = (300, 3000)
_USUAL_SPREAD = 5
"""The factor by which real voxel sizes may differ."""
_DEVIATIONS = 5
_DUE_TO_SPACING = 0.6
"""The share of an odd extent that the spacing must account for, on a log scale."""
_SAME_SPACING = 0.1
_SAME_DIRECTION = math.cos(math.radians(45))


class Placed(NamedTuple):
    case: Case
    image: Volume
    grid: Geometry
    explained_by: tuple[str, ...]
    """Where the rest of its case does not share the image's header, the alignment checks report it already."""

    def finding(
        self, message: str, fix: str | None, severity: Severity | None, *causes: str, scale: float | None = None
    ) -> Finding:
        """With `scale`, its repair multiplies the spacing of every file that shares the image's."""
        causes, size = self.explained_by + causes, min(self.grid.spacing)
        alike = [v for v in volumes_of(self.case) if v.spacing and size / 2 < min(v.spacing) < size * 2]
        repair = [_scaling(volume, scale) for volume in alike] if scale else None
        return Finding(
            message, self.image, fix=fix, severity=severity, case=self.case, explained_by=causes, repair=repair
        )


def _stored_grid(volume: Volume) -> Geometry | None:
    """Before a library converts its unit."""
    return volume.nifti.sform or volume.nifti.qform if volume.nifti else volume.geometry


def _scaling(volume: Volume, factor: float) -> repairs.Repair:
    """The origin is in the wrong unit too if scaling brings it nearer to the size of the scan."""
    grid = _stored_grid(volume)
    length = factor * max(map(operator.mul, grid.spacing, volume.spatial_shape)) if grid else 0
    distance = math.hypot(*grid.origin) if grid else 0
    stays = length and distance and abs(math.log(distance / length)) < abs(math.log(factor * distance / length))
    return repairs.ScaleSpacing(factor, origin=not stays).of(volume)


@once_per_dataset
def _first_images(dataset: Dataset) -> list[Placed]:
    firsts, parted = ((case, case.images[0]) for case in dataset.cases if case.images), off_grid(dataset)
    return [
        Placed(case, image, grid, GRID_CHECKS if case.id in parted and _stands_apart(case, grid) else ())
        for case, image in firsts
        if (grid := image.geometry)
    ]


def _stands_apart(case: Case, grid: Geometry) -> bool:
    return any(
        other.orientation != grid.orientation
        or not all(math.isclose(a, b, rel_tol=_SAME_SPACING) for a, b in zip(other.spacing, grid.spacing, strict=True))
        for volume in volumes_of(case)
        if (other := volume.geometry)
    )


@once_per_dataset
def _all_placed(dataset: Dataset) -> list[Placed]:
    """Those whose spacing is a number to compare."""
    return [entry for entry in _first_images(dataset) if not invalid_spacing(entry.image)]


def _placed(dataset: Dataset, fewest: int = 1) -> list[Placed]:
    placed = or_skip(_all_placed(dataset), "no image has a header with geometry")
    if len(placed) < fewest:
        raise Skip(TOO_FEW if fewest == FEWEST_SCANS else "there is no other scan to compare", applies=True)
    return placed


@dataset_check("geometry-orientation", severity=Severity.WARNING)
def one_orientation(dataset: Dataset) -> Iterator[Finding]:
    """All volumes are stored in one orientation.

    A loader that does not reorient shows the network some scans flipped or on their side. Validation looks fine and new
    data does not, above all where classes are left and right. Oblique scans whose axes lie within 45 degrees of the
    usual ones count as alike, whatever letters name their orientation.

    Fix: Reorient images and labels to one orientation, or train with a reader that reorients.
    """
    _placed(dataset, 2)
    if reorients(dataset):
        raise Skip("the trainer's reader reorients every scan")
    groups: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[Placed]] = {}
    votes: Counter[str] = Counter()
    for entry in _first_images(dataset):
        if not is_flat(entry.image) and all(math.hypot(*axis) > 0 for axis in entry.grid.axes):
            orientation, doubts = entry.grid.orientation, _doubts(entry, dataset)
            groups.setdefault((orientation, doubts, entry.explained_by), []).append(entry)
            if not doubts:
                votes[orientation] += 1
    if not votes:
        raise Skip("no 3D image has a plain orientation")
    usual, share = votes.most_common(1)[0]
    alike = [entry.grid.axes for key, entries in groups.items() if key[:2] == (usual, ()) for entry in entries]
    axes = [[median(parts) for parts in zip(*directions, strict=True)] for directions in zip(*alike, strict=True)]
    fix = f"Reorient each image and its label with sitk.DICOMOrient(image, '{usual}')"
    if trainer_of(dataset).chooses_reader:
        fix += ', or set "overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json.'
    else:
        fix += ", or reorient in the loader."
    for (orientation, doubts, explained_by), entries in groups.items():
        if orientation != usual and (odd := [entry for entry in entries if not _points_along(entry, axes)]):
            images = [entry.image for entry in odd]
            turned = (
                v for entry in odd for v in volumes_of(entry.case) if v.geometry and v.geometry.orientation != usual
            )
            yield Finding(
                f"{counted(len(images), 'scan')} in orientation {orientation}, against {share:,} in {usual}",
                *images,
                fix=fix,
                severity=Severity.INFO if doubts else None,
                explained_by=doubts + explained_by,
                repair=None if doubts else [repairs.Reorient(usual).of(volume) for volume in turned],
            )


def _points_along(entry: Placed, axes: list[list[float]]) -> bool:
    return all(
        sum(a * b for a, b in zip(own, usual, strict=True)) > _SAME_DIRECTION * math.hypot(*usual)
        for own, usual in zip(entry.grid.axes, axes, strict=True)
    )


def _doubts(entry: Placed, dataset: Dataset) -> tuple[str, ...]:
    """The checks that say why its orientation is made up, or depends on the library."""
    if entry.case.id in _placeholders(dataset):
        return ("spacing-placeholder",)
    disputed = len({reading.geometry.orientation for reading in entry.image.readings if reading.geometry}) > 1
    return ("geometry-readers", "geometry-qform-sform", "spacing-invalid") if disputed else ()


@once_per_dataset
def _placeholders(dataset: Dataset) -> set[str]:
    placed = _all_placed(dataset)
    unit = [entry for entry in placed if has_unit_spacing(entry.image)]
    if len(placed) < FEWEST_SCANS or 2 * len(unit) > len(placed):
        return set()
    # Formats that count from 1 leave an origin of one voxel.
    return {entry.case.id for entry in unit if has_no_position(entry.image, origin_within=1.0)}


@dataset_check("spacing-placeholder", severity=Severity.WARNING)
def real_spacing(dataset: Dataset) -> Iterator[Finding]:
    """No minority of scans has a spacing of exactly 1 and no position, among scans with real headers.

    That is what a conversion writes when it drops the header, and resampling then gives the anatomy a wrong size.
    A dataset that has 1 mm voxels throughout is fine.

    Fix: Restore the spacing from the source images, in image and label alike.
    """
    placed = _placed(dataset, FEWEST_SCANS)
    suspects = _placeholders(dataset)
    groups = grouped((entry for entry in placed if entry.case.id in suspects), lambda entry: entry.explained_by)
    for explained_by, entries in groups.items():
        images = [entry.image for entry in entries]
        real = [entry.grid.spacing for entry in placed if entry.case.id not in suspects]
        typical = [median(sizes) for sizes in zip(*real, strict=True)][: len(images[0].spatial_shape)]
        yield Finding(
            f"{counted(len(images), 'scan')} with the placeholder spacing {by(images[0].spacing or ())} and no origin; "
            f"the median of the other {len(real):,} is {by(typical, 3)}",
            *images,
            explained_by=explained_by,
        )


def _unit(image: Volume) -> str:
    stated = image.nifti.units if image.nifti else image.metadata.get("space units", "").replace('"', " ")
    unit = next(iter(stated.split()), "mm")
    return "mm" if _MILLIMETRES.get(unit.removesuffix("s"), 1.0) == 1.0 else unit.removesuffix("s")


@dataset_check("spacing-units", per_scan=True, any_role=True)
def one_unit(dataset: Dataset) -> Iterator[Finding]:
    """Every header states its spacing in one unit.

    SimpleITK converts a NIfTI file's metres or microns to millimetres; nibabel does not, and nothing converts NRRD's.
    A scan that the reader sees a thousand times too large or too small explodes or vanishes in resampling, which is an
    error. Mixed units that this reader happens to get right are a warning.

    Fix: State every spacing in millimetres.
    """
    placed = _placed(dataset)
    units = [_unit(entry.image) for entry in placed]
    counts = Counter(units)
    usual = max(counts, key=lambda unit: (counts[unit], unit == "mm"))
    typical = median(min(entry.grid.spacing) for entry, unit in zip(placed, units, strict=True) if unit == usual)
    for entry, unit in zip(placed, units, strict=True):
        if unit != usual:
            read_right = typical / _USUAL_SPREAD < min(entry.grid.spacing) < typical * _USUAL_SPREAD
            yield entry.finding(
                f"its unit is '{unit}', against '{usual}' in {counted(counts[usual], 'scan')}; its spacing is read as "
                f"{by(entry.image.spacing or ())}, where theirs is about {number(typical, 3)}",
                f"State the spacing in '{usual}' in image and label alike (nibabel: header.set_xyzt_units).",
                Severity.WARNING if read_right else None,
                scale=_to_millimetres(entry.image, unit, typical) if usual == "mm" else None,
            )


def _to_millimetres(image: Volume, unit: str, typical: float) -> float | None:
    """Either the numbers are in that unit, or only the unit is wrong."""
    size = min(grid.spacing) if (grid := _stored_grid(image)) else 0
    return next((f for f in (1.0, _MILLIMETRES[unit]) if 1 / _USUAL_SPREAD < f * size / typical < _USUAL_SPREAD), None)


@dataset_check("spacing-outlier", severity=Severity.WARNING, per_scan=True)
def plausible_spacing(dataset: Dataset, *, factor: float = 3.0) -> Iterator[Finding]:
    """No scan's spacing makes it several times larger or smaller than the others.

    A scan is flagged where its physical extent along an axis is off by `factor` and by five deviations, and its spacing
    is off in the same direction. Thick slices alone, or a longer field of view alone, are normal. Voxel sizes
    that fall into two groups a thousand times apart are mixed units, which is an error.

    Fix: Restore the spacing from the source images, in image and label alike.
    """
    placed = _placed(dataset, FEWEST_SCANS)
    unit, _ = commonest(_unit(entry.image) for entry in placed)
    causes = {entry.case.id: "spacing-units" for entry in placed if _unit(entry.image) != unit}
    causes |= dict.fromkeys(_placeholders(dataset), "spacing-placeholder")
    found = dict(_in_another_unit([entry for entry in placed if entry.case.id not in causes]))
    along: list[list[tuple[Placed, float, float]]] = [[], [], []]
    for entry in (entry for entry in placed if entry.case.id not in found):
        shape = entry.image.spatial_shape
        for world, (axis, _) in enumerate(entry.grid.axis_order("RAS")):
            if axis < len(shape) and shape[axis] > 1 and (size := entry.grid.spacing[axis]) > 0:
                along[world].append((entry, math.log(size), math.log(size * shape[axis])))
    for rows in along:
        if len(plain := [row for row in rows if row[0].case.id not in causes]) < FEWEST_SCANS:
            continue
        usual_size = median(size for _, size, _ in plain)
        usual, spread = centre_and_spread([extent for _, _, extent in plain])
        for entry, size, extent in rows:
            off = extent - usual
            if abs(off) > max(math.log(factor), _DEVIATIONS * spread) and (size - usual_size) / off > _DUE_TO_SPACING:
                sizes = math.exp(extent), math.exp(usual), math.exp(size - usual_size)
                found.setdefault(entry.case.id, _outlier(entry, *sizes, causes.get(entry.case.id)))
    yield from found.values()


def _in_another_unit(placed: list[Placed]) -> Iterator[tuple[str, Finding]]:
    """Where the voxel sizes fall into two groups a thousand times apart: the group that is less like a scan in mm."""
    placed = [entry for entry in placed if not is_flat(entry.image)]
    sizes = [sorted(entry.grid.spacing)[1] for entry in placed]  # one wrong axis is no unit
    if not sizes or not 0 < _WRONG_UNIT * min(sizes) < max(sizes):
        return
    middle = math.sqrt(min(sizes) * max(sizes))
    fine, coarse = [size for size in sizes if size < middle], [size for size in sizes if size >= middle]
    least, most = _ABOUT_A_THOUSAND
    if min(coarse) < _WRONG_UNIT * max(fine) or not least < median(coarse) / median(fine) < most:
        return
    usual = median(max(fine, coarse, key=lambda group: (len(group), -abs(math.log(median(group))))))
    for entry, size in zip(placed, sizes, strict=True):
        if (size < middle) != (usual < middle):
            seen = f"spacing {by(entry.image.spacing or ())}, where other scans have about {number(usual, 3)}"
            fix = f"{'Divide' if size > usual else 'Multiply'} the spacing by 1000, in image and label alike."
            scale = 1e-3 if size > usual else 1e3
            yield entry.case.id, entry.finding(f"{seen}; it is in another unit", fix, Severity.ERROR, scale=scale)


def _outlier(entry: Placed, extent: float, usual: float, ratio: float, cause: str | None) -> Finding:
    is_unit = not 1 / _WRONG_UNIT < ratio < _WRONG_UNIT
    verb = "divide" if ratio > 1 else "multiply"
    is_effect = cause == "spacing-placeholder" or (cause and is_unit)
    return entry.finding(
        f"spacing {by(entry.image.spacing or ())} makes it {number(extent, 3)} mm long; "
        f"along that axis the other scans measure about {number(usual, 3)} mm",
        f"It looks like another unit: {verb} the spacing by 1000, in image and label alike." if is_unit else None,
        Severity.INFO if is_effect else None,
        *([cause] if cause else []),
    )
