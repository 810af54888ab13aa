"""One finding for a scan, however many slices or masks show the fault."""

from collections.abc import Callable, Iterable, Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, Volume
from preflight_checks.analysis.phrases import counted
from preflight_checks.analysis.roles import is_flat, loose_volumes, volumes_of


def merged(found: Iterable[tuple[Case, Finding]], *, certain: bool = True) -> Iterator[Finding]:
    """Join the findings about one case, or about the slices of one scan or patient.

    Nothing is an error in a case that training never opens, or where the roles that it rests on are not `certain`.
    """
    groups: dict[tuple[str, Severity | None], list[tuple[Case, Finding]]] = {}
    for case, finding in found:
        if case.test or not certain or _is_about_helper(finding, case):
            _soften(finding)
        groups.setdefault((_owner(case), finding.severity), []).append((case, finding))
    for (owner, _), group in groups.items():
        yield _join(owner, group)


def each_case(dataset: Dataset, cases: Iterable[Case], judge: Callable[[Case], Iterable[Finding]]) -> Iterator[Finding]:
    return merged(((case, finding) for case in cases for finding in judge(case)), certain=dataset.certain)


def each_volume(
    dataset: Dataset,
    judge: Callable[[Volume], Finding | None],
    roles: Callable[[Case], Iterable[Volume]] = volumes_of,
) -> Iterator[Finding]:
    """Judge the volumes of every case, and those in none. Beside real cases, training never opens the latter."""
    loose = loose_volumes(dataset)
    if not loose and not any(map(roles, dataset.cases)):
        raise Skip("no array was read")
    yield from merged((case, found) for case in dataset.cases for v in roles(case) if (found := judge(v)))
    by_path: dict[str, Case] = {}
    unused = bool(dataset.cases) and dataset.certain
    for finding in merged(
        (by_path.setdefault(volume.path, Case(id=volume.path, test=unused)), found)
        for volume in loose
        if (found := judge(volume))
    ):
        finding.case = None
        yield finding


def _soften(finding: Finding) -> None:
    if finding.severity in (None, Severity.ERROR):
        finding.severity = Severity.WARNING


def _is_about_helper(finding: Finding, case: Case) -> bool:
    return any(helper is finding.about[0] for helper in case.helpers)


def _owner(case: Case) -> str:
    if case.scan or (case.patient and case.images and is_flat(case.images[0])):
        return case.patient or case.scan or case.id
    return case.id


def _join(owner: str, group: list[tuple[Case, Finding]]) -> Finding:
    case, first = group[0]
    culprit = first.about[0]
    message = f"'{culprit.key}': {first.message}" if isinstance(culprit, Volume) and culprit.key else first.message
    if len(group) > 1:
        message += f"; likewise {counted(len(group) - 1, 'more array')} of {owner}"
    culprits = [finding.about[0] for _, finding in group]
    partners = [item for _, finding in group for item in finding.about[1:]]
    single = all(other is case for other, _ in group)
    return Finding(
        message, *culprits, *partners, fix=first.fix, severity=first.severity, case=case.id if single else owner
    )
