"""Read DICOM: each file alone to learn where it belongs, and then a series, or a label with its series."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from pydicom import uid

from preflight.formats.dicom import contours, segments
from preflight.formats.dicom.frames import Decoding, Frame, frames_of
from preflight.formats.dicom.identity import digest, identifying, patient_digest, without_identity
from preflight.formats.dicom.masks import Drawing, References
from preflight.formats.dicom.pixels import Pixels
from preflight.formats.dicom.stack import Stack
from preflight.formats.dicom.tags import Header, Tags, read_header
from preflight.model.dicom import Dicom, DicomFault
from preflight.model.file import SOURCE
from preflight.model.plugin import Item, Note, Stream, Unreadable
from preflight.model.volume import Volume

_VOLUME_MODALITIES = ("CT", "MR", "PT")
_NOT_IMAGES = ("RTDOSE", "RTPLAN", "SR", "DOC", "PR", "KO", "REG")
_SEGMENTATIONS = (uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7")
_REPEATING_SCANS = ("DIFFUSION", "PERFUSION", "FMRI", "MOSAIC", "CINE", "ASL", "DYNAMIC", "GATED", "EP", "EPI")
_LOCALISER = re.compile(r"locali[sz]er|scout|topogram|surview|(?<![a-z])(survey|pilot|3.?pl(ane)?.loc)(?![a-z])", re.I)
_COLOURS = {"PALETTE COLOR": "palette"}


def read(path: Path) -> Iterator[Item]:
    header = read_header(path)
    tags = header.tags
    is_image = header.pixel_tag and not _is_label(header) and tags.text("Modality") not in _NOT_IMAGES
    try:
        if header.pixel_tag:
            pixels = Pixels.of(header)
            pixels.check_length(header.size)
            if is_image or _is_label(header):
                pixels.check_encoding()
        if "TotalPixelMatrixRows" in tags:
            raise Unreadable("unsupported", "it is a whole-slide image in tiles, which preflight does not read")
    except Unreadable:
        yield _facts(header)  # so that its series is known
        raise
    if _is_label(header):
        yield _label_facts(header, _references(header))
    elif not is_image:
        yield _facts(header)
    elif _is_slice(tags, pixels):
        series = tags.text("SeriesInstanceUID") or f"{path.parent} {tags.text('SeriesNumber')}"
        yield Note(SOURCE, digest(series) + patient_digest(tags))
    else:
        yield from _picture(header, pixels)


def read_slice(path: Path) -> Iterator[Item]:
    header = read_header(path)
    yield from _picture(header, Pixels.of(header))


def read_together(paths: Sequence[Path]) -> Iterator[Item]:
    first = read_header(paths[0])
    if _is_label(first):
        yield from _label(first, _Series.of(paths[1:]))
        return
    series = _Series.of(paths)
    stack = series.stack()
    decoding = Decoding(stack.frames, in_series=True)
    yield Stream(stack.header(), decoding.slabs(stack.left_out))
    yield from decoding.failures.values()
    yield series.facts([*stack.faults, *decoding.faults()])


@dataclass
class _Series:
    """Only the first file's tags are kept, since those of thousands would not fit in memory."""

    first: Header
    frames: list[Frame] = field(default_factory=list)
    identifying: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "_Series":
        series = cls(read_header(paths[0]))
        for member, path in enumerate(paths):
            try:
                header = read_header(path) if member else series.first
                series.frames += frames_of(header, Pixels.of(header), member)
                series.identifying.update(identifying(header.tags))
            except Unreadable as refusal:
                raise Unreadable(refusal.kind, refusal.detail, member) from None
        return series

    def stack(self) -> Stack:
        tags = self.first.tags
        shared = tags.overlaid(list(tags.items("SharedFunctionalGroupsSequence", "PixelMeasuresSequence")))
        words = "\\".join(map(tags.text, ("ImageType", "ScanningSequence", "SeriesType"))).split("\\")
        repeats = any(word.strip() in _REPEATING_SCANS for word in words)
        return Stack(self.frames, thickness=abs(shared.number("SliceThickness")), meant_to_repeat=repeats)

    def facts(self, faults: list[DicomFault]) -> Dicom:
        tags, frames = self.first.tags, self.frames
        if (spacing := tags.number("SpacingBetweenSlices")) < 0 and len(frames) > 1:
            faults.append(DicomFault("negative-spacing", f"SpacingBetweenSlices is negative ({spacing:g} mm)"))
        most_frames = max(frame.pixels.frames for frame in frames)
        if most_frames == len(frames) and len({(frame.slope, frame.intercept) for frame in frames}) > 1:
            faults.append(DicomFault("frame-rescale", "its frames have rescales of their own"))
        is_localiser, is_capture = all(frame.is_localiser for frame in frames), _is_capture(self.first, frames)
        is_localiser |= _LOCALISER.search(tags.text("SeriesDescription")) is not None  # MR has no tag for it
        return replace(
            _facts(self.first),
            kind="series",
            title="localiser" if is_localiser else "screen capture" if is_capture else "series",
            accessory=is_localiser or is_capture,
            instances=tuple(dict.fromkeys(digest(frame.instance) for frame in frames)),
            frames=most_frames if most_frames > 1 else 0,
            photometric=tuple(sorted({frame.pixels.photometric for frame in frames})),
            compression=tuple(sorted({str(frame.pixels.syntax) for frame in frames if frame.pixels.is_compressed})),
            identifying=tuple(sorted(self.identifying)),
            faults=tuple(faults),
        )


