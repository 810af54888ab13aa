"""What the user named, taken apart into a dataset and the way in which it is loaded."""

from __future__ import annotations

import difflib
import inspect
import itertools
import multiprocessing
import random
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from .. import guard
from ..imports import when_imported
from . import contents, events, made, one_rank
from .script import BadTarget, Script


class SampleSource:
    """Everything that a worker needs. Under spawn it is pickled, as a DataLoader pickles the same things."""

    workers: int
    batched: bool
    batch_size: int
    collate: Any

    def __init__(self, found: Any, assumed_workers: int) -> None:
        self.is_loader = _is(found, "torch.utils.data", "DataLoader")
        self.dataset = found.dataset if self.is_loader else found
        self.kind = type(self.dataset).__name__
        self.streams = _streams(self.dataset)
        self.worker_init = getattr(found, "worker_init_fn", None) if self.is_loader else None
        self.drop_last = self.is_loader and bool(found.drop_last or getattr(found.batch_sampler, "drop_last", False))
        self.persistent = self.is_loader and bool(getattr(found, "persistent_workers", False))
        self.start_method = multiprocessing.get_start_method()
        if self.is_loader:
            self._take_from(found)
        else:
            self._assume(assumed_workers)
        self.is_queue = _is(self.dataset, "torchio", "Queue")
        if self.is_queue and not (self.is_loader and self.workers):
            self.workers, self.batch_size = self.dataset.num_workers, 1
            self.collate = _Flattening(self.collate) if self.batched else None
            self.dataset = _PatchesBySubject(self.dataset)
        self.has_own_workers = _is(self.dataset, "torchio", "Queue") and self.dataset.num_workers > 0

    def _take_from(self, loader: Any) -> None:
        self.workers = loader.num_workers
        self.batched = loader.batch_sampler is not None
        self.batch_size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None) or 1
        self.collate = loader.collate_fn
        context = loader.multiprocessing_context
        if context is not None and type(context).__module__.startswith("monai"):  # its workers are threads
            self.workers = 0
        elif context is not None:
            self.start_method = context.get_start_method()

    def _assume(self, workers: int) -> None:
        """A stream cannot be shared out unless it was written for that, and may yield whole batches."""
        self.workers = int(_is(self.dataset, "torch.utils.data", "IterableDataset")) if self.streams else workers
        self.batched = not self.streams
        self.batch_size = 2 if self.batched else 1
        self.collate = _usual_collate(self.dataset) if self.batched else None

    @property
    def stock_collate(self) -> bool:
        """Whether the collate function is a library's, which neither casts nor computes."""
        collate = getattr(self.collate, "collate", self.collate)
        home = str(getattr(collate, "__module__", ""))
        return collate in (None, contents.collate) or home.partition(".")[0] in ("torch", "monai", "torchio")

    def length(self) -> int | None:
        return made.length(self.dataset)

    def load(self, key: Any) -> Any:
        base = getattr(sys.modules.get("torch.utils.data"), "Dataset", None)
        own = getattr(type(self.dataset), "__getitem__", None) not in (None, getattr(base, "__getitem__", None))
        if not own and hasattr(self.dataset, "__getitems__"):
            return self.dataset.__getitems__([key])[0]
        return self.dataset[key]


class _PatchesBySubject:
    """A TorchIO queue ignores the index that it is given, so its subjects are visited instead."""

    def __init__(self, queue: Any) -> None:
        self.subjects, self.sampler, self.count = queue.subjects_dataset, queue.sampler, queue.samples_per_volume

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, index: int) -> contents.Patches:
        subject = self.subjects[index]
        count = getattr(subject, "num_samples", self.count)
        return contents.Patches(subject, list(itertools.islice(self.sampler(subject), count)))


class _Flattening:
    def __init__(self, collate: Any) -> None:
        self.collate = collate

    def __call__(self, samples: list[contents.Patches]) -> Any:
        return self.collate([patch for sample in samples for patch in sample.patches])


