"""The flags that say how files are read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.reading.reader import ReadOptions


@dataclass(frozen=True)
class ReadFlags:
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Processes that read files. [default: the CPUs allotted]")
    ] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Read every file again, and store nothing.")] = False
    timeout: Annotated[
        int, Option(min=1, metavar="SECONDS", help="Give up on a file whose reading makes no progress for this long.")
    ] = 120
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read the files, and probe each node, on this Dask cluster.")
    ] = None

    def options(self) -> "ReadOptions":
        from preflight.reading.reader import ReadOptions

        return ReadOptions(
            workers=self.workers,
            cache=not self.no_cache,
            progress=True,
            stall_seconds=self.timeout,
            scheduler=self.scheduler,
        )
