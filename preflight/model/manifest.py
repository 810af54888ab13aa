"""What a dataset's documents and file names promise, and where the files fall short of it."""

from typing import Any, Literal

from preflight.model.fact import Fact

FlawKind = Literal[
    "absent",
    "unreadable",  # no regular file, no permission, too large or too deeply nested
    "syntax",
    "encoding",  # a byte order mark, or not UTF-8
    "repeated-key",
    "structure",  # well formed, but not what this kind of document holds
    "untidy",  # blank lines or stray spaces in a list
]

StrayKind = Literal[
    "hidden",
    "channel-suffix",  # against nnU-Net's rule: _0000 on images and none on labels
    "ending",  # not the declared file ending
    "ambiguous",  # another file has the same case and role
    "unlisted",  # beside the files that a manifest names, but not named
    "unplaced",  # belongs to no case
    "nested",  # the manifest of a dataset further down
]


class Flaw(Fact, kw_only=True):
    """Something wrong with the text of a manifest, list or sidecar."""

    path: str
    kind: FlawKind
    detail: str
    remedy: str
    binding: bool = True
    """The trainer is known to read this document, and as strictly as the flaw assumes."""
    line: int | None = None


class Gap(Fact, kw_only=True):
    """Something that should exist and does not. A file that exists but cannot be read is no gap."""

    kind: Literal["image", "label", "channel", "image-key", "label-key", "entry"]
    """A key is an array in a container; an "entry" is a line of a split that names no case."""
    case: str
    expected: str
    """The path, key or entry that was looked for."""
    beside: str
    """The file that calls for it: its partner, its container, or the document that names it."""
    nearest: str | None = None
    """What exists under another name and is probably meant."""
    found: tuple[str, ...] = ()
    """The keys or channels that the case has instead."""
    listed: bool = False
    """A document names it, so no naming rule is involved."""
    line: int | None = None
    """Where that document is a table."""
    certain: bool = True
    """False where it may be absent on purpose, or where the expectation is a guess."""

    @property
    def is_label(self) -> bool:
        return self.kind in ("label", "label-key")


class Stray(Fact, kw_only=True):
    """A file whose name does not fit the layout."""

    path: str
    kind: StrayKind
    proper: str | None = None
    """The path that it should have, or for an ambiguous file that of its twin."""
    matters: bool = True
    """The trainer will trip over it or miss it."""


LeftOutKind = Literal[
    "unexplained",  # nothing shows that training does without it
    "aside",  # known to be no training data, such as a preview or a dose plan
    "named",  # the user or a manifest asked for it
    "reported",  # another finding is about it, so it is only counted
]


class LeftOut(Fact, kw_only=True):
    """A file, a key of a container or a row of a table that is in no case."""

    path: str
    reason: str
    """A clause that all which were left out alike share: "no image has its name"."""
    kind: LeftOutKind = "unexplained"
    key: str | None = None
    line: int | None = None
    """Of a row, from 1."""
    fix: str | None = None
    among_cases: bool = False
    """It lies in an image or label folder that cases use. The engine fills this in."""

    @property
    def unit(self) -> Literal["file", "key", "row"]:
        return "row" if self.line is not None else "file" if self.key is None else "key"

    @property
    def where(self) -> str:
        return ":".join(str(part) for part in (self.path, self.key, self.line) if part is not None)


class Unmatched(Fact, kw_only=True):
    """A flag, or its key in the config, that names nothing in the dataset."""

    flag: str
    """Such as "--label-key"."""
    value: str
    detail: str
    """A clause to follow the flag and its value: "is a key of no file; they have image, label"."""
    fix: str | None = None
    partly: bool = False
    """It matches some cases, where it should match all."""
    harmless: bool = False
    """No check is turned off by it."""


class Declaration(Fact, kw_only=True):
    """A dataset.json or dataset.yaml."""

    path: str
    entries: dict[str, Any]
    """As written, in the order written."""
    labels: dict[str, tuple[int, ...]] = {}
    """The values of each label or region that could be read, whichever way round they were written."""
    inverted: bool = False
    """The labels are written from value to name, as the Decathlon and nnU-Net v1 do."""
    readers: dict[str, tuple[str, ...]] | None = None
    """Those of the installed nnU-Net that is about to read it, each with its endings."""
