"""Find all that a layout left out of its cases, and measure how much it explains."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from preflight.layouts.common import names
from preflight.layouts.common.foreign import foreign_files
from preflight.layouts.folders.roles import is_output
from preflight.model.dataset import Dataset
from preflight.model.file import DataFile
from preflight.model.manifest import LeftOut, Stray
from preflight.model.plugin import Folder

_WORTH_WITHOUT_LABEL = 0.25
_WORTH_MISNAMED = 0.75
_STRAY_REASONS = {
    "hidden": "hidden",
    "ambiguous": "another file has the same case and role",
    "unlisted": "not in the manifest",
}


def explained_share(dataset: Dataset, folder: Folder) -> float:
    """From 0 to 1, half by files and half by bytes, so that many small previews do not outweigh a few volumes."""
    worth: dict[str, float] = {}
    misnamed = {gap.case: gap.nearest for gap in dataset.gaps if gap.nearest in folder.files}
    for case in dataset.cases:
        paired = bool(case.images and (case.labels or case.class_labels))
        worth.update(dict.fromkeys(case.files, 1 if paired else _WORTH_WITHOUT_LABEL))
        if not paired and (nearest := misnamed.get(case.id)):
            worth.update(dict.fromkeys((*case.files, nearest), _WORTH_MISNAMED))
    files = folder.files
    by_bytes = sum(share * files[path].size for path, share in worth.items() if path in files)
    return (sum(worth.values()) / max(len(files), 1) + by_bytes / max(sum(f.size for f in files.values()), 1)) / 2


def with_left_out(dataset: Dataset, folder: Folder) -> Dataset:
    """Takes a dataset whose `files` and `unread` are filled in."""
    held = Counter(path for case in dataset.cases for path in case.files)
    given = [item for item in dataset.left_out if item.unit != "file" or item.path not in held]
    stated = {(item.path, item.key) for item in given if item.line is None}
    found = (*_files(dataset, folder, held), *_keys(dataset, held))
    items = [*given, *(item for item in found if (item.path, item.key) not in stated)]
    if not items:
        return replace(dataset, left_out=())
    homes = Counter(home for case in dataset.cases for home in set(map(names.parent, case.files)))

    def placed(item: LeftOut) -> LeftOut:
        home = names.parent(item.path)
        among = item.unit == "file" and home in homes and names.folder_role(names.base(home)) is not None
        return replace(item, among_cases=True) if among else item

    known = {stray.path for stray in dataset.strays}
    unplaced = (item.path for item in items if item.unit == "file" and item.path in dataset.files)
    strays = (Stray(path=path, kind="unplaced", matters=False) for path in unplaced if path not in known)
    return replace(dataset, left_out=tuple(map(placed, items)), strays=(*dataset.strays, *strays))


def _files(dataset: Dataset, folder: Folder, held: Counter[str]) -> Iterator[LeftOut]:
    used = {*held, *dataset.documents, *companions(dataset.files.values())}
    strays = {stray.path: _STRAY_REASONS[stray.kind] for stray in dataset.strays if stray.kind in _STRAY_REASONS}
    meant = {gap.nearest for gap in dataset.gaps}
    if not any(case.images and case.labels for case in dataset.cases):
        wanted = {names.base(gap.expected) for gap in dataset.gaps}
        meant.update(path for path in dataset.files if names.base(path) in wanted)
    strays = dict.fromkeys(filter(None, meant), "probably a missing file under another name") | strays
    yield from _dangling_folders(dataset, held)
    for path, file in dataset.files.items():
        if path in used or file.format == "folder":
            continue
        if path in strays:
            yield LeftOut(path=path, reason=strays[path], kind="reported")
        elif file.format == "pkl":
            yield LeftOut(path=path, reason="a pickle, which is never loaded", kind="aside")
        elif file.format == "dicom" and not file.readable:
            yield LeftOut(path=path, reason="a DICOM file that cannot be read", kind="reported")
        elif file.dicom and (file.dicom.kind == "other" or file.dicom.accessory):
            yield LeftOut(path=path, reason=f"no training data (DICOM {file.dicom.title})", kind="aside")
        elif file.dicom and file.dicom.kind != "picture" and dataset.cases and dataset.layout != "dicom":
            fix = "If training uses them, scan their folder alone or give --layout dicom. If not, use --exclude."
            yield LeftOut(path=path, reason="DICOM beside cases in another format", fix=fix)
        elif dataset.preprocessed:
            yield LeftOut(path=path, reason="not in a configuration of nnU-Net", kind="aside")
        elif is_output(path) or names.stem(path).lower() in names.OUTPUT_WORDS:
            yield LeftOut(path=path, reason="a prediction or a preview, by its name", kind="aside")
        elif folder.settings.images:
            yield LeftOut(path=path, reason="matched by no pattern", fix="Widen the patterns, or use --exclude.")
        else:
            yield LeftOut(path=path, reason=f"no place in the layout {dataset.layout}")
    reported = {path for paths in dataset.foreign.values() for path in paths}
    for name, paths in foreign_files(folder).items() if dataset.unread else ():
        for path in (path for path in paths if path not in used):
            yield LeftOut(
                path=path,
                reason=f"the {name} format is not read",
                kind="reported" if path in reported else "unexplained",
                fix="If training uses them, convert them to the format of the other files. If not, use --exclude.",
            )


def companions(files: Iterable[DataFile]) -> Iterator[str]:
    for file in files:
        yield from (posixpath.normpath(posixpath.join(names.parent(file.path), name)) for name in file.companions)


def _dangling_folders(dataset: Dataset, held: Counter[str]) -> Iterator[LeftOut]:
    """A link without a target does not show what it stood for, so its name must."""
    links = [path for path, file in dataset.files.items() if file.format == "folder"]
    links = [path for path in links if dataset.files[path].problems[0].kind == "broken-link"]
    homes = set(map(names.parent, held)) if links else set()
    homes |= set(map(names.parent, homes))
    outlines = set(map(names.outline, homes))
    for path in links:
        name, split = names.base(path), names.folder_split(path)
        is_data = split in ("train", "val") or names.folder_role(name) or names.outline(path) in outlines
        if is_data and split != "test" and not names.ending(path) and not names.is_output(path):
            reason = "a link to a folder of training data that does not exist"
            yield LeftOut(path=path, reason=reason, kind="named", fix="Mount or restore the target, or fix the link.")
        else:
            yield LeftOut(path=path, reason="a link that leads nowhere", kind="reported")


def _keys(dataset: Dataset, held: Counter[str]) -> Iterator[LeftOut]:
    containers = [file for file in dataset.files.values() if len(file.volumes) > 1 and file.path in held]
    used = {
        (volume.path, volume.key)
        for case in (dataset.cases if containers else ())
        for volume in (*case.images, *case.labels, *case.helpers, case.class_labels)
        if volume
    }
    for volume in (volume for file in containers for volume in file.volumes):
        if volume.key is None or (volume.path, volume.key) in used:
            continue
        if len(volume.shape) < 2 or dataset.preprocessed or names.key_role(volume.key) == "helper":
            yield LeftOut(path=volume.path, key=volume.key, reason="neither an image nor a label", kind="aside")
        else:
            fix = "If training uses them, name them with --image-key or --label-key."
            yield LeftOut(path=volume.path, key=volume.key, reason="not taken for an image or a label", fix=fix)
