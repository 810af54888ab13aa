"""BIDS, with masks under derivatives/ that pair with their source images by entities."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, single_array_files
from preflight.layouts.folders.groups import FileGroup, add_groups
from preflight.layouts.folders.patterns import describe_patterns
from preflight.model.dataset import Dataset
from preflight.model.lists import grouped
from preflight.model.plugin import Folder, layout

_MASK_SUFFIXES = frozenset({"dseg", "probseg", "softseg", "roi", "lesion"})
_ABOUT_THE_MASK = frozenset({"seg", "label", "labels", "desc", "atlas", "lesion", "mask", "rater"})
_GRID = ("space", "res")
_OF_A_FAMILY = _ABOUT_THE_MASK.union(_GRID) - {"label"}
_INSIDE_A_DATASET = re.compile(r"(?:^|/)(?:derivatives/|(?:(?:raw|rawdata|sourcedata)/)?sub-)")
_MOST_SHIFT_VOXELS = 0.5


@dataclass(frozen=True)
class _File:
    path: str
    entities: dict[str, str]
    suffixes: list[str]
    """One by the standard; older masks put the source's suffix before their own, as in _T1w_seg."""

    @classmethod
    def of(cls, path: str) -> "_File":
        pieces = [piece.partition("-") for piece in names.stem(path).split("_")]
        entities = {key: value for key, dash, value in pieces if dash and (key, value) != ("space", "orig")}
        return cls(path, entities, [key for key, dash, _ in pieces if not dash])

    @property
    def session(self) -> tuple[str, str | None]:
        return self.entities["sub"], self.entities.get("ses")

    @property
    def root(self) -> str:
        """The folder of its dataset, which raw data and derivatives share."""
        return _INSIDE_A_DATASET.split(self.path, maxsplit=1)[0]

    @property
    def is_mask(self) -> bool:
        last = names.stem(self.path).rpartition("_")[2]
        return last.partition("-")[0] in _MASK_SUFFIXES or names.names_label(last)

    @property
    def family(self) -> str:
        """Masks that differ only in their case and their structure."""
        pipeline = re.search(r"derivatives/(?!sub-)([^/]+)/", self.path)
        about = [f"{key}-{value}" for key, value in self.entities.items() if key in _OF_A_FAMILY]
        return names.join(pipeline[1] if pipeline else "", "_".join([*about, *self.suffixes[-1:]]))


@layout("bids", priority=60)
def bids(folder: Folder) -> Dataset | None:
    paths = single_array_files(folder) if any("sub-" in name for name in folder.names) else []
    files = [_File.of(path) for path in paths if re.search(r"(^|/)sub-[^/_]+/(.*/)?sub-[^/]+$", path)]
    if not files or not (folder.settings.layout == "bids" or _is_bids(folder, files, paths)):
        return None
    draft, datasets, groups = Draft(folder), _datasets(files), []
    for root, own in datasets.items():
        # Each dataset counts its subjects from 1.
        groups += _arrange(draft, own, f"{root}/" if root and len(datasets) > 1 else "")
    add_groups(draft, groups)
    draft.set_aside((file.path for file in files), "no training label was drawn on it")
    draft.inferred = list(dict.fromkeys(draft.inferred))
    describe_patterns(draft, groups)
    return draft.to_dataset("bids", "BIDS", patients_known=True, label_kind=looks.label_kind(draft.cases))


def _is_bids(folder: Folder, files: Sequence[_File], paths: Sequence[str]) -> bool:
    """Not where the only labels lie outside the subjects' folders, for another layout to pair."""
    described = any(names.base(path) == "dataset_description.json" for path in folder.names)
    outside = set(paths).difference(file.path for file in files)
    labels = sum(map(names.names_label, outside))
    if 2 * labels >= len({file.session for file in files}) and not any(file.is_mask for file in files):
        return False
    return described or any("derivatives/" in file.path for file in files)


def _datasets(files: Sequence[_File]) -> dict[str, list[_File]]:
    """Masks may be kept as a dataset of their own, beside the one with their images."""
    datasets = grouped(files, lambda file: file.root)
    imaged = [root for root, own in datasets.items() if not all(file.is_mask for file in own)]
    return {imaged[0]: list(files)} if len(imaged) == 1 else datasets


