"""An outcome as text, JSON, HTML, JUnit XML, Markdown, CSV or GitHub annotations.

Only the format that is asked for is imported. No voxel is read here: pictures come with the outcome.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from preflight.model.errors import UsageError, did_you_mean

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


def check_format(format: str) -> None:
    if format not in FORMATS:
        known = ", ".join(FORMATS)
        raise UsageError(f"there is no format {format!r}; there are {known}.{did_you_mean(format.lower(), FORMATS)}")


def format_for(path: Path) -> str:
    """The format that a file's extension asks for."""
    if format := EXTENSIONS.get(path.suffix.lower()):
        return format
    raise UsageError(f"cannot tell a report format from the name {path}; end it in one of {', '.join(EXTENSIONS)}")


def render(outcome: "Outcome", format: str = "text", *, verbose: bool = False, colour: bool = False) -> str:
    """`verbose` lists every finding in the formats that otherwise show a few. `colour` concerns the text alone."""
    from preflight.reports.style import Style

    check_format(format)
    text: str = import_module(f"{__name__}.{format}").render(outcome, Style(verbose, colour))
    return text


def save(outcome: "Outcome", path: Path, *, verbose: bool = False) -> None:
    """Write the format that the extension asks for, in UTF-8."""
    path.write_bytes(render(outcome, format_for(path), verbose=verbose).encode())
