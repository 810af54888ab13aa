"""From a path to a Dataset: list the files, read them, and let the layout that explains most arrange them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from preflight.layouts.common.names import forget as forget_names
from preflight.layouts.dicom.listed import trained_by_slice
from preflight.model.dataset import Dataset
from preflight.model.dataset_settings import DatasetSettings
from preflight.model.errors import StorageError, UsageError, describe, did_you_mean
from preflight.model.file import DataFile
from preflight.model.plugin import Folder, Layout
from preflight.policy.gate import Gate
from preflight.policy.judge import Judge, Judgement
from preflight.reading.listing import Listing, list_files
from preflight.reading.reader import FileReader, Pool, ReadOptions
from preflight.reading.task import Plugins
from preflight.scanning.accounting import companions, explained_share, with_left_out
from preflight.scanning.settings import with_settings
from preflight.scanning.unmatched import unmatched_settings

if TYPE_CHECKING:
    from preflight.reading.cluster import DaskPool
    from preflight.scanning.last_scan import LastScan

_STANDS_FOR_ITS_FOLDER = ("dataset.json", "dataset.yaml")
_COMPETING = range(10, 60)
"""The priorities of layouts that infer. Those above follow a manifest or the user, and those below take anything."""
_CLEAR_LEAD = 0.1


class DatasetReader:
    """The reading of one dataset, with the workers and the cache that it needs."""

    def __init__(self, target: Path, gate: Gate, options: ReadOptions, settings: DatasetSettings | None = None) -> None:
        self._storage = options.storage()
        if not self._storage.exists(target):
            raise UsageError(f"{target} does not exist")
        whole = Path(os.path.abspath(target))
        self.root = whole if os.path.isdir(whole) else whole.parent
        self._whole = whole
        self._target = None if whole == self.root else whole.name
        self._gate = gate
        self._options = options
        self._settings = settings or gate.settings.dataset
        self._layouts = self._candidates()
        self._voxel_checks = [check for check in gate.selected() if check.voxels]
        self._stack = ExitStack()
        self.cluster: DaskPool | None = None

    def __enter__(self) -> "DatasetReader":
        with ExitStack() as stack:
            if self._target is None or self._target in _STANDS_FOR_ITS_FOLDER:
                self._listing = list_files(self.root, self._gate.excludes, self._storage)
            else:
                self._listing = Listing([self._target])
            self._open_reader(stack, self._open_pool(stack))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def paths_in_format(self, name: str) -> list[Path]:
        formats = ((path, self._reader.format_of(path)) for path in self._listing.names)
        return [self.root / path for path, format in formats if format and format.name == name]

    def dataset(self, last: "LastScan | None" = None) -> Dataset:
        folder = self._read_listed()
        if last is None:
            return self._dataset_of(folder)
        if recalled := last.recall(folder, self._listing, self._reader.notice_changes):
            return replace(recalled, files=self._all_files())
        if last.has_read:
            self._stack.close()
            self.__enter__()
            return self.dataset(last)
        with last.noting(folder) as noted:
            return self._dataset_of(noted)

    def _read_listed(self) -> Folder:
        reader = self._reader
        reader.read(self._listing.names, listed=True)
        reader.separate(trained_by_slice(self.root, self._listing.names, reader.files))
        # A source of several files goes by the name of its first.
        joined = {name for file in reader.files.values() for name in file.members[1:]}
        names = tuple(name for name in self._listing.names if name not in joined)
        reader.notice_changes()
        return Folder(
            self.root,
            self._target,
            names,
            reader.files,
            reader.read,
            self._gate.excludes,
            self._settings,
            reader.place,
            reader.separate,
        )

    def _all_files(self) -> dict[str, DataFile]:
        """Once the reading has ended."""
        if self._cache:
            self._cache.tidy()
        files = dict(self._reader.files)
        for name, problem in self._listing.obstacles.items():
            files.setdefault(name, DataFile(path=name, format="folder", problems=(problem,)))
        return files

    def _dataset_of(self, folder: Folder) -> Dataset:
        arranged = self._arrange(folder)
        forget_names()
        self._reader.notice_changes()
        files = self._all_files()
        used = {*files, *arranged.documents, *companions(files.values())}
        dataset = replace(arranged, files=files, unread=tuple(name for name in folder.names if name not in used))
        unused = self._gate.unused_exclusions() if self._target is None and not dataset.preprocessed else []
        return replace(with_left_out(dataset, folder), unmatched=unmatched_settings(dataset, self._settings, unused))

    def voxel_judgements(self, dataset: Dataset) -> list[Judgement]:
        judgements = {check.id: Judgement(check) for check in self._voxel_checks}
        if not judgements:
            return []
        judge = Judge(dataset, ())
        for name, results in sorted(self._reader.voxel_results.items()):
            for result in results:
                judgement, subject = judgements[result.check], dataset.files[name].volume(result.key) or name
                for finding in result.findings_about(subject):
                    judgement.findings.append(judge.stamp(finding, judgement.check, subject))
                if result.skip:
                    judgement.skipped(*result.skip)
                judgement.judged += not result.skip
                judgement.crash = judgement.crash or result.crash
        return list(judgements.values())

    def _open_pool(self, stack: ExitStack) -> Pool:
        if self._options.scheduler is None:
            return stack.enter_context(self._options.local_workers())
        from preflight.reading.cluster import DaskPool

        self.cluster = stack.enter_context(DaskPool(self._options, self.root, self._listing.names))
        return self.cluster

    def _open_reader(self, stack: ExitStack, pool: Pool) -> None:
        registry, settings = self._gate.registry, self._gate.settings
        sources = tuple(registry.worker_sources)
        voxel_options = {check.id: settings.options.get(check.id, {}) for check in self._voxel_checks}
        self._cache = None
        if self._options.cache and not voxel_options:  # what a voxel check says depends on more than the file
            from preflight.reading.cache import Cache

            self._cache = Cache(self._whole, sources)
            stack.callback(self._cache.flush)
        self._reader = FileReader(
            self.root,
            registry.formats.values(),
            pool,
            cache=self._cache,
            plugins=Plugins(sources, msgspec.to_builtins(voxel_options, enc_hook=str)) if sources else None,
            progress=self._options.progress,
            storage=self._storage,
        )

    def _candidates(self) -> list[Layout]:
        layouts, wanted = self._gate.registry.layouts, self._settings.layout
        if wanted is None:
            return sorted(layouts.values(), key=lambda layout: (-layout.priority, layout.name))
        if wanted not in layouts:
            raise UsageError(
                f"there is no layout {wanted!r}.{did_you_mean(wanted, layouts)} Known: {', '.join(layouts)}"
            )
        return [layouts[wanted]]

    def _arrange(self, folder: Folder) -> Dataset:
        failures = self._gate.registry.failures
        known = len(failures)
        for name, dataset in self._proposals(folder):
            with self._recording_failure(name):
                return with_settings(dataset, folder)
        if self._settings.layout and len(failures) == known:
            raise UsageError(f"{self._whole} is not in the layout {self._settings.layout!r}")
        return Dataset(root=str(self.root), name=self._whole.name, layout="none", title="no layout")

    def _proposals(self, folder: Folder) -> Iterator[tuple[str, Dataset]]:
        """What the layouts make of a folder, the best first. A plugin's priority holds, wherever it lies."""
        for competing, layouts in groupby(self._layouts, _competes):
            proposals = ((layout.name, found) for layout in layouts if (found := self._ask(layout, folder)))
            if not competing:
                yield from proposals
                continue
            best, needed = None, 0.0
            for proposal in proposals:
                if (share := explained_share(proposal[1], folder)) >= needed:
                    best, needed = proposal, share * (1 + _CLEAR_LEAD) or _CLEAR_LEAD
                if needed > 1:
                    break
            if best:
                yield best

    def _ask(self, layout: Layout, folder: Folder) -> Dataset | None:
        with self._recording_failure(layout.name):
            dataset = layout.arrange(folder)
            if not isinstance(dataset, Dataset | None):
                raise TypeError(f"a layout must return a Dataset or None, not {type(dataset).__name__}")
            return dataset
        return None

    @contextmanager
    def _recording_failure(self, layout: str) -> Iterator[None]:
        try:
            yield
        except (UsageError, StorageError):
            raise
        except (Exception, SystemExit) as error:
            if os.environ.get("PREFLIGHT_DEBUG"):
                raise
            self._gate.registry.failures[f"layout {layout}"] = describe(error)


def _competes(layout: Layout) -> bool:
    return layout.priority in _COMPETING and getattr(layout.arrange, "__module__", "").startswith("preflight.")