def _arrange(draft: Draft, files: Sequence[_File], prefix: str) -> list[FileGroup]:
    images, masks = [file for file in files if not file.is_mask], [file for file in files if file.is_mask]
    first = len(draft.gaps)
    groups = _pair(draft, images, masks) if masks else [_group([image]) for image in images if "/anat/" in image.path]
    groups = groups or [_group([image]) for image in images]
    for group in groups:
        group.id, group.patient = prefix + group.id, f"{prefix}{group.patient}"
    draft.gaps[first:] = [replace(gap, case=prefix + gap.case) for gap in draft.gaps[first:]]
    return groups


def _pair(draft: Draft, images: Sequence[_File], masks: Sequence[_File]) -> list[FileGroup]:
    sessions = grouped(sorted(images, key=lambda image: "derivatives/" in image.path), lambda image: image.session)
    sources = {mask.path: _sources(draft, mask, sessions.get(mask.session, ())) for mask in masks}
    counts = Counter(mask.family for mask in masks)
    found = {mask.family for mask in masks if sources[mask.path]}
    target = min(counts, key=lambda family: (family not in found, _rank(family), -counts[family], family))
    helpers = ", ".join(sorted({*counts} - {target}))
    draft.inferred.append(f"labels: {target}" + f"; helper masks: {helpers}" * (len(counts) > 1))
    groups: dict[str, FileGroup] = {}
    for mask in sorted(masks, key=lambda mask: mask.family != target):
        if own := sources[mask.path]:
            group = groups.setdefault(own[0].path, _group(own))
            slots = group.labels if mask.family == target else group.helpers
            slots.setdefault(mask.entities.get("label", "" if mask.family == target else mask.family), mask.path)
        elif mask.family == target:
            id, on_own_grid = names.stem(mask.path), any(key in mask.entities for key in _GRID)
            draft.lack("image", id, "", mask.path, certain=not on_own_grid)
            groups[mask.path] = FileGroup(id, labels={"": mask.path}, complete=False, patient=f"sub-{mask.session[0]}")
    return [*groups.values(), *_unlabelled(draft, images, groups)]


def _rank(family: str) -> int:
    """Label maps before masks, masks before probabilities, and a brain mask last."""
    if "brain" in names.base(family).lower():
        return 3
    return 2 if "probseg" in family else int(family.endswith("mask"))


def _sources(draft: Draft, mask: _File, images: Sequence[_File]) -> list[_File]:
    """The images that a mask was drawn on. Where the names leave several, those on its grid."""
    wanted = {key: value for key, value in mask.entities.items() if key not in _ABOUT_THE_MASK}
    suffixes = {image.suffixes[-1] for image in images if image.suffixes}
    named = {*mask.suffixes, wanted.pop("space") if wanted.get("space") in suffixes else ""} & suffixes
    fitting = [
        image
        for image in images
        if all(image.entities.get(key) == wanted.get(key) for key in (*wanted, *_GRID))
        and (not named or not named.isdisjoint(image.suffixes))
    ]
    raw = [image for image in fitting if "derivatives/" not in image.path] or fitting
    datatype = names.base(names.parent(mask.path))
    same_datatype = [image for image in raw if datatype.startswith(("sub-", "ses-")) or f"/{datatype}/" in image.path]
    return [image for image in raw if _on_one_grid(draft, image.path, mask.path)] or same_datatype[:1]


def _on_one_grid(draft: Draft, *paths: str) -> bool:
    image, mask = (looks.only_volume(draft.folder.files[path]) for path in paths)
    if not (image and mask and image.geometry and mask.geometry) or image.shape != mask.spatial_shape:
        return False
    return image.geometry.corner_shift(mask.geometry, image.spatial_shape) < _MOST_SHIFT_VOXELS


def _group(images: Sequence[_File]) -> FileGroup:
    slots = {"_".join(image.suffixes): image.path for image in reversed(images)}
    return FileGroup(names.stem(images[0].path), slots, patient=f"sub-{images[0].session[0]}")


def _unlabelled(draft: Draft, images: Sequence[_File], groups: dict[str, FileGroup]) -> list[FileGroup]:
    """The sessions without a label. Derivatives often cover only some, so these are gaps only as a minority."""
    labelled = [_File.of(path) for path, group in groups.items() if group.labels and group.images]
    covered, suffixes = {file.session for file in labelled}, {tuple(file.suffixes) for file in labelled}
    bare: dict[tuple[str, str | None], FileGroup] = {}
    for image in images:
        if image.session not in covered and image.session not in bare and tuple(image.suffixes) in suffixes:
            group = bare[image.session] = groups.get(image.path) or _group([image])
            group.complete = False
    for group in bare.values() if len(bare) <= len(covered) else ():
        draft.lack("label", group.id, "", group.first, certain=False)
    return [group for group in bare.values() if group.first not in groups]
