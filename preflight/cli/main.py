"""The entry point, and the one place where an exception becomes a line and an exit code."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

WRONG_CALL, BROKE = 2, 3


class _Stopped(BaseException):
    """A signal, as an exception that unwinds the stack and that neither typer nor a check will catch."""

    def __init__(self, number: int) -> None:
        self.number = number


def main() -> NoReturn:
    gc.set_threshold(1_000_000)  # nearly all that a run allocates lives to its end
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # nohup's choice stands
            signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _run()
    except _Stopped as stopped:
        _say("interrupted" if stopped.number == signal.SIGINT else f"stopped by {signal.Signals(stopped.number).name}")
        status = 128 + stopped.number
    gc.freeze()  # spares the exit its collections
    sys.exit(status)


def _run() -> int:
    from preflight.cli.app import build
    from preflight.model.errors import UsageError, describe

    try:
        try:
            build(only=sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="preflight")
        except SystemExit as exit:
            sys.stdout.flush()
            return exit.code if isinstance(exit.code, int) else 0 if exit.code is None else BROKE
    except UsageError as error:
        _say(str(error))
        return WRONG_CALL
    except Exception as error:
        if os.environ.get("PREFLIGHT_DEBUG"):
            raise
        bug = "" if isinstance(error, OSError) else " This is a bug; PREFLIGHT_DEBUG=1 shows where."
        _say(f"could not finish: {describe(error)}.{bug}")
    return BROKE


def _stop(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the clean-up short
    raise _Stopped(number)


def _say(line: str) -> None:
    plain = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line)
    with suppress(OSError):
        print(f"preflight: {plain}", file=sys.stderr)
