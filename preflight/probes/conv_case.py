"""One convolution: its shape, its operands, and running it forward and backward."""

from __future__ import annotations

import math
import warnings
from contextlib import nullcontext
from typing import Any, NamedTuple, Sequence

import torch

from .reference import NAMES, Operands, Tensor

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_ROUNDING = {"fp32": 3e-4, "fp16": 3e-4, "bf16": 2e-3}
"""The errors recorded on an H200, which computes fp32 as TF32 and adds up in fp32."""
_MARGIN = 16
"""For FFT and Winograd kernels, which round several times."""
_LARGEST_TOLERANCE = {"fp32": 0.01, "fp16": 0.03, "bf16": 0.06}
_LARGEST_WITH_BF16_SUMS = 0.2
"""Older releases of torch add up bf16 in bf16 on the CPU. A value that is 3 standard deviations off still fails."""
_SHORTEST_HALVED = 24
_FIRST_WITH_BF16 = 8
"""The compute capability of Ampere."""


class ConvCase(NamedTuple):
    input: Sequence[int]
    out: int
    kernel: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dtype: str
    source: str = "small"
    deterministic: bool = False

    @property
    def output(self) -> list[int]:
        axes = zip(self.input[2:], self.kernel, self.stride, self.padding)
        return [self.input[0], self.out, *((size + 2 * pad - k) // step + 1 for size, k, step, pad in axes)]

    @property
    def bytes(self) -> int:
        """Generous: the operands, their casts and gradients, the comparison, and a workspace."""
        weights = self.out * self.input[1] * math.prod(self.kernel)
        return 24 * (math.prod(self.input) + math.prod(self.output) + weights)

    def tolerance(self, name: str, device: str) -> float:
        """A kernel may round its partial sums, so that the error grows with the root of the number of terms."""
        taps = math.prod(self.kernel)
        terms = dict(zip(NAMES, (self.input[1] * taps, self.out * taps, math.prod(self.output) // self.out)))[name]
        largest = _LARGEST_WITH_BF16_SUMS if (device, self.dtype) == ("cpu", "bf16") else _LARGEST_TOLERANCE[self.dtype]
        return min(largest, _ROUNDING[self.dtype] * (_MARGIN + math.sqrt(terms)))

    def __str__(self) -> str:
        sizes = (self.input, self.kernel, self.stride, self.padding)
        input, kernel, stride, padding = ("x".join(map(str, each)) for each in sizes)
        return f"{input},out={self.out},kernel={kernel},stride={stride},padding={padding},dtype={self.dtype}"

    def halved(self) -> ConvCase | None:
        """With half the batch, or else half its longest axis; None where it is too small to be worth running."""
        sizes = list(self.input)
        axis = 0 if sizes[0] > 1 else max(range(2, len(sizes)), key=sizes.__getitem__)
        if axis and sizes[axis] < _SHORTEST_HALVED:
            return None
        sizes[axis] //= 2
        return self._replace(input=sizes)

    def within(self, memory: float) -> ConvCase:
        smaller = self.halved()
        return smaller.within(memory) if self.bytes > memory and smaller else self


def cubic(input: Sequence[int], out: int, dtype: str, stride: int = 1, source: str = "small") -> ConvCase:
    axes = len(input) - 2
    return ConvCase(input, out, [3] * axes, [stride] * axes, [1] * axes, dtype, source)


TRAINING_SIZE = cubic((4, 128, 64, 48, 48), 128, "fp16", source="training")


def make_operands(case: ConvCase, device: str) -> Operands:
    """Values that the precision holds exactly, scaled so that no result leaves the range of fp16."""
    torch.manual_seed(0)

    def noise(shape: Sequence[int], scale: float) -> Tensor:
        return torch.randn(*shape, device=device).mul_(scale).to(DTYPES[case.dtype])

    weight = noise([case.out, case.input[1], *case.kernel], (case.input[1] * math.prod(case.kernel)) ** -0.5)
    upstream = noise(case.output, (math.prod(case.output) / case.out) ** -0.25)
    return Operands(noise(case.input, 1).float(), weight.float(), upstream, case.stride, case.padding)


def convolve(case: ConvCase, operands: Operands) -> tuple[Tensor, Tensor, Tensor]:
    """The output and both gradients."""
    input, weight = (tensor.detach().requires_grad_() for tensor in operands[:2])
    function = torch.nn.functional.conv3d if len(case.input) == 5 else torch.nn.functional.conv2d
    with _autocast(input.device.type, case.dtype):
        output = function(input, weight, None, tuple(case.stride), tuple(case.padding))
    # Handing the gradient to backward() would make torch import sympy, which takes seconds.
    (output * operands.upstream).sum(dtype=torch.float32).backward()
    if input.is_cuda:
        torch.cuda.synchronize(input.device)
    return output.detach(), input.grad, weight.grad


def precisions(device: str) -> list[str]:
    if device.startswith("cuda"):
        native_bf16 = not torch.version.cuda or torch.cuda.get_device_capability(device)[0] >= _FIRST_WITH_BF16
        return ["fp32", "fp16", "bf16"] if native_bf16 and hasattr(torch, "autocast") else ["fp32", "fp16"]
    return [dtype for dtype in DTYPES if _autocasts(device, dtype)]


def _autocasts(device: str, dtype: str) -> bool:
    """Where torch has no autocast for a device and precision, it raises, or warns and stays in fp32."""
    try:
        with warnings.catch_warnings(record=True), _autocast(device, dtype):
            one = torch.ones(1, 1, device=device)
            return bool(torch.mm(one, one).dtype == DTYPES[dtype])
    except (RuntimeError, AttributeError, TypeError):
        return False


def _autocast(kind: str, dtype: str) -> Any:
    if dtype == "fp32":
        return nullcontext()
    if kind == "cuda" and not hasattr(torch, "autocast"):
        return torch.cuda.amp.autocast()
    return torch.autocast(kind, dtype=DTYPES[dtype])
