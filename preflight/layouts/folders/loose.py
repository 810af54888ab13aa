"""Files that pair with nothing, each a case of its own: a folder for each class, one file, or any other folder."""

from collections import Counter, defaultdict

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, Part, data_files, single_array_files
from preflight.layouts.common.foreign import foreign_files
from preflight.layouts.folders.groups import FileGroup, add_groups
from preflight.model.dataset import Dataset
from preflight.model.lists import shown
from preflight.model.plugin import Folder, layout
from preflight.model.volume import Volume

_MOST_VALUES_SHOWN = 20
_MOST_CLASSES_SHOWN = 8
_MOST_AT_THE_TOP = 0.05
_MOST_VERSIONS = 3
_NAMED_APART = 0.9


@layout("class-folders", priority=20)
def class_folders(folder: Folder) -> Dataset | None:
    """As torchvision's ImageFolder reads it, with or without train/ and val/ above."""
    paths = single_array_files(folder)
    inside = [path for path in paths if "/" in path]
    # ImageFolder passes over what lies at the top, such as the figures of a README.
    paths = inside if len(paths) - len(inside) <= _MOST_AT_THE_TOP * len(paths) else paths
    folders = Counter(map(names.parent, paths))
    classes = sorted({names.base(home) for home in folders if names.base(home).lower() not in names.SPLIT_WORDS})
    asked = folder.settings.layout == "class-folders" or folder.settings.label_kind == "classification"
    if foreign_files(folder) or len(classes) < 2 or "" in classes or not (asked or _looks_so(folder, paths, classes)):
        return None
    draft = Draft(folder)
    add_groups(draft, [FileGroup(id, {"": path}) for path, id in names.unique_ids(paths).items()])
    draft.inferred.append(f"classes, from the folders: {shown(classes, _MOST_CLASSES_SHOWN)}")
    draft.inferred.append("if the folders are no classes: --images and --labels, or --layout folder")
    return draft.to_dataset("class-folders", "a folder a class", label_kind="classification", unlabelled=True)


def _looks_so(folder: Folder, paths: list[str], classes: list[str]) -> bool:
    """The same classes under several splits, or folders of pictures that are not named like patients or roles."""
    folders = Counter(map(names.parent, paths))
    if any(map(names.folder_role, classes)) or folders.total() < 2 * len(folders):
        return False
    if len(classes) < len(folders) and all(names.folder_split(home) for home in folders):
        return True
    numbered = len({names.outline(name) for name in classes}) == 1 and not all(len(name) == 1 for name in classes)
    pictures = all(file.format in ("picture", "tiff") for file in folder.files.values())
    above = {names.parent(home) for home in folders}
    return pictures and not numbered and (len(above) == 1 or _are_versions(above, paths, len(classes)))


def _are_versions(above: set[str], paths: list[str], classes: int) -> bool:
    """Folders that each hold every class, such as an augmented copy. A patient's sequences would share their names."""
    if len(above) > _MOST_VERSIONS or len(set(map(names.outline, above))) < len(above):
        return False
    distinct = {(names.parent(names.parent(path)), names.stem(path)) for path in paths}
    return len(set(map(names.parent, paths))) == len(above) * classes and len(distinct) >= _NAMED_APART * len(paths)


@layout("file", priority=5)
def single_file(folder: Folder) -> Dataset | None:
    if folder.names != (folder.target,):
        return None
    draft = Draft(folder)
    certain = _add_arrays(draft, [path for path in folder.names if path in folder.files])
    for case in draft.cases:
        if case.label:
            draft.inferred.append(f"{case.label.key or 'the file'} is a label map{_values(case.label)}")
    return draft.to_dataset("file", "single file", certain=certain, label_kind=looks.label_kind(draft.cases))


@layout("folder", priority=0)
def any_folder(folder: Folder) -> Dataset:
    draft = Draft(folder)
    certain = _add_arrays(draft, data_files(folder))
    if labels := sum(bool(case.labels) for case in draft.cases):
        draft.inferred.append(f"label maps, by their values or names: {labels:,} of {len(draft.cases):,} arrays")
    return draft.to_dataset("folder", "unpaired files", certain=certain)


def _add_arrays(draft: Draft, paths: list[str]) -> bool:
    """Add a case for each array; say whether they are plainly pictures, unlike the many arrays of a container."""
    files = draft.folder.files
    draft.foreign = foreign_files(draft.folder)
    by_folder: dict[str, list[Volume]] = defaultdict(list)
    for path in paths:
        by_folder[names.parent(path)] += files[path].volumes
    label_folders = {folder for folder, volumes in by_folder.items() if looks.mostly_labels(volumes)}
    for path, id in names.unique_ids(paths).items():
        arrays = looks.arrays(files[path])
        for volume in arrays:
            name, part = f"{id}/{volume.key}" if len(arrays) > 1 else id, [Part(path, key=volume.key)]
            is_label = _is_label(volume, names.parent(path) in label_folders)
            draft.add(name, [] if is_label else part, part if is_label else [])
        if not files[path].readable and not arrays:
            draft.add(id, [Part(path)], complete=False)
    return all(len(files[path].volumes) <= 1 for path in paths)


def _is_label(volume: Volume, among_labels: bool) -> bool:
    named = names.names_label(volume.key or names.stem(volume.path))
    return looks.is_label(volume, named=named) or (among_labels and volume.stats.constant)


def _values(label: Volume) -> str:
    values = [f"{found.value:g}" for found in label.stats.classes or ()]
    if len(values) > _MOST_VALUES_SHOWN:
        return f" with {len(values):,} values from {values[0]} to {values[-1]}"
    return f" with the values {', '.join(values)}"
