"""Each image on its own holds usable numbers."""

from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Stats, Volume, dataset_check
from preflight_checks.analysis.labels import FEW_VALUES, foreground, looks_like_mask, sorted_labels
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import each_case, each_volume
from preflight_checks.analysis.phrases import called, counted, number, span, values
from preflight_checks.analysis.robust import FEWEST_SLICES
from preflight_checks.analysis.roles import is_bare, is_flat, library, skip_preprocessed, with_images

_OVERFLOWS_WHEN_SQUARED = 1.8e19


@dataset_check("image-nonfinite")
def finite(dataset: Dataset) -> Iterator[Finding]:
    """No image holds NaN or Inf.

    One such voxel turns the whole normalised image into NaN, and then the loss and the weights. SimpleITK reads them
    as 0 from NIfTI, so it is a warning where that is the trainer's reader, unless nothing else is left. Arrays that
    belong to no case count too.

    Fix: Replace them with a value that you choose, and find the division or mask that made them.
    """
    zeroes = library(dataset) == "SimpleITK"

    def judge(volume: Volume) -> Finding | None:
        stats = volume.stats
        if not stats.nan and not stats.infinite:
            return None
        kinds = ((stats.nan, "NaN"), (stats.infinite, "Inf"))
        seen = " and ".join(f"{name} in {counted(count, 'voxel')}" for count, name in kinds if count)
        zeroed = zeroes and volume.nifti is not None
        return Finding(
            f"{seen} of {stats.voxels:,}; expected finite values" + ("; SimpleITK reads them as 0" if zeroed else ""),
            volume,
            fix="Replace them deliberately, for instance with np.nan_to_num(array, nan=0, posinf=0, neginf=0).",
            severity=Severity.WARNING if zeroed and not stats.constant else None,
        )

    return each_volume(dataset, judge, lambda case: case.images + case.helpers)


@once_per_dataset
def mask_channels(dataset: Dataset) -> set[int]:
    """The places in `Case.images` that hold masks by design, such as a prior beside the scan."""
    cases = [case for case in dataset.cases if len(case.images) > 1]
    masks: dict[int, list[bool]] = {}
    for case in cases:
        for place, image in enumerate(case.images):
            if not image.stats.constant:
                masks.setdefault(place, []).append(looks_like_mask(image.stats))
    return {place for place, flags in masks.items() if 2 * sum(flags) > len(flags)}


@dataset_check("image-constant")
def varies(dataset: Dataset) -> Iterator[Finding]:
    """No image or channel holds a single value.

    A blank image is a failed export: normalising it divides by zero, and its label teaches noise. A blank slice of a
    scan is normal at the scan's ends, unless its label has foreground. A few volumes that are 99% blank are a warning.

    Fix: Export the image again, or leave the case out.
    """
    fix = "Export it again from its source, or leave the case out."
    cases = with_images(dataset)
    blank = Counter(case.scan for case in cases if case.scan and case.images[0].stats.constant)
    varied = (
        {case.scan for case in cases if case.scan in blank and not case.images[0].stats.constant} if blank else set()
    )
    blank_scans = {scan for scan, slices in blank.items() if slices >= FEWEST_SLICES and scan not in varied}
    faint = {case.id for case in cases if _is_nearly_blank(case.images[0])}

    def judge(case: Case) -> Iterator[Finding]:
        for place, image in enumerate(case.images):
            stats = image.stats
            if stats.constant and not stats.nan and not stats.infinite and place not in mask_channels(dataset):
                message = f"constant: every voxel is {number(stats.minimum)}; expected a scan"
                yield Finding(message, image, fix=fix, severity=_blank_severity(image, case, dataset, blank_scans))
            elif case.id in faint and place == 0 and 3 * len(faint) <= len(cases):
                message = f"nearly constant: over 99% of its voxels are {number(stats.percentiles[0])}; expected a scan"
                yield Finding(message, image, fix=fix, severity=Severity.WARNING)
            elif image.channels and not image.colour and not stats.constant:
                for index, channel in enumerate(image.channels):
                    if channel.constant and not channel.nan and not is_flat(image):
                        message = f"channel {index} is constant: every voxel is {number(channel.minimum)}"
                        yield Finding(message, image, fix=fix, severity=Severity.WARNING if is_bare(image) else None)

    return each_case(dataset, cases, judge)


