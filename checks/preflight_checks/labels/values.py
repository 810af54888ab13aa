"""Labels hold class numbers, and only those that are declared."""

from collections.abc import Callable, Collection, Iterable, Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Stats, Volume, case_check, dataset_check, repairs
from preflight_checks.analysis.labels import (
    faults_of,
    is_blurred,
    labels_with,
    looks_like_mask,
    undeclared_values,
    usable_labels,
)
from preflight_checks.analysis.phrases import called, counted, likewise, listed, number, span, values
from preflight_checks.analysis.remedies import exchange
from preflight_checks.analysis.roles import library, or_skip
from preflight_checks.analysis.stacks import among, in_rows, not_finite
from preflight_checks.labels.remedies import for_fractions, for_grey_borders, for_undeclared, rounding

_FAINT = 0.1
"""Probabilities that never reach it are class numbers, scaled like an image."""
_OVERSHOOT = 1e-3
"""What rounding may add to a probability."""


def _holding(*faults: str) -> Callable[[Dataset], Iterable[Case]]:
    return lambda dataset: {case.id: case for case, _ in labels_with(dataset, *faults)}.values()


def _faulty_labels(case: Case, dataset: Dataset, fault: str) -> list[Volume]:
    found = [label for label in case.labels if fault in faults_of(label, dataset)]
    return or_skip(found, "a label holds intensities or colours, not class numbers")


