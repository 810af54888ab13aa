"""What a check says."""

import enum

from preflight.model.dataset import Case
from preflight.model.file import DataFile
from preflight.model.volume import Volume


class Severity(str, enum.Enum):
    ERROR = "error"
    """Training will crash or learn from wrong data."""
    WARNING = "warning"
    """Probably wrong; a person should look."""
    INFO = "info"
    """Worth knowing."""

    def __str__(self) -> str:
        return self.value


class Finding:
    """One fault: what was observed, in which files, and how to mend it.

    `about` takes volumes, files, cases and paths, the culprit first. `severity` overrides the check's own.
    """

    __slots__ = ("about", "case", "fix", "message", "severity")

    def __init__(
        self,
        message: str,
        *about: Volume | DataFile | Case | str,
        fix: str,
        severity: Severity | None = None,
        case: str | None = None,
    ) -> None:
        self.message = message
        self.about = about
        self.fix = fix
        self.severity = severity
        self.case = case

    def __repr__(self) -> str:
        return f"Finding({self.message!r}, fix={self.fix!r})"


class Skip(Exception):
    """Raised by a check that cannot judge its subject.

    `unchecked` puts the gap on the verdict line: Skip("no GPU found", unchecked="CUDA") gives
    "no GPU found: CUDA not checked".
    """

    def __init__(self, reason: str, *, unchecked: str | None = None) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.unchecked = str(unchecked) if unchecked else None
