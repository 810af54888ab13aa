"""The test convolution: what to run, and how it went."""

import re
from typing import Literal

from preflight.model.errors import UsageError
from preflight.model.fact import Fact
from preflight.model.trial import Trial

PRECISIONS = ("fp32", "fp16", "bf16")
_EXAMPLE = "4x128x64x48x48,out=128,kernel=3,stride=1x2x2,padding=1,dtype=fp16"


class ConvShape(Fact, kw_only=True):
    input: tuple[int, ...]
    """Batch, channels, and two or three spatial axes."""
    out: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dtype: str | None = None
    """None is each precision that the device has."""


class ConvResult(Fact, kw_only=True, omit_defaults=True):
    shape: str
    """In the syntax of --conv-shape."""
    outcome: Literal["right", "wrong", "out-of-memory", "unsupported"]
    source: Literal["small", "training", "user"] = "small"
    errors: dict[str, float | None] = {}
    """How far the output and each gradient are from the float64 reference, as a share of it; None for NaN or Inf."""
    backend: str | None = None


class Convolution(Fact, kw_only=True):
    """The convolutions of one device."""

    device: str
    trial: Trial
    results: tuple[ConvResult, ...] = ()
    failed_shape: str | None = None


class Soak(Fact, kw_only=True):
    """One convolution, repeated by several processes at once."""

    trial: Trial
    jobs: int = 0
    rounds: int = 0
    out_of_memory: bool = False


def parse_conv_shape(text: str) -> ConvShape:
    """Read the value of --conv-shape."""
    try:
        return _parse(text)
    except ValueError as error:
        raise UsageError(f"--conv-shape {text}: {error}. A full example is {_EXAMPLE}") from None


def _parse(text: str) -> ConvShape:
    first, *rest = text.lower().replace(" ", "").split(",")
    given = {name: value for name, _, value in (item.partition("=") for item in rest)}
    shape = _sizes("the input", first, (4, 5))
    axes = len(shape) - 2

    def per_axis(name: str, default: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
        sizes = _sizes(name, given.pop(name), (1, axes), least) if name in given else default
        return sizes * (axes // len(sizes))

    kernel, stride = per_axis("kernel", (3,)), per_axis("stride", (1,))
    padding = per_axis("padding", tuple((size - 1) // 2 for size in kernel), least=0)
    (out,) = _sizes("out", given.pop("out", str(shape[1])), (1,))
    dtype = given.pop("dtype", None)
    if given:
        raise ValueError(f"there is no setting {next(iter(given))!r}")
    if dtype not in (None, *PRECISIONS):
        raise ValueError(f"dtype is one of {', '.join(PRECISIONS)}")
    if any(size + 2 * pad < width for size, pad, width in zip(shape[2:], padding, kernel, strict=True)):
        raise ValueError("the kernel is larger than the padded input")
    return ConvShape(input=shape, out=out, kernel=kernel, stride=stride, padding=padding, dtype=dtype)


def _sizes(name: str, text: str, counts: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
    sizes = tuple(map(int, text.split("x"))) if re.fullmatch(r"[0-9]{1,9}(x[0-9]{1,9})*", text) else ()
    if len(sizes) not in counts or min(sizes) < least:
        wanted = "one whole number" if counts == (1,) else f"{counts[0]} or {counts[1]} whole numbers joined by x, each"
        raise ValueError(f"{name} takes {wanted} from {least} up")
    return sizes
