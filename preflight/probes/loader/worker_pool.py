"""Workers that start as a DataLoader's do, and that are replaced when they die. Spawned ones need pickling."""

from __future__ import annotations

import multiprocessing
import pickle
import sys
from collections import deque
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from . import events
from .batches import Batch, BatchLoader
from .script import Script
from .source import SampleSource, apply_remedy, seed

_PARTS = {"dataset": "dataset", "collate": "collate_fn", "worker_init": "worker_init_fn"}
_MOST_CHILDREN = 200
_MOST_LEVELS = 5


class ScriptImport:
    """Unpickled before the dataset, so that a spawned worker has the user's classes without running their training."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request

    def __reduce__(self) -> tuple[Any, ...]:
        return _enter_spawned, (self.request,)


def _enter_spawned(request: dict[str, Any]) -> ScriptImport:
    events.install_handlers(request)
    events.begin("start")
    try:
        apply_remedy(request)
        Script(request, in_child=True).run()
    except BaseException as error:
        events.send_error(error)
        raise
    return ScriptImport(request)


@events.report_own_errors()
def _work(
    script_import: ScriptImport, source: SampleSource, number: int, batches: list[Batch], epoch: int, pipe: Any
) -> None:
    def send(kind: str, value: Any) -> None:
        pipe.send((kind, value))
        if kind == "batch":
            pipe.recv()  # a shared tensor is lost if its sender exits before it has been received

    events.install_handlers(script_import.request)
    events.begin("init")
    try:
        _become_worker(source, number, epoch * source.workers + number)
    except BaseException as error:
        events.send_error(error)
    else:
        loader = BatchLoader(source, script_import.request, send)
        if source.streams:
            loader.stream(epoch, number, source.workers)
        else:
            loader.visit(batches)
    events.begin("done")
    send("done", None)


def _become_worker(source: SampleSource, number: int, worker_seed: int) -> None:
    seed(worker_seed)
    worker: Any = sys.modules.get("torch.utils.data._utils.worker")
    if worker:
        sys.modules["torch"].set_num_threads(1)
        facts = {"id": number, "num_workers": source.workers, "seed": worker_seed, "dataset": source.dataset}
        worker._worker_info = worker.WorkerInfo(**facts)
    if source.worker_init:
        source.worker_init(number)


class _Worker:
    def __init__(
        self, source: SampleSource, request: dict[str, Any], number: int, batches: list[Batch], epoch: int
    ) -> None:
        context: Any = multiprocessing.get_context(source.start_method)
        self.number, self.batches = number, batches
        self.begun: set[int] = set()
        self.done = False
        self.pipe, far = context.Pipe()
        script_import = ScriptImport({**request, "skip": []})
        arguments = (script_import, source, number, batches, epoch, far)
        self.process = context.Process(target=_work, args=arguments, daemon=True)
        self.process.start()
        far.close()
        events.send("started", worker=self.process.pid)

    def receive(self) -> None:
        """Take in what the worker has sent, as the training process would."""
        while not self.done:
            try:
                if not self.pipe.poll():
                    return
                message = self.pipe.recv_bytes()
            except (EOFError, OSError):
                self.process.join(0.05)
                return
            self._take(message)

    def _take(self, message: bytes) -> None:
        try:
            kind, value = multiprocessing.reduction.ForkingPickler.loads(message)
        except Exception as error:
            kind = "batch"
            self.process.join(0.1)
            if self.process.exitcode is None:
                events.send_error(error, worker=self.process.pid)
        self.done = kind == "done"
        if kind == "step":
            self.begun.add(value)
        elif kind == "batch":
            with suppress(OSError):
                self.pipe.send(None)

    def remaining(self) -> list[Batch]:
        left = ([visit for visit in batch if visit.step not in self.begun] for batch in self.batches)
        return [batch for batch in left if batch]


def run(source: SampleSource, request: dict[str, Any], batches: list[Batch], epoch: int) -> bool:
    """Share the batches out in turn, as torch does. False where no worker could be started."""
    shares = [(number, batches[number :: source.workers]) for number in range(source.workers)]
    waiting = deque(share for share in shares if share[1] or source.streams)
    workers: list[_Worker] = []
    while waiting or workers:
        while waiting:
            events.begin("start")
            try:
                workers.append(_Worker(source, request, *waiting.popleft(), epoch))
            except Exception as error:
                part = source.start_method != "fork" and unpicklable_part(source)
                events.send_error(error, unpicklable=part or None)
                return False
            events.begin("idle")
        wait([worker.pipe for worker in workers], timeout=0.1)
        for worker in list(workers):
            status = worker.process.exitcode
            worker.receive()
            if status is None and not worker.done:
                continue
            workers.remove(worker)
            worker.pipe.close()
            if worker.done:
                worker.process.join(2)
                worker.process.kill()
            else:
                events.send("ended", worker=worker.process.pid, status=status)
                if worker.begun and worker.remaining():  # one that died before its first sample would only do so again
                    waiting.append((worker.number, worker.remaining()))
    return True


class _DryPickler(pickle.Pickler):
    """Writes nowhere, and passes over arrays, which are large, and what multiprocessing hands over by itself."""

    def __init__(self) -> None:
        super().__init__(self)

    def write(self, data: bytes) -> int:
        return len(data)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        array = kind.__name__ in ("Tensor", "MetaTensor", "ndarray", "memmap") and value.dtype != object
        inherited = kind.__module__.startswith(("multiprocessing.", "ctypes")) and hasattr(value, "_wrapper")
        if array or inherited or kind.__module__ in ("multiprocessing.synchronize", "multiprocessing.queues"):
            return int, ()
        return NotImplemented


def unpicklable_part(source: SampleSource) -> str | None:
    """As in "dataset.file (TypeError: h5py objects cannot be pickled)"; None where everything can be pickled."""
    for attribute, name in _PARTS.items():
        value = getattr(source, attribute)
        error = _pickling_error(value)
        if error:
            return f"{name}{_failing_attribute(value, _MOST_LEVELS)} ({error})"
    return None


def _pickling_error(value: Any) -> str | None:
    try:
        _DryPickler().dump(value)
    except Exception as error:
        return events.describe(error)
    return None


def _failing_attribute(value: Any, depth: int) -> str:
    if isinstance(value, dict):
        children = [(f"[{key!r}]", child) for key, child in value.items()]
    elif isinstance(value, (list, tuple)):
        children = [(f"[{position}]", child) for position, child in enumerate(value)]
    else:
        children = [(f".{name}", child) for name, child in getattr(value, "__dict__", {}).items() if name != "_id"]
    for name, child in children[:_MOST_CHILDREN] if depth else ():
        if _pickling_error(child):
            return name + _failing_attribute(child, depth - 1)
    return ""
