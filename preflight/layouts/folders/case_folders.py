"""A folder for each case, as BraTS, KiTS and TotalSegmentator have."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from preflight.layouts.common import disk, looks, names
from preflight.layouts.common.draft import Draft, Roles, single_array_files
from preflight.layouts.common.foreign import foreign_count
from preflight.layouts.folders import evidence
from preflight.layouts.folders.groups import (
    FileGroup,
    add_groups,
    drop_other_grids,
    lack_slots,
    lack_structures,
    path_like,
    slot_counts,
    usual_slots,
)
from preflight.layouts.folders.patterns import describe_patterns
from preflight.layouts.folders.roles import without_outputs
from preflight.model.dataset import Dataset
from preflight.model.lists import grouped, majority, shown
from preflight.model.plugin import Folder, layout
from preflight.model.volume import Volume

_MOST_CHANNELS = 12
_FEWEST_HELD_OUT = 3
_MOST_SHOWN = 6
_MOST_PLACES = 16
_HELPER_FOLDERS = frozenset({"instances"})

Slots = dict[str, str]


@layout("case-folders", priority=40)
def case_folders(folder: Folder) -> Dataset | None:
    every = single_array_files(folder)
    paths = without_outputs(every) or every
    cases = _gather(paths)
    if not cases or 2 * sum(map(len, cases.values())) < len(paths):
        return None
    roles = _roles(folder, cases)
    if not _fits(folder, cases, roles, len(paths)):
        return None
    draft = Draft(folder)
    repeats = len({names.base(home) for home in cases}) < len(cases)
    groups = {home: _group(home if repeats else names.base(home), slots, roles) for home, slots in cases.items()}
    groups = {home: group for home, group in groups.items() if group.images or group.labels}
    drop_other_grids(draft, list(groups.values()))
    _record_gaps(draft, cases, groups, roles)
    _record_empty_folders(draft, groups, certain=roles.certain)
    add_groups(draft, list(groups.values()))
    channels = usual_slots([group.images for group in groups.values()])
    for what, slots in (("images", channels), ("labels", roles.labels), ("helper masks", roles.helpers)):
        if slots:
            draft.inferred.append(f"{what}: {shown([slot or 'named as the folder' for slot in slots], _MOST_SHOWN)}")
    describe_patterns(draft, list(groups.values()))
    kind = looks.label_kind(draft.cases)
    return draft.to_dataset("case-folders", "a folder a case", certain=roles.certain, label_kind=kind)


def _gather(paths: Sequence[str]) -> dict[str, Slots]:
    """The files of each case's folder, under their names with the case's own name taken out."""
    cases: dict[str, Slots] = defaultdict(dict)
    stems = Counter(map(names.stem, paths))
    for path in paths:
        home = names.parent(path)
        if _is_role_folder(names.base(home)):
            home = names.parent(home)
        if home and not _is_role_folder(names.base(home)) and names.base(home).lower() not in names.SPLIT_WORDS:
            inner = names.parent(path).removeprefix(home).lstrip("/")
            stem = names.stem(path)
            # A name that other cases have too, such as rib_1, holds no case's number.
            case = names.base(home)
            is_shared = stems[stem] > 1 and (case.isdigit() or case.isalpha() or case not in stem)
            slot = names.join(inner, stem.lower() if is_shared else _without_case(stem, case))
            cases[home][slot if slot not in cases[home] else path] = path
    return cases


def _is_role_folder(name: str) -> bool:
    return name.lower() in _HELPER_FOLDERS or (names.folder_role(name) is not None and not names.numbers(name))


def _without_case(stem: str, case: str) -> str:
    stem, case = stem.lower(), case.lower()
    if case in stem and not case.isdigit():
        return stem.replace(case, "", 1).strip("-_. ")
    own = names.numbers(case)
    # A digit within a word, as in t1, names a sequence and not the case.
    numbers = re.compile(r"(?<![a-z0-9])[0-9]+(?![a-z0-9])|[0-9]{2,}|(?<=[a-z]{3})[0-9]")
    return numbers.sub(lambda found: "" if found[0].lstrip("0") in own else found[0], stem).strip("-_. ")


def _roles(folder: Folder, cases: dict[str, Slots]) -> Roles:
    counts = slot_counts(cases.values())
    usual = set(usual_slots(list(cases.values())))
    structures = sorted(slot for slot in counts if names.folder_role(names.parent(slot)) == "label")
    parts = sorted(slot for slot in counts if names.parent(slot) in _HELPER_FOLDERS)
    own = [slot for slot in counts if names.names_label(slot) and slot not in structures and slot not in parts]
    often = max((counts[slot] for slot in own), default=0)
    named = sorted(slot for slot in own if 2 * counts[slot] >= often and (counts[slot] > 1 or often == 1))
    plain = [slot for slot, _ in counts.most_common() if not _is_mask(slot)]
    rest = sorted(usual.intersection(plain))[: 20 * _MOST_CHANNELS] or plain[:1] * (len(plain) <= _MOST_CHANNELS)
    files_of = grouped((item for slots in cases.values() for item in slots.items()), lambda item: item[0])

    def held(slot: str) -> list[Volume]:
        return evidence.volumes((path for _, path in evidence.sample(files_of[slot])), folder.files)

    def holds_masks(slot: str) -> bool:
        return 2 * (evidence.mask_share(held(slot)) or 0) > 1

    # A structure or a finding need not be in most cases.
    repeated = sorted({*rest, *(slot for slot in plain[: 20 * _MOST_CHANNELS] if counts[slot] > 1)})
    masks = [slot for slot in repeated if names.folder_role(slot) != "image" and holds_masks(slot)]
    # Where only masks are in most folders, the images are those that a stopped download left in a few.
    rest = rest if set(rest).difference(masks) else [slot for slot in repeated if slot not in masks] or rest
    masks = masks if set(rest).difference(masks) else []
    best = min(map(names.label_rank, named), default=0)
    targets = [slot for slot in named if names.label_rank(slot) == best]
    # Where no name decides, a map of several classes is the label, and a mask of one region beside it a helper.
    drawn = [slot for slot in masks if not majority([evidence.is_binary(mask) for mask in held(slot)])] or masks
    labels = targets if targets and (best == 0 or not structures) else structures or drawn
    helpers = [slot for slot in (*named, *structures, *parts, *masks) if slot not in labels]
    return Roles([slot for slot in rest if slot not in masks], labels, helpers, labels is not drawn or not drawn)


def _is_mask(slot: str) -> bool:
    return names.names_label(slot) or names.parent(slot) in _HELPER_FOLDERS


def _fits(folder: Folder, cases: dict[str, Slots], roles: Roles, file_count: int) -> bool:
    counts = slot_counts(cases.values())
    holds_all = counts.total() == file_count
    if _holds_series(counts, roles) or _holds_a_role_each(folder, cases, roles):
        return False
    if not roles.images:
        # Labels alone are a download that stopped, unless the images lie in other folders or in another format.
        only_labels = bool(roles.labels) and holds_all and all(map(_is_mask, counts))
        return only_labels and len(cases) > 1 and foreign_count(folder) < len(folder.files)
    masks = {*roles.labels, *roles.helpers, *filter(_is_mask, counts)}
    if 2 * max(counts[slot] for slot in roles.images) < sum(not masks.issuperset(slots) for slots in cases.values()):
        return False  # each case names its images in its own way
    if roles.labels and roles.certain:
        labelled = (slots for slots in cases.values() if not slots.keys().isdisjoint(roles.labels))
        return any(not slots.keys().isdisjoint(roles.images) for slots in labelled)
    # Without a named label, a few folders with many like-named files are rather a folder a role or a class.
    return holds_all and len(cases) >= len(roles.images) + len(roles.labels) + 1 > 2


def _holds_series(counts: Counter[str], roles: Roles) -> bool:
    """Whether a folder holds several pairs, such as a patient's slices or visits, or files that just count up."""
    images = {names.identity(slot) for slot in counts if not _is_mask(slot)} - {()}
    pairs = sum(names.identity(slot) in images for slot in counts if _is_mask(slot))
    numbered = {names.numbers(slot) for slot in roles.images}.intersection(map(names.numbers, roles.labels)) - {()}
    return (
        pairs > 1 or len(numbered) > 2 or len(roles.images) > _MOST_CHANNELS or sum(map(str.isdigit, roles.images)) > 1
    )


