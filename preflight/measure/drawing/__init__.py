"""Draw slices of a case with its labels laid over them. This runs in workers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from preflight.measure.drawing import painting
from preflight.measure.drawing.labels import Labels
from preflight.measure.drawing.planes import Plane, moved, planes, proportions
from preflight.measure.drawing.sampling import Drawable, Points
from preflight.measure.palette import NOT_FINITE
from preflight.model.picture import Look, Picture, View
from preflight.model.stats import Stats

_SHRINKING = (1.0, 0.8, 0.6, 0.45, 0.3)
"""The sizes that are tried, until a picture fits into its bytes."""


def draw(image: Drawable | None, labels: Labels, look: Look) -> Picture:
    """Labels meet the image voxel by voxel, as in training, unless the trainer's reader reorients them."""
    grid = image or labels.sources[0]
    centre, fault = _centre(image, labels, look)
    shown = planes(grid, centre, look.pixels)
    if not shown:
        raise ValueError(f"an array of shape {grid.volume.shape} has no slice to show")
    points = np.concatenate([plane.points.reshape(3, -1) for plane in shown], axis=1)
    channels = _channels(image, look) if image else ()
    values = image.values_at(points, channels) if image else np.zeros((1, points.shape[1]), np.float32)
    limits = _limits(image, channels, look) if image else None
    overlays = _overlays(grid, labels, points, reorients=look.reorients)
    for scale in _SHRINKING:
        views = _views(shown, values, limits or (0, 1), overlays, scale)
        if sum(len(overlays) * len(view.image + view.overlay) for view in views) <= look.most_bytes:
            break
    if fault:
        views = [replace(view, marker=plane.centre) for view, plane in zip(views, shown, strict=True)]
    legend = labels.legend(overlays)
    most = max(plane.voxels for plane in shown)
    notes = [f"The ring marks {fault}, at voxel {centre[: len(grid.volume.spatial_shape)]}." if fault else ""]
    notes += [f"The fault is in slice {look.plane[1]} of axis {look.plane[0]}." if look.plane else ""]
    if not look.reorients and any(label.shape != grid.shape for label in labels.sources):
        notes.append("The label has another shape. It starts at the first voxel, and is cut off at the image's end.")
    return Picture(
        views=tuple(views),
        tile=next(index for index, plane in enumerate(shown) if 2 * plane.voxels > most),
        legend=legend if np.isfinite(values).all() else {**legend, "NaN or Inf": NOT_FINITE},
        source=_source(grid, channels),
        window=limits,
        notes=tuple(filter(None, [*notes, proportions(grid)[1]])),
    )


def _centre(image: Drawable | None, labels: Labels, look: Look) -> tuple[tuple[int, ...], str]:
    """Where the views cross, and what is wrong with the voxel there."""
    grid = image or labels.sources[0]
    if image and look.seeks and (found := _sought(image, look)):
        return found
    centre, fault = labels.centre()
    if centre is None:
        centre = tuple(length // 2 for length in grid.shape)
    point = np.array(centre, np.int64)[:, None]
    if look.reorients and labels.sources:
        point = _in_grid_of(grid, point, labels.sources[0])
    if look.plane:
        point[look.plane[0]] = look.plane[1]
    inside = tuple(int(index) for index in point[:, 0].clip(0, np.array(grid.shape) - 1))
    return inside, fault if inside == tuple(point[:, 0]) and not look.plane else ""


def _sought(image: Drawable, look: Look) -> tuple[tuple[int, ...], str] | None:
    stats = _stats(image, look.channel or 0)
    if look.seeks == "not-finite":
        count, what = stats.nan + stats.infinite, "a NaN or Inf"
        centre = image.centre_of(lambda slab: ~np.isfinite(slab), count, look.channel)
    else:
        value = stats.maximum if look.seeks == "highest" else stats.minimum
        what = f"the {look.seeks} value, {value:.7g}"
        centre = image.centre_of(lambda slab: slab == value, stats.voxels, look.channel)
    return (centre, what) if centre else None


def _overlays(grid: Drawable, labels: Labels, points: Points, *, reorients: bool) -> list[NDArray[np.int64]]:
    """The classes as training will see them, and then as the headers place them, if that differs."""
    if not labels.sources:
        return [np.zeros(points.shape[1], np.int64)]
    if reorients:
        return [labels.classes_at(lambda label: _in_grid_of(label, points, grid))]
    placed = (_in_grid_of(label, points, grid) for label in labels.sources)
    if all(there is points or np.array_equal(there, points) for there in placed):
        return [labels.classes_at(lambda _: points)]
    return np.split(labels.classes_at(lambda label: np.hstack([points, _in_grid_of(label, points, grid)])), 2)


def _in_grid_of(target: Drawable, points: Points, origin: Drawable) -> Points:
    here, there = origin.volume.geometry, target.volume.geometry
    placed = moved(points, here, there) if here and there and here != there else None
    return points if placed is None else placed


def _channels(image: Drawable, look: Look) -> Sequence[int]:
    in_colour = image.volume.colour in ("RGB", "RGBA") and image.volume.channel_count >= 3
    return (0, 1, 2) if in_colour and look.channel is None else (look.channel or 0,)


def _stats(image: Drawable, channel: int) -> Stats:
    return image.volume.channels[channel] if image.volume.channels else image.volume.stats


def _limits(image: Drawable, channels: Sequence[int], look: Look) -> tuple[float, float]:
    if len(channels) > 1:
        return 0.0, max(_stats(image, channel).maximum for channel in channels)
    return painting.window(_stats(image, channels[0]), look.tissue)


def _source(grid: Drawable, channels: Sequence[int]) -> str:
    volume = grid.volume
    if len(channels) == 1 and volume.channel_count > 1:
        return f"{volume.where}, channel {channels[0]}"
    return f"{volume.where} ({volume.name})" if volume.name else volume.where


def _views(
    shown: Sequence[Plane],
    values: NDArray[Any],
    limits: tuple[float, float],
    overlays: Sequence[NDArray[np.int64]],
    scale: float,
) -> list[View]:
    views, start = [], 0
    line = 1 + int(scale * max(max(plane.width, plane.height) for plane in shown)) // 250
    for plane in shown:
        shape, size = plane.points.shape[1:], (max(1, round(scale * plane.width)), max(1, round(scale * plane.height)))
        part = slice(start, start := start + plane.points[0].size)
        own = values[:, part].reshape(-1, *shape)
        not_finite = np.asarray(~np.isfinite(own).all(axis=0))
        paired, *placed = (painting.overlay_file(one[part].reshape(shape), not_finite, size, line) for one in overlays)
        view = View(
            caption=plane.caption,
            sides=plane.sides,
            width=plane.width,
            height=plane.height,
            image=painting.image_file(own, limits, size, exact=scale == 1),
            overlay=paired,
            by_header=placed[0] if placed else None,
        )
        views.append(view)
    return views
