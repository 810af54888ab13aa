"""The colours of classes, which the pictures and the HTML report share."""

import colorsys

from preflight.model.dataset import Dataset

_FIRST = (
    "#ff5a4f",
    "#3ddc84",
    "#4da3ff",
    "#ffd23f",
    "#2fe0e0",
    "#ff9636",
    "#b388ff",
    "#b6e63b",
    "#8fd3ff",
    "#ff8fb1",
    "#d9a066",
)
COLOURS = 125
"""With an outline for each, they fit the palette of a PNG file. And 255 is cyan, which shows on photographs."""
NOT_FINITE = "#ff00ff"
_GOLDEN_TURN = 0.381966
_LAST_HUE = 0.78
"""Magenta is kept for NaN and Inf."""


def class_colour(value: int) -> str:
    index = (value - 1) % COLOURS
    if index < len(_FIRST):
        return _FIRST[index]
    parts = colorsys.hls_to_rgb(index * _GOLDEN_TURN % 1 * _LAST_HUE, (0.52, 0.66, 0.8)[index % 3], 0.85)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def structure_numbers(dataset: Dataset) -> dict[str, int]:
    """For each structure with a mask of its own, the number that gives it one colour in every case."""
    names = {mask.name for case in dataset.cases for mask in case.labels if mask.name}
    return {name: number for number, name in enumerate(sorted(names), 1)}
