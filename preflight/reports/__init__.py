"""An outcome as text, JSON, HTML, JUnit XML, Markdown, CSV or GitHub annotations.

Only the format that is asked for is imported. No voxel is read here: pictures come with the outcome.
"""

import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from preflight.model.errors import UsageError, did_you_mean
from preflight.model.own_files import HEAD_BYTES, is_only_a_report

if TYPE_CHECKING:
    from preflight.model.report import Outcome

FORMATS = ("text", "json", "html", "junit", "markdown", "csv", "github")
EXTENSIONS = {
    ".txt": "text",
    ".log": "text",
    ".json": "json",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".md": "markdown",
    ".csv": "csv",
}
_LAST_LINE_BYTES = 1 << 16
_CODES = {
    "error": "1;31",
    "fail": "1;31",
    "warning": "1;33",
    "incomplete": "1;33",
    "pass": "1;32",
    "info": "36",
    "fix": "32",
    "strong": "1",
    "faint": "2",
}


class Style(NamedTuple):
    verbose: bool = False
    colour: bool = False

    def paint(self, text: str, role: str) -> str:
        return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if self.colour and text else text


def check_format(format: str) -> None:
    if format not in FORMATS:
        known = ", ".join(FORMATS)
        raise UsageError(f"there is no format {format!r}; there are {known}.{did_you_mean(format.lower(), FORMATS)}")


def format_for(path: Path) -> str:
    """The format that a file's extension asks for."""
    if format := EXTENSIONS.get(path.suffix.lower()):
        return format
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):  # /dev/null, or a pipe
        return "text"
    raise UsageError(f"cannot tell a report format from the name {path}; end it in one of {', '.join(EXTENSIONS)}")


def render(outcome: "Outcome", format: str = "text", *, verbose: bool = False, colour: bool = False) -> str:
    """`verbose` lists every finding in the formats that otherwise show a few. `colour` concerns the text alone."""
    check_format(format)
    text: str = import_module(f"{__name__}.{format}").render(outcome, Style(verbose, colour))
    return text


def save(outcome: "Outcome", path: Path, *, verbose: bool = False) -> None:
    """Write the format that the extension asks for, in UTF-8."""
    content = render(outcome, format_for(path), verbose=verbose).encode()
    check_replaceable(path)
    path.write_bytes(content)


def check_replaceable(path: Path) -> None:
    """Only a report may be replaced: a slip such as `--output dataset.json` must not destroy the manifest."""
    if os.path.isfile(path) and (size := os.path.getsize(path)):
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
            file.seek(max(0, size - _LAST_LINE_BYTES))
            last_line = file.read().rstrip(b"\0\r\n").rpartition(b"\n")[2]
        if not is_only_a_report(head, last_line):
            raise UsageError(f"{path} exists and is not a preflight report; choose another name, or delete it first")
