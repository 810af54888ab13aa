"""Shorten each pass over a DataLoader, and report its batches."""

from __future__ import annotations

import itertools
import operator
import sys
import threading
import time
import weakref
from collections import deque
from typing import Any, Callable, Iterator

from ..imports import when_imported, wrap
from ..loader import events, made

FEW = 4
USUAL_EPOCHS = 11
"""Many scripts validate or save every tenth epoch."""
_TIMED_BATCHES, _TIMED_ROUNDS, _TIMED_SHARE = 24, 6, 0.1
_LONG_BATCHES, _LONG_SHARE = 1001, 0.25
_MOST_DRAWN = 1_000_000
# These count an epoch's batches by the loader's length, and would not notice that a pass has ended early.
_FRAMEWORKS = ("lightning", "pytorch_lightning", "ignite.", "monai.engines.")


class LoaderState:
    def __init__(self, entry: made.Made, whole: bool, feed: list[int]) -> None:
        self.entry, self.whole, self.feed = entry, whole, deque(feed)
        self.unfed = set(feed)
        self.passes = self.steps = 0
        self.had_long_pass = self.has_fixed_length = False
        self.latest: Pass | None = None


class Pass:
    def __init__(self, state: LoaderState, most: int | None, seconds: float) -> None:
        self.state, self._most, self._deadline = state, most, time.monotonic() + seconds
        self.drawn: deque[Any] = deque()
        self.position = 0
        self.indices: list[int] = []
        self.handed_at: float | None = None
        """While the script works on a batch."""
        self.ended = self.used = False
        self.loading: int | None = None
        """The thread that waits for a batch."""
        self.iterator: Callable[[], object] = lambda: None

    def is_over(self, count: int) -> bool:
        late = count >= FEW and time.monotonic() > self._deadline
        return self._most is not None and (count >= self._most or late)

    def draw(self, sampler: Any, batched: bool) -> Iterator[Any]:
        """The samples to be fed, the first batches, and then the last, which is the smaller one."""
        state, batches, count = self.state, iter(sampler), 0
        length = made.length(sampler)
        has_last = length is not None and length <= _MOST_DRAWN
        size = len(next(iter(sampler), ())) if state.feed and batched else 1
        while state.feed and not (state.has_fixed_length and count >= min(FEW, length or FEW)):
            index, count = state.feed.popleft(), count + 1
            yield self._note([index] * size if batched else index)
        if state.has_fixed_length and self.is_over(count):
            return
        while not self.is_over(count + has_last):
            for batch in itertools.islice(batches, 1):
                yield self._note(batch)
                break
            else:
                return
            count += 1
        rest = deque(enumerate(itertools.islice(batches, _MOST_DRAWN if has_last else 1)), maxlen=1)
        if rest and (rest[0][0] or not has_last):
            events.send("shortened", loader=state.entry.number)
        if rest and has_last:
            yield self._note(rest[0][1])

    def _note(self, batch: Any) -> Any:
        self.drawn.append(batch)
        return batch


class _Sampler:
    def __init__(self, sampler: Any, state: LoaderState, batched: bool) -> None:
        self._sampler, self._state, self._batched = sampler, state, batched

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[Any]:
        latest = self._state.latest
        return latest.draw(self._sampler, self._batched) if latest else iter(self._sampler)


class _Batches:
    def __init__(self, passes: Passes, current: Pass, batches: Any, start: float) -> None:
        self._passes, self._pass, self._batches, self._start = passes, current, batches, start
        current.iterator = weakref.ref(self)

    def __iter__(self) -> _Batches:
        return self

    def __len__(self) -> int:
        return len(self._batches)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batches, name)

    def __next__(self) -> Any:
        current, state = self._pass, self._pass.state
        self._passes.finish_batch(current)
        self._passes.before_batch(current)
        started, current.loading = time.monotonic(), threading.get_ident()
        try:
            if _streams(state.entry.loader) and current.is_over(current.position):
                events.send("shortened", loader=state.entry.number)
                raise StopIteration
            batch = next(self._batches)
        except StopIteration:
            current.ended = True
            raise
        finally:
            current.loading = None
            current.indices = _numbers(current.drawn.popleft()) if current.drawn else []
        self._passes.hand_over(current, time.monotonic() - started + self._start * (not current.position))
        return batch

    next = __next__


