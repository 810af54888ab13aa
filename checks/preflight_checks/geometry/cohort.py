"""Each scan's orientation and spacing fit the other scans'."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Geometry, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.grids import axis_order, has_no_position, has_unit_spacing, invalid_spacing, off_grid
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.phrases import by, counted, number
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, centre_and_spread, commonest, median
from preflight_checks.analysis.roles import is_flat, reorients

_MILLIMETRES = {"mm": 1.0, "meter": 1000.0, "m": 1000.0, "cm": 10.0, "micron": 1e-3, "um": 1e-3, "µm": 1e-3, "nm": 1e-6}
_WRONG_UNIT = 100


class Placed(NamedTuple):
    case: Case
    image: Volume
    grid: Geometry


@once_per_dataset
def _all_placed(dataset: Dataset) -> list[Placed]:
    """Each case's first image, unless its header has a finding of its own."""
    firsts = ((case, case.images[0]) for case in dataset.cases if case.images)
    return [
        Placed(case, image, image.geometry)
        for case, image in firsts
        if image.geometry and case.id not in off_grid(dataset) and not invalid_spacing(image)
    ]


def _placed(dataset: Dataset, fewest: int = 1) -> list[Placed]:
    placed = _all_placed(dataset)
    if not placed:
        raise Skip("no image has a header with geometry")
    if len(placed) < fewest:
        raise Skip(TOO_FEW if fewest == FEWEST_SCANS else "there is no other scan to compare")
    return placed


@dataset_check("geometry-orientation", severity=Severity.WARNING)
def one_orientation(dataset: Dataset) -> Iterator[Finding]:
    """All volumes are stored in one orientation.

    A loader that does not reorient shows the network some scans flipped or on their side. Validation looks fine and new
    data does not, above all where classes are left and right. It is a note if the trainer's reader reorients.

    Fix: Reorient images and labels to one orientation, or train with a reader that reorients.
    """
    groups: dict[str, list[Placed]] = {}
    for placed in _placed(dataset, 2):
        if not is_flat(placed.image) and placed.case.id not in _placeholders(dataset) and not _disputed(placed.image):
            groups.setdefault(placed.grid.orientation, []).append(placed)
    if not groups:
        raise Skip("no 3D image has a plain orientation")
    usual, *others = sorted(groups, key=lambda orientation: -len(groups[orientation]))
    fix = f"Reorient each image and its label with sitk.DICOMOrient(image, '{usual}')"
    if dataset.trainer == "nnunet":
        fix += ', or set "overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json.'
    else:
        fix += ", or reorient in the loader."
    for orientation in others:
        group = groups[orientation]
        yield Finding(
            f"{counted(len(group), 'scan')} in orientation {orientation}, against {len(groups[usual]):,} in {usual}"
            + ("; the trainer's reader reorients them" if reorients(dataset) else ""),
            *(placed.image for placed in group),
            fix=fix,
            severity=Severity.INFO if reorients(dataset) else None,
        )


def _disputed(image: Volume) -> bool:
    """The libraries disagree on its orientation, which is a finding of its own."""
    return len({reading.geometry.orientation for reading in image.readings if reading.geometry}) > 1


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
    if suspects := _placeholders(dataset):
        images = [entry.image for entry in placed if entry.case.id in suspects]
        real = [entry.grid.spacing for entry in placed if entry.case.id not in suspects]
        typical = [median(sizes) for sizes in zip(*real, strict=True)][: len(images[0].spatial_shape)]
        yield Finding(
            f"{counted(len(images), 'scan')} with the placeholder spacing {by(images[0].spacing or ())} and no origin; "
            f"the median of the other {len(real):,} is {by(typical, 3)}",
            *images,
            fix="Restore the spacing from the source images, in image and label alike.",
        )


def _unit(image: Volume) -> str:
    stated = image.nifti.units if image.nifti else image.metadata.get("space units", "").replace('"', " ")
    unit = next(iter(stated.split()), "mm")
    return "mm" if _MILLIMETRES.get(unit.removesuffix("s"), 1.0) == 1.0 else unit.removesuffix("s")


