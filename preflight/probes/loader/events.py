"""Report what this process is doing, in a form that outlasts a crash, a kill or a hang."""

from __future__ import annotations

import faulthandler
import functools
import os
import signal
import sys
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any, Iterable, Iterator

from .. import procfs
from ..channel import SCRATCH, emit

_PROBES = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_FATAL_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL")
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/usr/lib", "/usr/share/", "/dev/shm/torch_", "/dev/shm/sem.")
_CODE = (".py", ".pyc", ".so", ".pyd", ".dll", ".dylib", ".log")
# These open files in C, where the audit hook does not see it: module, class, function, position of the path.
_NATIVE_READERS = (("h5py", "File", "__init__", 1), ("SimpleITK", "", "ReadImage", 0), ("cv2", "", "imread", 0))
_MOST_FILES = 16
_MOST_FRAMES = 100
_MOST_TRACED_LINES = 200_000
_MOST_REPORTS_A_LINE = 20
_LONGEST_ERROR = 600


class _State:
    pid = 0
    timeout = 0.0
    dump: Any = None
    loading = False
    opened: set[str] = set()
    hooked = False
    spare: Any = None


def send(event: str, **facts: object) -> None:
    try:
        emit(event=event, pid=os.getpid(), **facts)
    except OSError:
        _State.spare.close()  # the dataset has used up every descriptor
        emit(event=event, pid=os.getpid(), **facts)
        _State.spare = open(os.devnull)  # noqa: SIM115


@contextmanager
def report_own_errors() -> Iterator[None]:
    """An exception in the probe itself must not be taken for a sample that ends its process."""
    try:
        yield
    except Exception:
        send("broke", message=traceback.format_exc())
        raise


def begin(stage: str, **place: object) -> None:
    """Announce the next piece of work. preflight's clock for a hang starts here."""
    _State.loading = False
    _State.opened.clear()
    send("at", stage=stage, time=time.time(), **place)
    faulthandler.enable(_State.dump)  # again, since the user's code may have pointed it at stderr
    _State.loading = stage == "load"
    if _State.loading:
        _watch_native_readers()
    if sys.platform == "win32":  # it has no signal with which to ask for the stack
        faulthandler.dump_traceback_later(_State.timeout, file=_State.dump)


def install_handlers(request: dict[str, Any]) -> None:
    """Have this process write its stack to a file of its own when it crashes, or when preflight asks."""
    if _State.pid == os.getpid():
        return
    _State.pid, _State.timeout = os.getpid(), request["timeout"]
    _State.dump = open(os.path.join(request["dumps"], str(os.getpid())), "w")  # noqa: SIM115
    _State.spare = open(os.devnull)  # noqa: SIM115
    faulthandler.disable()
    if sys.platform != "win32":
        _pause_on_crash()
        faulthandler.register(signal.SIGUSR2, _State.dump)
    faulthandler.enable(_State.dump)
    if not _State.hooked:
        _State.hooked = True
        sys.addaudithook(_audit)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=_remove_handlers)


def adopt_orphans() -> None:
    """A process that the user's code detaches stays a descendant, and so is found at the end."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER


def leave() -> None:
    """End this process and its descendants at once. Unwinding would run the rest of the user's script."""
    begin("done")
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    if sys.platform == "linux":
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        with suppress(ValueError):  # torch would raise for each worker that ends
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        ended: set[int] = set()
        while family := _children_of({os.getpid(), *ended}) - ended:
            for pid in family:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            ended |= family
    os._exit(0)


def _children_of(parents: set[int]) -> set[int]:
    fields = {pid: procfs.read(f"/proc/{pid}/stat").rpartition(")")[2].split() for pid in procfs.pids()}
    return {pid for pid, status in fields.items() if status and int(status[1]) in parents}


def _pause_on_crash() -> None:
    """Once faulthandler has written the stack, pause instead of dying, so that preflight can list the open files."""
    with suppress(ImportError, OSError, AttributeError):
        import ctypes

        libc = ctypes.CDLL(None)
        for name in _FATAL_SIGNALS:
            libc.signal(int(getattr(signal, name)), libc.pause)
        libc.prctl(1, 9)  # PR_SET_PDEATHSIG: a paused or hung process dies with its parent


def _remove_handlers() -> None:
    """A process that the dataset forks for itself must crash in the usual way, for the dataset to deal with."""
    if _State.pid and sys.platform != "win32":
        _State.pid, _State.loading = 0, False
        faulthandler.disable()
        faulthandler.unregister(signal.SIGUSR2)
        for name in _FATAL_SIGNALS:
            signal.signal(getattr(signal, name), signal.SIG_DFL)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _State.loading:
        _note(arguments[0])


