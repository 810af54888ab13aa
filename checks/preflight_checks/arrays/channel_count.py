"""The channels inside one file."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from preflight import Case, Dataset, Finding, Severity, Volume, dataset_check, repairs
from preflight_checks.analysis.grids import spatial_readings
from preflight_checks.analysis.labels import has_many_values, labels_with
from preflight_checks.analysis.memo import once_per_dataset
from preflight_checks.analysis.phrases import by, counted, listed
from preflight_checks.analysis.robust import commonest, grouped
from preflight_checks.analysis.roles import (
    decoded_channels,
    is_bare,
    is_grey,
    is_nnunet,
    is_preprocessed,
    with_images,
    with_labels,
)
from preflight_checks.analysis.trainers import trainer_of

_WITHOUT_ALPHA = {"RGBA": "RGB", "LA": "L"}


class UsualChannels(NamedTuple):
    in_a_file: int
    files_alike: int
    files_a_case: int
    in_bare_arrays: Counter[int | None]


@once_per_dataset
def _usual_channels(dataset: Dataset) -> UsualChannels:
    cases = with_images(dataset)
    usual, share = commonest(decoded_channels(image, dataset) for case in cases for image in case.images)
    counts = Counter(_channels_of_array(case.images[0], case) for case in cases if is_bare(case.images[0]))
    del counts[None]
    return UsualChannels(usual, share, commonest(len(case.images) for case in cases)[0], counts)


@dataset_check("channel-count", per_scan=True)
def channels_in_file(dataset: Dataset) -> Iterator[Finding]:
    """Every image file holds as many channels as the trainer expects of it.

    An alpha channel, grey saved as RGB or a 4D file that was never split gives the network another number of inputs.
    The count is compared with the declared channels, and where none are declared with the other cases. Without a known
    trainer, pictures get a warning, since the loader may convert them. So does an alpha channel in most pictures.

    Fix: Convert every picture to one colour mode. For nnU-Net, split a 4D file into one file for each channel.
    """
    cases = with_images(dataset)
    with_alpha = [] if dataset.channels else [image for case in cases for image in case.images if _has_alpha(image)]
    alpha_is_usual = 2 * len(with_alpha) > sum(len(case.images) for case in cases)
    for colour, images in grouped(with_alpha if alpha_is_usual else (), lambda image: str(image.colour)).items():
        count = images[0].channel_count
        yield Finding(
            f"{counted(len(images), 'image')} with an alpha channel ({colour}), so with {count} channels; "
            f"a network expects {count - 1}",
            *images,
            fix=f"Drop it in the loader or in the files: Image.open(path).convert('{_WITHOUT_ALPHA[colour]}').",
            repair=[repair for image in images if (repair := _without_spare_channels(image, count - 1))],
            severity=Severity.WARNING,
        )
    for case in cases:
        for finding in _channels_in(case, dataset, alpha_is_usual):
            finding.case = case
            yield finding


def _has_alpha(image: Volume) -> bool:
    """A last channel that holds intensities is a stain or a sequence."""
    return image.colour in _WITHOUT_ALPHA and bool(image.channels) and not has_many_values(image.channels[-1])


def _channels_in(case: Case, dataset: Dataset, alpha_is_usual: bool) -> Iterator[Finding]:
    usual, share, files_a_case, array_counts = _usual_channels(dataset)
    declared, nnunet = len(dataset.channels), is_nnunet(dataset)
    if 0 < declared < len(case.images):
        yield Finding(
            f"{counted(len(case.images), 'channel file')}; expected {declared} ({listed(dataset.channels)})",
            *case.images[declared:],
            fix="Remove the extra file, or declare the channel and supply it for every case.",
        )
    for image in case.images:
        count = decoded_channels(image, dataset)
        if nnunet and count > 1 and image.colour is None and image.geometry is not None:
            yield _unsplit(image, case, declared)
        elif is_bare(image) and not is_preprocessed(dataset):
            yield from _unlike_other_arrays(image, case, array_counts)
        elif declared:
            # A missing channel file is not this file's fault.
            wanted = declared if files_a_case == 1 and (usual > 1 or not nnunet) and len(case.images) == 1 else 1
            if count != wanted and count != declared / len(case.images):
                source = f"{counted(declared, 'channel')} declared ({listed(dataset.channels)})"
                severity = None if dataset.trainer or image.geometry else Severity.WARNING
                yield _miscounted(image, count, wanted, f"expected {wanted} in this file, with {source}", severity)
        elif alpha_is_usual:
            if count not in (usual, usual - 1) and not _has_alpha(image):
                against = f"{counted(share, 'other image')} with {usual - 1} and alpha"
                yield _miscounted(image, count, usual - 1, against, Severity.WARNING)
        elif count != usual:
            # Loaders of pictures often convert them all to one mode, and unpaired files may be unrelated.
            severity = None if image.geometry and case.labels else Severity.WARNING
            yield _miscounted(image, count, usual, f"{counted(share, 'other image')} with {usual}", severity)


def _unsplit(image: Volume, case: Case, declared: int) -> Finding:
    start, number, ending = image.path.rpartition("_0000")
    paths = tuple(f"{start}_{channel:04d}{ending}" for channel in range(image.channel_count))
    is_whole_case = number and len(case.images) == 1 and image.channel_count == declared
    names = listed([f"{case.id}_{channel:04d}" for channel in range(image.channel_count)], 2)
    return Finding(
        f"4D, with {image.channel_count} channels in one file ({by(image.shape)}); nnU-Net expects 1 in each",
        image,
        fix=f"Split it into one 3D file for each channel: {names}.",
        repair=repairs.SplitChannels(paths, level="safe") if is_whole_case else None,
    )


def _without_spare_channels(picture: Volume, wanted: int) -> repairs.Repair | None:
    """Safe where the channels that go are copies, or an alpha channel of one value."""
    if (
        picture.geometry
        or (picture.colour is None and picture.channel_count > 1)
        or picture.colour in ("palette", "CMYK")
    ):
        return None
    grey = picture.colour is None or is_grey(picture)
    if wanted not in (1, 3) or (wanted == 1 and not grey) or (picture.colour is None and is_bare(picture)):
        return None
    is_opaque = picture.colour not in _WITHOUT_ALPHA or picture.channels[-1].constant
    channels = (0,) * wanted if grey else (0, 1, 2)
    return repairs.PickChannels(channels, level="safe" if is_opaque else "judged").of(picture)


def _miscounted(image: Volume, count: int, wanted: int, against: str, severity: Severity | None) -> Finding:
    seen = f"{counted(count, 'channel')} ({image.colour or by(image.shape)})"
    if is_grey(image):
        seen += ", though it is grey"
    mode = {1: "L", 3: "RGB", 4: "RGBA"}.get(wanted)
    is_picture = image.geometry is None and len(image.spatial_shape) == 2
    fix = f"Export it again with {counted(wanted, 'channel')}."
    if mode and is_picture:
        fix = f"Convert it with Pillow: Image.open(path).convert('{mode}').save(path)."
    return Finding(
        f"{seen}; {against}", image, fix=fix, severity=severity, repair=_without_spare_channels(image, wanted)
    )


def _channels_of_array(image: Volume, case: Case) -> int | None:
    """A bare array's channels are known only from the label beside it."""
    if not case.labels or case.labels[0].channel_axis is not None:
        return None
    shape = case.labels[0].shape
    if image.spatial_shape == shape:
        return image.channel_count
    if len(image.shape) != len(shape) + 1:
        return None
    # An axis that the label lacks passes for channels, and so must be as long in every case.
    return next((count for reading, count in spatial_readings(image) if reading == shape), None)


