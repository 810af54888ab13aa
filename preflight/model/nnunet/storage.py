"""Foretell what a preprocessed case takes on disk, from the coarse sample of its values."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from preflight.model.nnunet.resampling import Extent, Shape
from preflight.model.volume import Volume

if TYPE_CHECKING:
    from preflight.model.dataset import Case

Window = tuple[float, float]

_SAMPLED_LOCATIONS, _BYTES_A_LOCATION = 10_000, 32
_ENOUGH_CASES = 200

# What LZ4 leaves of a float32 voxel: one from a whole number, any other, and one in a uniform area.
_FEW_VALUES, _ANY_VALUE, _UNIFORM = 2.0, 3.4, 0.05


def ct_windows(cases: Sequence[Case]) -> dict[int, Window]:
    """For each channel named CT, the range of the foreground, to which nnU-Net clips the whole image."""
    import numpy as np

    samples = defaultdict(list)
    for case in cases[:: len(cases) // _ENOUGH_CASES + 1]:
        for channel, image in enumerate(case.images):
            if (image.name or "").casefold() == "ct" and case.label and case.label.shape == image.shape:
                samples[channel].append(image.stats.grid.values()[case.label.stats.grid.values() > 0])
    pooled = {channel: np.concatenate(values) for channel, values in samples.items()}
    return {c: (float(np.percentile(v, 0.5)), float(np.percentile(v, 99.5))) for c, v in pooled.items() if v.size}


def stored_bytes(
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