@case_check("label-is-image", among=_holding("label-is-image"), per_scan=True)
def label_is_no_image(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No label holds an image's intensities.

    A wrong copy step puts the scan where its mask belongs, or swaps the two.

    Fix: Put the real mask in its place, and correct the step that copied it.
    """
    for label in _faulty_labels(case, dataset, "label-is-image"):
        stats = label.stats
        seen = f"holds intensities from {span(stats.minimum, stats.maximum)}, not class numbers"
        for image in case.images:
            if image.stats.digest == stats.digest:
                yield Finding(f"identical to {called(image)}: {seen}", label, image)
                break
            if looks_like_mask(image.stats) and not image.stats.constant:
                message = f"{seen}, while {called(image)} looks like a mask"
                yield Finding(message, label, image, fix="Swap the image and the label.", repair=exchange(label, image))
                break
        else:
            # Where every target is an image and nothing declares classes, the task may be regression.
            severity = None if dataset.classes or usable_labels(dataset) else Severity.WARNING
            fix = "Put the real mask there. If the target is meant to be an image, turn this check off."
            yield Finding(seen, label, fix=fix, severity=severity)


@case_check("label-not-integer", among=_holding("label-not-integer", "label-is-image"), per_scan=True)
def whole_numbers(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every label holds finite whole numbers, in whatever type it is stored.

    Linear resampling leaves fractions along every border. Saving floats under an integer NIfTI header makes nibabel
    scale them, so that 1 comes back as 0.996. A cast to integer then loses or changes classes. Soft masks may hold
    fractions, but no NaN.

    Fix: Resample the original with nearest-neighbour interpolation. Round a scaled label and save it as integers.
    """
    for label in _faulty_labels(case, dataset, "label-not-integer"):
        if label.stats.nan or label.stats.infinite:
            yield _not_finite(label, dataset)
        else:
            message, fix = _not_whole(label)
            is_guess = not case.images and not dataset.classes  # that this is a label at all
            yield Finding(
                message,
                label,
                fix=fix,
                severity=Severity.WARNING if is_guess else None,
                repair=None if is_guess else for_fractions(label),
            )


def _not_finite(label: Volume, dataset: Dataset) -> Finding:
    stats = label.stats
    zeroed = stats.whole and label.nifti is not None and library(dataset) == "SimpleITK"
    rows, at = in_rows(label, dataset, not_finite)
    return Finding(
        f"NaN or Inf in {counted(stats.nan + stats.infinite, 'voxel')}{rows}; expected finite class numbers"
        + ("; SimpleITK reads them as 0" if zeroed else ""),
        label,
        fix="Set those voxels to the background or to the ignore label.",
        severity=Severity.WARNING if zeroed else None,
        at=at,
        repair=repairs.FillNonFinite(),
    )


def _scaling(label: Volume) -> str | None:
    header = label.nifti
    if header is None or (header.slope == 1 and not header.intercept):
        return None
    return f"scl_slope {number(header.slope)} and scl_inter {number(header.intercept)}"


def _not_whole(label: Volume) -> tuple[str, str]:
    """The message and the fix."""
    stats = label.stats
    fractions = [entry for entry in stats.classes or () if entry.value != round(entry.value)]
    seen = f"fractions from {span(stats.minimum, stats.maximum)}"
    if fractions:
        examples = listed([number(entry.value, 8) for entry in fractions], 3)
        seen = f"{examples} in {counted(sum(entry.count for entry in fractions), 'voxel')}"
    save = f"Save np.rint(array).astype(np.{'uint8' if round(stats.maximum) <= 255 else 'int32'})"
    near = rounding(stats)
    if scaling := _scaling(label):
        if near:
            message = f"the header's {scaling} scale the classes to {seen}; expected whole numbers"
            return message, f"{save} under a new header, so that the slope is 1."
        seen += f", after the header's {scaling}"
    remake = "It was interpolated or rescaled. Make it again from the original, resampling by nearest neighbour."
    return f"{seen}; expected whole numbers", f"{save}." if near else remake


@dataset_check("label-blurred", severity=Severity.WARNING)
def sharp_borders(dataset: Dataset) -> Iterator[Finding]:
    """No mask has grey values from interpolation along its borders.

    JPEG compression and smooth resizing leave them. A loader that takes every value above 0 for foreground grows the
    mask and scatters specks around it, and one that takes values for classes fails.

    Fix: Resize the original by nearest neighbour, and save it without lossy compression. For a mask of 0 and 255 it is
    enough to threshold, in the loader or in the files: (array >= 128).astype(np.uint8).
    """
    if labels := [label for _, label in labels_with(dataset, "label-blurred")]:
        more = likewise(len(labels), "label")
        yield Finding(
            f"{_grey_borders(labels[0].stats)}; expected one value for each class{more}",
            *labels,
            fix=sharp_borders.fix,
            repair=[repair for label in labels for repair in for_grey_borders(label)],
        )


def _grey_borders(stats: Stats) -> str:
    levels = f"{len(stats.classes) if stats.classes else 'many'} grey levels from {span(stats.minimum, stats.maximum)}"
    return f"holds {levels}, most of them along its borders, as interpolation or JPEG leaves them"


@dataset_check("label-probability", per_scan=True)
def probabilities(dataset: Dataset) -> Iterator[Finding]:
    """Every soft mask lies between 0 and 1.

    A loss takes the values for probabilities. Outside that range cross-entropy fails or turns negative. Class numbers
    that were divided by 255 pass for soft masks with next to no foreground, which is a warning.

    Fix: Divide a mask in per cent or in grey levels by its full scale. Clip one that overshoots after resampling.
    """
    if dataset.label_kind != "soft":
        raise Skip("the labels are not soft masks")
    labels = or_skip(usable_labels(dataset), "the labels hold intensities or colours")
    for case, label in labels:
        low, high = label.stats.minimum, label.stats.maximum
        if low < -_OVERSHOOT or high > 1 + _OVERSHOOT:
            scale = 1 if high < 2 else 100 if high <= 100 else 255
            fix = "Clip it to 0..1." if scale == 1 else f"Divide it by its full scale ({scale})."
            message = f"values from {span(low, high)}; expected probabilities from 0 to 1"
            repair = repairs.Rescale(1 / scale, limits=(0, 1)) if high <= 255 and low > -scale / 2 else None
            yield Finding(message, label, fix=fix, case=case, repair=repair)
    highest = max(label.stats.maximum for _, label in labels)
    if 0 < highest < _FAINT and all(label.stats.classes is not None for _, label in labels):
        yield Finding(
            f"no label exceeds {number(highest, 3)}, and each holds a few fractions; expected whole class numbers, or "
            "probabilities that reach 1",
            *(label for _, label in labels),
            fix="They seem scaled like images. If they were divided by 255, multiply them by it and round.",
            repair=[repair for _, label in labels if label.stats.maximum for repair in for_fractions(label)],
            severity=Severity.WARNING,
        )


def _not_as_declared(dataset: Dataset) -> Iterable[Case]:
    if not dataset.classes or dataset.label_kind != "classes":
        raise Skip("no classes are declared for the label values")
    suspects = labels_with(dataset, "label-undeclared", "label-is-image", "label-channels")
    return {case.id: case for case, label in suspects if undeclared_values(label, case, dataset)}.values()


@case_check("label-undeclared", among=_not_as_declared, per_scan=True)
def declared_values(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """Every value in a label is a declared class.

    Any other is an index out of range in the loss: a CUDA assertion, in whichever epoch first samples that voxel.
    Masks that were exported as pictures often hold 0 and 255, or evenly spread grey levels.

    Fix: Declare the value, or map it to a declared class.
    """
    declared, source = sorted(dataset.classes or ()), dataset.classes_source or "the dataset"
    for label in _faulty_labels(case, dataset, "label-undeclared"):
        stats, odd = label.stats, undeclared_values(label, case, dataset)
        rows, at = in_rows(label, dataset, among(odd))
        message = f"{describe_values(stats, odd)}{rows}; {source} declares {values(declared)}"
        repair = for_undeclared(label, odd, dataset)
        fix = None if repair else _advice(stats, odd, declared, source)
        if is_blurred(stats):
            message = f"{_grey_borders(stats)}; {source} declares {values(declared)}"
            fix = "Resize the original by nearest neighbour, and save its class numbers without lossy compression."
        if scaling := _scaling(label):
            message = f"after scaling by the header's {scaling}: {message}"
            fix = "Save the class numbers as integers under a new header, so that the slope is 1 and the intercept 0."
        # Interpolation and scaling leave some whole numbers among many fractions.
        fractions = sum(entry.count for entry in stats.classes or () if entry.value % 1)
        by_product = not stats.whole and (scaling or stats.classes is None or fractions > _voxels(stats, odd))
        yield Finding(
            message, label, fix=fix, at=at, explained_by="label-not-integer" if by_product else None, repair=repair
        )


def _voxels(stats: Stats, odd: Collection[float]) -> int:
    return sum(entry.count for entry in stats.classes or () if entry.value in odd)


def describe_values(stats: Stats, odd: Collection[float]) -> str:
    if stats.classes is None:
        return f"many values from {span(stats.minimum, stats.maximum)}"
    return f"value{'s' * (len(odd) > 1)} {values(odd)} in {counted(_voxels(stats, odd), 'voxel')}"


def _advice(stats: Stats, odd: list[float], declared: list[int], source: str) -> str:
    if stats.classes is None:
        return "Make it again from the original, by nearest neighbour and without lossy compression."
    present = [entry.value for entry in stats.classes if entry.value]
    classes = [value for value in declared if value > 0]
    if present == odd == [255] and len(classes) > 1:
        return f"It was saved as a black and white picture. Export it again with the classes {values(classes)}."
    flags = " ".join(f"--map {number(value)}=CLASS" for value in odd[:3])
    return (
        f"Find out what {values(odd)} marks. Then declare {'them' if odd[1:] else 'it'} in {source}, or map to the "
        f"class that is meant or to 0 (preflight fix {flags})."
    )
