"""Labels hold class numbers, and only those that are declared."""

from collections.abc import Callable, Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Stats, Volume, dataset_check
from preflight_checks.analysis.labels import Kind, looks_like_mask, of_kind, undeclared_values
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.phrases import called, counted, listed, number, span, values
from preflight_checks.analysis.roles import library

_ROUNDING = 0.02
"""Scaling to 8 bits moves a class number by less than this."""
_FAINT = 0.1


def _report(dataset: Dataset, kind: Kind, word: Callable[[Volume, Case], Finding]) -> Iterator[Finding]:
    return merged(((case, word(label, case)) for case, label in of_kind(dataset, kind)), certain=dataset.certain)


@dataset_check("label-is-image")
def label_is_no_image(dataset: Dataset) -> Iterator[Finding]:
    """No label holds an image's intensities.

    A wrong copy step puts the scan where its mask belongs, or swaps the two.

    Fix: Put the real mask in its place, and correct the step that copied it.
    """

    def word(label: Volume, case: Case) -> Finding:
        stats = label.stats
        seen = f"holds intensities from {span(stats.minimum, stats.maximum)}, not class numbers"
        for image in case.images:
            if image.stats.digest == stats.digest:
                return Finding(f"identical to {called(image)}: {seen}", label, image, fix="Put the real mask there.")
            if looks_like_mask(image.stats) and not image.stats.constant:
                message = f"{seen}, while {called(image)} looks like a mask"
                return Finding(message, label, image, fix="Swap the image and the label.")
        fix = "Put the real mask there. If the target is meant to be an image, turn this check off."
        return Finding(seen, label, fix=fix, severity=None if classes_expected else Severity.WARNING)

    # Where every target is an image and nothing declares classes, the task may be regression.
    classes_expected = bool(dataset.classes or of_kind(dataset, "sound"))
    return _report(dataset, "image", word)


@dataset_check("label-not-integer")
def whole_numbers(dataset: Dataset) -> Iterator[Finding]:
    """Every label holds finite whole numbers, in whatever type it is stored.

    Linear resampling leaves fractions along every border. Saving floats under an integer NIfTI header makes nibabel
    scale them, so that 1 comes back as 0.996. A cast to integer then loses or changes classes. Soft masks may hold
    fractions, but no NaN.

    Fix: Resample the original with nearest-neighbour interpolation. Round a scaled label and save it as integers.
    """

    def word(label: Volume, case: Case) -> Finding:
        if label.stats.nan or label.stats.infinite:
            return _not_finite(label, dataset)
        finding = _not_whole(label)
        if not case.images and not dataset.classes:
            finding.severity = Severity.WARNING  # that it is a label at all is a guess
        return finding

    return _report(dataset, "fractional", word)


def _not_finite(label: Volume, dataset: Dataset) -> Finding:
    stats = label.stats
    zeroed = stats.whole and label.nifti is not None and library(dataset) == "SimpleITK"
    return Finding(
        f"NaN or Inf in {counted(stats.nan + stats.infinite, 'voxel')}; expected finite class numbers"
        + ("; SimpleITK reads them as 0" if zeroed else ""),
        label,
        fix="Set those voxels to the background or to the ignore label.",
        severity=Severity.WARNING if zeroed else None,
    )


def _scaling(label: Volume) -> str | None:
    header = label.nifti
    if header is None or (header.slope == 1 and not header.intercept):
        return None
    return f"scl_slope {number(header.slope)} and scl_inter {number(header.intercept)}"


def _not_whole(label: Volume) -> Finding:
    stats = label.stats
    fractions = [entry for entry in stats.classes or () if entry.value != round(entry.value)]
    seen = f"fractions from {span(stats.minimum, stats.maximum)}"
    if fractions:
        examples = listed([number(entry.value, 8) for entry in fractions], 3)
        seen = f"{examples} in {counted(sum(entry.count for entry in fractions), 'voxel')}"
    rounding = (
        "Save np.rint(array).astype(np.uint8)" if stats.maximum < 255.5 else "Save np.rint(array).astype(np.int32)"
    )
    near = bool(fractions) and all(
        abs(e.value - round(e.value)) < _ROUNDING * max(1, stats.maximum / 8) for e in fractions
    )
    if scaling := _scaling(label):
        if near:
            message = f"the header's {scaling} scale the classes to {seen}; expected whole numbers"
            return Finding(message, label, fix=f"{rounding} under a new header, so that the slope is 1.")
        seen += f", after the header's {scaling}"
    if near:
        return Finding(f"{seen}; expected whole numbers", label, fix=f"{rounding}.")
    return Finding(
        f"{seen}; expected whole numbers",
        label,
        fix="It was interpolated or rescaled. Make it again from the original, resampling by nearest neighbour.",
    )


