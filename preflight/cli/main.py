"""The entry point, and the one place where an exception becomes a line and an exit code."""

import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

WRONG_CALL, BROKE = 2, 3
_HELD_SECONDS = 3
_READING = ("scan", "fix")


class _Stopped(BaseException):
    """A signal, as an exception that unwinds the stack and that neither typer nor a check will catch."""

    def __init__(self, number: int) -> None:
        self.number = number


def main() -> NoReturn:
    gc.set_threshold(1_000_000)  # nearly all that a run allocates lives to its end
    _prepare_streams()
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = {number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN}  # nohup's choice stands
    try:
        for number in handled:
            signal.signal(number, _stop)
        with suppress(RuntimeError):  # under a limit on threads, which `env` is there to report
            threading.Thread(target=_obey_held_signals, args=(handled,), daemon=True).start()
        with _first_worker():
            status = _run()
    except _Stopped as stopped:
        status = _report_stop(stopped.number)
    gc.freeze()  # spares the exit its collections
    sys.exit(status)


def _prepare_streams() -> None:
    """One that the caller has closed leads nowhere, or else the next file that is opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = open(os.devnull, mode)  # noqa: SIM115 - stays open to the end
            os.set_inheritable(nowhere.fileno(), True)
            setattr(sys, name, nowhere)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextmanager
def _first_worker() -> Iterator[None]:
    """For a command that reads files, it starts even before the flags are parsed."""
    if len(sys.argv) < 3 or sys.argv[1] not in _READING or not {"-h", "--help"}.isdisjoint(sys.argv):
        yield
        return
    from preflight.processes import launch

    try:
        launch.start_ahead(1)
        yield
    finally:
        launch.end_unused()


def _run() -> int:
    from preflight.cli.app import build
    from preflight.model.errors import StorageError, UsageError, describe

    try:
        try:
            build(only=sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="preflight")
        except SystemExit as exit:
            try:
                sys.stdout.flush()
            except BrokenPipeError:  # a reader that has left, as `head` does, changes no verdict
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return exit.code if isinstance(exit.code, int) else 0 if exit.code is None else BROKE
    except UsageError as error:
        _say(str(error))
        return WRONG_CALL
    except StorageError as error:
        _say(str(error))
    except Exception as error:
        if os.environ.get("PREFLIGHT_DEBUG"):
            raise
        bug = "" if isinstance(error, OSError) else " This is a bug; PREFLIGHT_DEBUG=1 shows where."
        _say(f"could not finish: {describe(error)}.{bug}")
    return BROKE


def _obey_held_signals(numbers: set[signal.Signals]) -> None:
    """The main thread takes no signal while it waits for a stalled mount. A thread that blocks one sees it pending."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        held = 0
        while True:
            time.sleep(1)
            pending = numbers & signal.sigpending()
            held = held + 1 if pending else 0
            if held > _HELD_SECONDS:
                from preflight.processes.children import kill_descendants

                kill_descendants(os.getpid())
                os._exit(_report_stop(min(pending), " while waiting for storage that does not answer"))


def _report_stop(number: int, more: str = "") -> int:
    _say(("interrupted" if number == signal.SIGINT else f"stopped by {signal.Signals(number).name}") + more)
    return 128 + number


def _stop(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the clean-up short
    raise _Stopped(number)


def _say(line: str) -> None:
    plain = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line)
    with suppress(OSError):
        print(f"preflight: {plain}", file=sys.stderr, flush=True)
