"""The probe that measures samples a second, through torch's own DataLoader."""

from __future__ import annotations

import itertools
import time
import warnings
from functools import partial
from typing import Any, Iterable

from . import events
from .plan import Plan
from .source import SampleSource
from .target import prepare
from .worker_pool import ScriptImport

_LEAST_ROUNDS = 3


class _Cycled:
    """The dataset by step, with the script's import in front for spawned workers to unpickle first."""

    def __init__(self, request: dict[str, Any], source: SampleSource, keys: list[Any]) -> None:
        self.script_import, self.source, self.keys = ScriptImport(request), source, keys

    def __getitem__(self, step: int) -> Any:
        return self.source.load(self.keys[step])


def run(request: dict[str, Any]) -> None:
    prepare(request, partial(_measure, request))


def _measure(request: dict[str, Any], _: object, found: Any, source: SampleSource) -> None:
    try:
        batches = _batches(request, found, source)
        events.send("rate", rate=_rate(batches, max(1, source.workers), request["seconds"]) * source.batch_size)
    except Exception as error:
        events.send_error(error)


def _batches(request: dict[str, Any], found: Any, source: SampleSource) -> Any:
    from torch.utils.data import DataLoader, IterableDataset

    warnings.simplefilter("ignore")
    options: dict[str, Any] = {"num_workers": source.workers}
    if source.workers:
        options["multiprocessing_context"] = source.start_method
        options["worker_init_fn"] = partial(_init_worker, source)
    if source.streams:
        if not isinstance(source.dataset, IterableDataset):
            raise TypeError("only a torch IterableDataset can be shared out among workers")
        size = source.batch_size if source.batched else None
        loader = DataLoader(source.dataset, size, collate_fn=source.collate, **options)
        return itertools.chain.from_iterable(itertools.repeat(loader))
    plan = Plan(found, source, request["limit"])
    drawn = [batch for batch in plan.batches if plan.is_drawn(batch[0])]
    full = [batch for batch in drawn if len(batch) >= source.batch_size] or drawn
    dataset: Any = _Cycled(request, source, plan.keys)
    if not source.is_loader:  # its samples need not collate
        source.batch_size, source.batched, source.collate = 1, False, None
    if source.batched:
        return iter(DataLoader(dataset, batch_sampler=itertools.cycle(full), collate_fn=source.collate, **options))
    steps = itertools.cycle(step for batch in full for step in batch)
    return iter(DataLoader(dataset, None, sampler=steps, collate_fn=source.collate, **options))


def _init_worker(source: SampleSource, number: int) -> None:
    """The user's worker_init_fn expects to find their own dataset in the worker's info."""
    from torch.utils.data import get_worker_info

    if not source.streams:
        object.__setattr__(get_worker_info(), "dataset", source.dataset)
    if source.worker_init:
        source.worker_init(number)


def _rate(batches: Iterable[Any], workers: int, seconds: float) -> float:
    """Batches a second, over whole rounds of the workers, once the rounds that were fetched ahead have been used up."""

    def one_round() -> None:
        events.begin("start")
        for _ in itertools.islice(batches, workers):
            pass

    for _ in range(_LEAST_ROUNDS):
        one_round()
    started, rounds = time.perf_counter(), 0
    while rounds < _LEAST_ROUNDS or time.perf_counter() - started < seconds:
        one_round()
        rounds += 1
    return rounds * workers / (time.perf_counter() - started)
