"""Hide a finding while another that explains it stands.

This runs after selection, waivers, the baseline and severities, so that none of them can hide two faults by naming one.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from preflight.model.finding import Location
from preflight.model.report import ReportedFinding
from preflight.policy.judge import Membership

_Place = tuple[object, ...]
"""("case", id), or ("file", path, key, row) with None where it is the whole file or the whole array."""
_ANYWHERE: _Place = ("anywhere",)
_EVERYWHERE: _Place = ("everywhere",)


def split_explained(
    findings: Sequence[ReportedFinding], membership: Membership
) -> tuple[list[ReportedFinding], list[ReportedFinding]]:
    """The findings to show, and those that they explain.

    A finding is explained where each of its cases has a finding of a check that it names, and none of those is less
    serious. Explaining starts from the findings that nothing could explain, so two cannot hide each other.
    """
    named = {check for finding in findings for check in finding.explained_by}
    everything = _Causes(named, membership)
    everything.add(findings)
    waiting = {n for n, finding in enumerate(findings) if finding.explained_by and everything.explain(finding)}
    causes = _Causes(named, membership)
    causes.add(finding for n, finding in enumerate(findings) if n not in waiting)
    hidden: set[int] = set()
    while explained := {n for n in waiting - hidden if causes.explain(findings[n])}:
        hidden |= explained
        causes.add(findings[n] for n in explained)
    return [finding for n, finding in enumerate(findings) if n not in hidden], [findings[n] for n in sorted(hidden)]


class _Causes:
    """Where each of the checks that are named as an explanation has a finding, and how serious."""

    def __init__(self, checks: Collection[str], membership: Membership) -> None:
        self._checks = checks
        self._membership = membership
        self._found: set[tuple[str, _Place, int]] = set()

    def add(self, findings: Iterable[ReportedFinding]) -> None:
        for finding in findings:
            if finding.check in self._checks:
                places = [narrowest for narrowest, *_ in self._places(finding)] or [_EVERYWHERE]
                self._found.update((finding.check, place, finding.severity.rank) for place in (*places, _ANYWHERE))

    def explain(self, finding: ReportedFinding) -> bool:
        ranks = range(finding.severity.rank + 1)
        return all(
            not self._found.isdisjoint(product(finding.explained_by, [*places, _EVERYWHERE], ranks))
            for places in list(self._places(finding)) or [[_ANYWHERE]]
        )

    def _places(self, finding: ReportedFinding) -> Iterator[list[_Place]]:
        """For each data file, the places that hold the fault, the narrowest first. A manifest stands for every case."""
        membership = self._membership
        paths = [path for path in finding.files if path not in membership.documents]
        if finding.case in membership.cases:  # it names the files of other cases only for comparison
            paths = [path for path in paths if membership.case_of.get(path) in (finding.case, None)]
        for path in paths:
            at = finding.location if finding.location and path == finding.files[0] else Location()
            case = membership.case_of.get(path) or finding.case or membership.case_of_array.get((path, at.key))
            parts = (at.key, at.row), (at.key, None), (None, None)
            inside: list[_Place] = [("file", path, *part) for part in parts]
            yield [("case", case), *inside] if case else inside
        if finding.case and not paths:
            yield [("case", finding.case)]
