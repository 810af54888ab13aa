"""Hide a finding while another that explains it stands.

This runs after selection, waivers, the baseline and severities, so that none of them can hide two faults by naming one.
"""

from collections.abc import Iterator, Sequence

from preflight.model.report import ReportedFinding
from preflight.policy.judge import Membership

_Place = tuple[str, str]
_ANYWHERE: _Place = ("", "anywhere")
_EVERYWHERE: _Place = ("", "everywhere")


def split_explained(
    findings: Sequence[ReportedFinding], membership: Membership
) -> tuple[list[ReportedFinding], list[ReportedFinding]]:
    """The findings to show, and those that they explain.

    A finding is explained where each of its cases has a finding of a check that it names, and none of those is less
    serious. Explaining starts from findings that name no check in this run, so two cannot hide each other.
    """
    present = {finding.check for finding in findings}
    waiting = {n for n, finding in enumerate(findings) if not present.isdisjoint(finding.explained_by)}
    named = {check for n in waiting for check in findings[n].explained_by}
    ranks: dict[tuple[str, _Place], int] = {}
    hidden: set[int] = set()
    settled = set(range(len(findings))) - waiting
    while waiting and settled:
        for finding in (findings[n] for n in settled if findings[n].check in named):
            places = [place for place, *_ in _places(finding, membership)]
            for place in (_ANYWHERE, *(places or [_EVERYWHERE])):
                ranks[finding.check, place] = min(finding.severity.rank, ranks.get((finding.check, place), 9))
        settled = {n for n in waiting if _is_explained(findings[n], ranks, membership)}
        hidden |= settled
        waiting -= settled
        if not settled:  # those that nothing waiting could explain are shown, and may explain others in turn
            undecided = {findings[n].check for n in waiting}
            settled = {n for n in waiting if undecided.isdisjoint(findings[n].explained_by)}
            waiting -= settled
    return [finding for n, finding in enumerate(findings) if n not in hidden], [findings[n] for n in sorted(hidden)]


def _is_explained(finding: ReportedFinding, ranks: dict[tuple[str, _Place], int], membership: Membership) -> bool:
    return all(
        any(
            ranks.get((check, place), 9) <= finding.severity.rank
            for check in finding.explained_by
            for place in (*places, _EVERYWHERE)
        )
        for places in list(_places(finding, membership)) or [(_ANYWHERE,)]
    )


def _places(finding: ReportedFinding, membership: Membership) -> Iterator[tuple[_Place, ...]]:
    """For each data file, what it stands for: its case, and the file as a whole. A manifest stands for every case."""
    paths = [path for path in finding.files if path not in membership.documents]
    for path in paths:
        case = membership.case_of.get(path) or finding.case
        yield (("case", case), ("file", path)) if case else (("file", path),)
    if finding.case and not paths:
        yield (("case", finding.case),)
