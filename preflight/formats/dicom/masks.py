"""Structures on the grid of a series, whichever kind of file drew them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preflight.formats.dicom.stack import Stack
from preflight.model.dicom import DicomFault, FaultKind
from preflight.model.lists import shown
from preflight.model.volume import STRUCTURE, Volume

Mask = NDArray[np.bool_]
References = tuple[list[str], list[str], list[str]]
"""The UIDs of the frames of reference, the series and the images that a label was drawn on."""
_SAME_PLANE_MM = 0.01
_MOST_SHOWN = 3


class Patch(NamedTuple):
    """The box of one slice that a structure touches, at a bit a pixel, so that hundreds of structures stay small."""

    rows: slice
    columns: slice
    bits: NDArray[np.uint8]

    def mask(self) -> NDArray[np.uint8]:
        return np.unpackbits(self.bits, axis=1, count=self.columns.stop - self.columns.start)


@dataclass
class Structure:
    name: str
    patches: dict[int, Patch] = field(default_factory=dict)

    def put(self, index: int, mask: Mask) -> None:
        if (rows := np.flatnonzero(mask.any(axis=1))).size:
            down = slice(int(rows[0]), int(rows[-1]) + 1)
            columns = np.flatnonzero(mask[down].any(axis=0))
            across = slice(int(columns[0]), int(columns[-1]) + 1)
            self.patches[index] = Patch(down, across, np.packbits(mask[down, across], axis=1))

    def slice(self, index: int, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        plane = np.zeros(shape, np.uint8)
        if patch := self.patches.get(index):
            plane[patch.rows, patch.columns] = patch.mask()
        return plane


@dataclass
class Drawing:
    """What a label file holds, for one grid."""

    stack: Stack
    own: bool
    """It was drawn on this very series, and not on another in the same frame of reference."""
    structures: list[Structure] = field(default_factory=list)
    faults: list[DicomFault] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return self.stack.first.pixels.rows, self.stack.first.pixels.columns

    def note(self, kind: FaultKind, detail: str, slice: int | None = None) -> None:
        self.faults.append(DicomFault(kind, detail, slice=slice))

    def in_pixels(self, points: NDArray[Any], index: int) -> NDArray[np.float64]:
        """The column and row of points in one slice, whose own position counts, so that a tilt shifts nothing."""
        frame = self.stack.slices[index][0]
        found = (points - frame.position) @ np.linalg.inv(self.stack.axes)[:, :2] / frame.spacing[::-1]
        return np.asarray(found.round(8))  # float noise must not decide about a centre on an edge

    def planes(self, depths: Sequence[float], thickness: float) -> tuple[dict[int, list[int]], int]:
        """For each slice, the pieces of the nearest plane that reaches it; and how many planes lie off the series."""
        if not depths:
            return {}, 0
        order, slices = np.argsort(depths, kind="stable"), self.stack.depths
        ordered = np.asarray(depths)[order]
        starts = np.flatnonzero(np.diff(ordered) > max(_SAME_PLANE_MM, 0.05 * self.stack.gap)) + 1
        pieces, planes = np.split(order, starts), ordered[[0, *starts]]
        distances = np.abs(slices[:, None] - planes)
        reached = np.flatnonzero(distances.min(axis=1) <= thickness / 2 + _SAME_PLANE_MM / 10)
        found = {int(index): pieces[distances[index].argmin()].tolist() for index in reached}
        return found, int((distances.min(axis=0) > 0.51 * max(thickness, self.stack.gap)).sum())

    def masks(self, image: Volume) -> Iterator[tuple[Volume, Iterator[NDArray[np.uint8]]]]:
        seen: Counter[str] = Counter()
        for structure in self.structures:
            seen[structure.name] += 1
            header = Volume(
                key=structure.name if seen[structure.name] == 1 else f"{structure.name} ({seen[structure.name]})",
                shape=image.spatial_shape,
                dtype="uint8",
                first_axis_fastest=image.first_axis_fastest,
                geometry=image.geometry,
                metadata={STRUCTURE: structure.name},
            )
            yield header, self._slices(structure)

    def overlaps(self) -> tuple[tuple[str, str, int], ...]:
        """The voxels that each two structures share, most first."""
        shared: Counter[tuple[str, str]] = Counter()
        for a, b in combinations(self.structures, 2):
            for index in a.patches.keys() & b.patches.keys():
                shared[a.name, b.name] += _shared(a.patches[index], b.patches[index])
        return tuple((a, b, count) for (a, b), count in shared.most_common() if count)

    def voxels_in_several(self) -> int:
        total = 0
        for index in range(len(self.stack.slices)):
            if len(patches := [s.patches[index] for s in self.structures if index in s.patches]) > 1:
                layers = np.zeros(self.shape, np.uint16)
                for patch in patches:
                    layers[patch.rows, patch.columns] += patch.mask()
                total += int(np.count_nonzero(layers > 1))
        return total

    def _slices(self, structure: Structure) -> Iterator[NDArray[np.uint8]]:
        return (structure.slice(index, self.shape) for index in range(len(self.stack.slices)))


def quoted(names: Sequence[str]) -> str:
    return shown(map(repr, names), _MOST_SHOWN)


def _shared(a: Patch, b: Patch) -> int:
    top, bottom = max(a.rows.start, b.rows.start), min(a.rows.stop, b.rows.stop)
    left, right = max(a.columns.start, b.columns.start), min(a.columns.stop, b.columns.stop)
    if top >= bottom or left >= right:
        return 0
    one, other = (
        p.mask()[top - p.rows.start : bottom - p.rows.start, left - p.columns.start : right - p.columns.start]
        for p in (a, b)
    )
    return int(np.count_nonzero(one & other))
