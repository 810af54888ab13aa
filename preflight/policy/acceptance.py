"""Sort findings into those that stand and those that a waiver or the baseline accepts."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.report import ReportedFinding, WaivedFinding
from preflight.model.settings import Settings, Waiver
from preflight.plugins.registry import Registry
from preflight.policy.baseline import Baseline, Key, key_of, match, read_baseline, write_baseline
from preflight.policy.judge import Membership
from preflight.policy.selection import severities_by_id
from preflight.policy.waivers import Waivers

IN_BASELINE = "accepted by the baseline"


@dataclass
class Sorted:
    standing: list[ReportedFinding] = field(default_factory=list)
    waived: list[WaivedFinding] = field(default_factory=list)
    unused_waivers: list[Waiver] | None = None
    stale_entries: list[Key] | None = None


class Acceptance:
    def __init__(self, settings: Settings, registry: Registry, record_to: Path | None = None) -> None:
        self._registry = registry
        self._severities = severities_by_id(settings.severity, registry)
        self._waivers = Waivers(settings.waivers, registry) if settings.waivers else None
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
        self, findings: Sequence[ReportedFinding], membership: Membership, ran: Collection[str], absent: Collection[str]
    ) -> Sorted:
        """`ran` are the checks that judged to the end; `absent` those of which this run says nothing."""
        result = Sorted()
        reasons: dict[int, str] = {}
        if self._waivers:
            reasons, result.unused_waivers = self._waivers.apply(findings, membership, ran, absent)
        if self._baseline is not None:
            keys = {n: key_of(finding, membership) for n, finding in enumerate(findings) if n not in reasons}
            if self._record_to:
                alarms = Counter(key for n, key in keys.items() if self.graded(findings[n]).severity != Severity.INFO)
                kept = Counter({key: n for key, n in self._baseline.items() if not self._is_settled(key, ran)})
                self._baseline = alarms | kept
                write_baseline(self._record_to, self._baseline)
            accepted, stale = match(self._baseline, Counter(keys.values()))
            reasons.update((n, IN_BASELINE) for n, key in keys.items() if key in accepted)
            result.stale_entries = [key for key in stale if self._is_settled(key, ran)]
        for n, finding in enumerate(map(self.graded, findings)):
            if n in reasons:
                result.waived.append(WaivedFinding(**msgspec.structs.asdict(finding), reason=reasons[n]))
            else:
                result.standing.append(finding)
        return result

    def _is_settled(self, key: Key, ran: Collection[str]) -> bool:
        """Whether this run shows if an entry is still needed: its check ran, or exists no more."""
        return key.check in ran or (key.check not in self._registry.checks and not self._registry.failures)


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
