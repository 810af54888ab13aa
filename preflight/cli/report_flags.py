"""The flags that say where a report goes, and in which form."""

from dataclasses import dataclass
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
        from preflight.model.report import EXIT_CODES
        from preflight.reports import delivery, format_for

        outcome = self._fit_for(self.format, outcome)
        delivered = [delivery.deliver(outcome, self.format, verbose=self.verbose)]
        # Pictures take time, so HTML comes last.
        for path in sorted(self.output or (), key=lambda path: format_for(path) == "html"):
            outcome = self._fit_for(format_for(path), outcome)
            delivered.append(delivery.deliver(outcome, path, verbose=self.verbose))
        verdict = outcome.report.verdict
        return EXIT_CODES["incomplete" if verdict == "pass" and not all(delivered) else verdict]

    def _fit_for(self, format: str, outcome: "Outcome") -> "Outcome":
        if format != "html" or self.no_images:
            return outcome
        from preflight.reading.pictures import with_pictures

        return with_pictures(outcome, progress=True)
