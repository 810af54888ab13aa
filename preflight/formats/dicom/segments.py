"""Put the frames of a DICOM Segmentation on the grid of its series."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.dicom.frames import Frame, frame_of, frame_tags
from preflight.formats.dicom.identity import without_identity
from preflight.formats.dicom.masks import Drawing, References, Structure, quoted
from preflight.formats.dicom.pixels import Pixels
from preflight.formats.dicom.tags import Header, Tags

_PARALLEL = 0.9999
_SAME_PIXEL = 0.05
_SAME_GAP = 0.1


def references(tags: Tags) -> References:
    series = list(tags.items("ReferencedSeriesSequence"))
    images = [image for item in series for image in item.items("ReferencedInstanceSequence")]
    images = images or list(
        tags.items("PerFrameFunctionalGroupsSequence", "DerivationImageSequence", "SourceImageSequence")
    )
    uids = [item.text("SeriesInstanceUID") for item in series]
    return [tags.text("FrameOfReferenceUID")], uids, [image.text("ReferencedSOPInstanceUID") for image in images]


def draw(header: Header, drawing: Drawing) -> None:
    tags, pixels = header.tags, Pixels.of(header)
    described = list(frame_tags(tags, pixels.frames))
    frames = [frame_of(own, pixels, 0, index) for index, own in enumerate(described)]
    is_map = tags.text("SegmentationType") == "LABELMAP"
    least = tags.number("MaximumFractionalValue", 1) / 2 if tags.text("SegmentationType") == "FRACTIONAL" else 0
    background = tags.raw("PixelPaddingValue")
    structures = {
        int(number): Structure(without_identity(item.text("SegmentLabel"), tags) or f"Segment {number:g}")
        for item in tags.items("SegmentSequence")
        if (number := item.number("SegmentNumber")) != int.from_bytes(background, "little") or not is_map
    }
    structures = {n: s for n, s in structures.items() if not (is_map and s.name.lower() == "background")}
    layers: dict[int, list[int]] = {}
    for index, own in enumerate(described):
        layers.setdefault(0 if is_map else int(own.number("ReferencedSegmentNumber", 1)), []).append(index)
    for number, members in layers.items():
        planes = _planes([frames[n] for n in members], [described[n] for n in members], drawing)
        if planes is None:
            drawing.note("wrong-reference", "its frames do not lie in the planes of the series")
            return
        for index, pieces in planes.items():
            values = np.maximum.reduce([_on_slice(frames[members[n]], index, drawing) for n in pieces])
            for segment, mask in _segments(values, is_map, number, least):
                if segment in structures or not is_map:
                    structures.setdefault(segment, Structure(f"Segment {segment}")).put(index, mask)
    drawing.structures += [structure for structure in structures.values() if structure.patches]
    if empty := [structure.name for structure in structures.values() if not structure.patches]:
        drawing.note("empty-structure", f"declared, but without voxels: {quoted(empty)}")


def _segments(values: NDArray[Any], is_map: bool, number: int, least: float) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    if is_map:
        yield from ((int(value), values == value) for value in np.unique(values))
    else:
        yield number, values > least


def _planes(frames: list[Frame], described: list[Tags], drawing: Drawing) -> dict[int, list[int]] | None:
    """For each slice, the frames that lie on it. None where they lie across the slices, or cannot be placed."""
    stack = drawing.stack
    if stack.geometry is None or any(frame.lacking for frame in frames):
        return _by_reference(frames, described, drawing)
    if any(abs(frame.directions()[2] @ stack.axes[2]) < _PARALLEL for frame in frames):
        return None
    depths = [float(np.dot(frame.position, stack.axes[2])) for frame in frames]
    declared = abs(described[0].number("SpacingBetweenSlices") or described[0].number("SliceThickness"))
    # The tags of a label that lies on its own slices may give their thickness, which is not their gap.
    on_slices = drawing.own and np.abs(stack.depths[:, None] - depths).min(axis=0).max() < _SAME_GAP * stack.gap
    steps = np.diff(np.unique(np.round(depths, 2)))
    thickness = min(declared or stack.gap, steps.min(initial=np.inf))
    planes, off = drawing.planes(depths, stack.gap if on_slices else thickness)
    if off and not any(fault.kind == "beyond" for fault in drawing.faults):
        drawing.note("beyond", "some of its frames lie where the series has no slice")
    return planes


def _by_reference(frames: list[Frame], described: list[Tags], drawing: Drawing) -> dict[int, list[int]] | None:
    """A label of an X-ray has no positions, and names the image of each frame."""
    slices = drawing.stack.slices
    index_of = {(found[0].instance, found[0].index): index for index, found in enumerate(slices)}
    planes: dict[int, list[int]] = {}
    for place, tags in enumerate(described):
        sources = tags.items("SourceImageSequence")
        named = ((s.text("ReferencedSOPInstanceUID"), int(s.number("ReferencedFrameNumber", 1)) - 1) for s in sources)
        index = next((index_of[source] for source in named if source in index_of), 0 if len(slices) == 1 else None)
        if index is None or frames[place].pixels.shape != drawing.shape:
            return None
        planes.setdefault(index, []).append(place)
    return planes


def _on_slice(frame: Frame, index: int, drawing: Drawing) -> NDArray[Any]:
    """The frame's value at the centre of each pixel of a slice. It may be cropped, flipped, finer or coarser."""
    values = frame.pixels.frame(frame.index)
    if drawing.stack.geometry is None or frame.lacking:
        return values
    height, width = values.shape
    steps = frame.directions()[:2] * np.array(frame.spacing[::-1])[:, None]
    origin, right, down = drawing.in_pixels(frame.position + np.array([(0, 0), (width, 0), (0, height)]) @ steps, index)
    if values.shape == drawing.shape and np.abs([origin, right - (width, 0), down - (0, height)]).max() < _SAME_PIXEL:
        return values
    centres = np.indices(drawing.shape)[::-1].transpose(1, 2, 0)
    found = (centres - origin) @ np.linalg.inv([(right - origin) / width, (down - origin) / height])
    columns, rows = np.floor(found + 0.5).astype(np.intp).transpose(2, 0, 1)
    within = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return np.where(within, values[rows.clip(0, height - 1), columns.clip(0, width - 1)], 0)
