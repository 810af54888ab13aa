"""The keys of HDF5 and .npz files."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Severity, Skip, case_check, dataset_check, repairs
from preflight_checks.analysis.phrases import by, counted, listed
from preflight_checks.analysis.robust import commonest, grouped
from preflight_checks.layout.wording import severity_of

_CLEAR_MAJORITY = 3
"""So many times as many cases have the usual rank as any other."""


def _require_keys(dataset: Dataset) -> None:
    if dataset.layout != "keys":
        raise Skip("the cases are not stored under keys")


@dataset_check("key-missing")
def key_missing(dataset: Dataset) -> Iterator[Finding]:
    """Every case in an HDF5 or .npz file has the image and label keys that the others have.

    The loader raises a KeyError when it draws that case, which can be hours in. A test set needs no labels, and nor
    do the cases of a list named "unlabeled".

    Fix: Rename or write the key. If preflight took the wrong ones, name them with --image-key and --label-key.
    """
    _require_keys(dataset)
    for kind in ("image-key", "label-key"):
        own = [gap for gap in dataset.gaps if gap.kind == kind]
        everywhere = len({gap.case for gap in own}) == len(dataset.cases) > 1
        for gap in own[:1] if everywhere else own:
            found = listed([f"'{key}'" for key in gap.found]) or "no array"
            fix = f"Write the file again with '{gap.expected}', or take the case out."
            if everywhere:
                fix = f"Give the key that your loader reads with --{kind}."
            elif gap.nearest:
                fix = f"Rename '{gap.nearest}' to '{gap.expected}'."
                fix += "" if gap.beside.lower().endswith(".npz") else f" In h5py: file.move{gap.nearest, gap.expected}"
            yield Finding(
                f"the key '{gap.expected}' is missing{' in every case' * everywhere}; found {found}",
                *(other.beside for other in (own if everywhere else [gap])),
                fix=fix,
                severity=severity_of(gap),
                case=None if everywhere else gap.case,
                repair=repairs.RenameKey(gap.expected, key=gap.nearest) if gap.nearest and not everywhere else None,
            )


@dataset_check("key-rank")
def same_rank(dataset: Dataset) -> Iterator[Finding]:
    """The cases in one folder of HDF5 or .npz files have one number of spatial axes.

    A slice among volumes, or several patients stacked into one array, stops the loader when it is drawn. Slices and
    volumes side by side are fine where each have their own folder or list; where they mix evenly this is a warning.

    Fix: Save one case a file, with the axes in the order of the other files.
    """
    _require_keys(dataset)
    first_list = {id: split.source for split in reversed(dataset.splits) if split.role != "other" for id in split.cases}
    imaged = (case for case in dataset.cases if case.images)
    neighbours = grouped(imaged, lambda case: (case.images[0].path.rpartition("/")[0], first_list.get(case.id)))
    for cases in neighbours.values():
        usual, count = commonest(map(_rank, cases))
        sure = count >= _CLEAR_MAJORITY * (len(cases) - count)
        for case in cases:
            if usual not in (_rank(case), len(case.images[0].spatial_shape)):  # a label alone is a shape mismatch
                yield Finding(
                    f"'{case.images[0].key}' has {_rank(case)} spatial axes ({by(case.images[0].shape)}); "
                    f"expected {usual}, as in {counted(count, 'case')} beside it",
                    case.images[0],
                    fix=f"Save it as one case with {usual} spatial axes, or move it to the files of its own kind.",
                    severity=None if sure else Severity.WARNING,
                    case=case,
                )


def _rank(case: Case) -> int:
    """The lower of image and label, since a channel axis that was not recognised would add one."""
    return min(len(volume.spatial_shape) for volume in (*case.images, *case.labels))


def _stacks(dataset: Dataset) -> list[Case]:
    counts = [
        (case, case.images[0].shape[0], case.class_labels.shape[0])
        for case in dataset.cases
        if case.images and case.class_labels and case.class_labels.shape and len(case.images[0].shape) > 2
    ]
    # A short vector beside each of many images is a one-hot or multi-label row, not a stack.
    stacked = any(samples == rows for _, samples, rows in counts)
    if not counts or not (stacked or all(rows > samples / 2 for _, samples, rows in counts)):
        raise Skip("no stack of samples has class labels")
    return [case for case, _, _ in counts]


@case_check("key-samples", among=_stacks)
def same_number_of_samples(case: Case) -> Iterator[Finding]:
    """A stack of images has as many class labels as it has samples.

    With fewer labels the loader runs past their end; with more, it is unlikely that they are still in step.

    Fix: Write the labels again with one row for each sample, from the same list as the images.
    """
    image, labels = case.images[0], case.class_labels
    if labels and image.shape[0] != labels.shape[0]:
        message = f"'{labels.key}' has {labels.shape[0]:,} rows, but '{image.key}' has {image.shape[0]:,} samples"
        yield Finding(message, labels)
