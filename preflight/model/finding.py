"""What a check says."""

import enum
from collections.abc import Iterable

from preflight.model.dataset import Case
from preflight.model.fact import Fact
from preflight.model.file import DataFile
from preflight.model.repairs import Repair
from preflight.model.text import encodable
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

    @property
    def rank(self) -> int:
        """0 for the most serious."""
        return ("error", "warning", "info").index(self.value)


class Location(Fact, kw_only=True, omit_defaults=True):
    """A place inside the first file of a finding."""

    key: str | None = None
    """An array of an HDF5 or .npz file."""
    row: int | None = None
    """A sample of a stacked array, from 0."""
    slice: int | None = None
    """Along the slowest axis of a volume, from 0."""
    line: int | None = None
    """Of a table or another text, from 1."""

    def plain(self) -> "Location":
        """With Python's own types in place of NumPy's, which cannot be encoded."""
        row, slice, line = (None if number is None else int(number) for number in (self.row, self.slice, self.line))
        return Location(key=None if self.key is None else encodable(str(self.key)), row=row, slice=slice, line=line)


class Finding:
    """One fault: what was observed, in which files, and how to fix it.

    `about` takes volumes, files, cases and paths, the faulty one first. `repair` is one or several of `repairs`, which
    `preflight fix` makes together. Without `fix`, the text of the repairs is used, or else the "Fix:" paragraph of the
    check's docstring. `severity` overrides the check's own. `explained_by` names the checks whose finding on the same
    case makes this one needless: it is hidden only while one of those stands after the policy.
    """

    __slots__ = ("about", "at", "case", "explained_by", "fix", "message", "repairs", "severity")

    def __init__(
        self,
        message: str,
        *about: Volume | DataFile | Case | str,
        fix: str | None = None,
        severity: Severity | None = None,
        case: Case | str | None = None,
        at: Location | None = None,
        explained_by: str | Iterable[str] | None = None,
        repair: Repair | Iterable[Repair] | None = None,
    ) -> None:
        self.message = message
        self.about = about
        self.fix = fix
        self.severity = severity
        self.case = case
        self.at = at
        self.explained_by = (explained_by,) if isinstance(explained_by, str) else tuple(explained_by or ())
        self.repairs = (repair,) if isinstance(repair, Repair) else tuple(repair or ())

    def __repr__(self) -> str:
        return f"Finding({self.message!r}, fix={self.fix!r})"


class Skip(Exception):
    """Raised by a check that cannot judge its subject.

    `unchecked` puts the gap on the verdict line: Skip("no GPU found", unchecked="CUDA") gives
    "no GPU found: CUDA not checked". `applies` says that the check concerns this subject and still could not run, as
    with too few scans to compare; the report then counts and names it. A gap implies that.
    """

    def __init__(self, reason: str, *, unchecked: str | None = None, applies: bool = False) -> None:
        super().__init__(reason)
        self.reason = str(reason)
        self.unchecked = str(unchecked) if unchecked else None
        self.applies = bool(applies or unchecked)
