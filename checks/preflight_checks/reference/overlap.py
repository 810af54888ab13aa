"""What two datasets share, and what has changed in one since an earlier scan."""

from collections.abc import Iterator

from preflight import Case, Dataset, Finding, Reference, Severity, Skip, Volume, dataset_check
from preflight_checks.analysis.labels import has_many_values
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.resampled import close_pairs, have_one_contrast
from preflight_checks.analysis.robust import grouped
from preflight_checks.analysis.roles import is_flat, scan_of
from preflight_checks.analysis.trusted import reference_of

_NAMED = 20
_IN_ONE_SHAPE = 0.95
"""Images of one shape, as from one scanner, are often alike without being copies."""
_WORDS = {
    "added": "added",
    "removed": "removed",
    "renamed": "renamed",
    "files": "with other files",
    "voxels": "with changed voxels",
    "header": "with a changed header",
}


def _another_dataset(dataset: Dataset) -> Reference:
    reference = reference_of(dataset, "overlap")
    if reference.changes is not None:
        raise Skip(f"{reference.name} is this dataset at an earlier time")
    return reference


@dataset_check("reference-overlap", severity=Severity.WARNING, per_scan=True)
def no_shared_scans(dataset: Dataset) -> Iterator[Finding]:
    """No scan is also in the dataset that --against names, as it is or as a near copy.

    A test set that shares scans with the training set inflates the scores, and merging the two weighs those scans
    double. A copy is found whatever its name, format or type, and also where it was rescaled, resampled or slightly
    cropped. Another scan of the same person may be as close.

    Fix: Keep the scan in only one of the two datasets.
    """
    reference = _another_dataset(dataset)
    theirs = grouped(((case, image) for case in reference.cases for image in case.images), lambda p: p[1].stats.digest)
    rest = []
    for case in dataset.cases:
        images = [image for image in case.images if has_many_values(image.stats)]
        # An atlas may be one channel of every case.
        same = [image for image in images if 0 < len(theirs.get(image.stats.digest, ())) <= max(2, len(theirs) / 4)]
        if same:
            twin = theirs[same[0].stats.digest][0][0]
            yield Finding(f"its voxels are identical to those of {twin.id} in {reference.name}", same[0], case=case)
        elif images and images[0].signature:
            rest.append((case, images[0]))
    for (case, image), twin, correlation in _near_copies(rest, reference):
        message = f"probably a copy of {twin.id} in {reference.name}: their shapes correlate at {correlation:.3f}"
        yield Finding(message, image, case=case, fix="Look at both, and keep the scan in only one of the two datasets.")


def _near_copies(
    ours: list[tuple[Case, Volume]], reference: Reference
) -> Iterator[tuple[tuple[Case, Volume], Case, float]]:
    theirs = [(case, case.images[0]) for case in reference.cases if case.images and case.images[0].signature]
    for flat in (False, True):
        new, old = ([pair for pair in side if is_flat(pair[1]) == flat] for side in (ours, theirs))
        if new and old:
            numbers: dict[tuple[bool, str], int] = {}
            people = [(n < len(new), case.patient or scan_of(case)) for n, (case, _) in enumerate(new + old)]
            owners = [numbers.setdefault(person, len(numbers)) for person in people]
            for first, second, correlation in close_pairs([image.signature for _, image in new + old], owners):
                if first < len(new) <= second and _may_be_copy(new[first][1], old[second - len(new)][1], correlation):
                    yield new[first], old[second - len(new)][0], correlation


def _may_be_copy(one: Volume, other: Volume, correlation: float) -> bool:
    is_close = one.spatial_shape != other.spatial_shape or correlation >= _IN_ONE_SHAPE
    return is_close and have_one_contrast(one, other, correlation)


@dataset_check("reference-patients", severity=Severity.WARNING)
def no_shared_patients(dataset: Dataset) -> Iterator[Finding]:
    """No patient is also in the dataset that --against names.

    Patients come from DICOM tags, a table or --patient. Where they are only guessed from the names and most of them
    are in both, the two datasets probably each count from 1, and this is a note.

    Fix: Keep each patient in only one of the two datasets, if one of them is a test set.
    """
    reference = _another_dataset(dataset)
    theirs = {case.patient for case in reference.cases if case.patient}
    ours = grouped(
        (case for case in dataset.cases if case.id in reference.patients), lambda c: reference.patients[c.id]
    )
    if ours and not theirs and reference.profile and reference.profile.patients_known:
        raise Skip("a saved report holds no DICOM patients", unchecked="shared patients")
    if not theirs or not ours or len(theirs) == len(ours) == 1 < min(len(reference.cases), len(dataset.cases)):
        raise Skip("the patients are not known", applies=True)  # one id for all is a placeholder
    if shared := [cases for patient, cases in ours.items() if patient in theirs]:
        known = reference.profile is not None and reference.profile.patients_known
        ids = [case.id for cases in shared for case in cases]
        yield Finding(
            f"{counted(len(shared), 'patient')} of {len(ours):,} also in {reference.name}"
            f"{'' if known else ', going by the names'}: {listed(ids, 5)}",
            *(cases[0].files[0] for cases in shared if cases[0].files),
            severity=None if known or 2 * len(shared) < len(ours) else Severity.INFO,
        )


@dataset_check("reference-changes", severity=Severity.INFO)
def changes(dataset: Dataset) -> Iterator[Finding]:
    """Which cases were added, removed or changed since the scan that --against names.

    The other is taken for this dataset at an earlier time where it is the same folder, or where at least half of its
    cases are still here under their ids. Compressing a file again is no change.

    Fix: Make sure that each change was meant, and save a new report to compare with.
    """
    reference = reference_of(dataset, "changes")
    if reference.changes is None:
        raise Skip(f"{reference.name} is another dataset")
    files = {case.id: case.files[:1] for case in dataset.cases}
    for kind, found in grouped(reference.changes, lambda change: change.kind).items():
        named = list(dict.fromkeys(f"{c.case} ({c.detail})" if c.detail else c.case for c in found))
        count = len({change.case for change in found})
        paths = [path for c in found for path in ([c.path] if c.path else files.get(c.case, ()))]
        yield Finding(
            f"{counted(count, 'case')} {_WORDS[kind]} since {reference.name}: {listed(named, _NAMED)}", *paths
        )
