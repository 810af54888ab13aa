"""What a convolution and its gradients must be at every position, computed without any convolution kernel."""

from __future__ import annotations

import itertools
import math
import random
from typing import Any, Iterator, NamedTuple, Sequence, Tuple

import torch

Tensor = Any
Position = Tuple[int, ...]
Index = Tuple[slice, ...]

NAMES = OUTPUT, INPUT_GRADIENT, WEIGHT_GRADIENT = ("output", "input gradient", "weight gradient")
WORST_TO_TYPICAL = 10
"""How many times the root mean square of the rounding errors the worst of them may be."""
_MOST_PRODUCTS_IN_FLOAT64 = 10**8
_SAMPLES = 32
_PRODUCTS_TOLERANCE = 0.002
"""Allows for TF32, which a variable can force on matrix products."""
_PIECE = 2**22
"""Values that are worked on at once, so that a convolution that fits in memory leaves room for its reference."""
_LONGEST_SUM_ON_THE_HOST = 2**16
_HUGE = 1e9


class WrongProducts(Exception):
    """The device cannot give a reference, since its matrix products are wrong too."""


class Difference(NamedTuple):
    """As shares of the root mean square of the right values. Both are infinite where there is a NaN or an Inf."""

    typical: float
    worst: float

    @property
    def error(self) -> float:
        """A few bad values hide in a mean, so the worst one counts too."""
        return max(self.typical, self.worst / WORST_TO_TYPICAL)


class Operands(NamedTuple):
    input: Tensor
    weight: Tensor
    upstream: Tensor
    """The gradient that arrives at the output."""
    stride: Sequence[int]
    padding: Sequence[int]


def differences(results: Sequence[Tensor], operands: Operands) -> dict[str, Difference]:
    return {name: difference(result, expect(operands, name)) for name, result in zip(NAMES, results)}


def expect(operands: Operands, name: str) -> Tensor:
    """A small one in float64 on the CPU. A large one in fp32 on its device, and confirmed in float64 at samples."""
    if operands.upstream.numel() * operands.weight[0].numel() <= _MOST_PRODUCTS_IN_FLOAT64:
        input, weight, upstream = (tensor.cpu().double() for tensor in operands[:3])
        return by_products(operands._replace(input=input, weight=weight, upstream=upstream), name)
    if hasattr(torch.backends.cuda, "matmul"):
        torch.backends.cuda.matmul.allow_tf32 = False
    values = by_products(operands, name)
    positions = _positions(values.shape)
    value_at = dict(zip(NAMES, (_output_at, _input_gradient_at, _weight_gradient_at)))[name]
    exact = torch.tensor([value_at(operands, *at) for at in positions], dtype=torch.float64)
    error = difference(torch.stack([values[at] for at in positions]), exact).error
    if error > _PRODUCTS_TOLERANCE:
        raise WrongProducts(f"even plain matrix products are off by {min(error, _HUGE):.1%} on this device")
    return values


def difference(result: Tensor, wanted: Tensor) -> Difference:
    squares = wanted_squares = worst = 0.0
    for got, right in zip(result.reshape(-1).split(_PIECE), wanted.reshape(-1).split(_PIECE)):
        right = right if right.dtype == torch.float64 else right.float()
        gaps = (got.to(right.device).to(right.dtype) - right).abs_()
        if not bool(torch.isfinite(gaps).all()):
            return Difference(math.inf, math.inf)
        gaps.clamp_(max=_HUGE)  # so that the squares stay finite
        worst = max(worst, float(gaps.max()))
        squares += float((gaps * gaps).sum())
        wanted_squares += float((right * right).sum())
    scale = math.sqrt(wanted_squares / wanted.numel()) or 1.0
    return Difference(math.sqrt(squares / wanted.numel()) / scale, worst / scale)


def by_products(operands: Operands, name: str) -> Tensor:
    """A sum of shifted matrix products, one for each tap of the kernel, in the precision of the input."""
    input, weight, upstream = operands[:3]
    total = input.new_zeros(dict(zip(NAMES, (upstream, input, weight)))[name].shape)
    for tap in _taps(operands):
        factor = weight[(..., *tap)].contiguous()
        for inner, outer in _pieces(operands, tap):
            if name == OUTPUT:
                _add(total[outer], factor @ _by_channel(input[inner]))
                continue
            arriving = _by_channel(upstream[outer]).to(input.dtype)
            if name == INPUT_GRADIENT:
                _add(total[inner], factor.t() @ arriving)
            else:
                total[(..., *tap)].add_(arriving @ _by_channel(input[inner]).t())
    return total


def _by_channel(piece: Tensor) -> Tensor:
    return piece.transpose(0, 1).reshape(piece.shape[1], -1)


def _add(piece: Tensor, by_channel: Tensor) -> None:
    target = piece.transpose(0, 1)
    target.add_(by_channel.reshape(target.shape))


def _pieces(operands: Operands, tap: Sequence[int]) -> Iterator[tuple[Index, Index]]:
    """The windows of one tap, cut along the batch and the first spatial axis."""
    (seen, *inner), (made, *outer) = _windows(operands, tap)
    rows = made.stop - made.start
    row_size = max(operands.weight.shape[:2]) * math.prod(axis.stop - axis.start for axis in outer)
    if not rows * row_size:  # the tap meets only padding
        return
    most_rows, most_items = max(1, _PIECE // row_size), max(1, _PIECE // (rows * row_size))
    for item in range(0, len(operands.input), most_items):
        front = slice(item, item + most_items), slice(None)
        for first in range(0, rows, most_rows):
            last = min(rows, first + most_rows)
            source = slice(seen.start + first * seen.step, seen.start + last * seen.step, seen.step)
            yield (*front, source, *inner), (*front, slice(made.start + first, made.start + last), *outer)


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
    """Long sums stay on the device: fetching them takes far longer than the convolution. MPS has no float64."""
    if left.numel() <= _LONGEST_SUM_ON_THE_HOST or not left.is_cuda:
        left, right = left.cpu(), right.cpu()
    return float((left.double() * right.double()).sum())
