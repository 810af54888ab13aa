"""Turn files that are grouped by case into cases and gaps, by comparing each case with the others."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, Part
from preflight.model.dataset_settings import several
from preflight.model.manifest import Gap
from preflight.model.volume import Volume

_SAMPLE = 32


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

    @property
    def first(self) -> str:
        return next(iter((*self.images.values(), *self.labels.values(), *self.helpers.values())))


def usual_slots(slotted: Sequence[dict[str, str]]) -> list[str]:
    """The slots that at least half of the cases fill, among those that fill any."""
    counts = Counter(slot for slots in slotted for slot in slots)
    filled = sum(map(bool, slotted))
    return sorted(slot for slot, count in counts.items() if 2 * count >= filled)


def drop_other_grids(draft: Draft, groups: Sequence[FileGroup]) -> None:
    """Take out the images that lie on another grid than the label in most cases: they are no channels."""
    votes: dict[str, list[bool]] = defaultdict(list)
    for group in [group for group in groups if group.labels][:_SAMPLE]:
        label = _volume(draft, next(iter(group.labels.values())))
        for slot, path in group.images.items():
            if label and (image := _volume(draft, path)):
                votes[slot].append(image.spatial_shape == label.spatial_shape)
    off = {slot for slot, fits in votes.items() if 2 * sum(fits) < len(fits)}
    if off and len(off) < len(votes):
        draft.inferred.append(f"not on the label's grid, so taken for no channel: {', '.join(sorted(off))}")
        for group in groups:
            group.images = {slot: path for slot, path in group.images.items() if slot not in off} or group.images


def lack_slots(
    draft: Draft,
    groups: Sequence[FileGroup],
    examples: Sequence[FileGroup],
    role: Literal["image", "label"],
    slots: Sequence[str],
    *,
    certain: bool,
) -> None:
    """Record a gap for each slot that a group does not fill, with the name that the file has in the examples."""
    example_of = {slot: next((group for group in examples if slot in _of(group, role)), None) for slot in slots}
    for group in groups:
        held = _of(group, role)
        kind: Literal["image", "label", "channel"] = "channel" if held and role == "image" else role
        # One gap says that a case has none at all.
        for slot in [slot for slot in slots if slot not in held][: None if held else 1]:
            example = example_of[slot]
            expected = _expected(example, _of(example, role)[slot], group) if example else ""
            sure = certain and not group.test
            draft.lack(
                Gap(kind=kind, case=group.id, expected=expected, beside=group.first, found=(*held,), certain=sure)
            )
            group.complete = False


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


def _of(group: FileGroup, role: str) -> dict[str, str]:
    return group.images if role == "image" else group.labels


def _expected(example: FileGroup, partner: str, group: FileGroup) -> str:
    for theirs, ours in ((example.images, group.images), (example.labels, group.labels)):
        for slot in (slot for slot in ours if slot in theirs):
            return names.analogous(theirs[slot], partner, ours[slot])
    return names.analogous(example.first, partner, group.first)


def _volume(draft: Draft, path: str) -> Volume | None:
    file = draft.folder.files.get(path)
    return looks.only_volume(file) if file else None


def _parts(draft: Draft, paths: dict[str, str], named: bool, key: str | None) -> list[Part]:
    """`key` serves where a file holds several arrays."""
    volumes = {slot: _volume(draft, path) for slot, path in paths.items()}
    return [Part(paths[slot], (named and slot) or None, found.key if found else key) for slot, found in volumes.items()]
