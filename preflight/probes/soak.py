"""Repeat one convolution from several processes on each device, as trainings that share GPUs do."""

from __future__ import annotations

import time
from typing import Any

from . import parallel
from .channel import emit
from .steps import Request, StepFailure, run_steps

_HEARTBEAT_SECONDS = 5.0
_CONTEXT_BYTES = 2**29
"""What CUDA takes for each process."""


def run(request: Request) -> None:
    run_steps(request, [("soak", lambda: _soak(request))])


def _soak(request: Request) -> None:
    places = [device for device in request["devices"] for _ in range(request["jobs"])]
    emit(jobs=len(places))
    results = parallel.run_all(_job, [(n, len(places), device, request) for n, device in enumerate(places)], "spawn")
    finished = [(device, result) for device, result in zip(places, results) if result]
    emit(rounds=sum(result["rounds"] for _, result in finished), out_of_memory=len(finished) < len(places))
    firsts: dict[str, list[float]] = {}
    for device, result in finished:  # the same seed gives the same operands only on the same device
        pairs = zip(result["norms"], firsts.setdefault(device, result["norms"]))
        if any(abs(norm - first) > result["tolerance"] * first for norm, first in pairs):
            raise StepFailure(f"on {device}, two processes got different results from the same operands")


def _job(number: int, count: int, device: str, request: Request) -> dict[str, Any] | None:
    """None where the memory does not suffice."""
    import torch

    from .convolution import is_out_of_memory

    torch.set_num_threads(1)
    parallel.wait_for_all(number, count)
    try:
        if device.startswith("cuda"):
            torch.cuda.set_device(device)
            _keep_to_share(device, request)
        torch.backends.cudnn.benchmark = True
        return _repeat(_case(device, request), device, request["seconds"])
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error, device):
            return None
        raise StepFailure(f"on {device}: {str(error).strip().splitlines()[0]}") from None


def _case(device: str, request: Request) -> Any:
    from .conv_case import TRAINING_SIZE, ConvCase, cubic

    on_cuda = device.startswith("cuda")
    if request["shapes"]:
        shape = request["shapes"][0]
        return ConvCase(**{**shape, "dtype": shape["dtype"] or ("fp16" if on_cuda else "fp32")})
    if not on_cuda:
        return cubic((2, 16, 16, 32, 32), 16, "fp32")
    return TRAINING_SIZE.within(_share(device, request))


def _share(device: str, request: Request) -> float:
    return float(request["devices"][device] or "inf") / int(request["jobs"]) - _CONTEXT_BYTES


def _keep_to_share(device: str, request: Request) -> None:
    """Benchmark mode tries out kernels in all the memory that is free, which would starve the other jobs."""
    import torch

    fraction = _share(device, request) / torch.cuda.get_device_properties(device).total_memory
    if request["jobs"] > 1 and 0 < fraction < 1 and hasattr(torch.cuda, "set_per_process_memory_fraction"):
        torch.cuda.set_per_process_memory_fraction(fraction)


def _repeat(case: Any, device: str, seconds: float) -> dict[str, Any]:
    from . import reference
    from .conv_case import convolve, make_operands
    from .convolution import describe_error

    operands = make_operands(case, device)
    first = convolve(case, operands)
    wrong = describe_error(case, reference.differences(first, operands), device)
    rounds, heard = 1, time.monotonic()
    stop = heard + seconds
    while not wrong and time.monotonic() < stop:
        rounds += 1
        # The first round is known to be right, and comparing with it leaves most of the time to the convolution.
        pairs = zip(reference.NAMES, convolve(case, operands), first)
        wrong = describe_error(case, {name: reference.difference(now, then) for name, now, then in pairs}, device)
        if time.monotonic() - heard > _HEARTBEAT_SECONDS:
            heard = time.monotonic()
            emit(alive=True)
    if wrong:
        raise StepFailure(f"on {device}, in round {rounds} of {case}, {wrong}")
    norms = [float(result.float().square().mean().sqrt()) for result in first]
    return {"rounds": rounds, "norms": norms, "tolerance": max(case.tolerance(n, device) for n in reference.NAMES)}
