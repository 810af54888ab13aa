"""The shapes of images and labels."""

import itertools
import operator
from collections.abc import Iterator, Sequence

from preflight import Case, Dataset, Finding, Severity, Skip, Volume, case_check, dataset_check, repairs
from preflight_checks.analysis.grids import (
    FEW_CHANNELS,
    SHAPE,
    Difference,
    differences,
    differing,
    padded,
    spatial_readings,
)
from preflight_checks.analysis.phrases import by, called, counted, resampling
from preflight_checks.analysis.robust import FEWEST_SCANS, TOO_FEW, commonest, median
from preflight_checks.analysis.roles import (
    is_bare,
    is_flat,
    is_image_of,
    is_nnunet,
    or_skip,
    skip_preprocessed,
    volumes_of,
    with_images,
)

_SAME_SPACING = 1e-3
_SAME_EXTENT = 0.02
_USUAL_LENGTHS = 0.4
"""The shares by which two spacings, two extents and the lengths of two scans may differ."""
_MOST_VOLUMES = 0.7
_MUCH_LONGER = 1.4


@case_check(SHAPE, among=differing(SHAPE), per_scan=True)
def same_shape(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """The label and every channel have the spatial shape of their image.

    Otherwise preprocessing stops at that case, or a random crop cuts different places out of image and label.
    A channel axis does not count. Arrays without a header agree if they do under any sensible reading of their axes.

    Fix: Transpose a transposed array. Resample any other to the image's grid, a label by nearest neighbour.
    """
    return (_mismatch(found, case) for found in differences(case, dataset, SHAPE))


def _mismatch(found: Difference, case: Case) -> Finding:
    volume, reference = found.volume, found.reference
    own, wanted = (v.shape if is_bare(v) else v.spatial_shape for v in (volume, reference))
    message = f"shape {by(own)}, but {called(reference)} has {by(wanted)}"
    fix = f"{resampling(volume, case)}, after checking that the two belong to one scan."
    repair: repairs.Repair | None = None
    resample = repairs.Resample(reference.path, "linear" if is_image_of(case, volume) else "nearest")
    is_transposed = sorted(own) == sorted(wanted)
    if is_transposed:
        unused = list(range(len(own)))
        order = tuple(unused.pop([own[axis] for axis in unused].index(length)) for length in wanted)
        if own[::-1] == wanted:  # the usual mistake, between two libraries' orders
            order = tuple(reversed(range(len(own))))
        message += "; its axes are transposed"
        fix = f"Save it as array.transpose{order}, and look at an overlay."
        repair = _transposition(volume, reference, order)
    elif _same_extent(volume, reference):
        message += "; it covers the same extent at another resolution"
        repair = resample
    elif len(own) == len(wanted) and all(a <= b for a, b in zip(own, wanted, strict=True)):
        message += "; it may have been cropped"
        # A crop that kept its origin lies in the wrong place, unless it was cut at the far end.
        if volume.spacing and reference.spacing and _close(volume.spacing, reference.spacing, _SAME_SPACING):
            repair = resample
    if volume.geometry is None and not is_transposed:
        fix = "Export it again from its source, cropped and resized exactly as its image was."
    return found.finding(message, fix, repair=repair)


def _transposition(volume: Volume, reference: Volume, order: tuple[int, ...]) -> repairs.Repair | None:
    own, wanted = volume.geometry, reference.geometry
    if (
        own
        and wanted
        and own.reoriented(volume.spatial_shape, wanted.orientation)[0] == padded(reference.spatial_shape)
    ):
        return repairs.Reorient(wanted.orientation)
    return repairs.Turn(order) if len(order) == len(volume.shape) else None


def _same_extent(volume: Volume, reference: Volume) -> bool:
    """With another spacing, that is."""
    if not volume.spacing or not reference.spacing or _close(volume.spacing, reference.spacing, _SAME_SPACING):
        return False
    own, wanted = (list(map(operator.mul, v.spacing or (), v.spatial_shape)) for v in (volume, reference))
    return _close(own, wanted, _SAME_EXTENT)


def _close(one: Sequence[float], other: Sequence[float], share: float) -> bool:
    return all(abs(a - b) <= share * b for a, b in zip(one, other, strict=False))


def _with_expected_shape(dataset: Dataset) -> list[Case]:
    if not dataset.expected_shape and not dataset.expected_rank:
        raise Skip("no shape or rank is stated")
    return with_images(dataset)


@case_check("shape-expected", among=_with_expected_shape, per_scan=True)
def expected_shape(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every image has the shape and the number of axes that `--shape` and `--rank` state.

    A loader that stacks samples without resizing needs one shape. Channels do not count. Axes are in the header's
    order: x, y, z for NIfTI, NRRD and MetaImage, and NumPy's for everything else.

    Fix: Crop, pad or resample the image together with its label, or change the setting.
    """
    shape, rank = dataset.expected_shape, dataset.expected_rank
    for image in case.images:
        readings = [image.spatial_shape, image.shape]
        if is_bare(image):
            readings += [reading for reading, channels in spatial_readings(image) if channels <= FEW_CHANNELS]
        if rank and rank not in map(len, readings if is_bare(image) else readings[:1]):
            message = f"{len(image.spatial_shape)} spatial axes ({by(image.shape)}); expected {rank}"
            yield Finding(message, image, fix=f"Save the image and its label with {rank} spatial axes.")
        elif shape and not any(_fits(reading, shape) for reading in readings):
            wanted = "x".join("any" if length is None else str(length) for length in shape)
            fix = f"Crop, pad or resample the image and its label to {wanted}."
            yield Finding(f"shape {by(image.shape)}; expected {wanted}", image, fix=fix)


def _fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(shape) == len(wanted) and all(b in (None, a) for a, b in zip(shape, wanted, strict=True))


@dataset_check("shape-thin", severity=Severity.WARNING, per_scan=True)
def thin_volume(dataset: Dataset) -> Iterator[Finding]:
    """No 2D image lies among volumes, or has its single slice on what would be taken for an in-plane axis.

    One slice among volumes is an export that stopped early, and no 3D patch fits into it.
    nnU-Net cuts slices along the axis with the largest spacing, and along the last where spacings are equal. If the
    axis of length 1 is another, its planner works on images one pixel wide. For other trainers this is a note.

    Fix: Save the image and its label as true 2D files, or put the single slice last with the largest spacing.
    """
    skip_preprocessed(dataset)
    cases = or_skip([case for case in with_images(dataset) if case.images[0].geometry], "no image has a spacing")
    volumes = sum(not is_flat(case.images[0]) for case in cases)
    for case in cases:
        image = case.images[0]
        shape, spacing = image.spatial_shape, image.spacing or ()
        if 2 * volumes > len(cases) and volumes < len(cases) and is_flat(image):
            message = f"a single 2D slice ({by(shape)}), among {counted(volumes, '3D volume')}"
            yield Finding(message, image, fix="Export the whole volume, or leave the case out.", case=case)
            continue
        if len(shape) != 3 or shape.count(1) != 1:
            continue
        sliced = max(range(3), key=lambda axis: (spacing[axis], axis))
        if shape[sliced] != 1 and (is_nnunet(dataset) or shape[2] != 1):
            yield Finding(
                f"shape {by(shape)} with spacing {by(spacing)}: slices are taken along axis {sliced}, "
                f"but the single slice is on axis {shape.index(1)}",
                image,
                fix="Save the image and its label as 2D files, or as (x, y, 1) with a spacing of 999 on the last axis.",
                severity=None if is_nnunet(dataset) else Severity.INFO,
                case=case,
            )


@dataset_check("shape-axis-order", severity=Severity.WARNING, per_scan=True)
def one_axis_order(dataset: Dataset) -> Iterator[Finding]:
    """Volumes without a header all have their slices along one axis.

    Nothing in an HDF5 or NumPy file says which axis is which. A case that was written as (x, y, z) among (z, y, x)
    reaches the network on its side. It shows where one axis is much the shortest, and the other lengths are as usual.

    Fix: Transpose the image and its label to the order of the other cases.
    """
    skip_preprocessed(dataset)
    cases = [case for case in with_images(dataset) if len(case.images[0].shape) > 2 and _is_bare_volume(case.images[0])]
    if len(cases) < FEWEST_SCANS:
        raise Skip(f"{TOO_FEW} that are 3D and have no header")
    shapes = [case.images[0].spatial_shape for case in cases]
    usual, share = commonest(map(_short_axis, shapes))
    if usual is None or share < _MOST_VOLUMES * len(cases):
        raise Skip("no axis is much the shortest in most volumes")
    typical = [median(lengths) for lengths in zip(*shapes, strict=True)]
    for case in cases:
        shape = case.images[0].spatial_shape
        axis = _short_axis(shape)
        if axis not in (None, usual) and _close(sorted(shape), sorted(typical), _USUAL_LENGTHS):
            yield Finding(
                f"shape {by(shape)} seems transposed: its slices lie along axis {axis}, "
                f"against axis {usual} in {counted(share, 'other volume')} (about {by(map(round, typical))})",
                case.images[0],
                fix=f"Look at it. If it is so, transpose the image and its label, with the slices on axis {usual}.",
                repair=_turns(case, typical),
                case=case,
            )


def _turns(case: Case, typical: Sequence[float]) -> list[repairs.Repair]:
    """To the order that gives the usual lengths. Where two do, all axes are reversed, as between two libraries."""
    volumes, shape = volumes_of(case), case.images[0].shape
    orders = [(2, 1, 0), *itertools.permutations(range(3))] if len(shape) == 3 else []
    order = next((order for order in orders if _close([shape[n] for n in order], typical, _USUAL_LENGTHS)), None)
    return [repairs.Turn(order).of(volume) for volume in volumes if order and volume.shape == shape]


def _is_bare_volume(image: Volume) -> bool:
    return is_bare(image) and len(image.spatial_shape) == 3 and 1 not in image.spatial_shape


def _short_axis(shape: tuple[int, ...]) -> int | None:
    shortest, second, _ = sorted(shape)
    return shape.index(shortest) if second > _MUCH_LONGER * shortest else None


def _cropped(dataset: Dataset) -> list[Case]:
    if not (patch := dataset.patch_size):
        raise Skip("no patch size is stated")
    cases = [c for c in dataset.cases if c.images and not c.test and len(c.images[0].spatial_shape) == len(patch)]
    return or_skip(cases, "no image has as many axes as the patch")


@case_check("shape-below-patch", severity=Severity.WARNING, among=_cropped)
def patch_fits(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every case is at least as large as the patch that --patch-size gives.

    A random crop that is larger than the image, as in MONAI's RandCropByPosNegLabel, raises an error when that case is
    drawn. The sizes are compared with the stored voxels, so this does not apply if the loader resamples or pads first.

    Fix: Pad to the patch's size in the loader, for instance with MONAI's SpatialPad, or take a smaller patch.
    """
    image, patch = case.images[0], dataset.patch_size or ()
    if any(length < size for length, size in zip(image.spatial_shape, patch, strict=True)):
        yield Finding(f"shape {by(image.spatial_shape)} is smaller than the patch of {by(patch)}", image)
