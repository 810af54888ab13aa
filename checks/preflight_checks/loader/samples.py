"""What comes out of the dataset."""

from collections.abc import Iterator
from typing import Any

from preflight import Finding, LoaderRun, Severity, Skip, environment_check
from preflight_checks.loader.findings import about_samples, faults_about, report_fault, require_samples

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


@environment_check("loader-empty", subject=LoaderRun)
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


@environment_check("loader-non-finite", subject=LoaderRun)
def non_finite(run: LoaderRun) -> Iterator[Finding]:
    """Samples hold no NaN or Inf.

    One such value makes the loss NaN, and then every weight. They often come from a transform and not from the
    file, as when a constant patch is divided by its standard deviation.

    Fix: If `preflight scan` finds the file valid, guard the division or logarithm in the transforms.
    """
    yield from _report(run, ("nan", "inf"), "; all must be finite")


@environment_check("loader-labels", subject=LoaderRun)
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


@environment_check("loader-collate", subject=LoaderRun)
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


@environment_check("loader-dtype", subject=LoaderRun, severity=Severity.WARNING)
def dtype(run: LoaderRun) -> Iterator[Finding]:
    """Each part has the same dtype in every sample.

    Samples of different dtypes may collate, but the batch's dtype then depends on which were drawn, and a network
    in float32 refuses a batch in float64.

    Fix: Cast in the dataset, as with `.astype("float32")`.
    """
    if not run.batched:
        raise Skip("samples are not batched")
    yield from _report(run, ("dtype",))
