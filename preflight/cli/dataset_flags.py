"""The flags that describe an arrangement that preflight cannot recognise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from preflight.model.dataset_settings import DatasetSettings


@dataclass(frozen=True)
class DatasetFlags:
    layout: Annotated[str | None, Option(metavar="NAME", help="Take this layout instead of detecting one.")] = None

    def over(self, configured: "DatasetSettings") -> "DatasetSettings":
        """The config file's settings, with the flags that were given laid over them."""
        import msgspec

        return msgspec.structs.replace(configured, layout=self.layout or configured.layout)
