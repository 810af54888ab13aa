"""How files and folders are named."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from preflight import Case, Dataset, Finding, Severity, Skip, Stray, case_check, dataset_check, repairs, shell
from preflight_checks.analysis.phrases import counted
from preflight_checks.analysis.roles import has_numbered_files, is_preprocessed
from preflight_checks.analysis.trainers import trainer_of
from preflight_checks.layout.contents import strays_of


@dataset_check("name-hidden")
def no_hidden_files(dataset: Dataset) -> Iterator[Finding]:
    """No hidden file lies where the trainer would take it for a case.

    macOS writes a ._name file beside each file that it copies to a foreign disk or into an archive. nnU-Net lists them
    as cases and fails to read them. Elsewhere this is a note: glob() passes over them, but os.listdir() does not.

    Fix: Delete them: find . -name '._*' -delete
    """
    hidden = strays_of(dataset, "hidden")
    for stray in hidden:
        if stray.matters:
            sidecar = stray.path.rpartition("/")[2].startswith("._")
            message = f"a hidden {'macOS sidecar' if sidecar else 'file'}, which the trainer would list as a case"
            fix = f"Delete them all: {shell.remove_all('._*')}" if sidecar else f"Run: {shell.remove(stray.path)}"
            yield Finding(message, stray.path, fix=fix, repair=_removal(stray.path))
    if passed_over := [stray.path for stray in hidden if not stray.matters]:
        yield Finding(
            f"{counted(len(passed_over), 'hidden file')} left out; a loader that uses os.listdir() would trip on them",
            *passed_over,
            fix=f"Delete what macOS left behind: {shell.in_turn(*map(shell.remove_all, ('.DS_Store', '._*')))}",
            severity=Severity.INFO,
            repair=[removal for path in passed_over if (removal := _removal(path)).level == "safe"],
        )


def _removal(path: str) -> repairs.Repair:
    """Any other hidden file may be the only copy of something."""
    name = path.rpartition("/")[2]
    is_junk = name.startswith("._") or name == ".DS_Store" or "__MACOSX" in path.split("/")
    return repairs.Remove(level="safe" if is_junk else "judged").of(path)


@dataset_check("name-ambiguous", severity=Severity.WARNING)
def one_file_a_role(dataset: Dataset) -> Iterator[Finding]:
    """No two files claim the same role in one case.

    With both case_1.nii and case_1.nii.gz, one is often out of date, and a loader that lists the folder takes both.

    Fix: Keep the one that is current, and move the other out of the dataset.
    """
    for stray in strays_of(dataset, "ambiguous"):
        yield Finding(
            f"stands for the same case and role as {stray.proper}, which was taken; one file is expected",
            stray.path,
            severity=None if stray.matters else Severity.INFO,
            fix=one_file_a_role.fix,
            repair=repairs.Remove() if _content(stray.path, dataset) == _content(stray.proper, dataset) != [] else None,
        )


def _content(path: str | None, dataset: Dataset) -> list[object]:
    file = dataset.files.get(path or "")
    return [(volume.stats.digest, volume.shape, volume.geometry) for volume in file.volumes] if file else []


@dataset_check("name-channel-suffix")
def channel_suffixes(dataset: Dataset) -> Iterator[Finding]:
    """For nnU-Net and nnDetection, images end in a channel number such as _0000, and labels do not.

    They cut the last five characters off every image's name, whatever those are. Without the suffix all cases collapse
    into one; a four-digit case number is taken for a channel.

    Fix: Name images <case>_0000, <case>_0001 and so on, and the label <case>.
    """
    for stray in _numbered_strays(dataset, "channel-suffix"):
        proper = stray.proper or ""
        is_label = proper.rpartition("/")[0].rpartition("/")[2].startswith("labels")
        fault = "a label carries a channel number such as _0000" if is_label else "lacks a channel suffix such as _0000"
        yield _misnamed(
            stray, fault, repairs.Rename(proper, level="safe" if is_label or _is_sure(stray, dataset) else "judged")
        )


def _is_sure(stray: Stray, dataset: Dataset) -> bool:
    """Of several channels, one that is named by a word may have got its number by the order of the alphabet."""
    word = re.split(r"[-_]", stray.path.rpartition("/")[2].partition(".")[0])[-1].lower()
    return (
        len(dataset.channels) < 2
        or (word[-1:].isdigit() and not word[0].isalpha())
        or word in map(str.lower, dataset.channels)
    )


@dataset_check("name-ending")
def file_endings(dataset: Dataset) -> Iterator[Finding]:
    """For nnU-Net and nnDetection, every image and label has the dataset's one file ending, in the same case.

    Files with any other ending are invisible to them, so a case loses its label or drops out of training.

    Fix: Convert the file to the dataset's format. Renaming is enough only where just the letter case differs.
    """
    for stray in _numbered_strays(dataset, "ending"):
        proper = stray.proper or ""
        action = repairs.Rename if stray.path.lower() == proper.lower() else repairs.Convert
        yield _misnamed(
            stray, "has another file_ending than the dataset, and is passed over", action(proper, level="safe")
        )


def _numbered_strays(dataset: Dataset, kind: str) -> list[Stray]:
    if not has_numbered_files(dataset):
        raise Skip("not a raw folder of nnU-Net or nnDetection")
    return strays_of(dataset, kind)


def _misnamed(stray: Stray, fault: str, repair: repairs.Repair) -> Finding:
    message = f"{fault}; expected {(stray.proper or '').rpartition('/')[2]}"
    return Finding(message, stray.path, repair=repair, severity=None if stray.matters else Severity.WARNING)


def _is_raw_v2(dataset: Dataset) -> bool:
    return trainer_of(dataset).named_labels and not is_preprocessed(dataset)


def _nnunet_training_cases(dataset: Dataset) -> list[Case]:
    if not _is_raw_v2(dataset) and not trainer_of(dataset).detects:
        raise Skip("not a raw folder of nnU-Net v2 or nnDetection")
    return [case for case in dataset.cases if not case.test]


@case_check("name-reserved", among=_nnunet_training_cases)
def no_reserved_ids(case: Case, dataset: Dataset) -> Iterator[Finding]:
    """No nnU-Net case id ends in _seg, and no nnDetection id has a dot.

    nnU-Net saves a preprocessed label as <case>_seg, and leaves every file of that form out of its list of cases. Such
    a case is preprocessed and then silently never trained on. nnDetection cuts a label's name at its first dot
    to find its JSON file.

    Fix: Rename the case's images and label.
    """
    if trainer_of(dataset).detects:
        if "." in case.id:
            yield Finding(
                f"the id {case.id} has a dot, so nnDetection looks for {case.id.partition('.')[0]}.json and stops",
                fix=f"Rename the case, for instance to {case.id.replace('.', '_')}, in each of its files.",
            )
    elif case.id.endswith("_seg"):
        yield Finding(
            f"the id {case.id} ends in _seg, so nnU-Net would leave the case out of training",
            fix=f"Rename the case, for instance to {case.id.removesuffix('_seg')}-seg, in each of its files.",
        )


@dataset_check("name-folder")
def folder_name(dataset: Dataset) -> Iterator[Finding]:
    """An nnU-Net dataset's folder is named like Dataset042_Name, and nnDetection's path has no dot.

    nnU-Net finds a dataset by "Dataset" and an id of three digits, and by nothing else. A folder that is plainly a
    working copy, outside nnUNet_raw and under some other name, gets a warning.

    Fix: Rename the folder.
    """
    root = PurePath(dataset.root)
    if trainer_of(dataset).detects:
        if dotted := [part for part in root.parts if "." in part]:
            message = f"the folder {dotted[-1]} on its path has a dot, which nnDetection's own check refuses"
            yield Finding(message, fix="Train from a path without a dot.", severity=Severity.WARNING)
    elif not _is_raw_v2(dataset):
        raise Skip("not a raw folder of nnU-Net v2 or nnDetection")
    elif not re.match(r"Dataset[0-9]{3}(?![0-9])", root.name):
        attempt = re.match(r"(?:dataset|task)[-_ ]?([0-9]{1,9})[-_ ]*(.*)", root.name, re.IGNORECASE)
        number, name = (int(attempt[1]) % 1000, attempt[2]) if attempt else (1, root.name)
        proper = f"Dataset{number:03d}_{name or 'Name'}"
        yield Finding(
            f"the folder is named {root.name}; nnU-Net only finds a dataset named DatasetNNN_Name",
            fix=f"Rename it, with an id that is free: {shell.move(root.name, proper)}",
            severity=None if attempt or root.parent.name.lower() == "nnunet_raw" else Severity.WARNING,
        )
