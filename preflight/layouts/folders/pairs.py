"""Images and masks in any folders, told apart by their values and names and paired by what they share."""

from collections.abc import Callable, Mapping, Sequence

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, single_array_files
from preflight.layouts.common.foreign import foreign_count
from preflight.layouts.folders.groups import (
    FileGroup,
    add_groups,
    drop_other_grids,
    lack_slots,
    lack_structures,
    path_like,
    usual_slots,
)
from preflight.layouts.folders.leftovers import Leftovers
from preflight.layouts.folders.matching import Match, Matcher, family_of
from preflight.layouts.folders.patterns import describe_patterns
from preflight.layouts.folders.roles import sort_roles, without_outputs
from preflight.layouts.folders.targets import assign_masks
from preflight.model.dataset import Dataset
from preflight.model.lists import grouped, majority, shown
from preflight.model.manifest import LeftOut
from preflight.model.plugin import Folder, layout

_MOST_SHOWN = 4
_LOSSY = (".jpg", ".jpeg")
_GUESSES = {"numbers": " by their numbers", "grid": " by their grids"}


@layout("pairs", priority=30)
def pairs(folder: Folder) -> Dataset | None:
    """Predictions and previews take no part, unless nothing pairs without them, as in input/ and output/."""
    paths = single_array_files(folder)
    inputs = without_outputs(paths)
    return _arrange(folder, inputs) or (_arrange(folder, paths) if len(inputs) < len(paths) else None)


def _arrange(folder: Folder, paths: Sequence[str]) -> Dataset | None:
    images, named, unnamed = sort_roles(paths, folder.files)
    stems = set(map(names.stem, images))
    families = [*grouped(named, lambda label: family_of(label, stems)).values(), *filter(None, [unnamed])]
    matches = list(map(Matcher(images, folder.files).match, families))
    match_of = {label: match for match in matches for label in match.images}
    # Labels alone are a dataset too, unless their images are there in a format that preflight does not read.
    only_labels = named and not images and folder.target is None and foreign_count(folder) < len(named)
    if not (match_of or only_labels):
        return None
    draft, called = Draft(folder), set(named)
    groups = _group(draft, match_of, called)
    targets = {path for group in groups for path in group.labels.values()}
    certain = not targets or majority([path in called and not match_of[path].guessed for path in targets])
    wanted = [family for family in families if not targets.isdisjoint(family)] or [max(families, key=len)]
    main = max(matches, key=lambda match: len(targets.intersection(match.images)))
    home_of = _case_folder(groups) if main.way == "folder" else None
    drop_other_grids(draft, groups)
    labels = [path for family in wanted for path in family]
    leftovers = Leftovers(draft, groups, images, labels, main, home_of, certain=certain)
    everyone = [*groups, *leftovers.groups]
    _name_cases(everyone, main, home_of)
    # Suffixes that never meet in one case, such as _left and _right, are no channels.
    if any(len(group.images) > 1 for group in groups):
        imaged = [group for group in everyone if group.images and "" not in group.images]
        channels = usual_slots([group.images for group in imaged])
        lack_slots(draft, imaged, "image", channels, path_like(groups, "image"), certain=certain)
    lack_structures(draft, [group for group in groups if group.labels], path_like(groups, "label"))
    leftovers.record_gaps()
    add_groups(draft, everyone)
    _set_copies_aside(draft, len(groups))
    lone = draft.unaccounted([*named, *unnamed])
    draft.left_out += [LeftOut(path=path, reason="a mask for which no image was found") for path in lone]
    _describe(draft, groups, "pairs" if certain else f"guessed pairs{_GUESSES.get(main.way, '')}")
    title = "paired images and labels"
    return draft.to_dataset("pairs", title, certain=certain, label_kind=looks.label_kind(draft.cases))


def _group(draft: Draft, match_of: Mapping[str, Match], named: set[str]) -> list[FileGroup]:
    """A group for each set of images."""
    found = [match.images[label] for label, match in match_of.items()]
    by_folder = majority([len(set(map(names.parent, images))) > 1 for images in found])
    groups: dict[str, FileGroup] = {}
    links = []
    for label, match in sorted(match_of.items(), key=lambda item: (_is_lossy(item[0]), item[0])):
        images = match.images[label]
        if not (group := next((groups[image] for image in images if image in groups), None)):
            group = FileGroup("")
            for image in sorted(images, key=_is_lossy):
                folder = names.base(names.parent(image)) if by_folder else ""
                draft.fill(group.images, match.channel(image) or folder, image)
                groups[image] = group
        links.append((label, group))
    assign_masks(draft, links, named)
    return sorted({id(group): group for group in groups.values()}.values(), key=lambda group: group.first)


def _is_lossy(path: str) -> bool:
    return path.lower().endswith(_LOSSY)


def _set_copies_aside(draft: Draft, cases: int) -> None:
    """A second file in one case is a mistake. In most cases, it is the dataset in another format."""
    twins = grouped(draft.strays, lambda stray: (names.ending(stray.path), names.ending(stray.proper or "")))
    for (ending, kept), strays in twins.items():
        if ending != kept and 2 * len(strays) > cases > 1:
            paths = {stray.path for stray in strays}
            draft.strays = [stray for stray in draft.strays if stray.path not in paths]
            draft.set_aside(sorted(paths), f"a second copy of a {kept} file, as {ending}")


def _name_cases(groups: Sequence[FileGroup], match: Match, home_of: Callable[[str], str] | None) -> None:
    """Name each case after its first file, and its folder too where names repeat or say nothing."""
    stems = {g.first: match.case(g.first) if next(iter(g.images), "") else names.stem(g.first) for g in groups}
    repeats = home_of or len(set(stems.values())) < len(stems)
    taken: set[str] = set()
    for group in groups:
        home = (home_of or names.parent)(group.first)
        folders = [name for name in home.split("/") if names.identity(name)] if repeats else []
        id = "/".join(folders if home_of and folders else [*folders, stems[group.first]])
        group.id = group.first if id in taken else id
        taken.add(group.id)


def _case_folder(groups: Sequence[FileGroup]) -> Callable[[str], str]:
    """Gives the folder of a file's case: the one at the first depth where all cases have their own."""
    folders = [group.first.split("/")[:-1] for group in groups]
    deepest = max(map(len, folders))
    depth = next((n for n in range(1, deepest) if len({(*f[:n],) for f in folders}) == len(folders) > 1), deepest)
    return lambda path: "/".join(path.split("/")[:-1][:depth])


def _describe(draft: Draft, groups: Sequence[FileGroup], what: str) -> None:
    example = next((group for group in groups if group.labels), None)
    if example:
        images, labels = (" + ".join([*slots.values()][:_MOST_SHOWN]) for slots in (example.images, example.labels))
        draft.inferred.append(f"{what} such as {images} with {labels}")
    if helpers := list({slot: path for group in reversed(groups) for slot, path in group.helpers.items()}.values()):
        draft.inferred.append(f"masks that are not the training target: such as {shown(helpers, _MOST_SHOWN)}")
    describe_patterns(draft, groups)
