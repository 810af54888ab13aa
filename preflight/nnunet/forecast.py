"""Predict the memory and the disk space that nnU-Net's preprocessing takes.

The memory follows the arrays that its default preprocessor holds at each step, and the disk space comes from the
coarse sample of each case's values. tests/benchmarks/nnunet_forecast.py compares both with real runs.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from preflight.model.dataset import Case, Dataset
from preflight.model.lists import thinned
from preflight.model.nnunet.commands import CaseForecast, Forecast
from preflight.model.volume import Volume
from preflight.nnunet import resampling
from preflight.nnunet.resampling import ANISOTROPY, Extent, Shape, Spacing

Window = tuple[float, float]

_WORKING_SPACE = 45_000_000
"""What the readers and the compressor take, whatever the case."""

_SPLINE_PADDING = 24
"""SciPy pads each axis by this much before it fits a cubic spline."""

_SAMPLED_LOCATIONS, _BYTES_A_LOCATION = 10_000, 32
_ENOUGH_CASES = 200

# What LZ4 leaves of a float32 voxel: one from a whole number, any other, and one in a uniform area.
_FEW_VALUES, _ANY_VALUE, _UNIFORM = 2.0, 3.4, 0.05


def forecast_preprocessing(
    dataset: Dataset, configuration: str = "3d_fullres", *, spacing: Spacing | None = None, disk: bool = False
) -> Forecast | None:
    """For a raw nnU-Net dataset; None where the default planner would not make that configuration.

    `spacing` stands for -overwrite_target_spacing. The disk space takes a look at every case's values, so it is
    left out unless asked for.
    """
    pairs = resampling.training_extents(dataset)
    if not pairs:
        return None
    extents = [extent for _, extent in pairs]
    fullres = spacing or resampling.fullres_spacing(extents)
    target = _target_spacing(configuration, extents, fullres)
    if target is None:
        return None
    kept = resampling.coarsest_axis(fullres) if configuration == "2d" else None
    windows = _ct_windows([case for case, _ in pairs]) if disk else {}
    cases, stored = [], 0.0
    for case, extent in pairs:
        own = tuple(extent.spacing[axis] if axis == kept else size for axis, size in enumerate(target))
        shape = resampling.new_shape(extent.cropped, extent.spacing, own)
        growth = math.prod(shape) / math.prod(extent.cropped)
        counts = [count * growth for count in _sampled_voxels(case, extent, dataset.ignore_label)]
        memory = _WORKING_SPACE + round(_peak_memory(case, extent, own, shape, sum(counts)))
        cases.append(CaseForecast(case.id, case.images[0].path, shape, growth, memory))
        if disk:
            stored += _stored_bytes(case, extent, shape, counts, windows)
    return Forecast(
        configuration=configuration,
        spacing=tuple(size for axis, size in enumerate(target) if axis != kept),
        cases=tuple(sorted(cases, key=lambda case: -case.memory)),
        disk=round(stored) if disk else None,
    )


def _target_spacing(configuration: str, extents: Sequence[Extent], fullres: Spacing) -> Spacing | None:
    if configuration == "2d":
        return fullres
    if all(extent.shape[0] == 1 for extent in extents):
        return None
    if configuration == "3d_lowres":
        return resampling.lowres_spacing(extents, fullres)
    return fullres if configuration == "3d_fullres" else None


def _sampled_voxels(case: Case, extent: Extent, ignore_label: int | None) -> list[int]:
    """For each class whose voxels nnU-Net lists; with an ignore label, that is the background too."""
    classes = (case.label.stats.classes if case.label else None) or ()
    skipped = 0 if ignore_label is None else ignore_label
    return [min(found.count, math.prod(extent.cropped)) for found in classes if found.value != skipped]


def _peak_memory(case: Case, extent: Extent, target: Spacing, shape: Shape, sampled: float) -> float:
    channels = sum(image.channel_count for image in case.images)
    whole, before, after = math.prod(extent.shape), math.prod(extent.cropped), math.prod(shape)
    arrays = 4 * (channels + 1)  # float32, the label included
    as_read = arrays * whole
    cropping = 2 * as_read + 6 * whole
    locating = 88 * sampled  # four int64 coordinates, twice, and their order
    if shape == extent.cropped:
        return max(cropping, 2 * as_read + locating)
    image_work, label_work = _resampling_work(extent, target, shape, channels)
    return max(
        cropping,
        2 * as_read + 8 * channels * before + 4 * (channels - 1) * after + image_work,
        as_read + 4 * whole + 8 * before + 4 * channels * after + label_work,
        as_read + arrays * after + locating,
    )


def _resampling_work(extent: Extent, target: Spacing, shape: Shape, channels: int) -> tuple[int, int]:
    """The temporary arrays for one channel, and for the label."""
    before, after = math.prod(extent.cropped), math.prod(shape)
    axis = _sliced_axis(extent.spacing, target)
    if axis is None:
        padded = math.prod(length + _SPLINE_PADDING for length in extent.cropped)
        return max(16 * padded + 8 * after, 12 * after), 22 * after + 8 * before
    in_plane = 8 * after * extent.cropped[axis] // max(1, shape[axis])
    if shape[axis] == extent.cropped[axis]:
        return in_plane + 4 * after, in_plane + 4 * after
    # Three float64 coordinate arrays, twice; a further channel builds them while the last one's are still held.
    return in_plane + (84 if channels > 1 else 60) * after, in_plane + 60 * after


def _sliced_axis(spacing: Spacing, target: Spacing) -> int | None:
    """The coarse axis, where nnU-Net resamples slice by slice."""
    for sizes in (spacing, target):
        if max(sizes) > ANISOTROPY * min(sizes):
            return resampling.coarsest_axis(sizes) if sizes.count(max(sizes)) == 1 else None
    return None


def _ct_windows(cases: Sequence[Case]) -> dict[int, Window]:
    """For each channel named CT, the range of the foreground, to which nnU-Net clips the whole image."""
    import numpy as np

    samples = defaultdict(list)
    for case in thinned(cases, _ENOUGH_CASES):
        for channel, image in enumerate(case.images):
            if (image.name or "").casefold() == "ct" and case.label and case.label.shape == image.shape:
                samples[channel].append(image.stats.grid.values()[case.label.stats.grid.values() > 0])
    pooled = {channel: np.concatenate(values) for channel, values in samples.items()}
    return {c: (float(np.percentile(v, 0.5)), float(np.percentile(v, 99.5))) for c, v in pooled.items() if v.size}


def _stored_bytes(
    case: Case, extent: Extent, shape: Shape, class_voxels: Sequence[float], windows: Mapping[int, Window]
) -> float:
    resampled = shape != extent.cropped
    per_voxel = sum(_bytes_a_voxel(image, extent, resampled, windows.get(n)) for n, image in enumerate(case.images))
    locations = sum(max(min(count, _SAMPLED_LOCATIONS), count / 100) for count in class_voxels)
    return per_voxel * math.prod(shape) + _BYTES_A_LOCATION * locations


def _bytes_a_voxel(image: Volume, extent: Extent, resampled: bool, window: Window | None) -> float:
    import numpy as np

    values = image.stats.grid.values()
    if window:
        share = float(np.mean((window[0] < values) & (values < window[1])))
    else:
        share = 1 - float(np.bincount(image.stats.grid.ranks().ravel()).max()) / values.size
    varying = min(1.0, share * math.prod(extent.shape) / math.prod(extent.cropped))
    if resampled:
        varying = math.sqrt(varying)  # a cubic spline rings far into a uniform area
    cost = _FEW_VALUES if image.stats.whole and not resampled else _ANY_VALUE
    return image.channel_count * (varying * cost + _UNIFORM)