@dataset_check("spacing-units")
def one_unit(dataset: Dataset) -> Iterator[Finding]:
    """Every header states its spacing in one unit.

    SimpleITK converts a NIfTI file's metres or microns to millimetres; nibabel does not, and nothing converts NRRD's.
    A scan that the reader sees a thousand times too large or too small explodes or vanishes in resampling, which is an
    error. Mixed units that this reader happens to get right are a warning, and one unusual unit throughout is a note.

    Fix: State every spacing in millimetres.
    """
    placed = _placed(dataset)
    units = [_unit(entry.image) for entry in placed]
    counts = Counter(units)
    usual = max(counts, key=lambda unit: (counts[unit], unit == "mm"))
    if len(counts) == 1 and usual != "mm":
        yield Finding(
            f"the spacing is stated in the unit '{usual}'; most tools assume mm",
            *(entry.image for entry in placed),
            fix="Nothing, as long as the data at inference uses the same unit and reader.",
            severity=Severity.INFO,
        )
    typical = median(min(entry.grid.spacing) for entry, unit in zip(placed, units, strict=True) if unit == usual)

    def word(image: Volume, size: float, unit: str) -> Finding:
        return Finding(
            f"its unit is '{unit}', against '{usual}' in {counted(counts[usual], 'scan')}; its spacing is read as "
            f"{by(image.spacing or ())}, where theirs is about {number(typical, 3)}",
            image,
            fix=f"State the spacing in '{usual}' in image and label alike (nibabel: header.set_xyzt_units).",
            severity=Severity.WARNING if typical / 5 < size < typical * 5 else None,
        )

    odd = ((entry, unit) for entry, unit in zip(placed, units, strict=True) if unit != usual)
    yield from merged((entry.case, word(entry.image, min(entry.grid.spacing), unit)) for entry, unit in odd)


@dataset_check("spacing-outlier", severity=Severity.WARNING)
def plausible_spacing(dataset: Dataset, *, factor: float = 3.0) -> Iterator[Finding]:
    """No scan's spacing makes it several times larger or smaller than the others.

    A scan is flagged where its physical extent along an axis is off by `factor` and by five deviations, and its spacing
    is off in the same direction. Thick slices alone, or a longer field of view alone, are normal. Voxel sizes
    that fall into two groups a thousand times apart are mixed units, which is an error.

    Fix: Restore the spacing from the source images, in image and label alike.
    """
    placed = _placed(dataset, FEWEST_SCANS)
    unit, _ = commonest(_unit(entry.image) for entry in placed)
    placed = [entry for entry in placed if _unit(entry.image) == unit and entry.case.id not in _placeholders(dataset)]
    found = {entry.case.id: (entry.case, finding) for entry, finding in _in_another_unit(placed)}
    placed = [entry for entry in placed if entry.case.id not in found]
    along: list[list[tuple[Placed, float, float]]] = [[], [], []]
    for entry in placed:
        shape = entry.image.spatial_shape
        for world, (axis, _) in enumerate(axis_order(entry.grid.orientation, "RAS")):
            if axis < len(shape) and shape[axis] > 1 and (size := entry.grid.spacing[axis]) > 0:
                along[world].append((entry, math.log(size), math.log(size * shape[axis])))
    for rows in (rows for rows in along if len(rows) >= FEWEST_SCANS):
        usual_size = median(size for _, size, _ in rows)
        usual, spread = centre_and_spread([extent for _, _, extent in rows])
        for entry, size, extent in rows:
            off = extent - usual
            if abs(off) > max(math.log(factor), 5 * spread) and (size - usual_size) / off > 0.6:
                finding = _outlier(entry.image, math.exp(extent), math.exp(usual), math.exp(size - usual_size))
                found.setdefault(entry.case.id, (entry.case, finding))
    return merged(found.values(), certain=dataset.certain)


def _in_another_unit(placed: list[Placed]) -> Iterator[tuple[Placed, Finding]]:
    """Where the voxel sizes fall into two groups a thousand times apart: the group that is less like a scan in mm."""
    placed = [entry for entry in placed if not is_flat(entry.image)]
    sizes = [sorted(entry.grid.spacing)[1] for entry in placed]  # one wrong axis is no unit
    if not sizes or not 0 < _WRONG_UNIT * min(sizes) < max(sizes):
        return
    middle = math.sqrt(min(sizes) * max(sizes))
    fine, coarse = [size for size in sizes if size < middle], [size for size in sizes if size >= middle]
    if min(coarse) < _WRONG_UNIT * max(fine) or not 300 < median(coarse) / median(fine) < 3000:
        return
    usual = median(max(fine, coarse, key=lambda group: (len(group), -abs(math.log(median(group))))))
    for entry, size in zip(placed, sizes, strict=True):
        if (size < middle) != (usual < middle):
            message = f"spacing {by(entry.image.spacing or ())}, where other scans have about {number(usual, 3)}"
            fix = f"{'Divide' if size > usual else 'Multiply'} the spacing by 1000, in image and label alike."
            yield entry, Finding(f"{message}; it is in another unit", entry.image, fix=fix, severity=Severity.ERROR)


def _outlier(image: Volume, extent: float, usual: float, ratio: float) -> Finding:
    fix = "Restore the spacing from the source images, in image and label alike."
    if not 1 / _WRONG_UNIT < ratio < _WRONG_UNIT:
        verb = "divide" if ratio > 1 else "multiply"
        fix = f"It looks like another unit: {verb} the spacing by 1000, in image and label alike."
    return Finding(
        f"spacing {by(image.spacing or ())} makes it {number(extent, 3)} mm long; "
        f"along that axis the other scans measure about {number(usual, 3)} mm",
        image,
        fix=fix,
    )