def _unlike_other_arrays(image: Volume, case: Case, counts: Counter[int | None]) -> Iterator[Finding]:
    if len(counts) > 1 and image is case.images[0] and (count := _channels_of_array(image, case)):
        usual, share = counts.most_common(1)[0]
        if usual and count != usual:
            yield _miscounted(image, count, usual, f"{counted(share, 'other image')} with {usual}", None)


@dataset_check("label-channels", per_scan=True)
def one_channel_labels(dataset: Dataset) -> Iterator[Finding]:
    """Every label is one map of class numbers, without colours or layers.

    An RGB mask, a palette that the reader expands, a one-hot stack or overlapping 3D Slicer segments add an axis that
    nnU-Net cannot use. Other trainers may be set up for it, so there it is an error only among labels that have none.
    It is a warning where no trainer is known, or where most masks are in colour.

    Fix: Save one channel that holds the class numbers. Declare nested structures as regions.
    """
    with_labels(dataset)
    cases = [case for case in dataset.cases if case.labels]  # as they are stored
    counts = Counter(decoded_channels(label, dataset) for case in cases for label in case.labels)
    usual = 1 if trainer_of(dataset).self_configuring else counts.most_common(1)[0][0]
    labels = [(case, label) for case in cases for label in case.labels]
    coloured = [label for _, label in labels if label.colour and decoded_channels(label, dataset) > 1]
    if coloured and (usual > 1 or not dataset.trainer):
        yield from _in_colour(coloured, len(labels), dataset)
        labels = [(case, label) for case, label in labels if not label.colour]
        usual = commonest(label.channel_count for _, label in labels)[0] if labels else 1
    for case, label in labels if len(counts) > 1 or usual not in counts else ():
        count = decoded_channels(label, dataset)
        # Only an image of another shape shows that an axis of a bare label holds channels.
        is_guess = is_bare(label) and all(label.shape == image.shape for image in case.images[:1])
        if count != usual and not is_guess and (count > 1 or not is_bare(label)):
            finding = _layered(label, case, count, usual, dataset)
            finding.severity = None if dataset.trainer else Severity.WARNING
            yield finding


