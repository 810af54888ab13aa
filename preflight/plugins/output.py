"""Keep what a plugin prints out of the report."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Divert sys.stdout and the descriptor under it, to which a plugin's child processes write."""
    with ExitStack() as undo:
        _flush()
        with suppress(OSError):  # pythonw and some services have no standard streams
            saved = os.dup(1)
            undo.callback(os.close, saved)
            os.dup2(2, 1)
            undo.callback(os.dup2, saved, 1)
            undo.callback(_flush)
        with redirect_stdout(sys.stderr):
            yield


def _flush() -> None:
    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
