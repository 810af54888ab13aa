"""Which indices are visited, and in which batches."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping
from typing import Any, Iterable

from .script import BadTarget
from .source import SampleSource, seed

# These may put any two samples into one batch, so the order of the visit is ours to choose.
_SHUFFLING = ("RandomSampler", "DistributedSampler", "SubsetRandomSampler", "WeightedRandomSampler")
_DRAWS = 3


class Plan:
    """A step is a position in `keys`, counted on through the epochs."""

    def __init__(self, found: Any, source: SampleSource, limit: int | None) -> None:
        self.mixes = not source.is_loader
        """Whether training may batch samples together that this plan does not."""
        self.keys: list[Any] = []
        self.batches: list[list[int]] = []
        self.undrawn_from: int | None = None
        """The keys from this position on are in the dataset, but its sampler leaves them out."""
        self.total = source.length()
        if not source.streams:
            self._fill(found, source, limit)

    def key(self, step: int) -> Any:
        return self.keys[step % len(self.keys)]

    def is_drawn(self, step: int) -> bool:
        return self.undrawn_from is None or step % len(self.keys) < self.undrawn_from

    def _fill(self, found: Any, source: SampleSource, limit: int | None) -> None:
        drawn, certain = self._drawn(found, source)
        for batch in drawn:
            self._add(batch, limit)
            if len(self.keys) == limit:
                return
        taken = set(map(_hashable, self.keys))
        if all(isinstance(key, int) for key in taken) and not isinstance(source.dataset, Mapping):
            self.undrawn_from = len(self.keys) if certain else None
            rest = (index for index in range(self.total or 0) if index not in taken)
            for index in itertools.islice(rest, limit and limit - len(self.keys)):
                self._add([index], limit)

    def _add(self, batch: list[Any], limit: int | None) -> None:
        start = len(self.keys)
        self.keys += batch[: limit and limit - start]
        self.batches.append(list(range(start, len(self.keys))))

    def _drawn(self, found: Any, source: SampleSource) -> tuple[Iterable[list[Any]], bool]:
        """The batches that training draws, and whether it is certain that it draws no other index."""
        if not source.is_loader or found.dataset is not source.dataset:
            if self.total is None:
                raise BadTarget(f"the {source.kind} has no length, so its indices are unknown; give it a __len__")
            keys = source.dataset if isinstance(source.dataset, Mapping) else range(self.total)
            return _chunks(keys, source.batch_size), True
        batcher = found.batch_sampler
        if batcher is not None and _stock_name(batcher) != "BatchSampler":
            return self._draw(batcher)
        sampler = found.sampler if batcher is None else batcher.sampler
        name = _stock_name(sampler)
        self.mixes = name in _SHUFFLING
        if name == "SubsetRandomSampler":
            return _chunks(dict.fromkeys(map(_hashable, sampler.indices)), source.batch_size), True
        if name == "WeightedRandomSampler":
            return _chunks(sampler.weights.nonzero().flatten().tolist(), source.batch_size), True
        if self.mixes or name == "SequentialSampler":
            pool = sampler.dataset if name == "DistributedSampler" else sampler.data_source
            return _chunks(range(len(pool)), source.batch_size), True
        return self._draw(sampler, wrap=True) if batcher is None else self._draw(batcher)

    def _draw(self, sampler: Any, *, wrap: bool = False) -> tuple[list[list[Any]], bool]:
        """Keep each batch of the user's own sampler that brings a new index. The sampler may be endless."""
        most = 10 * (self.total or 100_000) + 100
        batches: list[list[Any]] = []
        seen: set[Any] = set()
        draws = set()
        for number in range(_DRAWS):
            seed(number)
            draw = [[item] if wrap else list(item) for item in itertools.islice(sampler, most)]
            for batch in draw:
                keys = set(map(_hashable, batch))
                if not keys <= seen:
                    batches.append(batch)
                    seen |= keys
            draws.add(frozenset(_hashable(key) for batch in draw for key in batch))
            if not all(isinstance(key, int) for key in seen):
                break
        return batches, len(draws) == 1


def label(key: Any) -> str:
    key = _hashable(key)
    return key[:80] if isinstance(key, str) else str(key)


def _hashable(key: Any) -> int | str:
    try:
        return operator.index(key)
    except TypeError:
        return key if isinstance(key, str) else repr(key)


def _stock_name(sampler: Any) -> str | None:
    kind = type(sampler)
    return kind.__name__ if kind.__module__.startswith(("torch.", "monai.")) else None


def _chunks(keys: Iterable[Any], size: int) -> Iterable[list[Any]]:
    rest = iter(keys)
    return iter(lambda: list(itertools.islice(rest, size)), [])
