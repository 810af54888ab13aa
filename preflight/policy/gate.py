"""The checks and the policy of one run: facts in, report out."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from preflight.model.check import Check
from preflight.model.dataset import Dataset
from preflight.model.errors import UsageError
from preflight.model.finding import Severity
from preflight.model.report import NO_ENV, SCHEMA_VERSION, CheckResult, Report, ReportedFinding, Summary, Verdict
from preflight.model.settings import Settings
from preflight.model.text import encodable
from preflight.model.version import __version__
from preflight.plugins.options import options_by_id
from preflight.plugins.registry import Registry
from preflight.policy import policy_checks
from preflight.policy.acceptance import Acceptance, SortedFindings
from preflight.policy.explanation import split_explained
from preflight.policy.judge import Judge, Judgement, unset_option
from preflight.policy.patterns import PathPatterns
from preflight.policy.selection import selected_ids

DESELECTED = "deselected by the policy"


@dataclass
class Gate:
    """Making one compares the settings with the checks, so that a mistake in them ends the run before it starts."""

    registry: Registry
    settings: Settings = field(default_factory=Settings)
    started: float = field(default_factory=time.monotonic)
    config: Path | None = None
    """The file that the settings came from."""
    record_to: Path | None = None
    """Where to write a baseline of this run's findings."""
    unchecked: tuple[str, ...] = ()
    """Gaps that are known before the run."""
    configured: Settings | None = None
    """What the config alone says, where flags were laid over it. The user sees a flag, but may forget the config."""

    def __post_init__(self) -> None:
        settings, registry = self.settings, self.registry
        self.settings = msgspec.structs.replace(settings, options=options_by_id(settings.options, registry))
        self._selected = selected_ids(settings.select, settings.ignore, registry)
        self._chosen = [
            check
            for id, check in registry.checks.items()
            if id in self._selected and check.subject is not policy_checks.PolicyUse
        ]
        if (settings.select or settings.ignore) and not self._chosen and not registry.failures:
            raise UsageError("select and ignore leave no check to run")
        self._acceptance = Acceptance(settings, registry, self.record_to)
        self._exclusions = PathPatterns(settings.exclude) if settings.exclude else None
        self._excluded: set[str] = set()

    def selected(self) -> list[Check]:
        """The checks that will run, where the run gathers their kind of facts."""
        return [check for check in self._chosen if not unset_option(check, self._options(check))]

    def excludes(self, path: str) -> bool:
        """Whether a file or folder, relative to the dataset, is to be left out."""
        if self._exclusions is None or not self._exclusions.match(path):
            return False
        self._excluded.add(path)
        return True

    def unused_exclusions(self) -> list[str]:
        """The patterns that have left out nothing so far."""
        patterns = (pattern for pattern in self.settings.exclude if pattern not in self._excluded)
        return [pattern for pattern in patterns if not any(map(PathPatterns([pattern]).match, self._excluded))]

    def judge_data(self, dataset: Dataset) -> list[Judgement]:
        """What the checks that need no other facts make of a dataset, before any policy."""
        return self._judge(Judge(dataset, ()))

    def report(
        self,
        command: str,
        summary: Summary,
        *,
        dataset: Dataset | None = None,
        facts: Mapping[str, object] | None = None,
        judged: Sequence[Judgement] = (),
        unchecked: Sequence[str] = (),
    ) -> Report:
        """Run every selected check that the dataset or the facts concern.

        `facts` are the subjects of environment checks, under the names that they get in the JSON report.
        `judged` is what need not run again: the voxel checks, which ran in the workers, and those of `judge_data`.
        """
        facts = facts or {}
        judge = Judge(dataset, list(facts.values()))
        judgements = self._judge(judge, judged)
        deselected = [
            id for id, check in self.registry.checks.items() if id not in self._selected and judge.concerns(check)
        ]
        ran = {judgement.check.id for judgement in judgements if judgement.judged and not judgement.crash}
        absent = set(self.registry.checks) - {judgement.check.id for judgement in judgements if not judgement.crash}
        raw = [finding for judgement in judgements for finding in judgement.findings]
        found = self._acceptance.sort(raw, judge.membership, ran, absent)
        found.standing, explained = split_explained(found.standing, judge.membership)
        lenient = self._is_lenient()
        if lenient:
            judgements += self._judge_policy(found, judgements, dataset, bool(deselected))
        results = self._results(judgements, deselected, found, explained)
        gaps = [*_gaps_of_skips(judgements), *unchecked, *self.unchecked]
        by_flag = [NO_ENV] if NO_ENV in gaps else []
        if lenient:
            for gap, repeats_flag in self._left_out(deselected):
                gaps.append(gap)
                by_flag += [gap] * repeats_flag
            gaps += _silenced_files(found, dataset)
        return Report(
            schema_version=SCHEMA_VERSION,
            preflight_version=__version__,
            command=command,
            strict=self.settings.strict,
            verdict=self._verdict(found.standing, results),
            unchecked=tuple(dict.fromkeys(map(encodable, gaps))),
            unchecked_by_flag=tuple(map(encodable, by_flag)),
            summary=summary,
            findings=tuple(sorted(found.standing, key=lambda finding: finding.severity.rank)),
            waived=tuple(found.waived),
            explained=tuple(explained),
            checks=tuple(results),
            facts={**{name: msgspec.to_builtins(subject) for name, subject in facts.items()}, **self._provenance()},
            seconds=round(time.monotonic() - self.started, 2),
        )

    def _options(self, check: Check) -> Mapping[str, object]:
        return self.settings.options.get(check.id, {})

    def _judge(self, judge: Judge, judged: Sequence[Judgement] = ()) -> list[Judgement]:
        known = {judgement.check.id: judgement for judgement in judged}
        in_workers = {check.id for check in self.selected() if check.voxels}
        checks = [check for check in self._chosen if judge.concerns(check) and check.id not in in_workers]
        with self.registry.prints_to_stderr() if self.registry.origins else nullcontext():
            own = [known.pop(c.id) if c.id in known else judge.run(c, self._options(c)) for c in checks]
        return [*own, *known.values()]

    def _is_lenient(self) -> bool:
        """Whether the policy could keep a fault from failing the run."""
        s = self.settings
        return bool(s.select or s.ignore or s.exclude or s.severity or s.waivers or s.baseline or self.record_to)

    def _left_out(self, deselected: Sequence[str]) -> Iterator[tuple[str, bool]]:
        """Each gap, and whether it only repeats a flag. A list of what a wildcard matched does not."""
        config, given = self.configured or self.settings, self.settings
        if deselected:
            by_config = (config.select and config.select == given.select) or set(config.ignore) & set(given.ignore)
            yield f"deselected: {_few(deselected, 'checks')} not run", not by_config
        if self._excluded:
            typed = {pattern.strip("/") for pattern in given.exclude if pattern not in config.exclude}
            yield f"excluded: {_few(sorted(self._excluded), 'paths')} not checked", self._excluded <= typed

    def _judge_policy(
        self, found: SortedFindings, judgements: Sequence[Judgement], dataset: Dataset | None, narrowed: bool
    ) -> list[Judgement]:
        """Run the checks on the policy itself, and add their findings to those that stand."""
        passing = not any(map(self._fails, found.standing)) and not self.registry.failures
        use = policy_checks.PolicyUse(
            found.unused_waivers,
            found.stale_entries and [entry for entry in found.stale_entries if not self._all_excluded(entry.files)],
            nothing_ran=passing and narrowed and not any(j.judged or j.findings or j.crash for j in judgements),
            nothing_read=passing and dataset is not None and not _holds_voxels(dataset),
        )
        judge = Judge(None, [use])
        ignored = set(self.registry.checks) - selected_ids((), self.settings.ignore, self.registry)
        leftovers = (policy_checks.unused_waiver, policy_checks.stale_baseline)
        upkeep = [judge.run(check, {}) for check in leftovers if check.id not in ignored]
        nothing = judge.run(policy_checks.nothing_checked, {})
        found.standing += [self._acceptance.graded(finding) for judgement in upkeep for finding in judgement.findings]
        found.standing += nothing.findings
        return [*upkeep, nothing]

    def _all_excluded(self, paths: Sequence[str]) -> bool:
        return bool(paths and self._exclusions and all(map(self._exclusions.match, paths)))

    def _fails(self, finding: ReportedFinding) -> bool:
        return finding.severity is Severity.ERROR or (self.settings.strict and finding.severity is Severity.WARNING)

    def _results(
        self,
        judgements: Sequence[Judgement],
        deselected: Sequence[str],
        found: SortedFindings,
        explained: Sequence[ReportedFinding],
    ) -> list[CheckResult]:
        failed = {finding.check for finding in found.standing if self._fails(finding)}
        waived = Counter(finding.check for finding in found.waived)
        present = {finding.check for finding in (*found.standing, *explained)}
        explainers: dict[str, set[str]] = {}
        for finding in explained:
            explainers.setdefault(finding.check, set()).update(present.intersection(finding.explained_by))
        failures = self.registry.failures.items()
        return [
            *(_result(j, j.check.id in failed, waived[j.check.id], explainers.get(j.check.id, ())) for j in judgements),
            *(CheckResult(id, "skipped", DESELECTED, "deselected") for id in deselected),
            *(CheckResult(encodable(f"plugin:{name}"), "crashed", encodable(why)) for name, why in failures),
        ]

    def _verdict(self, findings: Sequence[ReportedFinding], results: Sequence[CheckResult]) -> Verdict:
        if any(map(self._fails, findings)):
            return "fail"
        return "incomplete" if any(result.status == "crashed" for result in results) else "pass"

    def _provenance(self) -> dict[str, dict[str, str]]:
        files = {"config": self.config, "baseline": self.record_to or self.settings.baseline}
        used = {name: encodable(str(path)) for name, path in files.items() if path}
        return {"policy": used} if used else {}


