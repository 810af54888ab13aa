"""Put the frames of a series in order, and find what keeps them from making one even grid."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from preflight.formats.dicom.frames import CONTRAST_TAGS, TIME_TAGS, VARYING_TAGS, Frame
from preflight.model.dicom import DicomFault, FaultKind
from preflight.model.geometry import Geometry
from preflight.model.plugin import Unreadable
from preflight.model.volume import Volume

_SAME_DIRECTION = 2e-3
_SAME_SPACING = 1e-3
"""A share of the spacing: half a pixel across 512."""
_SAME_POSITION = 0.02
"""In pixels."""
_OFF_GRID, _MOST_OFF_GRID = 0.01, 0.2
"""Shares of a gap."""
_ROUNDING_MM = 0.1
_HALF_A_PIXEL = 0.5
_FEWEST_OF_ANOTHER_GAP = 3
"""So many wide gaps in a row are a change of spacing, and no lost slices."""
_MOST_GAPS_SHOWN = 4
_MOST_KINDS = 64
_TO_RAS = np.array([-1.0, -1.0, 1.0])


class Stack:
    """`slices` holds the frames at each position, in ascending order along the normal."""

    def __init__(self, frames: Sequence[Frame], *, thickness: float, meant_to_repeat: bool) -> None:
        self.faults: list[DicomFault] = []
        self.gap = thickness or 1.0
        self.geometry: Geometry | None = None
        self.depths: NDArray[np.float64] = np.empty(0)
        """Where each slice lies along the normal."""
        alike = self._largest_group(frames)
        self.first = alike[0]
        if self.first.lacking:
            self.slices = [[frame] for frame in sorted(alike, key=lambda frame: (frame.number, frame.index))]
            self._note("no-geometry", f"it has no valid {' or '.join(self.first.lacking)}", ())
        else:
            self.axes = self.first.directions()
            self.slices = self._without_repeats(self._by_position(alike), meant_to_repeat)
            self._measure()
            self._check_order()
        self.frames = [frames[phase] for phase in range(len(self.slices[0])) for frames in self.slices]
        used = set(self.frames)
        self.left_out = [frame for frame in frames if frame not in used]

    def header(self) -> Volume:
        pixels, phases = self.first.pixels, len(self.slices[0])
        shape, axis = [pixels.columns, pixels.rows, len(self.slices)], None
        if pixels.samples > 1:
            shape, axis = [pixels.samples, *shape], 0
        elif phases > 1:
            shape, axis = [*shape, phases], 3
        return Volume(
            shape=tuple(shape),
            dtype=pixels.dtype.name,
            first_axis_fastest=True,
            channel_axis=axis,
            colour="RGB" if pixels.samples > 1 else None,
            geometry=self.geometry,
        )

    def _note(self, kind: FaultKind, detail: str, frames: Iterable[Frame], slice: int | None = None) -> None:
        self.faults.append(DicomFault(kind, detail, tuple(dict.fromkeys(frame.member for frame in frames)), slice))

    def _largest_group(self, frames: Sequence[Frame]) -> list[Frame]:
        groups: list[list[Frame]] = []
        for frame in frames:
            home = next((group for group in groups[:_MOST_KINDS] if not _difference(frame, group[0])), None)
            if home is None:
                groups.append(home := [])
            home.append(frame)
        main = max(groups, key=lambda group: (not group[0].is_localiser, len(group)))
        odd: dict[str, list[Frame]] = {}
        for group in groups:
            odd.setdefault(_difference(group[0], main[0]), []).extend(group)
        for difference, group in odd.items():
            if difference:
                detail = f"{len(group):,} of {len(frames):,} slices {'differs' if len(group) == 1 else 'differ'}"
                self._note("odd-slice", f"{detail} from the rest of the series: {difference}", group)
        return main

    def _by_position(self, frames: Sequence[Frame]) -> list[list[Frame]]:
        depths = np.array([frame.position for frame in frames]) @ self.axes[2]
        order = np.argsort(depths, kind="stable")
        starts = np.flatnonzero(np.diff(depths[order]) > _SAME_POSITION * min(self.first.spacing)) + 1
        return [[frames[index] for index in group] for group in np.split(order, starts)]

    def _without_repeats(self, slices: list[list[Frame]], meant_to_repeat: bool) -> list[list[Frame]]:
        """Copies go. So does all but one frame of each position, unless the positions repeat equally often."""
        if all(len(frames) == 1 for frames in slices):
            return slices
        distinct = [list({(f.instance or id(f), f.index, f.varying): f for f in reversed(s)}.values()) for s in slices]
        distinct = [sorted(frames, key=lambda frame: (frame.number, frame.index)) for frames in distinct]
        repeats = [frames for frames in distinct if len(frames) > 1]
        if 2 * len(repeats) <= len(slices) or all(map(_hold_equal_pixels, repeats)):
            distinct = [frames[:1] for frames in distinct]
        copies = [(n, frames) for n, frames in enumerate(slices) if len(frames) > len(distinct[n])]
        if copies:
            index, frames = copies[0]
            what = (
                "duplicate slice: the same image" if _hold_equal_pixels(frames) else "repeated position: other pixels"
            )
            more = f"; likewise {len(copies) - 1:,} more of {len(slices):,} positions" if copies[1:] else ""
            detail = f"{what} in {len(frames)} frames at {self._depth(frames[0]):.6g} mm{more}"
            self._note("duplicate-slice", detail, (frame for _, frames in copies for frame in frames[::-1]), index)
        return self._phases(distinct, meant_to_repeat) if any(frames[1:] for frames in distinct) else distinct

    def _phases(self, slices: list[list[Frame]], meant_to_repeat: bool) -> list[list[Frame]]:
        counts, fullest = sorted({len(frames) for frames in slices}), max(slices, key=len)
        places = [n for n in range(len(VARYING_TAGS)) if len({frame.varying[n] for frame in fullest}) > 1]
        tags = [VARYING_TAGS[place] for place in places]
        in_time = (meant_to_repeat or any(tag in TIME_TAGS for tag in tags)) and set(tags).isdisjoint(CONTRAST_TAGS)
        times = f"{counts[0]}" if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        positions = f"{len(slices):,} position{'s' * (len(slices) > 1)}"
        detail = f"{sum(map(len, slices)):,} slices lie at {positions}, so each is repeated {times} times"
        detail += f"; they differ in {', '.join(tags)}" if tags else "; no tag tells them apart"
        self._note("time-series" if in_time and len(counts) == 1 else "phases", detail, ())
        if places and not in_time:
            slices = [sorted(frames, key=lambda frame: frame.varying[places[0]]) for frames in slices]
        is_grid = len(counts) == 1 and self.first.pixels.samples == 1
        return slices if is_grid else [frames[:1] for frames in slices]

    def _measure(self) -> None:
        positions = np.array([frames[0].position for frames in self.slices])
        self.depths = positions @ self.axes[2]
        step = self.axes[2] * self.gap
        if len(positions) > 1:
            self._check_gaps()
            step = self._step(positions)
        sizes = self.first.spacing
        columns = np.array([self.axes[0] * sizes[1], self.axes[1] * sizes[0], step, positions[0]]) * _TO_RAS
        self.geometry = Geometry.from_affine((columns.T + 0.0).tolist())

    def _check_gaps(self) -> None:
        depths, gaps = self.depths, np.diff(self.depths)
        self.gap = float(gaps.mean())
        tolerance = min(max(_OFF_GRID * self.gap, _ROUNDING_MM + 1e-6), _MOST_OFF_GRID * self.gap)
        off = np.abs(depths - np.linspace(depths[0], depths[-1], len(depths)))
        if off.max() <= tolerance:
            return
        self.gap = usual = float(np.sort(gaps)[(len(gaps) - 1) // 2])
        steps = np.rint(gaps / usual)
        wide = np.flatnonzero(steps > 1)
        in_a_row = np.convolve(steps > 1, np.ones(_FEWEST_OF_ANOTHER_GAP)).max() >= _FEWEST_OF_ANOTHER_GAP
        if wide.size and not in_a_row and steps.min() == 1 and (np.abs(gaps / steps - usual) <= tolerance).all():
            index, lost = int(wide[0]), int((steps - 1).sum())
            detail = (
                f"{lost:,} {'slice is' if lost == 1 else 'slices are'} missing: the gap after {depths[index]:.6g} mm "
                f"is {gaps[index]:.4g} mm, against {usual:.4g} mm elsewhere"
            )
            kind: FaultKind = "missing-slice"
        else:
            index, kind = int(np.abs(gaps - usual).argmax()), "uneven-gaps"
            sizes = Counter(f"{gap:.3g}" for gap in gaps).most_common(_MOST_GAPS_SHOWN)
            shown = ", ".join(f"{size} mm ({count:,})" for size, count in sizes)
            detail = f"uneven gaps between slices: {shown}; on an even grid a slice is {off.max():.3g} mm out of place"
        self._note(kind, detail, (self.slices[index][0], self.slices[index + 1][0]), index)

    def _step(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        """From one slice to the next. A tilt stays in it, as a shear."""
        along = (positions[-1] - positions[0]) / (self.depths[-1] - self.depths[0])
        aside = positions - positions[0] - np.outer(self.depths - self.depths[0], along)
        least = _HALF_A_PIXEL * min(self.first.spacing)
        if (shifts := np.linalg.norm(aside, axis=1)).max() > least:
            index = int(shifts.argmax())
            detail = f"uneven positions: a slice lies {shifts[index]:.3g} mm to the side of the others"
            self._note("uneven-gaps", detail, self.slices[index], index)
            return np.asarray(self.axes[2] * self.gap)
        slant = float(np.linalg.norm(along - self.axes[2]))
        if (drift := slant * (self.depths[-1] - self.depths[0])) <= least:
            return np.asarray(self.axes[2] * self.gap)
        degrees = math.degrees(math.atan(slant))
        self._note("tilt", f"gantry tilt of {degrees:.3g} degrees: the last slice lies {drift:.3g} mm to the side", ())
        return np.asarray(along * self.gap)

    def _check_order(self) -> None:
        firsts = [frames[0] for frames in self.slices]
        if len({frame.member for frame in firsts}) == 1:
            if not _is_monotonic([frame.index for frame in firsts]):
                self._note("frame-order", "its frames are not stored in the order of their positions", ())
            return
        if not _is_monotonic([frame.member for frame in firsts]):
            self._note("name-order", "its file names are not in the order of position", ())
        if not _is_monotonic([frame.number for frame in firsts]):
            self._note("number-order", "its InstanceNumbers are not in the order of position", ())

    def _depth(self, frame: Frame) -> float:
        return float(np.dot(frame.position, self.axes[2]))


def _difference(frame: Frame, usual: Frame) -> str:
    """Empty where the two can be slices of one volume."""
    if frame.is_localiser != usual.is_localiser:
        return "a localiser"
    if frame.lacking != usual.lacking:
        return f"no valid {' or '.join(frame.lacking)}" if frame.lacking else "only these have a geometry"
    if any(abs(a - b) > _SAME_DIRECTION for a, b in zip(frame.orientation, usual.orientation, strict=True)):
        return "another orientation"
    if frame.pixels.shape != usual.pixels.shape:
        return f"the size {_by(frame.pixels.shape)} against {_by(usual.pixels.shape)}"
    if any(abs(a - b) > _SAME_SPACING * b for a, b in zip(frame.spacing, usual.spacing, strict=True)):
        return f"PixelSpacing {_by(frame.spacing)} mm against {_by(usual.spacing)} mm"
    return ""


def _by(sizes: Iterable[float]) -> str:
    return "x".join(f"{size:.5g}" for size in sizes)


def _hold_equal_pixels(frames: Sequence[Frame]) -> bool:
    try:
        first = frames[0].pixels.frame(frames[0].index)
        return all(np.array_equal(first, frame.pixels.frame(frame.index)) for frame in frames[1:])
    except Unreadable:  # reported when the series is decoded
        return False


def _is_monotonic(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))
