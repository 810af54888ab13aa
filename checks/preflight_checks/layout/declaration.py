"""What dataset.json says about the files: required keys, count, ending, channels and reader."""

from collections.abc import Iterator
from typing import Any

from preflight import Dataset, Declaration, Finding, Severity, Skip, dataset_check, repairs
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.roles import NORMALISATIONS, is_preprocessed
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.layout.wording import as_json

_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".gipl", ".png", ".bmp", ".tif", ".tiff")
_DETECTION_KEYS: dict[str, tuple[type, object]] = {
    "task": (str, "Task000_Name"),
    "dim": (int, 3),
    "labels": (dict, {"0": "lesion"}),
    "modalities": (dict, {"0": "CT"}),
}


def declaration_of(dataset: Dataset, applies: bool) -> Declaration:
    if dataset.declaration is None or not applies:
        raise Skip("no dataset.json of nnU-Net was read")
    return dataset.declaration


def _training_ids(dataset: Dataset) -> list[str]:
    return [case.id for case in dataset.cases if not case.test]


def _ending_on_disk(dataset: Dataset) -> str | None:
    """That of most training files. Those with another ending are strays."""
    strays = {stray.path for stray in dataset.strays if stray.kind == "ending"}
    name = next((path for case in dataset.cases for path in case.files if path not in strays), "")
    length = next((len(ending) for ending in _ENDINGS if name.lower().endswith(ending)), 0)
    return (name[-length:] if length else "." + name.rpartition(".")[2]) if name else None


@dataset_check("declaration-keys")
def required_keys(dataset: Dataset) -> Iterator[Finding]:
    """dataset.json has the keys that the trainer needs, in the form of its version.

    nnU-Net v2 needs channel_names, labels, numTraining and file_ending. Files from v1 and the Decathlon say "modality"
    instead, and write labels the other way round. nnDetection needs task, dim, labels and modalities.

    Fix: Put in the entries that the finding gives.
    """
    trainer = trainer_of(dataset)
    declaration = declaration_of(dataset, trainer.named_labels or trainer.detects)
    entries = declaration.entries
    if trainer.detects:
        wrong = {key: like for key, (kind, like) in _DETECTION_KEYS.items() if not isinstance(entries.get(key), kind)}
        if wrong:
            message = (
                f"{listed(list(wrong))}: missing or of the wrong type; nnDetection needs {listed([*_DETECTION_KEYS])}"
            )
            yield Finding(message, declaration.path, fix=f"Add entries like these: {as_json(wrong)}")
        return
    proper = _proper_entries(dataset, declaration)
    faults = {key: "is missing" for key in proper if key not in entries}
    for key in ("channel_names", "labels"):
        if key in entries and not (isinstance(entries[key], dict) and entries[key]):
            faults[key] = f"is {as_json(entries[key], 60)}, not an object"
    if declaration.inverted:
        faults["labels"] = "maps values to names, and v2 wants them the other way round"
    if faults:
        as_in_v1 = declaration.inverted or ("modality" in entries and "channel_names" not in entries)
        changed = {key: value for key, value in proper.items() if key in faults}
        message = "written for nnU-Net v1: " * as_in_v1 + "; ".join(f'"{key}" {fault}' for key, fault in faults.items())
        is_guess = ("channel_names" in faults and not dataset.channels) or (
            "labels" in faults and not entries.get("labels")
        )
        repair = repairs.SetEntries(changed, level="judged" if is_guess else "safe")
        yield Finding(
            message, declaration.path, fix=f"Write these entries: {as_json(changed, 2000)[1:-1]}", repair=repair
        )


def _proper_entries(dataset: Dataset, declaration: Declaration) -> dict[str, Any]:
    labels = {name: values[0] if len(values) == 1 else values for name, values in declaration.labels.items()}
    written = declaration.entries.get("labels")
    if isinstance(written, list):
        labels = {str(name): value for value, name in enumerate(written)}
    if not labels:
        held = {entry.value for case in dataset.cases for label in case.labels for entry in label.stats.classes or ()}
        labels = {f"class {value:.0f}": int(value) for value in sorted(held) if value > 0 and value % 1 == 0}
    # Not "CT" for want of a name: that would choose CT's normalisation for any scan.
    count = max((sum(image.channel_count for image in case.images) for case in dataset.cases), default=1)
    channels = dataset.channels or [f"channel {number}" for number in range(count or 1)]
    return {
        "channel_names": {str(number): name for number, name in enumerate(channels)},
        "labels": {"background": 0, **({n: v for n, v in labels.items() if v != 0} or {"foreground": 1})},
        "numTraining": len(_training_ids(dataset)),
        "file_ending": _ending_on_disk(dataset) or ".nii.gz",
    }


