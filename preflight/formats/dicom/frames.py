"""The frames of a file, each with its own place and rescale, and their values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from preflight.formats.dicom.pixels import Pixels
from preflight.formats.dicom.tags import Header, Tags
from preflight.formats.refusals import damaged
from preflight.model.dicom import DicomFault
from preflight.model.file import Problem
from preflight.model.plugin import Unreadable

CONTRAST_TAGS = ("EchoTime", "EffectiveEchoTime", "EchoNumbers", "InversionTime", "ImageType", "FrameType")
TIME_TAGS = (
    "DiffusionBValue", "TemporalPositionIdentifier", "TemporalPositionIndex", "TriggerTime",
    "NominalCardiacTriggerDelayTime", "FrameReferenceTime",
)  # fmt: skip
VARYING_TAGS = (*CONTRAST_TAGS, *TIME_TAGS, "AcquisitionNumber", "StackID", "AcquisitionTime")
_GROUPS = (
    "PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence", "PixelValueTransformationSequence",
    "FrameContentSequence", "MREchoSequence", "MRDiffusionSequence", "MRImageFrameTypeSequence",
    "CardiacSynchronizationSequence", "SegmentIdentificationSequence", "DerivationImageSequence",
)  # fmt: skip
_LEAST_AXIS = 0.5
"""The length of a direction, and of the normal, which are 1 where they are meant."""


@dataclass(eq=False)
class Frame:
    pixels: Pixels
    member: int
    index: int
    instance: str
    number: float
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing: tuple[float, ...]
    """Between rows, then between columns."""
    slope: float
    intercept: float
    varying: tuple[bytes, ...]
    """The stored value of each of VARYING_TAGS."""

    @property
    def lacking(self) -> list[str]:
        """The tags of its geometry that are absent or invalid."""
        tags = {"ImagePositionPatient": self.position, "ImageOrientationPatient": self.orientation}
        return [keyword for keyword, value in (tags | {"PixelSpacing": self.spacing}).items() if not value]

    @property
    def is_localiser(self) -> bool:
        return b"LOCALIZER" in self.varying[VARYING_TAGS.index("ImageType")]

    def directions(self) -> NDArray[np.float64]:
        """Unit vectors along a row, along a column and along the normal."""
        row, column = np.reshape(self.orientation, (2, 3))
        axes = np.array([row, column, np.cross(row, column)])
        return np.asarray(axes / np.linalg.norm(axes, axis=1, keepdims=True))


def frame_tags(tags: Tags, count: int) -> Iterator[Tags]:
    """For each frame the file's tags, overlaid with those of its functional groups."""
    shared = tags.overlaid([group for item in tags.items("SharedFunctionalGroupsSequence") for group in _groups(item)])
    own = list(tags.items("PerFrameFunctionalGroupsSequence"))
    if own and len(own) < count:
        raise damaged(f"it describes {len(own):,} of its {count:,} frames")
    for index in range(count):
        yield shared.overlaid(_groups(own[index])) if own else shared


def frames_of(header: Header, pixels: Pixels, member: int) -> list[Frame]:
    return [frame_of(tags, pixels, member, index) for index, tags in enumerate(frame_tags(header.tags, pixels.frames))]


def frame_of(tags: Tags, pixels: Pixels, member: int, index: int) -> Frame:
    position, orientation = tags.numbers("ImagePositionPatient"), tags.numbers("ImageOrientationPatient")
    spacing = tags.numbers("PixelSpacing")
    return Frame(
        pixels,
        member,
        index,
        instance=tags.text("SOPInstanceUID"),
        number=tags.number("InstanceNumber"),
        position=position if len(position) == 3 else (),
        orientation=orientation if len(orientation) == 6 and _spans_a_plane(orientation) else (),
        spacing=spacing if len(spacing) == 2 and min(spacing) > 0 else (),
        slope=tags.number("RescaleSlope") or 1,
        intercept=tags.number("RescaleIntercept"),
        varying=tuple(map(tags.raw, VARYING_TAGS)),
    )


def _groups(item: Tags) -> list[Tags]:
    return [group for keyword in _GROUPS for group in item.items(keyword)]


def _spans_a_plane(orientation: Sequence[float]) -> bool:
    a, b, c, x, y, z = orientation
    return _LEAST_AXIS < abs(b * z - c * y) + abs(c * x - a * z) + abs(a * y - b * x) < 1 / _LEAST_AXIS


