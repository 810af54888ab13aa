"""A folder that is built under a hidden name, and gets its own only when it is complete."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from preflight.model.errors import UsageError
from preflight.model.units import size_text

GROWTH = 1.25
"""A rewritten file is compressed for speed, and may be so much larger."""
_SPARE_BYTES = 1 << 20
_HIDDEN = ".preflight-unfinished-"


def check_destination(destination: Path, sources: Iterable[Path]) -> None:
    """It must be new or empty, and lie in none of the source's folders, wherever links lead."""
    real = Path(os.path.realpath(destination))
    there = [folder for folder in (real, *real.parents) if folder.exists()]
    for source in sources:
        if source.exists() and any(map(source.samefile, there)):
            raise UsageError(f"{destination} lies in the dataset, which is never changed; name a folder outside it")
    if not there[0].is_dir():
        raise UsageError(f"{there[0]} is a file; name a new or empty folder")
    try:
        held = os.listdir(real) if there[0] == real else []
    except OSError as error:
        raise UsageError(f"cannot use {destination}: {error.strerror}") from None
    if held:
        raise UsageError(f"{destination} is not empty (it holds {min(held)}); name a new or empty folder")


class Stage:
    """Write into `root`, then `publish`. Leaving the block without that removes everything."""

    root: Path

    def __init__(self, destination: Path) -> None:
        self.destination = Path(os.path.realpath(destination))
        self._made = [folder for folder in self.destination.parents if not folder.exists()]
        # Replacing a folder that exists would lose its owner and permissions, and fails on a mount point.
        self._fills = self.destination.exists()

    def __enter__(self) -> "Stage":
        home = self.destination if self._fills else self.destination.parent
        try:
            home.mkdir(parents=True, exist_ok=True)
            self._hidden = Path(tempfile.mkdtemp(prefix=_HIDDEN, dir=home))
        except OSError as error:
            raise UsageError(f"cannot write to {home}: {error.strerror}") from None
        self.root = self.scratch() / self.destination.name  # a layout may go by the folder's name
        self.root.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._hidden, ignore_errors=True)
        for folder in self._made:
            with suppress(OSError):
                folder.rmdir()

    def scratch(self) -> Path:
        """A new folder on the same file system, which is never published."""
        return Path(tempfile.mkdtemp(dir=self._hidden))

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self._hidden)

    def need_space(self, size: int) -> None:
        free = shutil.disk_usage(self._hidden).free
        if free < size + _SPARE_BYTES:
            raise UsageError(
                f"not enough free space for {self.destination}: about {size_text(size + _SPARE_BYTES)} is needed "
                f"and {size_text(free)} is free; name a folder on another disk, or use --link"
            )

    def publish(self) -> None:
        if not self._fills:
            self.root.rename(self.destination)
            return
        # The manifests come last, since they make a folder look like a dataset.
        for entry in sorted(self.root.iterdir(), key=Path.is_file):
            entry.rename(self.destination / entry.name)
