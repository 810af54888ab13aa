"""The config that `preflight init` writes: what the scan found, and the next things that a team would set."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from preflight.cli.catalogue import toml_value
from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.finding import Severity
from preflight.model.report import Report, ReportedFinding
from preflight.reports.wording import count

_MOST_CLASSES_SHOWN = 32
_OF_VALUES = ("label-stray", "label-blurred", "label-not-integer", "label-is-image")
"""Declaring the values that these checks object to would silence them."""

_TEMPLATE = """\
# Written by `preflight init` for {name}: {title}, {cases:,} cases, {files:,} files.
# {state}
# `preflight checks` lists the ids. Paths are relative to the dataset.

strict = false  # true makes warnings fail too
ignore = []  # ids or prefixes of checks not to run
exclude = []  # files and folders to leave out, such as "scratch/" or "*_old.nii.gz"
# baseline = "preflight-baseline.json"  # accepts the findings that --write-baseline recorded

[dataset]
{dataset}

# [severity]
# {check} = "{severity}"

# [[waivers]]
# check = "{check}"
# path = {path}
# reason = "Why this is acceptable."
"""


def starter_config(report: Report, dataset: Dataset, given: DatasetSettings) -> str:
    """It changes no verdict as it stands: a guess, or an expectation that the user has not stated, is a comment."""
    alarms = [finding for finding in report.findings if finding.severity is not Severity.INFO]
    counts = Counter(finding.severity for finding in alarms)
    example = next(
        (finding for finding in reversed(alarms) if len(finding.files) == 1 or (finding.files and finding.case)), None
    )
    return _TEMPLATE.format(
        name=toml_value(dataset.name),
        title=toml_value(dataset.title)[1:-1],
        cases=report.summary.cases,
        files=report.summary.files,
        state=f"That scan gave {count(counts[Severity.ERROR], 'error')} and "
        f"{count(counts[Severity.WARNING], 'warning')}.",
        dataset="\n".join(_dataset_lines(dataset, given, alarms)),
        check=example.check if example else "label-empty",
        severity="warning" if example and example.severity is Severity.ERROR else "error",
        path=toml_value(example.files[0] if example else "labels/case_001.nii.gz"),
    )


def _dataset_lines(dataset: Dataset, given: DatasetSettings, alarms: Sequence[ReportedFinding]) -> Iterator[str]:
    defaults = msgspec.to_builtins(DatasetSettings())
    stated = {key: value for key, value in msgspec.to_builtins(given).items() if value != defaults[key]}
    for key, value in stated.items():
        yield f"{key} = {toml_value(value)}"
    for key, value in _arrangement(dataset):
        if key not in stated and not (key == "layout" and given.images):
            yield f"{key} = {toml_value(value)}" if dataset.certain else f"# {key} = {toml_value(value)}  # a guess"
    for key, value, remark in _observed(dataset, alarms):
        if key not in stated:
            yield f"# {key} = {toml_value(value)}  # {remark}"


def _arrangement(dataset: Dataset) -> Iterator[tuple[str, Any]]:
    if any(case.labels for case in dataset.cases):
        yield "layout", dataset.layout
    complete = [case for case in dataset.cases if case.complete and case.images]
    image_keys = _common(tuple(image.key for image in case.images) for case in complete)
    if image_keys and all(image_keys):
        yield "image-key", image_keys[0] if len(image_keys) == 1 else image_keys
    if label_key := _common(label.key for case in complete for label in case.labels):
        yield "label-key", label_key


def _observed(dataset: Dataset, alarms: Sequence[ReportedFinding]) -> Iterator[tuple[str, Any, str]]:
    doubted = {path for finding in alarms if finding.check in _OF_VALUES for path in finding.files}
    labels = [case.label for case in dataset.cases if case.label and case.label.path not in doubted]
    counts = Counter(entry.value for label in labels for entry in label.stats.classes or ())
    # Too few scans for the check on strays: a lone value beyond a gap is one.
    values = {value for value, count in counts.items() if count > 1 or len(labels) < 2 or value - 1 in counts}
    whole = all(float(value).is_integer() for value in values)
    if dataset.classes is None and dataset.label_kind == "classes" and whole and 1 < len(values) <= _MOST_CLASSES_SHOWN:
        yield "classes", sorted(map(int, values)), "the usual values; declare them to catch any other"
    images = [image for case in dataset.cases for image in case.images]
    for key, value in (
        ("rank", _common(len(image.spatial_shape) for image in images)),
        ("shape", _common(image.spatial_shape for image in images)),
        ("dtype", _common(image.dtype for image in images)),
    ):
        if value:
            yield key, value, "true of every image; set it to keep it so"


def _common(values: Iterable[Any]) -> Any:
    """The value that all share, or None."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
