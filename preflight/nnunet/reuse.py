"""nnU-Net reuses a fingerprint without a word. Tell whether the raw data is still what it was made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight.model.dataset import Dataset
from preflight.model.nnunet.preprocessed import Change
from preflight.nnunet.preprocessed.fingerprint import FINGERPRINT, read_fingerprint, unexplained
from preflight.nnunet.preprocessed.raw_digest import RawDigest, difference, load_digest, modified, save_digest
from preflight.reports.delivery import complain


def changes_since_fingerprint(dataset: Dataset, now: RawDigest, folder: Path) -> tuple[Change, ...]:
    before = load_digest(folder)
    return tuple(_against_digest(before, now) if before else _against_fingerprint(dataset, now, folder))


@contextmanager
def keeping_digest(digest: RawDigest, folder: Path, *, unchanged: bool) -> Iterator[None]:
    """Around a run of nnU-Net. Preprocessing that fails or is interrupted leaves its fingerprint too.

    `unchanged` says that the fingerprint which is there already fits the data.
    """
    before = modified(folder / FINGERPRINT)
    try:
        yield
    finally:
        after = modified(folder / FINGERPRINT)
        # An older digest that still holds knows when the data last changed, and not merely when it was touched.
        if after and (after != before or (unchanged and load_digest(folder) is None)):
            try:
                save_digest(digest, folder)
            except OSError as error:
                complain(f"could not save the digest of the raw data in {folder}: {error.strerror or error}")


def _against_digest(before: RawDigest, now: RawDigest) -> Iterator[Change]:
    if before.reader != now.reader:
        yield Change("certain", "dataset.json", f"the reader has changed from {before.reader} to {now.reader}")
    for path, entry in now.files.items():
        if path not in before.files:
            yield Change("certain", path, "has been added", entry.case)
        elif not entry.values:
            continue  # unreadable, which has its own finding; a fresh copy may well be what it was
        elif detail := difference(before.files[path], entry):
            yield Change("certain", path, detail, entry.case)
        elif before.sidecars.get(path) != now.sidecars.get(path):
            yield Change("certain", path, "the spacing in its sidecar has changed", entry.case)
    for path in sorted(before.files.keys() - now.files.keys()):
        yield Change("certain", path, "has been removed", before.files[path].case)


def _against_fingerprint(dataset: Dataset, now: RawDigest, folder: Path) -> list[Change]:
    """For a fingerprint that was made without preflight, which tells shapes and spacings but not values."""
    path = str(folder / FINGERPRINT)
    try:
        fingerprint = read_fingerprint(folder)
    except ValueError as error:
        return [Change("certain", path, str(error))]
    cases = {case.id: case for case in dataset.cases if not case.test and case.images}
    if len(fingerprint) != len(cases):
        return [Change("certain", path, f"holds {len(fingerprint):,} cases, and the dataset has {len(cases):,}")]
    made = modified(folder / FINGERPRINT)
    return list(unexplained(fingerprint, list(cases), cases, dataset.reader)) or [
        Change("newer", name, "has been modified", entry.case)
        for name, entry in now.files.items()
        if entry.modified > made
    ]
