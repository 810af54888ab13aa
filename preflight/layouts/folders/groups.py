"""Turn files that are grouped by case into cases and gaps, by comparing each case with the others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, GapKind, Part
from preflight.model.dataset_settings import several
from preflight.model.manifest import LeftOut

Role = Literal["image", "label"]

_SAMPLE = 32
_MOST_WITHOUT = 0.1


@dataclass
class FileGroup:
    """The files of one case, each under its slot: the channel or structure that it stands for."""

    id: str
    images: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    helpers: dict[str, str] = field(default_factory=dict)
    test: bool = False
    complete: bool = True
    patient: str | None = None

    def slots(self, role: Role) -> dict[str, str]:
        return self.images if role == "image" else self.labels

    @property
    def masks(self) -> tuple[str, ...]:
        return (*self.labels.values(), *self.helpers.values())

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.images.values(), *self.masks)

    @property
    def first(self) -> str:
        return next(iter((self.images or self.labels or self.helpers).values()))


PathOf = Callable[[FileGroup, str], str]
"""The path that a case's file in a slot should have."""


def slot_counts(slotted: Iterable[dict[str, str]]) -> Counter[str]:
    """How many cases fill each slot."""
    return Counter(slot for slots in slotted for slot in slots)


def usual_slots(slotted: Sequence[dict[str, str]]) -> list[str]:
    """The slots that at least half of the cases fill, among those that fill any."""
    counts = slot_counts(slotted)
    filled = sum(map(bool, slotted))
    return sorted(slot for slot, count in counts.items() if 2 * count >= filled)


def drop_other_grids(draft: Draft, groups: Sequence[FileGroup]) -> None:
    """Take out the images that lie on another grid than the label in most cases: they are no channels."""
    votes: dict[str, list[bool]] = defaultdict(list)
    for group in [group for group in groups if group.labels][:_SAMPLE]:
        label = looks.only_volume(draft.folder.files[next(iter(group.labels.values()))])
        for slot, path in group.images.items():
            if label and (image := looks.only_volume(draft.folder.files[path])):
                votes[slot].append(image.spatial_shape == label.spatial_shape)
    off = {slot for slot, fits in votes.items() if 2 * sum(fits) < len(fits)}
    if off and len(off) < len(votes):
        draft.inferred.append(f"not on the label's grid, so taken for no channel: {', '.join(sorted(off))}")
        for group in groups:
            if kept := {slot: path for slot, path in group.images.items() if slot not in off}:
                dropped = (path for slot, path in group.images.items() if slot in off)
                draft.left_out += [
                    LeftOut(path=path, reason="not on its label's grid", kind="aside") for path in dropped
                ]
                group.images = kept


def lack_slots(
    draft: Draft, groups: Sequence[FileGroup], role: Role, slots: Collection[str], path_of: PathOf, *, certain: bool
) -> None:
    """Record a gap for each slot that a group does not fill."""
    for group in groups:
        held = group.slots(role)
        kind: GapKind = "channel" if held and role == "image" else role
        # One gap says that a case has none at all.
        for slot in [slot for slot in slots if slot not in held][: None if held else 1]:
            sure = certain and not group.test
            draft.lack(kind, group.id, draft.if_free(path_of(group, slot)), group.first, found=(*held,), certain=sure)
            group.complete = False


def lack_structures(draft: Draft, groups: Sequence[FileGroup], path_of: PathOf) -> None:
    """Where nearly all cases have the same masks, note those that lack one. It may lie outside the scan."""
    counts = Counter(slot for group in groups for slot in group.labels if slot)
    least = len(groups) - max(1, _MOST_WITHOUT * len(groups))
    fixed = sorted(slot for slot, count in counts.items() if count >= least and count > 1)
    if 2 * len(fixed) > len(counts):
        lack_slots(draft, groups, "label", fixed, path_of, certain=False)


def path_like(examples: Sequence[FileGroup], role: Role) -> PathOf:
    """Names a missing file after the first example that has it."""
    example_of = {slot: group for group in reversed(examples) for slot in group.slots(role)}

    def path_of(group: FileGroup, slot: str) -> str:
        if not (example := example_of.get(slot)):
            return ""
        sides = ((example.images, group.images), (example.labels, group.labels))
        shared = ((theirs[own], ours[own]) for theirs, ours in sides for own in ours if own in theirs)
        model, path = next(shared, (example.first, group.first))
        return names.analogous(model, example.slots(role)[slot], path)

    return path_of


def add_groups(draft: Draft, groups: Sequence[FileGroup]) -> None:
    settings = draft.folder.settings
    image_key = next(iter(several(settings.image_key)), None)
    named_images = any(len(group.images) > 1 for group in groups)
    named_labels = any(len(group.labels) > 1 for group in groups)
    for group in groups:
        draft.add(
            group.id,
            _parts(draft, group.images, named_images, image_key),
            _parts(draft, group.labels, named_labels, settings.label_key),
            _parts(draft, group.helpers, True, None),
            complete=group.complete,
            test=group.test,
            patient=group.patient,
        )


def _parts(draft: Draft, paths: dict[str, str], named: bool, key: str | None) -> list[Part]:
    """`key` serves where a file holds several arrays."""
    volumes = {slot: looks.only_volume(draft.folder.files[path]) for slot, path in paths.items()}
    return [Part(paths[slot], (named and slot) or None, found.key if found else key) for slot, found in volumes.items()]