def _holds_a_role_each(folder: Folder, cases: dict[str, Slots], roles: Roles) -> bool:
    """Whether what seem to be sequences are masks in half of the folders, which are then no cases."""
    held = ([slots[slot] for slot in roles.images if slot in slots] for slots in evidence.sample([*cases.values()]))
    masks = [evidence.mask_share(evidence.volumes(paths, folder.files)) == 1 for paths in held if paths]
    return not all(masks) and 2 * sum(masks) >= len(masks)


def _group(id: str, slots: Slots, roles: Roles) -> FileGroup:
    images, labels, helpers = (
        {names.base(slot) or slot: slots[slot] for slot in wanted if slot in slots}
        for wanted in (roles.images, roles.labels, roles.helpers)
    )
    return FileGroup(id, images, labels, helpers)


def _record_gaps(draft: Draft, cases: dict[str, Slots], groups: dict[str, FileGroup], roles: Roles) -> None:
    """Compare each case with the others in the same folder, since a validation set may come without labels."""
    everyone, first = list(groups.values()), len(draft.gaps)
    expected = usual_slots([group.labels for group in everyone]) or [""] * bool(roles.labels)
    label_path = path_like(everyone, "label")
    places = grouped(groups, names.parent)
    for place, homes in places.items():
        members = [groups[home] for home in homes]
        labelled = [group for group in members if group.labels]
        if not labelled and roles.labels and _split_of(place, places) in ("val", "test"):
            for group in members:
                group.test = True
        else:
            bare = [group for group in members if not group.labels]
            # Challenges number their test cases on from the training cases.
            held_out = len(bare) >= _FEWEST_HELD_OUT and bare == members[len(labelled) :]
            certain = roles.certain and len(bare) <= len(labelled) and not held_out
            lack_slots(draft, bare, "label", expected, label_path, certain=certain)
            lack_structures(draft, labelled, label_path)
    channels = usual_slots([group.images for group in everyone])
    lack_slots(draft, everyone, "image", channels or [""], path_like(everyone, "image"), certain=roles.certain)
    _point_to_odd_files(draft, first, cases, groups)


