"""One file of a dataset, and what stood in the way of reading it."""

from functools import cached_property
from typing import Literal

from preflight.model.dicom import Dicom
from preflight.model.fact import Fact
from preflight.model.volume import Volume

EMPTY_GROUP = "an empty group"
"""The note on an HDF5 group without members."""
SOURCE = "source"
"""The name of the note by which files of one format are grouped, to be read together."""

ProblemKind = Literal[
    "empty",  # 0 bytes
    "truncated",
    "corrupt",  # a failed checksum, an undecodable chunk, an impossible header
    "pointer",  # stands in for data that was never fetched: Git LFS, git-annex
    "wrong-content",  # not the format that the name says
    "sidecar",  # a macOS AppleDouble file
    "wrong-compression",  # readable, but gzipped or not against what the name says
    "trailing-data",  # readable, with more bytes than the header accounts for
    "broken-link",
    "link-loop",  # a link to a folder that holds it, which was not followed
    "not-regular",  # a pipe, socket or device
    "missing-data",  # a detached data file, external link or virtual source is not there
    "unwritten",  # HDF5 storage that was never written, and reads as the fill value
    "left-open",  # HDF5's consistency flag is set
    "unsupported",  # an encoding, filter or dtype that cannot be decoded
    "too-large",
    "no-permission",
    "io-error",
    "changed",  # changed or vanished during the scan
    "crashed",  # the worker died
    "timeout",
    "internal",  # a reader raised what it should not have
]

TRANSIENT: frozenset[str] = frozenset({"no-permission", "io-error", "changed", "crashed", "timeout", "internal"})
"""What says more about the moment than about the file, and is never cached."""

_FEW_KEYS = 16
_HARMLESS_TO_READING = frozenset({"wrong-compression", "trailing-data", "unwritten", "link-loop"})


class Problem(Fact, array_like=True):
    """Something wrong with a file's bytes."""

    kind: ProblemKind
    detail: str
    """A clause with what was observed and what was expected: "truncated after 11 of 27 slices"."""
    key: str | None = None
    variant: Literal["git-lfs", "git-annex", "in-voxels", "gzipped-twice"] | None = None
    """Whose pointer it is, that a cut lies within the voxels, or that one more gzip layer hides the content."""
    member: int | None = None
    """The file at fault in a source of several, as an index into `DataFile.members`."""


class DataFile(Fact, kw_only=True, omit_defaults=True, gc=True, dict=True):
    """A file that a worker opened, or several that make one volume."""

    path: str = ""
    """Relative to the dataset, with forward slashes."""
    format: str
    size: int = 0
    volumes: tuple[Volume, ...] = ()
    """The numeric arrays that were read to the end."""
    problems: tuple[Problem, ...] = ()
    companions: tuple[str, ...] = ()
    """Other files that it needs, such as detached data, relative to its own folder."""
    members: tuple[str, ...] = ()
    """Where several files were read as one: all their paths, of which `path` is the first.

    A label that takes its grid from another source has that source's files here too, after its own.
    """
    notes: dict[str, str] = {}
    """What a format found that is no array, such as the keys of a pickle."""
    dicom: Dicom | None = None

    @property
    def readable(self) -> bool:
        """Nothing kept any part of it from being read."""
        return all(problem.kind in _HARMLESS_TO_READING for problem in self.problems)

    def volume(self, key: str | None = None) -> Volume | None:
        """The array under a key; without a key, the only array."""
        if key is None:
            return self.volumes[0] if len(self.volumes) == 1 else None
        if len(self.volumes) <= _FEW_KEYS:
            return next((volume for volume in self.volumes if volume.key == key), None)
        return self._by_key.get(key)

    @cached_property
    def _by_key(self) -> dict[str | None, Volume]:
        return {volume.key: volume for volume in reversed(self.volumes)}
