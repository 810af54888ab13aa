"""Run a script that is written for several processes as the only one, joining no other job's group."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Sequence
from typing import Any

from ..channel import SCRATCH
from ..imports import wrap_when_imported

_ALONE = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1", "SLURM_PROCID": "0"}
_ALONE.update(SLURM_LOCALID="0", SLURM_NTASKS="1", SLURM_NTASKS_PER_NODE="1", SLURM_NNODES="1")


def install() -> None:
    os.environ.update({name: value for name, value in _ALONE.items() if name in os.environ})
    wrap_when_imported("torch.distributed.distributed_c10d", "init_process_group", _join)
    wrap_when_imported("torch.multiprocessing.spawn", "start_processes", _run_first)
    for package in ("lightning.pytorch", "pytorch_lightning"):
        wrap_when_imported(package, "Trainer.__init__", _one_device)
    for package in ("lightning.fabric", "lightning_fabric"):
        wrap_when_imported(package, "Fabric.__init__", _one_device)


def _join(original: Any, *arguments: Any, **options: Any) -> Any:
    import torch.distributed

    given = inspect.signature(original).bind(*arguments, **options).arguments
    if hasattr(torch.distributed, "HashStore"):
        store = torch.distributed.HashStore()
    else:
        store = torch.distributed.FileStore(os.path.join(SCRATCH, "group"), 1)
    return original(**{**given, "init_method": None, "store": store, "rank": 0, "world_size": 1})


def _run_first(_: Any, fn: Any, args: Any = (), *__: Any, **___: Any) -> None:
    fn(0, *args)


def _one_device(original: Any, trainer: Any, *arguments: Any, **options: Any) -> None:
    # Before Lightning 2, `gpus` says how many.
    name = "gpus" if options.get("gpus") else "devices"
    devices: Any = options.get(name)
    if isinstance(devices, str) and "," in devices:
        devices = [int(number) for number in devices.split(",") if number.strip()]
    if devices is not None or "gpus" not in inspect.signature(original).parameters:
        options[name] = list(devices)[:1] if isinstance(devices, Sequence) and not isinstance(devices, str) else 1
    if isinstance(options.get("strategy"), str):  # these would train in another process
        options["strategy"] = re.sub("_(spawn|fork|notebook)", "", options["strategy"])
    original(trainer, *arguments, **{**options, "num_nodes": 1})
