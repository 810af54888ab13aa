"""Every case has its image, its channels and its own label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from preflight import Dataset, Finding, Gap, Severity, Skip, dataset_check, repairs, shell
from preflight_checks.analysis.files import case_ids
from preflight_checks.analysis.phrases import counted, listed
from preflight_checks.layout.wording import severity_of

_UNPAIRED = ("file", "folder")
_NOTHING_PAIRED = "no image and label pairs found"
_WORD = re.compile(r"[0-9]+|[^\W_0-9]+")
_ROLE = re.compile(r"image|label|mask|seg")
_RELATED_SHARE = 0.8


def _gaps(dataset: Dataset, kind: str) -> list[Gap]:
    if not dataset.cases:
        raise Skip("there is no case")
    if dataset.layout in _UNPAIRED:
        raise Skip(_NOTHING_PAIRED)
    return [gap for gap in dataset.gaps if gap.kind == kind]


@dataset_check("pair-label-missing")
def label_missing(dataset: Dataset) -> Iterator[Finding]:
    """Every training image has its label, under the name that the layout expects.

    A loader stops when it draws that case, and one that zips two sorted lists pairs every later image with the wrong
    label. Test images need no label. Where most images of a folder have none, or the pairing is a guess, this is a
    warning.

    Fix: Rename the label if it is there under another name. Otherwise supply it, or move the image out of the set.
    """
    if dataset.unlabelled:
        raise Skip("the dataset has no label maps")
    gone = {gap.case for gap in dataset.gaps if gap.kind == "image" and not gap.nearest}
    gaps = [gap for gap in _gaps(dataset, "label") if gap.case not in gone]
    for gap in _gaps(dataset, "label"):
        if gap.case in gone:
            yield _missing(gap, "label", "Supply the label.", explained_by="pair-image-missing")
    if len(gaps) > 1 and not any(case.labels for case in dataset.cases) and not any(gap.nearest for gap in gaps):
        yield _all_missing(dataset, gaps, "label")
        return
    for gap in gaps:
        if gap.nearest and not gap.listed:
            message = f"its label is missing under the name {gap.expected}; {gap.nearest} seems to be meant"
            fix = f"Rename it: {shell.move(gap.nearest, gap.expected)}"
            yield Finding(
                message,
                gap.beside,
                gap.nearest,
                fix=fix,
                severity=severity_of(gap),
                case=gap.case,
                repair=_renaming(gap),
            )
        else:
            yield _missing(gap, "label", "Supply the label, or move the image out of the training set.")


@dataset_check("pair-image-missing")
def image_missing(dataset: Dataset) -> Iterator[Finding]:
    """Every label has its image, and every image that a manifest names exists.

    Labels are small and often come with the repository, while images are a download of their own that can stop half
    way. Training then crashes, or quietly runs on fewer cases than you think.

    Fix: Download or copy the image, or remove its label and its entry.
    """
    gaps = _gaps(dataset, "image")
    in_every_case = len({gap.case for gap in gaps}) == len(dataset.cases)
    if len(gaps) > 1 and in_every_case and not any(case.images for case in dataset.cases):
        yield _all_missing(dataset, gaps, "image")
        return
    for gap in gaps:
        yield _missing(gap, "image", "Download or copy the image, or remove what is left of the case.")


def _missing(gap: Gap, role: str, fix: str, explained_by: str | None = None) -> Finding:
    if gap.listed:
        where = f"line {gap.line} " if gap.line else ""
        message = f"{where}names the {role} {gap.expected}, which does not exist{_foreign_path(gap.expected)}"
        fix = f"Supply that file, or correct or remove its entry in {gap.beside}."
        if gap.nearest:
            message, fix = f"{message}; {gap.nearest} does", f"Write {gap.nearest} in {gap.beside}."
            if unicodedata.normalize("NFC", gap.nearest) == unicodedata.normalize("NFC", gap.expected):
                message += ", with its accents in another Unicode form"
    else:
        message = f"has no {role}: {gap.expected} is missing" if gap.expected else f"its {role} is missing"
        if gap.nearest:
            message = f"is named unlike the other cases' files: {gap.expected} is missing"
            fix = f"Rename it: {shell.move(gap.nearest, gap.expected)}"
    return Finding(
        message,
        gap.beside,
        fix=fix,
        severity=severity_of(gap),
        case=gap.case,
        explained_by=explained_by,
        repair=_renaming(gap),
    )


def _renaming(gap: Gap) -> repairs.Repair | None:
    """Judged where the names differ in more than spelling, since the file may then be another case's."""
    if not gap.nearest or not gap.expected:
        return None
    if gap.listed:
        return repairs.ReplaceEntry(gap.expected, gap.nearest, level="safe").of(gap.beside)
    (words, ending), (wanted_words, wanted_ending) = map(_words_and_ending, (gap.nearest, gap.expected))
    action = repairs.Rename if ending == wanted_ending else repairs.Convert
    return action(gap.expected, level="safe" if words == wanted_words else "judged").of(gap.nearest)


