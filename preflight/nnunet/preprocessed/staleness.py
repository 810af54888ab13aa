"""How the raw dataset differs from what was preprocessed.

Only the raw files whose size or time suggests a change are read.
"""

import filecmp
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from preflight.layouts.common.documents import Document
from preflight.layouts.common.draft import Draft, Part
from preflight.model.dataset import Reader
from preflight.model.nnunet.preprocessed import Change
from preflight.model.plugin import Folder
from preflight.nnunet.folders import Raw
from preflight.nnunet.preprocessed.fingerprint import (
    Fingerprint,
    RawDigest,
    difference,
    entry_of,
    load_digest,
    modified,
    status_of,
    unexplained,
)

GROUND_TRUTH, SPLITS = "gt_segmentations", "splits_final.json"

_SETTINGS = ("labels", "channel_names", "file_ending", "regions_class_order", "overwrite_image_reader_writer")


@dataclass(frozen=True)
class Comparison:
    folder: Folder
    base: Path
    """The dataset's preprocessed folder."""
    raw: Raw
    entries: dict[str, Any] | None
    """Of the dataset.json in it."""
    fingerprint: Fingerprint | None
    reader: Reader | None
    written: dict[str, int]
    """When each case was preprocessed, in the configuration that was preprocessed first."""

    def changes(self, ids: Collection[str]) -> list[Change]:
        """`ids` are those that were, or were being, preprocessed."""
        digest = load_digest(self.base)
        files = [*(self._against_digest(digest) if digest else self._against_fingerprint())]
        blamed = {change.path for change in files if change.kind == "certain"}
        labels = [c for c in self._labels() if self._shown(self.raw.cases[c.case or ""][-1]) not in blamed]
        blamed.update(change.path for change in (*files, *labels) if change.kind != "newer")
        files = [change for change in files if change.kind != "newer" or change.path not in blamed]
        return [*self._settings(), *self._case_sets(ids), *files, *labels, *self._splits()]

    def _shown(self, raw_path: str) -> str:
        """The path as the scan knows it."""
        return self._relative(self.raw.folder / raw_path)

    def _relative(self, path: Path) -> str:
        # Through real paths, since ".." leaves a linked folder on the side of its target.
        real = os.path.join(os.path.realpath(path.parent), path.name)
        try:
            return Path(os.path.relpath(real, os.path.realpath(self.folder.root))).as_posix()
        except ValueError:  # another drive
            return path.as_posix()

    def _settings(self) -> Iterator[Change]:
        for key in _SETTINGS if self.entries else ():
            then, now = (entries.get(key) for entries in (self.entries or {}, self.raw.entries))
            if then != now:
                detail = f'"{key}" is {json.dumps(now)} in the raw dataset, and {json.dumps(then)} in this copy'
                yield Change("certain", self._relative(self.base / "dataset.json"), detail)

    def _case_sets(self, ids: Collection[str]) -> Iterator[Change]:
        for id in sorted(self.raw.cases.keys() - ids):
            yield Change("certain", self._shown(self.raw.cases[id][0]), "was added after preprocessing", id)
        for id in sorted(self.written.keys() - self.raw.cases.keys()):
            detail = f"the case {id} is preprocessed, and no longer in the raw dataset"
            yield Change("certain", self._relative(self.raw.folder), detail, id)

    def _raw_files(self) -> Iterator[tuple[str, str]]:
        return ((id, path) for id, paths in self.raw.cases.items() if id in self.written for path in paths)

    def _against_digest(self, digest: RawDigest) -> Iterator[Change]:
        touched = []
        for id, path in self._raw_files():
            entry, status = digest.files.get(path), status_of(self.raw.folder / path)
            if entry and status and (status.st_size, status.st_mtime_ns) != (entry.size, entry.modified):
                touched.append((id, self._shown(path), entry, max(status.st_mtime_ns, status.st_ctime_ns)))
            elif (entry.modified if entry else status.st_mtime_ns if status else 0) > self.written[id]:
                yield self._newer(id, path)
        self.folder.read(path for _, path, _, _ in touched)
        for id, path, entry, changed_at in touched:
            file = self.folder.files.get(path)
            if file and (detail := difference(entry, entry_of(id, file, self.folder.root))):
                yield Change("certain" if changed_at > self.written[id] else "fingerprint", path, detail, id)

    def _against_fingerprint(self) -> Iterator[Change]:
        newer = [(id, path) for id, path in self._raw_files() if modified(self.raw.folder / path) > self.written[id]]
        yield from (self._newer(id, path) for id, path in newer)
        if self.fingerprint is None:
            return
        images = {
            id: [*map(self._shown, self.raw.cases[id][:-1])] for id, path in newer if path != self.raw.cases[id][-1]
        }
        self.folder.read(path for paths in images.values() for path in paths)
        draft = Draft(self.folder, self.reader)
        for id, paths in images.items():
            draft.add(id, [Part(path) for path in paths])
        yield from unexplained(self.fingerprint, list(self.raw.cases), {c.id: c for c in draft.cases}, self.reader)

    def _newer(self, id: str, raw_path: str) -> Change:
        return Change("newer", self._shown(raw_path), "was modified after preprocessing", id)

    def _labels(self) -> Iterator[Change]:
        """nnU-Net keeps a copy of each label, which tells what it was without any digest."""
        ending = (self.entries or {}).get("file_ending")
        pairs = {
            id: (self.base / GROUND_TRUTH / f"{id}{ending}", self.raw.folder / paths[-1])
            for id, paths in self.raw.cases.items()
            if id in self.written
        }
        unequal = {id: [*map(self._relative, pair)] for id, pair in pairs.items() if _bytes_differ(*pair)}
        self.folder.read(path for pair in unequal.values() for path in pair)
        for id, (copy, label) in unequal.items():
            then, now = (self.folder.files.get(path) for path in (copy, label))
            if not (then and now and then.volumes and now.volumes):
                continue
            if detail := difference(entry_of(id, then, self.folder.root), entry_of(id, now, self.folder.root)):
                if modified(pairs[id][1]) > self.written[id]:
                    yield Change("certain", label, detail, id)
                else:
                    yield Change("ground-truth", copy, "differs from the raw label", id)

    def _splits(self) -> Iterator[Change]:
        path = self._relative(self.base / SPLITS)
        if not self.folder.excluded(path) and splits_differ(self.raw.folder, self.base):
            yield Change("splits", path, f"differs from the {SPLITS} of the raw dataset, which training does not read")


def splits_differ(raw: Path, preprocessed: Path) -> bool:
    """As the planner compares them: the preprocessed splits may have more folds."""
    theirs, ours = _folds(raw), _folds(preprocessed)
    return bool(theirs and ours) and theirs != ours[: len(theirs)]


def _bytes_differ(first: Path, second: Path) -> bool:
    try:
        return first.is_file() and second.is_file() and not filecmp.cmp(first, second)
    except OSError:
        return False


def _folds(folder: Path) -> list[tuple[set[str], set[str]]]:
    try:
        return [(set(fold["train"]), set(fold["val"])) for fold in Document(folder, SPLITS).json()]
    except (KeyError, TypeError):
        return []
