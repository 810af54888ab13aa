"""Stacks of samples with a file for each array, such as X_train.npy beside y_train.npy."""

from collections import defaultdict

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, Part, data_files
from preflight.model.dataset import Dataset, Split
from preflight.model.plugin import Folder, layout
from preflight.model.volume import Volume

_MOST_FILES = 64
_ROLE_WORDS = names.KEY_WORDS | {"class", "classes"}


@layout("stacks", priority=59)
def stacked(folder: Folder) -> Dataset | None:
    paths = data_files(folder)
    if len(paths) > _MOST_FILES or folder.settings.image_key or folder.settings.label_key:
        return None
    sets = _sets(folder, paths)
    pairs = [(images[0], labels[0]) for images, labels in sets.values() if images and labels]
    classified = any(looks.are_classes(label, image) and label.shape[0] == image.shape[0] for image, label in pairs)
    roles = {name: names.split_role(name) for name in sets}
    # A file for each patient is no stack, so a split may have only one, unless there is a class for each row.
    one_a_split = None not in roles.values() and len(set(roles.values())) == len(roles) > 1
    if not pairs or not (classified or one_a_split or folder.settings.layout == "stacks"):
        return None
    draft = Draft(folder)
    members: dict[names.SplitRole, list[str]] = defaultdict(list)
    for name, (images, labels) in sets.items():
        if not images:
            continue
        id, role = "_".join(name) or names.stem(images[0].path), roles[name]
        if not labels and role != "test":
            expected = names.analogous(pairs[0][0].path, pairs[0][1].path, images[0].path)
            draft.lack("label", id, expected, images[0].path, certain=False)
        channels, targets = ([Part(array.path, key=array.key) for array in arrays] for arrays in (images, labels))
        if classified:
            draft.add(id, channels, class_labels=labels[0] if labels else None, test=not labels and role == "test")
        else:
            draft.add(id, channels, targets[:1], targets[1:], test=not labels and role == "test")
        if role:
            members[role].append(id)
    source = {case.id: case.files[0] for case in draft.cases}
    for role, ids in members.items() if len(members) > 1 else ():
        draft.splits.append(Split(name=role, source=source[ids[0]], role=role, cases=tuple(ids)))
    kind = "classification" if classified else looks.label_kind(draft.cases)
    return draft.to_dataset("stacks", "a file for each stack", label_kind=kind, unlabelled=classified)


def _sets(folder: Folder, paths: list[str]) -> dict[tuple[str, ...], tuple[list[Volume], list[Volume]]]:
    """The images and the labels whose paths differ only in the words for their role."""
    sets: dict[tuple[str, ...], tuple[list[Volume], list[Volume]]] = defaultdict(lambda: ([], []))
    for path in sorted(paths, key=names.label_rank):
        array = folder.files[path].volume()
        found = names.words(path.removesuffix(names.ending(path)))
        if array and array.rows and not names.is_output(path):
            images, labels = sets[tuple(word for word in found if word not in _ROLE_WORDS)]
            own = names.words(names.stem(path))
            if any(names.key_role(word) == "label" or word.startswith("class") for word in own):
                labels.append(array)
            elif len(array.shape) > 1:
                (labels if names.folder_role(names.base(names.parent(path))) == "label" else images).append(array)
    return {name: arrays for name, arrays in sets.items() if any(arrays)}
