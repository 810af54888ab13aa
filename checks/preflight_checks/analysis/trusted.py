"""The cases that --against names."""

from collections.abc import Sequence

from preflight import Case, Dataset, Reference, Skip
from preflight_checks.analysis.numeric import Floats, np
from preflight_checks.analysis.roles import is_flat


def reference_of(dataset: Dataset, purpose: str) -> Reference:
    reference = dataset.reference
    if reference is None:
        raise Skip("no dataset to compare with")
    if reference.profile is None:
        raise Skip(f"{reference.name} was saved by an earlier release", unchecked=purpose)
    return reference


def _trusted_rows(dataset: Dataset, rank: int) -> list[int]:
    """The places of the reference's labelled cases with that number of axes."""
    cases = dataset.reference.cases if dataset.reference else ()
    return [n for n, case in enumerate(cases) if case.images and case.labels and is_flat(case.images[0]) == (rank == 2)]


def trusted_cases(dataset: Dataset, rank: int) -> list[Case]:
    return [dataset.reference.cases[row] for row in _trusted_rows(dataset, rank)] if dataset.reference else []


def trusted_brightness(dataset: Dataset, rank: int, classes: Sequence[float | str], channel: int) -> Floats:
    """The samples, and the mean and deviation of their ranks, each by trusted case and class. NaN is unknown."""
    rows, columns = _trusted_rows(dataset, rank), {key: column for column, key in enumerate(classes)}
    table = np.full((3, len(rows), len(classes)), np.nan)
    cases = dataset.reference.profile.cases if dataset.reference and dataset.reference.profile else ()
    for row, labels in enumerate(cases[row].labels for row in rows):
        for label, entry in ((mask, found) for mask in labels for found in mask.classes):
            column = columns.get(entry.value if len(labels) == 1 else label.name or "")
            if column is not None and channel < len(entry.brightness):
                table[:, row, column] = entry.samples, *entry.brightness[channel]
    return table