@dataclass
class Decoding:
    """Gives the rescaled values of frames, and keeps what shows only in them."""

    frames: Sequence[Frame]
    in_series: bool
    failures: dict[int, Problem] = field(default_factory=dict)
    _misfits: list[tuple[Frame, float]] = field(default_factory=list)

    def slabs(self, left_out: Sequence[Frame] = ()) -> Iterator[NDArray[Any]]:
        """Every frame is decoded even after one has failed, so that each bad file is named."""
        dtype, first = _result_type(self.frames), self.frames[0]
        varies = any((frame.slope, frame.intercept) != (first.slope, first.intercept) for frame in self.frames)
        limits = _itk_limits(first) if varies else None
        for frame in self.frames:
            if (stored := self._stored(frame)) is None or self.failures:
                continue
            values = stored.astype(dtype, copy=False)
            if frame.slope != 1:
                values = values * dtype.type(frame.slope)
            if frame.intercept:
                values = np.add(values, dtype.type(frame.intercept), out=None if values is stored else values)
            if limits and (misfit := _misfit(values, *limits)) is not None:
                self._misfits.append((frame, misfit))
            yield values
        if self.failures:
            problem = self.failures.pop(next(iter(self.failures)))
            raise Unreadable(problem.kind, problem.detail, problem.member)
        for frame in left_out:
            self._stored(frame)

    def faults(self) -> Iterator[DicomFault]:
        if self._misfits:
            frame, value = self._misfits[0]
            yield DicomFault(
                "rescale",
                f"the rescale varies, and {len(self._misfits):,} of {len(self.frames):,} slices have values such as "
                f"{value:.6g} that do not fit the whole-number type of the first slice",
                (frame.member,),
                self.frames.index(frame),
            )
        if wrong := [frame for frame in self.frames if frame.pixels.overflowing]:
            pixels = wrong[0].pixels
            sign = "signed" if pixels.dtype.kind == "i" else "unsigned"
            detail = (
                f"its pixels are declared as {pixels.bits_stored} bits, {sign}, but use more bits, which are cut off"
            )
            yield DicomFault("bit-depth", detail, tuple(dict.fromkeys(frame.member for frame in wrong)))

    def _stored(self, frame: Frame) -> NDArray[Any] | None:
        try:
            return None if frame.member in self.failures else frame.pixels.frame(frame.index)
        except Unreadable as refusal:
            member = frame.member if self.in_series else None
            self.failures[frame.member] = Problem(refusal.kind, refusal.detail, member=member)
            return None


def _result_type(frames: Sequence[Frame]) -> np.dtype[Any]:
    """One type that holds every rescaled value exactly."""
    stored = np.result_type(*{frame.pixels.dtype for frame in frames})
    if all(frame.slope == 1 and not frame.intercept for frame in frames):
        return stored
    if stored.kind == "f" or any(frame.slope % 1 or frame.intercept % 1 for frame in frames):
        return np.dtype(np.float64)
    reach = max(abs(frame.slope) * 2**frame.pixels.bits_stored + abs(frame.intercept) for frame in frames)
    return np.dtype(np.int16 if reach < 2**15 else np.int32 if reach < 2**31 else np.float64)


def _itk_limits(first: Frame) -> tuple[int, int] | None:
    """The range of the type that ITK takes for a series: the narrowest that holds whatever its first slice could."""
    pixels = first.pixels
    if first.slope % 1 or first.intercept % 1 or pixels.dtype.kind == "f":
        return None
    types: Sequence[Any] = (np.uint8, np.uint16, np.uint32, np.int8, np.int16, np.int32)
    if (first.slope, first.intercept) == (1, 0):
        types = (pixels.dtype,)
    start = -(2 ** (pixels.bits_stored - 1)) if pixels.dtype.kind == "i" else 0
    low, high = sorted(first.slope * end + first.intercept for end in (start, start + 2**pixels.bits_stored - 1))
    return next(((info.min, info.max) for info in map(np.iinfo, types) if info.min <= low and high <= info.max), None)


def _misfit(values: NDArray[Any], low: int, high: int) -> float | None:
    wrong = (values < low) | (values > high)
    if values.dtype.kind == "f":
        wrong |= values != np.rint(values)
    return float(values.flat[wrong.argmax()]) if wrong.any() else None
