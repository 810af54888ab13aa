"""The decorators that make a function a check.

A check takes its subject and, if it declares a second parameter, the dataset. It yields findings or raises Skip.
Its keyword-only parameters are its options, and its docstring is the text of `preflight explain`.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from preflight.model.dataset import Case, Dataset
from preflight.model.file import DataFile
from preflight.model.finding import Finding, Severity

Scope = Literal["file", "case", "dataset", "environment"]
CheckFunction = Callable[..., Iterable[Finding]]
Decorator = Callable[[CheckFunction], "Check"]

Among = Callable[[Dataset], Iterable[Case | DataFile]]

REQUIRED = inspect.Parameter.empty
FIX_MARK = re.compile(r"(?<!\S)Fix:")


@dataclass(frozen=True)
class Check:
    id: str
    scope: Scope
    severity: Severity
    function: CheckFunction
    subject: type | None = None
    """For an environment check: the type of facts that it judges, where those are not the machine's."""
    voxels: bool = False
    among: Among | None = None
    """Chooses the cases or files to judge, once for the dataset. It may raise Skip."""
    per_scan: bool = False
    """Findings on the slices or masks of one scan are joined, and those on a test case are warnings at most."""
    any_role: bool = False
    """The fault does not depend on an array's role, so a guessed pairing does not soften it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", self.id):
            raise ValueError(f"the check id {self.id!r} must be lower-case words joined by hyphens")
        if not callable(self.function):
            raise TypeError(f"the check {self.id!r} must be a function")
        if self.voxels and self.among:
            raise ValueError(f"the check {self.id!r} takes voxels, so it runs before `among` could see the dataset")

    def __call__(self, *subjects: object, **options: object) -> Iterable[Finding]:
        return self.function(*subjects, **options)

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        """The docstring's first sentence."""
        return re.split(r"(?<=\.) ", " ".join(self.doc.partition("\n\n")[0].split()), maxsplit=1)[0]

    @cached_property
    def fix(self) -> str:
        """The docstring's "Fix:" paragraph, for findings that bring no fix of their own."""
        _, *fix = FIX_MARK.split(self.doc, maxsplit=1)
        return " ".join("".join(fix).partition("\n\n")[0].split())

    @cached_property
    def options(self) -> dict[str, Any]:
        """Each option's default, or REQUIRED."""
        return {p.name: p.default for p in self._parameters if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def takes_dataset(self) -> bool:
        return sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in self._parameters) > 1

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())


def file_check(
    id: str, *, severity: Severity = Severity.ERROR, voxels: bool = False, among: Among | None = None
) -> Decorator:
    """Judge each DataFile. With `voxels`, judge each Volume and its NumPy array instead, in a worker."""
    return lambda function: Check(id, "file", Severity(severity), function, voxels=voxels, among=among)


def case_check(
    id: str,
    *,
    severity: Severity = Severity.ERROR,
    among: Among | None = None,
    per_scan: bool = False,
    any_role: bool = False,
) -> Decorator:
    """Judge each Case."""
    return lambda function: Check(
        id, "case", Severity(severity), function, among=among, per_scan=per_scan, any_role=any_role
    )


def dataset_check(
    id: str, *, severity: Severity = Severity.ERROR, per_scan: bool = False, any_role: bool = False
) -> Decorator:
    """Judge the Dataset as a whole. `per_scan` and `any_role` apply to the findings whose `case` is a Case."""
    return lambda function: Check(id, "dataset", Severity(severity), function, per_scan=per_scan, any_role=any_role)


def environment_check(id: str, *, severity: Severity = Severity.ERROR, subject: type | None = None) -> Decorator:
    """Judge the Environment, or with `subject` the facts of that type, in the commands that gather them.

    The second parameter, if declared, is None where no dataset was scanned.
    """
    return lambda function: Check(id, "environment", Severity(severity), function, subject)
