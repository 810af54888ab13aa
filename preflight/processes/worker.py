"""The worker's side of the pipe: batches of tasks in, one message a result out."""

import gc
import importlib
import os
import pkgutil
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec

from preflight.model.errors import describe
from preflight.processes.clock import LONGEST_STEP, running_time

TICK, RESULT, ERROR = range(3)
_READY = b"preflight worker ready\n"
_FRAME = struct.Struct("<BI")
_TICK_SECONDS = 0.2

_channel: BinaryIO | None = None
_last_sent = 0.0


def send(stream: BinaryIO, kind: int, body: bytes) -> None:
    stream.write(_FRAME.pack(kind, len(body)) + body)
    stream.flush()


def receive(stream: BinaryIO) -> tuple[int, bytes]:
    head = stream.read(_FRAME.size)
    if len(head) == _FRAME.size:
        kind, length = _FRAME.unpack(head)
        if len(body := stream.read(length)) == length:
            return kind, body
    raise EOFError


def await_ready(stream: BinaryIO) -> bool:
    """Pass over whatever a site hook printed while the interpreter started."""
    return any(line.endswith(_READY) for line in stream)


def tick(fraction: float = 0.0) -> None:
    """Tell the supervisor, from within a task, that it is alive and how far it is. Cheap enough for every slab."""
    if _channel and time.monotonic() - _last_sent > _TICK_SECONDS:
        _answer(TICK, msgspec.msgpack.encode(fraction))


def serve(preload: str = "") -> None:
    """`preload` is a module to import while there is no task yet."""
    global _channel
    gc.set_threshold(20_000)  # spares the imports of NumPy and h5py dozens of collections
    # Libraries and plugins print and read, so the pipes move out of their way.
    requests, _channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    threading.Thread(target=_follow_parent, args=(os.getppid(),), daemon=True).start()
    _channel.write(_READY)
    _channel.flush()
    if preload:
        with suppress(Exception):  # the first task meets the same error, and reports it
            importlib.import_module(preload)
    while True:
        try:
            task, payloads = msgspec.msgpack.decode(receive(requests)[1])
        except EOFError:
            os._exit(0)
        for payload in payloads:
            _answer(*attempt(task, payload))


def attempt(task: str, payload: Any) -> tuple[int, bytes]:
    module, _, name = task.partition(":")
    try:
        function = getattr(sys.modules.get(module), name, None) or pkgutil.resolve_name(task)
        return RESULT, msgspec.msgpack.encode(function(payload))
    except (Exception, SystemExit) as error:
        if os.environ.get("PREFLIGHT_DEBUG") and _channel is None:
            raise
        return ERROR, describe(error).encode(errors="replace")


def _follow_parent(parent: int) -> None:
    """A scan that was killed outright cannot end a worker that is stuck in a read."""
    lives = _watch_on_windows(parent) or (lambda: os.getppid() == parent)
    while lives():
        time.sleep(LONGEST_STEP)
        running_time()  # keeps that clock going while a task waits for slow storage
    os._exit(0)


def _watch_on_windows(parent: int) -> Callable[[], bool] | None:
    """There an orphan keeps the id of its dead parent."""
    if sys.platform == "win32":
        import _winapi

        with suppress(OSError):
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent)
            return lambda: _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
    return None


def _answer(kind: int, body: bytes) -> None:
    global _last_sent
    if _channel:
        try:
            send(_channel, kind, body)
        except OSError:  # the supervisor is gone
            os._exit(0)
    _last_sent = time.monotonic()
