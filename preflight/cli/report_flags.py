"""The flags that say where a report goes, and in which form."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.model.report import Outcome


@dataclass(frozen=True)
class ReportFlags:
    format: Annotated[str, Option(help="text or json.")] = "text"
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every finding.")] = False

    def publish(self, outcome: "Outcome") -> int:
        """Print the report, and return the exit code that its verdict calls for."""
        import msgspec

        from preflight.model.report import EXIT_CODES

        report = outcome.report
        if self.format == "json":
            print(msgspec.json.format(msgspec.json.encode(report)).decode())
        else:
            for finding in report.findings:
                print(finding.severity, finding.check, *finding.files[:3], finding.message, "fix:", finding.fix)
            print(report.verdict.upper(), *report.unchecked, *(c for c in report.checks if c.status == "crashed"))
        return EXIT_CODES[report.verdict]