class Passes:
    def __init__(self, request: dict[str, Any], before_batch: Callable[[Pass], None] = lambda _: None) -> None:
        self._request, self.before_batch = request, before_batch
        self.states: dict[int, LoaderState] = {}
        self.recent: list[Pass] = []
        """The latest pass of each loader. The one that gave the latest batch comes last."""
        self._started = time.monotonic()
        when_imported("torch.utils.data.dataloader", self._change)

    @property
    def time_used(self) -> float:
        """As a share of the time limit."""
        return float((time.monotonic() - self._started) / self._request["seconds"])

    @property
    def current(self) -> Pass | None:
        """The one whose batch the script is working on. A look at one batch is over once another loader gives one."""
        under_way = (each for each in reversed(self.recent) if each.iterator() is not None or each is self.recent[-1])
        return next((each for each in under_way if not each.ended), None)

    def state(self, entry: made.Made) -> LoaderState:
        if entry.number not in self.states:
            whole = self._request["whole"] is True or entry.number in self._request["whole"]
            feed = [index for number, index, _ in self._request["feed"] if number == entry.number]
            self.states[entry.number] = LoaderState(entry, whole, feed)
        return self.states[entry.number]

    def begin(self, entry: made.Made, begin: Callable[[], Any]) -> Any:
        state = self.state(entry)
        if state.latest:  # Lightning does not ask for a batch after the last
            self.finish_batch(state.latest, timed=False)
        most, share = self._budget(state)
        state.latest = current = Pass(state, most, share * self._request["seconds"])
        started = time.monotonic()
        return _Batches(self, current, begin(), time.monotonic() - started)

    def _budget(self, state: LoaderState) -> tuple[int | None, float]:
        """The batches of the next pass, and the share of the time that they may take."""
        if state.whole:
            return None, 1.0
        if state.steps and not state.has_fixed_length:
            if state.passes == 1:  # long enough to use up what the workers have loaded ahead
                return max(_TIMED_BATCHES, _TIMED_ROUNDS * state.entry.loader.num_workers), _TIMED_SHARE
            if not state.had_long_pass and (state.passes > USUAL_EPOCHS or self.time_used > 0.5):
                state.had_long_pass = True  # for what happens at an epoch's two-hundredth step
                return _LONG_BATCHES, _LONG_SHARE
        return FEW, 1.0

    def hand_over(self, current: Pass, wait: float) -> None:
        state = current.state
        state.passes += not current.position
        self.recent = [*(each for each in self.recent if each.state is not state), current]
        place = {"loader": state.entry.number, "position": current.position, "indices": current.indices}
        events.send("batch", wait=wait, fixed=state.has_fixed_length, steps=state.steps, **place)
        current.position, current.handed_at, current.used = current.position + 1, time.monotonic(), False

    def finish_batch(self, current: Pass, *, timed: bool = True) -> None:
        if current.handed_at is not None:
            seconds, current.handed_at = time.monotonic() - current.handed_at, None
            current.state.unfed.difference_update(current.indices)
            events.send("passed", loader=current.state.entry.number, seconds=seconds if timed else None)

    def _change(self, module: Any) -> None:
        usual = module.DataLoader._index_sampler.fget

        def sampler(loader: Any) -> Any:
            entry = made.entry_of(loader)
            if entry is None or _streams(loader) or not made.Hooks.on_read:
                return usual(loader)
            return _Sampler(usual(loader), self.state(entry), loader.batch_sampler is not None)

        def length(original: Any, loader: Any) -> Any:
            entry, real = made.entry_of(loader), original(loader)
            # The callers: this function, its wrapper, and whoever asked.
            if entry and real > FEW and sys._getframe(2).f_globals.get("__name__", "").startswith(_FRAMEWORKS):
                state = self.state(entry)
                if not state.whole:
                    state.has_fixed_length = True
                    events.send("shortened", loader=entry.number)
                    return FEW
            return real

        module.DataLoader._index_sampler = property(sampler)
        wrap(module.DataLoader, "__len__", length)


def _streams(loader: Any) -> bool:
    return isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)


def _numbers(batch: Any) -> list[int]:
    """Empty where the sampler draws other keys."""
    try:
        return [operator.index(key) for key in (batch if hasattr(batch, "__iter__") else [batch])]
    except TypeError:
        return []