def _words_and_ending(path: str) -> tuple[list[str], str]:
    stem = path.lower().removesuffix(".gz").rpartition(".")[0]
    return _WORD.findall(stem), path.lower()[len(stem) :]


def _foreign_path(path: str) -> str:
    if re.match(r"/|[a-zA-Z]:[/\\]", path):
        return " (an absolute path, perhaps of another machine)"
    return " (backslashes separate folders only on Windows)" if "\\" in path else ""


def _all_missing(dataset: Dataset, gaps: Sequence[Gap], role: str) -> Finding:
    first = gaps[0]
    such_as = f", such as {first.expected}{_foreign_path(first.expected) * first.listed}" if first.expected else ""
    fix = f"Download the {role}s and put them in place; some datasets ship them apart."
    if first.listed:
        fix = f"Download the {role}s, or correct the paths. If a datalist starts from another folder, give --base-dir."
    home, _, name = first.expected.rpartition("/")
    taken = case_ids(dataset)
    if home and (found := next((p for p in dataset.files if p.endswith(f"/{name}") and p not in taken), None)):
        fix = f"{found} exists. If its folder holds the {role}s, it must be {home}."
    return Finding(
        f"the {role} is missing for all {counted(len({gap.case for gap in gaps}), 'case')}{such_as}",
        *(gap.beside for gap in gaps),
        fix=fix,
        severity=Severity.ERROR if any(gap.certain for gap in gaps) else Severity.WARNING,
        explained_by="setting-unmatched" if any(item.flag == f"--{role}s" for item in dataset.unmatched) else None,
    )


@dataset_check("pair-channel-missing")
def channel_missing(dataset: Dataset) -> Iterator[Finding]:
    """Every case has a file for each channel that is declared, or that the other cases have.

    nnU-Net only counts the files, and takes them in sorted order: a case with _0000 and _0002 passes its verifier and
    feeds the network the wrong channel.

    Fix: Supply the channel, or renumber the files. If no case has it, take it out of the declared channels.
    """
    gaps = _gaps(dataset, "channel")
    training = sum(not case.test for case in dataset.cases)
    if training > 1 and len({gap.case for gap in gaps if gap.certain}) == training and dataset.channels:
        first = gaps[0]
        fix = f"Supply the files, such as {first.expected}, or declare only the channels that exist."
        yield Finding(
            f"all {training:,} cases lack a channel: they have {listed(first.found)}, and "
            f"{counted(len(dataset.channels), 'channel')} declared ({listed(dataset.channels)}) count from 0000",
            *(gap.beside for gap in gaps),
            fix="Renumber the files of each case from 0000, in their present order." if first.nearest else fix,
            repair=_renumbering(gaps, len(dataset.channels), "safe"),
        )
        return
    for gap in gaps:
        message = f"the channel {gap.expected} is missing; the case has {listed(gap.found)}"
        fix = "Supply the missing channel, or take the case out."
        repair = [*_renumbering([gap], len(dataset.channels), "judged")]
        if repair[1:]:
            fix = "Renumber its files from 0000, in their present order, if they are those channels."
        elif gap.nearest:
            fix = f"Renumber it, if it is that channel: {shell.move(gap.nearest, gap.expected)}"
        yield Finding(
            message, gap.nearest or gap.beside, fix=fix, severity=severity_of(gap), case=gap.case, repair=repair
        )


def _renumbering(gaps: Sequence[Gap], channels: int, level: repairs.Level) -> Iterator[repairs.Repair]:
    """Where the numbers count from 1, moving only the last file to 0000 would change the order of the channels."""
    for gap in {gap.case: gap for gap in gaps if gap.nearest and len(gap.found) == channels}.values():
        if named := re.fullmatch(r"(.*_)[0-9]{4}(\..*)", gap.expected):
            for number, own in enumerate(gap.found):
                if own != (wanted := f"{number:04d}"):
                    yield repairs.Rename(named[1] + wanted + named[2], level=level).of(named[1] + own + named[2])


