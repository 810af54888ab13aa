"""Run checks over facts."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from preflight.model.check import REQUIRED, Check
from preflight.model.dataset import Case, Dataset
from preflight.model.environment import Cluster, Environment
from preflight.model.errors import describe
from preflight.model.file import DataFile
from preflight.model.finding import Finding, Location, Severity, Skip
from preflight.model.repairable import advice, aimed, are_possible, plain_repairs
from preflight.model.report import ReportedFinding
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.plugins.options import config_key

MOST_CHARACTERS = 20_000


@dataclass
class Judgement:
    """What one check made of its subjects, before policy."""

    check: Check
    findings: list[ReportedFinding] = field(default_factory=list)
    judged: int = 0
    skips: dict[tuple[str, str | None], None] = field(default_factory=dict)
    """The distinct pairs of reason and what went unchecked, in order."""
    obstacle: str | None = None
    """The first reason for which the check could not judge a subject that it applies to."""
    crash: str | None = None

    def skipped(self, reason: str, unchecked: str | None, applies: bool) -> None:
        self.skips[reason, unchecked] = None
        self.obstacle = self.obstacle or (reason if applies else None)

    def stopped_by(self, error: BaseException, subject: object) -> None:
        if isinstance(error, Skip):
            self.skipped(error.reason, error.unchecked, error.applies)
        elif os.environ.get("PREFLIGHT_DEBUG"):
            raise error
        else:
            self.crash = self.crash or _reason(error) + _naming(subject)


class Membership:
    """What each file of a dataset belongs to."""

    def __init__(self, dataset: Dataset | None) -> None:
        self.dataset = dataset
        self.documents = frozenset(dataset.documents if dataset else ())
        self.case_of: dict[str, str | None] = {}
        """None for a file that holds several cases."""
        self.helpers: set[tuple[str, str | None]] = set()
        self.helper_files: set[str] = set()
        self.cases: set[str] = set()
        for case in dataset.cases if dataset else ():
            self.cases.add(case.id)
            self.helper_files.update(case.helper_files)
            for path in case.files:
                self.case_of[path] = case.id if self.case_of.get(path, case.id) == case.id else None
            self.helpers.update((helper.path, helper.key) for helper in case.helpers)
        for file in dataset.files.values() if dataset else ():
            for member in file.members[1:] if file.path in self.case_of else ():
                self.case_of.setdefault(member, self.case_of[file.path])

    @cached_property
    def case_of_array(self) -> dict[tuple[str, str | None], str | None]:
        """By path and key, in the files that hold several cases. None for an array that does so too."""
        owners: dict[tuple[str, str | None], str | None] = {}
        for case in self.dataset.cases if self.dataset else ():
            for volume in (*case.images, *case.labels, *case.helpers):
                if self.case_of.get(volume.path) is None:
                    array = volume.path, volume.key
                    owners[array] = case.id if owners.get(array, case.id) == case.id else None
        return owners


class Judge:
    def __init__(self, dataset: Dataset | None, facts: Sequence[object]) -> None:
        self._dataset = dataset
        self._facts = facts
        self._on_cluster = any(isinstance(subject, Cluster) for subject in facts)
        self.membership = Membership(dataset)

    def concerns(self, check: Check) -> bool:
        """Whether this run gathered the kind of facts that a check judges."""
        return bool(self._subjects(check)) if check.scope == "environment" else self._dataset is not None

    def run(self, check: Check, options: Mapping[str, Any]) -> Judgement:
        judgement = Judgement(check)
        if unset := unset_option(check, options):
            judgement.skipped(unset, None, applies=True)
            return judgement
        context = (self._dataset,) if check.takes_dataset else ()
        function = check.function
        scans: dict[tuple[object, ...], list[ReportedFinding]] = {}
        subjects: Sequence[object] = ()
        try:
            subjects = list(self._subjects(check))
            if check.among and not subjects and self._candidates(check):
                judgement.judged = 1  # it looked, and chose none
        except (Exception, SystemExit) as error:
            judgement.stopped_by(error, None)
        for subject in subjects:
            try:
                for finding in function(subject, *context, **options) or ():
                    stamped = self.stamp(finding, check, subject)
                    if check.per_scan and (case := _case_behind(finding, subject)):
                        scans.setdefault((_scan_of(case), stamped.severity, stamped.explained_by), []).append(stamped)
                    else:
                        judgement.findings.append(stamped)
                judgement.judged += 1
            except (Exception, SystemExit) as error:
                judgement.stopped_by(error, subject)
        judgement.findings += [_joined(_text(scan), group) for (scan, *_), group in scans.items()]
        return judgement

    def stamp(self, finding: Finding, check: Check, subject: object) -> ReportedFinding:
        """Whatever a check put into its finding becomes plain text here, or raises, which counts as its crash."""
        if not isinstance(finding, Finding):
            raise TypeError(f"a check must yield Finding objects, not {type(finding).__name__}")
        about = list(_flat(finding.about)) or ([subject] if isinstance(subject, Case | DataFile | Volume) else [])
        faulty = about[0] if about else None
        files = tuple(dict.fromkeys(path for item in about for path in self._paths(item) if path))
        case = self._case(subject, about, files) if finding.case is None or finding.case == "" else finding.case
        if isinstance(case, Case):
            case = case.id if case.id in self.membership.cases else None  # a check may stand one in for a loose file
        severity = Severity(finding.severity or check.severity)
        if severity is Severity.ERROR and self._is_doubtful(check, faulty, _case_behind(finding, subject)):
            severity = Severity.WARNING
        node = f"on {subject.host}: " if self._on_cluster and isinstance(subject, Environment) else ""
        location = _location(finding.at, faulty)
        repairs = aimed(plain_repairs(finding.repairs), files[0] if files else "", location.key if location else None)
        possible = repairs and self._dataset and are_possible(repairs, self._dataset.files)
        return ReportedFinding(
            check=check.id,
            severity=severity,
            files=tuple(map(_text, files)),
            case=None if case is None else _text(case),
            message=_text(node) + _text(finding.message),
            fix=_text((advice(repairs) or check.fix) if finding.fix is None else finding.fix),
            location=location,
            explained_by=tuple(map(_text, finding.explained_by)),
            repairs=repairs if possible else (),
        )

    def _subjects(self, check: Check) -> Iterable[object]:
        if check.scope == "environment":
            return [facts for facts in self._facts if isinstance(facts, check.subject or Environment)]
        return check.among(self._dataset) if check.among and self._dataset else self._candidates(check)

    def _candidates(self, check: Check) -> Collection[object]:
        if self._dataset is None:
            return ()
        if check.scope == "file":
            return self._dataset.files.values()
        return self._dataset.cases if check.scope == "case" else (self._dataset,)

    def _paths(self, item: object) -> Sequence[str]:
        if isinstance(item, str):
            return (item,)
        if isinstance(item, Volume | DataFile):
            return (item.path,)
        if isinstance(item, Case):
            return item.files
        if isinstance(item, Dataset):
            return ()
        if not isinstance(item, os.PathLike | bytes):
            raise TypeError(f"a finding is about volumes, files, cases or paths, not {type(item).__name__}")
        path = PurePath(os.fsdecode(item))
        if self._dataset and path.is_relative_to(self._dataset.root):
            path = path.relative_to(self._dataset.root)
        return (path.as_posix(),)

    def _case(self, subject: object, about: Sequence[object], files: Sequence[str]) -> Case | str | None:
        if isinstance(subject, Case):
            return subject
        named: set[str | None] = {item.id for item in about if isinstance(item, Case)}
        cases = named or {self.membership.case_of.get(path) for path in files}
        return cases.pop() if len(cases) == 1 else None

    def _is_doubtful(self, check: Check, faulty: object, case: Case | None) -> bool:
        """The one place where an error becomes a warning: a guessed pairing, or data that training never opens."""
        if case and self._dataset and (not (self._dataset.certain or check.any_role) or (check.per_scan and case.test)):
            return True
        if isinstance(faulty, DataFile):
            return faulty.path in self.membership.helper_files
        return isinstance(faulty, Volume) and (faulty.path, faulty.key) in self.membership.helpers


def _case_behind(finding: Finding, subject: object) -> Case | None:
    return subject if isinstance(subject, Case) else finding.case if isinstance(finding.case, Case) else None


def _scan_of(case: Case) -> str:
    is_slice = case.images and sum(length > 1 for length in case.images[0].spatial_shape) < 3
    return case.patient or case.scan or case.id if case.scan or is_slice else case.id


def _joined(scan: str, group: Sequence[ReportedFinding]) -> ReportedFinding:
    """One finding for a scan, however many of its slices or masks show the fault."""
    first = group[0]
    message = f"'{first.location.key}': {first.message}" if first.location and first.location.key else first.message
    if more := len(group) - 1:
        message += f"; likewise {more:,} more array{'s' * (more > 1)} of {scan}"
    files = (*(path for one in group for path in one.files[:1]), *(path for one in group for path in one.files[1:]))
    case = first.case if all(one.case == first.case for one in group) else scan
    repairs = tuple(repair for one in group for repair in one.repairs)
    return replace(first, message=message, files=tuple(dict.fromkeys(files)), case=case, repairs=repairs)


def _location(at: Location | None, faulty: object) -> Location | None:
    if isinstance(faulty, Volume) and faulty.key is not None and (at is None or at.key is None):
        at = replace(at or Location(), key=faulty.key)
    return None if at is None else at.plain()


def unset_option(check: Check, options: Mapping[str, Any]) -> str | None:
    """Why a check with an option that has no default cannot run."""
    unset = [config_key(name) for name, default in check.options.items() if default is REQUIRED and name not in options]
    return f"it needs {', '.join(unset)} under [options.{check.id}] in the config" if unset else None


def _text(value: object) -> str:
    # Joining gives a true str; the JSON encoder refuses subclasses such as NumPy's.
    text = value if type(value) is str else "".join(iter(str(value)))
    return encodable(text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + " ...")


def _flat(about: Iterable[object]) -> Iterator[object]:
    """`Finding(message, case.images, case.label)` is an easy thing to write, and the label may be None."""
    for item in about:
        if isinstance(item, list | tuple | set | frozenset):
            yield from item
        elif item is not None:
            yield item


def _reason(error: BaseException) -> str:
    try:
        return _text(describe(error))
    except Exception:  # its own __str__ is broken
        return type(error).__name__


def _naming(subject: object) -> str:
    if isinstance(subject, Case):
        return f" (case {subject.id})"
    return f" ({subject.path})" if isinstance(subject, DataFile) else ""
