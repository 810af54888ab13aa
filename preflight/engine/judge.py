"""Run checks over facts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from preflight.model.check import Check
from preflight.model.dataset import Case, Dataset
from preflight.model.environment import Environment
from preflight.model.errors import describe
from preflight.model.file import DataFile
from preflight.model.finding import Finding, Severity, Skip
from preflight.model.report import ReportedFinding
from preflight.model.volume import Volume


@dataclass
class Judgement:
    """What one check made of its subjects, before policy."""

    check: Check
    findings: list[ReportedFinding] = field(default_factory=list)
    judged: int = 0
    skips: dict[tuple[str, str | None], None] = field(default_factory=dict)
    """The distinct pairs of reason and what went unchecked, in order."""
    crash: str | None = None


class Judge:
    def __init__(self, dataset: Dataset | None, facts: Sequence[object]) -> None:
        self._dataset = dataset
        self._facts = facts
        self._case_of: dict[str, str | None] = {}
        self._helpers: set[tuple[str, str | None]] = set()
        for case in dataset.cases if dataset else ():
            for path in case.files:
                self._case_of[path] = None if path in self._case_of else case.id
            for helper in case.helpers:
                self._helpers.add((helper.path, helper.key))

    def concerns(self, check: Check) -> bool:
        """Whether this run gathered the kind of facts that a check judges."""
        return bool(self._subjects(check)) if check.scope == "environment" else self._dataset is not None

    def run(self, check: Check, options: Mapping[str, Any]) -> Judgement:
        judgement = Judgement(check)
        context = (self._dataset,) if check.takes_dataset else ()
        function = check.function
        for subject in self._subjects(check):
            try:
                for finding in function(subject, *context, **options) or ():
                    judgement.findings.append(self.stamp(finding, check, subject))
                judgement.judged += 1
            except Skip as skip:
                judgement.skips[skip.reason, skip.unchecked] = None
            except (Exception, SystemExit) as error:
                if os.environ.get("PREFLIGHT_DEBUG"):
                    raise
                judgement.crash = judgement.crash or describe(error) + _naming(subject)
        return judgement

    def stamp(self, finding: Finding, check: Check, subject: object) -> ReportedFinding:
        if not isinstance(finding, Finding):
            raise TypeError(f"a check must yield Finding objects, not {type(finding).__name__}")
        about = finding.about or ((subject,) if isinstance(subject, Case | DataFile | Volume) else ())
        files = tuple(dict.fromkeys(path for item in about for path in _paths(item)))
        case = finding.case or (subject.id if isinstance(subject, Case) else self._only_case(about, files))
        severity = Severity(finding.severity or check.severity)
        if severity is Severity.ERROR and self._is_doubtful(check, about):
            severity = Severity.WARNING
        return ReportedFinding(
            check=check.id,
            severity=severity,
            files=tuple(map(encodable, files)),
            case=case and encodable(case),
            message=encodable(str(finding.message)),
            fix=encodable(str(finding.fix)),
        )

    def _subjects(self, check: Check) -> Iterable[object]:
        if check.scope == "environment":
            return [facts for facts in self._facts if isinstance(facts, check.subject or Environment)]
        if self._dataset is None:
            return ()
        if check.scope == "file":
            return self._dataset.files.values()
        return self._dataset.cases if check.scope == "case" else (self._dataset,)

    def _only_case(self, about: Sequence[object], files: Sequence[str]) -> str | None:
        cases = {item.id for item in about if isinstance(item, Case)} or {self._case_of.get(path) for path in files}
        return cases.pop() if len(cases) == 1 else None

    def _is_doubtful(self, check: Check, about: Sequence[object]) -> bool:
        """A guessed pairing, or a mask that is not the training target, is no ground for an error."""
        if check.scope == "case" and self._dataset and not self._dataset.certain:
            return True
        culprit = about[0] if about else None
        if isinstance(culprit, Volume):
            return (culprit.path, culprit.key) in self._helpers
        return False


def encodable(text: str) -> str:
    """Spell out the bytes of a file name that is not UTF-8, which no report format could hold."""
    if text.isascii():
        return text
    try:
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


def _paths(item: Volume | DataFile | Case | str) -> Sequence[str]:
    if isinstance(item, Case):
        return item.files
    return (item.path,) if isinstance(item, Volume | DataFile) else (os.fspath(item),)


def _naming(subject: object) -> str:
    if isinstance(subject, Case):
        return f" (case {subject.id})"
    return f" ({subject.path})" if isinstance(subject, DataFile) else ""
