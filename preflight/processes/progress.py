"""Progress on stderr: a bar on a terminal, and an occasional plain line in a log."""

import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from preflight.model.units import size_text

LINE_SECONDS = 15.0


class Progress:
    """`unit` is "B" for bytes, or a plural noun. `total` may be None, and may be set later."""

    def __init__(self, label: str, total: int | None, unit: str = "B", *, shown: bool = True) -> None:
        self.total = total
        self._label = label
        self._unit = unit
        self._done = 0.0
        self._shown = shown and sys.stderr is not None
        self._terminal = self._shown and sys.stderr.isatty()
        self._due = time.monotonic() + (0.3 if self._terminal else LINE_SECONDS)
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        if not self._shown or time.monotonic() < self._due:
            return
        with suppress(OSError):
            self._draw() if self._terminal else self._print_line()
        self._due = time.monotonic() + (0.1 if self._terminal else LINE_SECONDS)

    def _draw(self) -> None:
        done = min(int(self._done), self.total or int(self._done))
        if self._bar is None:
            from tqdm import tqdm

            in_bytes = self._unit == "B"
            unit = "B" if in_bytes else f" {self._unit}"
            self._bar = tqdm(
                desc=self._label, total=self.total, initial=done, unit=unit, unit_scale=in_bytes, leave=False
            )
        self._bar.total = self.total
        self._bar.update(done - self._bar.n)

    def _print_line(self) -> None:
        share = f" of {self._amount(self.total)}" if self.total else ""
        unit = "" if self._unit == "B" else f" {self._unit}"
        percent = f" ({self._done / self.total:.0%})" if self.total else ""
        print(f"{self._label}: {self._amount(self._done)}{share}{unit}{percent}", file=sys.stderr, flush=True)

    def _amount(self, count: float) -> str:
        return size_text(count) if self._unit == "B" else f"{count:,.0f}"


class StatusLine:
    """What is being waited for, where there is no amount to count. Several threads may each report their part."""

    def __init__(self) -> None:
        self._parts: dict[int, str] = {}
        self._lock = threading.Lock()
        self._due: float | None = None
        self._width = 0

    @contextmanager
    def shown(self, wanted: bool = True) -> Iterator[None]:
        """It is silent outside this block, where a bar may have the line."""
        if wanted and sys.stderr is not None:
            self._due = time.monotonic() + (0.3 if sys.stderr.isatty() else LINE_SECONDS)
        try:
            yield
        finally:
            with self._lock, suppress(OSError):
                self._due = None
                if self._width:
                    print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

    def update(self, part: str) -> None:
        """An empty text ends this thread's part."""
        with self._lock, suppress(OSError):
            self._parts[threading.get_ident()] = part
            if not part or self._due is None or time.monotonic() < self._due:
                return
            text = "checking " + "; ".join(filter(None, self._parts.values()))
            if sys.stderr.isatty():
                text = text[: shutil.get_terminal_size().columns - 1]
                print(f"\r{text:{self._width}}", end="", file=sys.stderr, flush=True)
                self._width = len(text)
            else:
                self._due = time.monotonic() + LINE_SECONDS
                print(text, file=sys.stderr, flush=True)
