"""What comes out of the dataset."""

from collections.abc import Iterator
from typing import Any

from preflight import Finding, LoaderRun, Severity, Skip
from preflight_checks.loader.findings import about_samples, faults_about, loader_check, report_fault, require_samples

_MOST_LISTED = 2
"""More classes than this, counted from 0, are written as a range."""


def _report(
    run: LoaderRun, kinds: tuple[str, ...], expected: str = "", severity: Severity | None = None
) -> Iterator[Finding]:
    def sentence(sample: Any) -> str:
        return f"sample {sample.index} {sample.detail}{expected}"

    require_samples(run)
    for flaw in run.flaws:
        if flaw.kind in kinds:
            yield from about_samples(flaw, sentence, None, severity)


@loader_check("loader-empty")
def empty(run: LoaderRun) -> Iterator[Finding]:
    """The loader yields at least one batch.

    A loop over an empty loader ends at once, so training seems to run and learns nothing.

    Fix: Check the path or pattern that lists the samples, from the folder in which training starts.
    """
    if not run.visited and run.faults:
        raise Skip("no sample loaded")
    if not run.visited:
        yield Finding(f"the {run.dataset} has no samples")
    elif run.drop_last and run.length is not None and run.length < run.batch_size:
        message = f"drop_last leaves no batch: there are {run.length} samples, and a batch takes {run.batch_size}"
        yield Finding(message, fix="Lower batch_size, or set drop_last=False.")


@loader_check("loader-non-finite")
def non_finite(run: LoaderRun) -> Iterator[Finding]:
    """Samples hold no NaN or Inf.

    One such value makes the loss NaN, and then every weight. They often come from a transform and not from the
    file, as when a constant patch is divided by its standard deviation.

    Fix: If `preflight scan` finds the file valid, guard the division or logarithm in the transforms.
    """
    yield from _report(run, ("nan", "inf"), "; all must be finite")


@loader_check("loader-labels")
def labels(run: LoaderRun) -> Iterator[Finding]:
    """Labels hold only the values given by --classes.

    Any other value stops the loss with an index error or a CUDA assertion. Fractions mean that a transform
    interpolated the label.

    Fix: Remap the value, or list it in --classes if the loss ignores it. Resample labels by nearest neighbour.
    """
    if run.classes is None:
        raise Skip("no --classes given")
    if run.loaded and not run.labelled:
        raise Skip("no label found in the samples (see --label-key)", unchecked="labels")
    counted = run.classes == tuple(range(len(run.classes))) and len(run.classes) > _MOST_LISTED
    allowed = f"0 to {run.classes[-1]}" if counted else ", ".join(map(str, run.classes))
    yield from _report(run, ("label",), f"; --classes allows {allowed}")


@loader_check("loader-label-fractions", severity=Severity.WARNING)
def label_fractions(run: LoaderRun) -> Iterator[Finding]:
    """Masks hold whole numbers.

    Fractions mean that a transform interpolated or scaled the mask, and `.long()` then rounds them down to wrong
    classes. Soft labels hold fractions on purpose, so this is a warning.

    Fix: Resample masks by nearest neighbour, and keep them out of ToTensor and other transforms that scale values.
    """
    if run.classes is not None or not run.masked:
        raise Skip("no mask found in the samples" if run.classes is None else "loader-labels judges the values")
    yield from _report(run, ("fraction",), "; classes are whole numbers, not fractions")


@loader_check("loader-labels-empty", severity=Severity.WARNING)
def labels_empty(run: LoaderRun) -> Iterator[Finding]:
    """Some mask holds more than background.

    A network that only sees empty masks learns to predict nothing, with a loss that looks very good.

    Fix: Look for a threshold above the mask's values, or a division by 255 before a cast to integers.
    """
    if not run.masked:
        raise Skip("no mask found in the samples")
    if run.label_values == (0,):
        yield Finding(f"the labels of all {run.loaded:,} samples are empty: they hold only 0")


@loader_check("loader-images", severity=Severity.WARNING)
def images(run: LoaderRun, *, common: float = 0.5) -> Iterator[Finding]:
    """Images are neither constant nor mostly saturated when they leave the transforms.

    That happens when a window does not fit the data's units, or when values are scaled twice. Some patches of
    background are normal, so it is a note unless it concerns more than the share `common` of the samples, or a
    constant image has a label with foreground.

    Fix: Compare the window or the scaling in the transforms with the range of values in the files.
    """
    require_samples(run)
    if not run.pictures:
        raise Skip("no image found in the samples")
    flaws = [flaw for flaw in run.flaws if flaw.kind in ("constant", "constant-labelled", "saturated")]
    usual = sum(flaw.count for flaw in flaws) > common * run.loaded
    for flaw in flaws:
        severity = None if usual or flaw.kind == "constant-labelled" else Severity.INFO
        yield from about_samples(flaw, lambda sample: f"sample {sample.index} {sample.detail}", None, severity)


@loader_check("loader-collate")
def collate(run: LoaderRun, *, rare: float = 0.25) -> Iterator[Finding]:
    """Samples can be collated into batches, in every combination that the sampler may draw.

    A bare dataset is tried with its library's usual collate function. If more than the share `rare` of its samples
    fail there, they are probably meant for batches of one or for another function, so that is only a warning.

    Fix: Pad, crop or cast the samples alike, or give the loader a collate_fn that does.
    """
    faults = faults_about(run, "collate")
    if not run.batched and not faults:
        raise Skip("samples are not batched")
    odd = sum(fault.count for fault in faults) + sum(flaw.count for flaw in run.flaws if flaw.kind == "layout")
    severity = None if run.is_loader or odd <= rare * run.visited else Severity.WARNING
    yield from _report(run, ("layout",), ", so they do not collate", severity)
    for fault in faults:
        fix = "Return tensors, arrays, numbers or strings, or give the loader a collate_fn that takes these samples."
        yield from report_fault(fault, fault.known_fix or fix, severity)


@loader_check("loader-dtype", severity=Severity.WARNING)
def dtype(run: LoaderRun) -> Iterator[Finding]:
    """Each part has the same dtype in every sample.

    Samples of different dtypes may collate, but the batch's dtype then depends on which were drawn, and a network
    in float32 refuses a batch in float64.

    Fix: Cast in the dataset, as with `.astype("float32")`.
    """
    if not run.batched:
        raise Skip("samples are not batched")
    yield from _report(run, ("dtype",))
