"""The marks that a bad series leaves in the volume that was converted from it."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Location, Severity, Volume, case_check
from preflight_checks.analysis.roles import or_skip, skip_preprocessed, with_arrays
from preflight_checks.analysis.stacks import SCRAMBLED, is_in_order, is_stacked

_SMOOTHER_BY_NUMBER = 0.92
"""The steps between slices shrink to this share, or less, once a sorting by name is undone."""
_SORT_AGAIN = "Convert the series again, with its slices sorted by position (ImagePositionPatient), as dcm2niix does."


def _scans(dataset: Dataset) -> list[Case]:
    skip_preprocessed(dataset)
    cases = [case for case in with_arrays(dataset) if any(image.slices for image in case.images)]
    return or_skip(cases, "no image is a 3D scan")


def _slowest_axis(image: Volume) -> int:
    return 2 if image.first_axis_fastest else 0


def _at(image: Volume, axis: int, index: int) -> Location | None:
    return Location(slice=index) if axis == _slowest_axis(image) else None


@case_check("slice-order", severity=Severity.WARNING, among=_scans, per_scan=True)
def in_order(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """The slices of a 3D image follow each other, and each is there once.

    A converter that sorts by file name, or that meets a duplicate slice or two series in one folder, writes a valid
    file with scrambled or repeated slices. In a real scan each slice is most like its neighbour. Masks and stacks of
    samples are not judged. Slices are counted from 0.

    Fix: Convert the series again, one series at a time, with its slices sorted by position.
    """
    for image in case.images:
        if image.slices and not is_stacked(image, dataset) and (fault := next(_disorder(image), None)):
            yield fault


def _disorder(image: Volume) -> Iterator[Finding]:
    for along in image.slices:
        axis = along.axis
        slices = f"its {image.spatial_shape[axis]:,} slices along axis {axis}"
        if along.period:
            yield Finding(
                f"{slices} repeat after {along.period:,}, as when a series is stacked twice; expected one series",
                image,
                fix="Convert one series, echo or time point at a time, and remove duplicate files from its folder.",
                at=_at(image, axis, along.period),
            )
        elif along.doubled:
            yield Finding(
                f"{slices} are equal in pairs, as when a series is in its folder twice; expected each slice once",
                image,
                fix="Remove the duplicate files and convert the series again, unless it was upsampled on purpose.",
            )
        elif along.jumps >= SCRAMBLED:
            message = f"{slices} are scrambled: many resemble a distant slice more than their neighbours"
            yield Finding(f"{message}; expected them in order", image, fix=_SORT_AGAIN)
        elif along.by_name <= _SMOOTHER_BY_NUMBER:
            yield Finding(
                f"{slices} seem to be in the order of file names (1, 10, 11, 2); expected the order of position",
                image,
                fix=f"{_SORT_AGAIN} Sort numbered pictures by their number.",
            )
        elif along.misplaced and not any(first <= along.misplaced[0] <= last for first, last, _ in along.blank):
            index, like = along.misplaced
            message = f"slice {index} along axis {axis} is out of order: it resembles slice {like}, not its neighbours"
            yield Finding(message, image, fix=_SORT_AGAIN, at=_at(image, axis, index))


@case_check("slice-blank", severity=Severity.WARNING, among=_scans, per_scan=True)
def no_gaps(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No slice inside a 3D image is blank, or partly blank, between slices that show the body there.

    A missing or cut DICOM file, or one that failed to decode, leaves such a gap. Blank slices at the ends of a scan
    are normal. A blank part is found where it crosses the slice and covers an eighth of it. Slices are counted from 0.

    Fix: Fetch the series again, and convert it again. If the slice is lost, interpolate it or leave the case out.
    """
    for image in case.images:
        along = next((along for along in image.slices if along.blank), None)
        if along and (is_in_order(image) or not is_stacked(image, dataset)):
            (first, last, share), *more = along.blank
            seen = f"slice {first} along axis {along.axis} is"
            if last > first:
                seen = f"slices {first} to {last} along axis {along.axis} are"
            seen += " blank" if share == 1 else f" partly blank (about {share:.0%})"
            others = f"; likewise at slice {', '.join(str(gap[0]) for gap in more)}" if more else ""
            is_mixed = along.jumps >= SCRAMBLED or along.by_name <= _SMOOTHER_BY_NUMBER or along.period
            yield Finding(
                f"{seen}, between slices that show the scan there{others}",
                image,
                at=_at(image, along.axis, first),
                explained_by=("slice-order", "hdf5-unwritten") if is_mixed else "hdf5-unwritten",
            )
