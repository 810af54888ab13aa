"""Images and labels that pair by name: in folders such as images/ and labels/, or by an affix such as _mask."""

from collections import Counter
from collections.abc import Sequence

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, single_array_files
from preflight.layouts.common.foreign import foreign_count
from preflight.layouts.common.lists import grouped
from preflight.layouts.folders.groups import FileGroup, add_groups, drop_other_grids, lack_slots, path_like, usual_slots
from preflight.layouts.folders.leftovers import Leftovers, place_of
from preflight.layouts.folders.matching import Match, Matcher, family_of, labels_among, role_folder, structure_of
from preflight.model.dataset import Dataset
from preflight.model.plugin import Folder, layout

_RARE_SHARE = 0.25


@layout("pairs", priority=30)
def pairs(folder: Folder) -> Dataset | None:
    paths = single_array_files(folder)
    labels, named = labels_among(paths, folder.files)
    images = sorted(set(paths).difference(labels))
    stems = set(map(names.stem, images))
    families = grouped(labels, lambda label: family_of(label, stems))
    matcher = Matcher(images)
    matches = {family: matcher.match(members) for family, members in families.items()}
    ranked = sorted(families, key=lambda family: _rank(family, matches))
    # Labels alone are a dataset too, unless their images are there in a format that preflight does not read.
    only_labels = named and not images and folder.target is None and foreign_count(folder) < len(labels)
    if not ranked or not (matches[ranked[0]].images or only_labels):
        return None
    draft = Draft(folder)
    groups, targets = _group(draft, [(family, matches[family]) for family in ranked])
    certain = named and not any(matches[family].guessed for family in targets)
    drop_other_grids(draft, groups)
    wanted = [label for family in targets or ranked[:1] for label in families[family]]
    leftovers = Leftovers(draft, groups, images, wanted, certain=certain, by_suffix=matches[ranked[0]].by_suffix)
    _name_cases([*groups, *leftovers.groups])
    imaged = [group for group in (*groups, *leftovers.groups) if group.images and "" not in group.images]
    channels = usual_slots([group.images for group in imaged])
    lack_slots(draft, imaged, "image", channels, path_like(groups, "image"), certain=certain)
    leftovers.record_gaps()
    add_groups(draft, [*groups, *leftovers.groups])
    _describe(draft, groups, certain)
    title = "paired images and labels"
    return draft.to_dataset("pairs", title, certain=certain, label_kind=looks.label_kind(draft.cases))


def _rank(family: str, matches: dict[str, Match]) -> tuple[bool, int, int, str]:
    """The training target first: a family that covers a fair share of the images and is named like a target."""
    most = max(len(match.images) for match in matches.values())
    count = len(matches[family].images)
    return 2 * count < most, names.label_rank(family), -count, family


def _group(draft: Draft, matches: Sequence[tuple[str, Match]]) -> tuple[list[FileGroup], list[str]]:
    """A group for each set of images, and the families that are a training target rather than a helper."""
    groups: dict[str, FileGroup] = {}
    image_places: set[str] = set()
    label_folders: set[str] = set()
    targets = []
    for family, match in matches:
        places = {place_of(images[0]) for images in match.images.values()}
        if is_target := bool(places) and image_places.isdisjoint(places):
            targets.append(family)
            label_folders.update(home for home in map(names.parent, match.images) if role_folder(home)[1] == "label")
        image_places |= places
        shared = Counter(images[0] for images in match.images.values())
        structures = 2 * sum(count > 1 for count in shared.values()) > len(shared)
        by_folder = 2 * sum(len(set(map(names.parent, found))) > 1 for found in match.images.values()) > len(shared)
        for label, images in match.images.items():
            if images[0] not in groups:
                groups[images[0]] = _of_images(draft, images, by_suffix=match.by_suffix, by_folder=by_folder)
            group = groups[images[0]]
            # A rare affix in the targets' own folder is a typing error, not another kind of mask.
            is_rare = len(shared) < _RARE_SHARE * len(groups)
            is_typo = is_rare and not group.labels and names.parent(label) in label_folders
            if is_target or is_typo:
                slot = names.stem(label) if match.by_folder else structure_of(label) if structures else ""
                draft.fill(group.labels, slot, label)
            else:
                group.helpers.setdefault(family, label)
    return list(groups.values()), targets


def _of_images(draft: Draft, images: Sequence[str], *, by_suffix: bool, by_folder: bool) -> FileGroup:
    group = FileGroup("")
    for image in images:
        slot = names.cut_suffix(names.stem(image))[1].lower() if by_suffix else ""
        draft.fill(group.images, slot or (names.base(names.parent(image)) if by_folder else ""), image)
    return group


def _name_cases(groups: Sequence[FileGroup]) -> None:
    """Name each case after its first file, and its folder too where names repeat."""
    stems = {}
    for group in groups:
        stem, slot = names.stem(group.first), next(iter(group.images), "")
        stems[group.first] = names.cut_suffix(stem)[0] if slot and names.cut_suffix(stem)[1].lower() == slot else stem
    repeats = len(set(stems.values())) < len(stems)
    taken: set[str] = set()
    for group in groups:
        folders = [name for name in group.first.split("/")[:-1] if names.identity(name)] if repeats else []
        id = "/".join([*folders, stems[group.first]])
        group.id = group.first if id in taken else id
        taken.add(group.id)


def _describe(draft: Draft, groups: Sequence[FileGroup], certain: bool) -> None:
    example = next((group for group in groups if group.labels), None)
    if example:
        images, labels = (" + ".join(list(slots.values())[:4]) for slots in (example.images, example.labels))
        draft.inferred.append(f"{'pairs' if certain else 'guessed pairs'} such as {images} with {labels}")
    if helpers := sorted({family for group in groups for family in group.helpers}):
        draft.inferred.append(f"masks that are not the training target: {', '.join(helpers[:8])}")
