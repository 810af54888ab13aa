"""What dataset.json says about the files: required keys, count, ending, channels and reader."""

from collections.abc import Iterator
from typing import Any

from preflight import Dataset, Declaration, Finding, Severity, Skip, dataset_check, repairs
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.analysis.roles import NORMALISATIONS, is_preprocessed
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.layout.wording import as_json

_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".gipl", ".png", ".bmp", ".tif", ".tiff")
_READER_KEY = "overwrite_image_reader_writer"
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
    instead, and write labels the other way round; v1 lists its test cases as bare paths. nnDetection needs task, dim,
    labels, modalities and test_labels, with numbers in quotes as keys.

    Fix: Put in the entries that the finding gives.
    """
    trainer = trainer_of(dataset)
    declaration = declaration_of(dataset, trainer.own_readers or trainer.detects)
    entries = declaration.entries
    if trainer.detects:
        yield from _detection_keys(declaration)
        return
    if not trainer.named_labels:
        if isinstance(tests := entries.get("test"), list) and not all(isinstance(entry, str) for entry in tests):
            message = '"test" is a list of objects, and the verifier of nnU-Net v1 crashes unless it is one of paths'
            yield Finding(message, declaration.path, fix='Write it as "test": ["./imagesTs/case_1.nii.gz", ...].')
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


def _detection_keys(declaration: Declaration) -> Iterator[Finding]:
    entries, path = declaration.entries, declaration.path
    wrong = {key: like for key, (kind, like) in _DETECTION_KEYS.items() if not isinstance(entries.get(key), kind)}
    if "test_labels" not in entries:
        wrong["test_labels"] = False
    if wrong:
        needed = listed([*_DETECTION_KEYS, "test_labels"], 5)
        message = f"{listed(list(wrong))}: missing or of the wrong type; nnDetection needs {needed}"
        yield Finding(message, path, fix=f"Add entries like these: {as_json(wrong)}")
    for key in ("labels", "modalities"):
        if key not in wrong and not all(isinstance(part, str) for pair in entries[key].items() for part in pair):
            proper = {str(number): str(name) for number, name in entries[key].items()}
            message = f"{key} has a key or a name that is no text, which nnDetection refuses"
            repair = repairs.SetEntries({key: proper}, level="safe")
            yield Finding(message, path, fix=f"Put them in quotes: {as_json(proper)}", repair=repair)
    if not isinstance(target := entries.get("target_class"), int | None):
        message = f"target_class is {as_json(target, 40)}, and nnDetection takes only a number"
        yield Finding(message, path, fix="Write the number of that class without quotes, or leave it empty.")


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
        raise Skip("not every case could be made out", applies=True)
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
    .tif, and no JPEG; older releases read fewer, and `preflight nnunet plan` asks the installed one. A reader that
    overwrite_image_reader_writer names wrongly is passed over with one line of output.

    Fix: Correct file_ending, or convert the files; renaming them is not enough.
    """
    declaration = declaration_of(dataset, trainer_of(dataset).chooses_reader)
    declared, found = declaration.entries.get("file_ending"), _ending_on_disk(dataset)
    if is_preprocessed(dataset) or found is None or "file_ending" not in declaration.entries:
        raise Skip("no raw files, or no file_ending")
    named, installed = declaration.entries.get(_READER_KEY, "None"), declaration.readers
    endings = list(dict.fromkeys(end for ends in installed.values() for end in ends)) if installed else _ENDINGS
    is_named = isinstance(named, str) and named != "None"
    is_found = is_named and (named in installed if installed else bool(dataset.reader and dataset.reader.name == named))
    may_be_found = is_found or (is_named and not installed)
    is_lossy = found.lower() in (".jpg", ".jpeg")
    if found.lower() not in endings and (not may_be_found or (is_lossy and dataset.reader)):
        whose = "the installed nnU-Net" if installed else "nnU-Net"
        message = f"the files end in {found}, and {whose} has no reader for that file_ending; it reads "
        target = ".png" if is_lossy else ".nii.gz"
        fix = f'Convert the files to {target}, and write "file_ending": "{target}".'
        yield Finding(
            message + listed(endings, 9), declaration.path, fix=fix, repair=_conversions(dataset, found, target)
        )
    elif declared != found and ("dataset" not in declaration.entries or str(declared).lower() not in endings):
        message = f"file_ending is {as_json(declared, 40)}, but the files end in {found}"
        yield Finding(message, declaration.path, repair=repairs.SetEntries({"file_ending": found}, level="safe"))
    if not isinstance(named, str):
        message = f"{_READER_KEY} is {as_json(named, 60)}, and nnU-Net crashes when it looks for a class of that name"
        repair = repairs.SetEntries({_READER_KEY: None}, level="safe")
        yield Finding(message, declaration.path, fix=f'Remove "{_READER_KEY}", or name a reader.', repair=repair)
    elif is_named and not is_found:
        known = listed(list(installed), 9) if installed else "SimpleITKIO or NibabelIOWithReorient"
        whose = "the installed nnU-Net's" if installed else "nnU-Net's own"
        yield Finding(
            f"{_READER_KEY} is {as_json(named, 60)}, which is none of {whose} readers",
            declaration.path,
            fix=f"{'Name' if installed else 'Unless you added that class to nnU-Net, name'} one such as {known}.",
            severity=Severity.WARNING,
        )


def _conversions(dataset: Dataset, ending: str, wanted: str) -> list[repairs.Repair]:
    paths = [path for case in dataset.cases for path in case.files if path.endswith(ending)]
    return [
        *(repairs.Convert(path.removesuffix(ending) + wanted, level="safe").of(path) for path in paths),
        repairs.SetEntries({"file_ending": wanted}, level="safe"),
    ]


@dataset_check("declaration-reader")
def reader_fits(dataset: Dataset) -> Iterator[Finding]:
    """The reader that nnU-Net will use takes the format, the axes and the colours of the files.

    It is the one that overwrite_image_reader_writer names, else the first for the file ending. So .tiff means 3D, and
    2D pictures must end in .tif. No reader takes grey with alpha, or a 3D TIFF with several channels.

    Fix: Name the reader that the finding gives, or convert the files.
    """
    declaration = declaration_of(dataset, trainer_of(dataset).chooses_reader)
    named, reader = declaration.entries.get(_READER_KEY, "None"), dataset.reader
    if reader is None or (named != reader.name and named not in ("None", None) and not declaration.readers):
        raise Skip("the reader is not known")
    if named != reader.name and isinstance(named, str) and named in (declaration.readers or ()):
        raise Skip(f"{named} is not one of nnU-Net's own readers")
    for reason in dict.fromkeys(reader.misfits.values()):
        paths = [path for path, found in reader.misfits.items() if found == reason]
        fix = "Save each channel as a file of its own, without alpha, and all files in one format and rank."
        if reader.alternative:
            fix = f'Write "{_READER_KEY}": "{reader.alternative}" in dataset.json.'
        if reader.alternative == "NaturalImage2DIO" and named != reader.name:
            fix = f'Rename the files to .tif and write "file_ending": ".tif". Or: {fix}'
        why = f"that {_READER_KEY} names" if named == reader.name else "for this file ending"
        repair = repairs.SetEntries({_READER_KEY: reader.alternative}, level="safe") if reader.alternative else None
        message = f"{reader.name}, the reader {why}, {reason} ({counted(len(paths), 'file')})"
        yield Finding(message, *paths, fix=fix, repair=repair and repair.of(declaration.path))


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
