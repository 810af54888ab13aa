"""Put together what a preprocessed folder's documents, configuration folders and raw dataset say."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from preflight.layouts.common import names
from preflight.layouts.common.declaration import declared_channels, declared_classes, read_declaration
from preflight.layouts.common.documents import file_names, is_saved_report
from preflight.layouts.common.draft import Draft
from preflight.layouts.nnunet.folds import read_folds
from preflight.layouts.nnunet.readers import choose_reader
from preflight.model.dataset import Dataset
from preflight.model.lists import grouped
from preflight.model.manifest import Declaration
from preflight.model.nnunet.preprocessed import Change, Configuration, Planned, Preprocessed, Store
from preflight.model.plugin import Folder
from preflight.nnunet.folders import PREPROCESSED, Raw, find_raw, folders_with_id, root
from preflight.nnunet.preprocessed.fingerprint import (
    FINGERPRINT,
    Fingerprint,
    modified,
    planned_shapes,
    read_fingerprint,
)
from preflight.nnunet.preprocessed.plans import Plans, against_fingerprint, configuration, read_plans
from preflight.nnunet.preprocessed.staleness import GROUND_TRUTH, SPLITS, Comparison
from preflight.nnunet.preprocessed.stores import StoreFiles, holds_cases

_OUTSIDE = {-1: "outside the non-zero mask"}


class Arrangement:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._paths = folder, grouped(folder.names, names.parent)
        self._draft = Draft(folder)
        self._alone = "dataset.json" not in folder.names and holds_cases(folder, self._paths.get("", ()))
        self._base = folder.root.parent if self._alone else folder.root
        self._prefix = "../" if self._alone else ""
        self._documented = not self._alone or any(os.path.isfile(self._base / n) for n in ("dataset.json", FINGERPRINT))
        self._faults: dict[str, str] = {}
        self._faulty_configurations: dict[str, str] = {}
        self._plans: dict[str, Plans] = {}
        self._declaration: Declaration | None = None
        self._fingerprint: Fingerprint | None = None
        if self._documented:
            self._read_documents()
        self._entries: dict[str, Any] = self._declaration.entries if self._declaration else {}

    def dataset(self, layout: str) -> Dataset:
        configurations = self._configurations()
        owners = {found.folder: found for found in reversed(configurations)}
        files = self._store_files(owners)
        raw = find_raw(self._base) if self._documented else None
        expected = self._expected_ids({id for store in files for id in store.ids}, raw)
        stores = tuple(self._store(store, owners, expected) for store in files)
        ids = {case.id for store in stores for case in store.cases}
        facts = Preprocessed(
            name=self._base.name,
            base=self._prefix if self._documented else None,
            planned_names={path: plans.dataset_name for path, plans in self._plans.items()},
            plans=self._planned(),
            namesakes=self._namesakes(),
            faulty_documents=self._faults,
            faulty_configurations=self._faulty_configurations,
            configurations=configurations,
            stores=stores,
            only_planned=bool(owners) and not files and not any(os.path.isdir(self._base / name) for name in owners),
            missing_ground_truth=self._missing_ground_truth(expected),
            folds=self._read_splits(ids) if ids else None,
            fingerprinted=len(self._fingerprint) if self._fingerprint else None,
            raw=str(raw.folder) if raw else None,
            changes=self._changes(raw, stores, ids) if raw and ids else (),
        )
        # Properties, ground truth and raw files are read for the facts above, and are no leftovers.
        held = {path for case in self._draft.cases for path in case.files}
        homes, listed = {GROUND_TRUTH, *(store.name for store in files)}, set(self._folder.names)
        beside = (path for path in self._folder.files if names.parent(path) in homes or path not in listed)
        self._draft.documents += [path for path in beside if path not in held]
        fields = declared_classes(self._declaration)
        if fields:
            fields["classes"] = _OUTSIDE | fields["classes"]
        return self._draft.to_dataset(
            layout,
            "nnU-Net v2, preprocessed",
            trainer="nnunet",
            declaration=self._declaration,
            channels=declared_channels(self._declaration),
            preprocessed=facts,
            **fields,
        )

    def _read_documents(self) -> None:
        self._declaration = read_declaration(self._draft.open(f"{self._prefix}dataset.json"))
        try:
            self._fingerprint = read_fingerprint(self._base)
        except ValueError as error:
            self._faults[self._prefix + FINGERPRINT] = str(error)
        for name in file_names(self._base):
            path = self._prefix + name
            if name in ("dataset.json", SPLITS) or names.is_hidden(name) or self._folder.excluded(path):
                continue
            if name.startswith("preflight_") or name == FINGERPRINT:
                self._draft.documents.append(path)
            elif name.endswith(".json") and not is_saved_report(self._base / name):
                self._read_plans(name, path)

    def _read_plans(self, name: str, path: str) -> None:
        try:
            self._plans[path] = read_plans(self._base / name)
        except ValueError as error:
            stem = name.removesuffix(".json")
            if "plans" not in name.lower() and not any(folder.startswith(f"{stem}_") for folder in self._paths):
                return  # some other file of the user's
            self._faults[path] = str(error)
        self._draft.documents.append(path)

    def _planned(self) -> dict[str, Planned]:
        measured = self._fingerprint.foreground_intensity_properties_per_channel if self._fingerprint else {}
        found = against_fingerprint(self._base, measured, modified(self._base / FINGERPRINT))
        return {self._prefix + name: planned for name, planned in found.items()}

    def _configurations(self) -> tuple[Configuration, ...]:
        found = []
        for path, plans in self._plans.items():
            for name in plans.configurations:
                try:
                    found.append(configuration(plans, name, path))
                except ValueError as error:
                    self._faulty_configurations[f"{path}:{name}"] = str(error)
        # Where several share a folder, the one that it is named for owns it.
        return tuple(sorted(found, key=lambda c: c.folder != f"{c.plans_name}_{c.name}"))

    def _store_files(self, owners: Mapping[str, Configuration]) -> list[StoreFiles]:
        if self._alone:
            return [StoreFiles("", self._paths.get("", ()))]
        planned = {name for name in owners if os.path.isdir(self._base / name) and not self._folder.excluded(name)}
        others = {name for name, paths in self._paths.items() if name and holds_cases(self._folder, paths)}
        ordered = sorted(planned | others, key=lambda name: (not name.endswith("3d_fullres"), name))
        return [StoreFiles(name, self._paths.get(name, ())) for name in ordered]

    def _expected_ids(self, stored: set[str], raw: Raw | None) -> set[str]:
        """The cases that every configuration should have. gt_segmentations also keeps those of earlier runs."""
        ending = str(self._entries.get("file_ending"))
        copied = {n.removesuffix(ending) for n in file_names(self._base / GROUND_TRUTH) if n.endswith(ending)}
        planned = len(self._fingerprint or ())
        if raw is None:
            return stored | copied if len(stored) < planned >= len(stored | copied) else stored
        if planned == len(raw.cases) and stored <= raw.cases.keys():
            return set(raw.cases)
        return raw.cases.keys() & (stored | copied)

    def _store(self, files: StoreFiles, owners: Mapping[str, Configuration], ids: set[str]) -> Store:
        owner = owners.get(files.name or self._folder.root.name)
        shapes = planned_shapes(self._fingerprint, owner) if self._fingerprint and owner and owner.stock else set()
        return files.add(self._draft, ids | files.ids, owner, shapes)

    def _missing_ground_truth(self, ids: set[str]) -> dict[str, str]:
        if not isinstance(ending := self._entries.get("file_ending"), str):
            return {}
        paths = {id: f"{self._prefix}{GROUND_TRUTH}/{id}{ending}" for id in sorted(ids)}
        wanted = {id: path for id, path in paths.items() if not self._folder.excluded(path)}
        self._folder.read(wanted.values())
        return {id: path for id, path in wanted.items() if not os.path.lexists(self._folder.root / path)}

    def _read_splits(self, ids: set[str]) -> int | None:
        is_wanted = self._documented and not self._folder.excluded(self._prefix + SPLITS)
        if not is_wanted or not os.path.lexists(self._base / SPLITS):
            return None
        self._draft.splits, gaps = read_folds(self._draft.open(self._prefix + SPLITS), ids)
        self._draft.gaps += gaps
        return len({split.fold for split in self._draft.splits})

    def _namesakes(self) -> tuple[str, ...]:
        number = re.match(r"Dataset([0-9]{3,9})_", self._base.name)
        if not number or self._base.parent != root(PREPROCESSED):
            return ()
        return tuple(str(found) for found in folders_with_id(int(number[1])) if found.name != self._base.name)

    def _changes(self, raw: Raw, stores: Sequence[Store], ids: set[str]) -> tuple[Change, ...]:
        written: dict[str, int] = {}
        for case in (case for store in stores for case in store.cases):
            if time := modified(self._folder.root / case.properties):
                written[case.id] = min(time, written.get(case.id, time))
        named = next((plans.image_reader_writer for plans in self._plans.values()), None)
        reader = choose_reader({"overwrite_image_reader_writer": named}, str(self._entries.get("file_ending")), None)
        comparison = Comparison(
            self._folder, self._base, raw, self._entries or None, self._fingerprint, reader, written
        )
        return tuple(comparison.changes(ids))