def _split_of(place: str, places: Iterable[str]) -> names.SplitRole | None:
    """The word may be joined to the name of another folder of cases, as in LIVERTEST beside LIVER."""
    added = (place.removeprefix(other) for other in islice(places, _MOST_PLACES) if other and place.startswith(other))
    return names.folder_split(place) or names.split_role(map(str.lower, added))


def _record_empty_folders(draft: Draft, groups: dict[str, FileGroup], *, certain: bool) -> None:
    """A folder that is named like the cases beside it and holds none of their files is what a failed copy leaves."""
    places = Counter(map(names.parent, groups))
    for place, count in places.most_common(_MOST_PLACES):
        alike = {names.outline(home): home for home in groups if names.parent(home) == place and groups[home].images}
        for name in _folders_in(draft.folder, place) if count > 1 else ():
            home = names.join(place, name)
            example = None if home in groups or home in places else alike.get(names.outline(home))
            if example and not draft.folder.excluded(home):
                file = groups[example].first.removeprefix(example).replace(names.base(example), name)
                draft.lack("image", name, home + file, home, certain=certain and not groups[example].test)


def _folders_in(folder: Folder, place: str) -> list[str]:
    try:
        return disk.folders_in(folder.root / place)
    except OSError:
        return []


def _point_to_odd_files(draft: Draft, first: int, cases: dict[str, Slots], groups: dict[str, FileGroup]) -> None:
    """Where a case lacks one file and holds one that no other case has, that is the file under another name."""
    counts = slot_counts(cases.values())
    gaps = Counter(gap.case for gap in draft.gaps[first:])
    odd = {group.id: [p for slot, p in cases[home].items() if counts[slot] == 1] for home, group in groups.items()}
    for index, gap in enumerate(draft.gaps[first:], first):
        if gaps[gap.case] == 1 and len(odd[gap.case]) == 1 and odd[gap.case] != [gap.beside]:
            share = evidence.mask_share(evidence.volumes(odd[gap.case], draft.folder.files))
            if share is None or bool(share) == gap.is_label:
                draft.gaps[index] = replace(gap, nearest=odd[gap.case][0])
