"""Fill the contours of an RT Structure Set. A voxel is inside when its centre is."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from preflight.formats.dicom.identity import without_identity
from preflight.formats.dicom.masks import Drawing, Mask, References, Structure, quoted
from preflight.formats.dicom.tags import Tags
from preflight.model.plugin import Unreadable

_NESTED = 0.9
"""The share of a contour that must lie within others for it to be a hole."""
_FLAT = 0.5
"""In gaps: how far the points of one contour may spread along the normal."""
_LONGEST_SKIP = 2
"""In slices. A longer break is taken for two parts of a structure."""
_SERIES = ("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence", "RTReferencedSeriesSequence")


class _Contour(NamedTuple):
    points: NDArray[np.float64]
    exclusive: bool


def references(tags: Tags) -> References:
    series = list(tags.items(*_SERIES))
    images = [image for item in series for image in item.items("ContourImageSequence")]
    images = images or list(tags.items("ROIContourSequence", "ContourSequence", "ContourImageSequence"))
    frames = [item.text("ReferencedFrameOfReferenceUID") for item in tags.items("StructureSetROISequence")]
    frames += [item.text("FrameOfReferenceUID") for item in (*tags.items(_SERIES[0]), tags)]
    uids = [item.text("SeriesInstanceUID") for item in series]
    return frames, uids, [image.text("ReferencedSOPInstanceUID") for image in images]


def draw(tags: Tags, drawing: Drawing) -> None:
    normal, gap = drawing.stack.axes[2], drawing.stack.gap
    drawn, empty = [], []
    for name, items in _rois(tags):
        if contours := list(_closed(name, items)):
            drawn.append((name, contours, [contour.points @ normal for contour in contours]))
        elif not items:  # points and open lines enclose nothing, and are not meant to
            empty.append(name)
    if any(np.ptp(depths) > _FLAT * gap for _, _, every in drawn for depths in every):
        drawing.note("wrong-reference", "its contours do not lie in the planes of the series")
        return
    steps = np.diff(np.unique(np.round([depths.mean() for _, _, every in drawn for depths in every], 1)))
    thickness = gap if drawing.own or not steps.size else float(np.median(steps))
    beyond = []
    for name, contours, every in drawn:
        planes, off = drawing.planes([float(depths.mean()) for depths in every], thickness)
        structure = _filled(name, {index: [contours[n] for n in found] for index, found in planes.items()}, drawing)
        drawing.structures.append(structure)
        beyond += [name] if off or not structure.patches else []
        skips = [a + 1 for a, b in pairwise(sorted(planes)) if 1 < b - a <= _LONGEST_SKIP + 1]
        if skips and drawing.own:
            more = f" and {len(skips) - 1:,} more" if skips[1:] else ""
            detail = f"{name!r} skips slice {skips[0]}{more}: it has contours above and below, and none there"
            drawing.note("contours", detail, slice=skips[0])
    if empty:
        drawing.note("empty-structure", f"declared, but without contours: {quoted(empty)}")
    if beyond:
        drawing.note("beyond", f"contours of {quoted(beyond)} cover no voxel of the series")


def _rois(tags: Tags) -> Iterator[tuple[str, list[Tags]]]:
    """Each declared name with its contours, joined by number."""
    contours: dict[float, list[Tags]] = {}
    for item in tags.items("ROIContourSequence"):
        contours.setdefault(item.number("ReferencedROINumber"), []).extend(item.items("ContourSequence"))
    names = {item.number("ROINumber"): item.text("ROIName") for item in tags.items("StructureSetROISequence")}
    for number in names | contours:
        yield without_identity(names.get(number, ""), tags) or f"ROI {number:g}", contours.get(number, [])


def _closed(name: str, items: Sequence[Tags]) -> Iterator[_Contour]:
    for item in items:
        if (kind := item.text("ContourGeometricType") or "CLOSED").startswith("CLOSED"):
            values = item.numbers("ContourData")
            if len(values) % 3 or (item.raw("ContourData") and not values):
                raise Unreadable("corrupt", f"a contour of {name!r} is no list of points")
            if values:
                yield _Contour(np.reshape(values, (-1, 3)), kind.endswith("XOR"))


def _filled(name: str, planes: dict[int, list[_Contour]], drawing: Drawing) -> Structure:
    structure, doubled = Structure(name), []
    for index, contours in planes.items():
        distinct = {np.unique(c.points.round(3), axis=0).tobytes() if contours[1:] else b"": c for c in contours}
        doubled += [index] if len(distinct) < len(contours) else []
        parts = [(inside(drawing.in_pixels(c.points, index), drawing.shape), c.exclusive) for c in distinct.values()]
        (mask, _), *smaller = sorted(parts, key=lambda part: -np.count_nonzero(part[0]))
        for part, exclusive in smaller:
            if exclusive:
                mask ^= part
            elif np.count_nonzero(part & mask) >= _NESTED * np.count_nonzero(part):
                mask &= ~part
            else:
                mask |= part
        structure.put(index, mask)
    if doubled:
        more = f" and {len(doubled) - 1:,} more" if doubled[1:] else ""
        detail = f"{name!r} has the same contour twice on slice {doubled[0]}{more}, which some converters cancel out"
        drawing.note("contours", detail, slice=doubled[0])
    return structure


def inside(corners: NDArray[np.float64], shape: tuple[int, int]) -> Mask:
    """The pixels whose centres a polygon of (column, row) encloses: those after an odd number of edges in their row."""
    (x0, y0), (x1, y1) = corners.T, np.roll(corners, -1, axis=0).T
    first, last = (np.clip(np.ceil(y), 0, shape[0]).astype(np.intp) for y in (np.minimum(y0, y1), np.maximum(y0, y1)))
    counts = last - first
    edge = np.repeat(np.arange(len(corners)), counts)
    mask = np.zeros(shape, np.bool_)
    if edge.size:
        rows = first[edge] + np.arange(edge.size) - (np.cumsum(counts) - counts)[edge]
        crossings = x0[edge] + (rows - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        columns = np.clip(np.ceil(crossings), 0, shape[1]).astype(np.intp)
        top, left = rows.min(), columns.min()
        turns = np.zeros((rows.max() + 1 - top, columns.max() + 1 - left), np.uint8)
        np.add.at(turns, (rows - top, columns - left), 1)
        mask[top : rows.max() + 1, left : columns.max()] = np.cumsum(turns, axis=1, dtype=np.uint8)[:, :-1] & 1
    return mask
