"""Turn cases into jobs for the workers, and bring over the files that are right already."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from preflight.model.dataset import Dataset
from preflight.model.geometry import Geometry
from preflight.model.report import Change, Outcome
from preflight.model.text import encodable
from preflight.model.volume import Volume
from preflight.processes.progress import Progress
from preflight.processes.workers import Failure
from preflight.reading.task import Plugins, ReadRequest
from preflight.repair import copy
from preflight.repair.batches import digests, run_tasks
from preflight.repair.export.channels import NIFTI, PNG, THROUGH_RGB, Pick
from preflight.repair.export.classes import Classes, Meaning
from preflight.repair.export.samples import Placed, Sample
from preflight.repair.export.task import COLOURS_TASK, RGB, WRITE_TASK, ImageFile, Job, Mask, Output, Part, Written
from preflight.repair.scanner import Scanner, dataset_of
from preflight.repair.stage import GROWTH, Stage
from preflight.repair.task import header_of

TO = "--to"
_LABEL_SHARE = 0.05
"""Of a byte for each voxel. Label maps compress well."""
_PLAIN_TYPES = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "float32", "float64")
_UNKNOWN_PLACE = Geometry((1.0, 1.0, 1.0), (0.0, 0.0, 0.0), ((-1.0, 0.0, 0.0), (0.0, -1.0, 0.0), (0.0, 0.0, 1.0)))
"""What SimpleITK gives a bare array."""


@dataclass
class Export:
    """What is to come of one case."""

    sample: Sample
    ids: list[str]
    held_out: bool
    picks: list[Pick]
    meanings: list[Meaning]
    files: list[tuple[Volume, str]] = field(default_factory=list)
    """Each new file, with what it was made from."""
    unchanged: list[tuple[Volume, str]] = field(default_factory=list)


class Writer:
    def __init__(self, source: Outcome, stage: Stage, scanner: Scanner) -> None:
        self._dataset, self._plugins = dataset_of(source), Plugins(source.worker_plugins, {})
        self._stage, self._scanner = stage, scanner
        # A converter may have put a patient's name into the header of a file beside the series.
        self._private = has_dicom(self._dataset)

    def colours(self, labels: Sequence[Placed]) -> dict[str, dict[int, int]]:
        parts = [self._part(label, as_rgb=True) for label in labels]
        sizes = [label.volume.stats.voxels for label in labels]
        bar = self._bar("reading colours", sum(sizes))
        found = run_tasks(self._scanner.workers, COLOURS_TASK, parts, sizes, dict[int, int], bar)
        return {labels[n].volume.where: result for n, result in found if not isinstance(result, Failure)}

    def write(
        self, exports: Sequence[Export], classes: Classes, order: tuple[int, ...], ending: str, *, link: bool
    ) -> Iterator[tuple[Export, Written]]:
        jobs = [(export, self._job(export, classes, order, ending)) for export in exports]
        jobs = [(export, job) for export, job in jobs if job.images or job.label]
        jobs.sort(key=lambda pair: -math.prod(pair[1].shape))
        kept = [(self._path(volume.path), name) for export in exports for volume, name in export.unchanged]
        kept_bytes = sum(copy.size_of(path) for path, _ in kept)
        self._stage.need_space(self._bytes_to_write(jobs) + (0 if link else kept_bytes))
        sizes = [math.prod(job.shape) * max(1, len(job.images)) for _, job in jobs]
        payloads, bar = [job for _, job in jobs], self._bar("converting", sum(sizes))
        for index, result in run_tasks(self._scanner.workers, WRITE_TASK, payloads, sizes, Written, bar):
            written = Written(result.detail) if isinstance(result, Failure) else result
            if written.disk_error:
                raise OSError(f"could not write the case {jobs[index][0].ids[0]}: {written.disk_error}")
            yield jobs[index][0], written
        with self._bar("copying", kept_bytes) as progress:
            for path, name in kept:
                # A repaired file is gone once the export is finished.
                bring = copy.link if link and not self._stage.holds(path.resolve()) else copy.copy_file
                bring(path, self._stage.root / name)
                progress.advance(copy.size_of(path))

    def changes(self, exports: Sequence[Export]) -> list[Change]:
        """DICOM files may be named after a patient or a UID, so their case stands for them."""
        paths = {self._stage.root / name for export in exports for _, name in export.files}
        paths.update(self._path(v.path) for export in exports for v, _ in export.files if not self._private)
        digest_of = digests(paths)
        return [
            Change(
                check=TO,
                path=encodable(export.sample.case.id if self._private else volume.where),
                what=f"{'Keep it' if (volume, name) in export.unchanged else 'Write it'} as {name}.",
                before=digest_of.get(self._path(volume.path)),
                after=digest_of[self._stage.root / name],
                to=name,
            )
            for export in exports
            for volume, name in export.files
        ]

    def _job(self, export: Export, classes: Classes, order: tuple[int, ...], ending: str) -> Job:
        sample, part = export.sample, "Ts" if export.held_out else "Tr"
        images: dict[int, list[ImageFile]] = {}
        for number, pick in enumerate(export.picks):
            placed = sample.images[pick.image]
            names = [f"images{part}/{id}_{number:04}{ending}" for id in export.ids]
            is_whole = pick.channels == (RGB if placed.volume.colour == "RGB" else (0,))
            if output := self._output(export, [placed], names, ending, as_it_is=is_whole):
                images.setdefault(pick.image, []).append(ImageFile(output=output, channels=pick.channels))
        masks = [
            Mask(
                part=self._part(placed, as_rgb=meaning.by_colour),
                values={old: classes.value_of[key] for old, key in meaning.values.items()},
                layers=tuple(classes.value_of[key] for key in meaning.layers),
            )
            for placed, meaning in zip(sample.labels, export.meanings, strict=True)
        ]
        label = None
        if masks:
            is_same = not masks[0].layers and all(old == new for old, new in masks[0].values.items())
            is_plain = is_same and not sample.labels[0].volume.colour and not masks[0].part.as_rgb
            names = [f"labels{part}/{id}{ending}" for id in export.ids]
            label = self._output(export, sample.labels, names, ending, as_it_is=is_plain)
        parts = {n: self._part(sample.images[n], as_rgb=sample.images[n].volume.colour in THROUGH_RGB) for n in images}
        return Job(
            shape=sample.shape,
            stacked=sample.stacked,
            bare=sample.bare,
            images=tuple((parts[number], tuple(files)) for number, files in images.items()),
            masks=tuple(masks) if label else (),
            label=label,
            order=order,
        )

    def _output(
        self, export: Export, sources: Sequence[Placed], names: Sequence[str], ending: str, *, as_it_is: bool
    ) -> Output | None:
        """None where the file of the source will do."""
        first = sources[0]
        (self._stage.root / names[0]).parent.mkdir(exist_ok=True)
        origins = {(p.volume.path if self._private else p.volume.where): p.volume for p in sources}
        export.files += [(volume, name) for volume in origins.values() for name in names]
        if as_it_is and len(sources) == len(names) == 1 and self._is_right(first, export.sample, ending):
            export.unchanged.append((first.volume, names[0]))
            return None
        geometry = (first.geometry or _unknown_place(export.sample)) if ending == NIFTI else None
        return Output(paths=tuple(os.fsencode(self._stage.root / name) for name in names), geometry=geometry)

    def _is_right(self, placed: Placed, sample: Sample, ending: str) -> bool:
        volume, file = placed.volume, self._dataset.files[placed.volume.path]
        if self._private or file.problems or placed.orientation or not volume.path.endswith(ending):
            return False
        if ending != NIFTI:
            is_plain = volume.dtype in ("uint8", "uint16") and volume.spatial_shape == sample.shape
            return ending == PNG and file.format == "picture" and is_plain and volume.colour in (None, "RGB")
        read_alike = all(reading.geometry == volume.geometry for reading in volume.readings)
        is_plain = volume.dtype in _PLAIN_TYPES and bool(volume.nifti and volume.nifti.dims == volume.shape)
        return is_plain and read_alike and volume.channel_axis is None and placed.geometry == volume.geometry

    def _part(self, placed: Placed, *, as_rgb: bool) -> Part:
        volume, file = placed.volume, self._dataset.files[placed.volume.path]
        path, *members = (os.fsencode(self._path(name)) for name in (volume.path, *file.members))
        return Part(
            source=ReadRequest(path, file.format, tuple(members), plugins=self._plugins),
            header=header_of(volume),
            channel_axis=placed.channel_axis,
            orientation=placed.orientation,
            transposed=placed.transposed,
            as_rgb=as_rgb,
        )

    def _bar(self, title: str, total: int) -> Progress:
        return Progress(title, total, shown=self._scanner.reading.progress)

    def _path(self, name: str) -> Path:
        return Path(self._dataset.root, name)

    def _bytes_to_write(self, jobs: Sequence[tuple[Export, Job]]) -> int:
        """An estimate. A disk that fills all the same ends the export as cleanly."""
        sources = {p.volume.path for export, job in jobs if job.images for p in export.sample.images}
        labels = sum(math.prod(job.shape) for _, job in jobs if job.label)
        return int(GROWTH * sum(self._dataset.files[path].size for path in sources) + _LABEL_SHARE * labels)


def has_dicom(dataset: Dataset) -> bool:
    return any(file.dicom for file in dataset.files.values())


def known_spacing(sample: Sample) -> tuple[float, ...] | None:
    """For an image without a header, in the order of its array."""
    return sample.case.sidecar_spacings.get(sample.images[0].volume.path)


def _unknown_place(sample: Sample) -> Geometry:
    spacing = known_spacing(sample)
    return msgspec.structs.replace(_UNKNOWN_PLACE, spacing=spacing[::-1]) if spacing else _UNKNOWN_PLACE
