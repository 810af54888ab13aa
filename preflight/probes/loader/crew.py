"""Workers that start as a DataLoader's do, and that are replaced when they die."""

from __future__ import annotations

import multiprocessing
import sys
from collections import deque
from multiprocessing.connection import wait
from typing import Any

from . import pickling, witness
from .script import Script
from .share import Batch, Share
from .source import Source, apply_remedy, seed


class Prelude:
    """Unpickled before the dataset, so that a spawned worker has the user's classes without running their training."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request

    def __reduce__(self) -> tuple[Any, ...]:
        return _enter_spawned, (self.request,)


def _enter_spawned(request: dict[str, Any]) -> Prelude:
    witness.arm(request)
    witness.at("start")
    try:
        apply_remedy(request)
        Script(request, in_child=True)
    except BaseException as error:
        witness.tell("raised", **witness.evidence(error))
        raise
    return Prelude(request)


def _work(*arguments: Any) -> None:
    with witness.own_errors_told():
        _serve(*arguments)


def _serve(prelude: Prelude, source: Source, number: int, batches: list[Batch], epoch: int, pipe: Any) -> None:
    def send(kind: str, value: Any) -> None:
        pipe.send((kind, value))
        if kind == "batch":
            pipe.recv()  # a shared tensor is lost if its sender exits before it has been received

    witness.arm(prelude.request)
    witness.at("init")
    try:
        _become_worker(source, number, epoch * source.workers + number)
    except BaseException as error:
        witness.tell("raised", **witness.evidence(error))
    else:
        share = Share(source, prelude.request, send)
        if source.streams:
            share.stream(epoch, number, source.workers)
        else:
            share.visit(batches)
    witness.at("done")
    send("done", None)


def _become_worker(source: Source, number: int, worker_seed: int) -> None:
    seed(worker_seed)
    worker: Any = sys.modules.get("torch.utils.data._utils.worker")
    if worker:
        sys.modules["torch"].set_num_threads(1)
        facts = {"id": number, "num_workers": source.workers, "seed": worker_seed, "dataset": source.dataset}
        worker._worker_info = worker.WorkerInfo(**facts)
    if source.worker_init:
        source.worker_init(number)


class _Worker:
    def __init__(self, source: Source, request: dict[str, Any], number: int, batches: list[Batch], epoch: int) -> None:
        context: Any = multiprocessing.get_context(source.start_method)
        self.number, self.batches = number, batches
        self.begun: set[int] = set()
        self.done = False
        self.pipe, far = context.Pipe()
        prelude = Prelude({**request, "skip": []})
        arguments = (prelude, source, number, batches, epoch, far)
        self.process = context.Process(target=_work, args=arguments, daemon=True)
        self.process.start()
        far.close()
        witness.tell("started", worker=self.process.pid)

    def listen(self) -> None:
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
                witness.tell("raised", worker=self.process.pid, **witness.evidence(error))
        self.done = kind == "done"
        if kind == "step":
            self.begun.add(value)
        elif kind == "batch":
            try:
                self.pipe.send(None)
            except OSError:
                return

    def rest(self) -> list[Batch]:
        left = ([visit for visit in batch if visit.step not in self.begun] for batch in self.batches)
        return [batch for batch in left if batch]


def run(source: Source, request: dict[str, Any], batches: list[Batch], epoch: int) -> bool:
    """Share the batches out in turn, as torch does. False where no worker could be started."""
    shares = [(number, batches[number :: source.workers]) for number in range(source.workers)]
    waiting = deque(share for share in shares if share[1] or source.streams)
    crew: list[_Worker] = []
    while waiting or crew:
        while waiting:
            witness.at("start")
            try:
                crew.append(_Worker(source, request, *waiting.popleft(), epoch))
            except Exception as error:
                refusal = source.start_method != "fork" and pickling.refusal(source)
                witness.tell("raised", unpicklable=refusal or None, **witness.evidence(error))
                return False
            witness.at("idle")
        wait([worker.pipe for worker in crew], timeout=0.1)
        for worker in list(crew):
            status = worker.process.exitcode
            worker.listen()
            if status is None and not worker.done:
                continue
            crew.remove(worker)
            worker.pipe.close()
            if worker.done:
                worker.process.join(2)
                worker.process.kill()
            else:
                witness.tell("ended", worker=worker.process.pid, status=status)
                if worker.begun and worker.rest():  # one that died before its first sample would only do so again
                    waiting.append((worker.number, worker.rest()))
    return True