def _picture(header: Header, pixels: Pixels) -> Iterator[Item]:
    """Laid out like a PNG, which is what its mask tends to be."""
    series = _Series(header, frames_of(header, pixels, 0), set(identifying(header.tags)))
    decoding = Decoding(series.frames, in_series=False)
    yield Stream(_picture_header(pixels), decoding.slabs())
    facts = series.facts(list(decoding.faults()))
    yield replace(facts, kind="picture", title=facts.title if facts.accessory else "picture", frames=0)


def _picture_header(pixels: Pixels) -> Volume:
    shape = (pixels.frames, *pixels.shape) if pixels.frames > 1 else pixels.shape
    return Volume(
        shape=shape,
        dtype=pixels.dtype.name,
        channel_axis=len(shape) - 1 if pixels.samples > 1 else None,
        colour="RGB" if pixels.samples > 1 else _COLOURS.get(pixels.photometric),
    )


def _label(header: Header, series: _Series) -> Iterator[Item]:
    references = _references(header)
    label, image, stack = _label_facts(header, references), series.facts([]), series.stack()
    yield label  # stands if the rest cannot be read
    is_slice = _is_slice(series.first.tags, stack.first.pixels)
    present = len(set(label.instances).intersection(image.instances))
    own = bool(present) or image.series in label.referenced_series or not (label.referenced_series or label.instances)
    drawing = Drawing(stack, own)
    # rt-utils makes up a new frame of reference for every file that it writes.
    has_own_frame = bool(present) and header.tags.text("Manufacturer").startswith("Qurit")
    if label.patient and image.patient and label.patient != image.patient:
        drawing.note("wrong-reference", "its PatientID is not that of the series it refers to")
    elif label.frame and image.frame and image.frame not in map(digest, references[0]) and not has_own_frame:
        drawing.note("wrong-reference", "its frame of reference is not that of the series it refers to")
    elif header.pixel_tag:
        segments.draw(header, drawing)
    elif stack.geometry:
        contours.draw(header.tags, drawing)
    else:
        drawing.note("absent-reference", "its series has no geometry to put the contours on")
    if 0 < present < len(label.instances) and len(label.referenced_series) < 2 and is_slice:
        drawing.note(
            "absent-reference", f"it refers to {len(label.instances):,} slices, and its series has {present:,} of them"
        )
    elif not present and drawing.structures and (label.instances or not own):
        drawing.note("by-position", "it names none of the slices of its series, and was placed by position alone")
    for volume, slabs in drawing.masks(stack.header() if is_slice else _picture_header(stack.first.pixels)):
        yield Stream(volume, slabs)
    overlaps = drawing.overlaps()
    shared = drawing.voxels_in_several() if overlaps else 0
    yield replace(label, faults=tuple(drawing.faults), overlaps=overlaps, shared_voxels=shared)


def _facts(header: Header) -> Dicom:
    tags, name = header.tags, header.sop_class.name
    return Dicom(
        kind="other",
        title=name.removesuffix(" Storage") if name != header.sop_class else "object of a private class",
        modality=tags.text("Modality")[:16],
        description=without_identity(tags.text("SeriesDescription"), tags),
        patient=patient_digest(tags),
        study=digest(tags.text("StudyInstanceUID")),
        frame=digest(tags.text("FrameOfReferenceUID")),
        series=digest(tags.text("SeriesInstanceUID")),
        identifying=tuple(sorted(set(identifying(tags)))),
    )


def _label_facts(header: Header, references: References) -> Dicom:
    frames, series, images = (tuple(dict.fromkeys(map(digest, filter(None, uids)))) for uids in references)
    return replace(
        _facts(header),
        kind="label",
        title="SEG" if header.pixel_tag else "RTSTRUCT",
        frame=next(iter(frames), ""),
        instances=images,
        referenced_series=series,
    )


def _references(header: Header) -> References:
    return segments.references(header.tags) if header.pixel_tag else contours.references(header.tags)


def _is_label(header: Header) -> bool:
    if header.pixel_tag:
        return header.sop_class in _SEGMENTATIONS or "SegmentSequence" in header.tags
    return "ROIContourSequence" in header.tags


def _is_slice(tags: Tags, pixels: Pixels) -> bool:
    """Whether it is part of a volume. The X-rays of one series are not, nor are the frames of a film."""
    if pixels.frames > 1 or "PerFrameFunctionalGroupsSequence" in tags:
        positions = tags.items("PerFrameFunctionalGroupsSequence", "PlanePositionSequence")
        return next(positions, None) is not None or tags.text("Modality") in _VOLUME_MODALITIES
    return tags.text("Modality") in _VOLUME_MODALITIES or bool(
        tags.raw("ImagePositionPatient") and tags.raw("ImageOrientationPatient")
    )


def _is_capture(header: Header, frames: Sequence[Frame]) -> bool:
    """Such as the page with the dose that a CT scanner adds to a study."""
    is_secondary = "Secondary Capture" in header.sop_class.name and header.tags.text("Modality") in _VOLUME_MODALITIES
    return "SCREEN" in header.tags.text("ImageType") or (is_secondary and any(frame.lacking for frame in frames))
