"""Compare the samples of the visit with what the real steps showed."""

import linecache
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from preflight.loader import facts, stacks
from preflight.loader.evidence import Evidence, LoadedSample
from preflight.loader.rehearsal.attempt import Attempt, Feed
from preflight.model.rehearsal import OddLabel, ScriptPlace, SharedFiles
from preflight.processes.supervisor import Record

_MOST_SHAPES, _MOST_VALUES = 16, 8
_MOST_FILES = 100
_USUAL_SHARE = 0.75
"""Of the samples. Where fewer hold only the network's classes, the script probably converts its labels."""


class Samples:
    def __init__(self, first: Attempt, visits: dict[int, Evidence]) -> None:
        self._first, self._visits = first, visits
        self.by_index = {
            number: {int(each.name): each for _, each in sorted(visit.loaded.items()) if each.name.isdecimal()}
            for number, visit in visits.items()
            if visit.ready and visit.ready["indexed"]
        }
        self._passed: dict[int, list[LoadedSample]] = {number: [] for number in self.by_index}
        self._losses: list[Record] = []
        self._odd: list[Record] = []

    def add(self, attempt: Attempt) -> None:
        for number, use in attempt.loaders.items():
            self._passed.setdefault(number, []).extend(
                sample for batch in use.passed for sample in self.at(number, batch["indices"])
            )
        self._losses += attempt.events["loss"]
        for record in attempt.events["odd_labels"]:
            crashed = any(each.get("indices") == record["indices"] for each in attempt.events["crashed"])
            self._odd.append({**record, "certain": record["certain"] or crashed})

    def at(self, loader: int | None, indices: Iterable[int]) -> list[LoadedSample]:
        known = self.by_index.get(-1 if loader is None else loader, {})
        return [known[index] for index in dict.fromkeys(indices) if index in known]

    def drawn(self, loader: int | None) -> list[LoadedSample]:
        visit = self._visits.get(-1 if loader is None else loader)
        return [sample for _, sample in sorted(visit.loaded.items()) if sample.drawn] if visit else []

    def place(
        self, stack: Sequence[stacks.Frame], loader: int | None = None, samples: Sequence[LoadedSample] = ()
    ) -> ScriptPlace:
        own = stacks.own_frames(stack)
        return ScriptPlace(
            stack=stacks.shortened(stack),
            source=linecache.getline(own[-1].file, own[-1].line).strip() if own else "",
            loader="" if loader is None else self._first.loaders[loader].title,
            indices=facts.ranges(sample.name for sample in samples),
            files=tuple(dict.fromkeys(path for sample in samples for path in sample.files))[:_MOST_FILES],
        )

    @property
    def classes(self) -> int | None:
        """By the losses, or else by the networks' channels. One channel stands for two classes."""
        by_loss = [record["classes"] for record in (*self._losses, *self._odd)]
        outputs = [count for use in self._first.loaders.values() for count in use.outputs if count]
        return max(2, *(by_loss or outputs)) if by_loss or outputs else None

    @property
    def _ignored(self) -> tuple[int, ...]:
        return tuple(sorted({value for record in (*self._losses, *self._odd) for value in record["ignored"]}))

    def _beyond(self, sample: LoadedSample) -> list[float]:
        classes, ignored = self.classes, self._ignored
        return [v for v in sample.values if classes and not v % 1 and not 0 <= v < classes and v not in ignored]

    def untried_shapes(self, loader: int) -> list[LoadedSample]:
        """One sample of each shape and dtype that has not passed a step: the largest, the smallest, then the rarest."""
        passed = {self._form(loader, sample) for sample in self._passed.get(loader, ())}
        alike: dict[object, list[LoadedSample]] = {}
        for sample in self.drawn(loader) if loader in self.by_index and passed else ():
            alike.setdefault(self._form(loader, sample), []).append(sample)
        untried = [
            group[0] for form, group in sorted(alike.items(), key=lambda item: len(item[1])) if form not in passed
        ]
        by_size = sorted(untried, key=lambda sample: sum(sum(shape) for _, _, shape in self._form(loader, sample)))
        return list({id(sample): sample for sample in [*by_size[-1:], *by_size[:1], *untried]}.values())

    def _form(self, loader: int, sample: LoadedSample) -> tuple[tuple[str, str, tuple[int, ...]], ...]:
        parts = self._visits[loader].layouts[sample.layout]
        return tuple((place, kind, tuple(shape)) for place, kind, shape in parts if shape)

    def to_feed(self) -> list[Feed]:
        """The script may pad an image or convert a label, so only its own loop can tell whether a sample fails."""
        feed: list[Feed] = []
        reported = {value for record in self._odd for value in record["values"]}
        for number in self.by_index:
            passed = {value for sample in self._passed[number] for value in sample.values}
            examples = {value: sample for sample in self.drawn(number)[::-1] for value in self._beyond(sample)}
            odd = [sample for value, sample in examples.items() if value not in passed | reported][:_MOST_VALUES]
            if self._first.loaders[number].outputs and self._passed[number]:
                chosen = [*odd, *self.untried_shapes(number)[:_MOST_SHAPES]]
                feed += [(number, int(each.name), each.step) for each in chosen if each.name.isdecimal()]
        return list(dict.fromkeys(feed))

    def odd_shape(self, loader: int | None, indices: Sequence[int]) -> tuple[list[LoadedSample], str]:
        """Where the batch that failed has a shape that never passed: all samples of that shape, and how it differs."""
        if loader is None or not self._passed.get(loader):
            return [], ""
        passed = Counter(self._form(loader, sample) for sample in self._passed[loader])
        for form in (self._form(loader, sample) for sample in self.at(loader, indices)):
            usual = {place: rest for place, *rest in passed.most_common(1)[0][0]}
            for place, kind, shape in form if form not in passed else ():
                other_kind, other_shape = usual.get(place, (kind, shape))
                if (kind, shape) != (other_kind, other_shape):
                    word, own, other = (
                        ("shape", shape, other_shape) if shape != other_shape else ("dtype", kind, other_kind)
                    )
                    alike = [sample for sample in self.drawn(loader) if self._form(loader, sample) == form]
                    return alike, f"the {word} {own}{facts.in_part(place)}, where {other} passed"
        return [], ""

    def shapes(self, loader: int | None, indices: Sequence[int]) -> str:
        """Of a batch's first sample."""
        forms = [self._form(loader, each) for each in self.at(loader, indices)[:1]] if loader is not None else []
        return ", ".join(f"{place or 'sample'} {shape} {kind}" for form in forms for place, kind, shape in form[:4])

    def has_odd_label(self, loader: int | None, indices: Sequence[int]) -> bool:
        return any((record["loader"], record["indices"]) == (loader, indices) for record in self._odd)

    def odd_labels(self) -> Iterator[OddLabel]:
        classes, seen = self.classes, set()
        for record in sorted(self._odd, key=lambda record: not record["certain"]):
            loader, stack = record["loader"], stacks.users_part(record["stack"])
            for value in (value for value in record["values"] if (loader, value) not in seen):
                seen.add((loader, value))
                holders = [sample for sample in self.drawn(loader) if value in sample.values]
                place = self.place(stack, loader, holders or self.at(loader, record["indices"]))
                known = {name: record[name] for name in ("classes", "loss", "certain")}
                yield OddLabel(value=value, ignored=tuple(record["ignored"]), place=place, **known)
        # A value that came through a loss unnoticed was converted on the way.
        converted = {
            v for record in self._losses for each in self._passed.get(record["loader"], ()) for v in each.values
        }
        for loader in self._visits if classes else ():
            drawn = self.drawn(loader)
            beyond = {value: None for sample in drawn for value in self._beyond(sample)}
            usual = sum(not self._beyond(sample) for sample in drawn)
            if self._first.loaders[loader].outputs and usual >= _USUAL_SHARE * len(drawn):
                for value in [v for v in beyond if v not in converted and (loader, v) not in seen][:_MOST_VALUES]:
                    place = self.place((), loader, [sample for sample in drawn if value in sample.values])
                    yield OddLabel(value=value, classes=classes or 0, ignored=self._ignored, place=place)

    def shared_files(self) -> tuple[SharedFiles, ...] | None:
        uses = self._first.loaders
        reads = {number: [sample for sample in self._own_files(number) if sample] for number in self._visits}
        training = [number for number in reads if reads[number] and uses[number].trains]
        evaluation = [number for number in reads if reads[number] and uses[number].outputs and not uses[number].trains]
        found = []
        for trained in training:
            counts = Counter(path for files in reads[trained] for path in files)
            shared = {n: [files for files in reads[n] if all(map(counts.get, files))] for n in evaluation}
            for number in evaluation:
                # Beside a real validation set, a second look at the training set measures the fit.
                on_purpose = len(shared[number]) == len(reads[number]) and not all(shared.values())
                if shared[number] and not on_purpose:
                    paths = Counter(path for files in shared[number] for path in files)
                    whole = any(counts[path] == paths[path] == 1 for path in paths)
                    titles: Record = {"training": uses[trained].title, "evaluation": uses[number].title}
                    sizes: Record = {"samples": len(shared[number]), "of_samples": len(self.drawn(number))}
                    found.append(SharedFiles(files=tuple(paths)[:_MOST_FILES], whole_files=whole, **titles, **sizes))
        return tuple(found) if training and evaluation else None

    def _own_files(self, loader: int) -> list[tuple[str, ...]]:
        """Without a file that all samples read, such as a table or one container for the whole dataset."""
        drawn = self.drawn(loader)
        counts = Counter(path for sample in drawn for path in sample.files)
        return [tuple(path for path in each.files if not 1 < counts[path] == len(drawn)) for each in drawn]