def _is_nearly_blank(image: Volume) -> bool:
    """A mask in the image's place, and NaN, have findings of their own."""
    stats = image.stats
    if stats.percentiles[0] != stats.percentiles[-1] or is_flat(image) or image.channels:
        return False
    return not (looks_like_mask(stats) or stats.nan or stats.infinite)


def _blank_severity(image: Volume, case: Case, dataset: Dataset, blank_scans: set[str]) -> Severity | None:
    if not is_flat(image) or any(foreground(label, dataset) for label in case.labels):
        return None
    is_slice = case.scan or is_bare(image)
    return Severity.INFO if is_slice and case.scan not in blank_scans else Severity.WARNING


def is_extreme(stats: Stats) -> bool:
    return max(-stats.minimum, stats.maximum) > _OVERFLOWS_WHEN_SQUARED


@dataset_check("image-extreme")
def no_extreme_values(dataset: Dataset, *, max_ratio: float = 1e5) -> Iterator[Finding]:
    """No image holds values so large that normalising it fails.

    Above 1.8e19 a square overflows float32, so the standard deviation is Inf. A value that lies `max_ratio` times the
    image's usual range away from it flattens everything else, which is a warning. Both are usually fill values.

    Fix: Replace or clip those voxels.
    """

    def judge(case: Case) -> Iterator[Finding]:
        for image in case.images:
            for stats in image.channels or (image.stats,):
                low, high = stats.percentiles[0], stats.percentiles[-1]
                overflows = is_extreme(stats)
                if overflows or max(stats.maximum - high, low - stats.minimum) > max_ratio * (high - low) > 0:
                    worst = max(stats.minimum, stats.maximum, key=abs)
                    effect = "its square overflows float32" if overflows else "normalising will flatten the rest"
                    yield Finding(
                        f"holds {number(worst, 3)}, while 99% of its voxels lie from {span(low, high)}; {effect}",
                        image,
                        fix="Replace the fill value, or clip the image to its real range.",
                        severity=None if overflows else Severity.WARNING,
                    )
                    break

    return each_case(dataset, with_images(dataset), judge)


@dataset_check("image-is-label")
def image_is_no_label(dataset: Dataset) -> Iterator[Finding]:
    """No image is a copy of its label, or looks like a mask among scans.

    Training on it succeeds in silence and teaches nothing. A channel that is a mask in most cases is taken for a prior.

    Fix: Put the real scan in its place, and correct the step that copied it.
    """
    skip_preprocessed(dataset)
    cases = with_images(dataset)
    swapped = {case.id for case, _ in sorted_labels(dataset)["image"]}
    mostly_scans = 2 * sum(looks_like_mask(case.images[0].stats) for case in cases) < len(cases)

    def judge(case: Case) -> Iterator[Finding]:
        for place, image in enumerate(case.images):
            stats = image.stats
            if stats.classes is None or stats.constant or not looks_like_mask(stats) or case.id in swapped:
                continue
            seen = f"holds only the values {values(entry.value for entry in stats.classes)}"
            if twin := next((label for label in case.labels if label.stats.digest == stats.digest), None):
                # A prior may coincide with the target now and then.
                severity = Severity.WARNING if place in mask_channels(dataset) else None
                message = f"identical to its label {called(twin)}: {seen}"
                yield Finding(message, image, twin, fix="Put the real scan there.", severity=severity)
            elif mostly_scans and case.labels and place not in mask_channels(dataset) and _is_no_scan(image, case):
                message = f"looks like a mask: {seen}, while the other images hold intensities"
                yield Finding(message, image, fix="Put the real scan there.", severity=Severity.WARNING)

    return each_case(dataset, cases, judge)


def _is_no_scan(image: Volume, case: Case) -> bool:
    """Too few values for a scan. The last slices of one, though, may hold a few grey levels and nothing else."""
    return len(image.stats.classes or ()) <= FEW_VALUES and not (case.scan and is_flat(image))
