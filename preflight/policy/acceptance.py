"""Sort findings into those that stand and those that a waiver or the baseline accepts."""

import os
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.report import ReportedFinding, WaivedFinding
from preflight.model.settings import Settings, Waiver
from preflight.plugins.registry import Registry
from preflight.policy.baseline import Baseline, Key, key_of, match, read_baseline, write_baseline
from preflight.policy.judge import Membership
from preflight.policy.near_paths import near_miss
from preflight.policy.patterns import PathPatterns
from preflight.policy.selection import ids_named, severities_by_id

IN_BASELINE = "accepted by the baseline"
_MOST_HINTS = 10  # each goes through all paths of the dataset
_MOST_PATHS_HINTED = 2


class UnusedWaiver(NamedTuple):
    waiver: Waiver
    hint: str
    """What its paths nearly matched."""


@dataclass
class SortedFindings:
    standing: list[ReportedFinding] = field(default_factory=list)
    waived: list[WaivedFinding] = field(default_factory=list)
    unused_waivers: list[UnusedWaiver] | None = None
    stale_entries: list[Key] | None = None


class Acceptance:
    def __init__(self, settings: Settings, registry: Registry, record_to: Path | None = None) -> None:
        self._registry = registry
        self._severities = severities_by_id(settings.severity, registry)
        self._waivers = _Waivers(settings.waivers, registry) if settings.waivers else None
        self._record_to = record_to
        self._baseline: Baseline | None = None
        if record_to:
            self._baseline = _baseline_to_replace(record_to)
        elif settings.baseline:
            self._baseline = read_baseline(Path(settings.baseline))

    def graded(self, finding: ReportedFinding) -> ReportedFinding:
        """The finding with the severity that the config gives its check."""
        severity = self._severities.get(finding.check)
        return msgspec.structs.replace(finding, severity=severity) if severity else finding

    def sort(
        self, findings: Sequence[ReportedFinding], membership: Membership, ran: Set[str], absent: Set[str]
    ) -> SortedFindings:
        """`ran` are the checks that judged to the end; `absent` those of which this run says nothing."""
        result = SortedFindings()
        reasons: dict[int, str] = {}
        if self._waivers:
            reasons, result.unused_waivers = self._waivers.apply(findings, membership, ran, absent)
        if self._baseline is not None:
            is_settled = partial(self._is_settled, ran=ran, membership=membership)
            keys = {n: key_of(finding, membership) for n, finding in enumerate(findings) if n not in reasons}
            if self._record_to:
                alarms = Counter(key for n, key in keys.items() if self.graded(findings[n]).severity != Severity.INFO)
                kept = Counter({key: n for key, n in self._baseline.items() if not is_settled(key)})
                self._baseline = alarms | kept
                write_baseline(self._record_to, self._baseline)
            accepted, stale = match(self._baseline, Counter(keys.values()))
            reasons.update((n, IN_BASELINE) for n, key in keys.items() if key in accepted)
            result.stale_entries = [key for key in stale if is_settled(key)]
        for n, finding in enumerate(map(self.graded, findings)):
            if n in reasons:
                result.waived.append(WaivedFinding(**msgspec.structs.asdict(finding), reason=reasons[n]))
            else:
                result.standing.append(finding)
        return result

    def _is_settled(self, key: Key, ran: Set[str], membership: Membership) -> bool:
        """Whether this run shows if an entry is still needed: its check ran, or exists no more.

        A run without a dataset is not given the plugins for one, so it cannot tell the second.
        """
        is_gone = key.check not in self._registry.checks and not self._registry.failures
        return key.check in ran or (is_gone and membership.dataset is not None)


def _baseline_to_replace(path: Path) -> Baseline:
    """Fail before the scan, and never overwrite a file that is something else."""
    if not os.path.isdir(path.parent):
        raise UsageError(f"cannot write the baseline {path}: the folder {path.parent} does not exist")
    if not os.path.exists(path):
        return Baseline()
    if not os.path.isfile(path):
        raise UsageError(f"cannot write the baseline {path}: it is not a regular file")
    try:
        return read_baseline(path) if os.path.getsize(path) else Baseline()
    except UsageError as error:
        raise UsageError(f"{error}. To replace it, delete it first.") from None


@dataclass(eq=False)
class _Rule:
    waiver: Waiver
    ids: Sequence[str]
    patterns: PathPatterns


class _Waivers:
    def __init__(self, waivers: Sequence[Waiver], registry: Registry) -> None:
        self._rules = [_Rule(one, ids_named(one.check, registry, "waivers"), PathPatterns(one.path)) for one in waivers]
        self._any_path = PathPatterns(pattern for waiver in waivers for pattern in waiver.path)
        self._by_check: dict[str, list[_Rule]] = {}
        for rule in self._rules:
            for id in rule.ids:
                self._by_check.setdefault(id, []).append(rule)

    def apply(
        self, findings: Sequence[ReportedFinding], membership: Membership, ran: Set[str], absent: Set[str]
    ) -> tuple[dict[int, str], list[UnusedWaiver]]:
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
        judged = (rule for rule in self._rules if not ran.isdisjoint(rule.ids) and absent.isdisjoint(rule.ids))
        unused = [rule for rule in judged if rule not in used]
        left = [finding for position, finding in enumerate(findings) if position not in reasons] if unused else []
        return reasons, [
            UnusedWaiver(rule.waiver, _hint(rule, left, membership) if number < _MOST_HINTS else "")
            for number, rule in enumerate(unused)
        ]


def _hint(rule: _Rule, left: Sequence[ReportedFinding], membership: Membership) -> str:
    if not (dataset := membership.dataset):
        return ""
    own = [finding for finding in left if finding.check in rule.ids]
    others = [finding for finding in left if finding.check not in rule.ids and finding.severity is not Severity.INFO]
    files = {*dataset.files, *dataset.unread, *membership.documents, *membership.case_of}
    hints = (near_miss(pattern, own, others, files) for pattern in rule.waiver.path[:_MOST_PATHS_HINTED])
    return " ".join(filter(None, hints))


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
