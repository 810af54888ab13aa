"""A folder for each class, as torchvision's ImageFolder reads it, with or without train/ and val/ above."""

from collections import Counter

from preflight.layouts.common import names
from preflight.layouts.common.draft import Draft, single_array_files
from preflight.layouts.common.foreign import foreign_files
from preflight.layouts.folders.groups import FileGroup, add_groups
from preflight.model.dataset import Dataset
from preflight.model.plugin import Folder, layout

_MOST_SHOWN = 8


@layout("class-folders", priority=20)
def class_folders(folder: Folder) -> Dataset | None:
    paths = single_array_files(folder)
    folders = Counter(map(names.parent, paths))
    classes = sorted({names.base(home) for home in folders if names.base(home).lower() not in names.SPLIT_WORDS})
    asked = folder.settings.layout == "class-folders" or folder.settings.label_kind == "classification"
    if foreign_files(folder) or len(classes) < 2 or "" in classes or not (asked or _looks_so(folder, folders, classes)):
        return None
    draft = Draft(folder)
    add_groups(draft, [FileGroup(id, {"": path}) for path, id in names.unique_ids(paths).items()])
    more = f" and {len(classes) - _MOST_SHOWN:,} more" if len(classes) > _MOST_SHOWN else ""
    draft.inferred.append(f"classes, from the folders: {', '.join(classes[:_MOST_SHOWN])}{more}")
    return draft.to_dataset("class-folders", "a folder a class", label_kind="classification", unlabelled=True)


def _looks_so(folder: Folder, folders: Counter[str], classes: list[str]) -> bool:
    """The same classes under several splits, or folders of pictures that are not named like patients or roles."""
    if any(map(names.folder_role, classes)) or folders.total() < 2 * len(folders):
        return False
    if len(classes) < len(folders):
        return all(names.folder_split(home) for home in folders)
    numbered = len({names.outline(name) for name in classes}) == 1 and not all(len(name) == 1 for name in classes)
    pictures = all(file.format in ("picture", "tiff") for file in folder.files.values())
    return pictures and not numbered and len({names.parent(home) for home in folders}) == 1
