"""The frames of a traceback, as Python, IPython and rich print them."""

import re
from collections import deque
from dataclasses import dataclass, field

_PYTHON = re.compile(r'File ["“](?P<file>[^"”]+)["”], line (?P<line>\d+)(?:,? in (?P<name>[\w<>.]+))?(?P<source>.*)')
# These show several numbered lines of source, and point at the one that ran.
_LISTINGS = tuple(
    re.compile(pattern)
    for pattern in (
        r"(?:File |│ )(?P<file>\S.{0,300}?\.pyx?):(?P<line>\d+)(?:,? in (?P<name>[\w<>.]+))?",
        r"(?P<file>(?:Cell|Input) In ?\[\d+\]),(?: line (?P<line>\d+))?",
        r"\[?(?P<file><ipython-input-[\w-]+>|[~/\\.\w][^\]\"']{0,300}?\.pyx?)(?:\]\(\S*\))? in (?P<name>[\w<>.]+)",
    )
)
_POINTED_AT = re.compile(r"(?:-+> *|│ ❱ *)(\d+)[ │]*(.*?)[ │]*$")
_LISTED = re.compile(r"\d+(?: |$)|[│╭╰]")
_INSTALLED = re.compile(
    r"(?i)(?:site|dist)-packages/|(?:^|/)lib(?:64)?/python\d|\.egg/|\.pyx$|^<(?!ipython|stdin)|pydev|debugpy"
    r"|(?:^|/)(?:bin|Scripts)/(?:[^/.]+|[^/]+-script\.py|[^/]+\.exe/.*)$|preflight/probes/"
    r"|(?:conda\d*|forge\d*|envs/[^/]+|python[\d.]*)/lib/"
)
_LOADING = ("__getitem__", "_worker_loop", "producer")
_MOST_FRAMES = 60
_LONGEST_SOURCE = 200


@dataclass
class Frame:
    file: str
    line: str | None
    name: str | None
    source: str = ""

    @property
    def place(self) -> str:
        return self.file + (f":{self.line}" if self.line else "") + (f" in {self.name}" if self.name else "")

    @property
    def path(self) -> str:
        return re.sub(r"\\+", "/", self.file)


@dataclass
class Traceback:
    line: int
    margin: int
    """Its exception stands as far in as its first line, and its source further."""
    headed: bool = True
    """False for frames without the line that opens a traceback: a syntax error, a part of a log, or a mere stack."""
    frames: deque[Frame] = field(default_factory=lambda: deque(maxlen=_MOST_FRAMES))
    own: Frame | None = None
    """The last frame that is not in Python's library or an installed package."""
    in_worker: bool = False
    _listing: bool = False
    _source_is_next: bool = False

    def read_frame(self, text: str) -> bool:
        found = _PYTHON.match(text) or next(filter(None, (listing.match(text) for listing in _LISTINGS)), None)
        if not found:
            return False
        parts = found.groupdict()
        frame = Frame(parts["file"], parts.get("line"), parts.get("name"), _source(parts.get("source", "")))
        self.frames.append(frame)
        self.own = self.own if _INSTALLED.search(frame.path) else frame
        self.in_worker |= frame.name in _LOADING
        self._listing = found.re is not _PYTHON
        self._source_is_next = not self._listing
        return True

    def read_source(self, text: str) -> bool:
        """Whether the line is code, which may quote a message that was never raised."""
        if self._source_is_next:
            self._source_is_next = False
            self.frames[-1].source = self.frames[-1].source or _source(text)
            return True
        if self._listing and (pointed := _POINTED_AT.match(text)):
            self.frames[-1].line, self.frames[-1].source = pointed[1], _source(pointed[2])
            return True
        return text.startswith(("raise ", "│")) or bool(self._listing and _LISTED.match(text))

    def as_text(self) -> str:
        """A frame a line, for the `frames` of a symptom."""
        return "\n".join(f"{frame.path} in {frame.name}: {frame.source}" for frame in self.frames)


def _source(text: str) -> str:
    return text[:_LONGEST_SOURCE].strip(" \t^~")
