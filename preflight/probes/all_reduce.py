"""Sum a tensor across devices, as distributed training does with its gradients."""

from __future__ import annotations

import os
import time

from . import parallel
from .channel import SCRATCH, emit
from .steps import Request, StepFailure, run_steps

_ELEMENTS = 2**23


def run(request: Request) -> None:
    run_steps(request, [("all-reduce", lambda: _reduce(request["devices"]))])


def _reduce(devices: list[str]) -> None:
    seconds = parallel.run_all(_rank, [(rank, devices) for rank in range(len(devices))], "spawn")
    emit(all_reduce_seconds=round(max(seconds), 4))


def _rank(rank: int, devices: list[str]) -> float:
    import torch
    from torch import distributed

    device, count = devices[rank], len(devices)
    if device != "cpu":
        torch.cuda.set_device(device)
    parallel.wait_for_all(rank, count)
    emit(waiting=True)
    store = distributed.FileStore(os.path.join(SCRATCH, "store"), count)
    distributed.init_process_group("gloo" if device == "cpu" else "nccl", store=store, rank=rank, world_size=count)
    for _ in range(2):  # the first sets up the connections, and the second is timed
        values = torch.full((_ELEMENTS,), rank + 1.0, device=device)
        started = time.monotonic()
        distributed.all_reduce(values)
        if not bool((values == count * (count + 1) / 2).all()):
            raise StepFailure(f"the sum that reached {device} is wrong")
    seconds = time.monotonic() - started
    parallel.wait_for_all(count + rank, 2 * count)  # a rank that left early would break the others' connections
    return seconds
