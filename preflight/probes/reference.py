"""What a convolution and its gradients must be, in float64 on the CPU and without any convolution kernel."""

from __future__ import annotations

import itertools
import math
import random
from typing import Any, Dict, Iterator, NamedTuple, Sequence, Tuple

import torch

Tensor = Any
Position = Tuple[int, ...]
Expected = Dict[str, Tuple[Any, Tensor]]
"""For each result, the positions (None for all) and the values there."""

NAMES = ("output", "input gradient", "weight gradient")
_MOST_PRODUCTS_IN_FULL = 10**8
_SAMPLES = 128


class Operands(NamedTuple):
    input: Tensor
    weight: Tensor
    upstream: Tensor
    """The gradient that arrives at the output."""
    stride: Sequence[int]
    padding: Sequence[int]


def expect(operands: Operands) -> Expected:
    products = operands.upstream.numel() * operands.weight[0].numel()
    return in_full(operands) if products <= _MOST_PRODUCTS_IN_FULL else at_samples(operands)


def errors(results: Sequence[Tensor], expected: Expected) -> dict[str, float | None]:
    """None stands for NaN or Inf, anywhere in a result."""
    found: dict[str, float | None] = {}
    for name, result in zip(NAMES, results):
        positions, values = expected[name]
        picked = result if positions is None else torch.stack([result[position] for position in positions])
        found[name] = distance(_exact(picked), values) if bool(torch.isfinite(result).all()) else None
    return found


def distance(result: Tensor, wanted: Tensor) -> float:
    """The relative L2 error, or a tenth of the worst element's if that is more: a few bad values hide in a norm."""
    difference = result - wanted
    spread = max(float(difference.square().mean().sqrt()), float(difference.abs().max()) / 10)
    return spread / (float(wanted.square().mean().sqrt()) or 1.0)


def in_full(operands: Operands) -> Expected:
    input, weight, upstream = map(_exact, operands[:3])
    output, input_gradient, weight_gradient = map(torch.zeros_like, (upstream, input, weight))
    for tap in itertools.product(*map(range, weight.shape[2:])):
        inner, outer = _windows(operands, tap)
        seen, arriving, factor = input[(..., *inner)], upstream[(..., *outer)], weight[(..., *tap)]
        output[(..., *outer)] += torch.einsum("ni...,oi->no...", seen, factor)
        input_gradient[(..., *inner)] += torch.einsum("no...,oi->ni...", arriving, factor)
        weight_gradient[(..., *tap)] = torch.einsum("nos,nis->oi", arriving.flatten(2), seen.flatten(2))
    return {name: (None, value) for name, value in zip(NAMES, (output, input_gradient, weight_gradient))}


def at_samples(operands: Operands) -> Expected:
    """Only the slices that each sampled value rests on leave the device."""
    exact = operands._replace(weight=_exact(operands.weight))
    shapes = operands.upstream.shape, operands.input.shape, operands.weight.shape
    expected = {}
    for name, shape, value_at in zip(NAMES, shapes, (_output_at, _input_gradient_at, _weight_gradient_at)):
        positions = _positions(shape)
        expected[name] = positions, torch.tensor([value_at(exact, *at) for at in positions], dtype=torch.float64)
    return expected


def _positions(shape: Sequence[int]) -> list[Position]:
    """Both ends, where padding and overflowing indices show, and random places between them."""
    draw = random.Random(0).randrange
    ends = [tuple(0 for _ in shape), tuple(size - 1 for size in shape)]
    return ends + [tuple(draw(size) for size in shape) for _ in range(_SAMPLES - len(ends))]


def _output_at(operands: Operands, item: int, channel: int, *place: int) -> float:
    total = 0.0
    for tap in _taps(operands):
        source = [at * step + k - pad for at, step, k, pad in zip(place, operands.stride, tap, operands.padding)]
        if _inside(source, operands.input):
            total += _dot(operands.input[(item, ..., *source)], operands.weight[(channel, ..., *tap)])
    return total


def _input_gradient_at(operands: Operands, item: int, channel: int, *place: int) -> float:
    total = 0.0
    for tap in _taps(operands):
        moves = [divmod(at + pad - k, step) for at, step, k, pad in zip(place, operands.stride, tap, operands.padding)]
        target = [whole for whole, _ in moves]
        if not any(rest for _, rest in moves) and _inside(target, operands.upstream):
            total += _dot(operands.upstream[(item, ..., *target)], operands.weight[(..., channel, *tap)])
    return total


def _weight_gradient_at(operands: Operands, out: int, channel: int, *tap: int) -> float:
    inner, outer = _windows(operands, tap)
    return _dot(operands.input[(..., channel, *inner)], operands.upstream[(..., out, *outer)])


def _windows(operands: Operands, tap: Sequence[int]) -> tuple[list[slice], list[slice]]:
    """The parts of the input and of the output that one tap of the kernel joins."""
    inner, outer = [], []
    axes = zip(operands.input.shape[2:], operands.upstream.shape[2:], tap, operands.stride, operands.padding)
    for size, out_size, k, step, pad in axes:
        first = max(0, math.ceil((pad - k) / step))
        count = max(0, min(out_size, (size - 1 + pad - k) // step + 1) - first)
        start = first * step + k - pad
        inner.append(slice(start, start + count * step, step))
        outer.append(slice(first, first + count))
    return inner, outer


def _taps(operands: Operands) -> Iterator[Position]:
    return itertools.product(*map(range, operands.weight.shape[2:]))


def _inside(place: Sequence[int], tensor: Tensor) -> bool:
    return all(0 <= at < size for at, size in zip(place, tensor.shape[2:]))


def _dot(left: Tensor, right: Tensor) -> float:
    return float((_exact(left) * _exact(right)).sum())


def _exact(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().double()
