"""Supervised worker processes. One that crashes, hangs or is killed costs the one task that it was on.

They are fresh interpreters on pipes, since no start method of multiprocessing will do: spawn and forkserver run the
user's script again, forkserver breaks under a long TMPDIR, and fork inherits HDF5's lock setting.
"""

import queue
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, cast

import msgspec

from preflight.processes import children, launch, worker
from preflight.processes.clock import running_time

STALL_SECONDS = 120.0
_START_SECONDS = 300.0
_WATCH_SECONDS = 0.2
_BATCH_TASKS = 48
_BATCH_WEIGHT = 8 << 20
# Waking for every small result would take the core from a worker each time, so a few are left to gather in the pipe.
_GATHERED, _GATHER_SECONDS = 8, 0.004


@dataclass(frozen=True)
class Failure:
    kind: Literal["crashed", "timeout", "internal"]
    detail: str


@dataclass(frozen=True)
class Tick:
    """How far a task has come."""

    fraction: float


Event = tuple[int, bytes | Failure | Tick]


class Workers:
    """Up to `count` processes, started when there is work. With 0, tasks run in this process, unprotected.

    A task is "module:function". It takes one payload and returns one result, both of which msgpack must hold, and
    calls `worker.tick` at least every `stall_seconds`.
    """

    def __init__(self, count: int, stall_seconds: float = STALL_SECONDS) -> None:
        self._lanes = [_Lane(stall_seconds) for _ in range(count)]

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
        for lane in self._lanes:
            lane.reap()

    def events(self, task: str, payloads: Sequence[Any], weights: Sequence[int] = ()) -> Iterator[Event]:
        """Encoded results as they come. Tasks start in order, and those of little weight are sent in batches."""
        if not self._lanes:
            for index, payload in enumerate(payloads):
                yield index, _outcome(*worker.attempt(task, msgspec.msgpack.decode(msgspec.msgpack.encode(payload))))
            return
        lanes = self._lanes[: len(payloads)]
        work = _Work(task, payloads, weights, len(lanes))
        threads = [threading.Thread(target=lane.serve, args=(work,), daemon=True) for lane in lanes]
        try:
            for thread in threads:
                thread.start()
            yield from work.collect(lanes)
        except BaseException:
            self.close()
            raise
        for thread in threads:
            thread.join()


class _Work:
    """The tasks of one call, shared by the lanes."""

    def __init__(self, task: str, payloads: Sequence[Any], weights: Sequence[int], lanes: int) -> None:
        self.task, self.payloads = task, payloads
        self.waiting = deque(range(len(payloads)))
        self.events: queue.SimpleQueue[Event | Exception] = queue.SimpleQueue()
        self._weights, self._lanes = weights, lanes

    def take(self) -> deque[int]:
        """Batches shrink towards the end, so that the lanes finish together."""
        batch: deque[int] = deque()
        most, weight = min(_BATCH_TASKS, 1 + len(self.waiting) // (4 * self._lanes)), 0
        with suppress(IndexError):
            while len(batch) < most and weight < _BATCH_WEIGHT:
                batch.append(self.waiting.popleft())
                weight += self._weights[batch[-1]] if self._weights else _BATCH_WEIGHT
        return batch

    def collect(self, lanes: Sequence["_Lane"]) -> Iterator[Event]:
        outstanding, watched = len(self.payloads), running_time()
        while outstanding:
            if running_time() - watched > _WATCH_SECONDS:
                for lane in lanes:
                    lane.watch()
                watched = running_time()
            try:
                event = self.events.get(timeout=_WATCH_SECONDS)
            except queue.Empty:  # lets the caller show that it is still waiting
                yield from ((index, Tick(0.0)) for lane in lanes if (index := lane.task) is not None)
                continue
            if isinstance(event, Exception):
                raise event
            outstanding -= not isinstance(event[1], Tick)
            yield event


class _Lane:
    """One worker process, replaced when it dies, and the thread that talks to it."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._deadline: float | None = None
        self._stalled = self._closed = False
        self.task: int | None = None
        """The index of the one that the worker is on."""

    def serve(self, work: _Work) -> None:
        try:
            while not self._closed and (batch := work.take()):
                self._run(work, batch)
        except Exception as error:
            work.events.put(error)

    def watch(self) -> None:
        deadline, child = self._deadline, self._child
        if child and deadline and running_time() > deadline:
            self._stalled = True
            children.end(child)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child:
                self._child.kill()

    def reap(self) -> None:
        if child := self._child:
            children.end(child)

    def _run(self, work: _Work, batch: deque[int]) -> None:
        child = self._child if self._child and self._child.poll() is None else self._start()
        try:
            request = msgspec.msgpack.encode((work.task, [work.payloads[index] for index in batch]))
            worker.send(cast(BinaryIO, child.stdin), worker.RESULT, request)
            while batch:
                self.task, self._deadline = batch[0], running_time() + self._stall_seconds
                outcome = _outcome(*worker.receive(cast(BinaryIO, child.stdout)))
                work.events.put((batch[0] if isinstance(outcome, Tick) else batch.popleft(), outcome))
                if len(batch) >= _GATHERED and len(batch) % _GATHERED == 0:
                    time.sleep(_GATHER_SECONDS)
        except (EOFError, OSError):
            failed = batch.popleft()
            work.waiting.extendleft(reversed(batch))
            work.events.put((failed, self._reap_worker(child)))
        finally:
            self.task = self._deadline = None

    def _start(self) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise RuntimeError("the workers were closed")
            child = self._child = launch.start_worker()
        self._stalled, self._deadline = False, running_time() + _START_SECONDS
        if not worker.await_ready(cast(BinaryIO, child.stdout)):
            last_line = cast(BinaryIO, child.stderr).read().decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"a worker did not start: {last_line or self._reap_worker(child).detail}")
        return child

    def _reap_worker(self, child: "subprocess.Popen[bytes]") -> Failure:
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)  # for its own status, before the kill gives it another
        children.end(child)
        self._child = None
        if self._stalled:
            return Failure("timeout", f"reading it made no progress for {self._stall_seconds:g} s")
        return Failure("crashed", f"the process that read it died ({children.describe_exit(child.returncode or 0)})")


def _outcome(kind: int, body: bytes) -> bytes | Failure | Tick:
    if kind == worker.TICK:
        return Tick(msgspec.msgpack.decode(body))
    return body if kind == worker.RESULT else Failure("internal", body.decode())
