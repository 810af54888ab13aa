"""Accept the findings that a waiver covers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from preflight.model.report import ReportedFinding
from preflight.model.settings import Waiver
from preflight.plugins.registry import Registry
from preflight.policy.judge import Membership
from preflight.policy.patterns import PathPatterns
from preflight.policy.selection import ids_named


@dataclass(eq=False)
class _Rule:
    waiver: Waiver
    ids: Sequence[str]
    patterns: PathPatterns = field(init=False)

    def __post_init__(self) -> None:
        self.patterns = PathPatterns(self.waiver.path)


class Waivers:
    def __init__(self, waivers: Sequence[Waiver], registry: Registry) -> None:
        self._rules = [_Rule(waiver, ids_named(waiver.check, registry, "waivers")) for waiver in waivers]
        self._any_path = PathPatterns(pattern for waiver in waivers for pattern in waiver.path)
        self._by_check: dict[str, list[_Rule]] = {}
        for rule in self._rules:
            for id in rule.ids:
                self._by_check.setdefault(id, []).append(rule)

    def apply(
        self, findings: Sequence[ReportedFinding], membership: Membership, ran: Collection[str], absent: Collection[str]
    ) -> tuple[dict[int, str], list[Waiver]]:
        """The reason for each accepted finding, by its position; and the waivers that nothing needed.

        A waiver is unused only if a check that it names `ran`, and none is `absent` from this run.
        """
        reasons: dict[int, str] = {}
        used: set[_Rule] = set()
        for position, finding in enumerate(findings):
            if finding.check in self._by_check:
                named = [path for path in finding.files if self._any_path.match(path)]  # spares most files most rules
                touching, covered = _covering(self._by_check[finding.check], named, finding, membership)
                used.update(touching)
                if covered:
                    reasons[position] = "; ".join(dict.fromkeys(rule.waiver.reason for rule in touching))
        idle = (rule for rule in self._rules if rule not in used)
        return reasons, [
            rule.waiver
            for rule in idle
            if any(id in ran for id in rule.ids) and not any(id in absent for id in rule.ids)
        ]


def _covering(
    rules: Sequence[_Rule], named: Sequence[str], finding: ReportedFinding, membership: Membership
) -> tuple[list[_Rule], bool]:
    """The rules that bear on a finding, and whether together they cover it.

    One file speaks for the other files of its case and for the manifests, but never for another case.
    """
    touching: list[_Rule] = []
    matched: set[str] = set()
    for rule in rules:
        if files := named and [path for path in named if rule.patterns.match(path)]:
            matched.update(files)
        if files or not rule.waiver.path:
            touching.append(rule)
    if not matched or not all(rule.waiver.path for rule in touching):
        return touching, bool(touching)
    cases = {membership.case_of.get(path) for path in matched} - {None}
    others = (path for path in finding.files if path not in matched and path not in membership.documents)
    return touching, all(membership.case_of.get(path) in cases for path in others)
