"""From the problems that readers record to findings."""

from preflight import DataFile, Dataset, Finding, Location, Problem, Severity, Skip, repairs
from preflight_checks.analysis.memo import once_per_dataset


@once_per_dataset
def with_problems(dataset: Dataset) -> list[DataFile]:
    if not dataset.files:
        raise Skip("no files were opened")
    return [file for file in dataset.files.values() if file.problems]


def problems_of(file: DataFile, *kinds: str) -> list[Problem]:
    return [problem for problem in file.problems if problem.kind in kinds]


def member_finding(file: DataFile, problem: Problem) -> Finding:
    """In a source of several files, it names the one at fault."""
    return finding(problem) if problem.member is None else Finding(problem.detail, file.members[problem.member])


def finding(
    problem: Problem,
    fix: str | None = None,
    *,
    more: str = "",
    severity: Severity | None = None,
    repair: repairs.Repair | None = None,
) -> Finding:
    if problem.key is None:
        return Finding(problem.detail + more, fix=fix, severity=severity, repair=repair)
    message = f"key {problem.key!r}: {problem.detail}{more}"
    return Finding(message, fix=fix, severity=severity, at=Location(key=problem.key))
