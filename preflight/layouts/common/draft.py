"""Gather what a layout finds into a Dataset."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from preflight.layouts.common import looks, names
from preflight.layouts.common.documents import Document, is_plain_json, is_saved_report
from preflight.model.dataset import Case, Dataset, Reader, Split
from preflight.model.manifest import Gap, LeftOut, Stray, Unmatched
from preflight.model.plugin import Folder
from preflight.model.volume import Volume

GapKind = Literal["image", "label", "channel", "image-key", "label-key"]

_MANIFESTS = ("dataset.json", "datalist.json")
_MOST_CANDIDATES = 16


class Part(NamedTuple):
    """An image or a mask of a case, before it is looked up."""

    path: str
    name: str | None = None
    key: str | None = None


class Roles(NamedTuple):
    """The slots, such as keys or file names, that hold each role in a dataset."""

    images: list[str]
    labels: list[str]
    helpers: list[str]
    certain: bool


def data_files(folder: Folder) -> list[str]:
    """The listed files that are in a known format and are neither hidden nor pickles.

    Of DICOM these are the pictures. Series have a layout of their own, unless the user describes another.
    """
    kinds = ("picture", "series") if folder.settings.layout or folder.settings.images else ("picture",)
    files = [folder.files[path] for path in folder.names if path in folder.files and not names.is_hidden(path)]
    return [f.path for f in files if f.format != "pkl" and not (f.dicom and f.dicom.kind not in kinds and f.readable)]


def single_array_files(folder: Folder) -> list[str]:
    """The data files that can stand for one image or one mask."""
    return [path for path in data_files(folder) if len(looks.arrays(folder.files[path])) <= 1]


def top_json_files(folder: Folder) -> list[str]:
    """The JSON files at the top that are no sidecars, the likeliest manifest first."""
    top = [path for path in folder.names if "/" not in path and not names.is_hidden(path)]
    stems = {names.stem(path) for path in top if path in folder.files}
    found = [path for path in top if path.lower().endswith(".json") and names.stem(path) not in stems]
    return sorted(found, key=lambda path: (path != "dataset.json", not path.startswith("data")))[:_MOST_CANDIDATES]


def normalised(folder: Folder, start: str, written: str) -> str:
    """A path from a manifest, in the form that `folder.files` goes by."""
    written = written.replace(os.sep, "/")
    path = posixpath.normpath(written if os.path.isabs(written) else posixpath.join(start, written))
    return path.removeprefix(f"{folder.root.as_posix()}/")


class Draft:
    """A dataset in the making."""

    def __init__(self, folder: Folder, reader: Reader | None = None) -> None:
        self.folder = folder
        self.reader = reader
        self.cases: list[Case] = []
        self.splits: list[Split] = []
        self.gaps: list[Gap] = []
        self.strays: list[Stray] = []
        self.left_out: list[LeftOut] = []
        self.unmatched: list[Unmatched] = []
        self.documents: list[str] = []
        self.inferred: list[str] = []
        self.foreign: dict[str, list[str]] = defaultdict(list)
        self._kept: list[Document] = []

    def keep(self, document: Document) -> Document:
        """Record a document, with all that is or will be found wrong with it."""
        self.documents.append(document.path)
        self._kept.append(document)
        return document

    def open(self, path: str, *, binding: bool = True) -> Document:
        return self.keep(Document(self.folder.root, path, binding=binding))

    def lack(self, kind: GapKind, case: str, expected: str, beside: str, **fields: Any) -> None:
        """Record a gap, unless the user excluded the file."""
        if kind.endswith("-key") or not self.folder.excluded(expected):
            self.gaps.append(Gap(kind=kind, case=case, expected=expected, beside=beside, **fields))

    def if_free(self, path: str) -> str:
        """A path that was worked out for a missing file, unless it is that of another case's file."""
        return "" if path in self.folder.files else path

    def fill(self, slots: dict[str, str], slot: str, path: str, *, matters: bool = True) -> None:
        """Put a file in a slot. Where another is there already, it is a stray."""
        if slots.setdefault(slot, path) != path:
            self.strays.append(Stray(path=path, kind="ambiguous", proper=slots[slot], matters=matters))

    def volume(self, part: Part) -> Volume | None:
        file = self.folder.files.get(part.path)
        volume = file.volume(part.key) if file else None
        if volume is None:
            return None
        volume = volume.as_read_by(self.reader.library if self.reader else None)
        return volume if part.name is None else replace(volume, name=part.name)

    def add(
        self,
        id: str,
        images: Sequence[Part],
        labels: Sequence[Part] = (),
        helpers: Sequence[Part] = (),
        *,
        complete: bool = True,
        **fields: Any,
    ) -> None:
        """Add a case. `complete` is False where the layout knows that a part is missing."""
        read_images, read_labels = self._volumes(images), self._volumes(labels)
        main = dict.fromkeys(part.path for part in (*images, *labels))
        paths = main | dict.fromkeys(part.path for part in helpers)
        if classes := fields.get("class_labels"):
            paths[classes.path] = None
        case = Case(
            id=id,
            images=read_images,
            labels=read_labels,
            helpers=self._volumes(helpers),
            files=tuple(path for path in paths if path in self.folder.files),
            helper_files=tuple(part.path for part in helpers if part.path not in main),
            complete=complete and len(read_images) == len(images) and len(read_labels) == len(labels),
            **fields,
        )
        self.cases.append(case)

    def to_dataset(self, layout: str, title: str, **fields: Any) -> Dataset:
        if not fields.get("declaration"):
            self._note_manifests()
        return Dataset(
            root=str(self.folder.root),
            name=names.base(self.folder.target) if self.folder.target else self.folder.root.name,
            layout=layout,
            title=title,
            reader=self.reader,
            cases=tuple(self.cases),
            splits=tuple(self.splits),
            gaps=tuple(self.gaps),
            strays=(*self.strays, *self._hidden()),
            left_out=tuple(self.left_out),
            unmatched=tuple(self.unmatched),
            foreign={name: tuple(paths) for name, paths in self.foreign.items()},
            flaws=tuple(flaw for document in self._kept for flaw in document.flaws),
            documents=tuple(dict.fromkeys(self.documents)),
            inferred=tuple(self.inferred),
            **fields,
        )

    def unaccounted(self, paths: Iterable[str]) -> list[str]:
        """The files among these that no case holds, and for which no reason is given yet."""
        taken = {path for case in self.cases for path in case.files} | {stray.path for stray in self.strays}
        taken.update(item.path for item in self.left_out if item.unit == "file")
        return [path for path in paths if path not in taken]

    def set_aside(self, paths: Iterable[str], reason: str) -> None:
        """Say why training does without those of these files that no case holds."""
        self.left_out += [LeftOut(path=path, reason=reason, kind="aside") for path in self.unaccounted(paths)]

    def _note_manifests(self) -> None:
        """A manifest that no layout took is either broken or belongs to a dataset further down."""
        target = self.folder.target
        for path in self.folder.names:
            if "/" in path and names.base(path) in _MANIFESTS and path not in self.documents:
                self.strays += [] if is_saved_report(self.folder.root / path) else [Stray(path=path, kind="nested")]
        named = [target] if target and target.lower().endswith((".json", ".yaml", ".yml")) else []
        for path in named or top_json_files(self.folder):
            is_named = path in (*_MANIFESTS, target)
            if path not in self.documents and (is_named or not is_plain_json(self.folder.root / path)):
                document = Document(self.folder.root, path)
                document.content()
                is_manifest = is_named or "image" in document.quoted
                if is_manifest and any(flaw.kind in ("syntax", "unreadable") for flaw in document.flaws):
                    self.keep(document)

    def _volumes(self, parts: Iterable[Part]) -> tuple[Volume, ...]:
        return tuple(volume for volume in map(self.volume, parts) if volume is not None)

    def _hidden(self) -> list[Stray]:
        """Hidden files that a loader could take for data, which is those in a folder of cases."""
        taken = {path for case in self.cases for path in case.files}
        folders = set(map(names.parent, taken))
        taken.update(stray.path for stray in self.strays)
        return [
            Stray(path=path, kind="hidden", matters=False)
            for path in self.folder.names
            if path not in taken
            and names.is_hidden(path)
            and (path in self.folder.files or (names.base(path) == ".DS_Store" and names.parent(path) in folders))
        ]
