"""Each image on its own holds usable numbers."""

from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Stats, Volume, case_check, repairs
from preflight_checks.analysis.labels import FEW_VALUES, foreground, looks_like_mask
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import called, counted, number, span, values
from preflight_checks.analysis.robust import FEWEST_SLICES
from preflight_checks.analysis.roles import (
    channels_of,
    is_bare,
    is_flat,
    library,
    skip_preprocessed,
    with_arrays,
    with_images,
)
from preflight_checks.analysis.stacks import in_rows, not_finite

_OVERFLOWS_WHEN_SQUARED = 1.8e19


@case_check("image-nonfinite", among=with_arrays, per_scan=True, any_role=True)
def finite(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No image holds NaN or Inf.

    One such voxel turns the whole normalised image into NaN, and then the loss and the weights. SimpleITK reads them
    as 0 from NIfTI, so it is a warning where that is the trainer's reader, unless nothing else is left. Arrays that
    belong to no case count too.

    Fix: Replace them deliberately, for instance with np.nan_to_num(array, nan=0, posinf=0, neginf=0).
    """
    for volume in case.images + case.helpers:
        stats = volume.stats
        if stats.nan or stats.infinite:
            kinds = ((stats.nan, "NaN"), (stats.infinite, "Inf"))
            seen = " and ".join(f"{name} in {counted(count, 'voxel')}" for count, name in kinds if count)
            zeroed = library(dataset) == "SimpleITK" and volume.nifti is not None
            rows, at = in_rows(volume, dataset, not_finite)
            yield Finding(
                f"{seen} of {stats.voxels:,}{rows}; expected finite values" + ("; SimpleITK reads them as 0" * zeroed),
                volume,
                severity=Severity.WARNING if zeroed and not stats.constant else None,
                at=at,
                fix=finite.fix,
                # Where nothing else is left, only the source can help.
                repair=repairs.FillNonFinite() if not stats.constant else None,
            )


@once_per_dataset
def _mask_channels(dataset: Dataset) -> set[int]:
    """The places in `Case.images` that hold masks by design, such as a prior beside the scan."""
    cases = [case for case in dataset.cases if len(case.images) > 1]
    masks: dict[int, list[bool]] = {}
    for case in cases:
        for place, image in enumerate(case.images):
            if not image.stats.constant:
                masks.setdefault(place, []).append(looks_like_mask(image.stats))
    return {place for place, flags in masks.items() if 2 * sum(flags) > len(flags)}


def _maybe_blank(dataset: Dataset) -> Iterator[Case]:
    cases = with_images(dataset)
    return (case for case in cases if any(map(_is_blank, channels_of(case))))


def _is_blank(stats: Stats) -> bool:
    """In at least 99% of its voxels."""
    return stats.percentiles[0] == stats.percentiles[-1] or stats.constant


@case_check("image-constant", among=_maybe_blank, per_scan=True)
def varies(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No image or channel holds a single value.

    A blank image is a failed export: normalising it divides by zero, and its label teaches noise. A blank slice of a
    scan is normal at the scan's ends, unless its label has foreground. A few volumes that are 99% blank are a warning.

    Fix: Export it again from its source, or leave the case out.
    """
    for place, image in enumerate(case.images):
        stats = image.stats
        if stats.constant:
            if place not in _mask_channels(dataset):
                message = f"constant: every voxel is {number(stats.minimum)}; expected a scan"
                yield from _blank(message, image, stats, _blank_severity(image, case, dataset))
        elif place == 0 and case.id in _nearly_blank(dataset):
            message = f"nearly constant: over 99% of its voxels are {number(stats.percentiles[0])}; expected a scan"
            yield from _blank(message, image, stats, Severity.WARNING)
        elif not image.colour and not is_flat(image):
            for index, channel in enumerate(image.channels):
                if channel.constant:
                    message = f"channel {index} is constant: every voxel is {number(channel.minimum)}"
                    yield from _blank(message, image, channel, Severity.WARNING if is_bare(image) else None)


def _blank(message: str, image: Volume, stats: Stats, severity: Severity | None) -> Iterator[Finding]:
    """Nothing where NaN and Inf fill the array: then its few numbers are not the fault."""
    if 2 * (stats.nan + stats.infinite) < stats.voxels:
        is_mask = not stats.constant and looks_like_mask(stats)
        yield Finding(message, image, severity=severity, explained_by="image-is-label" if is_mask else None)


@once_per_dataset
def _nearly_blank(dataset: Dataset) -> set[str]:
    """The cases whose first image is such a volume, unless that is usual. A mask without a label may be meant."""
    cases = with_images(dataset)
    found = {
        case.id
        for case in cases
        if _is_blank((image := case.images[0]).stats)
        and not (image.stats.constant or is_flat(image) or image.channels)
        and (not looks_like_mask(image.stats) or (case.labels and _mostly_scans(dataset)))
    }
    return found if 3 * len(found) <= len(cases) else set()


@once_per_dataset
def _blank_scans(dataset: Dataset) -> set[str | None]:
    slices = [case for case in with_images(dataset) if case.scan]
    blank = Counter(case.scan for case in slices if case.images[0].stats.constant)
    varied = {case.scan for case in slices if not case.images[0].stats.constant}
    return {scan for scan, count in blank.items() if count >= FEWEST_SLICES} - varied


def _blank_severity(image: Volume, case: Case, dataset: Dataset) -> Severity | None:
    if not is_flat(image) or any(foreground(label, dataset) for label in case.labels):
        return None
    is_slice = case.scan or is_bare(image)
    return Severity.INFO if is_slice and case.scan not in _blank_scans(dataset) else Severity.WARNING


@case_check("image-extreme", among=with_images, per_scan=True)
def no_extreme_values(case: Case, *, max_ratio: float = 1e5) -> Iterator[Finding]:
    """No image holds values so large that normalising it fails.

    Above 1.8e19 a square overflows float32, so the standard deviation is Inf. A value that lies `max_ratio` times the
    image's usual range away from it flattens everything else, which is a warning. Both are usually fill values.

    Fix: Replace the fill value, or clip the image to its real range.
    """
    for image in case.images:
        for stats in image.channels or (image.stats,):
            low, high = stats.percentiles[0], stats.percentiles[-1]
            overflows = max(-stats.minimum, stats.maximum) > _OVERFLOWS_WHEN_SQUARED
            if overflows or max(stats.maximum - high, low - stats.minimum) > max_ratio * (high - low) > 0:
                worst = max(stats.minimum, stats.maximum, key=abs)
                effect = "its square overflows float32" if overflows else "normalising will flatten the rest"
                message = f"holds {number(worst, 3)}, while 99% of its voxels lie from {span(low, high)}; {effect}"
                yield Finding(message, image, severity=None if overflows else Severity.WARNING)
                break


def _maybe_masks(dataset: Dataset) -> Iterator[Case]:
    skip_preprocessed(dataset)
    return (case for case in with_images(dataset) if any(image.stats.classes for image in case.images))


@once_per_dataset
def _mostly_scans(dataset: Dataset) -> bool:
    cases = with_images(dataset)
    return 2 * sum(looks_like_mask(case.images[0].stats) for case in cases) < len(cases)


@once_per_dataset
def _only_masks(dataset: Dataset) -> list[Case]:
    """The cases with a label, if none of their images holds more than two values."""
    cases = [case for case in with_images(dataset) if case.labels]
    if len(cases) < 2 or any(not 1 <= len(image.stats.classes or ()) <= 2 for case in cases for image in case.images):
        return []
    # Blank images and copies of the labels have findings of their own.
    labels = {label.stats.digest for case in cases for label in case.labels}
    images = (image.stats for case in cases for image in case.images)
    return cases if any(not stats.constant and stats.digest not in labels for stats in images) else []


@case_check("image-is-label", among=_maybe_masks, per_scan=True)
def image_is_no_label(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No image is a copy of its label, or looks like a mask among scans.

    Training on it succeeds silently and teaches nothing. A channel that is a mask in most cases is taken for a prior.
    Where every image holds only two values, the scans may be missing, which is one warning.

    Fix: Put the real scan in its place, and correct the step that copied it.
    """
    if (cases := _only_masks(dataset)) and case is cases[0]:
        yield Finding(
            f"the images of all {len(cases):,} labelled cases hold only two values, as masks do; expected scans",
            *(image for other in cases for image in other.images),
            fix="Download the scans if they are missing. If the network is meant to read masks, turn this check off.",
            severity=Severity.WARNING,
            explained_by="label-is-image",
        )
    for place, image in enumerate(case.images):
        stats = image.stats
        if stats.constant or not looks_like_mask(stats):
            continue
        seen = f"holds only the values {values(entry.value for entry in stats.classes or ())}"
        is_prior = place in _mask_channels(dataset)
        if twin := next((label for label in case.labels if label.stats.digest == stats.digest), None):
            # A prior may coincide with the target now and then.
            message = f"identical to its label {called(twin)}: {seen}"
            yield Finding(message, image, twin, severity=Severity.WARNING if is_prior else None)
        elif case.labels and not is_prior and _mostly_scans(dataset) and _is_no_scan(image, case):
            message = f"looks like a mask: {seen}, while the other images hold intensities"
            yield Finding(message, image, severity=Severity.WARNING, explained_by="label-is-image")


def _is_no_scan(image: Volume, case: Case) -> bool:
    """Too few values for a scan. The last slices of one, though, may hold a few grey levels and nothing else."""
    return len(image.stats.classes or ()) <= FEW_VALUES and not (case.scan and is_flat(image))
