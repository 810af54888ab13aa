"""Guess which axis of a bare array holds channels."""

from collections.abc import Collection

Shape = tuple[int, ...]

_MOST_CHANNELS = 16
_MOST_COLOURS = 4


def guess_channel_axis(shape: Shape, beside: Collection[Shape] = ()) -> int | None:
    """`beside` holds the shapes of the arrays in the same file: one that lacks a single short axis settles it."""
    if len(shape) < 3:
        return None
    for axis in (0, len(shape) - 1, 1):
        if shape[axis] <= _MOST_CHANNELS and shape[:axis] + shape[axis + 1 :] in beside:
            return axis
    first, last = shape[0], shape[-1]
    if len(shape) == 3:
        # A thin volume is as likely as channels, so only the counts of colour pictures are taken.
        if last in (1, 3, 4) and min(shape[:2]) > _MOST_CHANNELS:
            return 2
        return 0 if first == 1 else None
    if len(shape) == 5 and shape[1] <= _MOST_COLOURS and first != 1:
        return 1
    if first <= _MOST_COLOURS and first <= last:
        return 0
    if last <= _MOST_COLOURS:
        return len(shape) - 1
    if shape[1] in (1, 3):
        return 1
    return 0 if first <= min(_MOST_CHANNELS, *shape) else None