@dataset_check("declaration-count")
def case_count(dataset: Dataset) -> Iterator[Finding]:
    """numTraining is the number of training cases.

    nnU-Net v2's verifier stops on any other number. More to the point, a count that is too high is the only trace of
    cases that were lost in a copy. Other trainers do not read it, so there it is a warning.

    Fix: Restore the cases that are missing, or correct the number.
    """
    declaration = dataset.declaration
    if not declaration or "numTraining" not in declaration.entries or is_preprocessed(dataset):
        raise Skip("no numTraining is declared for these files")
    if any(flaw.path == declaration.path and flaw.kind == "structure" for flaw in dataset.flaws):
        raise Skip("not every case could be made out")
    declared, ids = declaration.entries["numTraining"], _training_ids(dataset)
    is_verified = trainer_of(dataset).named_labels
    if isinstance(listing := declaration.entries.get("training"), list) and not is_verified:
        counts = [len(listing), len(ids)]
    else:
        counts = [len(ids), len(ids) - len({gap.case for gap in dataset.gaps if gap.kind == "image"})]
    some_excluded = dataset.excludes_files and isinstance(declared, int) and declared > max(counts)
    if declared not in counts and not some_excluded:
        yield Finding(
            f"numTraining is {as_json(declared, 40)}; found {counted(min(counts), 'training case')}",
            declaration.path,
            fix=f'If no case was lost, write "numTraining": {min(counts)}.',
            severity=None if is_verified else Severity.WARNING,
            repair=repairs.SetEntries({"numTraining": counts[0]}, level="safe") if min(counts) else None,
        )


@dataset_check("declaration-ending")
def declared_ending(dataset: Dataset) -> Iterator[Finding]:
    """file_ending is the ending of the files, and one that nnU-Net has a reader for.

    With any other ending nnU-Net finds no case at all. It reads .nii.gz, .nii, .nrrd, .mha, .gipl, .png, .bmp and
    .tif, and no JPEG. A reader that overwrite_image_reader_writer names wrongly is passed over with one line of output.

    Fix: Correct file_ending, or convert the files; renaming them is not enough.
    """
    declaration = declaration_of(dataset, trainer_of(dataset).chooses_reader)
    declared, found = declaration.entries.get("file_ending"), _ending_on_disk(dataset)
    if is_preprocessed(dataset) or found is None or "file_ending" not in declaration.entries:
        raise Skip("no raw files, or no file_ending")
    named = declaration.entries.get("overwrite_image_reader_writer", "None")
    is_custom = named != "None" and not (dataset.reader and dataset.reader.name == named)
    if found.lower() not in _ENDINGS and not is_custom:
        message = (
            f"the files end in {found}, and nnU-Net has no reader for that file_ending; it reads {listed(_ENDINGS, 9)}"
        )
        target = ".png" if found.lower() in (".jpg", ".jpeg") else ".nii.gz"
        fix = f'Convert the files to {target}, and write "file_ending": "{target}".'
        yield Finding(message, declaration.path, fix=fix)
    elif declared != found and ("dataset" not in declaration.entries or str(declared).lower() not in _ENDINGS):
        message = f"file_ending is {as_json(declared, 40)}, but the files end in {found}"
        yield Finding(message, declaration.path, repair=repairs.SetEntries({"file_ending": found}, level="safe"))
    if is_custom:
        yield Finding(
            f"overwrite_image_reader_writer is {as_json(named, 60)}, which is none of nnU-Net's own readers",
            declaration.path,
            fix="Unless you added that class to nnU-Net, name one such as SimpleITKIO or NibabelIOWithReorient.",
            severity=Severity.WARNING,
        )


@dataset_check("declaration-channels")
def channel_numbers(dataset: Dataset) -> Iterator[Finding]:
    """The channels are numbered 0, 1, 2 and written in that order.

    nnU-Net picks each channel's normalisation by its place in the file, not by its number, so {"1": "PET", "0": "CT"}
    gives CT's normalisation to the PET. That is a warning; numbers that skip or are no numbers are an error.

    Fix: Write the channels as the finding shows.
    """
    trainer = trainer_of(dataset)
    declaration = declaration_of(dataset, trainer.named_labels or trainer.detects)
    key = trainer.channel_key or ""
    written = declaration.entries.get(key)
    if not isinstance(written, dict) or not written:
        raise Skip("no channels are declared")
    numbers, proper = [str(number).lstrip("0") or "0" for number in written], dict(enumerate(dataset.channels))
    expected, names = [str(number) for number in proper], {str(number): name for number, name in proper.items()}
    is_sure = all(name[:1] and not name.isdecimal() for name in dataset.channels)
    repair = repairs.SetEntries({key: names}, level="safe" if is_sure else "judged")
    if sorted(numbers) != sorted(expected):
        yield Finding(
            f"{key} is numbered {listed(numbers)}; expected {listed(expected)}", declaration.path, repair=repair
        )
    elif not all(isinstance(name, str) for name in written.values()):
        yield Finding(f"{key} is {as_json(written)}; each name must be a text", declaration.path, repair=repair)
    elif numbers != expected and not trainer.detects:
        message = f"{key} is written in the order {listed(numbers)}; nnU-Net assigns normalisation in that order"
        same = [_scheme(name) for name in written.values()] == [_scheme(name) for name in dataset.channels]
        yield Finding(message, declaration.path, repair=repair, severity=Severity.INFO if same else Severity.WARNING)


def _scheme(channel: str) -> str:
    name = channel.casefold()
    return name if name in NORMALISATIONS else "zscore"