def _note(path: object) -> None:
    if not _State.loading or len(_State.opened) >= _MOST_FILES or not isinstance(path, (str, bytes, os.PathLike)):
        return
    _State.loading = False  # reporting it opens a file too
    try:
        name = os.path.abspath(os.fsdecode(path))
        if name not in _State.opened and _is_data(name):
            _State.opened.add(name)
            send("opened", path=name)
    finally:
        _State.loading = True


def _is_data(path: str) -> bool:
    ours = path.startswith((SCRATCH, os.path.dirname(_State.dump.name)))
    library = "site-packages" in path or "__pycache__" in path or path.startswith(_SYSTEM) or path.endswith(_CODE)
    device = path.startswith("/dev/") and not path.startswith("/dev/shm/")
    return not (ours or library or device or os.path.isdir(path))


def _watch_native_readers() -> None:
    for module, owner, name, position in _NATIVE_READERS:
        home = getattr(sys.modules.get(module), owner, None) if owner else sys.modules.get(module)
        reader = getattr(home, name, None)
        if home and reader and not hasattr(reader, "_preflight_watched"):
            setattr(home, name, _watched(reader, position))


def _watched(reader: Any, position: int) -> Any:
    @functools.wraps(reader)
    def call(*arguments: Any, **options: Any) -> Any:
        if len(arguments) > position:
            _note(arguments[position])
        return reader(*arguments, **options)

    call._preflight_watched = True  # type: ignore[attr-defined]
    return call


def describe(error: BaseException) -> str:
    try:
        text = " ".join(str(error).split())
    except Exception:
        text = ""
    text = text if len(text) <= _LONGEST_ERROR else f"{text[:200]} ... {text[-400:]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def error_facts(error: BaseException) -> dict[str, Any]:
    """The error as facts. MONAI and others wrap what a transform raised, so the wrapped error is the one described."""
    frames = list(traceback.walk_tb(error.__traceback__))
    for _ in range(20):
        if error.__cause__ is None or not str(error).startswith("applying transform"):
            break
        error = error.__cause__
        frames[-1:] = traceback.walk_tb(error.__traceback__)  # it begins where it was caught
    _note(getattr(error, "filename", None))
    _State.loading = False
    return {"error": describe(error), "stack": _frames(frames)}


def send_error(error: BaseException, **more: object) -> None:
    send("raised", **more, **error_facts(error))


def stack_here() -> list[tuple[str, int, str]]:
    return _frames(reversed(list(traceback.walk_stack(sys._getframe(1)))))


def is_users(path: str) -> bool:
    return not (path.startswith((_PROBES, os.path.dirname(os.__file__), "<")) or "-packages" in path)


def _frames(walk: Iterable[tuple[FrameType, int]]) -> list[tuple[str, int, str]]:
    frames = [(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in walk]
    return frames if len(frames) <= 2 * _MOST_FRAMES else frames[:_MOST_FRAMES] + frames[-_MOST_FRAMES:]


@contextmanager
def trace_lines() -> Iterator[None]:
    """Report the stack as the user's code reaches each line, since SIGKILL leaves no time to write it."""
    seen: Counter[tuple[str, int]] = Counter()
    budget = iter(range(_MOST_TRACED_LINES))

    def trace(frame: FrameType, event: str, _: object) -> Any:
        path = frame.f_code.co_filename
        if next(budget, None) is None:
            sys.settrace(None)
            send("trace", stack=[])
        elif is_users(path):
            seen[path, frame.f_lineno] += 1
            if event == "line" and seen[path, frame.f_lineno] < _MOST_REPORTS_A_LINE:
                send("trace", stack=_frames(reversed(list(traceback.walk_stack(frame)))))
            return trace
        return None

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


def usage() -> tuple[int | None, int | None]:
    """Bytes of memory that no file backs, and open descriptors; None where the system does not show them."""
    memory = descriptors = None
    _State.loading = False
    if sys.platform != "win32":
        with suppress(OSError), open("/proc/self/statm") as stream:
            resident, shared = map(int, stream.read().split()[1:3])
            memory = (resident - shared) * os.sysconf("SC_PAGE_SIZE")
        with suppress(OSError):
            descriptors = len(os.listdir("/dev/fd"))
    return memory, descriptors