@dataset_check("pair-none", severity=Severity.WARNING)
def nothing_paired(dataset: Dataset) -> Iterator[Finding]:
    """The images were paired with labels, or the dataset is known to have none.

    Every file is read either way, but nothing that compares a label with its image can run. For a single file, and
    for a manifest that lists images alone, only the verdict line says so.

    Fix: Describe the files with --images and --labels, or --image-key and --label-key. If there are no labels, say so
    with --label-kind none.
    """
    if dataset.unlabelled or not dataset.cases:
        raise Skip("the dataset has no label maps" if dataset.cases else "there is no case")
    if any(case.images and case.labels for case in dataset.cases):
        return
    if dataset.layout == "folder" or (dataset.layout in ("case-folders", "keys") and not dataset.gaps):
        keyed = any(len(file.volumes) > 1 for file in dataset.files.values())
        how = (
            "--image-key and --label-key" if keyed else "--images 'scans/{case}.nii.gz' --labels 'masks/{case}.nii.gz'"
        )
        yield Finding(
            f"nothing was paired: {counted(len(dataset.files), 'file')} read, and no image with a label among them",
            fix=f"Say where they are, as in {how}. If there are no labels, give --label-kind none.",
        )
    raise Skip(_NOTHING_PAIRED, unchecked="labels")


@dataset_check("pair-names", severity=Severity.WARNING)
def names_agree(dataset: Dataset) -> Iterator[Finding]:
    """No case of a manifest has the label that is named after another case's image.

    A datalist that is made by zipping two unsorted folder listings pairs images with the wrong labels, and where all
    have one shape nothing else notices. For folders that preflight paired itself, a note says if sorting the two
    listings would pair them otherwise.

    Fix: Pair each image with the label of the same id, never by the order of two lists.
    """
    pairs = [(case.id, case.images[0].path, case.label.path) for case in dataset.cases if case.images and case.label]
    pairs = [(id, image, label) for id, image, label in pairs if image != label]
    if len(pairs) < 2:
        raise Skip("fewer than two pairs of files")
    if dataset.layout in ("pairs", "patterns"):
        yield from _sorted_otherwise(pairs)
    elif dataset.layout in ("datalist", "decathlon", "nnunet"):
        yield from _crossed(pairs)


def _sorted_otherwise(pairs: Sequence[tuple[str, str, str]]) -> Iterator[Finding]:
    label_of = {image: label for _, image, label in pairs}
    zipped = zip(sorted(label_of), sorted(label_of.values()), strict=True)
    if wrong := [(image, label) for image, label in zipped if label_of[image] != label]:
        yield Finding(
            f"zipping the sorted file lists would pair it with {wrong[0][1]} instead of {label_of[wrong[0][0]]}, "
            f"and get {len(wrong):,} of {len(pairs):,} pairs wrong",
            wrong[0][0],
            fix="Make sure that the loader pairs by name, or pad the numbers with zeros.",
            severity=Severity.INFO,
        )


def _crossed(pairs: Sequence[tuple[str, str, str]]) -> Iterator[Finding]:
    images, labels = _varying([image for _, image, _ in pairs]), _varying([label for _, _, label in pairs])
    repeats = Counter(images)
    image_of = {mark: image for mark, (_, image, _) in zip(images, pairs, strict=True) if repeats[mark] == 1}
    # Names that come from two unrelated numberings say nothing.
    if sum(mark in image_of for mark in labels) / len(labels) < _RELATED_SHARE:
        return
    for (id, image, label), own, mark in zip(pairs, images, labels, strict=True):
        if mark != own and mark in image_of:
            message = f"is listed with the label {label}, which is named after {image_of[mark]}"
            yield Finding(message, image, label, case=id)


def _varying(paths: Sequence[str]) -> list[tuple[str, ...]]:
    """The words and numbers of each path that not all paths have and that name no role."""
    words = [_WORD.findall(path.lower()) for path in paths]
    shared = set(words[0]).intersection(*words)
    return [tuple(w.lstrip("0") for w in found if w not in shared and not _ROLE.match(w)) for found in words]
