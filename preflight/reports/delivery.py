"""Get a report to standard output or into a file, whatever state they are in."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

from preflight.model.errors import UsageError
from preflight.model.report import Outcome
from preflight.reports import check_replaceable, format_for, render, save
from preflight.reports.escaping import plain


def check_destination(path: Path) -> None:
    """Refuse, before the work starts, a file that could not be written at its end. It leaves no trace."""
    format_for(path)
    try:
        if path.is_fifo():  # opening it would wait for a reader, and closing it would send that reader away
            return
        check_replaceable(path)
        existed = os.path.lexists(path)
        path.open("ab").close()
        if not existed:
            path.unlink(missing_ok=True)
    except FileNotFoundError:
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def deliver(outcome: Outcome, target: str | Path, *, verbose: bool) -> bool:
    """Print the format of that name, or save that file. A failure is one line on stderr, and False."""
    try:
        if isinstance(target, Path):
            save(outcome, target, verbose=verbose)
            return True
        to_stdout(render(outcome, target, verbose=verbose, colour=wants_colour()))
        if target == "github":
            from preflight.reports.github import append_step_summary

            append_step_summary(outcome.report)
    except UsageError as error:  # another file has taken the name since the scan started
        complain(str(error))
        return False
    except OSError as error:
        where = target if isinstance(target, Path) else error.filename or "the report"
        complain(f"could not write {where}: {error.strerror or error}")
        return False
    return True


def wants_colour() -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not (sys.stdout and sys.stdout.isatty()):
        return False
    # The old Windows console prints the codes. The terminals that obey them announce themselves.
    return os.name != "nt" or any(name in os.environ for name in ("WT_SESSION", "TERM", "TERM_PROGRAM", "ANSICON"))


def to_stdout(text: str) -> None:
    """Write UTF-8 whatever the console's encoding. A reader that has left, as `head` does, is no failure."""
    stream = sys.stdout
    if not hasattr(stream, "buffer"):
        print(text, end="")
        return
    try:
        stream.flush()
        remaining = memoryview(text.encode())
        while remaining:  # under `python -u` the buffer is the raw file, which may take only a part
            remaining = remaining[stream.buffer.write(remaining) :]
        stream.buffer.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would fail again with a status of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is how Windows says the first
            raise


def complain(line: str) -> None:
    if sys.stderr:
        with suppress(OSError):
            os.write(2, f"preflight: {plain(line)}\n".encode())
