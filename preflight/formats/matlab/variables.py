"""What all versions share: how a variable is named and shaped, and how many there may be."""

from collections.abc import Collection

from preflight.formats.raw import Shape, guess_channel_axis
from preflight.formats.refusals import MAX_NESTING, check_count
from preflight.model.plugin import Unreadable
from preflight.model.volume import Volume


def header(key: str, shape: Shape, dtype: str, beside: Collection[Shape]) -> Volume:
    """MATLAB stores a number as 1 x 1 and a list as 1 x N, which would look like pictures."""
    if len(shape) == 2 and 1 in shape:
        shape = tuple(length for length in shape if length != 1)
    return Volume(
        key=key, shape=shape, dtype=dtype, first_axis_fastest=True, channel_axis=guess_channel_axis(shape, beside)
    )


def cell_key(key: str, index: int, count: int) -> str:
    """Counted from 1, as in MATLAB."""
    return key if count == 1 else f"{key}/{index + 1}"


def check_limits(count: int, depth: int) -> None:
    check_count(count, "keys")
    if depth > MAX_NESTING:
        raise Unreadable("too-large", f"its structs and cells nest over {MAX_NESTING} deep; that is the limit")
