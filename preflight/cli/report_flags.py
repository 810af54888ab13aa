"""The flags that say where a report goes, and in which form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.model.report import Outcome


@dataclass(frozen=True)
class ReportFlags:
    format: Annotated[
        str, Option(metavar="NAME", help="What to print: text, json, html, junit, markdown, csv or github.")
    ] = "text"
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            readable=False,
            help="Also write a .html, .json, .xml (JUnit), .md, .csv or .txt report. Repeatable.",
        ),
    ] = None
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every finding and every skipped check.")] = False
    no_images: Annotated[bool, Option("--no-images", help="Keep pictures of the data out of the HTML report.")] = False

    def __post_init__(self) -> None:
        from preflight.reports import check_format, delivery

        check_format(self.format)
        for path in self.output or ():
            delivery.check_destination(path)

    def publish(self, outcome: "Outcome") -> int:
        """Print and save the report, and return the exit code. A pass that could not be reported is no pass."""
        from preflight import reports
        from preflight.model.report import EXIT_CODES
        from preflight.reports import delivery

        text = reports.render(outcome, self.format, verbose=self.verbose, colour=delivery.wants_colour())
        delivered = [_attempt("the report", partial(delivery.to_stdout, text))]
        for path in self.output or ():
            delivered.append(_attempt(str(path), partial(reports.save, outcome, path, verbose=self.verbose)))
        verdict = outcome.report.verdict
        return EXIT_CODES["incomplete" if verdict == "pass" and not all(delivered) else verdict]


def _attempt(what: str, write: Callable[[], None]) -> bool:
    from preflight.reports import delivery

    try:
        write()
    except OSError as error:
        delivery.complain(f"could not write {what}: {error.strerror or error}")
        return False
    return True
