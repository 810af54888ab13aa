"""The parser moves to environment/conv_shape.py, and the facts have moved to model/gpu.py."""

import re

from preflight.model.errors import UsageError
from preflight.model.gpu import Convolution as Convolution, ConvShape as ConvShape

PRECISIONS = ("fp32", "fp16", "bf16")
_EXAMPLE = "4x128x64x48x48,out=128,kernel=3,stride=1x2x2,padding=1,dtype=fp16"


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