@dataset_check("label-blurred", severity=Severity.WARNING)
def sharp_borders(dataset: Dataset) -> Iterator[Finding]:
    """No black and white mask has grey levels along its borders.

    JPEG compression and smooth resizing leave them. A loader that takes every value above 0 for foreground grows the
    mask and scatters specks around it, and one that takes values for classes fails.

    Fix: Threshold the masks at 128 and save them as PNG.
    """
    if labels := [label for _, label in of_kind(dataset, "blurred")]:
        classes = labels[0].stats.classes
        yield Finding(
            f"holds {len(classes) if classes else 'many'} grey levels from 0 to 255; expected black and white"
            + (f"; likewise {counted(len(labels) - 1, 'more label')}" if labels[1:] else ""),
            *labels,
            fix="Threshold at 128, in the loader or once and for all: save (array >= 128).astype(np.uint8) as PNG.",
        )


@dataset_check("label-probability")
def probabilities(dataset: Dataset) -> Iterator[Finding]:
    """Every soft mask lies between 0 and 1.

    A loss takes the values for probabilities. Outside that range cross-entropy fails or turns negative. Class numbers
    that were divided by 255 pass for soft masks with next to no foreground, which is a warning.

    Fix: Divide a mask in per cent or in grey levels by its full scale. Clip one that overshoots after resampling.
    """
    if dataset.label_kind != "soft":
        raise Skip("the labels are not soft masks")

    def outside(label: Volume) -> Finding | None:
        low, high = label.stats.minimum, label.stats.maximum
        if low >= -1e-3 and high <= 1 + 1e-3:
            return None
        fix = "Clip it to 0..1." if high < 2 else f"Divide it by its full scale ({100 if high <= 100 else 255})."
        return Finding(f"values from {span(low, high)}; expected probabilities from 0 to 1", label, fix=fix)

    labels = of_kind(dataset, "sound")
    found = ((case, finding) for case, label in labels if (finding := outside(label)))
    yield from merged(found, certain=dataset.certain)
    highest = max((label.stats.maximum for _, label in labels), default=0)
    if 0 < highest < _FAINT and all(label.stats.classes is not None for _, label in labels):
        yield Finding(
            f"no label exceeds {number(highest, 3)}, and each holds a few fractions; expected whole class numbers, or "
            "probabilities that reach 1",
            *(label for _, label in labels),
            fix="They seem scaled like images. If they were divided by 255, multiply them by it and round.",
            severity=Severity.WARNING,
        )


@dataset_check("label-undeclared")
def declared_values(dataset: Dataset) -> Iterator[Finding]:
    """Every value in a label is a declared class.

    Any other is an index out of range in the loss: a CUDA assertion, in whichever epoch first samples that voxel.
    Masks that were exported as pictures often hold 0 and 255, or evenly spread grey levels.

    Fix: Declare the value, or map it to a declared class.
    """
    if not dataset.classes or dataset.label_kind != "classes":
        raise Skip("no classes are declared for the label values")
    declared = sorted(dataset.classes)
    source = dataset.classes_source or "the dataset"

    def word(label: Volume, case: Case) -> Finding:
        stats, odd = label.stats, undeclared_values(label, case, dataset)
        seen = f"many values from {span(stats.minimum, stats.maximum)}"
        if stats.classes is not None:
            voxels = sum(entry.count for entry in stats.classes if entry.value and entry.value not in declared)
            seen = f"value{'s' * (len(odd) > 1)} {values(odd)} in {counted(voxels, 'voxel')}"
        message = f"{seen}; {source} declares {values(declared)}"
        if scaling := _scaling(label):
            fix = "Save the class numbers as integers under a new header, so that the slope is 1 and the intercept 0."
            return Finding(f"after scaling by the header's {scaling}: {message}", label, fix=fix)
        return Finding(message, label, fix=_remapping(stats, odd, declared, source))

    return _report(dataset, "undeclared", word)


def _remapping(stats: Stats, odd: list[float], declared: list[int], source: str) -> str:
    if stats.classes is None:
        return "Make it again from the original, by nearest neighbour and without lossy compression."
    present = [entry.value for entry in stats.classes if entry.value]
    classes = [value for value in declared if value > 0]
    if present == odd and odd[0] > 0:
        step = 255 / max(len(classes), 1)
        if len(odd) == len(classes):
            targets = classes
        elif all(abs(value - step * round(value / step)) < len(classes) for value in odd) and odd[0] > step / 2:
            targets = [round(value / step) for value in odd]
        else:
            targets = []
        if odd == [255] and len(classes) > 1:
            return f"It was saved as a black and white picture. Export it again with the classes {values(classes)}."
        if targets:
            pairs = [f"{number(value)} to {target}" for value, target in zip(odd, targets, strict=True)]
            return f"Map the values to class numbers: {listed(pairs, 20)}."
    return f"Map {values(odd)} to a declared class or to 0, or declare {'them' if odd[1:] else 'it'} in {source}."
