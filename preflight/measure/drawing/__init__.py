"""Draw slices of a case with its labels laid over them. This runs in workers."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.measure.drawing import painting
from preflight.measure.drawing.labels import Labels
from preflight.measure.drawing.planes import Plane, moved, planes, spacing_of
from preflight.measure.drawing.sampling import Drawable, Points
from preflight.measure.palette import NOT_FINITE
from preflight.model.picture import Picture, View


def draw(image: Drawable | None, labels: Labels, pixels: int, *, thumbnail: bool, reorients: bool) -> Picture:
    """Labels meet the image voxel by voxel, as in training, unless the trainer's reader `reorients` them.

    A thumbnail is the first view, unless the slices were taken along another axis.
    """
    grid = image or labels.sources[0]
    shown = planes(grid, _centre(grid, labels, by_header=reorients), pixels)
    if not shown:
        raise ValueError(f"an array of shape {grid.volume.shape} has no slice to show")
    if thumbnail:
        most = max(plane.points.size for plane in shown)
        shown = [next(plane for plane in shown if 2 * plane.points.size > most)]
    points = np.concatenate([plane.points.reshape(3, -1) for plane in shown], axis=1)
    values = image.values_at(points, _channels(image)) if image else np.zeros((1, points.shape[1]), np.float32)
    classes, *elsewhere = _overlays(grid, labels, points, reorients=reorients, second_opinion=not thumbnail)
    limits = painting.window(values[0], classes != 0) if len(values) == 1 else (0.0, float(np.nanmax(values)))
    legend = labels.legend(np.concatenate([classes, *elsewhere]))
    return Picture(
        views=tuple(_views(shown, values, limits, classes)),
        by_header=tuple(view for other in elsewhere for view in _views(shown, values, limits, other)),
        legend=legend if np.isfinite(values).all() else {**legend, "NaN or Inf": NOT_FINITE},
        source=grid.volume.where,
        to_scale=len(shown) == 1 or spacing_of(grid) is not None,
    )


def _centre(grid: Drawable, labels: Labels, *, by_header: bool) -> tuple[int, ...]:
    centre = labels.centre()
    if centre is None:
        return tuple(length // 2 for length in grid.shape)
    point = np.array(centre, np.int64)[:, None]
    if by_header:
        point = _in_grid_of(grid, point, labels.sources[0])
    return tuple(int(index) for index in point[:, 0].clip(0, np.array(grid.shape) - 1))


def _overlays(
    grid: Drawable, labels: Labels, points: Points, *, reorients: bool, second_opinion: bool
) -> list[NDArray[np.int64]]:
    """The classes as training will see them, and then as the headers place them, if that differs."""
    if not labels.sources:
        return [np.zeros(points.shape[1], np.int64)]
    by_header = [_in_grid_of(label, points, grid) for label in labels.sources]
    if reorients:
        return [labels.classes_at(by_header)]
    if not second_opinion or all(np.array_equal(placed, points) for placed in by_header):
        return [labels.classes_at([points] * len(by_header))]
    return np.split(labels.classes_at([np.concatenate([points, placed], axis=1) for placed in by_header]), 2)


def _in_grid_of(target: Drawable, points: Points, origin: Drawable) -> Points:
    here, there = origin.volume.geometry, target.volume.geometry
    placed = moved(points, here, there) if here and there and here != there else None
    return points if placed is None else placed


def _channels(image: Drawable) -> Sequence[int]:
    return (0, 1, 2) if image.volume.colour in ("RGB", "RGBA") and image.volume.channel_count >= 3 else (0,)


def _views(
    shown: Sequence[Plane], values: NDArray[Any], limits: tuple[float, float], classes: NDArray[np.int64]
) -> Iterator[View]:
    start = 0
    line = 1 + max(max(plane.width, plane.height) for plane in shown) // 250
    for plane in shown:
        shape = plane.points.shape[1:]
        part = slice(start, start := start + plane.points[0].size)
        own = values[:, part].reshape(-1, *shape)
        not_finite = np.asarray(~np.isfinite(own).all(axis=0))
        yield View(
            caption=plane.caption,
            sides=plane.sides,
            width=plane.width,
            height=plane.height,
            image=painting.image_file(own, limits, plane.width, plane.height),
            overlay=painting.overlay_file(classes[part].reshape(shape), not_finite, plane.width, plane.height, line),
        )
