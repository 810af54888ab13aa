"""Run checks over facts."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from preflight.engine.options import config_key
from preflight.model.check import REQUIRED, Check
from preflight.model.cluster import Cluster
from preflight.model.dataset import Case, Dataset
from preflight.model.environment import Environment
from preflight.model.errors import describe
from preflight.model.file import DataFile
from preflight.model.finding import Finding, Severity, Skip
from preflight.model.report import ReportedFinding
from preflight.model.text import encodable
from preflight.model.volume import Volume

MOST_CHARACTERS = 20_000


@dataclass
class Judgement:
    """What one check made of its subjects, before policy."""

    check: Check
    findings: list[ReportedFinding] = field(default_factory=list)
    judged: int = 0
    skips: dict[tuple[str, str | None], None] = field(default_factory=dict)
    """The distinct pairs of reason and what went unchecked, in order."""
    crash: str | None = None


class Membership:
    """What each file of a dataset belongs to."""

    def __init__(self, dataset: Dataset | None) -> None:
        self.documents = frozenset(dataset.documents if dataset else ())
        self.case_of: dict[str, str | None] = {}
        """None for a file that holds several cases."""
        self.helpers: set[tuple[str, str | None]] = set()
        for case in dataset.cases if dataset else ():
            for path in case.files:
                self.case_of[path] = case.id if self.case_of.get(path, case.id) == case.id else None
            for helper in case.helpers:
                self.helpers.add((helper.path, helper.key))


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
            judgement.skips[unset, None] = None
            return judgement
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
                judgement.crash = judgement.crash or _reason(error) + _naming(subject)
        return judgement

    def stamp(self, finding: Finding, check: Check, subject: object) -> ReportedFinding:
        """Whatever a check put into its finding becomes plain text here, or raises, which counts as its crash."""
        if not isinstance(finding, Finding):
            raise TypeError(f"a check must yield Finding objects, not {type(finding).__name__}")
        about = list(_flat(finding.about)) or ([subject] if isinstance(subject, Case | DataFile | Volume) else [])
        files = tuple(dict.fromkeys(path for item in about for path in self._paths(item) if path))
        case = self._case(subject, about, files) if finding.case is None or finding.case == "" else finding.case
        severity = Severity(finding.severity or check.severity)
        if severity is Severity.ERROR and self._is_doubtful(check, about):
            severity = Severity.WARNING
        node = f"on {subject.host}: " if self._on_cluster and isinstance(subject, Environment) else ""
        return ReportedFinding(
            check=check.id,
            severity=severity,
            files=tuple(map(_text, files)),
            case=None if case is None else _text(case.id if isinstance(case, Case) else case),
            message=_text(node) + _text(finding.message),
            fix="" if finding.fix is None else _text(finding.fix),
        )

    def _subjects(self, check: Check) -> Iterable[object]:
        if check.scope == "environment":
            return [facts for facts in self._facts if isinstance(facts, check.subject or Environment)]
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

    def _case(self, subject: object, about: Sequence[object], files: Sequence[str]) -> str | None:
        if isinstance(subject, Case):
            return subject.id
        named: set[str | None] = {item.id for item in about if isinstance(item, Case)}
        cases = named or {self.membership.case_of.get(path) for path in files}
        return cases.pop() if len(cases) == 1 else None

    def _is_doubtful(self, check: Check, about: Sequence[object]) -> bool:
        """A guessed pairing, or a mask that is not the training target, is no ground for an error."""
        if check.scope == "case" and self._dataset and not self._dataset.certain:
            return True
        culprit = about[0] if about else None
        return isinstance(culprit, Volume) and (culprit.path, culprit.key) in self.membership.helpers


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
