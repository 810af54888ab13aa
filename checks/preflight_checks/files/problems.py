"""From the problems that readers record to findings."""

import functools
from collections.abc import Iterator

from preflight import DataFile, Dataset, Finding, Problem, Severity, Skip


class Problems:
    """The problems of some kinds, each with its file."""

    def __init__(self, dataset: Dataset, *kinds: str, format: str | None = None) -> None:
        if not any(format in (None, file.format) for file in dataset.files.values()):
            raise Skip(f"no {format.upper()} files" if format else "no files were opened")
        self._dataset = dataset
        self._kinds = kinds

    def __iter__(self) -> Iterator[tuple[DataFile, Problem]]:
        for file in self._dataset.files.values():
            if file.problems:
                yield from ((file, problem) for problem in file.problems if problem.kind in self._kinds)

    def findings(self, fix: str) -> Iterator[Finding]:
        return (self.finding(file, problem, fix) for file, problem in self)

    def finding(
        self, file: DataFile, problem: Problem, fix: str, *, more: str = "", severity: Severity | None = None
    ) -> Finding:
        if severity is None and file.path in self._helpers:
            severity = Severity.WARNING
        key = "" if problem.key is None else f"key {problem.key!r}: "
        return Finding(f"{key}{problem.detail}{more}", file, fix=fix, severity=severity)

    def is_bystander(self, file: DataFile) -> bool:
        """The dataset has cases, and this file belongs to none of them."""
        return bool(self._in_cases) and self._dataset.certain and file.path not in self._in_cases

    @functools.cached_property
    def _in_cases(self) -> set[str]:
        return {path for case in self._dataset.cases for path in case.files}

    @functools.cached_property
    def _helpers(self) -> set[str]:
        return {path for case in self._dataset.cases for path in case.helper_files}
