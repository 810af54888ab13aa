"""Find the settings that name nothing in the dataset, whatever its layout."""

from collections.abc import Iterator, Sequence

from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings, several
from preflight.model.errors import did_you_mean
from preflight.model.lists import shown
from preflight.model.manifest import Unmatched

_TABLES = (".csv", ".tsv", ".xlsx", ".json")
_BY_FOLDERS = ("pairs", "case-folders", "class-folders", "patterns", "bids", "folder")


def unmatched_settings(dataset: Dataset, settings: DatasetSettings, exclusions: Sequence[str]) -> tuple[Unmatched, ...]:
    """Those that the layout has found, and the rest. `exclusions` are the patterns that left nothing out."""
    known = {(item.flag, item.value) for item in dataset.unmatched}
    found = (*_patient(dataset, settings), *_keys(dataset, settings)) if dataset.cases else ()
    found += tuple(_for_other_layouts(dataset, settings))
    fix = "Give a name, or a path from the dataset's folder, as in .gitignore."
    found += tuple(
        Unmatched(flag="--exclude", value=p, detail="matches no file", fix=fix, harmless=True) for p in exclusions
    )
    return (*dataset.unmatched, *(item for item in found if (item.flag, item.value) not in known))


def _for_other_layouts(dataset: Dataset, settings: DatasetSettings) -> Iterator[Unmatched]:
    if settings.base_dir and dataset.cases and dataset.layout in _BY_FOLDERS:
        fix = "Give the datalist or the table as the dataset, or leave the setting out."
        yield Unmatched(
            flag="--base-dir", value=settings.base_dir, detail="is for a manifest, and none was used", fix=fix
        )


def _patient(dataset: Dataset, settings: DatasetSettings) -> Iterator[Unmatched]:
    missed = [case.id for case in dataset.cases if not case.patient and not case.test] if settings.patient else []
    if settings.patient and missed:
        some = any(case.patient for case in dataset.cases)
        which = f"{len(missed):,} of {len(dataset.cases):,} cases" if some else "any case"
        yield Unmatched(
            flag="--patient",
            value=settings.patient,
            detail=f"finds no patient in {which}, such as {shown(missed, 2)}",
            fix="Give a regular expression whose first group is the patient in a case's id, such as '^([^_]+)_'.",
            partly=some,
        )


def _keys(dataset: Dataset, settings: DatasetSettings) -> Iterator[Unmatched]:
    """Layouts that go by keys or columns report these themselves; the others would pass over them."""
    if any(gap.kind.endswith("-key") for gap in dataset.gaps):
        return
    if dataset.layout not in ("nnunet", "nndetection") and dataset.documents:
        lists = {split.source for split in dataset.splits} if dataset.layout in _BY_FOLDERS else set()
        if any(path.lower().endswith(_TABLES) and path not in lists for path in dataset.documents):
            return
    for flag, wanted in (("--image-key", settings.image_key), ("--label-key", settings.label_key or ())):
        for key in several(wanted):
            keys = sorted({volume.key for file in dataset.files.values() for volume in file.volumes if volume.key})
            if not any(key.strip("/") in held for held in keys):
                detail = (
                    f"is a key of no file; they have {shown(keys, 8)}" if keys else "names a key, and no file has keys"
                )
                fix = f"Correct it or leave it out.{did_you_mean(key, keys)}"
                yield Unmatched(flag=flag, value=key, detail=detail, fix=fix)
