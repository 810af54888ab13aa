"""Ask the file system from other threads: a stalled mount blocks a thread for ever, and no signal ends that."""

import errno
import os
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from preflight.model.errors import StorageError, UsageError
from preflight.processes.clock import running_time
from preflight.processes.progress import StatusLine
from preflight.processes.workers import STALL_SECONDS

T = TypeVar("T")
R = TypeVar("R")

NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)
"""The last is how Windows refuses a name."""

_SHARE_IS_GONE = (53, 59, 64, 121, 1231)
"""Windows' errors for a server that cannot be reached, which Python gives the errno of an absent file."""
_THREADS = 32
_GRACE_SECONDS, _SLOW_SECONDS = 0.01, 3e-4
_POLL_SECONDS = 0.05
_QUIET_SECONDS = 1.0


class Storage:
    """Raises StorageError once no call has returned for `stall_seconds`."""

    def __init__(self, stall_seconds: float = STALL_SECONDS, *, progress: bool = False) -> None:
        self._stall_seconds, self._progress = stall_seconds, progress
        self.answers = 0
        """A call that takes many steps adds to this as it goes."""

    def exists(self, path: Path) -> bool:
        """False only where the system says that there is no such file. A link exists, wherever it leads."""
        try:
            return self.map(_reach, [path])[0]
        except StorageError:
            raise
        except PermissionError:
            raise UsageError(f"this user has no permission to enter the folders that lead to {path}") from None
        except OSError as error:
            raise StorageError(f"cannot reach {path}: {error.strerror} (errno {error.errno})") from None

    def map(self, function: Callable[[T], R], items: Sequence[T], path_of: Callable[[T], object] = str) -> list[R]:
        """In order. More threads only pay where calls wait, so they start once the calls prove slow."""
        results: list[Any] = [None] * len(items)
        indices = iter(range(len(items)))
        asking: dict[int, int] = {}
        errors: list[BaseException] = []

        def serve(lane: int) -> None:
            try:
                for index in indices:
                    if errors:
                        return
                    asking[lane] = index
                    results[index] = function(items[index])
                    self.answers += 1
            except BaseException as error:
                errors.append(error)
            finally:
                asking.pop(lane, None)

        def start(lane: int) -> threading.Thread:
            thread = threading.Thread(target=serve, args=(lane,), daemon=True)  # an executor's would hold up the exit
            thread.start()
            return thread

        started, before = time.perf_counter(), self.answers
        try:
            threads = [start(0)] if items else []
            while len(threads) == 1 < len(items) and threads[0].is_alive():
                if time.perf_counter() - started > _GRACE_SECONDS + (self.answers - before) * _SLOW_SECONDS:
                    threads += map(start, range(1, min(_THREADS, len(items))))
                threads[0].join(_GRACE_SECONDS)
            self._wait(threads, lambda: path_of(items[min(asking.copy().values(), default=0)]))
        except BaseException as error:
            errors.append(error)  # tells the threads to stop
            raise
        if errors:
            raise errors[0]
        return results

    def _wait(self, threads: list[threading.Thread], awaited: Callable[[], object]) -> None:
        answers, answered, status = self.answers, running_time(), StatusLine()
        with status.shown(self._progress):
            for thread in threads:
                while thread.is_alive():
                    if answers != self.answers:
                        answers, answered = self.answers, running_time()
                    silence = running_time() - answered
                    if silence > self._stall_seconds:
                        raise StorageError(f"{awaited()} has not answered for {self._stall_seconds:g} s", slow=True)
                    if silence > _QUIET_SECONDS:
                        status.update(f"{awaited()}, which has not answered for {silence:.0f} s")
                    thread.join(_POLL_SECONDS)


def is_absent(path: str | Path) -> bool:
    """Unlike `not os.path.lexists`, false where the system could not tell."""
    try:
        os.lstat(path)
    except OSError as error:
        return error.errno in NO_SUCH_FILE and getattr(error, "winerror", None) not in _SHARE_IS_GONE
    except ValueError:
        return True
    return False


def _reach(path: Path) -> bool:
    if is_absent(path):
        return False
    os.lstat(path)
    # The kernel answers stat from its memory for a while. It always passes this question on, also through a link.
    try:
        shutil.disk_usage(path)
    except OSError as error:
        if error.errno in (errno.ENOTCONN, errno.ESTALE, errno.ECONNABORTED):
            raise
    return True
