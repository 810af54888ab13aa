"""DICOM series with their structure sets, segmentations or labels in another format, in whatever folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from preflight.layouts.common import looks, names
from preflight.layouts.common.draft import Draft, Part, single_array_files
from preflight.layouts.dicom import joining
from preflight.layouts.dicom.patients import people
from preflight.layouts.dicom.structures import Classes
from preflight.model.dataset import Dataset, Reader
from preflight.model.dataset_settings import several
from preflight.model.dicom import Dicom
from preflight.model.lists import grouped, shown
from preflight.model.manifest import LeftOut, Unmatched
from preflight.model.plugin import Folder, layout
from preflight.model.volume import STRUCTURE

# A series has no order of storage, so a label only has to lie right in the world.
_READER = Reader("DICOM", "pydicom", reorients=True)
_OTHER_NAMES = {"pet": "pt", "mri": "mr"}
_MOST_SHOWN = 6


@layout("dicom", priority=60)
def dicom_study(folder: Folder) -> Dataset | None:
    """X-rays and other single pictures are left to the layouts of pictures, unless they have DICOM labels."""
    facts = {path: file.dicom for path, file in folder.files.items() if file.dicom and not names.is_hidden(path)}
    labels = {path: found for path, found in facts.items() if found.kind == "label"}
    images = {path: found for path, found in facts.items() if found.kind in ("series", "picture")}
    joined = joining.by_reference(labels, images)
    if not any(images[path].kind == "picture" for path in joined.values()):
        images = {path: found for path, found in images.items() if found.kind == "series"}
    if (
        images
        and not folder.settings.layout
        and not folder.settings.series
        and _other_pairs(folder) > len({facts.study for facts in images.values()}) // 2
    ):
        folder.place({label: series for label, series in joined.items() if folder.files[label].readable})
        return None
    return _Study(folder, images, labels, joined).dataset() if images else None


def _other_pairs(folder: Folder) -> int:
    """How many cases the files of other formats could make alone. The series are then their sources."""
    arrays = (array for file in folder.files.values() if not file.dicom for array in looks.arrays(file))
    counts = Counter((array.spatial_shape, looks.looks_like_label(array)) for array in arrays)
    return sum(min(count, counts[shape, False]) for (shape, is_label), count in counts.items() if is_label)


class _Study:
    def __init__(
        self, folder: Folder, images: dict[str, Dicom], labels: dict[str, Dicom], joined: dict[str, str]
    ) -> None:
        self._draft = Draft(folder, _READER)
        self._files, self._settings = folder.files, folder.settings
        self._images, self._labels, self._joined = images, labels, joined
        self._person = people(images | labels)
        real = [path for path, facts in images.items() if not facts.accessory or path in joined.values()]
        self._real = real or list(images)

    def dataset(self) -> Dataset:
        draft, patterns = self._draft, several(self._settings.series)
        picks = [self._picked(pattern) for pattern in patterns] or [self._real]
        self._move_labels_to(picks[0])
        wanted = set(picks[0])
        draft.folder.place(
            {label: s for label, s in self._joined.items() if s in wanted and self._files[label].readable}
        )
        label_files = grouped(self._joined, self._joined.__getitem__)
        others = self._other_labels([path for path in picks[0] if path not in label_files])
        # Beside a patient's labelled series, the others are no cases.
        labelled = {self._person[path] for path in picks[0] if path in label_files or path in others}
        chosen = [p for p in picks[0] if p in label_files or p in others or self._person[p] not in labelled]
        masks = [self._files[label].volumes for path in chosen for label in label_files.get(path, ())]
        classes = Classes(masks, self._settings) if masks else None
        ids, broken = _case_ids(chosen, draft.folder), self._broken(chosen)
        for path in chosen:
            channels = [path, *self._further_channels(ids[path], path, picks[1:], patterns[1:])]
            parts = (
                self._structures(label_files.get(path, ()), classes)
                if path in label_files
                else self._ranked(others[path])
            )
            self._add(ids[path], channels, *parts, [*label_files.get(path, ()), *broken[path]], len(labelled))
        return self._finished(classes, len(patterns) or 1)

    def _picked(self, pattern: str) -> list[str]:
        """By modality, or else by words of the description or the folder."""
        wanted = _OTHER_NAMES.get(pattern.lower(), pattern.lower())
        words = re.compile(r"(?<![^\W_])" + ".*".join(map(re.escape, pattern.split("*"))), re.IGNORECASE)
        found = [path for path in self._real if self._images[path].modality.lower() == wanted]
        found = found or [
            p for p in self._images if any(map(words.search, (self._images[p].description, names.parent(p))))
        ]
        patients = {self._person[path] for path in self._real}
        if missed := patients - {self._person[path] for path in found}:
            there = sorted({_called(self._images[path]) for path in self._real if self._person[path] in missed})
            which = f" of {len(missed):,} of {len(patients):,} patients" if found else ""
            detail = f"matches no series{which}; there are {shown(there, _MOST_SHOWN)}"
            self._draft.unmatched.append(Unmatched(flag="--series", value=pattern, detail=detail, partly=bool(found)))
        return found

    def _move_labels_to(self, picked: Sequence[str]) -> None:
        """A series that the user picked takes the labels of another in its frame of reference, if it has none."""
        taken, kept = set(self._joined.values()), set(picked)
        bare = grouped((p for p in picked if p not in taken), lambda p: (self._person[p], self._images[p].frame))
        for label, series in self._joined.items():
            if series not in kept and (frame := self._images[series].frame):
                self._joined[label] = joining.nearest(label, bare.get((self._person[series], frame), ())) or series

    def _other_labels(self, unlabelled: Sequence[str]) -> dict[str, list[str]]:
        """Labels such as NIfTI files, by their series."""
        found: dict[str, list[str]] = defaultdict(list)
        around = joining.Neighbourhood(unlabelled, self._files)
        for path in single_array_files(self._draft.folder) if unlabelled else ():
            file = self._files[path]
            if file.format != "dicom" and joining.is_label(file) and (series := around.series_of(path)):
                found[series].append(path)
        return found

    def _broken(self, chosen: Sequence[str]) -> dict[str, list[str]]:
        """The files that cannot be read or joined, by the series that they probably belong to."""
        found: dict[str, list[str]] = defaultdict(list)
        by_tag = grouped(chosen, lambda path: self._images[path].series)
        by_person, by_folder = grouped(chosen, self._person.__getitem__), grouped(chosen, names.parent)
        for path, file in self._files.items():
            if path in self._labels and path not in self._joined:
                near = by_person.get(self._person[path]) or by_folder.get(names.parent(path), [])
            elif file.format == "dicom" and not file.readable and path not in self._images and path not in self._joined:
                near = by_folder.get(names.parent(path), [])
                with_gap = [p for p in near if any(fault.kind == "missing-slice" for fault in self._images[p].faults)]
                near = (
                    by_tag.get(file.dicom.series, []) if file.dicom and file.dicom.kind == "other" else with_gap or near
                )
            else:
                continue
            if series := joining.nearest(path, near):
                found[series].append(path)
        return found

    def _further_channels(
        self, id: str, first: str, picks: Sequence[Sequence[str]], patterns: Sequence[str]
    ) -> list[str]:
        found: list[str] = []
        for picked, pattern in zip(picks, patterns, strict=True):
            own = [path for path in picked if self._person[path] == self._person[first] and path not in (first, *found)]
            same_study = [path for path in own if self._images[path].study == self._images[first].study]
            if path := joining.nearest(first, same_study or own):
                found.append(path)
            else:
                self._draft.lack("channel", id, pattern, first, found=(_called(self._images[first]),))
        return found

    def _structures(self, paths: Sequence[str], classes: Classes | None) -> tuple[list[Part], list[Part]]:
        """The masks that have a class, and the others."""
        of = classes.of if classes else {}
        masks = [(mask, of.get(mask.metadata[STRUCTURE])) for path in paths for mask in self._files[path].volumes]
        targets = [Part(mask.path, name, mask.key) for mask, name in masks if name]
        return targets, [Part(mask.path, mask.key, mask.key) for mask, name in masks if not name]

    def _ranked(self, paths: Sequence[str]) -> tuple[list[Part], list[Part]]:
        """One label map, or a mask for each structure."""
        volumes = [self._files[path].volume() for path in paths]
        if paths[1:] and all(len(volume.stats.classes or ()) <= 2 for volume in volumes if volume):
            return [Part(path, names.stem(path)) for path in paths], []
        ranked = [Part(path) for path in sorted(paths, key=lambda path: names.label_rank(names.stem(path)))]
        return ranked[:1], ranked[1:]

    def _add(
        self, id: str, channels: list[str], labels: list[Part], helpers: list[Part], more: list[str], labelled: int
    ) -> None:
        draft, first = self._draft, channels[0]
        test = not labels and names.folder_split(names.parent(first)) == "test"
        # A label that is there and gives no mask has a finding of its own.
        files = [self._files[path] for path in more]
        excused = any(not file.readable or (file.path in self._labels and not file.volumes) for file in files)
        lacking = bool(labelled) and not labels and not test
        if lacking and not excused:
            usual = 2 * labelled >= len({self._person[path] for path in self._real})
            draft.lack("label", id, "", first, certain=usual and not helpers)
        images = [Part(path, self._images[path].modality or None) for path in channels]
        draft.add(id, images, labels, helpers, complete=not (lacking or excused), test=test)
        case = draft.cases[-1]
        draft.cases[-1] = replace(case, files=tuple(dict.fromkeys((*case.files, *more))), helper_files=())

    def _finished(self, classes: Classes | None, channels: int) -> Dataset:
        draft, chose = self._draft, bool(self._settings.series)
        draft.set_aside(
            (p for p in self._real if self._joined or chose),
            "not picked by --series" if chose else "another series of the patient has the labels",
        )
        alone = draft.unaccounted(label for label in self._labels if label not in self._joined)
        draft.left_out += [LeftOut(path=path, reason="a label without its series", kind="reported") for path in alone]
        kept = {path for case in draft.cases for path in case.files}
        draft.set_aside(
            (label for label, path in self._joined.items() if path not in kept),
            "the label of a series that was not picked",
        )
        kinds = {
            tuple(image.name or "" for image in case.images) for case in draft.cases if len(case.images) == channels
        }
        if any(image.channel_count > 1 for case in draft.cases for image in case.images):
            kinds = set()
        labels = [label for case in draft.cases for label in case.labels]
        fields: dict[str, Any] = {"channels": kinds.pop()} if len(kinds) == 1 and all(*kinds) else {}
        if classes:
            draft.unmatched += classes.unmatched
            draft.inferred += [classes.summary()] if classes.names else []
        if classes and classes.names and all(STRUCTURE in label.metadata for label in labels):
            fields["classes"] = dict(enumerate(["background", *classes.names]))
            fields["classes_source"] = "the structures setting" if classes.chosen else "the names of the structures"
        elif labels:
            fields["label_kind"] = looks.label_kind(draft.cases)
        return draft.to_dataset("dicom", "DICOM", series_chosen=chose, **fields)


def _called(facts: Dicom) -> str:
    return f"{facts.modality} {facts.description!r}" if facts.description else facts.modality


def _case_ids(paths: Sequence[str], folder: Folder) -> dict[str, str]:
    """The fewest folder names that tell the series apart, and a number where they share a folder.

    A source of one file goes by its own name then, as in any other layout.
    """
    parts = {path: names.parent(path).split("/") for path in paths}
    homes = {tuple(own) for own in parts.values()}
    if all(len(folder.files[path].members) < 2 for path in paths) and (folder.target or len(homes) < len(paths)):
        return names.unique_ids(paths)
    depth = min(map(len, homes), default=0)
    varying = [level for level in range(depth) if len({home[level] for home in homes}) > 1]
    without_splits = [level for level in varying if not all(names.folder_split(home[level]) for home in homes)]
    choices = [without_splits[:count] for count in range(1, len(without_splits) + 1)] + [varying or [depth - 1]]
    levels = next(
        (c for c in choices if depth and len({tuple(home[n] for n in c) for home in homes}) == len(homes)), None
    )
    ids = {p: "/".join([own[n] for n in levels] if levels else own) or folder.root.name for p, own in parts.items()}
    counts, seen, unique = Counter(ids.values()), Counter[str](), {}
    for path, id in ids.items():
        seen[id] += 1
        unique[path] = id if counts[id] == 1 else f"{id}_{seen[id]:0{len(str(counts[id]))}}"
    return unique
