"""The outcome of a run. `Report` is the JSON report, field for field."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from preflight.model.dataset import Dataset
from preflight.model.finding import Location, Severity
from preflight.model.picture import Pictures
from preflight.model.profile import Profile
from preflight.model.repairs import AnyRepair
from preflight.model.text import encodable

Verdict = Literal["pass", "fail", "incomplete"]
Status = Literal["passed", "failed", "skipped", "crashed"]
SkipKind = Literal["could-not-run", "explained", "deselected", "does-not-apply"]

SCHEMA_VERSION = 1
NO_ENV = "--no-env: environment not checked"
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}


class ReportedFinding(msgspec.Struct, frozen=True, kw_only=True):
    """A finding with its check and its final severity."""

    check: str
    severity: Severity
    files: tuple[str, ...] = ()
    case: str | None = None
    message: str
    fix: str
    location: Location | None = None
    explained_by: tuple[str, ...] = ()
    """The checks whose findings, while they stand, make this one needless."""
    repairs: tuple[AnyRepair, ...] = ()
    """What `preflight fix` would do: all of these, or none."""


class WaivedFinding(ReportedFinding, frozen=True, kw_only=True):
    """A finding that a waiver or the baseline accepts."""

    reason: str


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """What `preflight fix` did to one file."""

    check: str
    """Its id; or the flag that asked for the change, such as "--map"."""
    path: str
    what: str
    before: str | None
    """The file's SHA-256; None where it is new."""
    after: str | None
    """None where it is gone."""
    to: str | None = None
    """Its new path, where it has one."""


class CheckResult(msgspec.Struct, frozen=True, omit_defaults=True):
    """`failed` means that the check has a finding that fails the run."""

    id: str
    status: Status
    reason: str | None = None
    skip: SkipKind | None = None
    """Why a check is `skipped`."""


class LeftOutGroup(msgspec.Struct, frozen=True, kw_only=True):
    """The files, keys or rows that are in no case for one reason."""

    unit: Literal["file", "key", "row"]
    reason: str
    items: tuple[str, ...]
    """Each a path; for a key or a row, with a colon and the key or the line."""


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """What was examined."""

    name: str
    description: str = ""
    layout: str | None = None
    reader: str | None = None
    cases: int = 0
    files: int = 0
    bytes: int = 0
    unread: dict[str, int] = {}
    """The number of files that were not read, by extension."""
    inferred: tuple[str, ...] = ()
    left_out: tuple[LeftOutGroup, ...] = ()


class Report(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: int
    preflight_version: str
    command: str
    verdict: Verdict
    strict: bool = False
    """Warnings fail the run too."""
    unchecked: tuple[str, ...] = ()
    """The gaps in what was checked: "no GPU found: CUDA not checked"."""
    unchecked_by_flag: tuple[str, ...] = ()
    """Those of `unchecked` that only repeat a flag. The verdict line states the others."""
    summary: Summary
    findings: tuple[ReportedFinding, ...]
    waived: tuple[WaivedFinding, ...] = ()
    explained: tuple[ReportedFinding, ...] = ()
    """Hidden because a finding that stands, and is at least as serious, explains them."""
    changes: tuple[Change, ...] = ()
    """In the report on a repaired copy: how it differs from its source."""
    checks: tuple[CheckResult, ...]
    facts: dict[str, Any] = {}
    """What the probes found, by subject, for pasting into a bug report."""
    seconds: float = 0.0
    profile: Profile | None = None
    """A summary of each case, for `--against`. It is made only when the report is written as JSON."""


class Step(msgspec.Struct, frozen=True):
    """Repairs that are made together: those of one finding, or those that a flag asks for."""

    check: str
    """Its id, or the flag."""
    repairs: tuple[AnyRepair, ...]
    wanted: bool = True
    """False for a judged repair that was not accepted."""


@dataclass(frozen=True)
class Outcome:
    """A report, and the dataset behind it for the formats that show every case."""

    report: Report
    dataset: Dataset | None = None
    pictures: Pictures | None = None
    workers: int | None = None
    """How many processes may draw pictures; None for the CPUs allotted."""
    cache: bool = False
    """Pictures may be taken from the cache, and put there."""
    worker_plugins: tuple[str, ...] = ()
    """The plugins that those must load to read the files."""
    fix_arguments: tuple[str, ...] | None = None
    """The arguments with which `preflight fix` would repair this dataset; None where it is not offered."""
    page: str | None = None
    """The HTML report with pictures that this run writes."""
    plan: tuple[Step, ...] | None = None
    """What `preflight fix` would do first, where it was asked only to list that."""

    def findings_by_case(self) -> dict[str, list[ReportedFinding]]:
        """The errors and warnings that touch each case, in the report's order. Cases without any are left out."""
        owners: dict[str, list[str]] = {}
        ids: dict[str, str] = {}
        for case in self.dataset.cases if self.dataset else ():
            ids[encodable(case.id)] = case.id  # a finding spells out the bytes of a name that is not UTF-8
            for path in case.files:
                owners.setdefault(encodable(path), []).append(encodable(case.id))
        touched: dict[str, list[ReportedFinding]] = {}
        for finding in self.report.findings:
            if finding.severity is not Severity.INFO:
                for id in _cases_of(finding, owners):
                    touched.setdefault(ids.get(id, id), []).append(finding)
        return touched


def _cases_of(finding: ReportedFinding, owners: dict[str, list[str]]) -> dict[str, None]:
    """A file that holds many cases implicates them all, unless the finding names its case."""
    cases = dict.fromkeys([finding.case] if finding.case else [])
    for path in finding.files:
        sharing = owners.get(path, [])
        if len(sharing) == 1 or not finding.case:
            cases.update(dict.fromkeys(sharing))
    return cases
