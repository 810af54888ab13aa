"""Which cases and volumes a check should look at, and what the trainer makes of them."""

from collections.abc import Iterator, Sized
from typing import TypeVar

from msgspec.structs import replace

from preflight import Case, Dataset, Skip, Stats, Volume
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.robust import grouped
from preflight_checks.analysis.trainers import trainer_of

NORMALISATIONS = ("ct", "nonorm", "zscore", "rescale_to_0_1", "rgb_to_0_1")
"""The channel names that choose one. Any other name means "zscore"."""

T = TypeVar("T", bound=Sized)


def or_skip(subjects: T, reason: str, *, applies: bool = False) -> T:
    """Skips the check where it has nothing to judge."""
    if not subjects:
        raise Skip(reason, applies=applies)
    return subjects


def is_nnunet(dataset: Dataset) -> bool:
    """Whether nnU-Net's own readers and preprocessing will meet these very files."""
    return trainer_of(dataset).own_readers and not is_preprocessed(dataset)


def has_numbered_files(dataset: Dataset) -> bool:
    """A raw folder of a self-configuring trainer, whose images end in their channel's number."""
    return trainer_of(dataset).self_configuring and not is_preprocessed(dataset)


def is_preprocessed(dataset: Dataset) -> bool:
    return dataset.layout == "nnunet-preprocessed"


def skip_preprocessed(dataset: Dataset) -> None:
    if is_preprocessed(dataset):
        raise Skip("preprocessed arrays are cropped and normalised")


def library(dataset: Dataset) -> str | None:
    return dataset.reader.library if dataset.reader else None


def reorients(dataset: Dataset) -> bool:
    return dataset.reader is not None and dataset.reader.reorients


def is_bare(volume: Volume) -> bool:
    """An array with no header, which reaches the loader just as it is stored."""
    if volume.geometry is not None or volume.colour is not None:
        return False
    return volume.key is not None or volume.path.lower().endswith((".npy", ".b2nd"))


def decoded_channels(volume: Volume, dataset: Dataset) -> int:
    """As the trainer's reader hands them over."""
    if volume.colour != "palette":
        return volume.channel_count
    # skimage leaves TIFF to tifffile, which returns the indices.
    is_tiff = volume.path.lower().endswith((".tif", ".tiff"))
    return 3 if library(dataset) == "SimpleITK" or (library(dataset) == "skimage" and not is_tiff) else 1


def is_layered(label: Volume, dataset: Dataset) -> bool:
    """Whether a label has colours or layers, so that its values are not its classes."""
    return (label.channel_axis is not None or label.colour is not None) and decoded_channels(label, dataset) > 1


def is_flat(volume: Volume) -> bool:
    shape = volume.spatial_shape
    return len(shape) - shape.count(1) < 3


def scan_of(case: Case) -> str:
    """Statistics count scans, since the slices of one are not independent."""
    return case.scan or case.id


def class_name(dataset: Dataset, value: float) -> str:
    name = (dataset.classes or {}).get(int(value))
    return f"class {value:.0f} ({name})" if name and name != f"{value:.0f}" else f"class {value:.0f}"


@once_per_dataset
def labelled(dataset: Dataset) -> list[Case]:
    """The cases that have a mask to learn from. A grey mask in a colour file is given as its one channel."""
    if dataset.label_kind == "classification":
        return []
    cases = [case for case in dataset.cases if case.labels]
    if trainer_of(dataset).self_configuring:
        return cases
    return [replace(c, labels=tuple(map(_as_grey, c.labels))) if any(map(is_grey, c.labels)) else c for c in cases]


def is_grey(picture: Volume) -> bool:
    """Saved with colours or alpha, but grey in every pixel."""
    if picture.colour is None:
        return False
    return len({channel.digest for channel in picture.channels[: 1 if picture.colour == "LA" else 3]}) == 1


def _as_grey(label: Volume) -> Volume:
    if not is_grey(label) or (label.colour != "RGB" and not label.channels[-1].constant):
        return label
    shape, stats = label.spatial_shape, label.channels[0]
    return replace(label, shape=shape, channel_axis=None, colour=None, measured=stats, channels=())


@once_per_dataset
def half_written(dataset: Dataset) -> set[str]:
    """The cases with HDF5 storage that was never written. That it reads as blank is no second fault."""
    files = (file for file in dataset.files.values() if file.problems)
    paths = {file.path for file in files if any(problem.kind == "unwritten" for problem in file.problems)}
    return {case.id for case in dataset.cases if not paths.isdisjoint(case.files)} if paths else set()


def with_labels(dataset: Dataset) -> list[Case]:
    return or_skip(labelled(dataset), "no case has a label mask")


def with_images(dataset: Dataset) -> list[Case]:
    return or_skip([case for case in dataset.cases if case.images], "no case has an image")


def channels_of(case: Case) -> list[Stats]:
    """In order, whether they lie in one file or in several."""
    return [channel for image in case.images for channel in image.channels or (image.stats,)]


def is_image_of(case: Case, volume: Volume) -> bool:
    return any(image is volume for image in case.images)


def volumes_of(case: Case) -> tuple[Volume, ...]:
    return case.images + case.labels + case.helpers


@once_per_dataset
def loose_volumes(dataset: Dataset) -> list[Volume]:
    """The arrays that were read and belong to no case."""
    used = {(volume.path, volume.key) for case in dataset.cases for volume in volumes_of(case)}
    used.update((rows.path, rows.key) for case in dataset.cases if (rows := case.class_labels))
    every = (volume for file in dataset.files.values() for volume in file.volumes if volume.measured)
    return [volume for volume in every if (volume.path, volume.key) not in used]


@once_per_dataset
def with_arrays(dataset: Dataset) -> list[Case]:
    """The cases, and a stand-in for each file whose arrays are in none, which holds them as its images."""
    loose = grouped(loose_volumes(dataset), lambda volume: volume.path)
    unused = bool(dataset.cases) and dataset.certain  # beside real cases, training never opens such a file
    cases = [case for case in dataset.cases if volumes_of(case)]
    cases += [Case(id=path, images=tuple(volumes), files=(path,), test=unused) for path, volumes in loose.items()]
    return or_skip(cases, "no array was read")


def every_volume(dataset: Dataset) -> Iterator[Volume]:
    for case in dataset.cases:
        yield from volumes_of(case)
    yield from loose_volumes(dataset)
