"""What a format or a layout is, and the decorators that make one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.dicom import Dicom
from preflight.model.file import DataFile, Problem, ProblemKind
from preflight.model.volume import Volume

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Stream:
    """One array of a file: its header, and its values in storage order, scaled as the header asks.

    Slabs may have any shape and length, and about 1 MiB is best. Each is consumed before the next is asked for, so
    a reader may reuse its buffer; all are consumed before the reader is resumed, so it may keep its file open.
    """

    header: Volume
    slabs: Iterable["NDArray[Any]"]


@dataclass(frozen=True)
class Companion:
    """Another file that this one needs, present or not. A change to it outdates the cached facts."""

    path: Path


@dataclass(frozen=True)
class Note:
    """An entry for `DataFile.notes`."""

    name: str
    text: str


class Unreadable(Exception):
    """Raised by a format for the file, or by its slabs for that array alone."""

    def __init__(self, kind: ProblemKind, detail: str, member: int | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.detail = detail
        self.member = member


Item = Stream | Problem | Companion | Note | Dicom
ReadFunction = Callable[[Path], Iterator[Item]]


@dataclass(frozen=True)
class Format:
    name: str
    extensions: tuple[str, ...]
    read: ReadFunction
    read_together: Callable[[Sequence[Path]], Iterator[Item]] | None = None
    """For a format whose volumes span files. `read` then notes each file's SOURCE, and those that agree come here."""
    apart: str | None = None
    """The format that reads one file of such a volume as a picture, for datasets that train on single slices."""
    recognises: Callable[[bytes], bool] | None = None
    """For a format whose files may have any name. It is given a file's first bytes."""


def file_format(name: str, *, extensions: Sequence[str]) -> Callable[[ReadFunction], Format]:
    """Make a generator a format. It runs in a worker, takes a path, and yields a Stream for each array."""
    return lambda read: Format(name, tuple(extension.lower() for extension in extensions), read)


@dataclass(frozen=True)
class Folder:
    """What a layout is given. Paths are relative to `root`, with forward slashes."""

    root: Path
    target: str | None
    """The file or manifest that was named, where it was not the folder itself."""
    names: tuple[str, ...]
    """Every file under the root that is not excluded, sorted; only the target, where there is one."""
    files: Mapping[str, DataFile]
    """The facts of those in a known format, and of all that `read` has fetched since."""
    read: Callable[[Iterable[str]], None]
    """Add further files to `files`, such as those that a manifest names elsewhere. Missing ones are left out."""
    excluded: Callable[[str], bool]
    """Whether the user asked to leave a path out, in which case it is not missing either."""
    settings: DatasetSettings
    place: Callable[[Mapping[str, str]], None] = lambda sources: None
    """Read labels that have no grid of their own again, each together with the source that is given for it."""
    separate: Callable[[Iterable[str]], None] = lambda sources: None
    """Read each file of these sources as a picture of its own."""


ArrangeFunction = Callable[[Folder], Dataset | None]


@dataclass(frozen=True)
class Layout:
    name: str
    priority: int
    arrange: ArrangeFunction


def layout(name: str, *, priority: int = 100) -> Callable[[ArrangeFunction], Layout]:
    """Make a function a layout. It returns None for a folder that is not its own; higher priorities are asked first.

    The built-in layouts lie below 100. Those from 10 to 59 compete on how much of the data they explain.
    """
    return lambda arrange: Layout(name, priority, arrange)