def seed(number: int) -> None:
    random.seed(number)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(number % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(number)


def reseed(dataset: Any, number: int) -> None:
    """Give a sample the same random transforms wherever it is loaded, so that its failure can be repeated."""
    seed(number)
    dataset = _without_subsets(dataset)
    if _is(dataset, "monai.data", "Dataset") and hasattr(dataset.transform, "set_random_state"):
        dataset.transform.set_random_state(seed=number % 2**32)


def enter(request: dict[str, Any], stage: str) -> None:
    """What comes before any of the user's code."""
    guard.enter(request)
    events.install_handlers(request)
    events.adopt_orphans()
    events.begin(stage)
    # Each run must make the same random split, or an index would mean another sample.
    seed(0)
    when_imported("numpy.random", lambda module: module.seed(0))
    when_imported("torch", lambda module: module.default_generator.manual_seed(0))
    one_rank.install()
    made.watch()


def apply_remedy(request: dict[str, Any]) -> None:
    """Before the script runs: once OpenCV has used its pool, the threads stay."""
    if request.get("opencv_threads_off"):
        import cv2

        cv2.setNumThreads(0)
        cv2.setNumThreads = lambda _: None


def resolve(script: Script) -> Any:
    """What the name stands for. None for a function that only makes DataLoaders."""
    if not hasattr(script.module, script.name):
        names = [name for name, value in vars(script.module).items() if _is_torch_data(value)]
        nearest = difflib.get_close_matches(script.name, [*vars(script.module)], n=1)
        offer = " or ".join(map(repr, dict.fromkeys([*nearest, *names[:4]])))
        raise BadTarget(f"{script.where} defines no {script.name!r}." + (f" Did you mean {offer}?" if offer else ""))
    found, expression = eval(script.expression, vars(script.module)), script.expression
    if inspect.isclass(found) or (callable(found) and not _holds_samples(found)):
        _require_no_arguments(found, script)
        found, expression = found(), f"{expression}()"
    if isinstance(found, (tuple, list, Mapping)) and found:
        key = next(iter(found)) if isinstance(found, Mapping) else 0
        if _is_torch_data(found[key]):
            raise BadTarget(f"{expression} holds several datasets or loaders; name one, as in {expression}[{key!r}]")
    if found is None and made.LOADERS:
        return None
    if not _holds_samples(found):
        raise BadTarget(
            f"{expression} is of type {type(found).__name__}; expected a Dataset, a DataLoader, an iterable, "
            "or a function that returns one"
        )
    return found


def _require_no_arguments(function: Any, script: Script) -> None:
    with suppress(ValueError):  # no signature to be had
        try:
            inspect.signature(function).bind()
        except TypeError as error:
            example = f'"{script.where}:{script.expression}(...)"'
            raise BadTarget(f"{script.expression} needs arguments ({error}); give them as in {example}") from None


def _holds_samples(value: Any) -> bool:
    return not isinstance(value, (str, bytes)) and (isinstance(value, Iterable) or hasattr(type(value), "__getitem__"))


def _is_torch_data(value: Any) -> bool:
    return _is(value, "torch.utils.data", "Dataset") or _is(value, "torch.utils.data", "DataLoader")


def _streams(dataset: Any) -> bool:
    if _is(dataset, "torch.utils.data", "Dataset"):
        return _is(dataset, "torch.utils.data", "IterableDataset")
    return not hasattr(type(dataset), "__getitem__") or (
        isinstance(dataset, Iterable) and not hasattr(dataset, "__len__")
    )


def _usual_collate(dataset: Any) -> Any:
    dataset = _without_subsets(dataset)
    if _is(dataset, "torchio", "SubjectsDataset") or _is(dataset, "torchio", "Queue"):
        loader = getattr(sys.modules["torchio"], "SubjectsLoader", None)
        if loader:
            return loader([None]).collate_fn
    if _is(dataset, "monai.data", "Dataset"):
        return sys.modules["monai.data"].list_data_collate
    if "torch.utils.data" in sys.modules:
        return sys.modules["torch.utils.data.dataloader"].default_collate
    return contents.collate


def _without_subsets(dataset: Any) -> Any:
    while _is(dataset, "torch.utils.data", "Subset"):
        dataset = dataset.dataset
    return dataset


def _is(value: Any, module: str, name: str) -> bool:
    """isinstance, without importing a library that the user has not imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and kind in type(value).__mro__