def _holds_voxels(dataset: Dataset) -> bool:
    return any(file.volumes for file in dataset.files.values()) or any(case.images for case in dataset.cases)


def _result(judgement: Judgement, failed: bool, waived: int, explainers: Collection[str]) -> CheckResult:
    id = judgement.check.id
    if judgement.crash:
        return CheckResult(id, "crashed", encodable(judgement.crash))
    if failed:
        return CheckResult(id, "failed")
    if explainers:
        return CheckResult(
            id, "skipped", f"what it found is explained by {' or '.join(sorted(explainers))}", "explained"
        )
    if judgement.judged or (judgement.findings and not judgement.skips):
        return CheckResult(id, "passed", f"{waived:,} of its findings waived" if waived else None)
    if judgement.obstacle:
        return CheckResult(id, "skipped", encodable(judgement.obstacle), "could-not-run")
    reasons = (reason for reason, _ in judgement.skips)
    return CheckResult(
        id, "skipped", encodable(next(reasons, f"no {judgement.check.scope} to check")), "does-not-apply"
    )


def _gaps_of_skips(judgements: Sequence[Judgement]) -> list[str]:
    topics: dict[str, dict[str, None]] = {}
    for judgement in judgements:
        for reason, topic in judgement.skips:
            if topic:
                topics.setdefault(reason, {})[topic] = None
    return [f"{reason}: {', '.join(names)} not checked" for reason, names in topics.items()]


def _silenced_files(found: SortedFindings, dataset: Dataset | None) -> list[str]:
    """No other check sees a file that cannot be read, so silencing its one finding silences them all."""
    with_errors = {path for finding in found.standing if finding.severity is Severity.ERROR for path in finding.files}
    files = dataset.files if dataset else {}
    unread = [path for path, file in files.items() if not file.readable and path not in with_errors]
    return [f"unreadable: {_few(unread, 'files')} not checked"] if unread else []


def _few(names: Sequence[str], plural: str) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{len(names):,} {plural}"
