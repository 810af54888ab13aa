"""The names that 3D Slicer stores with a label's values."""

import re
from collections import Counter
from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Skip, Volume, dataset_check
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.merging import merged
from preflight_checks.analysis.phrases import counted
from preflight_checks.analysis.roles import with_labels


def _segments(label: Volume) -> dict[str, str]:
    """The value of each named segment in a file of 3D Slicer. A name such as Segment_1 says nothing."""
    fields = label.metadata
    names = {key.removesuffix("_Name"): name for key, name in fields.items() if re.fullmatch(r"Segment\d+_Name", key)}
    return {
        " ".join(name.casefold().replace("_", " ").split()): fields[f"{segment}_LabelValue"]
        for segment, name in names.items()
        if f"{segment}_LabelValue" in fields and not re.fullmatch(r"Segment[_ ]?\d+", name)
    }


@once_per_dataset
def renumbered(dataset: Dataset) -> list[tuple[Case, Finding]]:
    tables = [(case, case.label, _segments(case.label)) for case in dataset.cases if case.label and case.label.metadata]
    votes = Counter(pair for _, _, table in tables for pair in table.items())
    usual = {name: (value, f"{counted(n, 'label')} use") for (name, value), n in reversed(votes.most_common())}
    for declared, name in (dataset.classes or {}).items():
        usual[name.casefold().replace("_", " ")] = str(declared), f"{dataset.classes_source or 'the dataset'} declares"
    found = []
    for case, label, table in tables:
        if wrong := [(name, value, *usual[name]) for name, value in table.items() if value != usual[name][0]]:
            name, value, right, source = wrong[0]
            mapping = ", ".join(f"{value} to {right}" for _, value, right, _ in wrong)
            message = f"its segment '{name}' has the value {value}; {source} {right}"
            found.append(
                (case, Finding(message, label, fix=f"Map {mapping}, or export it with one fixed colour table."))
            )
    return found


@dataset_check("label-segment-names")
def one_table_of_values(dataset: Dataset) -> Iterator[Finding]:
    """A named segment of a 3D Slicer file has the same value in every case, and the declared one.

    Slicer numbers segments in the order in which they were made, so the liver may be 1 in one file and 2 in the next.

    Fix: Export every label with one fixed colour table, or map the values by the segments' names.
    """
    if not any(label.metadata and _segments(label) for case in with_labels(dataset) for label in case.labels):
        raise Skip("no label names its segments")
    return merged(renumbered(dataset), certain=dataset.certain)