def _in_colour(labels: list[Volume], total: int, dataset: Dataset) -> Iterator[Finding]:
    photographs = {(label.path, label.key) for _, label in labels_with(dataset, "label-is-image")}
    groups = grouped(labels, lambda label: (is_grey(label), (label.path, label.key) in photographs))
    for (grey, is_photograph), group in groups.items():
        modes = listed(sorted({f"{label.channel_count} channels ({label.colour})" for label in group}))
        fix = "Map each colour to its class number, in the loader or in the files."
        if grey:
            fix = "Keep one channel, in the loader or in the files: Image.open(path).convert('L')."
        yield Finding(
            f"{len(group):,} of {counted(total, 'label')} with {modes}{', though grey' * grey}; "
            "a loss expects 1 channel of class numbers",
            *group,
            fix=fix,
            severity=Severity.WARNING,
            explained_by="label-is-image" if is_photograph else None,
            repair=[repair for label in group if (repair := _as_one_map(label, dataset))],
        )


def _as_one_map(label: Volume, dataset: Dataset) -> repairs.Repair | None:
    if label.colour == "palette":
        return repairs.PickChannels((0,), level="safe").of(label)
    if label.colour:
        return _without_spare_channels(label, 1)
    if not label.channels or not label.stats.whole or (label.stats.minimum, label.stats.maximum) != (0, 1):
        return None
    first = 0 if label.channels[0].percentile(50) else 1  # a layer that is mostly filled is the background
    classes = sorted(dataset.classes or range(label.channel_count + first))[first:]
    return repairs.MergeLayers(tuple(classes)).of(label) if len(classes) == label.channel_count else None


def _layered(label: Volume, case: Case, count: int, usual: int, dataset: Dataset) -> Finding:
    expected = "expected 1 channel of class numbers" if usual == 1 else f"the other labels have {usual} channels"
    repair = _as_one_map(label, dataset) if usual == 1 else None
    if label.colour == "palette" and count > 1:
        message = f"has a palette, which the trainer's reader expands to 3 colour channels; {expected}"
        fix = "Save its indices as grey: Image.fromarray(np.array(Image.open(path)))."
        return Finding(message, label, fix=fix, case=case, repair=repair)
    fix = "Merge the layers into one label map, and declare nested structures as regions."
    if usual > 1:
        fix = f"Save it with {usual} channels, as the other labels are."
    elif is_grey(label):
        fix = "Keep one channel: Image.open(path).convert('L')."
    elif label.colour:
        fix = "Map each colour to its class number, and save the result as a grey picture."
    elif label.stats.minimum == 0 and label.stats.maximum == 1:
        expected = f"it looks one-hot or layered; {expected}"
    message = f"{counted(count, 'channel')} ({label.colour or by(label.shape)}); {expected}"
    return Finding(message, label, fix=fix, case=case, repair=repair)
